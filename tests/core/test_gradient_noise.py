"""The effective noise of SGD, against closed forms and against every possible batch."""

from itertools import combinations, product

import numpy as np
import pytest

from core import twins
from core.jobs import assert_mean, cell, grid, solve
from core.objectives import FEATURES, NETWORK, REAL, SMOOTH, Plain

NOISY = {"solver": "sgd", "gradient_noise": True, "lr": 0.05}


@pytest.mark.parametrize("batch", [1, 5])
def test_fresh_batches_of_gaussian_least_squares(batch):
    """A row's gradient is x·r, for a residual r that is jointly Gaussian with x."""
    job = cell(**NOISY, n=10, d=4, noise=0.5, sampling="one_pass", batch=batch, n_test=20_000)
    theta, columns = solve([job], range(12))
    delta = theta[:, 0] - twins.target_weights(job)
    power = 0.25 + np.sum(delta**2, axis=1, keepdims=True)
    second, fourth = power + delta**2, 9 * power**2 + 42 * power * delta**2 + 9 * delta**4
    kurtosis = 3 + (fourth.sum(1) / np.sum(second**2, axis=1) - 3) / batch
    assert (columns["noise_mean"] == 0).all()
    assert_mean(columns["noise_size"][:, 0] ** 2 / second.sum(1), 1 / batch)
    assert_mean(columns["noise_kurtosis"][:, 0] / kurtosis, 1)


@pytest.mark.parametrize("sampling", ["replacement", "shuffle", "cyclic"])
@pytest.mark.parametrize(("n", "batch"), [(5, 1), (3, 2), (6, 4)])
@pytest.mark.parametrize(
    "model", [{**REAL, **FEATURES}, {**SMOOTH["cross_entropy"], **NETWORK, "lr_outer": 0.0}]
)
def test_training_rows_give_the_moments_over_all_batches(sampling, n, batch, model):
    job = cell(**NOISY, **model, n=n, batch=batch, sampling=sampling, steps=3, n_test=100)
    (theta, columns), plain = solve([job]), Plain(job, 0)
    rows = np.array([plain.gradient(theta[0, 0], [i]) for i in range(n)])[:, plain.rates > 0]
    batches = {
        "replacement": list(product(range(n), repeat=batch)),
        "shuffle": list(combinations(range(n), batch)),
        "cyclic": np.arange(n * batch).reshape(n, batch) % n,
    }[sampling]
    centred = rows[np.array(batches)].mean(1) - rows.mean(0)
    second, fourth = np.mean(centred**2, 0), np.mean(centred**4, 0)
    spread = columns["noise_size"] ** 2 - columns["noise_mean"] ** 2
    assert spread.item() == pytest.approx(second.sum())
    assert columns["noise_kurtosis"].item() == pytest.approx(fourth.sum() / np.sum(second**2))


@pytest.mark.parametrize(("activation", "rel"), [("relu", 1e-7), ("tanh", 0.03)])
def test_the_mean_on_training_rows_is_the_gap_between_the_two_gradients(activation, rel):
    model = {**REAL, **FEATURES, "d": 2, "activation": activation}
    cells = grid(**NOISY, **model, n=[4, 9], steps=20, n_test=100_000)
    theta, columns = solve(cells)
    x, weight = twins.quadrature(cells[0], 0)
    a = twins.design(cells[0], 0, x)
    for job, at, found in zip(cells, theta[0], columns["noise_mean"][0], strict=True):
        gap = Plain(job, 0).gradient(at) - weight * (a @ at - twins.target(job, x)) @ a
        assert found == pytest.approx(np.linalg.norm(gap), rel=rel)


@pytest.mark.parametrize("sampling", ["shuffle", "cyclic"])
def test_a_batch_of_all_rows_has_a_bias_and_no_spread(sampling):
    _, columns = solve([cell(**NOISY, **REAL, n=6, batch=6, sampling=sampling, steps=3)])
    assert columns["noise_size"] == columns["noise_mean"] > 0
    assert np.isnan(columns["noise_kurtosis"])
