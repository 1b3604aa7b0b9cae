"""How often findings are right, over many curves whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from analysis.made_up import least_norm, trials
from risksweep_orchestrator.analysis.findings.inference import pairwise_signs

TRIALS = 1000
SIZES = 2 ** np.arange(4, 11)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def share(found, condition):
    return np.mean([bool(condition(finding)) for finding in found])


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("dof", [2, 1000], ids=["heavy", "light"])
def test_a_flat_curve_is_seldom_called_peaked(rng, seeds, correlated, dof):
    noise = rng.standard_t(dof, (TRIALS, 20, seeds))
    if correlated:
        noise = noise.cumsum(axis=1) / 3 + 3 * rng.normal(size=(TRIALS, 1, seeds))
    found = trials("m", np.arange(1, 21), "shape", risk=np.exp(0.2 * noise))
    assert len(found) == TRIALS
    assert share(found, lambda f: f["peaks"]) <= 0.01
    # The level is 5%, and 1,000 trials measure it to within 1.4%.
    assert share(found, lambda f: f["shape"] != "unresolved") <= 0.064


@pytest.mark.parametrize(
    ("seeds", "n", "m"),
    [
        (5, 100, [5, 7, 10, 14, 20, 28, 40, 56, 70, 85, 100, 120, 140, 200, 280, 400]),
        (10, 100, range(10, 201, 10)),
        (10, 20, [5, 10, 18, 20, 22, 30, 50]),
    ],
)
def test_the_peak_of_least_norm_is_found(rng, seeds, n, m):
    m = np.array(m)
    signal = m / m.max()
    errors = least_norm(rng, n, m, (TRIALS, len(m), seeds), signal=signal, noise=1.25 - signal)
    found = trials("m", m, "shape", risk=errors + (1.25 - signal)[:, None] / 2)
    assert share(found, lambda f: len(f["peaks"]) == 1 and abs(f["peaks"][0] - n) <= n / 5) >= 0.95


def test_tests_of_all_pairs_are_scipys_on_the_common_seeds(rng):
    full = rng.normal(size=(1, 8, 12)) + rng.normal(size=(1, 8, 1)) + rng.normal(size=12)
    for values in (full, np.where(rng.random(full.shape) < 0.2, np.nan, full)):
        found = pairwise_signs(values, 0.05)[0]
        assert 0 < np.count_nonzero(found) < 56
        for i, j in zip(*np.triu_indices(8, 1), strict=True):
            test = stats.ttest_rel(values[0, j], values[0, i], nan_policy="omit")
            assert found[i, j] == np.sign(test.statistic) * (test.pvalue < 0.05)


def noise_of(kind, rng, shape):
    """Factors whose mean is the same at every point."""
    if kind == "correlated":
        return np.exp((0.2 * rng.normal(size=shape) - 0.02).cumsum(axis=1))
    return rng.f(5, 5, shape) if kind == "heavy" else np.exp(0.3 * rng.normal(size=shape))


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize(
    ("kind", "floored"),
    [("light", 0), ("correlated", 0), ("heavy", 0), ("light", 1), ("correlated", 1)],
)
def test_intervals_cover_the_rate(rng, seeds, kind, floored):
    errors = 2 / np.sqrt(SIZES)[:, None] * noise_of(kind, rng, (TRIALS, len(SIZES), seeds))
    terms = {} if floored else {"estimation": errors}
    found = trials("n", SIZES, "rate", risk=0.1 + errors, **terms)
    assert len(found) >= (0.75 if floored else 0.95) * TRIALS
    assert share(found, lambda f: f["low"] <= -0.5 <= f["high"]) >= 0.9
    if kind != "heavy":  # it does not cover by being wide
        assert np.median([f["high"] - f["low"] for f in found]) < (0.7 if floored else 0.3)


@pytest.mark.parametrize("seeds", [5, 50])
@pytest.mark.parametrize("points", [5, 8])
def test_intervals_cover_the_rate_of_least_squares_before_its_slope_settles(rng, seeds, points):
    n = 40 * 2 ** np.arange(points)
    errors = least_norm(rng, n, 20, (TRIALS, points, seeds), signal=1, noise=0.25)
    found = trials("n", n, "rate", risk=errors + 0.125, estimation=errors, fixed={"n_params": 20})
    assert share(found, lambda f: f["low"] <= -1 <= f["high"]) >= 0.9
    assert share(found, lambda f: f["settled"]) == pytest.approx(int(points == 8), abs=0.1)


@pytest.mark.parametrize(("target", "method"), [(0.01, "interpolated"), (0.00025, "forecast")])
def test_intervals_cover_the_sample_size(rng, target, method):
    n, truth = 20 * 2 ** np.arange(7), 6 + 5 * 0.125 / target
    errors = least_norm(rng, n, 5, (TRIALS, len(n), 10), signal=1, noise=0.25)
    terms = {"risk": errors + 0.125, "excess": errors, "estimation": errors, "approximation": 0}
    found = trials("n", n, "sample_complexity", target=target, fixed={"n_params": 5}, **terms)
    found = [f for f in found if f["method"] == method]
    assert len(found) >= 0.8 * TRIALS
    assert np.median([f["n"] for f in found]) == pytest.approx(truth, rel=0.15)
    assert share(found, lambda f: f["low"] <= truth <= (f["high"] or np.inf)) >= 0.9


def test_the_best_m_is_seldom_ruled_out(rng):
    m = np.arange(1, 11)
    risk = np.exp(0.01 * (m[:, None] - 4) ** 2 + 0.1 * rng.normal(size=(TRIALS, 10, 10)))
    found = trials("m", m, "best_m", risk=risk)
    assert share(found, lambda f: 4 in f["tied"]) >= 0.95
    assert share(found, lambda f: 10 in f["tied"]) <= 0.05
