"""Momentum, schedules, Adam and proximal steps, against `torch.optim` and against theory."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize

from core import twins
from core.jobs import assert_mean, assert_near, cell, grid, on_rows, run, solve
from core.objectives import FEATURES, NETWORK, PROBLEMS, REAL, SMOOTH, THREE, WAVES, Plain
from risksweep_workers.columns import Status
from risksweep_workers.solvers.gd import GradientDescent
from risksweep_workers.streams import Purpose, stream

FACTORS = {
    "constant": lambda k: 1,
    "cosine": lambda k: (1 + math.cos(math.pi * min(k, 6) / 6)) / 2,
    "linear": lambda k: max(1 - k / 6, 0),
    "inverse": lambda k: 6 / (6 + k),
    "inverse_sqrt": lambda k: math.sqrt(6 / (6 + k)),
}
METHODS = {
    "gd": {"solver": "gd"},
    "heavy-ball": {"solver": "sgd", "batch": 3, "momentum": 0.8},
    "adam": {"solver": "adam", "batch": 3, "momentum": 0.7, "beta2": 0.9, "epsilon": 1e-3},
}
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def by_torch(job, seed):
    """Train with one parameter group for each entry's rate. Return θ and the sum of the rates."""
    plain, solver = Plain(job, seed), job.solver
    entries = [entry.clone().requires_grad_() for entry in plain.start]
    groups = [
        {"params": [entry], "lr": solver.lr * rate}
        for entry, rate in zip(entries, plain.rates.tolist(), strict=True)
    ]
    if job.settings["solver"] == "adam":
        betas = solver.momentum, solver.beta2
        optimiser = torch.optim.Adam(groups, betas=betas, eps=solver.epsilon)
    else:
        optimiser = torch.optim.SGD(groups, momentum=solver.momentum)
    factor, batches = FACTORS[job.settings["schedule"]], twins.batches(job, seed)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
    for rows in batches:
        optimiser.zero_grad()
        plain.value(torch.stack(entries), rows).backward()
        optimiser.step()
        scheduler.step()
    return torch.stack(entries).detach().numpy(), solver.lr * sum(map(factor, range(len(batches))))


def assert_as_torch(cells):
    theta, columns = solve(cells, [7, 2])
    for index, job in enumerate(cells):
        expected, time = by_torch(job, 2)
        assert_near(theta[1, index], expected, 1e-11)
        assert columns["time"][1, index] == pytest.approx(time)


@each_problem
@each_method
@pytest.mark.parametrize("model", [FEATURES, NETWORK], ids=["features", "network"])
def test_every_loss_follows_torch(problem, method, model):
    assert_as_torch(grid(**problem, **method, **model, n=9, lr=0.1, lam=0.2, init_scale=2, steps=5))


@each_method
@pytest.mark.parametrize("schedule", list(FACTORS)[1:])
def test_schedules_follow_torch_through_checkpoints_and_unequal_runs(method, schedule):
    shared = {**REAL, **method, "n": 9, "schedule": schedule, "horizon": 6}
    assert_as_torch(grid(**shared, lr=0.1, steps=[2, 8]) + grid(**shared, lr=0.2, lam=1, steps=4))


@each_method
def test_the_smooth_penalty_follows_torch(method):
    assert_as_torch(grid(**WAVES, **method, penalty="smooth", n=9, lr=0.1, lam=0.01, steps=5))


@each_method
def test_layers_take_their_own_rates_and_zero_freezes(method):
    shared = {**REAL, **NETWORK, **method, "n": 9, "lr": 0.1, "lam": 0.1, "steps": 4}
    assert_as_torch(grid(**shared, lr_inner=3.0, lr_outer=0.5))
    for penalty in ("l1", "l2"):
        job = cell(**shared, lr_inner=0.0, penalty=penalty)
        plain = Plain(job, 0)
        assert (solve([job])[0][0, 0] == plain.start.numpy()).tolist() == (
            plain.rates == 0
        ).tolist()


@pytest.mark.parametrize("problem", SMOOTH.values(), ids=SMOOTH)
@pytest.mark.parametrize(
    "method",
    [
        {"solver": "gd"},
        {"solver": "gd", "momentum": 0.7},
        {"solver": "adam", "batch": 30, "sampling": "cyclic", "epsilon": 0.3, "lr": 0.3},
    ],
    ids=["gd", "heavy-ball", "adam"],
)
def test_proximal_steps_reach_the_lasso_with_exact_zeros(problem, method):
    job = cell(
        **problem | {"d": 6}, **method, n=30, intercept=True, penalty="l1", lam=0.1, steps=700
    )
    theta, plain = solve([job])[0][0, 0], Plain(job, 0)
    gradient, bound, zero = plain.gradient(theta), 0.1 * plain.weights.numpy(), theta == 0
    assert 0 < zero.sum() < (bound > 0).sum()
    assert (np.abs(gradient) <= bound)[zero].all()
    np.testing.assert_allclose((gradient + bound * np.sign(theta))[~zero], 0, atol=1e-7)


@each_problem
@pytest.mark.parametrize("solver", ["gd", "sgd", "adam"])
def test_default_rates_are_stable_and_learn(problem, solver):
    shared = {**problem, "model": "random_features", "m": 40, "n": 60, "n_test": 2}
    for penalty, momentum in [("l2", 0.0), ("l1", 0.95), ("l2", 0.95)]:
        settings = {"solver": solver, "penalty": penalty, "momentum": momentum, "steps": [0, 200]}
        table = run(grid(**shared, **settings, lam=[1e-3, 1e4]), range(5), decompose=False)
        assert (table["status"] == Status.ok).all()
        assert (table["train_risk"][:, 2:] < 3 * table["train_risk"][:, :2]).all()
        assert np.median(table["train_risk"][:, 2] / table["train_risk"][:, 0]) < 0.97


def test_the_default_rate_allows_for_the_roughest_feature():
    cells = grid(**WAVES | {"m": 30}, n=40, solver="gd", penalty="smooth", lam=0.01, steps=20_000)
    assert run(cells)["optimisation"].item() < 1e-12


@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_subgradient_steps_come_near_the_minimum(loss):
    table = run(grid(**PROBLEMS[loss], n=50, solver="gd", steps=[0, 500]), range(3))
    assert (table["optimisation"][:, 1] < table["train_risk"][:, 0] / 20).all()


@pytest.mark.parametrize("solver", ["gd", "sgd", "adam"])
@pytest.mark.parametrize(("loss", "power"), [("square", 2), ("absolute", 1)])
def test_defaults_follow_the_scale_of_the_labels(solver, loss, power):
    def train_risk(scale):
        cells = grid(d=4, n=20, signal=scale, noise=scale / 2, loss=loss, solver=solver, steps=40)
        return run(cells, decompose=False)["train_risk"].item() / scale**power

    assert [train_risk(1e-9), train_risk(1e20)] == pytest.approx([train_risk(1.0)] * 2, rel=1e-9)


@each_problem
def test_a_blow_up_is_divergence_under_every_loss(problem):
    cells = grid(**problem, n=20, solver="gd", lam=1.0, lr=[0.1, 3.0], steps=[30, 2000])
    assert run(cells, decompose=False)["status"].tolist() == [[0, 0, 1, 1]]


def test_a_random_start_is_nested_in_m_and_scales_a_network():
    drawn = stream(3, Purpose.INITIAL_WEIGHTS).standard_normal(9)
    for m in (2, 3):
        theta, _ = solve(grid(**THREE, m=m, n=4, solver="gd", steps=0, init_scale=0.5), [3])
        np.testing.assert_array_equal(theta[0, 0], 0.5 * drawn[: 3 * m])
    shared = {**REAL, **NETWORK, "n": 4, "solver": "gd", "steps": 0, "lr": 1.0}
    np.testing.assert_array_equal(
        solve([cell(**shared, init_scale=2)])[0], 2 * solve([cell(**shared)])[0]
    )


@pytest.mark.parametrize("n", [2, 12])
@pytest.mark.parametrize("extra", [{"lam": 0.2}, {"init_scale": 1.0, "intercept": True}])
def test_the_filter_takes_several_outputs_and_a_random_start(monkeypatch, n, extra):
    monkeypatch.setattr(GradientDescent, "_filters", lambda *_: True)
    model = FEATURES | {"intercept": False} | extra
    assert_as_torch(grid(**THREE, **model, n=n, solver="gd", lr=0.1, steps=[1, 6]))


@pytest.mark.parametrize(
    "inexact",
    [
        {"momentum": 0.5},
        {"schedule": "inverse"},
        {"penalty": "l1", "lam": 0.1},
        {"init_scale": 1.0, "lam": 0.1},
        {"loss": "huber"},
    ],
)
def test_the_filter_is_used_only_where_it_is_exact(inexact):
    plain, other = (grid(**REAL, n=9, solver="gd", steps=10**6, **more) for more in ({}, inexact))
    assert plain[0].solver._filters(plain)
    assert not other[0].solver._filters(other)


def test_gd_keeps_the_part_of_its_start_that_no_row_sees():
    job = cell(n=5, d=12, noise=0.5, solver="gd", steps=10**7, init_scale=1.0)
    plain = Plain(job, 0)
    x, start = plain.x.numpy(), plain.start.numpy()
    expected = twins.minimiser(job, 0) + start - np.linalg.pinv(x) @ x @ start
    assert_near(solve([job])[0][0, 0], expected, 1e-9)


@pytest.mark.parametrize("schedule", ["cosine", "inverse_sqrt"])
def test_one_pass_sgd_has_its_exact_mean_under_a_schedule(schedule):
    m, batch, lr, error = 5, 4, 0.2, 1.0
    for k in range(10):
        rate = lr * FACTORS[schedule](k)
        error *= 1 - 2 * rate + rate**2 * (batch + m + 1) / batch
        error += rate**2 * m * 0.25 / batch
    order = {"sampling": "one_pass", "batch": batch, "schedule": schedule, "horizon": 6}
    cells = grid(n=40, d=m, noise=0.5, solver="sgd", lr=lr, **order)
    assert_mean(run(cells, range(2000), decompose=False)["excess"], error / 2)


def test_gd_on_separable_classes_turns_towards_the_widest_margin(monkeypatch):
    x, y = [(1, -0.3), (0.2, -1.5), (2, 2), (-2, -3)], [1, -1, 1, -1]
    signed = np.array(x) * np.array(y)[:, None]
    margins = optimize.LinearConstraint(signed, lb=1)
    widest = optimize.minimize(lambda w: w @ w, np.ones(2), constraints=margins).x
    shared = {"labels": "sign", "loss": "logistic", "solver": "gd", "lr": 1.0}
    theta = solve(on_rows(monkeypatch, x, y, **shared, steps=[30, 300, 3000]))[0][0]
    norms = np.linalg.norm(theta, axis=1)
    angles = np.arccos(theta @ widest / norms / np.linalg.norm(widest))
    assert (np.diff(angles) < 0).all()
    # θ grows as widest·log(steps).
    assert_near(theta[2] - theta[1], widest * np.log(10), 0.02)
