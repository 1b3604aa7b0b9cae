"""Predictors fitted on reference rows, against optima that are known."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from scipy.stats import norm

from core.jobs import assert_near, assert_same_rows, cell, grid, run
from risksweep_workers.columns import Method
from risksweep_workers.distributions.labels import Additive, Categorical
from risksweep_workers.losses import Absolute, ZeroOne
from risksweep_workers.models import best_features
from risksweep_workers.models.reference import fit_reference, reference_streams

CPU = torch.device("cpu")


def reference_sample(population, rows):
    """The first reference inputs, which all seeds share, and their truth."""
    return population.draw(reference_streams(population), rows)


def searched(**given):
    """θ̄ from reference rows, even where the model knows a better way."""
    job = cell(n=1, **given)
    return job, best_features.search(job.model, job.data, job.score).theta


def fresh_excess(job, theta):
    population = job.data.population(CPU)
    x, truth = (rows[0] for rows in reference_sample(population, 2**17))
    scores = torch.tensor(theta).view(job.data.d, -1).T @ x[2**16 :].T
    return population.labels.excess(job.score, scores, truth[:, 2**16 :]).mean().item()


@pytest.mark.parametrize(
    ("loss", "flip", "length"),
    [
        ("hinge", 0, 1.43396),
        ("hinge", 0.1, 0.96817),
        ("logistic", 0, 2),
        ("logistic", 0.1, 1.12669),
    ],
)
def test_the_best_linear_classifiers_of_the_mixture(loss, flip, length):
    _, theta = searched(kind="mixture", d=4, loss=loss, flip=flip)
    assert_near(theta, np.full(4, length / 2), 0.02)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_omitted_gaussian_coordinates_leave_the_others_as_they_are(loss, noise):
    _, theta = searched(d=4, m=3, loss=loss, noise=noise)
    assert_near(theta, np.full(3, 0.5), 0.02)


@pytest.mark.parametrize("score", ["cross_entropy", "zero_one"])
def test_a_linear_softmax_reaches_the_bayes_risk_of_three_classes(score):
    job, theta = searched(kind="mixture", classes=3, d=3, loss="cross_entropy", score=score)
    assert 0 <= fresh_excess(job, theta) < 1e-5


def test_each_output_of_the_square_loss_is_its_own_regression():
    job, theta = searched(kind="mixture", classes=3, d=3)
    x, truth = reference_sample(job.data.population(CPU), best_features.REFERENCE_ROWS)
    assert_near(theta, np.linalg.lstsq(x[0].numpy(), truth[0].T.numpy())[0].ravel(), 1e-10)


@pytest.mark.parametrize("score", ["logistic", "hinge", "zero_one"])
def test_a_class_that_separates_the_rows_still_does_well_on_new_ones(score):
    job, theta = searched(labels="sign", d=10, loss="logistic", score=score)
    assert 0 <= fresh_excess(job, theta) < 0.003


def test_rounding_a_kink_costs_little():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(2000), rng.standard_normal((2000, 2))]
    y = np.exp(x[:, 1])
    least = -linprog(-y, A_eq=x.T, b_eq=np.zeros(3), bounds=(-1, 1)).fun
    theta = fit_reference(torch.tensor(x), torch.tensor(y[None]), [3], Absolute(), Additive(0))
    assert np.abs(x @ theta[0, 0].numpy() - y).sum() == pytest.approx(least, rel=1e-4)


def test_the_zero_one_fit_does_not_settle_for_its_surrogate():
    """Wrong labels far to the right drag a logistic boundary away from x = 0.5."""
    x = torch.tensor(norm.ppf((np.arange(4096) + 0.5) / 4096))
    truth = torch.where((x > 0.5) & (x < 1.7), 0.9, -0.9).double()
    lifted = torch.stack([torch.ones_like(x), x], 1)
    intercept, slope = fit_reference(lifted, truth[None], [2], ZeroOne(), Categorical())[0, 0]
    assert slope > 0
    assert -intercept / slope == pytest.approx(0.5, abs=0.02)


def test_only_fixed_classes_without_moments_search():
    assert cell(n=1, d=3).search is None
    assert cell(n=1, d=3, model="random_features", loss="absolute").search is None
    assert cell(n=1, d=3, model="polynomial", loss="absolute", link="tanh").search


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_a_reference_depends_on_its_own_class_alone(monkeypatch, loss):
    monkeypatch.setattr(best_features, "REFERENCE_ROWS", 256)
    monkeypatch.setattr(best_features, "ROWS_PER_SEED", 256)
    given = {"kind": "mixture", "model": "random_features", "loss": loss, "lam": 0.1, "n_test": 500}
    cells = grid(**given, n=20, d=3, m=[2, 6, 9, 20])
    together = run(cells, [0, 1])
    assert (together["best_method"] == Method.upper_bound).all()
    for job, each in enumerate(cells):
        own = {"approximation": together["approximation"][1:, job : job + 1]}
        assert_same_rows(own, run([each], [1]), ["approximation"], rtol=1e-6)
