"""The best two-layer network: known infima, and the bound from a search."""

import numpy as np
import pytest

from core import twins
from core.jobs import ACTIVATIONS, PLAIN_NETWORK, assert_mean, cell, grid, run, search
from risksweep_workers.columns import Method, Status
from risksweep_workers.models.networks import model
from risksweep_workers.models.networks.gaussian import GaussianSearch

DATA = {"spectrum": 1.0, "weights": "decaying", "signal": -1.5}


def network(**given):
    return cell(**{"model": "two_layer", "solver": "gd", "lr": 0.1, "steps": 0, "n": 5} | given)


def best(job):
    return search(job)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({**PLAIN_NETWORK, "m": 1}, 1.5**2 / 4),
        ({**PLAIN_NETWORK, "m": 2}, 0),
        ({"m": 5}, 0),
        # These two are limits: a ReLU that is always active, and an erf that is nearly linear.
        ({"m": 1}, 0),
        ({"m": 2, "activation": "erf"}, 0),
        *(({"m": m, "activation": name, "link": name}, 0) for name in ACTIVATIONS for m in (1, 3)),
        # Without biases the odd part of a ReLU network is linear, and an erf network is odd.
        ({**PLAIN_NETWORK, "m": 9, "link": "he3"}, 1.5**2 * 6 / 2),
        ({**PLAIN_NETWORK, "m": 1, "link": "sin"}, 1.5**2 * (1 - np.e**-2 - 1 / np.e) / 4),
        ({"m": 4, "bias": False, "link": "he2", "activation": "erf"}, 1.5**2 * 2 / 2),
    ],
)
def test_known_infima_are_exact_and_attained(settings, expected):
    job = network(**settings, d=3, signal=-1.5)
    found = best(job)
    assert found.method == Method.exact
    assert found.excess == pytest.approx(expected, abs=1e-14)
    assert job.search.seconds() == 0
    assert run([job])["approximation"].item() == found.excess

    job = network(**settings, **DATA, d=1 if job.model.bias else 2)
    assert twins.excess(job, 0, best(job).theta) == pytest.approx(best(job).excess, abs=1e-13)


@pytest.mark.parametrize(
    "settings",
    [
        {**PLAIN_NETWORK, "m": 1},
        {**PLAIN_NETWORK, "m": 1, "link": "tanh"},
        {"m": 3, "bias": False, "link": "sin"},
        {**PLAIN_NETWORK, "m": 2, "link": "he2", "activation": "erf"},
    ],
)
def test_the_search_finds_a_known_infimum_and_nothing_lower(monkeypatch, settings):
    job = network(**settings, **DATA, d=3)
    known = best(job).excess
    monkeypatch.setattr(GaussianSearch, "_known", lambda _: None)
    monkeypatch.setattr(model, "bayes_network", lambda *_: None)
    assert known - 1e-10 <= job.search.run().excess <= known + 1e-5


@pytest.mark.parametrize(
    "settings",
    [
        {"d": 1, "m": 8, "link": "he3"},
        {"d": 1, "m": 16, "link": "tanh"},
        {"d": 1, "m": 8, "link": "relu", "activation": "tanh"},
        {"d": 1, "m": 5, "link": "he2", "activation": "erf", "intercept": False},
        {"d": 1, "m": 2, "link": "tanh", "activation": "erf"},
        {"d": 1, "m": 1, "intercept": False},
        {"d": 1, "m": 4, "link": "he2", "bias": False},
        {"d": 2, "m": 10, "link": "he2", "bias": False},
        {"d": 2, "m": 6, "link": "he2", **PLAIN_NETWORK},
        {"d": 2, "m": 4, "link": "he3", **PLAIN_NETWORK, "activation": "erf"},
    ],
)
def test_a_bound_is_the_true_excess_of_the_network_returned(settings):
    job = network(**settings, **DATA)
    found = best(job)
    assert found.method == Method.upper_bound
    assert len(found.theta) == job.size
    assert found.excess == pytest.approx(twins.excess(job, 0, found.theta), rel=1e-4, abs=1e-12)


def test_a_bound_found_on_the_axis_holds_in_every_dimension():
    job = network(**DATA, d=7, m=3, link="sin")
    x = twins.inputs(job, 0, 200_000)
    assert_mean(twins.excess_losses(job, 0, best(job).theta, x), best(job).excess)


@pytest.mark.parametrize(
    "settings", [{"link": "sin"}, {"link": "relu", "activation": "tanh", "intercept": False}]
)
def test_the_bound_never_rises_with_the_width(settings):
    bounds = [best(network(**settings, d=3, m=m)).excess for m in (1, 3, 4, 6, 7, 9, 10, 11)]
    assert (np.diff(bounds) <= 0).all()
    assert bounds[-1] < bounds[0] / 100


@pytest.mark.parametrize("signal", [1e-3, -1e100])
def test_the_bound_scales_with_the_square_of_the_target(signal):
    unit, scaled = (best(network(d=2, m=6, link="he3", signal=s)) for s in (1.0, signal))
    assert scaled.excess / signal**2 == pytest.approx(unit.excess, rel=1e-12)


@pytest.mark.parametrize(
    "settings",
    [
        {"m": 1, "link": "tanh"},
        {"m": 3, "link": "he2"},
        {"m": 2, "link": "sin", "activation": "tanh"},
        {"m": 3, "link": "relu", "activation": "erf"},
        {"m": 4, "link": "he2", **PLAIN_NETWORK},
        {"m": 7, "link": "he2", "bias": False},
    ],
)
def test_no_well_trained_network_beats_the_bound(settings):
    training = {"solver": "sgd", "sampling": "one_pass", "batch": 32, "n": 64_000, "lr": 0.05}
    table = run(grid(**{"model": "two_layer"} | settings, **training, d=3), range(6))
    assert (table["status"] == Status.ok).all()
    assert (table["estimation"] > -4 * table["estimation_se"]).all()
