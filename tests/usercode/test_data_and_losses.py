"""The user's distributions, targets and losses, against the built-in ones."""

import math

import numpy as np
import pytest
import torch

from core.jobs import assert_same_rows, cell, run
from risksweep_orchestrator.usercode.references import from_object
from risksweep_workers.columns import Method, Status
from risksweep_workers.losses import CrossEntropy
from risksweep_workers.models import MODELS
from risksweep_workers.predictor import Predictor
from risksweep_workers.streams import Purpose, Streams

CPU = torch.device("cpu")
NEED_BAYES = ["bayes_risk", "excess", "approximation"]


def own(**code):
    """The settings of a cell that has this code."""
    names = {key: "custom_score" if key == "score" else "custom" for key in code}
    return names | {f"{key}_code": from_object(value, key, key) for key, value in code.items()}


class Line:
    def sample(self, rng, n, d):
        x = rng.standard_normal((n, d))
        return x, x.sum(1) + 0.5 * rng.standard_normal(n)


class KnownLine(Line):
    def bayes(self, x):
        return x.sum(1)


class Sorted:
    """Its classes come one after the other, and from the global generators."""

    classes = 3

    def sample(self, rng, n, d):
        y = np.sort(np.random.randint(3, size=n))
        return torch.randn(n, d) + torch.eye(3)[y], y

    def bayes(self, x):
        return torch.softmax(x, dim=1)


class Square:
    classes, bounds = 2, (0, 1)

    def sample(self, rng, n, d):
        x = rng.random((n, d))
        return x, rng.random(n) < x[:, 0]


class KnownSquare(Square):
    def bayes(self, x):
        return x[:, 0]


@pytest.mark.parametrize("target", [lambda x: np.tanh(x[:, :1]), lambda x: torch.tanh(x[:, 0])])
@pytest.mark.parametrize("labels", [{}, {"labels": "sign"}])
def test_a_target_equals_the_built_in_one(target, labels):
    shared = {"n": 20, "d": 1, "noise": 0.3, "signal": 2, "closed_form": False, "n_test": 500}
    found = run([cell(**shared | labels, **own(target=target))], [0, 1], decompose=False)
    expected = run([cell(**shared | labels, link="tanh")], [0, 1], decompose=False)
    assert_same_rows(found, expected, ["train_risk", "excess", "norm"])
    assert (abs(found["risk"] - expected["risk"]) <= 4 * found["bayes_se"] + 1e-12).all()


def test_samples_are_nested_and_fair_whatever_the_sampler_does():
    data = cell(n=1, d=3, **own(kind=Sorted)).data
    law = data.population(CPU)
    x, y = data.sample(law, [0, 1], 2500)
    few = data.sample(law, [1], 30)
    assert torch.equal(few.x, x[1:, :30])
    assert torch.equal(few.y, y[1:, :, :30])
    assert few.y.sum(-1).min() >= 4
    streams = Streams([0, 1], Purpose.INPUTS, CPU)
    assert torch.equal(torch.cat([law.inputs(streams, n) for n in (7, 1500, 993)], 1), x)
    assert len(x.flatten(0, 1).unique(dim=0)) == 5000


@pytest.mark.parametrize("kind", [Line, KnownLine])
def test_a_distribution_has_its_true_risk(kind):
    each = cell(n=12, d=3, intercept=False, n_test=20_000, **own(kind=kind))
    row = {name: values[0, 0] for name, values in run([each], [3]).items()}
    excess = np.sum((Predictor(each, 3)(np.eye(3)) - 1) ** 2) / 2
    assert row["risk"] == pytest.approx(0.125 + excess, abs=4 * row["risk_se"])
    assert row["estimation"] == pytest.approx(excess, abs=4 * row["estimation_se"] + 1e-4)
    assert row["risk_method"] == Method.sampled
    if kind is Line:
        assert np.isnan([row[name] for name in NEED_BAYES]).all()
    else:
        assert row["bayes_risk"] == pytest.approx(0.125, abs=4 * row["bayes_se"])
        assert row["approximation"] == pytest.approx(0, abs=1e-12)


def test_the_mean_settles_no_other_regression_score():
    row = run([cell(n=2000, d=1, score="absolute", **own(kind=KnownLine))], decompose=False)
    assert np.isnan(row["bayes_risk"])
    assert abs(row["risk"] - 0.5 * math.sqrt(2 / math.pi)) < 4 * row["risk_se"]


def test_classes_have_their_bayes_risks():
    row = run([cell(n=50, d=1, loss="logistic", **own(kind=KnownSquare))], decompose=False)
    assert abs(row["bayes_risk"] - 0.5) < 4 * row["bayes_se"]
    assert row["bayes_error"] == pytest.approx(0.25, abs=0.002)
    each = cell(n=3000, d=3, loss="cross_entropy", **own(kind=Sorted))
    assert each.refusal() is None
    assert 0 < run([each], decompose=False)["excess"] < 0.01


@pytest.mark.parametrize("model", sorted(MODELS.keys() - {"mlp"}))
def test_every_model_runs_with_an_unknown_bayes_risk(model):
    offered = {"m": 1, "lr": 0.1, "steps": 2}
    solver = "exact" if MODELS[model].rule else "gd"
    for code in (own(kind=Square), own(kind=KnownSquare, score=lambda s, y: s * y < 0)):
        each = cell(n=20, d=1, n_test=100, model=model, solver=solver, offered=offered, **code)
        assert each.refusal() is None
        row = run([each])
        assert row["status"] == Status.ok, row["message"]
        assert np.isfinite(row["risk"])
        assert np.isnan([row[name] for name in NEED_BAYES]).all()
        assert np.isnan(row["best_risk"]) == (row["best_method"] == Method.unknown)


def square(score, y):
    return (score - y) ** 2 / 2


def lowered(score, y):
    return square(score, y) - 5


def entropy(score, y):
    return -(y * score.log_softmax(1)).sum(1)


square.curvature, lowered.curvature, entropy.curvature = 1, math.inf, 0.5


@pytest.mark.parametrize(
    ("loss", "solver"),
    [
        (square, {"solver": "gd", "steps": 5}),
        (square, {"solver": "adam", "steps": 5, "batch": 4}),
        (square, {"solver": "flow", "time": 1, "tolerance": 1e-10}),
        (lowered, {"solver": "sgd", "steps": 50, "lr": 0.05}),
        (lowered, {"solver": "newton"}),
        (lowered, {"solver": "lbfgs"}),
    ],
)
def test_a_loss_trains_as_the_built_in_one(loss, solver):
    shared = {"n": 20, "d": 3, "noise": 0.5, "lam": 0.1, "score": "square"} | solver
    each = cell(**shared, **own(loss=loss))
    assert each.refusal() is None
    found, expected = run([each], [0, 1]), run([cell(**shared)], [0, 1])
    assert_same_rows(found, expected, ["status", "risk", "norm", *NEED_BAYES], rtol=1e-6)
    assert np.isnan(found["optimisation"]).all()


def test_derivatives_over_classes_equal_the_built_in_ones():
    loss = cell(n=1, d=1, **own(loss=entropy)).loss
    generator = torch.Generator().manual_seed(0)
    score = torch.randn(2, 4, 3, 5, dtype=torch.float64, generator=generator)
    y = torch.eye(3, dtype=torch.float64)[:, [0, 2, 1, 1, 0]].expand(2, 1, 3, 5)
    for name in ("value", "gradient", "hessian"):
        found, expected = (getattr(each, name)(score, y) for each in (loss, CrossEntropy()))
        torch.testing.assert_close(found, expected)


def test_an_uneven_loss_finds_its_quantile_and_is_measured_on_drawn_labels():
    def pinball(score, y):
        return torch.maximum(0.9 * (y - score), 0.1 * (score - y))

    data = {"n": 4000, "d": 1, "target": "constant", "noise": 1.0, "intercept": True}
    each = cell(**data, **own(loss=pinball), solver="gd", lr=1.0, steps=80)
    assert Predictor(each, 0)([0.0]) == pytest.approx(1 + 1.2816, abs=0.1)
    row = run([each])
    assert abs(row["risk"] - 0.1755) < 4 * row["risk_se"]  # the normal density at that quantile
    assert np.isnan([row[name] for name in [*NEED_BAYES, "best_risk", "erm_risk"]]).all()
    assert row["best_method"] == Method.unknown
