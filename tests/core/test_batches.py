"""A job's row depends on its own settings alone."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from core.jobs import PLAIN_NETWORK, SAMPLINGS, assert_same_rows, cell, grid, run, search
from risksweep_workers import cost, linalg
from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.columns import Status
from risksweep_workers.distributions.base import Sample
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.jobs import jobs_cost
from risksweep_workers.solvers import sampling
from risksweep_workers.solvers.exact import Exact
from risksweep_workers.streams import Purpose, stream
from risksweep_workers.trial import Trial

DATA = {"d": 6, "link": "tanh", "noise": 0.3, "n_test": 200}
FEATURES = {"model": "random_features", "m": [3, 10, 50]}
MODELS = {
    "linear": {"m": [1, 6]},
    "linear-sampled": {"m": [1, 6], "intercept": True, "closed_form": False},
    "relu-features": {**FEATURES, "normalise": True},
    "erf-features": {**FEATURES, "activation": "erf", "intercept": True},
    "tanh-features": {**FEATURES, "m": [3, 10], "activation": "tanh", "bias": True},
    "singular-features": {**FEATURES, "d": 1},
    "plain-network": {**PLAIN_NETWORK, "m": 4},
    "network": {"model": "two_layer", "m": 2, "activation": "tanh", "link": "sin"},
}
SEEDS = [11, 0, 2**40]
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def mixed(model):
    """Every solver on one model, with some runs that diverge."""
    shared = DATA | model | {"n": [4, 10, 60], "lam": [0, 0.05]}
    convex = shared.get("model") != "two_layer"
    rates = {"lr": [None, 0.01, 1e3] if convex else [0.05, 1e3]}
    cells = grid(**shared) if convex else []
    cells += grid(**shared, **rates, solver="gd", steps=[0, 3, 90])
    for name in SAMPLINGS:
        steps = {} if name == "one_pass" else {"steps": [2, 15]}
        cells += grid(**shared, **rates, **steps, solver="sgd", batch=3, sampling=name)
    return cells


def picked(table, seeds=slice(None), jobs=slice(None)):
    return {name: values[seeds][:, jobs] for name, values in table.items()}


@each_model
def test_a_job_alone_equals_the_job_fused(model):
    cells = mixed(model)
    fused = run(cells, SEEDS)
    assert set(fused["status"].ravel()) == {Status.ok, Status.diverged}
    for job, each in enumerate(cells):
        if each.solver.minimises or job % 7 == 0:
            row = job % len(SEEDS)
            assert_same_rows(run([each], [SEEDS[row]]), picked(fused, [row], [job]))


@each_model
def test_order_stacking_and_block_sizes_change_nothing(monkeypatch, model):
    cells = mixed(model)
    fused = run(cells, SEEDS)
    order = np.random.default_rng(0).permutation(len(cells))[: len(cells) // 2]
    monkeypatch.setattr(cost, "BLOCK", 1)
    shuffled = run([cells[job] for job in order], SEEDS[::-1], stack=2)
    assert_same_rows(shuffled, picked(fused, slice(None, None, -1), order))


@each_model
def test_decomposing_changes_no_other_column(model):
    cells = mixed(model)
    plain = run(cells, SEEDS, decompose=False)
    names = ["status", "train_risk", "risk", "risk_method", "risk_se", "excess", "gap", "norm"]
    assert_same_rows(run(cells, SEEDS), plain, [*names, "rank", "time"], rtol=1e-12, atol=1e-14)


@each_model
def test_divergence_never_spreads(model):
    cells = mixed(model)
    calm = [job for job, each in enumerate(cells) if each.settings.get("lr") != 1e3]
    table = picked(run(cells, SEEDS), jobs=calm)
    assert (table["status"] == Status.ok).all()
    assert np.isfinite(table["statistical"]).all()
    assert_same_rows(table, run([cells[job] for job in calm], SEEDS))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_network_is_the_same_alone_among_ten_seeds_and_in_reverse(dtype):
    shared = {**DATA, "model": "two_layer", "m": 8, "n": 40, "dtype": dtype}
    cells = grid(**shared, solver="sgd", lr=0.1, steps=30, batch=4)
    alone = run(cells, [3], decompose=False)
    for seeds, stack in [(range(10), 10), (range(9, -1, -1), 10), (range(10), 3)]:
        table = picked(run(cells, seeds, stack=stack, decompose=False), [seeds.index(3)])
        assert_same_rows(table, alone, rtol=1e-5 if dtype == "float32" else 1e-12)


def test_samples_and_features_are_nested_and_shared():
    def lifted(n, m, seeds, **more):
        job = cell(**DATA, model="random_features", bias=True, n=n, m=m, **more)
        trial = Trial([job], seeds, torch.device("cpu"))
        return trial.lifted[-1], trial.y[-1]

    small, large = lifted(5, 3, [7]), lifted(50, 30, [1, 7], solver="sgd", steps=1)
    np.testing.assert_allclose(small[0], large[0][:5, :3], atol=1e-14)
    np.testing.assert_allclose(small[1], large[1][..., :5], atol=1e-14)
    assert not np.allclose(small[1], lifted(5, 3, [8])[1])


def test_every_seed_and_purpose_has_a_stream_of_its_own():
    seeds = [0, 1, 2, 2**32, 2**32 + 1, 2**63 - 1]
    draws = {stream(seed, purpose).random() for seed in seeds for purpose in Purpose}
    assert len(draws) == len(seeds) * len(Purpose)


@pytest.mark.parametrize("name", SAMPLINGS[:3])
@pytest.mark.parametrize("n", [1, 7, 100])
def test_the_order_of_rows_does_not_depend_on_the_block(name, n):
    def first_rows(block):
        rows = sampling.SAMPLINGS[name](steps=1).rows(stream(0, Purpose.BATCH_ORDER), n, block)
        return np.concatenate([next(rows) for _ in range(2100 // block)])

    whole = first_rows(2100)
    assert set(whole) == set(range(n))
    for block in (1, 3, 7, 150):
        np.testing.assert_array_equal(first_rows(block), whole)


def test_a_job_that_raises_fails_alone(monkeypatch):
    cells = mixed(MODELS["linear"])[:20]
    sound, real = run(cells, range(5), decompose=False), Exact.solve

    def solve(self, trial, some):
        if 3 in trial.seeds and cells[5] in some:
            raise ArithmeticError("no luck")
        return real(self, trial, some)

    monkeypatch.setattr(Exact, "solve", solve)
    table = run(cells, range(5), decompose=False)
    assert table["message"][3, 5] == "ArithmeticError: no luck"
    for name in sound.keys() - {"message"}:
        sound[name][3, 5] = Status.failed if name == "status" else np.nan
    assert_same_rows(table, sound)


@pytest.mark.parametrize("solver", [{}, {"solver": "sgd", "steps": 5, "lr": 0.1}])
def test_a_seed_with_unusable_data_leaves_the_others_alone(monkeypatch, solver):
    cells, real = grid(**DATA, **solver, n=[4, 60]), Teacher.sample
    sound = run(cells, range(3))

    def sample(self, population, seeds, n, replicate):
        x, y = real(self, population, seeds, n, replicate)
        x[[seed == 1 for seed in seeds]] = torch.nan
        return Sample(x, y)

    monkeypatch.setattr(Teacher, "sample", sample)
    table = run(cells, range(3))
    assert (table["status"][1] == Status.failed).all()
    assert_same_rows(picked(table, [0, 2]), picked(sound, [0, 2]))


def test_rows_arrive_a_stack_at_a_time():
    parts = run_batch(Batch(grid(**DATA, n=[4, 9]), [5, 6, 7], stack=2))
    assert [(part["seed"].tolist(), part["cell"].tolist()) for part in parts] == [
        ([5, 5, 6, 6], [0, 1, 0, 1]),
        ([7, 7], [0, 1]),
    ]


@each_model
def test_costs_are_positive_and_grow_with_the_work(model):
    cells = mixed(model)
    small, large = jobs_cost(cells, False), jobs_cost([replace(c, n=600) for c in cells], True)
    assert 0 < small.per_seed < large.per_seed < np.inf
    assert 0 < small.memory < large.memory < np.inf


@each_model
def test_torch_alone_gives_the_same_rows_and_makes_every_tensor_on_the_device(monkeypatch, model):
    """As on a GPU: nothing goes to NumPy, and a tensor made without a device lands elsewhere."""
    cells = mixed(model)
    expected = run(cells, SEEDS)
    monkeypatch.setattr(linalg, "_in_numpy", lambda _: False)
    with torch.device("meta"):
        found = run(cells, SEEDS)
    assert_same_rows(found, expected)


def test_the_search_for_a_network_stays_on_the_cpu():
    job = cell(**DATA, model="two_layer", m=1, solver="gd", lr=0.1, steps=1, n=1)
    with torch.device("meta"):
        found = job.search.run()
    assert found.excess == search(job).excess


def test_the_core_imports_only_its_four_libraries():
    script = """
import ast, pathlib, sys
import risksweep_workers.columns
assert "torch" not in sys.modules, "readers of stored results would wait for torch"
for path in pathlib.Path(risksweep_workers.__file__).parent.rglob("*.py"):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            print(*(alias.name for alias in node.names))
        elif isinstance(node, ast.ImportFrom):
            print(node.module)
"""
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    found = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert found == {"risksweep_workers", "torch", "numpy", "scipy", "annotated_types"}
