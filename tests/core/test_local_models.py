"""What all local models have in common: fusion, scale, classes, whole specs and refusals."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

import support
from core.jobs import assert_mean, assert_same_rows, cell, grid, run
from core.local_twins import LOSSES, REGRESSION, name, neighbours
from risksweep_orchestrator.errors import InputError
from risksweep_workers import linalg
from risksweep_workers.columns import Status
from risksweep_workers.distributions.base import Sample

GRID = {"model": "piecewise_constant", "inputs": "uniform", "m": 9, "n": [30, 2, 11]}
MODELS = [
    GRID,
    GRID | {"inputs": "sphere", "m": 10**6},
    GRID | {"values": "corner"},
    {"model": "knn", "m": [4, 1, 30], "n": 30},
    {"model": "memoriser", "n": [30, 2, 11]},
]
SMALL = {"d": 2, "n_test": 40}
each_model = pytest.mark.parametrize("model", MODELS, ids=name)


@each_model
@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_fused_equals_alone(model, loss):
    cells = grid(**SMALL | model | loss)
    fused = run(cells, [0, 1])
    assert (fused["status"] == Status.ok).all()
    for job, each in enumerate(cells):
        expected = {column: values[1, job] for column, values in fused.items()}
        assert_same_rows(run([each], [1]), expected)


@each_model
@pytest.mark.parametrize("loss", [LOSSES[0], LOSSES[2]], ids=name)
def test_every_tensor_is_made_on_the_device(monkeypatch, model, loss):
    cells = grid(**SMALL | model | loss)
    expected = run(cells)
    monkeypatch.setattr(linalg, "_in_numpy", lambda _: False)
    with torch.device("meta"):
        assert_same_rows(run(cells), expected)


@each_model
@pytest.mark.parametrize("loss", REGRESSION, ids=name)
def test_scaling_the_labels_scales_every_term(model, loss):
    def terms(scale):
        delta = {"delta": scale * loss["delta"]} if "delta" in loss else {}
        given = SMALL | model | loss | delta | {"signal": scale, "noise": scale / 2}
        rows = run(grid(**given, link="tanh"))
        names = "risk", "train_risk", "approximation", "estimation", "algorithmic"
        return np.array([rows[term] for term in names]) / scale ** (2 - (loss == REGRESSION[1]))

    expected = terms(1)
    assert np.isfinite(expected).all()
    for scale in (1e-3, 1e20):
        np.testing.assert_allclose(terms(scale), expected, rtol=1e-7, atol=1e-13)


@pytest.mark.parametrize(
    "model", [GRID, {"model": "knn", "m": 3}, {"model": "memoriser"}], ids=name
)
def test_many_classes_give_their_shares(model):
    job = cell(**model | {"d": 2, "n": 12})
    rng = np.random.default_rng(0)
    x = np.tile(rng.random((4, 2)) / 8 + [[0, 0], [0, 0.5], [0.5, 0], [0.7, 0.7]], (3, 1))
    y = one_hot(torch.tensor(rng.integers(4, size=12)), 4).double()
    # No distribution has both bounded inputs and many classes, so the labels are given by hand.
    job.__dict__["shape"] = job.shape._replace(outputs=4)
    population = job.data.population(torch.device("cpu"))
    family = job.model.draw(population, [0], Sample(torch.tensor(x)[None], y.T[None]))
    scores = family.predictor(family.fit([job])[0])(torch.tensor(x)[None])
    np.testing.assert_allclose(scores[0, 0].T, y.numpy()[neighbours(x, x, 3)].mean(1))


def test_the_variance_of_neighbours_is_the_noise_over_m():
    cells = grid(**SMALL, model="knn", m=[1, 5], n=20, target="constant", noise=1)
    rows = run([replace(each, bias_variance=True) for each in cells], range(100))
    assert_mean(rows["variance"], [1 / 2, 1 / 10])


def spec(data=None, **algorithm):
    return support.spec(
        data={"inputs": "uniform", "noise": 0.1} | (data or {}),
        grid={"n": [5, 30], "m": [1, 7, 8, 26, 27, 1000], "d": 3, "seeds": 2},
        algorithms={"local": {"solver": "exact"} | algorithm},
        n_test=50,
    )


def test_a_sweep_merges_the_m_that_give_one_grid():
    document = spec(model="piecewise_constant", values=["fitted", "corner"])
    rows = support.sweep(document).results
    assert len(rows) == 2 * 2 * 4 * 2
    assert set(rows["m"]) == {1, 8, 27, 1000}
    assert (rows["n_params"] == rows["m"]).all()
    assert (rows["empty_share"].isna() == (rows["values"] == "corner")).all()
    np.testing.assert_allclose(rows["approximation"], rows["m"] ** (-2 / 3) / 24)


def test_a_sweep_drops_more_neighbours_than_rows_and_gives_the_memoriser_no_m():
    cells = support.cells(spec(model="knn"))
    assert cells.groupby("n")["m"].max().to_dict() == {5: 1, 30: 27}
    document = spec(model="knn")
    document["algorithms"]["memory"] = {"model": "memoriser"}
    rows = support.sweep(document).results
    assert rows["m"][rows["algorithm"] == "memory"].isna().tolist() == [True] * 4
    assert rows["n_params"].isna().all()
    assert (rows["status"] == "ok").all()


def test_a_rule_ignores_the_penalty_that_other_algorithms_share():
    algorithms = {"ridge": {"model": "linear"}, "near": {"model": "knn"}}
    plain = support.spec(algorithms=algorithms, grid={"n": 10, "m": 2, "d": 2})
    found = support.sweep(plain | {"lam": [0.1, {"tune": [1, 2]}], "penalty": ["l1", "l2"]})
    assert found.results.algorithm.tolist() == ["ridge"] * 4 + ["near"]
    near = found.results.iloc[-1]
    assert near[["lam", "penalty", "tuned"]].isna().all()
    assert near.cell == support.cells(plain).cell.iloc[-1]
    assert found.predictor(near)(np.zeros((3, 2))).shape == (3,)
    notes = support.plan(spec({}, model="knn", lam=0.1)).snapshot.manifest.notes
    assert [note for note in notes if ".lam is ignored" in note]


@pytest.mark.parametrize(
    ("data", "algorithm", "remedy"),
    [
        ({"inputs": "gaussian"}, {"model": "piecewise_constant"}, "inputs: uniform or sphere"),
        ({"labels": "sign"}, {"model": "piecewise_constant", "loss": "logistic"}, "use square"),
        ({"labels": "sign"}, {"model": "knn", "loss": "cross_entropy"}, "use square"),
        ({}, {"model": "knn", "solver": "gd", "lr": 0.1, "steps": 1}, "use exact"),
    ],
)
def test_refusals_name_the_remedy(data, algorithm, remedy):
    with pytest.raises(InputError, match=remedy):
        support.plan(spec(data, **algorithm))


def test_an_infinite_score_is_refused_only_where_it_can_occur():
    given = {"d": 2, "n": 5, "labels": "sign", "link": "tanh", "loss": "logistic"}
    corner = GRID | given | {"values": "corner"}
    assert cell(**given, model="memoriser").refusal().key == "loss"
    assert cell(**corner).refusal().key == "loss"
    assert not cell(**corner, flip=0.1).refusal()
    assert 0 < run([cell(**corner, flip=0.1)])["excess"] < 0.8 * np.log(9)
