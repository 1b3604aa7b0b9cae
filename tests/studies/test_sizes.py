"""The studies of m, n and d show what their first lines say."""

import numpy as np
import pytest


def table(result, column, index, columns="algorithm"):
    return result.curves.pivot(index=index, columns=columns, values=column)


def found(result, kind, **fields):
    wanted = {"kind": kind, **fields}.items()
    return [finding for finding in result.findings if wanted <= finding.items()]


def test_u_curve(study):
    result = study("u-curve", {"grid.seeds": 60, "grid.m": [1, 4, 8, 20], "grid.n": 50})
    cells = result.curves.set_index("m")
    excess, bias, variance = cells.excess_median, cells.squared_bias_mean, cells.variance_mean
    assert excess.idxmin() == 8
    assert min(excess[1], excess[20]) > 3 * excess[8]
    assert bias[1] > 10 * variance[1]
    assert bias[8] < bias[1] / 4
    assert (np.diff(cells.variance_median) > 0).all()
    assert variance[20] > 2 * bias[20]
    assert (np.diff(cells.train_risk_median) < 0).all()
    assert [shape["shape"] for shape in found(result, "shape")] == ["u_shaped"]


def test_triple_descent(study):
    result = study("triple-descent", {"grid.seeds": 20})
    risk = result.curves.set_index("m").risk_median
    turns = risk[[1, 10, 40, 77, 132, 800]].to_numpy()
    assert (np.diff(np.log(turns)) * [-1, 1, -1, 1, -1] > np.log(3)).all()
    (shape,) = found(result, "shape")
    assert (shape["shape"], shape["peaks"]) == ("multiple_descent", [40, 132])


def test_more_data_hurts(study):
    result = study("more-data-hurts", {"grid.seeds": 20, "grid.n": [10, 50, 90, 100, 150, 500]})
    risk = table(result, "risk_median", "n")
    plain = risk["min-norm"]
    assert plain[100] > 3 * plain[90] > 6 * plain[50] > 12 * plain[500]
    assert (np.diff(risk["best ridge"]) < 0).all()
    assert (risk["tuned ridge"] < 1.3 * risk["best ridge"]).all()


def test_curse_of_dimensionality(study):
    result = study("curse-of-dimensionality", {"grid.seeds": 2, "grid.n": 200, "grid.d": [1, 2, 5]})
    cells = dict(list(result.curves.groupby("algorithm")))

    linear = cells["linear by cells"]
    np.testing.assert_allclose(linear.approximation_mean, linear.m ** (-2 / linear.d) / 24)
    for d, own in cells["lipschitz by cells"].query("k >= 12").groupby("d"):
        slope = np.polyfit(np.log(own.m), np.log(own.approximation_mean), 1)[0]
        assert slope == pytest.approx(-2 / d, rel=0.2)

    # Another model does not lift the curse: 128 terms gain less and less as d grows.
    error = cells["lipschitz by polynomials"].pivot(index="m", columns="d").approximation_mean
    left = error.loc[128] / error.loc[1]
    assert left[5] > 10 * left[2] > 100 * left[1]

    assert (cells["constant by cells"].excess_mean.abs() < 1e-14).all()
    assert (cells["linear by regression"].query("m == d").excess_mean.abs() < 1e-14).all()

    (rates,) = found(result, "rate_by_dimension", algorithm="linear by cells")
    assert rates["exponents"] == pytest.approx([-2, -1, -0.4])


def test_error_budget(study):
    result = study("error-budget", {"grid.seeds": 20, "grid.steps": [1, 50, 3000]})
    cells = result.curves.set_index(["m", "steps"])
    unfinished = cells.risk_mean - cells.erm_risk_mean
    for cell, term in {
        (20, 1): unfinished,
        (1, 3000): cells.approximation_mean,
        (140, 3000): cells.erm_risk_mean - cells.best_risk_mean,
    }.items():
        assert term[cell] > 0.9 * cells.excess_mean[cell] > 5 * cells.excess_mean[20, 3000]
    assert cells.optimisation_mean[140, 3000] < 1e-4 * cells.optimisation_mean[140, 1]
    assert cells.excess_mean[140, 50] < 0.75 * cells.excess_mean[140, 3000]


def test_memorisation(study):
    result = study("memorisation", {"grid.seeds": 20, "grid.n": [16, 256], "n_test": 1000})
    risk, training = (table(result, f"{key}_mean", "n") for key in ("risk", "train_risk"))
    bayes = 0.25**2 / 2
    assert (training[["memoriser", "nearest neighbour"]] == 0).all(axis=None)
    # ½E sin²z, for z uniform on ±√3.
    silent = bayes + (1 - np.sin(2 * 3**0.5) / (2 * 3**0.5)) / 4
    np.testing.assert_allclose(risk.memoriser, silent, rtol=0.03)
    assert risk["nearest neighbour"][256] == pytest.approx(2 * bayes, rel=0.1)
    assert risk["local average"][256] == pytest.approx(bayes, rel=0.15)


def test_features_vs_kernels(study):
    small = {"grid.seeds": 8, "grid.n": 100, "grid.m": [16, 128, 2048], "n_test": 400}
    result = study("features-vs-kernels", small | {"closed_form": False})
    excess = result.results.groupby(["algorithm", "m"], dropna=False).excess.mean()
    for features, kernel in [
        ("relu features", "relu kernel"),
        ("fourier features", "gaussian kernel"),
    ]:
        ratio = excess[features] / excess[kernel].item()
        assert ratio[16] > 2
        assert ratio[16] > ratio[128] > ratio[2048]
        assert ratio[2048] == pytest.approx(1, abs=0.1)
    assert excess["gaussian kernel"].item() > 1.5 * excess["relu kernel"].item()
    assert found(result, "comparison", algorithm="relu kernel", other="fourier features", along="m")


def test_test_set_error(study):
    result = study("test-set-error", {"grid.n_test": [100, 1000, 10_000]})
    jobs = dict(list(result.results.groupby("algorithm")))
    # The flow leaves e^(−t) of the weights unlearnt, and half the square of that is the excess.
    excess = np.exp(-1) / 2
    np.testing.assert_allclose(jobs["exact"].excess, excess)
    for n_test, own in jobs["sampled"].groupby("n_test"):
        law = excess * np.sqrt(2 / n_test)  # with the noise integrated out, the loss is excess·χ²
        assert np.sqrt(((own.excess - excess) ** 2).mean()) == pytest.approx(law, rel=0.25)
        assert own.risk_se.mean() == pytest.approx(law, rel=0.08)
