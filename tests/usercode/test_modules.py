"""The user's torch modules, against a plain loop."""

import numpy as np
import pytest
import torch
from torch import nn

from core.jobs import assert_same_rows, cell, on_rows, run, solve
from risksweep_orchestrator.usercode.references import from_object
from risksweep_workers.columns import Method, Status
from risksweep_workers.custom import passes
from risksweep_workers.predictor import Predictor
from risksweep_workers.streams import Purpose, stream
from risksweep_workers.trial import Trial

DATA = {"n": 24, "d": 3, "link": "tanh", "noise": 0.1, "n_test": 200}
X = np.random.default_rng(0).standard_normal((9, 3))


def layers(d, m, outputs, *middle):
    return nn.Sequential(nn.Linear(d, m), *middle, nn.Tanh(), nn.Linear(m, outputs))


def plain(d, m, outputs):
    return layers(d, m, outputs)


def normed(d, m, outputs):
    return layers(d, m, outputs, nn.BatchNorm1d(m))


def averaged(d, m, outputs):
    return layers(d, m, outputs, nn.BatchNorm1d(m, momentum=None))


def dropping(d, m, outputs):
    return layers(d, m, outputs, nn.Dropout(0.3))


def tied_and_frozen(d, m, outputs):
    first, second = nn.Linear(m, m), nn.Linear(m, m)
    second.weight = first.weight
    net = layers(d, m, outputs, first, nn.Tanh(), second)
    net[0].requires_grad_(False)
    return net


def convolved(d, m, outputs):
    middle = nn.Unflatten(1, (1, m)), nn.Conv1d(1, 2, 1), nn.Flatten(), nn.Linear(2 * m, m)
    return layers(d, m, outputs, *middle, nn.ReLU(inplace=True), nn.LayerNorm(m))


class Odd(nn.Module):
    """It branches on its input, overwrites it, masks with −inf and holds a bare random tensor."""

    def __init__(self, d, m, outputs):
        super().__init__()
        self.mix, self.layer, self.unused = torch.randn(d), nn.Linear(d, outputs), nn.Linear(1, 1)
        self.register_buffer("mask", torch.tensor([0.0] * (d - 1) + [-torch.inf]))
        self.register_buffer("order", torch.randperm(d))

    def forward(self, x):
        if x.isnan().any():
            raise ValueError
        return self.layer((x.mul_(self.mix)[:, self.order] + self.mask).softmax(1)).squeeze()


def job(factory, **settings):
    code = from_object(factory, "<net>", "model")
    return cell(**DATA | {"model": "custom", "model_code": code, "m": 4} | settings)


def in_a_loop(factory, each, seed, x, y):
    with torch.random.fork_rng():
        torch.manual_seed(stream(seed, Purpose.INITIAL_WEIGHTS).integers(2**32))
        net = factory(3, 4, each.data.outputs).double()
    weights = [weight for weight in net.parameters() if weight.requires_grad]
    optimiser = torch.optim.SGD(weights, lr=0.1, momentum=0.5)
    for step in range(each.settings["steps"]):
        rows = np.arange(8 * step, 8 * step + 8) % len(x)
        scores = net(torch.tensor(x[rows])).view(8, -1)
        risk = (scores - torch.tensor(y[rows]).view(8, -1)).square().sum(1).mean() / 2
        optimiser.zero_grad()
        (risk + each.lam / 2 * sum(weight.square().sum() for weight in weights)).backward()
        optimiser.step()
    return net.eval(), weights


@pytest.mark.parametrize(
    ("factory", "stacks"),
    [(plain, True), (normed, True), (averaged, False), (tied_and_frozen, True), (Odd, False)],
)
def test_every_checkpoint_equals_a_plain_loop(factory, stacks):
    solver = {"solver": "sgd", "sampling": "cyclic", "batch": 8, "lr": 0.1, "momentum": 0.5}
    cells = [job(factory, **solver, steps=steps, lam=lam) for steps in (2, 7) for lam in (0, 0.1)]
    assert cells[0].model.survey.habits.stacks == stacks
    table = run(cells, [0, 1, 2], decompose=False)
    for place, each in enumerate(cells):
        fitted = Predictor(each, 2)
        net, weights = in_a_loop(factory, each, 2, fitted.x, fitted.y)
        with torch.no_grad():
            np.testing.assert_allclose(fitted(X), net(torch.tensor(X)).ravel(), rtol=1e-9)
            missed = net(torch.tensor(fitted.x)).ravel().numpy() - fitted.y
            norm = torch.cat([weight.ravel() for weight in weights]).norm()
        assert table["train_risk"][2, place] == pytest.approx(np.mean(missed**2) / 2, rel=1e-9)
        assert table["norm"][2, place] == pytest.approx(float(norm), rel=1e-9)
        assert each.derived()["n_params"] == sum(weight.numel() for weight in weights)


def test_three_classes_equal_a_plain_loop():
    data = {"kind": "mixture", "classes": 3, "n": 24, "d": 3, "m": 4, "model": "custom"}
    solver = {"solver": "sgd", "sampling": "cyclic", "batch": 8, "lr": 0.1, "momentum": 0.5}
    each = cell(**data, **solver, steps=5, model_code=from_object(plain, "<net>", "model"))
    fitted = Predictor(each, 1)
    net, _ = in_a_loop(plain, each, 1, fitted.x, fitted.y)
    np.testing.assert_allclose(fitted(X), net(torch.tensor(X)).detach(), rtol=1e-9)
    risks = run([each], [0, 1, 2], decompose=False)["risk"]
    np.testing.assert_allclose(run([each], [1], decompose=False)["risk"], risks[1:2], rtol=1e-9)


@pytest.mark.parametrize("flat", [False, True])
def test_scores_of_either_shape_give_the_weight_2(monkeypatch, flat):
    def line(d):
        return nn.Sequential(nn.Linear(d, 1, bias=False), nn.Flatten(0) if flat else nn.Identity())

    settings = {"model": "custom", "model_code": from_object(line, "<line>", "model")}
    cells = on_rows(monkeypatch, [[1], [2], [3]], [2, 4, 6], **settings, solver="lbfgs")
    monkeypatch.setattr(type(cells[0].data), "shortage", lambda self, n, _: n > 3)
    np.testing.assert_allclose(solve(cells, range(3))[0][..., -1], 2)


@pytest.mark.parametrize("factory", [plain, normed, dropping])
def test_a_job_ignores_its_neighbours_and_the_global_generators(factory):
    solver = {"solver": "adam", "batch": 6, "steps": 6}
    cells = [job(factory, **solver, lr=lr, n=n) for lr in (0.05, 0.01) for n in (24, 12)]
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    together = run(cells, [5, 4, 3], decompose=False)
    assert torch.equal(torch.get_rng_state(), state[0])
    assert (np.random.get_state()[1] == state[1]).all()
    torch.rand(3)
    alone = run(cells[3:], [4], decompose=False)
    assert_same_rows(alone, {name: values[1:2, 3:] for name, values in together.items()}, atol=1e-9)
    assert len(np.unique(together["risk"])) == 12


def test_dropout_acts_in_training_alone_with_a_new_mask_each_step():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(400))

        def forward(self, x):
            return nn.functional.dropout(self.weight, 0.5, self.training).sum() + 0 * x[:, 0]

    def falling(score, y):
        return -score

    loss = {"loss": "custom", "loss_code": from_object(falling, "<falling>", "loss")}
    each = job(Counter, **loss, solver="gd", lr=0.5, steps=40)
    # Each weight counts the steps in which it was kept.
    kept = solve([each], [0, 1])[0][:, 0, -400:]
    assert kept.mean() == pytest.approx(20, abs=0.5)
    assert kept.var() == pytest.approx(10, abs=2)
    assert abs(np.corrcoef(kept)[0, 1]) < 0.2
    np.testing.assert_allclose(Predictor(each, 0)(X), kept[0].sum())


@pytest.mark.parametrize(
    "solver", [{"solver": "lbfgs"}, {"solver": "newton"}, {"solver": "flow", "time": 60}]
)
def test_a_linear_module_reaches_the_ridge_solution(solver):
    ridge = run([cell(**DATA, lam=0.1, closed_form=False)], range(3), decompose=False)
    each = job(lambda d: nn.Linear(d, 1, bias=False), lam=0.1, **solver)
    found = run([each], range(3), decompose=False)
    assert_same_rows(found, ridge, ["risk", "train_risk", "norm"], rtol=1e-4)


def test_the_best_in_class_is_a_close_bound_unless_the_seed_changes_the_class():
    steps = {"solver": "gd", "lr": 0.1, "steps": 1, "n_test": 2000}
    least = run([cell(**DATA | {"n_test": 2000}, closed_form=False)])["best_risk"]
    found = run([job(lambda d: nn.Linear(d, 1, bias=False), **steps)])
    assert found["best_method"] == Method.upper_bound
    np.testing.assert_allclose(found["best_risk"], least, rtol=0.01)
    found = run([job(tied_and_frozen, **steps)])
    assert found["best_method"] == Method.unknown
    assert np.isnan(found["approximation"])


def test_init_scale_leaves_the_state_alone():
    still = {"solver": "gd", "lr": 0.1, "steps": 0}
    first, scaled = (solve([job(normed, **still, init_scale=s)])[0][0, 0] for s in (None, 3))
    held = job(normed, **still).model.survey.untrained
    np.testing.assert_allclose(scaled, np.append(first[:held], 3 * first[held:]))


def test_a_module_that_needs_float32_is_measured_in_it_and_refused_float64():
    class Single(nn.Linear):
        def forward(self, x):
            return super().forward(x.float())

    steps = {"solver": "gd", "lr": 0.1, "steps": 5}
    found, expected = (
        run([job(make, **steps, dtype="float32")], decompose=False)
        for make in (lambda d: Single(d, 1), lambda d: nn.Linear(d, 1))
    )
    assert_same_rows(found, expected, ["risk", "train_risk"], rtol=1e-5)
    assert job(lambda d: Single(d, 1), **steps).refusal().key == "dtype"


def test_a_stack_runs_the_module_once_a_step_on_the_jobs_device(monkeypatch):
    cells = [job(normed, solver="gd", lr=lr, steps=5, inputs="uniform") for lr in (0.1, 0.2)]
    trial, calls = Trial(cells, range(8), torch.device("meta")), []
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: calls.append(x.device.type) or x.tanh())
    assert cells[0].solver.solve(trial, cells).theta.is_meta
    assert calls == ["meta"] * (1 + 5)  # the first is for the objective at the start


@pytest.mark.parametrize("factory", [plain, normed, tied_and_frozen, convolved])
def test_a_recorded_pass_equals_the_module_and_stands_in_for_it(monkeypatch, factory):
    def fitted(steps):
        cells = [job(factory, solver="sgd", batch=8, lr=lr, steps=steps) for lr in (0.05, 0.1)]
        return solve(cells, [0, 1])[0]

    expected, calls = fitted(20), []
    monkeypatch.setattr(passes, "RECORDED_AFTER", 3)
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: calls.append(self) or x.tanh())
    np.testing.assert_allclose(fitted(20), expected, rtol=1e-10, atol=1e-14)
    calls.clear()
    fitted(0)
    for_none = len(calls)
    fitted(40)
    assert len(calls) == 2 * for_none  # the record outlasts its stack, so no step called the module


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.calls += self.training
        return x * (1 + (self.calls > 4))


class Counted(Annealed):
    def __init__(self):
        nn.Module.__init__(self)
        self.calls = 0


class Centred(nn.Module):
    mean = None

    def forward(self, x):
        if self.training:
            self.mean = x.detach().mean() if self.mean is None else self.mean.lerp(x.mean(), 1e-9)
        return x


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return x + self.training * self.rng.random()


class MaxNorm(nn.Linear):
    def forward(self, x):
        self.weight.data = self.weight.data.renorm(2, 0, 5)
        return super().forward(x)


class Logged(nn.Module):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def forward(self, x):
        self.last, self.rows = x, len(x)
        self.sizes.append(len(x))
        return x


def hooked():
    layer = nn.Linear(4, 4)
    layer.weight.register_hook(torch.tril)
    return layer


@pytest.mark.parametrize(
    ("middle", "problem"),
    [
        (Counted, "keeps self.calls from one call to the next"),
        (Centred, "keeps self.mean from one call to the next"),
        (Noisy, "keeps something from one call to the next"),
        (lambda: MaxNorm(4, 4), "changes a trained parameter"),
        (hooked, "has a hook on a parameter"),
    ],
)
def test_what_runs_would_share_or_lose_is_refused(middle, problem):
    each = job(lambda d, m, outputs: layers(d, m, outputs, middle()), solver="gd", lr=0.1, steps=1)
    assert problem in str(each.refusal())


@pytest.mark.parametrize("middle", [Annealed, Logged])
def test_a_counter_in_a_buffer_or_a_log_equals_a_plain_loop(monkeypatch, middle):
    def factory(d, m, outputs):
        return layers(d, m, outputs, middle())

    monkeypatch.setattr(passes, "RECORDED_AFTER", 3)
    each = job(factory, solver="sgd", sampling="cyclic", batch=8, lr=0.1, momentum=0.5, steps=9)
    fitted = Predictor(each, 2)
    _, weights = in_a_loop(factory, each, 2, fitted.x, fitted.y)
    expected = torch.cat([weight.detach().ravel() for weight in weights])
    np.testing.assert_allclose(solve([each], range(3))[0][2, 0, -len(expected) :], expected, 1e-9)


def test_a_diverged_run_spares_its_neighbours():
    cells = [job(dropping, solver="gd", steps=60, lr=lr, dtype="float32") for lr in (0.1, 1e4)]
    assert run(cells, decompose=False)["status"].tolist() == [[Status.ok, Status.diverged]]
