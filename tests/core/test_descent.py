"""Stacked GD and SGD, with explicit gradients, against autograd one job at a time."""

import numpy as np
import pytest
import torch

from core import twins
from core.jobs import ACTIVATIONS, SAMPLINGS, assert_near, cell, grid, on_rows, run, solve
from risksweep_workers.columns import Status
from risksweep_workers.solvers import sgd, stacks
from risksweep_workers.solvers.gd import GradientDescent

DATA = {"d": 3, "link": "sin", "noise": 0.2, "spectrum": 1.0}
NETWORK = {**DATA, "model": "two_layer", "m": 5}
FEATURES = {**DATA, "model": "random_features", "m": 6}


def assert_trained(cells, seeds=(4, 9)):
    theta, columns = solve(cells, seeds)
    for row, seed in enumerate(seeds):
        for job, each in enumerate(cells):
            lr = each.solver.lr or columns["lr_chosen"][row, job]
            assert_near(theta[row, job], twins.descend(each, seed, lr), 1e-12)
            batches = twins.batches(each, seed)
            assert columns["samples_seen"][row, job] == np.size(batches)
            assert columns["time"][row, job] == pytest.approx(lr * len(batches))


def steps_of(sampling, steps):
    return {"sampling": sampling} | ({} if sampling == "one_pass" else {"steps": steps})


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("solver", [{"solver": "gd"}, {"solver": "sgd", "batch": 4}])
def test_network_gradients(activation, bias, intercept, solver):
    model = {"activation": activation, "bias": bias, "intercept": intercept}
    assert_trained(grid(**NETWORK, **model, **solver, n=11, lr=0.2, lam=[0, 0.1], steps=[0, 7]))


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "model", [NETWORK, {**FEATURES, "normalise": True, "intercept": True}, DATA]
)
def test_samplings_with_checkpoints_and_several_sample_sizes(sampling, batch, model):
    order = steps_of(sampling, [9, 2])
    assert_trained(grid(**model, **order, solver="sgd", batch=batch, n=[4, 13], lr=0.1, lam=0.05))


@pytest.mark.parametrize("stack_bytes", [1, 2500, 9000, 2**30])
@pytest.mark.parametrize("block", [1, 150, 2**19])
def test_runs_of_unequal_length_in_any_stacks_and_blocks(monkeypatch, stack_bytes, block):
    monkeypatch.setattr(stacks, "STACK_BYTES", stack_bytes)
    monkeypatch.setattr(sgd, "BLOCK", block)
    runs = [(7, 0.1, 0, 3), (9, 0.2, 0.1, 11), (7, 0.1, 0, 8), (5, 0.3, 0, 0), (9, 0.05, 0, 8)]
    shared = {**NETWORK, "solver": "sgd", "batch": 3, "sampling": "shuffle"}
    cells = [cell(**shared, n=n, lr=lr, lam=lam, steps=steps) for n, lr, lam, steps in runs]
    assert_trained(cells, (2, 0, 5))


@pytest.mark.parametrize("solver", [{"solver": "gd"}, {"solver": "sgd", "batch": 5}])
def test_the_smallest_network_and_a_batch_larger_than_the_sample(solver):
    shared = {"model": "two_layer", "activation": "tanh", "noise": 0.5, "lr": 0.1, "steps": 5}
    assert_trained(grid(**shared, **solver, n=1, m=1, d=1))


def test_only_sampling_with_replacement_allows_a_batch_larger_than_the_sample():
    cells = [cell(n=3, d=2, solver="sgd", batch=4, **steps_of(name, 5)) for name in SAMPLINGS]
    assert [each.impossibility() is None for each in cells] == [True, False, False, False]


@pytest.mark.parametrize("filters", [False, True], ids=["loop", "filter"])
@pytest.mark.parametrize("n", [1, 4, 20])
@pytest.mark.parametrize(
    "model",
    [
        {**DATA, "lam": [0, 0.3]},
        {**FEATURES, "normalise": True, "lam": [0, 0.3]},
        {**FEATURES, "intercept": True},
        {**FEATURES, "d": 1},
    ],
)
def test_the_spectral_filter_equals_the_steps(monkeypatch, filters, n, model):
    monkeypatch.setattr(GradientDescent, "_filters", lambda *_: filters)
    assert_trained(grid(**model, n=n, solver="gd", lr=[1e-12, 0.3, None], steps=[0, 1, 12]), [4])


def test_a_long_run_with_a_penalty_still_spares_the_intercept():
    [job] = grid(**DATA, n=9, solver="gd", steps=3000, lam=0.5, intercept=True)
    assert_near(solve([job])[0][0, 0], twins.minimiser(job, 0), 1e-12)


@pytest.mark.parametrize("filters", [False, True], ids=["loop", "filter"])
def test_zero_labels_leave_the_weights_at_zero_at_any_rate(monkeypatch, filters):
    monkeypatch.setattr(GradientDescent, "_filters", lambda *_: filters)
    table = run(grid(n=5, d=3, signal=0.0, solver="gd", lr=50.0, steps=500))
    assert (table["status"].item(), table["risk"].item()) == (Status.ok, 0)


def test_float32_training_follows_float64():
    shared = {**NETWORK, "activation": "tanh", "solver": "sgd", "n": 30, "lr": 0.1, "steps": 50}
    single, double = (solve(grid(**shared, dtype=dtype))[0] for dtype in ("float32", "float64"))
    assert_near(single, double, 1e-5)
    assert (single == single.astype(np.float32)).all()


def test_networks_start_as_torch_layers_do():
    [job] = grid(model="two_layer", n=1, d=9, m=4, solver="gd", lr=0.1, steps=0)
    theta = solve([job], range(2000))[0][:, 0]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        outer, inner = torch.nn.Linear(4, 4000), torch.nn.Linear(9, 4000)
    peers = [outer.bias, outer.weight, inner.bias, inner.weight]
    for ours, peer in zip(np.split(theta, [1, 5, 9], axis=1), peers, strict=True):
        assert np.abs(ours).max() == pytest.approx(peer.abs().max().item(), rel=0.01)
        assert ours.std() == pytest.approx(peer.std().item(), rel=0.05)


def test_the_default_rate_of_gd_is_one_over_the_smoothness():
    [job] = grid(**FEATURES, n=20, solver="gd", steps=1, lam=0.4)
    a = twins.design(job, 0, twins.sample(job, 0)[0])
    expected = 1 / (np.linalg.norm(a, 2) ** 2 / 20 + 0.4)
    assert solve([job])[1]["lr_chosen"].item() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("batch", [1, 8, 40])
@pytest.mark.parametrize("model", [{"d": 30}, {**FEATURES, "m": 80, "intercept": True}])
def test_the_default_rate_of_sgd_is_stable_and_learns(sampling, batch, model):
    order = steps_of(sampling, 300)
    cells = grid(**model, **order, solver="sgd", batch=batch, n=[40, 160], lam=[0, 0.1])
    table = run(cells, range(8), decompose=False)
    labels = [[twins.sample(each, seed)[1] for each in cells] for seed in range(8)]
    idle = np.array([[np.mean(y**2) / 2 for y in row] for row in labels])
    assert (table["status"] == Status.ok).all()
    assert (table["train_risk"] < 2 * idle).all()
    assert (np.median(table["train_risk"] / idle, axis=0) < 1).all()


@pytest.mark.parametrize("filters", [False, True], ids=["loop", "filter"])
def test_a_rate_past_the_limit_diverges_and_one_below_converges(monkeypatch, filters):
    monkeypatch.setattr(GradientDescent, "_filters", lambda *_: filters)
    cells = on_rows(monkeypatch, [(1,)], [1], solver="gd", lr=[0.25, 5.0], steps=2000)
    table = run(cells)
    assert solve(cells[:1])[0].item() == pytest.approx(1, rel=1e-14)
    assert table["status"].tolist() == [[Status.ok, Status.diverged]]
    assert table["risk"][0, 0] < 1e-28
    assert table["risk"][0, 1] == np.inf
    assert table["message"][0, 0] is None
    assert "lr" in table["message"][0, 1]


def test_a_finite_blow_up_is_divergence_from_the_checkpoint_that_shows_it(monkeypatch):
    table = run(on_rows(monkeypatch, [(1,)], [1], solver="gd", lr=5.0, steps=[0, 1, 20]))
    assert table["status"].tolist() == [[Status.ok, Status.ok, Status.diverged]]
    for name in ("risk", "excess", "train_risk", "estimation", "optimisation"):
        assert table[name][0, 2] == np.inf
    for name in ("gap", "statistical", "risk_method", "risk_se"):
        assert np.isnan(table[name][0, 2])
    for name in ("best_risk", "approximation", "erm_risk", "bayes_risk"):
        assert table[name][0, 2] == table[name][0, 0]


def test_a_diverged_network_has_no_optimisation_error():
    table = run(grid(model="two_layer", d=3, m=4, n=9, solver="gd", lr=9.0, steps=[4, 200]))
    assert (table["status"] == Status.diverged).all()
    assert (table["risk"] == np.inf).all()
    assert np.isnan(table["optimisation"]).all()
