"""output(⟨θ,φ⟩): its gradient, what it takes from its features, and its best predictor."""

import numpy as np
import pytest
import torch
from scipy import optimize

from core.jobs import assert_same_rows, cell, grid, run, search, solve
from risksweep_workers.columns import Method, Status
from risksweep_workers.trial import Trial
from support import spec, sweep

GLM = {"model": "glm", "solver": "gd", "lr": 0.1, "steps": 5, "n": 20, "d": 3}
UNITS = {"features": "random_features", "m": 6}


@pytest.mark.parametrize("output", ["identity", "tanh", "erf", "relu", "sigmoid"])
@pytest.mark.parametrize(
    "settings",
    [
        {"link": "sin", "inputs": "uniform"},
        {"kind": "mixture", "classes": 3, "loss": "cross_entropy", **UNITS},
    ],
)
def test_predictions_and_gradients_are_those_of_autograd(output, settings):
    job = cell(**GLM, **settings, output=output)
    trial = Trial([job], [0], torch.device("cpu"))
    theta = torch.from_numpy(np.random.default_rng(0).standard_normal((1, job.size)))
    gradient = torch.empty_like(theta)
    trial.family.gradient(theta, job.loss, gradient)(trial.lifted, trial.y)

    weights = theta.view(-1, job.data.outputs).clone().requires_grad_()
    scores = getattr(torch, output, torch.clone)(trial.lifted[0] @ weights).T
    job.loss.value(scores, trial.y[0]).sum().backward()
    predicted = trial.family.predict(trial.lifted, theta[None])[0, 0]
    np.testing.assert_allclose(predicted, scores.detach(), 1e-12)
    np.testing.assert_allclose(gradient[0], weights.grad.flatten(), 1e-11, 1e-14)


@pytest.mark.parametrize("solver", [{}, {"solver": "gd", "steps": 4}])
@pytest.mark.parametrize(
    ("features", "settings"),
    [
        ("linear", {"m": 2, "loss": "huber"}),
        ("random_features", {"m": [3, 6], "normalise": True}),
        ("polynomial", {"m": [2, 5], "inputs": "uniform", "penalty": "smooth"}),
    ],
)
def test_with_the_identity_it_is_its_features(solver, features, settings):
    shared = {"n": 20, "d": 3, "link": "sin", "lam": 0.1, "n_test": 100, **settings, **solver}
    glm = run(grid(**shared, model="glm", output="identity", features=features), range(2))
    assert (glm["status"] == Status.ok).all()
    assert_same_rows(glm, run(grid(**shared, model=features), range(2)))


def test_a_relu_output_leaves_zero_and_learns_its_target():
    settings = GLM | {"link": "relu", "output": "relu", "n": 100, "lr": 1.0, "steps": [0, 200]}
    first, last = solve(grid(**settings))[0][0]
    assert not first.any()
    np.testing.assert_allclose(last, 3**-0.5, 1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        {"link": "tanh", "spectrum": 1.0},
        {"link": "erf", "output": "erf", "signal": -1.0, "inputs": "uniform", "loss": "absolute"},
        {"link": "relu", "output": "relu", "signal": 5.0, "inputs": "sphere", "intercept": True},
        {"link": "tanh", "features": "polynomial", "m": 7, "inputs": "uniform"},
        {"kind": "mixture", "score": "zero_one"},
    ],
)
def test_a_class_that_holds_the_target_is_exact(settings):
    job = cell(**GLM, **settings, closed_form=False, n_test=500)
    assert abs(run([job])["approximation"]) < 1e-14
    table = run([cell(**GLM, **settings, n_test=500)])
    assert table["best_method"] == Method.exact
    assert abs(table["approximation"]) < 1e-14


@pytest.mark.parametrize(
    "settings",
    [{"m": 2}, {"signal": 2.0}, {"inputs": "uniform", "intercept": False}, {"output": "erf"}],
)
def test_a_class_that_just_misses_the_target_gets_a_bound(settings):
    table = run([cell(**GLM, link="tanh", **settings)])
    assert table["best_method"] == Method.upper_bound
    assert table["approximation"] > 1e-5


def test_the_bound_is_near_the_infimum_found_by_quadrature():
    z, weight = np.polynomial.hermite_e.hermegauss(100)
    least = optimize.minimize_scalar(lambda t: weight @ (np.tanh(t * z) - np.sin(z)) ** 2, (0, 1))
    found = search(cell(**GLM, link="sin"))
    np.testing.assert_allclose(found.theta, least.x / 3**0.5, 0.03)


def test_a_relu_outputs_bound_scales_with_the_labels():
    unit, large = (search(cell(**GLM, link="he2", output="relu", signal=s)) for s in (1.0, 1e20))
    np.testing.assert_allclose(large.theta / 1e20, unit.theta, 1e-12)


def test_random_features_have_a_bound_for_each_seed_that_training_does_not_beat():
    training = {"solver": "sgd", "sampling": "one_pass", "batch": 16, "n": 16_000, "lr": 0.1}
    settings = {"model": "glm", "d": 3, "link": "sin", "normalise": True, **UNITS, **training}
    cells = grid(**settings | {"m": [2, 12]})
    fused = run(cells, range(2))
    assert not fused["best_beaten"].any()
    assert (np.diff(fused["approximation"]) < 0).all()
    assert fused["approximation"][0, 0] != pytest.approx(fused["approximation"][1, 0], rel=0.1)
    assert_same_rows(run(cells[:1], [1]), {name: v[1:, :1] for name, v in fused.items()})


def test_refusals_are_those_of_its_features_and_of_a_class_that_is_not_convex():
    assert cell(**GLM, m=4).impossibility().key == "m"
    assert cell(**GLM | {"d": 1}, features="spline", m=4).refusal().key == "features"
    assert cell(**GLM, penalty="smooth").refusal().key == "penalty"
    assert cell(**GLM, penalty="smooth", features="polynomial").refusal() is None
    assert cell(model="glm", n=5, d=2).refusal().key == "solver"


def test_a_spec_reaches_the_settings_of_its_features():
    glm = {"model": "glm", "features": ["linear", "polynomial"], "m": [2, 4], "solver": "lbfgs"}
    data = {"kind": "teacher", "target": "single_index"}
    document = spec(data=data, grid={"n": 20, "d": 3, "seeds": 1}, algorithms={"glm": glm})
    rows = sweep(document).results.sort_values(["features", "m"])
    assert list(rows.features) == ["linear", "polynomial", "polynomial"]
    assert list(rows.n_params) == [2, 2, 4]
    assert list(rows.best_method) == ["upper_bound", "upper_bound", "exact"]
    assert rows.risk.iloc[-1] < 1e-12
