"""`theory_excess`: against reference values, against simulation, and null where it must be."""

import numpy as np
import pytest

from core.jobs import assert_mean, cell, grid, run
from risksweep_workers.theory import piecewise, proportional, theory_excess

PLAIN = {"d": 50, "n": 20, "noise": 0.5}
FEATURES = {"model": "random_features", "d": 100, "n": 300, "lam": 0.01, "noise": 0.5}
ONE_PASS = {"solver": "sgd", "sampling": "one_pass", "d": 10, "n": 100, "noise": 0.5, "lr": 0.05}
CELLS = {"model": "piecewise_constant", "inputs": "uniform", "noise": 0.5, "n": 20}


def simulated(cells, seeds):
    table = run(cells, range(seeds), decompose=False)
    return table["excess"], table["theory_excess"][0]


def assert_within(excess, theory, share):
    se = excess.std(axis=0, ddof=1) / np.sqrt(len(excess))
    np.testing.assert_array_less(np.abs(excess.mean(axis=0) - theory), share * theory + 3 * se)


@pytest.mark.parametrize(
    ("m", "estimation"),
    [(5, 0.205357), (10, 0.583333), (18, 8.01), (19, np.inf), (21, np.inf), (50, 0.386207)],
)
def test_least_norm_reference_values(m, estimation):
    assert theory_excess(cell(**PLAIN, m=m)) - (1 - m / 50) / 2 == pytest.approx(
        estimation, abs=1e-6
    )


@pytest.mark.parametrize("settings", [{}, {"noise_law": "laplace"}, {"blocks": "1 x 4"}])
def test_least_norm_matches_simulation(settings):
    assert_mean(*simulated(grid(**PLAIN, **settings, m=[5, 10, 30, 50], weights="decaying"), 1000))


@pytest.mark.parametrize(
    ("settings", "estimation"),
    [
        ({"lam": 0.5}, 0.320194),
        ({"lam": 0.01, "spectrum": 1.0, "signal": 0.2 * 200**0.5}, 0.080750),
        ({"lam": 0.0, "spectrum": 1.0, "signal": 0.2 * 200**0.5}, 0.189366),
    ],
)
def test_ridge_matches_reference_values_and_simulation(settings, estimation):
    excess, theory = simulated([cell(n=100, d=200, noise=0.5, **settings)], 150)
    assert theory.item() == pytest.approx(estimation, abs=1e-6)
    assert_within(excess, theory, 0.02)


@pytest.mark.parametrize(
    ("activation", "limits"),
    [
        ("relu", [0.421114, 0.352914, 0.375514, 0.209490]),
        ("erf", [0.360683, 0.184958, 0.180203, 0.142022]),
    ],
)
def test_random_features_match_reference_values_and_simulation(activation, limits):
    excess, theory = simulated(grid(**FEATURES, activation=activation, m=[50, 150, 300, 600]), 12)
    np.testing.assert_allclose(theory, limits, atol=2e-6)
    assert_within(excess, theory, 0.05)


def test_random_features_match_at_the_edge_of_the_stated_range():
    settings = FEATURES | {"d": 50, "n": 125, "normalise": True, "lam": 0.003}
    assert_within(*simulated(grid(**settings, m=[25, 100, 400]), 40), 0.05)


def test_the_limit_spectrum_counts_every_feature():
    relu = cell(**FEATURES, m=1).model.activation
    for m in (30, 100, 700):
        assert proportional.random_features(relu, m, 100, 1.0).counts.sum() == pytest.approx(m)


def test_piecewise_reference_values():
    a, approximation = np.array([1.0, 2.0]), 0.01302083
    assert piecewise.corner_rule(a, 4) == pytest.approx(0.083333, abs=1e-6)
    for pooled, estimation in [(False, 0.435173), (True, 0.137706)]:
        found = piecewise.cell_means(a, 4, 20, 0.25, pooled)
        assert found - approximation == pytest.approx(estimation, abs=1e-6)


@pytest.mark.parametrize("m", [1, 8, 1000])
@pytest.mark.parametrize("empty", ["constant", "zero"])
def test_piecewise_constants_match_simulation(m, empty):
    assert_mean(
        *simulated(grid(**CELLS | {"n": [3, 200]}, d=3, m=m, empty=empty, weights="random"), 400)
    )


def test_one_pass_matches_reference_values_and_simulation():
    excess, theory = simulated(grid(**ONE_PASS, batch=[1, 5, 20]), 400)
    np.testing.assert_allclose(theory, [0.04496396, 0.07836591, 0.30230075], atol=1e-8)
    assert_mean(excess, theory)
    decaying = {"schedule": "cosine", "horizon": 80, "blocks": "1 x 0.5", "m": 7}
    assert_mean(*simulated([cell(**ONE_PASS, **decaying)], 400))


@pytest.mark.parametrize(
    "settings",
    [
        PLAIN | {"link": "tanh"},
        PLAIN | {"intercept": True},
        PLAIN | {"inputs": "sphere"},
        PLAIN | {"labels": "sign"},
        PLAIN | {"loss": "huber"},
        PLAIN | {"score": "absolute"},
        PLAIN | {"lam": 0.1, "penalty": "l1"},
        PLAIN | {"lam": (1.0, 0.1)},
        PLAIN | {"solver": "gd", "steps": 3},
        PLAIN | {"n": 50, "lam": 1e-9},
        FEATURES | {"m": 50, "lam": 0.0},
        FEATURES | {"m": 50, "d": 10},
        FEATURES | {"m": 50, "n": 5000},
        FEATURES | {"m": 50, "bias": True},
        ONE_PASS | {"momentum": 0.5},
        ONE_PASS | {"solver": "adam"},
        ONE_PASS | {"spectrum": 1.0},
        ONE_PASS | {"sampling": "shuffle", "steps": 9},
        CELLS | {"m": 4, "d": 2, "inputs": "sphere"},
    ],
)
def test_there_is_no_prediction_where_an_assumption_fails(settings):
    assert np.isnan(theory_excess(cell(**settings)))
