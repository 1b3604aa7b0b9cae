"""Fixed bases, against NumPy, SciPy and scikit-learn, and their risks against plain integrals."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from numpy.polynomial import hermite_e, legendre
from scipy.integrate import quad
from scipy.interpolate import BSpline
from scipy.special import eval_gegenbauer
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from core.jobs import LINKS, assert_near, assert_same_rows, cell, grid, run, solve
from risksweep_workers import linalg
from risksweep_workers.columns import Method
from risksweep_workers.distributions.base import Measure
from risksweep_workers.trial import Trial

BASES = ["polynomial", "trigonometric", "wavelet", "spline"]
LINE = {"inputs": "uniform", "d": 1}


def trial_of(n=1, **given):
    return Trial([cell(n=n, **given)], [0], torch.device("cpu"))


def at(trial, x):
    return trial.family.lift(torch.tensor(x).reshape(1, len(x), -1))[0].numpy()


def tensor_rule(nodes, weights, d):
    return np.array([*product(nodes, repeat=d)]), np.prod([*product(weights, repeat=d)], axis=1)


def cube_rule(d, count, panels=1):
    nodes, weights = legendre.leggauss(count)
    nodes = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    return tensor_rule(nodes.ravel(), np.tile(weights, panels) / 2 / panels, d)


def normal_rule(d, count):
    nodes, weights = hermite_e.hermegauss(count)
    return tensor_rule(nodes, weights / weights.sum(), d)


def assert_expansion(job, x, weight, rtol=1e-9):
    """The best predictor and a fit's excess risk are those of this rule."""
    trial = Trial([job], [0], torch.device("cpu"))
    phi, truth = at(trial, x), trial.population.truth(torch.tensor(x))[0].numpy()
    best, rows = (weight * truth) @ phi, run([job])
    np.testing.assert_allclose(trial.family.moments.cross[0], best, atol=1e-12 + rtol / 1000)
    assert trial.family.moments.power == pytest.approx(weight @ truth**2, rel=rtol)
    for name, theta in (("approximation", best), ("excess", solve([job])[0][0, 0])):
        expected = weight @ (phi @ theta - truth) ** 2 / 2
        assert rows[name].item() == pytest.approx(expected, rel=rtol, abs=1e-26)
    assert rows["risk_method"] == rows["best_method"] == Method.exact


@pytest.mark.parametrize("model", BASES)
@pytest.mark.parametrize("m", [1, 2, 3, 4, 35])
def test_bases_of_the_interval_are_orthonormal_and_start_with_the_constant(model, m):
    x, weight = cube_rule(1, 12, panels=64)
    phi = at(trial_of(**LINE, model=model, m=m), x)
    np.testing.assert_allclose(phi.T * weight @ phi, np.eye(m), atol=1e-12)
    np.testing.assert_allclose(phi[:, 0], 1, rtol=1e-15)


@pytest.mark.parametrize("model", BASES[:2])
def test_products_are_orthonormal_on_the_cube(model):
    x, weight = cube_rule(3, 30)
    phi = at(trial_of(inputs="uniform", d=3, model=model, m=70), x)
    np.testing.assert_allclose(phi.T * weight @ phi, np.eye(70), atol=1e-12)


def test_polynomials_are_legendres_and_gegenbauers():
    x, k = np.linspace(0, 1, 50), np.arange(300)
    expected = legendre.legvander(2 * x - 1, 299) * np.sqrt(2 * k + 1)
    np.testing.assert_allclose(at(trial_of(**LINE, model="polynomial", m=300), x), expected, 1e-9)

    trial = trial_of(n=50, inputs="sphere", d=5, model="polynomial", m=22)
    classical = eval_gegenbauer(3, 1.5, trial.x[0, :, 0].numpy() / math.sqrt(5))
    square, _ = quad(lambda t: eval_gegenbauer(3, 1.5, t) ** 2 * 0.75 * (1 - t * t), -1, 1)
    np.testing.assert_allclose(trial.lifted[0, :, 20], classical / math.sqrt(square))


def test_gaussian_inputs_get_hermites_polynomials_in_graded_order():
    trial = trial_of(n=20, d=3, spectrum=1.0, model="polynomial", m=56)
    g = trial.x[0].numpy() * np.sqrt([1, 2, 3])
    table = hermite_e.hermevander(g, 5) / np.sqrt([math.factorial(k) for k in range(6)])
    powers = PolynomialFeatures(5).fit(g).powers_
    np.testing.assert_allclose(trial.lifted[0], table[:, np.arange(3), powers].prod(-1))
    np.testing.assert_array_equal(trial.family.roughness()[0, 1:], powers.sum(1)[1:])


@pytest.mark.parametrize(
    "data",
    [
        {"inputs": "sphere", "d": 2},
        {"inputs": "sphere", "d": 8},
        {"kind": "mixture", "d": 8, "separation": 3.0},
    ],
)
def test_polynomials_are_well_conditioned_on_the_other_laws(data):
    assert np.linalg.cond(trial_of(n=2000, **data, model="polynomial", m=45).lifted[0]) < 100


def test_waves_and_wavelets_follow_their_formulas():
    trial = trial_of(n=9, d=2, spectrum=2.0, model="trigonometric", m=9)
    a, b = (2 * np.pi * trial.x[0].numpy() / [8, 4]).T
    single = np.sqrt(2) * np.array([f(t) for t in (a, b, 2 * a) for f in (np.cos, np.sin)])
    expected = [np.ones(9), *single, single[0] * single[2], single[0] * single[3]]
    np.testing.assert_allclose(trial.lifted[0].T, expected)
    np.testing.assert_allclose(trial.family.roughness()[0] ** 2, [1, 1, 1, 1, 1, 4, 4, 2, 2])

    trial, r = trial_of(**LINE, model="wavelet", m=5), math.sqrt(2)
    expected = [[1, 1, r, 0, 2], [1, 1, -r, 0, 0], [1, -1, 0, r, 0], [1, -1, 0, -r, 0]]
    np.testing.assert_allclose(at(trial, np.array([0, 0.25, 0.5, 1])), expected)
    assert trial.family.roughness().tolist() == [[1, 1, 2, 2, 4]]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_smooth_spline_is_scikit_learns_with_a_penalty_on_its_slope(degree):
    given = {**LINE, "link": "sin", "noise": 0.3, "model": "spline", "m": 12, "degree": degree}
    trial, (nodes, weight) = trial_of(n=40, **given), cube_rule(1, 4, 12 - degree)
    theirs = SplineTransformer(degree=degree, knots=np.linspace(0, 1, 13 - degree)[:, None])
    design, y = theirs.fit_transform(trial.x[0].numpy()), trial.y[0, 0].numpy()
    slopes = BSpline(theirs.bsplines_[0].t, np.eye(12), degree)(nodes[:, 0], nu=1)
    for lam in (0.0, 1e-3):
        normal = design.T @ design / 40 + lam * slopes.T * weight @ slopes
        expected = theirs.transform(nodes) @ np.linalg.solve(normal, design.T @ y / 40)
        theta = solve([cell(n=40, **given, penalty="smooth", lam=lam)])[0][0, 0]
        assert_near(at(trial, nodes) @ theta, expected, 1e-8)


@pytest.mark.parametrize(
    "given",
    [{"model": name, **LINE} for name in BASES[:3]]
    + [{"model": name, "d": 1000} for name in BASES[:2]],
)
def test_a_basis_is_a_prefix_of_every_larger_one(given):
    small, large = (trial_of(n=5, m=m, **given) for m in (1100, 2100))
    np.testing.assert_array_equal(small.lifted, large.lifted[..., :1100])
    assert (large.family.roughness() > 0).all()


@pytest.mark.parametrize("intercept", [False, True])
def test_the_constant_is_one_of_the_m_functions_and_only_an_intercept_is_free(intercept):
    given = {**LINE, "target": "constant", "model": "polynomial", "intercept": intercept}
    cells = grid(n=10, m=[1, 4], lam=1.0, **given)
    assert [each.derived()["n_params"] for each in cells] == [1, 4]
    assert solve(cells)[0][0, 0, 0] == pytest.approx(1 if intercept else 0.5)


@pytest.mark.parametrize("model", BASES)
@pytest.mark.parametrize("link", ["tanh", "relu", "he3"])
def test_risks_on_the_interval_are_exact(model, link):
    job = cell(**LINE, n=60, m=13, link=link, noise=0.1, lam=1e-3, model=model)
    assert_expansion(job, *cube_rule(1, 12, panels=80))


@pytest.mark.parametrize("model", BASES[:2])
@pytest.mark.parametrize("target", [{}, *({"link": link} for link in LINKS if link != "relu")])
def test_risks_on_the_cube_are_exact(model, target):
    given = {"inputs": "uniform", "d": 2, "weights": "random", "signal": -3.0, **target}
    assert_expansion(cell(n=40, m=8, noise=0.1, model=model, **given), *cube_rule(2, 40))


@pytest.mark.parametrize("link", ["erf", "sin", "he2", "he3"])
@pytest.mark.parametrize("target", ["single_index", "two_layer"])
@pytest.mark.parametrize("m", [8, 10])
def test_hermite_risks_are_exact(link, target, m):
    given = {"d": 2, "spectrum": 1.0, "target": target, "link": link, "signal": 2.0}
    g, weight = normal_rule(2, 100)
    job = cell(n=40, m=m, noise=0.1, model="polynomial", **given)
    assert_expansion(job, g / np.sqrt([1, 2]), weight)


@pytest.mark.parametrize("link", ["relu", "tanh"])
def test_hermite_risks_of_slowly_converging_links_are_exact(link):
    # In polar coordinates the radial integrand is smooth, and a kink costs little in the angle.
    (r, weight), angle = cube_rule(1, 60), np.arange(2000) * np.pi / 1000
    x = (12 * r[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)).reshape(-1, 2)
    weight = np.repeat(weight * 144 * r[:, 0] * np.exp(-72 * r[:, 0] ** 2) / 2000, 2000)
    job = cell(n=60, d=2, m=18, target="two_layer", link=link, model="polynomial")
    assert_expansion(job, x, weight, rtol=1e-3 if link == "relu" else 1e-9)


@pytest.mark.parametrize("given", [LINE, {"d": 1}, {"d": 6}])
def test_a_tiny_excess_is_not_lost_to_cancellation(given):
    link, m = ("he2", 28) if given["d"] > 1 else ("sin", 28)
    trial = trial_of(**given, link=link, m=m, model="polynomial")
    theta = trial.family.best([trial.model], trial.score).theta.clone()
    theta[..., 0] += 1e-10
    assert trial.family.expected(theta, Measure(trial.score)) == pytest.approx(5e-21, 1e-5, 0)


def test_a_rest_that_cancels_is_sampled():
    job = cell(inputs="uniform", d=2, n=200, m=105, link="sin", model="polynomial")
    rows = run([job])
    assert rows["risk_method"] == rows["best_method"] == Method.sampled
    assert 0 < rows["approximation"] < rows["excess"] < 1e-12


@pytest.mark.parametrize("model", BASES[:2])
def test_risks_on_a_cube_of_many_dimensions_agree_with_samples(model):
    given = {"inputs": "uniform", "d": 50, "weights": "decaying", "link": "tanh", "model": model}
    exact, sampled = (run([cell(n=300, m=120, closed_form=c, **given)]) for c in (True, False))
    assert exact["risk_method"] == exact["best_method"] == Method.exact
    assert abs(exact["risk"] - sampled["risk"]) < 4 * sampled["risk_se"]
    assert abs(exact["best_risk"] - sampled["best_risk"]) < 4 * sampled["best_se"]


def test_a_class_too_large_to_expand_is_bounded():
    rows = run(grid(d=200, n=5, m=[201, 9000], link="he2", model="polynomial", n_test=20))
    assert rows["best_method"].tolist() == [[Method.exact, Method.upper_bound]]
    assert rows["approximation"][0, 0] == pytest.approx(1)


def test_haar_on_a_line_leaves_the_variance_of_a_cell():
    rows = run(grid(**LINE, n=8, m=[1, 4, 512], model="wavelet"))
    np.testing.assert_allclose(rows["approximation"][0], 1 / (24 * np.array([1, 4, 512]) ** 2))


@pytest.mark.parametrize("model", BASES)
def test_a_rough_target_is_not_called_exact(model):
    rows = run([cell(**LINE, target="lipschitz", n=30, m=6, model=model, n_test=200)])
    assert rows["risk_method"] == Method.sampled
    assert rows["best_method"] != Method.exact


@pytest.mark.parametrize(
    "given",
    [
        {"model": "polynomial", "d": 3},
        {"model": "trigonometric", "inputs": "uniform", "d": 2},
        {"model": "wavelet", **LINE},
        {"model": "spline", **LINE, "m": 7},
        {"model": "fourier_features", "d": 3, "normalise": True},
    ],
)
def test_fused_equals_alone_on_any_device(monkeypatch, given):
    axes = {"n": [6, 30], "m": [1, 9], "lam": [0.0, 0.1], "penalty": "smooth"}
    cells = grid(**axes | given, link="tanh", noise=0.2)
    fused = run(cells, [0, 1])
    monkeypatch.setattr(linalg, "_in_numpy", lambda _: False)
    for job, each in enumerate(cells):
        with torch.device("meta"):
            alone = run([each], [1])
        assert alone["status"] == 0, alone["message"]
        assert_same_rows(alone, {name: values[1:, [job]] for name, values in fused.items()})


@pytest.mark.parametrize("model", BASES[2:])
def test_wavelets_and_splines_need_one_bounded_input(model):
    assert "inputs: uniform" in cell(n=5, m=4, d=1, model=model).refusal().reason
    assert cell(n=5, m=4, d=2, inputs="uniform", model=model).impossibility().key == "d"
    fine = cell(n=5, m=4, **LINE, model=model)
    assert fine.refusal() is fine.impossibility() is None
