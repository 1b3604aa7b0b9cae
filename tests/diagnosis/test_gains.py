"""Gains, forecasts and advice, on risks whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from risksweep_orchestrator.analysis.findings.gains import Gain, Splits, forecast, measured
from risksweep_orchestrator.analysis.findings.verdict import advise


def gain(value, half):
    return Gain(value, value - half, value + half, half / 2)


def test_independent_seeds_give_the_paired_t_interval():
    before, after = np.ones(8), np.random.default_rng(0).normal(0.8, 0.05, 8)
    found = measured(1e-9 * before, 1e-9 * after, 0.0, Splits())
    interval = stats.ttest_rel(before, after).confidence_interval(0.9)
    assert (found.low, found.high) == pytest.approx(tuple(interval))


@pytest.mark.parametrize("same_test_rows", [False, True])
def test_intervals_cover_although_splits_share_their_rows(same_test_rows):
    """Least squares on 2 of 3 inputs, against all 3: the plain t interval covers far too seldom."""
    random, rows, n, covered = np.random.default_rng(1), 200, 160, {True: [], False: []}
    truth = 1 - (1 + 3 / (n - 4)) / (1.25 * (1 + 2 / (n - 3)))
    for _ in range(200):
        x = random.standard_normal((rows, 3))
        y = x @ [1, 1, 0.5] + random.standard_normal(rows)
        losses = np.empty((2, 10, rows - n))
        for seed in range(10):
            order = np.arange(rows) if same_test_rows else random.permutation(rows)
            train, test = order[:n], order[n:]
            for place, m in enumerate((2, 3)):
                theta = np.linalg.lstsq(x[train, :m], y[train])[0]
                losses[place, seed] = (y[test] - x[test, :m] @ theta) ** 2
        error = losses[0].std(-1).mean() / losses[0].mean() / np.sqrt(rows - n)
        ours = measured(*losses.mean(-1), error, Splits(0.25, same_test_rows))
        plain = measured(*losses.mean(-1), 0.0, Splits())
        for corrected, found in ((True, ours), (False, plain)):
            covered[corrected].append(found.low <= truth <= found.high)
    assert np.mean(covered[True]) > 0.85
    assert np.mean(covered[False]) < 0.8


@pytest.mark.parametrize("exponent", [0.25, 0.5, 1, 1.5])
@pytest.mark.parametrize("floor", [0, 0.1, 1, 10])
def test_the_forecast_holds_the_next_gain_of_a_power_law(exponent, floor):
    risk = floor + np.array([0.25, 0.5, 1, 2]) ** -exponent
    earlier, last, truth = 1 - risk[1:] / risk[:-1]
    found = forecast(gain(earlier, 0), gain(last, 0))
    assert found.low <= truth <= found.high
    assert found.value == pytest.approx(truth, rel=0.25)
    assert found.value <= last


@pytest.mark.parametrize(
    "before", [[1, 1, np.inf], [1, 1, np.nan], [0, 0, 0]], ids=["diverged", "failed", "perfect"]
)
def test_a_gain_needs_three_finite_risks_and_something_to_gain(before):
    assert measured(np.array(before, dtype=float), np.zeros(3), 0.0, Splits()) is None


@pytest.mark.parametrize(
    ("n", "m", "steps", "advice"),
    [
        (gain(0.2, 0.1), gain(0, 0.05), gain(0, 0.05), "more_data"),
        (gain(0, 0.01), gain(0.05, 0.01), gain(0.03, 0.01), "larger_model"),
        (gain(0, 0.01), gain(-0.1, 0.01), gain(0.03, 0.02), "longer_training"),
        (gain(0.01, 0.005), gain(-0.2, 0.1), gain(0, 0.01), "at_limit"),
        (gain(0.015, 0.01), gain(0, 0.01), gain(0, 0.01), "unresolved"),
        (gain(0.2, 0.25), gain(0, 0.01), gain(0, 0.01), "unresolved"),
        (gain(0.2, 0.1), gain(0.18, 0.1), gain(0, 0.01), "unresolved"),
        (gain(0, 0.3), gain(0.1, 0.01), gain(0, 0.01), "unresolved"),
        (None, gain(0.5, 0.01), gain(0, 0.01), "unresolved"),
    ],
)
def test_advice(n, m, steps, advice):
    assert advise({"n": n, "m": m, "steps": steps}) == advice
