"""Gradient flow against SciPy's integrators, and as the limit of GD and of one-pass SGD."""

import numpy as np
import pytest
from scipy import integrate, linalg

from core import twins
from core.jobs import assert_near, cell, grid, on_rows, run, solve
from core.objectives import FEATURES, NETWORK, PROBLEMS, REAL, SMOOTH, TWO, WAVES, Plain
from risksweep_workers.columns import Method

TIMES = [0.0, 0.3, 2.0]


def assert_as_scipy(tolerance, **settings):
    cells = grid(**settings, solver="flow", lam=[0, 0.1], time=TIMES)
    theta, columns = solve(cells, [5, 1])
    assert columns["converged"].all()
    assert columns["time"][0].tolist() == TIMES * 2
    for first in (0, 3):
        plain = Plain(cells[first], 1)
        path = integrate.solve_ivp(
            lambda _, at, plain=plain: -plain.rates.numpy() * plain.gradient(at),
            (0, TIMES[-1]),
            plain.start.numpy(),
            "DOP853",
            TIMES,
            rtol=tolerance / 100,
            atol=tolerance / 100,
        )
        assert_near(theta[1, first : first + 3], path.y.T, tolerance)


@pytest.mark.parametrize("problem", SMOOTH.values(), ids=SMOOTH)
@pytest.mark.parametrize("model", [FEATURES, {**NETWORK, "lr_inner": 2.0}], ids=["linear", "net"])
def test_every_smooth_loss_follows_scipy(problem, model):
    assert_as_scipy(3e-5, **problem, **model, n=8, init_scale=1.0)


@pytest.mark.parametrize("n", [2, 9])
@pytest.mark.parametrize(
    "model", [REAL, {**SMOOTH["one_hot"], **FEATURES}, {**WAVES, "penalty": "smooth"}]
)
def test_the_closed_form_is_the_matrix_exponential(n, model):
    cells = grid(**model, n=n, solver="flow", init_scale=1.0, lam=[0, 0.1], time=[0.3, 40.0])
    for job, theta in zip(cells, solve(cells)[0][0], strict=True):
        plain, p = Plain(job, 0), job.size
        pull = plain.gradient(np.zeros(p))
        hessian = np.array([plain.gradient(unit) for unit in np.eye(p)]) - pull
        generator = np.r_[-np.c_[hessian, pull], np.zeros((1, p + 1))]
        expected = linalg.expm(job.solver.time * generator) @ np.r_[plain.start.numpy(), 1]
        assert_near(theta, expected[:p], 1e-10)


def test_an_endless_flow_is_least_norm_plus_the_unseen_part_of_its_start(monkeypatch):
    shared = {"solver": "flow", "time": 1e100, "init_scale": 1.0}
    [job] = on_rows(monkeypatch, [(1, 1), (2, 2), (3, 3)], [2, 4, 7], **shared)
    a, b = Plain(job, 0).start.tolist()
    assert_near(solve([job])[0][0, 0], 31 / 28 + np.array([a - b, b - a]) / 2, 1e-13)


@pytest.mark.parametrize("closed", [True, False])
def test_gd_tends_to_the_flow_at_first_order(closed):
    shared = {**(REAL if closed else SMOOTH["logistic"]), "n": 12}
    flow = solve([cell(**shared, solver="flow", time=2.0)])[0]
    cells = [cell(**shared, solver="gd", lr=2 / steps, steps=steps) for steps in (50, 500)]
    coarse, fine = np.linalg.norm(solve(cells)[0] - flow, axis=-1)[0]
    assert coarse / fine == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(
    "problem",
    [
        PROBLEMS["absolute"],
        PROBLEMS["hinge"],
        {**REAL, "d": 6, "penalty": "l1", "lam": 0.15, "init_scale": 0.3},
    ],
    ids=["absolute", "hinge", "l1"],
)
def test_a_flow_over_kinks_is_the_limit_of_small_steps(problem):
    theta, columns = solve([cell(**problem, n=12, solver="flow", time=1.5)])
    stepped = solve([cell(**problem, n=12, solver="gd", lr=1e-3, steps=1500)])[0]
    assert columns["converged"].all()
    assert_near(theta, stepped, 5e-3)
    np.testing.assert_array_equal(theta == 0, stepped == 0)
    assert (theta == 0).any() == ("penalty" in problem)


def test_a_flow_past_its_work_says_so_and_spares_earlier_times():
    shared = {**SMOOTH["logistic"], "n": 20, "solver": "flow", "lam": 1.0, "max_steps": 30}
    table = run(grid(**shared, time=[1.0, 1e6]), decompose=False)
    assert table["converged"].tolist() == [[1, 0]]
    assert "short" in table["message"][0, 1]
    assert table["train_risk"][0, 1] < table["train_risk"][0, 0]


def test_the_population_flow_of_least_squares_decays_along_each_coordinate():
    job = cell(n=1, d=4, spectrum=1.0, noise=0.5, solver="flow", objective="population", time=1.5)
    theta, columns = solve([job])
    expected = -np.expm1(-1.5 * twins.input_sd(job) ** 2) * twins.target_weights(job)
    exact = columns["gradient_method"].item() == Method.exact
    assert_near(theta[0, 0], expected, 1e-12 if exact else 0.02)


def test_the_population_flow_of_features_uses_their_moments():
    shared = {**REAL, **FEATURES, "d": 2, "n": 1, "solver": "flow", "objective": "population"}
    cells = grid(**shared, time=[1.0, 1e9])
    theta, columns = solve(cells)
    x, weight = twins.quadrature(cells[0], 0)
    a = twins.design(cells[0], 0, x)
    gram, best = a.T * weight @ a, twins.best_in_class(cells[0], 0)
    assert (columns["gradient_method"] == Method.exact).all()
    assert_near(theta[0], [best - linalg.expm(-gram) @ best, best], 1e-6)


@pytest.mark.parametrize(
    "problem",
    [
        {**REAL, **FEATURES, "activation": "tanh"},
        {**REAL, "loss": "absolute", "noise": 1.0},
        {**TWO, "loss": "logistic", "flip_test": False},
        {**REAL, **NETWORK},
    ],
    ids=["features", "absolute", "logistic", "network"],
)
def test_one_pass_sgd_tends_to_the_population_flow(problem):
    flow = {"solver": "flow", "objective": "population", "time": 2.0, "tolerance": 1e-3}
    theta, columns = solve([cell(**problem, **flow, n=1)])
    assert columns["gradient_method"].item() == Method.sampled
    stepping = {"solver": "sgd", "sampling": "one_pass", "batch": 500}
    assert_near(solve([cell(**problem, **stepping, n=100_000, lr=0.01)])[0], theta, 0.03)
