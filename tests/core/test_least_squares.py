"""The fused exact solver against QR, SVD and scikit-learn, one job at a time."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression, Ridge

from core import twins
from core.jobs import assert_near, grid, on_rows, run, solve
from risksweep_workers.convex import least_squares
from risksweep_workers.convex.least_squares import Problem

FEATURES = {"model": "random_features", "link": "tanh", "noise": 0.3}


@pytest.fixture
def routes(monkeypatch):
    """The names of the factorisations used, one for each call."""
    used = []
    for name in ("SharedShift", "SharedSize", "Tridiagonal", "_by_svd"):

        def spy(*arguments, name=name, real=getattr(least_squares, name)):  # noqa: B008
            used.append(name)
            return real(*arguments)

        monkeypatch.setattr(least_squares, name, spy)
    return used


def assert_minimisers(cells, seeds, solver, tolerance):
    theta, columns = solve(cells, seeds)
    for row, seed in enumerate(seeds):
        for job, cell in enumerate(cells):
            assert_near(
                theta[row, job, : cell.size], twins.minimiser(cell, seed, solver), tolerance
            )
            assert not theta[row, job, cell.size :].any()
    return columns["rank"]


@pytest.mark.parametrize("lam", [0, 0.01])
@pytest.mark.parametrize("largest", [20, 70])
def test_one_primal_factor_solves_every_smaller_m(routes, lam, largest):
    cells = grid(**FEATURES, d=10, n=[80, 120], m=[1, 2, 9, largest], lam=lam)
    assert_minimisers(cells, [0, 1, 2], twins.by_qr, 1e-11)
    assert routes == ["SharedShift"] * 2


@pytest.mark.parametrize("largest", [20, 70])
def test_one_dual_factor_solves_every_smaller_n(routes, largest):
    cells = grid(**FEATURES, d=10, n=[1, 2, 9, largest], m=[80, 120])
    rank = assert_minimisers(cells, [0, 1, 2], twins.by_qr, 1e-11)
    assert routes == ["SharedShift"] * 2
    assert (rank == [cell.n for cell in cells]).all()


@pytest.mark.parametrize(("n", "m"), [(200, 100), (100, 200), (100, 100)])
def test_one_tridiagonal_form_solves_many_penalties(routes, n, m):
    cells = grid(**FEATURES, d=20, n=n, m=m, lam=[0, *np.logspace(-8, 3, 12).tolist()])
    assert_minimisers(cells, [0, 1], twins.by_qr, 1e-10)
    assert routes == ["Tridiagonal"]


def test_a_singular_system_does_not_spoil_the_other_penalties(routes):
    # In two dimensions, units that split the rows alike span only two features.
    cells = grid(**FEATURES, d=2, n=110, m=100, lam=[0, *np.logspace(-4, 1, 12).tolist()])
    theta, columns = solve(cells, [0])
    assert routes == ["Tridiagonal", "_by_svd"]
    assert columns["rank"][0, 0] < 100
    for job, cell in enumerate(cells[1:], 1):
        assert_near(theta[0, job], twins.minimiser(cell, 0, twins.by_qr), 1e-10)


@pytest.mark.parametrize(("n", "m"), [(60, 25), (25, 60)])
def test_one_eigendecomposition_solves_many_penalties(routes, n, m):
    cells = grid(**FEATURES, d=10, n=n, m=m, lam=[0, *np.logspace(-8, 3, 30).tolist()])
    rank = assert_minimisers(cells, [0, 1], twins.by_qr, 1e-11)
    assert routes == ["SharedSize"]
    assert (rank[:, 0] == 25).all()
    assert np.isnan(rank[:, 1:]).all()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("normalise", [False, True])
def test_a_grid_across_the_peak(intercept, normalise):
    sizes = {"n": [1, 2, 11, 12, 13, 55], "m": [1, 11, 12, 54, 60], "lam": [0, 1e-3, 10.0]}
    model = {"activation": "tanh", "bias": True, "intercept": intercept, "normalise": normalise}
    assert_minimisers(grid(**FEATURES, **sizes, **model, d=8), [3, 4], twins.by_svd, 1e-9)


@pytest.mark.parametrize("n", [64, 256, 1024])
def test_the_interpolation_threshold_is_as_accurate_as_qr(n):
    cells = grid(**FEATURES, d=20, n=n, m=[n - 1, n, n + 1])
    rank = assert_minimisers(cells, [0], twins.by_qr, 2e-9)
    assert rank.tolist() == [[n - 1, n, n]]


@pytest.mark.parametrize("shape", [(60, 20), (20, 20), (20, 60)])
@pytest.mark.parametrize("digits", [2, 5, 6, 7, 8, 9, 12])
def test_ill_conditioned_fits_lose_no_more_digits_than_qr(shape, digits):
    rng = np.random.default_rng(digits)
    u, _, vh = np.linalg.svd(rng.standard_normal((10, *shape)), full_matrices=False)
    a = u * np.logspace(0, -digits, 20) @ vh
    y = (a @ rng.standard_normal((10, shape[1], 1)))[..., 0]
    theta, rank = least_squares.least_squares(
        torch.tensor(a), torch.tensor(y[:, None]), [Problem(*shape, 0.0)]
    )
    assert (rank == 20).all()
    for found, rows, labels in zip(theta[:, 0, 0].numpy(), a, y, strict=True):
        assert_near(found, twins.by_qr(rows, labels), 20 * twins.EPS * 10**digits)


def test_only_the_singular_job_goes_to_svd(routes):
    rng = np.random.default_rng(0)
    a, y = rng.standard_normal((3, 80, 60)), rng.standard_normal((3, 80))
    a[1, :, 50] = a[1, :, 3] - a[1, :, 7]
    problems = [Problem(80, 50, 0.0), Problem(80, 60, 0.0)]
    theta, rank = least_squares.least_squares(torch.tensor(a), torch.tensor(y[:, None]), problems)
    assert routes == ["SharedShift", "_by_svd"]
    assert rank.tolist() == [[50, 60], [50, 59], [50, 60]]
    for seed in range(3):
        for job, (_, m, _) in enumerate(problems):
            assert_near(
                theta[seed, job, 0, :m].numpy(), twins.by_svd(a[seed, :, :m], y[seed]), 1e-12
            )


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("data", [{"noise": 0.3, "link": "tanh"}, {}], ids=["noisy", "noiseless"])
def test_rank_deficient_relu_features(d, data):
    cells = grid(model="random_features", d=d, n=[3, 12, 60], m=[2, 5, 12, 60], **data)
    seeds = range(12)
    rank = assert_minimisers(cells, seeds, twins.by_svd, 1e-7)
    expected = [
        [np.linalg.matrix_rank(twins.design(c, seed, twins.sample(c, seed)[0])) for c in cells]
        for seed in seeds
    ]
    assert rank.tolist() == expected
    assert (rank[:, -1] < 60).all()


def test_centring_does_not_turn_rounding_into_rank():
    """At d = 1 every ReLU feature is a multiple of max(x, 0) or of max(−x, 0)."""
    cells, seeds = grid(**FEATURES, d=1, n=3, m=[3, 5], intercept=True), range(5000)
    theta, columns = solve(cells, seeds)
    for job, cell in enumerate(cells):
        x = np.stack([twins.inputs(cell, seed, 3) for seed in seeds])
        signs = np.sign([twins.units(cell, seed)[0].T for seed in seeds])
        distinct = np.concatenate([np.ones_like(x), np.maximum(x * signs, 0)], axis=-1)
        np.testing.assert_array_equal(columns["rank"][:, job], np.linalg.matrix_rank(distinct))
    assert np.abs(theta).max() < 1e9


@pytest.mark.parametrize(("n", "m"), [(20, 200), (200, 20)])
@pytest.mark.parametrize("lam", [1e-14, 1e-12, 1e-11, 1e-10, 1e-8, 1e-6])
def test_a_tiny_penalty_on_rank_deficient_features(n, m, lam):
    assert_minimisers(grid(**FEATURES, d=1, n=n, m=m, lam=lam), range(5), twins.by_svd, 1e-7)


@pytest.mark.parametrize("n", [1, 2, 5, 6, 7, 40])
@pytest.mark.parametrize("lam", [0, 0.3])
def test_intercepts_are_unpenalised_as_in_scikit_learn(n, lam):
    [cell] = grid(n=n, d=5, lam=lam, intercept=True, link="relu", noise=0.2)
    peer = (Ridge(alpha=n * lam) if lam else LinearRegression()).fit(*twins.sample(cell, 0))
    np.testing.assert_allclose(solve([cell])[0][0, 0], [peer.intercept_, *peer.coef_], atol=1e-11)


def test_normalised_features_are_plain_ones_with_m_times_the_penalty():
    shared = {**FEATURES, "d": 4, "n": 15}
    scaled = run(grid(**shared, m=[5, 40], lam=0.01, normalise=True))
    for job, m in enumerate([5, 40]):
        plain = run(grid(**shared, m=m, lam=0.01 * m))
        assert scaled["risk"][0, job] == pytest.approx(plain["risk"].item(), rel=1e-11)
        assert scaled["norm"][0, job] == pytest.approx(plain["norm"].item() * m**0.5, rel=1e-11)


def test_collinear_columns_share_the_weight(monkeypatch):
    theta, columns = solve(on_rows(monkeypatch, [(1, 1), (2, 2), (3, 3)], [2, 4, 6]))
    np.testing.assert_allclose(theta[0, 0], [1, 1], rtol=1e-14)
    assert columns["rank"].item() == 1


@pytest.mark.parametrize("small", [1e-7, 1e-12])
def test_no_hidden_cut_off_discards_a_small_column(monkeypatch, small):
    theta, columns = solve(on_rows(monkeypatch, [(1, 0), (0, small)], [1, small]))
    np.testing.assert_allclose(theta[0, 0], [1, 1], rtol=1e-14)
    assert columns["rank"].item() == 2


@pytest.mark.parametrize("n", [2, 10])
@pytest.mark.parametrize("solver", [{"solver": "exact"}, {"solver": "gd", "steps": 2000}])
def test_the_penalty_means_the_same_for_every_solver_and_n(monkeypatch, n, solver):
    theta, _ = solve(on_rows(monkeypatch, [(1,)] * n, [1] * n, lam=1.0, **solver))
    assert theta.item() == pytest.approx(0.5, rel=1e-14)
