"""The shortcuts for large convex problems give what the plain methods do."""

import pytest
import torch

from core.jobs import assert_near, grid, solve
from risksweep_workers.convex import directions, lasso, paths, screening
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
