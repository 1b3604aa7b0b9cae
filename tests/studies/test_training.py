"""The studies of losses and solvers show what their first lines say."""

import numpy as np
import pytest


def test_robust_losses(study):
    jobs = study("robust-losses", {"grid.n": 640, "grid.seeds": 60, "decompose": False}).results
    assert set(jobs.score) == {"square"}
    logged = np.log(jobs.excess).groupby([jobs.noise_law, jobs.algorithm]).mean()
    ratio = np.exp(logged - logged.xs("square", level="algorithm"))
    assert ratio["gaussian", "absolute"] == pytest.approx(np.pi / 2, rel=0.2)
    assert 0.95 < ratio["gaussian", "huber"] < 1.25
    assert max(ratio["laplace", "absolute"], ratio["laplace", "huber"]) < 0.85
    assert max(ratio["student_t", "absolute"], ratio["student_t", "huber"]) < 0.6


def test_surrogate_losses(study):
    result = study("surrogate-losses", {"grid.n": [5, 10, 160, 2560], "grid.seeds": 20})
    assert set(result.results.score) == {"zero_one"}
    for flip, cells in result.curves.groupby("flip"):
        # Φ(−1.5) of the clean labels are on the wrong side.
        np.testing.assert_allclose(cells.bayes_risk_mean, flip + (1 - 2 * flip) * 0.0668072, 1e-6)
        excess = cells.pivot(index="n", columns="algorithm", values="excess_mean")
        assert excess.loc[2560].between(0, 0.003).all()
        assert (excess.loc[160] > 5 * excess.loc[2560]).all()
        assert excess.square[10] > 1.3 * excess.hinge[10]
        np.testing.assert_allclose(excess.logistic[:2], excess.hinge[:2], rtol=1e-4)


def test_gd_vs_sgd(study):
    jobs = study("gd-vs-sgd", {"grid.t": [1, 3], "grid.seeds": 30, "decompose": False}).results
    jobs = dict(list(jobs.set_index(["t", "seed"]).groupby("algorithm")))
    empirical, population = (jobs[f"{name} flow"].excess for name in ("empirical", "population"))
    np.testing.assert_allclose(population, np.exp(-2 * population.index.get_level_values("t")) / 2)
    assert empirical[3].mean() > 20 * population[3].mean()

    # Both gaps are of the order of the rate, which falls fivefold from each run to the next.
    for name, flow in [("gd", empirical), ("one-pass sgd", population)]:
        gaps = [(own.excess - flow)[3].abs().mean() for _, own in jobs[name].groupby("lr")]
        assert (np.diff(np.log(gaps)) > np.log(3)).all()
        assert gaps[0] < empirical[3].mean() / 50


def test_implicit_bias(study):
    jobs = study("implicit-bias", {"grid.steps": [100, 1000, 5000], "grid.seeds": 8}).results
    exact = jobs[jobs.solver == "exact"].set_index(["loss", "seed"])
    runs = (
        jobs[jobs.solver != "exact"].set_index(["algorithm", "steps", "loss", "seed"]).sort_index()
    )
    assert (runs.xs(5000, level="steps").train_risk == 0).all()

    def ratio(algorithm, metric, loss, steps=5000):
        return runs.loc[algorithm, steps, loss][metric] / exact.loc[loss][metric]

    np.testing.assert_allclose(ratio("gd from zero", "norm", "square"), 1, rtol=1e-6)
    np.testing.assert_allclose(ratio("gd from zero", "risk", "square"), 1, rtol=1e-6)
    assert ratio("gd from a random start", "norm", "square").mean() > 2
    assert ratio("adam from zero", "norm", "square").mean() > 1.1

    margins = np.array([ratio("gd from zero", "margin", "logistic", k) for k in (100, 1000, 5000)])
    assert (np.diff(margins, axis=0) > 0).all()
    assert 0.85 < margins[-1].min() <= margins[-1].max() < 1
    assert ratio("adam from zero", "margin", "logistic").mean() < margins[-1].mean() - 0.08
