"""Newton's method and L-BFGS against SciPy."""

import numpy as np
import pytest
import torch
from scipy import optimize

from core import twins
from core.jobs import assert_near, cell, grid, on_rows, run, solve
from core.objectives import FEATURES, NETWORK, PROBLEMS, REAL, SMOOTH, WAVES, Plain

each_solver = pytest.mark.parametrize("solver", ["newton", "lbfgs"])
CONVEX = {name: problem | FEATURES for name, problem in SMOOTH.items()}
CONVEX["smooth"] = {**WAVES, "loss": "huber", "delta": 0.1, "penalty": "smooth"}


@pytest.mark.parametrize("problem", CONVEX.values(), ids=CONVEX)
def test_convex_problems_end_at_scipys_minimiser(problem):
    for solver in ("newton", "lbfgs"):
        cells = grid(**problem, n=60, solver=solver, lam=[0.01, 0])
        theta, columns = solve(cells, [3, 0])
        assert columns["converged"].all()
        if solver == "newton":
            plain, options = Plain(cells[0], 0), {"gtol": 1e-9}
            expected = optimize.minimize(plain.both, plain.start, jac=True, options=options).x
        assert_near(theta[1, 0], expected, 1e-6)
        assert np.linalg.norm(Plain(cells[1], 0).gradient(theta[1, 1])) < 1e-9


@pytest.mark.parametrize("n", [3, 30])
def test_one_newton_step_solves_least_squares_with_the_least_norm(n):
    job = cell(d=8, n=n, noise=0.5, solver="newton", steps=1)
    theta, columns = solve([job])
    assert_near(theta[0, 0], twins.minimiser(job, 0), 1e-9)
    assert columns["converged"].all()


def test_checkpoints_are_newtons_iterates():
    shared = {**SMOOTH["cross_entropy"], "n": 40, "lam": 0.05, "solver": "newton"}
    cells = grid(**shared, steps=[0, 1, 2, 20])
    theta, columns = solve(cells)
    plain, expected = Plain(cells[0], 0), np.zeros(cells[0].size)
    for found in theta[0, :3]:
        assert_near(found, expected, 1e-10)
        hessian = torch.autograd.functional.hessian(plain.value, torch.tensor(expected))
        expected = expected - np.linalg.solve(hessian, plain.gradient(expected))
    assert columns["converged"].tolist() == [[0, 0, 0, 1]]


def test_lbfgs_takes_about_as_many_steps_as_scipys():
    shared = {"d": 20, "spectrum": 2.0, "noise": 0.3, "n": 60, "solver": "lbfgs"}
    plain = Plain(cell(**shared), 0)
    options = {"gtol": 1e-7, "ftol": 0}
    found = optimize.minimize(plain.both, plain.start, jac=True, method="L-BFGS-B", options=options)
    theta = solve([cell(**shared, steps=found.nit * 5 // 4)])[0][0, 0]
    assert np.abs(plain.gradient(theta)).max() < 1e-7


@each_solver
@pytest.mark.parametrize("problem", ["square", "cross_entropy"])
def test_a_network_descends_to_a_stationary_point(solver, problem):
    shared = {**SMOOTH[problem], **NETWORK, "n": 25, "lam": 0.03, "tolerance": 1e-6}
    cells = grid(**shared, solver=solver, steps=[0, 1, 5, None])
    (theta, columns), plain = solve(cells), Plain(cells[0], 0)
    values, gradients = zip(*map(plain.both, theta[0]), strict=True)
    assert (np.diff(values) < 0).all()
    assert columns["converged"].tolist() == [[0, 0, 0, 1]]
    assert np.linalg.norm(gradients[-1]) <= 1e-6 * np.linalg.norm(gradients[0])


@each_solver
def test_a_frozen_layer_stays(solver):
    job = cell(**REAL, **NETWORK, n=20, lam=0.1, lr_inner=0.0, solver=solver)
    (theta, columns), plain = solve([job]), Plain(job, 0)
    frozen = plain.rates.numpy() == 0
    np.testing.assert_array_equal(theta[0, 0, frozen], plain.start[frozen])
    np.testing.assert_allclose(plain.gradient(theta[0, 0])[~frozen], 0, atol=1e-10)
    assert columns["converged"].all()


@each_solver
@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e20])
def test_huber_converges_from_where_it_is_flat_at_any_scale(solver, scale):
    data = {"d": 5, "n": 40, "signal": scale, "noise": scale, "loss": "huber", "delta": scale / 200}
    table = run([cell(**data, solver=solver)], range(3))
    assert table["converged"].all()
    assert (np.abs(table["optimisation"]) < 1e-9 * table["train_risk"]).all()


@each_solver
def test_separable_classes_have_no_minimiser_to_converge_to(solver):
    table = run(grid(**SMOOTH["logistic"], n=3, solver=solver, lam=[0, 0.1]), decompose=False)
    assert table["converged"].tolist() == [[0, 1]]


@each_solver
def test_a_start_that_is_stationary_up_to_rounding_has_converged(monkeypatch, solver):
    theta, columns = solve(on_rows(monkeypatch, [(1,)] * 3, [0.1, 0.2, -0.3], solver=solver))
    assert (theta.item(), columns["converged"].item()) == (0, 1)


@each_solver
def test_kinks_are_refused_with_a_remedy(solver):
    for settings in (PROBLEMS["absolute"], PROBLEMS["hinge"], {**REAL, "penalty": "l1", "lam": 1}):
        refusal = cell(**settings, n=5, solver=solver).refusal()
        assert refusal.key == ("penalty" if "lam" in settings else "loss")
        assert "exact, gd or sgd" in refusal.reason
