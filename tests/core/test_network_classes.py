"""The best network for any distribution and score: known infima, bounds, and frozen layers."""

import numpy as np
import pytest
import torch

from core import twins
from core.jobs import PLAIN_NETWORK, cell, grid, run, search
from risksweep_workers.columns import Method, Status
from risksweep_workers.distributions.base import Measure
from risksweep_workers.models.multistart.objectives import Blurred
from risksweep_workers.models.networks import search as searching
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial

CPU = torch.device("cpu")
SIGNS = {"labels": "sign", "flip": 0.1, "loss": "logistic"}
CLOUDS = {"kind": "mixture", "loss": "cross_entropy"}
CURVED = {"inputs": "uniform", "link": "he2"}


def network(**given):
    usual = {"model": "two_layer", "solver": "gd", "lr": 0.1, "steps": 0, "n": 5, "d": 3}
    return cell(**usual | given)


def measured(job, theta, rows=20_000):
    """The scores of θ on fresh rows, and its excess risk there."""
    trial = Trial([job], [0], CPU)
    x = trial.population.inputs(Streams([9], Purpose.TEST, CPU), rows)
    scores = trial.family.predictor(torch.as_tensor(theta)[None, None])(x)[:, 0]
    excess = trial.population.pointwise(Measure(job.score), scores, trial.population.truth(x))
    return scores.numpy(), float(excess.mean())


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(searching, "STEPS", 100)
    monkeypatch.setattr(searching, "EVALUATIONS", 10)


@pytest.mark.parametrize(
    "settings",
    [
        {"m": 4, "target": "two_layer", "inputs": "uniform"},
        {"m": 5, "target": "two_layer", "inputs": "sphere", **PLAIN_NETWORK},
        {"m": 4, "target": "two_layer", "noise": 0.5, "noise_law": "laplace", "loss": "absolute"},
        {"m": 4, "target": "two_layer", "model": "mlp", "depth": 3, "parametrisation": "ntk"},
        {"m": 1, "link": "erf", "activation": "erf", "model": "mlp", "depth": 4},
        {"m": 2, "inputs": "sphere", "noise": 0.3, "loss": "huber", **PLAIN_NETWORK},
        {"m": 1, "inputs": "uniform", "signal": -2.0, **PLAIN_NETWORK},
        {"m": 1, "inputs": "uniform", "weights": "random"},
        {"m": 1, "spectrum": 1.0, "parametrisation": "mean_field"},
        {"m": 1, "activation": "tanh", "bias": False, "model": "mlp"},
        {"m": 1, "target": "constant", "bias": False},
        {"m": 1, "target": "constant", "intercept": False, "activation": "erf", "model": "mlp"},
        {"m": 1, "target": "constant", "noise": 1.0, **SIGNS},
        {"m": 1, "link": "sin", "signal": 0.0, **PLAIN_NETWORK},
        {"m": 1, "link": "tanh", "signal": -1.0, **SIGNS, "score": "zero_one", **PLAIN_NETWORK},
        {
            "m": 4,
            "target": "two_layer",
            "link": "erf",
            "activation": "erf",
            **SIGNS,
            "score": "zero_one",
        },
        {"m": 1, "link": "relu", "noise": 1.0, "activation": "erf", **SIGNS, "score": "zero_one"},
        {"m": 2, "link": "tanh", "inputs": "uniform", **SIGNS},
        {"m": 1, "activation": "tanh", **SIGNS, "score": "square"},
        {"m": 2, "labels": "sign", "loss": "logistic", **PLAIN_NETWORK},
        {"m": 2, **CLOUDS, **PLAIN_NETWORK},
        {"m": 2, **CLOUDS, "flip": 0.2, "score": "hinge"},
        {"m": 3, **CLOUDS, "classes": 4, "activation": "tanh"},
        {"m": 2, **CLOUDS, "classes": 3, "flip": 0.2, "score": "zero_one"},
    ],
)
def test_a_class_that_holds_a_bayes_predictor_has_no_approximation_error(settings):
    job = network(**settings)
    found = search(job)
    assert (found.method, found.excess, job.search.seconds()) == (Method.exact, 0, 0)
    assert abs(measured(job, found.theta, 2000)[1]) < 1e-12


@pytest.mark.parametrize(
    "settings",
    [
        {"m": 3, "target": "two_layer"},
        {"m": 4, "target": "two_layer", "inputs": "uniform", "bias": False},
        {"m": 1, "inputs": "sphere", "intercept": False},
        {"m": 1, "target": "constant", "inputs": "sphere", **PLAIN_NETWORK},
        {"m": 1, "link": "sin", **SIGNS, "score": "zero_one"},
        {"m": 1, "noise": 0.5, **SIGNS},
        {"m": 1, **CLOUDS, "flip": 0.2},
    ],
)
def test_a_class_that_just_misses_one_gets_a_bound(brief, settings):
    job = network(**settings)
    found = job.search.run()
    assert found.method == Method.upper_bound
    assert measured(job, found.theta)[1] > 1e-4


def test_the_sampled_search_finds_the_known_infimum_of_one_relu():
    """On the sphere as for Gaussians, half of a linear target's power is out of reach."""
    job = network(m=1, inputs="sphere", **PLAIN_NETWORK)
    assert measured(job, search(job).theta, 200_000)[1] == pytest.approx(1 / 4, rel=0.01)


@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_a_narrow_student_of_a_gaussian_teacher_is_searched_on_its_exact_risk(activation):
    job = network(m=2, target="two_layer", spectrum=1.0, activation=activation, bias=False)
    found = search(job)
    assert found.excess == pytest.approx(measured(job, found.theta, 200_000)[1], rel=0.03)


@pytest.mark.parametrize(
    "settings", [CURVED | {"model": "mlp"}, {"link": "he2", **SIGNS, "score": "zero_one"}]
)
def test_the_bound_never_rises_with_the_width(brief, settings):
    jobs = [network(**settings, m=m) for m in (1, 2, 3, 5)]
    bounds = [measured(job, job.search.run().theta)[1] for job in jobs]
    assert (np.diff(bounds) <= 1e-12).all()
    assert bounds[-1] < bounds[0] / 10


def test_a_deeper_class_is_bounded_no_worse_than_a_shallow_one(brief):
    jobs = [network(m=3, link="sin", model="mlp", depth=depth) for depth in (1, 3)]
    shallow, deep = (measured(job, job.search.run().theta)[1] for job in jobs)
    assert deep <= shallow * (1 + 1e-9)


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_the_search_is_blind_to_scale_parametrisation_and_rates(brief, loss):
    def best(scale, **settings):
        job = network(**CURVED, **settings, model="mlp", m=2, loss=loss, signal=scale, noise=scale)
        return measured(job, job.search.run().theta, 100)[0] / scale

    plain = best(1.0)
    np.testing.assert_allclose(best(1e-3, parametrisation="ntk", lr_inner=3.0), plain, 1e-9)
    np.testing.assert_allclose(best(1e20, parametrisation="mean_field"), plain, 1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"m": 2, "target": "two_layer", "noise": 0.3, "loss": "huber"},
        {"m": 3, "target": "lipschitz", "model": "mlp", "activation": "tanh"},
        {"m": 2, **CLOUDS, "classes": 3, "flip": 0.1},
        {"m": 2, "link": "he2", **SIGNS, "score": "zero_one"},
        {"m": 4, "link": "he2", "lr_outer": 0.0},
        {"m": 4, "link": "sin", "model": "mlp", "lr_inner": 0.0, "signal": 3.0},
        {"m": 4, **CLOUDS, "classes": 3, "lr_inner": 0.0, "parametrisation": "ntk"},
    ],
)
def test_no_well_trained_network_beats_the_bound(settings):
    training = {"solver": "sgd", "sampling": "one_pass", "batch": 32, "n": 32_000, "lr": 0.1}
    table = run(grid(**{"model": "two_layer"} | settings, **training, d=3), range(3))
    assert (table["status"] == Status.ok).all()
    assert (table["best_method"] == Method.upper_bound).all()
    assert not table["best_beaten"].any()


@pytest.mark.parametrize("parametrisation", ["standard", "mean_field"])
def test_frozen_inner_weights_make_the_class_that_of_their_features(parametrisation):
    job = network(d=2, m=3, link="relu", bias=False, lr_inner=0.0, parametrisation=parametrisation)
    table = run([job], range(3))
    assert (table["best_method"] == Method.exact).all()
    for seed, theta in enumerate(Trial([job], range(3), CPU).family.start(job.size).numpy()):
        x, weight = twins.quadrature(job, seed, theta)
        root = np.sqrt(weight)
        design, target = (
            root[:, None] * twins.design(job, seed, x, theta),
            root * twins.target(job, x),
        )
        residual = design @ twins.by_svd(design, target) - target
        assert table["approximation"][seed, 0] == pytest.approx(residual @ residual / 2, rel=1e-8)


@pytest.mark.parametrize("frozen", ["lr_inner", "lr_hidden", "lr_outer"])
def test_the_best_network_keeps_its_seeds_frozen_layer(brief, frozen):
    job = network(**CURVED, model="mlp", m=3, parametrisation="ntk", **{frozen: 0.0})
    family = Trial([job], [0, 1], CPU).family
    best, held = family.best([job.model], job.score).theta[:, 0], family.rates() == 0
    assert job.search is None
    assert torch.equal(best[:, held], family.start(job.size)[:, held])


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "mlp", "m": 2, "score": "zero_one"},
        {"m": 2, "lr_outer": 0.0},
        {"m": 2, "lr_inner": 0.0, "parametrisation": "mean_field"},
        {"model": "glm", "features": "random_features", "m": 2},
    ],
)
def test_no_search_makes_a_tensor_on_the_default_device(brief, settings):
    job = network(**settings, link="he2", **SIGNS, n_test=100)
    with torch.device("meta"):
        if job.search:
            assert np.isfinite(job.search.run().theta).all()
        else:
            assert run([job])["status"] == Status.ok


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_blurred_error_has_the_gradient_of_its_value(outputs):
    score, y = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (2, outputs, 9)))
    (expected,) = torch.autograd.grad(Blurred(0.3).value(score.requires_grad_(), y).sum(), score)
    np.testing.assert_allclose(Blurred(0.3).gradient(score.detach(), y), expected, 1e-10)


def test_a_huge_class_has_a_bounded_search():
    for settings in ({"target": "lipschitz"}, {"link": "he2", "bias": False}):
        assert network(**settings, d=1000, m=10**5, model="mlp", depth=4).search.seconds() < 20
