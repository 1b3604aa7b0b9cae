"""Which rows train, validate and test, and what is fitted on them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from core.jobs import run
from files.tables import cell, grid, houses
from risksweep_orchestrator.errors import InputError
from risksweep_workers.columns import Method, Status
from risksweep_workers.models import MODELS
from risksweep_workers.risk import bounds

CPU = torch.device("cpu")
HOUSES = houses(100)
PRICES = {"frame": HOUSES, "target": "price"}
NULL = "bayes_risk excess approximation bayes_error target_distance squared_bias theory_excess"


def split(job, seed=0, n=None):
    found = job.data.split([seed], CPU, n or job.n, n or job.n, False)
    return found.training[0], found.test[0]


def cells(data, **sections):
    return [row.point.cell for row in grid(data, **sections).rows]


def ridge(rows, lam):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((numbers, ["area", "rooms"]), (levels, ["town"]))
    return make_pipeline(columns, Ridge(len(rows) * lam)).fit(rows, rows["price"])


def losses(fitted, rows):
    return (fitted.predict(rows) - rows["price"]).to_numpy() ** 2 / 2


def test_sorted_rows_give_both_classes_in_every_subset():
    y = np.repeat([0, 1], 100)
    data = {"x": 10 * y - 5 + np.random.default_rng(0).normal(0, 0.3, 200), "y": y}
    jobs = cells(data, grid={"n": [4, 8, 16]})
    for seed in range(5):
        (small, test), (large, again) = split(jobs[0], seed), split(jobs[2], seed)
        assert (y[small].sum(), y[large].sum(), y[test].sum()) == (2, 8, 20)
        assert (large[:4] == small).all()
        assert (test == again).all()
        assert sorted([*split(jobs[0], seed, 160)[0], *test]) == list(range(200))
    assert {*split(jobs[0], 0)[1]} != {*split(jobs[0], 1)[1]}
    assert (run(jobs, range(5))["error"] == 0).all()
    with pytest.raises(InputError, match=r"grid\.n: arrays has 160 training rows"):
        grid(data, grid={"n": [4, 500]})


def test_a_rare_class_comes_early():
    y = np.array(["common"] * 190 + ["rare"] * 8 + ["unique"])
    job = cell({"x": np.arange(199.0), "y": y}, grid={"n": 3})
    assert all({*y[split(job, seed)[0]]} == {*y} for seed in range(10))


def test_preprocessing_is_fitted_on_each_training_subset_alone():
    jobs = cells(PRICES, grid={"n": [3, 30, "all"]}, lam=0.1)
    table = run(jobs, [5])
    for place, job in enumerate(jobs):
        training, test = (HOUSES.iloc[rows] for rows in split(job, 5))
        fitted, found = ridge(training, 0.1), {k: v[place, 0] for k, v in by_cell(table).items()}
        held = losses(fitted, test)
        assert found["risk"] == pytest.approx(held.mean())
        assert found["risk_se"] == pytest.approx(held.std(ddof=1) / 20**0.5)
        assert found["gap"] == pytest.approx(held.mean() - losses(fitted, training).mean())
    assert all(np.isnan(table[name]).all() for name in NULL.split())
    assert (table["risk_method"] == Method.sampled).all()


def by_cell(table):
    return {name: values.T for name, values in table.items() if np.ndim(values) == 2}


def test_tuning_fits_its_own_preprocessing():
    lams = [1, 0.3, 0.1, 0.03, 0.01, 0.001]
    job = cell(PRICES, grid={"n": 15}, lam={"tune": lams})
    expected = []
    for seed in range(6):
        rows = HOUSES.iloc[split(job, seed)[0]]
        expected += [min(lams, key=lambda lam: losses(ridge(rows[:12], lam), rows[12:]).mean())]
    assert run([job], range(6))["lam_chosen"].ravel().tolist() == expected


def test_the_bound_is_a_tuned_fit_on_all_training_rows():
    jobs = cells(PRICES, grid={"n": [10, 40]}, lam=[0, 5])
    table, (training, test) = run(jobs, [2]), (HOUSES.iloc[i] for i in split(jobs[0], 2, 80))
    lams = [10.0**k for k in (2, 1, 0, -1, -2, -3, -4, -5, -6, -8)]
    lam = min(lams, key=lambda lam: losses(ridge(training[:64], lam), training[64:]).mean())
    best = ridge(training, lam)
    np.testing.assert_allclose(table["best_risk"], losses(best, test).mean(), rtol=1e-6)
    assert (table["best_method"] == Method.upper_bound).all()
    own = [losses(best, training[: job.n]).mean() for job in jobs]
    np.testing.assert_allclose((table["train_risk"] - table["algorithmic"]).ravel(), own, rtol=1e-6)
    paired = losses(ridge(training[:10], 1e-12), test) - losses(best, test)
    assert table["estimation_se"].flat[0] == pytest.approx(paired.std(ddof=1) / 20**0.5, rel=1e-4)


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_every_term_follows_the_labels_scale(loss):
    large = PRICES | {"frame": HOUSES.assign(price=HOUSES["price"] * 1e6)}
    one, other = (run([cell(data, loss=loss)], [0]) for data in (PRICES, large))
    for name in ("risk", "risk_se", "best_risk"):
        factor = 1e12 if loss == "square" else 1e6
        np.testing.assert_allclose(other[name], factor * one[name], rtol=1e-5)


def test_groups_stay_apart_and_widen_the_standard_error():
    groups = np.random.default_rng(1).integers(0, 25, 100)
    job = cell(PRICES | {"frame": HOUSES.assign(street=groups), "group": "street"}, lam=0.1)
    table = run([job], range(4))
    for seed in range(4):
        training, held = split(job, seed)
        test = held[~np.isin(groups[held], groups[training])]
        found = pd.Series(losses(ridge(HOUSES.iloc[training], 0.1), HOUSES.iloc[test]))
        sums = (found - found.mean()).groupby(groups[test]).sum()
        se = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(test)
        assert table["risk"].flat[seed] == pytest.approx(found.mean())
        assert table["risk_se"].flat[seed] == pytest.approx(se)
        counted = job.data.split([seed], CPU, 64, 80, False).validating(64, 80)[0]
        assert counted.tolist() == (~np.isin(groups[training[64:]], groups[training[:64]])).tolist()


def test_time_order_trains_on_the_latest_rows_before_the_test():
    days = np.random.default_rng(2).permutation(100) // 3
    job = cell(PRICES | {"time": days}, grid={"n": 30}, lam=0.1)
    ordered = HOUSES.iloc[np.argsort(days, kind="stable")]
    assert job.data.n_train == 78  # day 26 would have been on both sides
    expected = losses(ridge(ordered[48:78], 0.1), ordered[78:]).mean()
    np.testing.assert_allclose(run([job], [0, 1])["risk"], expected)


def test_a_test_file_is_read_by_the_training_files_levels():
    training, test = HOUSES[:70], HOUSES[70:].replace({"town": {"York": "Leeds"}})
    training.to_csv("train.csv", index=False)
    test[test.columns[::-1]].to_csv("test.csv", index=False, sep=";", decimal=",")
    job = cell({"path": "train.csv", "test_path": "test.csv", "target": "price"}, lam=0.1)
    assert (job.n, job.n_test, job.data.d) == (70, 30, 5)
    np.testing.assert_allclose(run([job], [0])["risk"], losses(ridge(training, 0.1), test).mean())


def test_variance_comes_from_disjoint_samples():
    job = cell(PRICES, grid={"n": 40}, lam=0.1, bias_variance=True)
    training, test = (HOUSES.iloc[rows] for rows in split(job, n=80))
    one, other = (ridge(half, 0.1).predict(test) for half in (training[:40], training[40:]))
    table = run([job], [0])
    np.testing.assert_allclose(table["variance"], np.mean((one - other) ** 2) / 4)
    assert np.isnan(table["squared_bias"]).all()


@pytest.mark.parametrize(
    "model", sorted(MODELS.keys() - {"wavelet", "spline", "piecewise_constant"})
)
def test_every_model_runs_and_ignores_its_neighbours(model):
    settings = {"model": model, "m": [2, 3]}
    if model in ("glm", "two_layer", "mlp"):
        settings |= {"solver": "gd", "lr": 0.1, "steps": 3, "dtype": "float64"}
    data = {"frame": HOUSES, "target": "town"}
    jobs = cells(data, algorithms={"a": settings}, grid={"n": [20, 30]})
    jobs = [job for job in jobs if job.sharing() == jobs[-1].sharing()]
    table, alone = run(jobs, [0, 1]), run(jobs[-1:], [1])
    assert (table["status"] == Status.ok).all(), table["message"]
    assert (table["best_method"] == (Method.unknown if jobs[0].model.rule else 2)).all()
    for name in ("risk", "error", "train_risk", "best_risk"):
        tolerance = 1e-7 if jobs[0].model.linear_in_theta or name != "best_risk" else 0.05
        np.testing.assert_allclose(table[name].flat[-1], alone[name], tolerance, atol=1e-12)


@pytest.mark.parametrize(("loss", "power"), [("square", 2), ("huber", 2), ("absolute", 1)])
def test_a_networks_bound_follows_the_labels_units(loss, power, monkeypatch):
    monkeypatch.setattr(bounds, "STEPS", (16, 128))
    x = np.random.default_rng(0).normal(size=(100, 2))
    network = {"model": "two_layer", "m": 8, "solver": "gd", "lr": 0.1, "steps": 0}

    def best(unit, shift):
        data = {"x": x, "y": shift + unit * x[:, 0]}
        settings = network | {"loss": loss} | ({"delta": unit} if loss == "huber" else {})
        return run(cells(data, algorithms={"a": settings}), [0, 1])["best_risk"]

    plain = best(1, 0)
    assert (plain < 0.2**power).all()  # the labels have a deviation of 1
    np.testing.assert_allclose(best(1e5, 1e7), plain * 1e5**power, rtol=0.02)


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"grid": {"d": 3}}, "grid.d: comes from the table"),
        ({"grid": {"test_fraction": 0.5}}, "belongs under data"),
        ({"bias_variance": True}, "two samples of n from 80 training rows; use at most 40"),
        ({"loss": "hinge", "score": "hinge"}, "loss: hinge cannot take"),
        ({"algorithms": {"a": {"model": "piecewise_constant", "m": 4}}}, "; use the model knn"),
        ({"algorithms": {"a": {"model": "spline", "m": 4}}}, "inputs; use the model polynomial"),
        ({"grid": {"solver": "flow", "time": 1, "objective": "population"}}, "use empirical"),
        ({"grid": {"solver": "sgd", "steps": 1, "gradient_noise": True}}, "unknown for a table"),
    ],
)
def test_what_needs_a_population_is_refused(sections, words):
    with pytest.raises(InputError, match=words):
        grid(PRICES, **sections)
