"""Networks against `torch.nn` and autograd, and what their parametrisations promise."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import stats

from core.jobs import ACTIVATIONS, assert_same_rows, cell, grid, run, solve
from risksweep_workers.columns import Status
from risksweep_workers.trial import Trial

PARAMETRISATIONS = ["standard", "ntk", "mean_field"]
DATA = {"d": 3, "n": 12, "link": "sin", "noise": 0.1}
CLASSES = {"d": 3, "n": 12, "kind": "mixture", "classes": 3, "loss": "cross_entropy"}
TRAINING = {"model": "mlp", "solver": "gd", "lr": 0.1, "steps": 3}


def drawn(job, seeds=(0,)):
    return Trial([job], list(seeds), torch.device("cpu"))


def start(job, seeds=(0,)):
    return drawn(job, seeds).family.start(job.size).numpy()


class Twin(torch.nn.Module):
    """θ, loaded into `torch.nn.Linear` layers."""

    def __init__(self, job, theta):
        super().__init__()
        s, d, k = job.settings, job.data.d, job.data.outputs
        m, depth, kind = s["m"], s.get("depth", 1), s["parametrisation"]
        inner = [(d, m, s["bias"])] + [(m, m, s["bias"])] * (depth - 1)
        sizes = [*inner, (m, k, s["intercept"])]
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*a, dtype=torch.float64) for a in sizes)
        self.scales = [1 if kind == "standard" else fan_in**-0.5 for fan_in, _, _ in sizes]
        if kind == "mean_field":
            self.scales[-1] = 1 / m
        self.activation, rest = getattr(torch, s["activation"]), torch.as_tensor(theta)
        for view in self.in_order(lambda parameter: parameter.data):
            view.copy_(rest[: view.numel()].view(view.shape))
            rest = rest[view.numel() :]
        assert not len(rest)

    def in_order(self, take):
        first, *hidden, last = self.layers
        for layer in (last, *hidden, first):
            if layer.bias is not None:
                yield take(layer.bias)
            yield take(layer.weight) if layer is last else take(layer.weight).T

    def flat(self, take):
        return torch.cat([part.flatten() for part in self.in_order(take)]).numpy()

    def forward(self, x):
        for index, (layer, scale) in enumerate(zip(self.layers, self.scales, strict=True)):
            x = layer(scale * (self.activation(x) if index else x))
        return x.T


@pytest.mark.parametrize("parametrisation", PARAMETRISATIONS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("data", [DATA, CLASSES], ids=["one output", "three"])
def test_predictions_and_gradients_are_those_of_torch(parametrisation, activation, data):
    chosen = {"parametrisation": parametrisation, "activation": activation}
    shapes = [(1, 2), (1, 9), (2, 4), (3, 3)]
    for (depth, m), bias, intercept in product(shapes, [False, True], [False, True]):
        job = cell(**data, **TRAINING, **chosen, depth=depth, m=m, bias=bias, intercept=intercept)
        trial = drawn(job, [0, 1])
        theta = torch.from_numpy(np.random.default_rng(0).standard_normal((3, 2, job.size)))
        gradient = torch.empty_like(theta)
        trial.family.gradient(theta, job.loss, gradient)(trial.lifted[None], trial.y[None])
        predicted = trial.family.predict(trial.lifted, theta.transpose(0, 1))

        twin = Twin(job, theta[2, 1])
        scores = twin(trial.x[1])
        job.loss.value(scores, trial.y[1]).sum().backward()
        np.testing.assert_allclose(predicted[1, 2], scores.detach(), 1e-12, 1e-13)
        np.testing.assert_allclose(gradient[2, 1], twin.flat(lambda p: p.grad), 1e-11, 1e-12)
        assert job.model.n_params(job.shape) == sum(p.numel() for p in twin.parameters())


@pytest.mark.parametrize("parametrisation", PARAMETRISATIONS)
def test_each_layer_steps_at_its_own_rate(parametrisation):
    rates = {"lr_inner": 0.5, "lr_hidden": 2.0, "lr_outer": 0.25}
    job = cell(**CLASSES, **TRAINING, **rates, m=4, parametrisation=parametrisation)
    trial, twin = drawn(job), Twin(job, start(job)[0])
    wide = 4 if parametrisation == "mean_field" else 1
    for _ in range(3):
        twin.zero_grad()
        torch.nn.functional.cross_entropy(twin(trial.x[0]).T, trial.y[0].T).backward()
        for layer, rate in zip(twin.layers, rates.values(), strict=True):
            for p in layer.parameters():
                p.data -= 0.1 * rate * (1 if p is twin.layers[-1].bias else wide) * p.grad
    np.testing.assert_allclose(solve([job])[0][0, 0], twin.flat(lambda p: p.data), 1e-11, 1e-13)


@pytest.mark.parametrize("parametrisation", PARAMETRISATIONS)
def test_initial_weights_follow_their_law(parametrisation):
    job = cell(**CLASSES, **TRAINING, m=16, parametrisation=parametrisation)
    twins = [Twin(job, theta) for theta in start(job, range(60))]
    for index, name in product(range(3), ["weight", "bias"]):
        values = np.ravel([getattr(twin.layers[index], name).data for twin in twins])
        if parametrisation == "standard":
            bound = twins[0].layers[index].in_features ** -0.5
            assert stats.kstest(values, stats.uniform(-bound, 2 * bound).cdf).pvalue > 1e-3
        elif (index, name) == (2, "bias"):
            assert not values.any()
        else:
            assert stats.kstest(values, stats.norm.cdf).pvalue > 1e-3


def test_an_mlp_of_depth_one_is_a_two_layer_network():
    settings = DATA | TRAINING | {"m": 5, "bias": False}
    deep, shallow = cell(**settings, depth=1), cell(**settings | {"model": "two_layer"})
    assert_same_rows(run([deep], range(2)), run([shallow], range(2)), rtol=0, atol=0)


@pytest.mark.parametrize(("frozen", "layer"), [("lr_inner", 0), ("lr_hidden", 1), ("lr_outer", 2)])
@pytest.mark.parametrize("solver", [{"solver": "gd"}, {"solver": "adam", "batch": 4}])
def test_a_frozen_layer_stays_put_and_is_not_counted(frozen, layer, solver):
    job = cell(**DATA, **TRAINING | solver, m=4, activation="tanh", lam=0.1, **{frozen: 0.0})
    before, after = Twin(job, start(job)[0]), Twin(job, solve([job])[0][0, 0])
    for index, (old, new) in enumerate(zip(before.layers, after.layers, strict=True)):
        assert torch.equal(old.weight, new.weight) == (index == layer)
        assert torch.equal(old.bias, new.bias) == (index == layer)
    held = sum(p.numel() for p in before.layers[layer].parameters())
    assert job.derived()["n_params"] == job.size - held


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(("parametrisation", "exponent"), [("ntk", -0.5), ("mean_field", 0)])
def test_units_move_less_with_width_only_under_ntk(depth, parametrisation, exponent):
    def moved(m):
        settings = TRAINING | {"steps": 10, "depth": depth, "parametrisation": parametrisation}
        job = cell(**DATA, **settings, m=m, activation="tanh")
        inner = slice(-4 * m, None)
        change = solve([job], range(8))[0][:, 0, inner] - start(job, range(8))[:, inner]
        return np.sqrt(np.mean(change**2))

    assert np.log(moved(256) / moved(16)) / np.log(16) == pytest.approx(exponent, abs=0.15)


@pytest.mark.parametrize("parametrisation", ["ntk", "mean_field"])
def test_closed_form_risks_allow_for_the_scales(parametrisation):
    settings = DATA | TRAINING | {"depth": 1, "m": 6, "bias": False, "n_test": 50_000}
    exact, sampled = (
        run([cell(**settings, parametrisation=parametrisation, closed_form=c)], decompose=False)
        for c in (True, False)
    )
    assert exact["risk_se"] == 0
    assert abs(exact["risk"] - sampled["risk"]) < 4 * sampled["risk_se"]


@pytest.mark.parametrize(
    "settings",
    [
        CLASSES | {"m": 2, "parametrisation": "mean_field"},
        DATA | {"m": 3, "parametrisation": "ntk", "lr_hidden": 0.0},
        DATA | {"m": 3, "lr_inner": 0.0, "lr_hidden": 0.0},
    ],
)
def test_fused_jobs_equal_lone_ones(settings):
    axes = {"solver": "sgd", "batch": 4, "n": [6, 12], "lr": [0.02, 0.1], "steps": [2, 9]}
    cells = grid(**TRAINING | settings | axes, n_test=200)
    fused = run(cells, range(2))
    assert (fused["status"] == Status.ok).all()
    assert_same_rows(run([cells[5]], [1]), {name: v[1:, 5:6] for name, v in fused.items()})


def test_refusals():
    frozen = {"lr_inner": 0.0, "lr_outer": 0.0}
    assert cell(**DATA, **TRAINING, **frozen, m=2).refusal() is None
    assert cell(**DATA, **TRAINING, **frozen, m=2, depth=1).refusal().key == "lr_outer"
    assert cell(**DATA, **TRAINING, m=2, penalty="smooth").refusal().key == "penalty"
    assert cell(**DATA, model="mlp", m=2).refusal().key == "solver"
