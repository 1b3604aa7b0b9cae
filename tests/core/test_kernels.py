"""Kernel machines against scikit-learn, and against the wide models whose limits they are."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

from core.jobs import ACTIVATIONS, assert_near, assert_same_rows, cell, grid, on_rows, run, solve
from risksweep_workers import linalg
from risksweep_workers.columns import Method
from risksweep_workers.models.kernels import ridge
from risksweep_workers.trial import Trial

KERNELS = ["gaussian", "laplace", "random_features", "ntk"]
DATA = {"d": 5, "link": "tanh", "noise": 0.3}
NEW = torch.tensor(np.random.default_rng(0).standard_normal((1, 20, 5)))


def trial_of(cells, seeds=(0,)):
    return Trial(cells, list(seeds), torch.device("cpu"))


def gram(**given):
    """ΦΦᵀ on the training rows, in the model's own units, and those rows."""
    trial = trial_of([cell(**{"n": 6, "d": 3} | given)])
    phi = trial.model.gain * trial.lifted[0].numpy()
    return phi @ phi.T, trial.x[0]


def predictions(cells, x):
    return trial_of(cells).family.predictor(torch.tensor(solve(cells)[0]))(x)[0].numpy()


@pytest.mark.parametrize("kernel", KERNELS[:2])
def test_ridge_is_scikit_learns(kernel):
    def k(x, y):
        distance = cdist(x, y) / math.sqrt(5)
        return np.exp(-(distance**2) / 2 if kernel == "gaussian" else -distance)

    cells = grid(**DATA, n=60, model="kernel", kernel=kernel, lam=[0.0, 1e-4, 0.1], n_test=10)
    trial, found, rows = trial_of(cells), predictions(cells, NEW), run(cells)
    x, y = trial.x[0].numpy(), trial.y[0, 0].numpy()
    for job, each in enumerate(cells):
        theirs = KernelRidge(alpha=60 * each.lam, kernel="precomputed").fit(k(x, x), y)
        assert_near(found[job, 0], theirs.predict(k(NEW[0], x)), 1e-9)
        alpha = theirs.dual_coef_
        assert rows["norm"][0, job] ** 2 == pytest.approx(alpha @ k(x, x) @ alpha)
    assert cells[0].derived()["n_params"] == 60


@pytest.mark.parametrize("data", [DATA, {"kind": "mixture", "classes": 3, "d": 4}])
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_on_one_kernel_matrix_equals_ridge_on_features(monkeypatch, data, intercept):
    lams = [*np.logspace(-6, 1, 10).tolist(), (1e-3, 0.1)]
    cells = grid(**data, n=[7, 30, 120], model="kernel", intercept=intercept, lam=lams, n_test=50)
    assert isinstance(trial_of(cells[:10]).family, ridge.Ridge)
    fused = run(cells, [0, 1])
    monkeypatch.setattr(ridge, "LEAST_LAM", np.inf)
    for start in range(0, len(cells), len(lams)):
        some = slice(start, start + len(lams))
        expected = {name: values[:, some] for name, values in fused.items()}
        assert_same_rows(run(cells[some], [0, 1]), expected, rtol=1e-7, atol=1e-9)


def test_the_hinge_loss_gives_scikit_learns_support_vector_machine():
    given = {"kind": "mixture", "d": 5, "loss": "hinge", "lam": 0.01, "intercept": True}
    cells = grid(**given, n=50, model="kernel", bandwidth=2.0)
    trial = trial_of(cells)
    theirs = SVC(C=1 / (50 * 0.01), gamma=1 / 8, tol=1e-10).fit(trial.x[0], trial.y[0, 0])
    assert_near(predictions(cells, NEW)[0, 0], theirs.decision_function(NEW[0]), 1e-5)


def test_gradient_descent_is_descent_on_the_function():
    given = {**DATA, "n": 20, "model": "kernel", "kernel": "ntk"}
    cells = grid(**given, solver="gd", lr=0.5, steps=7)
    (k, x), y, f = gram(**given), trial_of(cells).y[0, 0].numpy(), np.zeros(20)
    for _ in range(7):
        f -= 0.5 * k @ (f - y) / 20
    assert_near(predictions(cells, x[None])[0, 0], f, 1e-12)


def test_a_numerically_singular_kernel_needs_no_jitter():
    cells = grid(n=200, d=1, link="sin", model="kernel", lam=[0.0, 1e-6], n_test=100)
    trial, rows, new = trial_of(cells), run(cells), NEW[..., :1]
    x, y = trial.x[0].numpy(), trial.y[0, 0].numpy()
    theirs = KernelRidge(alpha=200e-6, kernel="rbf", gamma=0.5).fit(x, y)
    assert_near(predictions(cells, new)[1, 0], theirs.predict(new[0]), 1e-8)
    assert 10 < rows["rank"][0, 0] < 40
    assert rows["train_risk"][0, 0] < 200 * linalg.EPS  # the cut-off, as sin has a norm near 1


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 30])
def test_repeated_inputs_get_their_mean_label(monkeypatch, kernel, d):
    x = [[0.0], [0.0], [1.0]] if d == 1 else np.random.default_rng(1).random((2, d))[[0, 0, 1]]
    bias = {"bias": True} if kernel in KERNELS[2:] else {}
    cells = on_rows(monkeypatch, x, [0.0, 2.0, 3.0], model="kernel", kernel=kernel, **bias)
    np.testing.assert_allclose(predictions(cells, trial_of(cells).x)[0, 0], [1, 1, 3])
    rows = run(cells)
    assert (rows["train_risk"], rows["rank"]) == (pytest.approx(1 / 3), 2)


def test_a_small_row_is_not_cut_off_and_a_zero_row_is_harmless(monkeypatch):
    x = [[1.0, 0.0], [0.0, 1e-9], [0.0, 0.0]]
    cells = on_rows(monkeypatch, x, [1.0, 1e-9, 0.0], model="kernel", kernel="ntk")
    np.testing.assert_allclose(predictions(cells, trial_of(cells).x)[0, 0], [1, 1e-9, 0], 1e-6)


def test_new_rows_are_lifted_as_training_rows_are():
    given = {"kind": "mixture", "classes": 3, "d": 2, "intercept": True, "bandwidth": 20.0}
    trial = trial_of([cell(**given, n=40, model="kernel")], range(6))
    assert len({*trial.family.spare.sum(1).tolist()}) > 1, "the seeds differ in rank"
    np.testing.assert_allclose(trial.family.lift(trial.x), trial.lifted, atol=1e-6)
    theta = torch.tensor(np.random.default_rng(0).standard_normal((6, 2, trial.size)))
    expected = trial.family.predict(trial.lifted, theta)
    np.testing.assert_allclose(trial.family.predictor(theta)(trial.x), expected, atol=1e-6)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_wide_random_features_tend_to_their_kernel(activation, bias):
    units = {"activation": activation, "bias": bias}
    wide, _ = gram(model="random_features", m=100_000, normalise=True, **units)
    assert_near(wide, gram(model="kernel", kernel="random_features", **units)[0], 0.015)


@pytest.mark.parametrize("bandwidth", [{}, {"bandwidth": 0.9}])
def test_wide_fourier_features_tend_to_the_gaussian_kernel(bandwidth):
    wide, _ = gram(model="fourier_features", m=100_000, normalise=True, **bandwidth)
    assert_near(wide, gram(model="kernel", **bandwidth)[0], 0.015)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_tangent_kernel_is_that_of_a_wide_network(activation, bias):
    expected, x = gram(model="kernel", kernel="ntk", activation=activation, bias=bias)
    m, rng = 50_000, np.random.default_rng(0)
    a, w, b = (torch.tensor(rng.standard_normal(shape)) for shape in (m, (3, m), m))

    def network(a, w, b):
        return getattr(torch, activation)(x @ w / math.sqrt(3) + bias * b) @ a / math.sqrt(m)

    parts = torch.autograd.functional.jacobian(network, (a, w, b))
    jacobian = torch.cat([part.flatten(1) for part in parts], dim=1).numpy()
    assert_near(jacobian @ jacobian.T, expected, 0.025)


@pytest.mark.parametrize("kernel", KERNELS[2:])
def test_tanh_kernels_agree_with_a_fine_grid(kernel):
    found, x = gram(model="kernel", kernel=kernel, activation="tanh", d=2)
    w = np.stack(np.meshgrid(*2 * [np.arange(-80, 81) / 10])).reshape(2, -1)
    weight = np.exp(-(w**2).sum(0) / 2) / (200 * np.pi)
    value = np.tanh(x.numpy() @ w / math.sqrt(2))
    tangent = (x @ x.T).numpy() / 2 * ((1 - value**2) * weight @ (1 - value**2).T)
    expected = value * weight @ value.T + (kernel == "ntk") * tangent
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_fourier_moments_follow_the_formula_for_two_cosines():
    job = cell(**DATA, spectrum=1.0, n=30, m=7, model="fourier_features")
    assert job.settings["bandwidth"] == math.sqrt(5)
    family = trial_of([job]).family
    w, b = family.w[0].numpy(), family.b[0].numpy()
    c = w / np.arange(1, 6) @ w.T
    half = (np.diag(c) + np.diag(c)[:, None]) / 2
    expected = (np.exp(c - half) * np.cos(b - b.T) + np.exp(-c - half) * np.cos(b + b.T)) / 2
    np.testing.assert_allclose(family.moments.gram[0], expected, atol=1e-14)
    np.testing.assert_allclose(family.roughness()[0], np.linalg.norm(w, axis=1))


@pytest.mark.parametrize("intercept", [False, True])
def test_fourier_risks_agree_with_samples(intercept):
    given = {"d": 3, "link": "relu", "n": 40, "m": 10, "model": "fourier_features"}
    exact, sampled = (
        run([cell(**given, intercept=intercept, closed_form=flag, n_test=50_000)])
        for flag in (True, False)
    )
    assert exact["risk_method"] == exact["best_method"] == Method.exact
    assert abs(exact["risk"] - sampled["risk"]) < 4 * sampled["risk_se"]
    assert abs(exact["best_risk"] - sampled["best_risk"]) < 4 * sampled["best_se"]


@pytest.mark.parametrize(
    ("given", "approximation"),
    [
        ({"kernel": "laplace", "link": "he2"}, 0),
        ({"kernel": "ntk", "bias": True, "link": "he2"}, 0),
        ({"kernel": "ntk", "link": "relu"}, 0),
        ({"kernel": "ntk", "activation": "erf", "link": "sin"}, 0),
        ({"kernel": "ntk", "activation": "erf", "link": "relu"}, 1 / 8),
        (
            {"kernel": "ntk", "activation": "erf", "link": "relu", "intercept": True},
            (1 - 2 / math.pi) / 8,
        ),
        ({"kernel": "random_features", "link": "sin"}, (1 - math.exp(-2)) / 4 - 0.5 / math.e),
    ],
)
def test_the_best_in_class_is_what_much_data_approaches(given, approximation):
    rows = run([cell(d=2, n=400, lam=1e-4, model="kernel", n_test=1000, **given)])
    assert rows["best_method"] == Method.exact
    assert rows["approximation"] == pytest.approx(approximation, abs=1e-14)
    assert -4 * rows["risk_se"] < rows["estimation"] < 0.02 + 4 * rows["risk_se"]


def test_a_best_that_symmetry_does_not_settle_is_unknown():
    rows = run([cell(d=2, n=10, model="kernel", kernel="ntk", link="he2", n_test=10)])
    assert rows["best_method"] == Method.unknown
    assert np.isnan(rows["approximation"])
    assert np.isfinite(rows["risk"])


@pytest.mark.parametrize("kernel", KERNELS)
def test_fused_equals_alone_on_any_device(monkeypatch, kernel):
    given = {**DATA, "intercept": True, "n_test": 50, "bias_variance": True}
    cells = grid(**given, n=30, model="kernel", kernel=kernel, lam=[0.0, 0.01, (1e-3, 0.1)])
    fused = run(cells, [0, 1])
    monkeypatch.setattr(linalg, "_in_numpy", lambda _: False)
    for job, each in enumerate(cells):
        with torch.device("meta"):
            alone = run([each], [1])
        assert alone["status"] == 0, alone["message"]
        assert_same_rows(alone, {name: values[1:, [job]] for name, values in fused.items()})


@pytest.mark.parametrize("penalty", ["l1", "smooth"])
def test_penalties_that_need_a_basis_are_refused(penalty):
    refusal = cell(d=2, n=5, model="kernel", penalty=penalty, lam=0.1).refusal()
    assert refusal.key == "penalty"
    assert "use l2" in refusal.reason
