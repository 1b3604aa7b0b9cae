"""Every convex pair against scikit-learn, SciPy and its own optimality conditions."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, linprog, lsq_linear, minimize
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC

from core.jobs import assert_near, assert_same_rows, cell, grid, on_rows, run, solve
from risksweep_workers import linalg
from risksweep_workers.convex import interior
from risksweep_workers.convex.kinks import is_piecewise, kinks_of
from risksweep_workers.convex.paths import minimise
from risksweep_workers.losses import LOSSES
from risksweep_workers.penalties import PENALTIES
from risksweep_workers.trial import Trial

REAL, SIGNS = {"link": "tanh", "noise": 0.4}, {"kind": "mixture", "flip": 0.1}
TASKS = {
    "square": {"loss": "square", **REAL},
    "absolute": {"loss": "absolute", **REAL},
    "huber": {"loss": "huber", "delta": 0.3, **REAL},
    "logistic": {"loss": "logistic", **SIGNS},
    "hinge": {"loss": "hinge", **SIGNS},
    "softmax": {"loss": "cross_entropy", "classes": 3, **SIGNS},
    "one-hot": {"loss": "square", "classes": 3, **SIGNS},
}
REGRESSIONS = ["square", "absolute", "huber"]


def fitted(job, seed=0):
    """The features, the labels as (n, output), and the exact θ as (feature, output)."""
    trial = Trial([job], [seed], torch.device("cpu"))
    theta, columns = solve([job], [seed])
    assert columns["converged"].all()
    design = trial.lifted[0].numpy().copy()
    design[:, job.model.intercept :] *= job.model.gain
    return design, trial.y[0].T.numpy(), theta.reshape(design.shape[1], -1)


def assert_stationary(job, design, y, theta, weights=1.0):
    """Some choice of subgradients sums to zero."""
    scores, labels = torch.tensor(design @ theta).T, torch.tensor(y).T
    low, high = (job.loss.gradient(scores + side, labels).T.numpy() for side in (-1e-7, 1e-7))
    lam = job.lam * np.ones_like(theta) * weights ** (2 if job.penalty.quadratic else 1)
    lam[: job.model.intercept] = 0
    if job.penalty.quadratic:
        least = most = lam * theta
    else:
        least, most = np.where(theta > 0, lam, -lam), np.where(theta < 0, -lam, lam)
    matrix = np.hstack([design.T / len(y), np.eye(len(theta))])
    for lower, upper in zip(np.vstack([low, least]).T, np.vstack([high, most]).T, strict=True):
        free = upper - lower > 1e-6
        fixed = matrix[:, ~free] @ (lower + upper)[~free] / 2
        if free.any():
            bounds = lower[free], upper[free]
            fixed = lsq_linear(matrix[:, free], -fixed, bounds, "bvls", tol=1e-14).fun
        assert np.abs(fixed).max() < 1e-7


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_every_pair_meets_its_optimality_conditions(task, penalty):
    model = {"model": "random_features", "normalise": True, "penalty": penalty, "lam": 0.003}
    # At d = 1 the ReLU features have rank 2.
    for (n, m, d), intercept in product([(50, 8, 5), (20, 40, 5), (30, 6, 1)], [False, True]):
        d = max(d, 2) if "classes" in TASKS[task] else d
        job = cell(**TASKS[task], **model, n=n, m=m, d=d, intercept=intercept)
        assert_stationary(job, *fitted(job))


@pytest.mark.parametrize("task", ["absolute", "huber", "logistic", "hinge", "softmax"])
def test_unpenalised_fits_meet_their_optimality_conditions(task):
    for intercept in (False, True):
        job = cell(**TASKS[task], n=90, d=4, intercept=intercept)
        assert_stationary(job, *fitted(job))


@pytest.mark.parametrize("task", ["square", "huber", "logistic", "hinge"])
def test_the_smooth_penalty_weighs_each_feature_by_its_roughness(task):
    data = TASKS[task] if task in REGRESSIONS else {"loss": task, "labels": "sign", "flip": 0.2}
    job = cell(**data, model="polynomial", n=40, d=1, m=6, penalty="smooth", lam=0.01)
    weights = Trial([job], [0], torch.device("cpu")).penalty_weights(job.size).T.numpy()
    assert len(np.unique(weights)) > 3
    assert_stationary(job, *fitted(job), weights)


@pytest.mark.parametrize(("n", "d"), [(60, 10), (25, 50)])
@pytest.mark.parametrize(
    ("task", "penalty", "peer", "tolerance"),
    [
        ("one-hot", "l2", lambda n: Ridge(alpha=0.03 * n), 1e-11),
        ("square", "l1", lambda n: Lasso(alpha=0.03, tol=1e-14, max_iter=10**5), 1e-8),
        ("one-hot", "l1", lambda n: Lasso(alpha=0.03, tol=1e-14, max_iter=10**5), 1e-8),
        ("hinge", "l2", lambda n: SVC(kernel="linear", C=1 / (0.03 * n), tol=1e-10), 1e-5),
        *[
            (
                task,
                "l2",
                lambda n: LogisticRegression(alpha=0.03 * n, solver="newton-cg", tol=1e-11),
                1e-8,
            )
            for task in ("logistic", "softmax")
        ],
        (
            "logistic",
            "l1",
            lambda n: LogisticRegression(
                alpha=0.03 * n,
                l1_ratio=1,
                solver="saga",
                tol=1e-11,
                max_iter=10**5,
                random_state=0,
            ),
            1e-7,
        ),
    ],
)
def test_fits_agree_with_scikit_learn(n, d, task, penalty, peer, tolerance):
    job = cell(**TASKS[task], n=n, d=d, penalty=penalty, lam=0.03, intercept=True)
    design, y, theta = fitted(job)
    peer = peer(n).fit(design[:, 1:], y.argmax(1) if task == "softmax" else y.squeeze())
    expected = np.vstack([peer.intercept_, np.atleast_2d(peer.coef_).T])
    assert_near(theta, expected, tolerance)
    np.testing.assert_array_equal(theta == 0, expected == 0)


def test_a_large_softmax_agrees_with_scikit_learn():
    job = cell(**TASKS["softmax"], n=150, d=60, lam=0.01)
    design, y, theta = fitted(job)
    peer = LogisticRegression(alpha=1.5, solver="newton-cg", tol=1e-11, fit_intercept=False)
    assert_near(theta, peer.fit(design, y.argmax(1)).coef_.T, 1e-8)


@pytest.mark.parametrize(("n", "d", "lam"), [(40, 6, 0), (40, 6, 0.1), (15, 30, 0.01)])
def test_the_absolute_loss_agrees_with_a_linear_program(n, d, lam):
    design, y, theta = fitted(cell(**TASKS["absolute"], n=n, d=d, lam=lam, penalty="l1"))
    both = np.hstack([design, np.eye(n)])
    prices = np.r_[np.full(d, lam), np.full(n, 1 / n)]
    parts = linprog(np.tile(prices, 2), A_eq=np.hstack([both, -both]), b_eq=y[:, 0]).x
    assert_near(theta[:, 0], parts[:d] - parts[n + d :][:d], 1e-8)


@pytest.mark.parametrize("task", ["absolute", "huber"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_interpolation_has_the_least_norm_whatever_the_loss_and_penalty(task, penalty):
    design, y, theta = fitted(cell(**TASKS[task], n=12, d=30, penalty=penalty))
    assert_near(theta, np.linalg.pinv(design) @ y, 1e-12)


@pytest.mark.parametrize("loss", [{"loss": "absolute"}, {"loss": "huber", "delta": 0.25}])
def test_ties_go_to_the_least_norm(monkeypatch, loss):
    """Each coordinate may be any median of its two labels, and the last two columns are alike."""
    x = np.repeat([(1, 0, 0, 0, 0), (0, 1, 0, 0, 0), (0, 0, 0, 1, 2)], 2, axis=0)
    theta, columns = solve(on_rows(monkeypatch, x, [1, 3, -2, 5, -9, -5], **loss))
    inset = loss.get("delta", 0)
    expected = [1 + inset, 0, 0, -(5 + inset) / 5, -2 * (5 + inset) / 5]
    np.testing.assert_allclose(theta[0, 0], expected, atol=1e-6)
    assert (columns["converged"].item(), columns["rank"].item()) == (1, 3)


@pytest.mark.parametrize("seed", range(3))
def test_tied_linear_programs_agree_with_a_quadratic_program(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    x, y = np.repeat(rng.standard_normal((5, 4)), 2, axis=0), 2 + rng.standard_normal(10)
    theta = solve(on_rows(monkeypatch, x, y, loss="absolute"))[0][0, 0]
    walls, prices = np.block([[x, -np.eye(10)], [-x, -np.eye(10)]]), np.r_[np.zeros(4), np.ones(10)]
    # A small enough ridge picks the least of a linear program's minimisers, exactly.
    ridge = np.r_[np.full(4, 1e-3), np.zeros(10)]
    peer = minimize(
        lambda v: (prices @ v + ridge @ v**2 / 2, prices + ridge * v),
        np.r_[np.zeros(4), np.abs(y)],
        jac=True,
        constraints=LinearConstraint(walls, ub=np.r_[y, -y]),
        tol=1e-15,
    )
    assert_near(theta, peer.x[:4], 1e-5)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize(("loss", "expected"), [("square", 4), ("absolute", 2), ("huber", 2)])
def test_zero_columns_leave_the_best_constant(monkeypatch, penalty, loss, expected):
    given = {"loss": loss, "penalty": penalty, "lam": [0, 0.1], "intercept": True}
    theta, columns = solve(on_rows(monkeypatch, [(0, 0.3)] * 3, [0, 2, 10], **given))
    np.testing.assert_allclose(theta[0], [[expected, 0, 0]] * 2, atol=1e-9)
    assert columns["converged"].all()


@pytest.mark.parametrize("penalty", PENALTIES.values())
@pytest.mark.parametrize(
    ("loss", "expected"), [("absolute", 1), ("huber", 2 / 3), ("logistic", np.log(3)), ("hinge", 1)]
)
@pytest.mark.parametrize("lam", [0, 0.1])
def test_an_intercept_alone_is_the_best_constant(penalty, loss, expected, lam):
    y = torch.tensor([[[1.0, 1, 1, -1]]], dtype=torch.float64)
    found = minimise(LOSSES[loss](), penalty(), torch.ones_like(y).mT, y, True, [lam])
    assert found.converged.item()
    assert found.theta.item() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_fused_jobs_equal_lone_ones_on_any_device(monkeypatch, task, penalty):
    sizes = {"n": [9, 40], "m": 10, "d": 10, "lam": [0, 1e-3, 0.1], "n_test": 50}
    cells = grid(**TASKS[task], **sizes, penalty=penalty, intercept=True)
    with monkeypatch.context() as patch, torch.device("meta"):
        patch.setattr(linalg, "_in_numpy", lambda _: False)
        together, columns = solve(cells, [0, 1, 2])
    for job, each in enumerate(cells):
        alone, own = solve([each], [1])
        assert_near(together[1, job], alone[0, 0], 1e-6)
        for name, values in own.items():
            np.testing.assert_array_equal(columns[name][1, job], values.item())


@pytest.mark.parametrize("loss", REGRESSIONS)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("factor", [1e-3, 1e20])
def test_scaled_labels_scale_every_term(loss, penalty, factor):
    power = 1 if loss == "absolute" else 2

    def terms(unit):
        lam = 0.05 * unit ** (power - (2 if penalty == "l2" else 1))
        data = {"link": "tanh", "signal": unit, "noise": 0.4 * unit, "loss": loss}
        data |= {"delta": 0.3 * unit} if loss == "huber" else {}
        model = {"model": "random_features", "m": 6, "d": 3, "intercept": True}
        table = run(grid(**data, **model, n=25, lam=[0, lam], penalty=penalty, n_test=200))
        assert table["converged"].all()
        return {name: values / unit**power for name, values in table.items() if name in names}

    names = ["risk", "train_risk", "approximation", "estimation", "algorithmic"]
    assert_same_rows(terms(factor), terms(1), names, rtol=1e-6)


def test_a_solver_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(interior, "STEPS", 3)
    table = run(grid(**TASKS["absolute"], n=[4, 40], d=5), decompose=False)
    assert table["converged"].tolist() == [[1, 0]]
    assert "stopped short" in table["message"][0, 1]


def test_kinks_describe_each_piecewise_loss():
    scores = torch.linspace(-4, 4, 33, dtype=torch.float64)[None]
    for kind, label in product(LOSSES.values(), (-1, 1)):
        if is_piecewise(loss := kind()):
            y = torch.full_like(scores, label)
            torch.testing.assert_close(kinks_of(loss, y).value(scores)[0], loss.value(scores, y))


@pytest.mark.parametrize(
    ("score", "flags"),
    [
        ("square", ["mean", "mean", "variance", "variance", ""]),
        ("huber", ["mean", "variance", "", "", ""]),
    ],
)
def test_heavy_tails_depend_on_how_fast_the_score_grows(score, flags):
    cells = grid(loss="absolute", score=score, noise=0.1, d=10, n=[10, 11, 12, 13, 14])
    found = [each.derived().get("heavy_tail", "").removeprefix("infinite_") for each in cells]
    assert found == flags


@pytest.mark.parametrize("task", ["absolute", "logistic"])
def test_a_broken_seed_leaves_its_neighbours_alone(task):
    job = cell(**TASKS[task], n=30, d=5)
    trial = Trial([job], range(3), torch.device("cpu"))
    sound = minimise(job.loss, PENALTIES["l1"](), trial.lifted, trial.y, False, [0.01])
    trial.y[1, 0, 0] = torch.nan
    found = minimise(job.loss, PENALTIES["l1"](), trial.lifted, trial.y, False, [0.01])
    assert found.converged[:, 0].tolist() == [True, False, True]
    torch.testing.assert_close(found.theta[::2], sound.theta[::2], rtol=1e-10, atol=0)


def test_an_ill_conditioned_hard_margin_converges():
    job = cell(**REAL, labels="sign", flip=0.1, loss="hinge", model="kernel", n=50, d=3)
    columns = solve([job], range(10))[1]
    assert (columns["separable"] * columns["converged"]).all()


@pytest.mark.parametrize("loss", ["logistic", "hinge", "absolute", "huber"])
def test_a_faint_l1_penalty_gives_the_unpenalised_fit(loss):
    labels = {"labels": "sign"} if loss in ("logistic", "hinge") else {}
    cells = grid(n=300, d=30, loss=loss, noise=1.0, penalty="l1", lam=[0.0, 1e-8, 1e-12], **labels)
    unpenalised, *faint = run(cells, decompose=False)["train_risk"][0]
    assert faint == pytest.approx([unpenalised] * 2, rel=1e-6)
