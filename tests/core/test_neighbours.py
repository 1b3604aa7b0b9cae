"""Nearest neighbours and the memoriser, against plain loops and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from core.jobs import cell, grid, on_rows, run
from core.local_twins import LOSSES, REGRESSION, best_constant, fitted, name, neighbours
from risksweep_workers.columns import Method
from risksweep_workers.models.local import search


@pytest.fixture(params=["tree", "product"])
def method(request, monkeypatch):
    monkeypatch.setattr(search, f"{request.param}_seconds", lambda *_: 0)


@pytest.mark.usefixtures("method")
@pytest.mark.parametrize("m", [1, 7, 301])
@pytest.mark.parametrize("points", ["scattered", "lattice", "equal", "far apart", "tiny"])
def test_the_search_is_exact_and_earlier_rows_win_ties(points, m):
    x = np.random.default_rng(0).normal(size=(400, 3))
    x = {
        "scattered": x,
        "lattice": x.round(),
        "equal": 0 * x,
        "far apart": x + 1e9 * np.sign(x[:, :1]),  # a product then rounds the distances away
        "tiny": 1e-100 * x,
    }[points]
    index = search.Index(torch.tensor(x[:301]), m)
    found = index.nearest(torch.tensor(x[250:]))
    np.testing.assert_array_equal(found, neighbours(x[:301], x[250:], m))


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_neighbours_give_their_best_constant(loss):
    cells = grid(**loss, model="knn", d=3, n=20, m=[4, 1, 20, 2, 7])
    x, y, predict = fitted(cells)
    queries = np.vstack([x[:5], np.random.default_rng(0).normal(size=(15, 3))])
    for each, found in zip(cells, predict(queries), strict=True):
        rows = neighbours(x, queries, each.model.m)
        expected = [best_constant(y[:, some], **loss) for some in rows]
        np.testing.assert_allclose(found.T, expected, atol=1e-11)


@pytest.mark.parametrize("d", [1, 4, 60])
def test_regression_agrees_with_scikit_learn(d):
    cells = grid(model="knn", d=d, n=1500, m=[1, 10], noise=0.5)
    x, y, predict = fitted(cells)
    queries = np.random.default_rng(0).normal(size=(700, d))
    for each, found in zip(cells, predict(queries), strict=True):
        expected = KNeighborsRegressor(each.model.m).fit(x, y[0]).predict(queries)
        np.testing.assert_allclose(found[0], expected, atol=1e-13)


def test_votes_agree_with_scikit_learn():
    x, y, predict = fitted([cell(model="knn", d=3, n=90, m=5, labels="sign", loss="hinge")])
    queries = np.random.default_rng(0).normal(size=(200, 3))
    expected = KNeighborsClassifier(5).fit(x, y[0]).predict(queries)
    np.testing.assert_array_equal(predict(queries)[0, 0], expected)


def test_many_classes_agree_with_scikit_learn():
    job = cell(model="knn", kind="mixture", classes=4, d=5, n=90, m=6, n_test=500)
    x, y, predict = fitted([job])
    expected = KNeighborsClassifier(6).fit(x, y.argmax(0))
    np.testing.assert_allclose(predict(x + 0.3)[0].T, expected.predict_proba(x + 0.3))
    assert run([job])["train_error"] == pytest.approx(1 - expected.score(x, y.argmax(0)))


def test_one_neighbour_interpolates_and_has_the_classical_error():
    """With flips of chance ρ it tends to 2ρ(1 − ρ), while many neighbours tend to ρ."""
    given = {"model": "knn", "d": 1, "n": 4000, "labels": "sign", "flip": 0.2, "n_test": 4000}
    rows = run(grid(**given, m=[1, 51]))
    np.testing.assert_allclose(rows["error"][0], [0.32, 0.2], atol=0.015)
    assert rows["train_risk"][0, 0] == 0
    assert (rows["approximation"] == 0).all()
    assert (rows["best_method"] == Method.exact).all()


@pytest.mark.parametrize("loss", REGRESSION, ids=name)
def test_the_memoriser_fits_its_rows_and_is_zero_elsewhere(loss):
    cells = grid(**loss, model="memoriser", d=4, n=[5, 300], signal=2)
    x, y, predict = fitted(cells)
    np.testing.assert_array_equal(predict(x)[:, 0], [y[0] * (np.arange(300) < 5), y[0]])
    for other in (np.nextafter(x, 9), -x, x[:, ::-1].copy()):
        assert not predict(other).any()

    rows = run(cells)
    assert not rows["train_risk"].any()
    assert not rows["approximation"].any()
    assert rows["risk"][0, 0] == rows["risk"][0, 1]


def test_the_memoriser_has_the_risk_of_the_zero_predictor():
    job = cell(model="memoriser", d=4, n=50, signal=2, noise=0.5)
    exact, sampled = run([job]), run([replace(job, closed_form=False)])
    assert exact["risk"] == exact["gap"] == pytest.approx((4 + 0.25) / 2, rel=1e-14)
    assert abs(sampled["risk"] - exact["risk"]) < 4 * sampled["risk_se"]
    assert job.derived()["n_params"] is None


@pytest.mark.parametrize(("loss", "expected"), [("square", 3), ("absolute", 2), ("huber", 2)])
def test_the_memoriser_gives_repeats_their_best_constant(monkeypatch, loss, expected):
    x = [[0.0, 1.0], [1.0, 0.0], [-0.0, 1.0], [0.0, 1.0]]
    cells = on_rows(monkeypatch, x, [0, 5, 2, 7], model="memoriser", loss=loss)
    assert fitted(cells)[2]([*x[:2], [1, 1]]).ravel().tolist() == [expected, 5, 0]
