"""Whole jobs against results that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from core import twins
from core.jobs import assert_mean, cell, grid, run, solve

N, D, NOISE = 20, 50, 0.5
# m: the mean and the median of the estimation error of least-norm least squares.
LEAST_NORM = {
    5: (0.205357, 0.163),
    10: (0.583333, 0.474),
    18: (8.01, 3.26),
    20: (np.inf, 18.0),
    22: (8.12, 3.32),
    30: (0.822222, 0.708),
    50: (0.386207, 0.385),
}


@pytest.fixture(scope="module")
def least_norm():
    table = run(grid(n=N, d=D, noise=NOISE, m=list(LEAST_NORM)), range(6000), stack=500)
    return {m: {name: table[name][:, i] for name in table} for i, m in enumerate(LEAST_NORM)}


def unexplained(m):
    """s²: the noise, and the signal in the coordinates left out."""
    return NOISE**2 + (D - m) / D


@pytest.mark.parametrize("m", LEAST_NORM)
def test_least_norm_estimation_error_follows_its_law(least_norm, m):
    rng, draws = np.random.default_rng(m), 200_000
    law = unexplained(m) * rng.chisquare(min(m, N), draws) / rng.chisquare(abs(m - N) + 1, draws)
    if m > N:
        law += m / D * rng.beta((m - N) / 2, N / 2, draws)
    assert stats.ks_2samp(2 * least_norm[m]["estimation"], law).pvalue > 0.002


@pytest.mark.parametrize("m", LEAST_NORM)
def test_least_norm_medians(least_norm, m):
    assert_mean(least_norm[m]["estimation"] < LEAST_NORM[m][1], 0.5)


@pytest.mark.parametrize("m", [5, 10, 30, 50])
def test_least_norm_means_where_the_variance_is_finite(least_norm, m):
    assert_mean(least_norm[m]["estimation"], LEAST_NORM[m][0])


@pytest.mark.parametrize("m", [5, 50])
def test_least_norm_variances_where_the_fourth_moment_is_finite(least_norm, m):
    k, nu = min(m, N), abs(m - N) + 1
    variance = 2 * unexplained(m) ** 2 * k * (k + nu - 2) / ((nu - 2) ** 2 * (nu - 4))
    variance += (m > N) * 2 * (m / D) ** 2 * N * (m - N) / (m**2 * (m + 2))
    assert_mean((least_norm[m]["estimation"] - LEAST_NORM[m][0]) ** 2, variance / 4)


@pytest.mark.parametrize("m", LEAST_NORM)
def test_least_norm_floor_algorithmic_term_and_training_risk(least_norm, m):
    rows = least_norm[m]
    np.testing.assert_allclose(rows["bayes_risk"], NOISE**2 / 2, rtol=1e-15)
    np.testing.assert_allclose(rows["approximation"], (D - m) / D / 2, atol=1e-15)
    chi2 = -2 * N * rows["algorithmic"] / unexplained(m)
    assert stats.kstest(chi2, stats.chi2(min(m, N)).cdf).pvalue > 0.002
    if m < N:
        assert_mean(rows["train_risk"], unexplained(m) * (1 - m / N) / 2)
    else:
        assert rows["train_risk"].max() < 1e-18


def test_the_peak_appears_along_n():
    cells = grid(d=40, noise=0.5, n=[10, 20, 30, 50, 80, 160, 39, 40, 41])
    excess = run(cells, range(200))["excess"]
    assert_mean(excess[:, :6], [0.418, 0.382, 0.542, 0.556, 0.128, 0.042])
    assert (np.median(excess[:, 6:], axis=0) > 5 * 0.556).all()


def test_cells_without_a_mean_or_a_variance_say_so():
    def tail(**settings):
        found = cell(**{"d": 40, "noise": 0.5} | settings)
        return found.solver.derived(found).get("heavy_tail")

    near = ["infinite_variance"] * 2
    expected = [None, *near, *["infinite_mean"] * 3, *near, None]
    assert [tail(n=n) for n in range(36, 45)] == expected
    assert tail(n=40, lam=0.1) is None
    assert tail(n=40, noise=0) is None
    assert tail(n=30, m=30, noise=0) == "infinite_mean"


def test_there_is_no_peak_without_noise():
    assert run(grid(d=12, n=[12, 13, 30]), range(50))["excess"].max() < 1e-20


@pytest.mark.parametrize(
    ("batch", "expected"), [(1, 0.04496396), (5, 0.07836591), (20, 0.30230075)]
)
def test_one_pass_sgd_has_its_exact_mean(batch, expected):
    cells = grid(n=100, d=10, noise=0.5, solver="sgd", sampling="one_pass", lr=0.05, batch=batch)
    table = run(cells, range(4000), stack=1000, decompose=False)
    assert_mean(table["excess"], expected)
    assert (table["samples_seen"] == 100).all()


@pytest.mark.parametrize(("n", "m", "lam"), [(30, 8, 0.0), (10, 16, 0.0), (10, 16, 0.2)])
def test_gradient_descent_has_its_risk_given_the_inputs(n, m, lam):
    lr, steps, seeds = 0.1, 40, range(1500)
    job = cell(n=n, m=m, d=20, noise=0.5, spectrum=0.5, solver="gd", lr=lr, steps=steps, lam=lam)
    variance, beta = twins.input_sd(job) ** 2, twins.target_weights(job)
    s2 = 0.25 + variance[m:] @ beta[m:] ** 2

    x = np.stack([twins.inputs(job, seed, n)[:, :m] for seed in seeds])
    s = x.mT @ x / n
    g = np.zeros_like(s)
    for _ in range(steps):
        g = g - lr * (s @ g + lam * g - np.eye(m))
    bias = (beta[:m] - g @ s @ beta[:m]) ** 2 @ variance[:m]
    spread = np.diagonal(g @ g @ s, axis1=1, axis2=2) @ variance[:m]
    assert_mean(run([job], seeds)["estimation"][:, 0] - (bias + s2 * spread / n) / 2, 0)


@pytest.mark.parametrize("n", [6, 40])
def test_long_gradient_descent_reaches_the_least_norm_solution(n):
    job = cell(n=n, d=12, noise=0.5, solver="gd", steps=10**6)
    np.testing.assert_allclose(solve([job])[0][0, 0], twins.minimiser(job, 0), atol=1e-9)
