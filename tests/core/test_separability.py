"""Classes that a linear function separates, and other minimisers at infinity."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog, minimize
from scipy.stats import binom
from sklearn.svm import SVC

from core.jobs import assert_near, cell, grid, on_rows, run, solve
from risksweep_workers.convex.paths import minimise
from risksweep_workers.losses import CrossEntropy, Logistic
from risksweep_workers.penalties import L1, L2
from risksweep_workers.trial import Trial

SIGNS = {"labels": "sign", "loss": "logistic"}


def rows(job, seeds):
    trial = Trial([job], list(seeds), torch.device("cpu"))
    return trial.lifted.numpy(), trial.y.mT.numpy()


@pytest.mark.parametrize(("m", "chance"), [(8, 0.179642), (10, 0.5), (12, 0.820358)])
def test_covers_probabilities(m, chance):
    assert binom.cdf(m - 1, 19, 0.5) == pytest.approx(chance, abs=1e-6)
    rng = np.random.default_rng(m)
    x, y = rng.standard_normal((1000, 20, m)), rng.choice([-1.0, 1.0], (1000, 1, 20))
    found = minimise(Logistic(), L2(), torch.tensor(x), torch.tensor(y), False, [0])
    assert found.converged.all()
    assert torch.equal(found.unbounded, found.separable == 1)
    assert abs(found.separable.mean() - chance) < 4 * (chance * (1 - chance) / 1000) ** 0.5


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_flag_agrees_with_a_linear_program(loss):
    job = cell(kind="mixture", loss=loss, n=24, d=6, intercept=True)
    expected = [
        linprog(np.zeros(7), -x * y, -np.ones(24), bounds=(None, None)).success
        for x, y in zip(*rows(job, range(40)), strict=True)
    ]
    assert 5 < sum(expected) < 35
    assert solve([job], range(40))[1]["separable"][:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("flip", "signal", "threshold"),
    [(0, None, 0.270268), (0.1, None, 0.378401), (0, 1, 0.438939), (0, 5**0.5, 0.325589)],
    ids=["mixture", "flipped", "logistic-1", "logistic-5"],
)
def test_signal_lowers_the_threshold(flip, signal, threshold):
    shares = []
    for ratio in (0.75, 1, 1.25):
        d = round(150 * ratio * threshold)
        x, y = rows(cell(kind="mixture", flip=flip, n=150, d=d), range(30))
        if signal:
            rng = np.random.default_rng(d)
            x = rng.standard_normal(x.shape)
            y = np.sign(signal * x[..., :1] + rng.logistic(size=y.shape))
        found = minimise(Logistic(), L2(), torch.tensor(x), torch.tensor(y).mT, False, [0])
        shares.append(found.separable.mean())
    assert shares[0] < 0.2 < shares[1] < 0.8 < shares[2]


@pytest.mark.parametrize("loss", ["logistic", "hinge", "cross_entropy"])
@pytest.mark.parametrize("d", [12, 60])
def test_separable_classes_get_the_hard_margin_machine(loss, d):
    job = cell(labels="sign", loss=loss, n=30, d=d, intercept=True, penalty="l1")
    [x], [y] = rows(job, [0])
    peer = SVC(kernel="linear", C=1e8, tol=1e-10).fit(x[:, 1:], y[:, 0])
    assert_near(solve([job])[0][0, 0], np.r_[peer.intercept_, peer.coef_[0]], 1e-5)


def test_three_separable_classes_get_the_greatest_margin():
    job = cell(kind="mixture", classes=3, loss="cross_entropy", n=9, d=6)
    [x], [y] = rows(job, [0])

    def leads(theta):
        scores = x @ theta.reshape(6, 3)
        return (scores[y > 0][:, None] - scores)[y == 0] - 1

    constraints = {"type": "ineq", "fun": leads}
    peer = minimize(lambda theta: theta @ theta, np.zeros(18), constraints=constraints, tol=1e-13)
    assert_near(solve([job])[0][0, 0], peer.x, 1e-5)


def test_small_penalties_tend_to_the_greatest_margin_while_the_risk_grows():
    cells = grid(kind="mixture", loss="logistic", n=40, d=30, lam=[1e-4, 1e-8, 1e-12, 0])
    table = {name: values[0] for name, values in run(cells).items()}
    assert table["converged"].all()
    assert (np.diff(table["margin"]) > 0).all()
    assert table["margin"][2] > 0.97 * table["margin"][3]
    first, second, third, limit = table["risk"]
    assert third - second == pytest.approx(second - first, rel=0.15)
    assert limit == table["norm"][3] == np.inf
    assert (np.diff(np.abs(table["error"] - table["error"][3])) < 0).all()
    assert (table["train_risk"][3], table["train_error"][3], table["separable"][3]) == (0, 0, 1)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize(("loss", "risk"), [("logistic", np.inf), ("hinge", 1)])
def test_one_class_is_left_to_the_intercept(monkeypatch, penalty, loss, risk):
    given = {**SIGNS, "loss": loss, "penalty": penalty, "lam": [0, 0.1], "intercept": True}
    cells = on_rows(monkeypatch, [(1, 2), (3, 1), (0, 5)], [-1, -1, -1], **given)
    assert solve(cells)[0][0].tolist() == [[-1, 0, 0]] * 2
    table = run(cells, decompose=False)
    np.testing.assert_allclose(table["risk"], risk, rtol=0.05)
    np.testing.assert_allclose(table["error"], 0.5, rtol=0.05)
    assert not table["train_risk"].any()


def test_quasi_separation_reaches_the_infimum_but_no_minimiser(monkeypatch):
    """The first column separates two rows, and the other three share one input."""
    x = [(1, 0), (-2, 0), (0, 1), (0, 1), (0, 1)]
    cells = on_rows(monkeypatch, x, [1, -1, 1, 1, -1], **SIGNS)
    table = run(cells, decompose=False)
    assert (table["separable"].item(), table["risk"].item()) == (0, np.inf)
    assert table["train_risk"].item() == pytest.approx(np.log(27 / 4) / 5, rel=1e-11)
    assert solve(cells)[0][0, 0, 1] == pytest.approx(np.log(2), rel=1e-10)


@pytest.mark.parametrize("penalty", [L2(), L1()])
def test_an_absent_class_leaves_the_fit_of_the_others(penalty):
    x, y = map(torch.tensor, rows(cell(kind="mixture", classes=3, n=30, d=3, intercept=True), [0]))
    whole = minimise(CrossEntropy(), penalty, x, y.mT, True, [0.05])
    padded = minimise(
        CrossEntropy(), penalty, x, torch.cat([y.mT, 0 * y.mT[:, :1]], 1), True, [0.05]
    )
    assert (whole.unbounded.item(), padded.unbounded.item()) == (False, True)
    chances = [(x[0] @ found.theta[0, 0].T).softmax(-1)[:, :3] for found in (whole, padded)]
    torch.testing.assert_close(*chances, rtol=0, atol=1e-8)
