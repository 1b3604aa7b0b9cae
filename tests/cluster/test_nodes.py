"""Nodes that come and go, and placement on Ray's logical GPUs."""

import json

import pytest

from benchmarks.cluster.loopback import eventually
from cluster.rigging import DOCUMENT, Gate, assert_undisturbed, demand, install, on
from risksweep import InputError
from support import spec


@pytest.fixture(scope="module")
def spare_nodes(started):
    """The nodes beyond the first, which these tests share while they last."""
    yield lambda: started.nodes[1:]
    for node in started.nodes[1:]:
        started.remove(node)


@pytest.fixture
def gpu_node(cluster, spare_nodes):
    return spare_nodes()[0] if spare_nodes() else cluster.add(cpus=1, gpus=1)


def test_asking_for_a_gpu_that_will_not_come(cluster):
    with pytest.raises(InputError, match="has 2 CPU cores and 0 GPUs, and no autoscaler"):
        on(cluster, device="cuda")


def test_a_node_that_the_autoscaler_is_asked_for_is_used(cluster, spare_nodes, monkeypatch, capsys):
    gate = Gate(free=99)
    install(monkeypatch, gate.worker(pretend_gpu=True))

    def scale_up():
        assert eventually(lambda: demand(cluster)) == [{"CPU": 1, "GPU": 1}]
        cluster.add(cpus=1, gpus=1)

    fixed = cluster.bootstrap.read_text()
    growing = {"available_node_types": {"gpu": {"resources": {"GPU": 1}, "max_workers": 1}}}
    cluster.bootstrap.write_text(json.dumps(growing))
    try:
        with gate.opening_after(scale_up):
            done = on(cluster, device="cuda", quiet=False)
    finally:
        cluster.bootstrap.write_text(fixed)
    assert_undisturbed(done)
    assert "waiting for a node to join" in capsys.readouterr().err
    assert demand(cluster) == []
    # One process made every batch, holding the one GPU, while the other node's cores stayed out.
    (slot,) = gate.log()[["pid", "node", "gpus"]].drop_duplicates().itertuples()
    assert (slot.node, slot.gpus) == (spare_nodes()[0].id, 1)
    assert set(done.results.device) == {"cuda"}


def test_cores_and_a_gpu_work_together_each_where_it_is_best(cluster, gpu_node, monkeypatch):
    wide = {"model": "two_layer", "solver": "gd", "lr": 0.01, "steps": 2, "dtype": "float64"}
    wide |= {"n": 1000, "d": 4, "m": list(range(500, 508)), "seeds": 1}
    document = DOCUMENT | {"algorithms": spec()["algorithms"] | {"wide": wide}}
    document |= {"decompose": False, "closed_form": False, "n_test": 2000}
    gate = Gate(free=0)
    install(monkeypatch, gate.worker(pretend_gpu=True))
    with gate.opening_after(lambda: gate.wait_until_holding(3)):
        done = on(cluster, document, device="auto")
    assert_undisturbed(done, document)

    log = gate.log().eval("wide = size > 1000")
    assert sorted(log.gpus[:3]) == [0, 0, 1], "all three were at work at once"
    on_gpu = log.query("gpus == 1").wide
    assert on_gpu.iloc[0]
    assert on_gpu.is_monotonic_decreasing
    # A core may get two batches before the GPU has started. Then it leaves the wide ones till last.
    for _, on_core in log.query("gpus == 0").groupby("pid"):
        assert on_core.wide[2:].is_monotonic_increasing
    assert set(done.results.device) == {"cpu", "cuda"}


def test_a_gpu_that_torch_cannot_use_is_named(cluster, gpu_node, monkeypatch):
    from risksweep_orchestrator.execute.parcels import RayWorker

    class CpuBuild(RayWorker):
        def __init__(self, gpu):
            super().__init__(False)

    install(monkeypatch, CpuBuild)
    with pytest.raises(InputError, match=r"no worker could start.*torch cannot use its GPU"):
        on(cluster, device="cuda")
    assert demand(cluster) == []


def test_a_node_lost_mid_batch_costs_only_that_batch(cluster, gpu_node, monkeypatch):
    gate = Gate()
    install(monkeypatch, gate.worker())

    def remove():
        assert gpu_node.id in set(gate.wait_until_holding(3).node)
        cluster.remove(gpu_node)

    with gate.opening_after(remove):
        assert_undisturbed(on(cluster))
    assert len(gate.log()) == 12 + 1
