"""Samples follow their stated laws, and Bayes risks match references and drawn labels."""

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from core.jobs import LINKS, assert_mean, cell
from risksweep_workers.distributions.inputs import Gaussian
from risksweep_workers.losses import (
    Absolute,
    CrossEntropy,
    Hinge,
    Huber,
    Logistic,
    Square,
    ZeroOne,
)
from risksweep_workers.settings import Canonical, declared, marker
from risksweep_workers.streams import Purpose, Streams

CPU = torch.device("cpu")
BINARY = [ZeroOne(), Hinge(), Logistic(), Square()]
LAWS = {"gaussian": stats.norm(), "laplace": stats.laplace(), "student_t": stats.t(3)}
SIGN = {"labels": "sign", "noise": 0.4, "flip": 0.1}


def law(**settings):
    return cell(**{"n": 1, "d": 3} | settings).data.population(CPU)


def draw(population, n):
    x, y = population.data.sample(population, [0], n)
    return x[0], y[0]


def bayes_risks(population, scores):
    return [population.bayes_risk(score).value for score in scores]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gaussian", [0.5, 0.79788456, 0.42466022]),
        ("laplace", [1, 1, 0.63212056]),
        ("student_t", [1.5, 1.10265779, 0.71799556]),
    ],
)
@pytest.mark.parametrize("s", [1.0, 1e-3, 1e20])
def test_bayes_risks_of_each_noise_law(name, expected, s):
    found = bayes_risks(law(noise=s, noise_law=name), [Square(), Absolute(), Huber(s)])
    np.testing.assert_allclose(np.divide(found, [s * s, s, s * s]), expected, atol=5e-9)


@pytest.mark.parametrize("a", [1e-4, 0.3, 7, 1e9])
def test_huber_bayes_risks_follow_their_formulas(a):
    normal, nu = stats.norm, 1.5
    t = stats.t(nu)
    tail = (nu + a * a) * t.pdf(a)
    student = (nu * (t.cdf(a) - 0.5) - a * tail) / (nu - 2) + 2 * a * tail / (nu - 1)
    for settings, expected in [
        ({}, normal.cdf(a) - 0.5 + a * normal.pdf(a) - a * a * normal.sf(a)),
        ({"noise_law": "laplace"}, -np.expm1(-a)),
        ({"noise_law": "student_t", "dof": nu}, student - a * a * t.sf(a)),
    ]:
        found = law(noise=1.0, **settings).bayes_risk(Huber(a)).value
        assert found == pytest.approx(expected, rel=1e-10)


def test_huber_at_two_degrees_of_freedom():
    expected = 2 * integrate.quad(lambda z: min(z, 1) * stats.t.sf(z, 2), 0, 1)[0] + np.sqrt(3) - 1
    found = law(noise=1.0, noise_law="student_t", dof=2.0).bayes_risk(Huber()).value
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", LAWS)
def test_noise_follows_its_law_and_blurs_a_sign(name):
    real, signs = law(noise=0.4, noise_law=name), law(**SIGN, noise_law=name)
    x, y = draw(real, 5000)
    assert stats.kstest((y - real.truth(x))[0] / 0.4, LAWS[name].cdf).pvalue > 0.01
    expected = 0.8 * (2 * LAWS[name].cdf(real.truth(x) / 0.4) - 1)
    np.testing.assert_allclose(signs.truth(x), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("flip", "expected"),
    [
        (0.0, [0.15865525, 0.31731051, 0.35631636, 0.22479975]),
        (0.1, [0.22692420, 0.45384841, 0.49833677, 0.32387184]),
    ],
)
def test_bayes_risks_of_two_clouds(flip, expected):
    found = bayes_risks(law(kind="mixture", flip=flip), BINARY)
    np.testing.assert_allclose(found, expected, atol=5e-9)


@pytest.mark.parametrize("flip", [0.0, 1e-6, 0.3])
@pytest.mark.parametrize("separation", [0.0, 1.3, 3.0, 50.0])
def test_three_clouds_against_a_grid_in_the_plane(separation, flip):
    mixed = law(kind="mixture", classes=3, d=2, separation=separation, flip=flip)
    axis = np.linspace(-8, 8, 201)
    g = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    weights, means = special.softmax(-(g**2).sum(1) / 2), mixed.means.numpy()
    chances = flip / 2 + (1 - 1.5 * flip) * special.softmax((g + means[0]) @ means.T, 1)
    expected = [weights @ special.entr(chances).sum(1), weights @ (1 - (chances**2).sum(1)) / 2]
    h = separation * np.sqrt(3) / 2
    overlap = stats.norm.sf(h) + 2 * special.owens_t(h, 1 / np.sqrt(3))
    expected.append(flip + (1 - 1.5 * flip) * overlap)
    found = bayes_risks(mixed, [CrossEntropy(), Square(), ZeroOne()])
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize("k", [2, 3, 6])
def test_clouds_lie_at_a_simplex_and_flips_spread_evenly(k):
    mixed = law(kind="mixture", classes=k, d=5, separation=9.0, flip=0.2, weights="decaying")
    w = 1 / np.arange(1, 6)
    np.testing.assert_allclose(mixed.means[0], 9 * w / np.linalg.norm(w))
    np.testing.assert_allclose(mixed.means @ mixed.means.T, 81 * (k * np.eye(k) - 1) / (k - 1))

    x, y = draw(mixed, 20_000)
    cloud, label = torch.cdist(x, mixed.means).argmin(1), y[0] < 0 if k == 2 else y.argmax(0)
    assert_mean(np.eye(k)[cloud], 1 / k)
    assert_mean(np.eye(k)[(label.long() - cloud) % k], [0.8] + [0.2 / (k - 1)] * (k - 1))
    assert_mean((x - mixed.means[cloud]).square().numpy(), 1)


def test_flips_can_spare_the_test_rows():
    spared, flipped = (law(kind="mixture", flip=0.2, flip_test=test) for test in (False, True))
    assert bayes_risks(spared, BINARY) == bayes_risks(law(kind="mixture"), BINARY)
    assert torch.equal(draw(spared, 200)[1], draw(flipped, 200)[1])


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "mixture", "classes": 7, "d": 8, "separation": 2.0, "flip": 0.15},
        SIGN | {"link": "sin", "noise_law": "laplace"},
        SIGN | {"link": "relu", "noise_law": "student_t", "dof": 0.5},
        *(SIGN | {"inputs": "sphere", "link": "he3", "d": d} for d in (1, 2, 50)),
        SIGN | {"target": "constant", "signal": -0.3},
        SIGN | {"target": "two_layer", "inputs": "sphere"},
        {"labels": "sign", "target": "lipschitz", "inputs": "uniform", "flip": 0.2},
    ],
)
def test_the_bayes_predictor_meets_its_risk_on_drawn_labels(settings):
    population = law(**settings)
    x, y = draw(population, 60_000)
    for score in CrossEntropy(), Square(), ZeroOne():
        risk = population.bayes_risk(score)
        assert risk.se < 3e-4
        assert_mean(score.value(population.bayes(score, x), y).numpy(), risk.value)


@pytest.mark.parametrize("noise", [1e-7, 0.3, 50.0])
def test_the_bayes_error_of_a_noisy_sign_is_an_angle(noise):
    found = law(labels="sign", noise=noise, signal=2.0).bayes_risk(ZeroOne())
    assert found == (pytest.approx(np.arctan(noise / 2) / np.pi, rel=1e-9), 0)


def test_the_bayes_error_on_the_sphere_whose_heights_are_uniform():
    found = law(labels="sign", inputs="sphere", noise=0.5, noise_law="laplace").bayes_risk(
        ZeroOne()
    )
    top = np.sqrt(3) / 0.5
    assert found == (pytest.approx(-np.expm1(-top) / top / 2, rel=1e-12), 0)


@pytest.mark.parametrize("link", LINKS)
def test_a_links_zeros_are_declared(link):
    function, z = law(link=link).target.link, torch.linspace(-9.99, 10, 1000).double()
    crossings = z[1:][(function(z) > 0).diff()]
    np.testing.assert_allclose(crossings, function.zeros, atol=0.021)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "mixture", "flip": 0.1},
        {"kind": "mixture", "classes": 4},
        *({"noise": 1.0, "noise_law": name} for name in LAWS),
        SIGN | {"target": "lipschitz", "inputs": "uniform"},
    ],
)
def test_rows_are_prefixes_however_they_are_drawn(settings):
    population = law(**settings)
    (x, y), (fewer_x, fewer_y) = draw(population, 50), draw(population, 17)
    torch.testing.assert_close((fewer_x, fewer_y), (x[:17], y[:, :17]), rtol=0, atol=1e-14)
    streams = Streams([4, 0], Purpose.INPUTS, CPU)
    assert torch.equal(torch.cat([population.inputs(streams, k)[1] for k in (1, 30, 19)]), x)


@pytest.mark.parametrize("inputs", ["uniform", "gaussian"])
@pytest.mark.parametrize("d", [1, 3, 40])
def test_the_lipschitz_constant_is_one(inputs, d):
    population = law(target="lipschitz", inputs=inputs, d=d)
    x = draw(population, 2000)[0]
    steps = 1e-7 * torch.eye(d, dtype=x.dtype)
    slopes = (population.target(x[:, None] + steps) - population.target(x)[:, None]) / 1e-7
    assert slopes.norm(dim=1).quantile(0.99) == pytest.approx(1, abs=1e-6)
    assert (slopes.abs().mean(0) > 0.3 / np.sqrt(d)).all()
    f = population.target(x)
    assert (f.diff().abs() <= x.diff(dim=0).norm(dim=1) + 1e-14).all()


def test_cell_means_approach_the_lipschitz_target_at_the_classical_rate():
    axis = (torch.arange(512).double() + 0.5) / 512
    f = law(target="lipschitz", inputs="uniform", d=2).target(torch.cartesian_prod(axis, axis))
    ks = [8, 16, 32, 64]
    risks = [f.view(k, 512 // k, k, -1).var((1, 3), correction=0).mean() for k in ks]
    assert np.polyfit(2 * np.log(ks), np.log(risks), 1)[0] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("inputs", ["uniform", "gaussian"])
def test_the_lipschitz_target_is_far_from_additive_in_high_dimension(inputs):
    population = law(target="lipschitz", inputs=inputs, d=20)
    x = draw(population, 5000)[0]
    f = population.target(x).numpy()
    basis = np.polynomial.legendre.legvander(2 * x.numpy() - 1, 5).reshape(len(x), -1)
    assert f.std() > 0.03
    assert np.var(f - basis @ np.linalg.lstsq(basis, f)[0]) > 0.8 * f.var()


def test_blocks_scale_to_d_and_multiply_the_spectrum():
    x = draw(law(d=10, blocks="20 x 4, 80 x 0.01", spectrum=1.0), 5000)[0]
    assert_mean(x.square().numpy(), np.r_[[4] * 2, [0.01] * 8] / np.arange(1, 11))


def test_blocks_have_one_spelling():
    hint = next(hint for name, _, hint, _ in declared(Gaussian) if name == "blocks")
    form = marker(hint, Canonical).form
    assert form("20X1.0,80 × 1e-2") == "20 x 1, 80 x 0.01"
    for text in "", "20", "2 x 1 x 3", "2 x 0", "-1 x 1", "1 x nan", "a x b":
        with pytest.raises(ValueError, match="size"):
            form(text)


HEAVY = {"noise": 1.0, "noise_law": "student_t"}


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        (HEAVY | {"dof": 2.0}, "dof"),
        (HEAVY | {"dof": 2.0, "score": "absolute"}, None),
        (HEAVY | {"dof": 2.0, "loss": "huber", "score": "square"}, "dof"),
        (HEAVY | {"dof": 1.0, "loss": "huber"}, "dof"),
        (HEAVY | {"dof": 1.0, "labels": "sign"}, None),
        (HEAVY | {"dof": 1.0, "noise": 0.0}, None),
        ({"labels": "sign", "inputs": "uniform"}, "labels"),
        ({"labels": "sign", "inputs": "uniform", "noise": 0.5}, None),
        ({"labels": "sign", "inputs": "uniform", "link": "tanh"}, None),
        ({"labels": "sign", "inputs": "uniform", "weights": "random", "d": 20}, None),
        ({"labels": "sign", "target": "constant"}, "labels"),
        ({"labels": "sign", "target": "two_layer"}, "labels"),
        ({"labels": "sign", "link": "relu"}, "labels"),
        ({"labels": "sign", "signal": 0.0}, "labels"),
        ({"loss": "logistic"}, "loss"),
        ({"kind": "mixture", "loss": "absolute"}, "loss"),
        ({"kind": "mixture", "classes": 3, "loss": "hinge"}, "loss"),
        ({"kind": "mixture", "classes": 4}, None),
        ({"kind": "mixture", "classes": 5}, "d"),
    ],
)
def test_refusals_name_their_key(settings, key):
    refusal = cell(**{"n": 10, "d": 3} | settings).refusal()
    assert (refusal and refusal.key) == key
