"""Closed-form Gaussian expectations against quadrature in high precision."""

import mpmath
import numpy as np
import pytest
import torch
from scipy import special

from core import twins
from core.jobs import LINKS, PLAIN_NETWORK, assert_mean, cell
from risksweep_workers import cost
from risksweep_workers.distributions.base import Measure
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.functions import ACTIVATIONS, Identity
from risksweep_workers.models.features import after_ones
from risksweep_workers.trial import Trial

CPU = torch.device("cpu")
PRECISE = {
    "relu": lambda z: max(z, 0),
    "tanh": mpmath.tanh,
    "erf": mpmath.erf,
    "sin": mpmath.sin,
    "he2": lambda z: z**2 - 1,
    "he3": lambda z: z**3 - 3 * z,
}


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def gaussian_mean(function):
    with mpmath.workdps(20):
        edges = [-14, -4, -1, -0.02, 0, 0.02, 1, 4, 14]
        weighted = lambda z: function(z) * mpmath.npdf(z)  # noqa: E731
        return float(mpmath.quad(weighted, edges, method="gauss-legendre"))


def along_second_axis(link):
    return GaussianIndex(tensor([1, 1]), tensor([0, 1]), 1.0, link)


@pytest.mark.parametrize(
    ("name", "product", "excess"),
    [("relu", 0.53415494, 0.46584506), ("erf", 0.34545478, 0.53835086)],
)
def test_reference_values_for_a_student_of_two_units(name, product, excess):
    activation = ACTIVATIONS[name]()
    population = along_second_axis(activation)
    gram, _ = population.moments(activation, tensor([[1, 0], [1, 1]]), False)
    assert gram[0, 1].item() == pytest.approx(product, abs=1e-8)

    job = cell(**PLAIN_NETWORK, activation=name, link=name, n=1, m=2, d=2)
    student = Trial([job], [0], CPU).family
    student.population.gaussian = population
    found = student.expected(tensor([[[1, -0.5, 1, 1, 0, 1]]]), Measure(job.score))
    assert found.item() == pytest.approx(excess, abs=1e-8)


def test_correlations_between_unlike_units():
    relu, erf = ACTIVATIONS["relu"](), ACTIVATIONS["erf"]()
    w = tensor([[0.3, -1.2], [2, 0.5], [0, 3], [1, 0], [0, 0], [1e-9, 40]])
    a, c = w.square().sum(1), w[:, 1]
    for link, unit, expected in [
        (Identity(), relu, c / 2),
        (Identity(), erf, 2 * c / (np.pi * (1 + 2 * a)).sqrt()),
        (relu, erf, c / (np.pi * (1 + 2 * a)).sqrt()),
        (erf, relu, c / np.sqrt(3 * np.pi)),
    ]:
        cross = along_second_axis(link).moments(unit, w, False)[1]
        np.testing.assert_allclose(cross, expected, rtol=2e-14, atol=1e-16)
    gram, _ = along_second_axis(relu).moments(relu, w, True)
    np.testing.assert_allclose(gram[0], [1, *(a / (2 * np.pi)).sqrt()], rtol=1e-15)


@pytest.mark.parametrize("link", LINKS)
def test_the_moments_of_each_link(link):
    population = cell(n=1, d=3, link=link, signal=-2.0, spectrum=1.0).data.population(CPU).gaussian
    function = PRECISE[link]
    mean, slope, _ = population.projection
    assert mean == pytest.approx(-2 * gaussian_mean(function), abs=3e-15)
    assert slope == pytest.approx(-2 * gaussian_mean(lambda z: z * function(z)), abs=3e-15)
    power = 4 * gaussian_mean(lambda z: function(z) ** 2)
    assert population.power == pytest.approx(power, rel=2e-15)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", ["relu", "erf"])
def test_units_parallel_to_the_target_correlate_to_rounding(link, name):
    population = cell(n=1, d=1, link=link).data.population(CPU).gaussian
    slopes = [-0.7, 50.0]
    _, cross = population.moments(ACTIVATIONS[name](), tensor(slopes)[:, None], False)
    for found, w in zip(cross.tolist(), slopes, strict=True):
        expected = gaussian_mean(lambda z, w=w: PRECISE[name](w * z) * PRECISE[link](z))
        assert found == pytest.approx(expected, abs=2e-15 * (1 + abs(w)))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", ["relu", "erf"])
def test_moments_of_random_units_in_the_plane(monkeypatch, link, name):
    monkeypatch.setattr(cost, "BLOCK", 1)
    data = {"d": 2, "link": link, "spectrum": 1.5, "weights": "random", "signal": 0.7}
    job = cell(**data, n=1, model="random_features", m=35, activation=name, intercept=True)
    x, weight = twins.quadrature(job, 0)
    a = twins.design(job, 0, x)
    units = tensor(twins.units(job, 0)[0])
    gram, cross = job.data.population(CPU).gaussian.moments(job.model.activation, units, True)
    np.testing.assert_allclose(gram, a.T * weight @ a, atol=1e-13)
    np.testing.assert_allclose(cross, a.T * weight @ twins.target(job, x), atol=1e-13)


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-8, 1e-4, 1, np.pi - 1e-8, np.pi])
def test_the_relu_kernel_keeps_its_digits_for_close_and_opposite_units(angle):
    found = ACTIVATIONS["relu"]().kernel(tensor([2]), tensor([3]), tensor([6 * np.cos(angle)]))
    with mpmath.workdps(30):
        arc = mpmath.quad(
            lambda t: mpmath.sin(t) * mpmath.sin(t - angle), [mpmath.mpf(angle), mpmath.pi]
        )
    assert found.item() == pytest.approx(6 * float(arc) / np.pi, abs=2e-15)


def test_the_relu_moments_have_the_gradients_of_their_values():
    population = cell(n=1, d=3, link="he2").data.population(CPU).gaussian
    w = tensor(np.random.default_rng(0).standard_normal((3, 3))).requires_grad_()
    relu = ACTIVATIONS["relu"]()
    assert torch.autograd.gradcheck(lambda w: population.moments(relu, w, True), w)


@pytest.mark.parametrize("weights", ["flat", "decaying", "random"])
@pytest.mark.parametrize("target", [{}, *({"link": link} for link in LINKS)])
def test_samples_follow_the_stated_law(weights, target):
    job = cell(n=4000, d=4, weights=weights, spectrum=2.0, signal=3.0, noise=0.5, **target)
    x, y = (
        drawn.squeeze().numpy() for drawn in job.data.sample(job.data.population(CPU), [7], job.n)
    )
    np.testing.assert_allclose(x, twins.sample(job, 7)[0], rtol=1e-14)
    np.testing.assert_allclose(y, twins.sample(job, 7)[1], atol=1e-12)
    noise = y - twins.target(job, x)
    assert_mean(np.c_[x**2, noise**2, noise * x[:, 0]], [1, 1 / 4, 1 / 9, 1 / 16, 0.25, 0])


def plane():
    """A polar rule for N(0, I) in two dimensions."""
    radius, weight = np.polynomial.legendre.leggauss(80)
    radius, angle = 5 * (radius + 1), 2 * np.pi * (np.arange(800) + 0.5) / 800
    g = radius[:, None, None] * np.c_[np.cos(angle), np.sin(angle)]
    weight = np.repeat(5 * weight * radius * np.exp(-(radius**2) / 2) / len(angle), len(angle))
    return tensor(g.reshape(-1, 2)), tensor(weight)


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "constant"},
        {"target": "linear"},
        *({"target": "two_layer", "link": link, "teacher_width": 3} for link in LINKS),
        {"labels": "sign", "flip": 0.1, "noise": 0.5},
        {"labels": "sign", "link": "relu", "noise": 0.5, "noise_law": "student_t"},
    ],
    ids=str,
)
def test_every_integrable_truth_against_a_grid_in_the_plane(monkeypatch, settings):
    monkeypatch.setattr(cost, "BLOCK", 1)
    population = cell(n=1, d=2, spectrum=1.0, signal=-0.7, **settings).data.population(CPU)
    gaussian, (g, weight) = population.gaussian, plane()
    x = g * gaussian.sd
    truth = population.truth(x)[0]
    # The grid meets a kink with an error of the order of its squared step.
    tolerance = 1e-5 if settings.get("link") == "relu" else 1e-11
    mean, slopes, _ = gaussian.affine
    found = [gaussian.power, mean, *slopes]
    expected = (weight * truth) @ torch.cat([truth[:, None], after_ones(g)], 1)
    np.testing.assert_allclose(found, expected, atol=tolerance)

    generator = np.random.default_rng(0)
    w, b = tensor(generator.standard_normal((34, 2))), tensor(generator.uniform(0, 6, 34))
    for (gram, cross), features in [
        (gaussian.moments(ACTIVATIONS["erf"](), w[:3], True), (x @ w[:3].T).erf()),
        (gaussian.fourier_moments(w, b, True), (x @ w.T + b).cos()),
    ]:
        features = after_ones(features)
        np.testing.assert_allclose(gram, features.T * weight @ features, atol=1e-11)
        np.testing.assert_allclose(cross, (weight * truth) @ features, atol=tolerance)


def test_waves_of_every_frequency_correlate_to_rounding():
    a = np.array([0, 0.3, -4, 19.9, 20.1, -35, 400, 1e7])
    # The transforms of φ(z) and z·φ(z) over z > 0.
    half = np.exp(-a * a / 2) / 2 + 1j * special.dawsn(a / np.sqrt(2)) / np.sqrt(np.pi)
    ramp = 1 / np.sqrt(2 * np.pi) + 1j * a * half
    for settings, transform in [
        ({"labels": "sign"}, half - half.conj()),
        ({"link": "relu"}, ramp),
        ({"link": "he2"}, -a * a * np.exp(-a * a / 2)),
    ]:
        gaussian = cell(n=1, d=1, **settings).data.population(CPU).gaussian
        _, cross = gaussian.fourier_moments(tensor(a)[:, None], tensor([0.7] * len(a)), False)
        np.testing.assert_allclose(cross, (np.exp(0.7j) * transform).real, rtol=0, atol=1e-13)
