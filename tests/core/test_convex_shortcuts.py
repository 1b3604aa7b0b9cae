"""The shortcuts for large convex problems give what the plain methods do."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from core.jobs import assert_near, grid, on_rows, solve
from risksweep_workers.convex import directions, lasso, paths, screening, shifted
from risksweep_workers.convex.panels import Panels, joined

SIGNS = {"kind": "mixture", "flip": 0.05}
SEEDS = [0, 1]


def assert_as_plain(monkeypatch, cells, plain, tolerance):
    """`plain` names a setting that turns the shortcut off."""
    theta, columns = solve(cells, SEEDS)
    assert columns["converged"].all()
    monkeypatch.setattr(*plain)
    assert_near(theta, solve(cells, SEEDS)[0], tolerance)


def forbid(monkeypatch, name):
    monkeypatch.setattr(paths, name, lambda *_: pytest.fail("the shortcut gave up"))


@pytest.mark.parametrize("steps", [25, 1], ids=["good guess", "poor guess"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("task", [{"loss": "hinge", **SIGNS}, {"loss": "absolute", "noise": 0.3}])
def test_screened_rows_give_the_fit_on_all_rows(monkeypatch, task, intercept, steps):
    monkeypatch.setattr(screening, "WORTHWHILE", 0)
    monkeypatch.setattr(screening, "STEPS", steps)
    cells = grid(**task, n=401, d=40, lam=[1e-4, 0.03, 1.0], intercept=intercept)
    with monkeypatch.context() as patch:
        if steps > 1:
            forbid(patch, "interior_point")
        solve(cells, SEEDS)
    assert_as_plain(monkeypatch, cells, (screening, "WORTHWHILE", torch.inf), 1e-6)


@pytest.mark.parametrize("n", [20, 45, 200])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_lasso_by_signs_is_that_by_interior_points(monkeypatch, n, intercept):
    cells = grid(n=n, d=60, noise=0.3, penalty="l1", lam=[0.02, 0.1, 9.0], intercept=intercept)
    with monkeypatch.context() as patch:
        forbid(patch, "interior_point")
        solve(cells, SEEDS)
    assert_as_plain(monkeypatch, cells, (lasso, "ROUNDS", ()), 1e-7)


def test_the_lasso_leaves_tied_columns_to_interior_points():
    z = torch.eye(3, 2, dtype=torch.float64)[None, :, [0, 0, 1]]
    y = z.new_tensor([[[2, 0.1, 0]]])
    _, solved = lasso.lasso_path(z, y, z.new_ones(1, 1, 3), [1.0, 3.0])
    assert solved.flatten().tolist() == [False, True]


@pytest.mark.parametrize("classes", [2, 8])
def test_a_hessian_in_float32_costs_no_digits(monkeypatch, classes):
    lams = [1e-4, 1e-3, 0.1]
    cells = grid(**SIGNS, loss="cross_entropy", classes=classes, n=350, d=50, lam=lams)
    assert_as_plain(monkeypatch, cells, (directions, "WORTHWHILE", torch.inf), 1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
@pytest.mark.parametrize("least", [3e-3, 1e-8], ids=["unwhitened", "whitened"])
def test_a_path_steered_by_old_hessians_is_scikit_learns(monkeypatch, least, scale, intercept):
    """The columns are correlated, uneven and off centre, and one is repeated."""
    random, n, d = np.random.default_rng(0), 500, 130
    x = (random.standard_normal((n, d)) + random.standard_normal((n, 1))) * 0.97 ** np.arange(d) + 1
    x[:, -1] = x[:, 0]
    y = np.sign(x[:, 1] - x[:, 2] + 3 * random.standard_normal(n))
    lams, whitenings, whitened = [1, 0.1, 0.03, least], [], paths.whitened
    monkeypatch.setattr(paths, "whitened", lambda *given: whitenings.append(1) or whitened(*given))
    settings = {"loss": "logistic", "labels": "sign", "intercept": intercept}
    cells = on_rows(monkeypatch, scale * x, y, lam=[lam * scale**2 for lam in lams], **settings)
    theta, columns = solve(cells)
    assert columns["converged"].all()
    assert bool(whitenings) == (least < 1e-4)
    theta[..., intercept:] *= scale
    for found, lam in zip(theta[0], lams, strict=True):
        options = {"solver": "newton-cholesky", "tol": 1e-13, "fit_intercept": intercept}
        peer = LogisticRegression(alpha=n * lam, **options).fit(x, y)
        assert_near(found, np.r_[peer.intercept_, peer.coef_[0]][1 - intercept :], 1e-7)


@pytest.mark.parametrize("lam", [1e3, 1e6])
def test_tiny_slopes_beside_an_intercept_keep_their_digits(monkeypatch, lam):
    x, y = np.random.default_rng(0).standard_normal((131, 130)), np.r_[1.0, -np.ones(130)]
    cells = on_rows(monkeypatch, x, y, loss="logistic", labels="sign", intercept=True, lam=lam)
    design, ridge, theta = np.c_[np.ones(131), x], np.r_[0, np.full(130, 131 * lam)], np.zeros(131)
    for _ in range(20):
        miss = 1 / (1 + np.exp(y * (design @ theta)))
        hessian = (design.T * miss * (1 - miss)) @ design + np.diag(ridge)
        theta += np.linalg.solve(hessian, design.T @ (y * miss) - ridge * theta)
    assert_near(solve(cells)[0][0, 0, 1:], theta[1:], 1e-8)


@pytest.mark.parametrize("task", [{"loss": "logistic", **SIGNS}, {"penalty": "l1", "noise": 0.3}])
def test_seeds_taken_in_turn_give_what_one_stack_does(monkeypatch, task):
    cells = grid(**task, n=200, d=130, lam=[0.01, 0.1])
    assert_as_plain(monkeypatch, cells, (paths, "CACHED", 1), 1e-8)


@pytest.mark.parametrize("scale", [1, 0, 1e-80, 1e80])
@pytest.mark.parametrize("refinements", [6, 0], ids=["settled", "given up"])
def test_factors_in_float32_cost_a_kernel_no_digits(monkeypatch, refinements, scale):
    monkeypatch.setattr(shifted, "ROUGH_FROM", 0)
    monkeypatch.setattr(shifted, "REFINEMENTS", refinements)
    random, n = np.random.default_rng(0), 200
    x, right = random.standard_normal((2, n + 5, 1)), scale * random.standard_normal((2, 3, n))
    gram, shifts = np.exp(-((x - x.mT) ** 2)), [n * lam for lam in (1e-6, 2e-5, 1e-2, 1e60)]
    found = shifted.solve_shifted(torch.tensor(gram), torch.tensor(right), shifts).numpy()
    for place, shift in enumerate(shifts):
        expected = np.linalg.solve(gram[:, :n, :n] + shift * np.eye(n), right.mT).mT
        assert_near(found[:, place], expected, 1e-10)


def test_panels_multiply_as_the_whole_design_does():
    random = torch.Generator().manual_seed(0)
    z, u, slopes = (
        torch.randn(shape, generator=random, dtype=torch.float64)
        for shape in [(2, 1001, 300), (2, 10, 300), (2, 10, 1001)]
    )
    panels = Panels.of(z, 10)
    assert panels.z.shape[1] > 1
    torch.testing.assert_close(joined(panels.scores(u), 1001), u @ z.mT)
    torch.testing.assert_close(panels.sums(panels.cut(slopes)), slopes @ z)
