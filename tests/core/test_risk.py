"""Population risks, and how each says that it is known."""

import numpy as np
import pytest

from core import twins
from core.jobs import LINKS, PLAIN_NETWORK, assert_mean, assert_same_rows, grid, run, solve
from risksweep_workers.columns import Method, Status
from risksweep_workers.models import random_features
from risksweep_workers.models.networks import model as networks
from risksweep_workers.streams import Purpose

TARGETS = [{}, *({"link": link} for link in LINKS)]
TRAINED = {"solver": "gd", "lr": 0.02, "steps": 20}
EXACT_MODELS = [
    {"m": 1},
    {"intercept": True},
    {"model": "random_features", "m": 7, "lam": 0.01},
    {"model": "random_features", "m": 4, "activation": "erf", "intercept": True, "normalise": True},
    {**PLAIN_NETWORK, **TRAINED, "m": 3},
    {**PLAIN_NETWORK, **TRAINED, "m": 3, "activation": "erf", "intercept": True},
]
SAMPLED_MODELS = [
    {"closed_form": False},
    {"model": "random_features", "m": 7, "activation": "tanh", "lam": 0.01},
    {"model": "random_features", "m": 7, "bias": True, "intercept": True, "normalise": True},
    {"model": "two_layer", "m": 3, **TRAINED},
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", EXACT_MODELS)
def test_closed_forms_equal_quadrature(target, model):
    data = {"d": 2, "spectrum": 1.0, "weights": "decaying", "signal": -1.5, "noise": 0.4}
    [job] = grid(**data, **target, **model, n=25)
    table = run([job], [3], decompose=False)
    expected = twins.excess(job, 3, solve([job], [3])[0][0, 0])
    assert (table["risk_method"].item(), table["risk_se"].item()) == (Method.exact, 0)
    assert table["excess"].item() == pytest.approx(expected, rel=1e-9)
    assert table["risk"].item() == pytest.approx(expected + 0.08, rel=1e-9)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", EXACT_MODELS)
def test_closed_forms_equal_the_loss_on_fresh_noisy_rows(target, model):
    data = {"d": 6, "spectrum": 0.7, "weights": "random", "signal": 0.8, "noise": 0.4}
    [job] = grid(**data, **target, **model, n=25)
    x = twins.inputs(job, 1000, 200_000)
    y = twins.target(job, x) + 0.4 * np.random.default_rng(0).standard_normal(len(x))
    losses = (twins.predict(job, 0, solve([job])[0][0, 0], x) - y) ** 2 / 2
    assert_mean(losses, run([job], decompose=False)["risk"].item())


@pytest.mark.parametrize("model", SAMPLED_MODELS)
@pytest.mark.parametrize("n_test", [2, 5000])
def test_a_sampled_risk_is_the_mean_over_the_test_inputs(model, n_test):
    [job] = grid(**model, d=3, link="sin", noise=0.4, n=25, n_test=n_test)
    table = run([job], [5], decompose=False)
    x = twins.inputs(job, 5, n_test, Purpose.TEST)
    losses = twins.excess_losses(job, 5, solve([job], [5])[0][0, 0], x)
    assert table["risk_method"].item() == Method.sampled
    assert table["risk"].item() == pytest.approx(losses.mean() + 0.08, rel=1e-11)
    assert table["risk_se"].item() == pytest.approx(losses.std(ddof=1) / n_test**0.5, rel=1e-9)


def test_standard_errors_are_calibrated_and_pairing_shrinks_them():
    shared = {"d": 4, "m": 2, "n": 200, "noise": 0.3, "link": "tanh", "n_test": 1500}
    shared |= {"solver": "gd", "steps": 3, "lr": 0.5}
    exact, sampled = (run(grid(**shared, closed_form=c), range(1000)) for c in (True, False))
    for name, se in [
        ("risk", "risk_se"),
        ("best_risk", "best_se"),
        ("erm_risk", "erm_se"),
        ("estimation", "estimation_se"),
    ]:
        z = (sampled[name] - exact[name]) / sampled[se]
        assert abs(z.mean()) < 0.15, name
        assert z.std() == pytest.approx(1, abs=0.08), name
    assert np.median(sampled["estimation_se"] / sampled["risk_se"]) < 0.5
    assert (sampled["best_method"] == Method.sampled).all()


@pytest.mark.parametrize("signal", [1e-50, 1e100])
def test_standard_errors_scale_with_the_labels_over_their_whole_range(signal):
    unit, scaled = (
        run(grid(d=4, m=2, n=9, signal=s, noise=s, closed_form=False, n_test=50))
        for s in (1.0, signal)
    )
    for name in ("risk", "risk_se", "best_se", "estimation_se"):
        assert scaled[name].item() / signal**2 == pytest.approx(unit[name].item(), rel=1e-10)


@pytest.mark.parametrize("link", ["tanh", "sin", "he3"])
def test_a_closed_form_that_cancels_to_noise_is_not_called_exact(link):
    """Least-norm weights on erf features at d = 1 reach 1e12, so θᵀKθ is all rounding error."""
    shared = {"model": "random_features", "activation": "erf", "d": 1, "link": link, "noise": 0.2}
    cells, seeds = grid(**shared, n=[10, 100], m=[1, 3, 5, 8, 40], n_test=200), range(6)
    table, theta = run(cells, seeds), solve(cells, seeds)[0]
    assert (table["risk_method"][:, 0] == Method.exact).all()
    assert (table["risk_method"][:, -1] == Method.sampled).all()
    for seed in seeds:
        for job, cell in enumerate(cells):
            fit = theta[seed, job, : cell.size]
            if table["risk_method"][seed, job] == Method.exact:
                expected, tolerance = twins.excess(cell, seed, fit), 2e-6
            else:
                x = twins.inputs(cell, seed, 200, Purpose.TEST)
                expected, tolerance = twins.excess_losses(cell, seed, fit, x).mean(), 0.01
            assert table["excess"][seed, job] == pytest.approx(expected, rel=tolerance)


def test_an_excess_at_the_level_of_rounding_is_exact():
    table = run(grid(model="random_features", d=1, n=30, m=20), range(10), decompose=False)
    assert (table["risk_method"] == Method.exact).all()
    assert np.abs(table["excess"]).max() < 1e-14


def test_features_too_wide_for_a_closed_form_are_sampled_whatever_their_neighbours(monkeypatch):
    cells = grid(model="random_features", d=5, n=30, m=[4, 6, 7, 12], noise=0.2, intercept=True)
    exact = run(cells)
    monkeypatch.setattr(random_features, "LARGEST_CLOSED_FORM", 6)
    table = run(cells)
    assert table["risk_method"].tolist() == [[Method.exact] * 2 + [Method.sampled] * 2]
    assert table["best_method"].tolist() == [[Method.exact] * 2 + [Method.upper_bound] * 2]
    assert (np.abs(table["risk"] - exact["risk"]) < 4 * table["risk_se"] + 1e-12).all()
    assert (table["best_risk"] > exact["best_risk"] - 4 * table["best_se"] - 1e-12).all()
    for job, cell in enumerate(cells):
        assert_same_rows(run([cell]), {name: table[name][:, [job]] for name in table})


@pytest.mark.parametrize(("m", "method"), [(3, Method.exact), (4, Method.sampled)])
def test_networks_too_wide_for_a_closed_form_are_sampled(monkeypatch, m, method):
    monkeypatch.setattr(networks, "LARGEST_CLOSED_FORM", 3)
    assert run(grid(**PLAIN_NETWORK, **TRAINED, d=3, n=9, m=m))["risk_method"].item() == method


@pytest.mark.parametrize("model", [*EXACT_MODELS, *SAMPLED_MODELS])
@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_no_signal_and_a_single_row_leave_finite_results(model, noise):
    table = run(grid(**model, d=1, n=[1, 2], signal=0.0, noise=noise, n_test=50), range(3))
    assert (table["status"] == Status.ok).all()
    assert (table["approximation"] == 0).all()
    for name in ("risk", "risk_se", "train_risk", "statistical", "estimation_se", "norm"):
        assert np.isfinite(table[name]).all(), name


@pytest.mark.parametrize(
    "solver", [{}, {"solver": "gd", "steps": 9}, {"solver": "sgd", "steps": 9}]
)
def test_a_huge_penalty_gives_the_zero_predictor(solver):
    table = run(grid(model="random_features", d=3, n=[4, 20], m=8, lam=1e100, **solver), range(3))
    np.testing.assert_allclose(table["risk"], 0.5, rtol=1e-14)
    np.testing.assert_allclose(table["optimisation"], 0, atol=1e-15)
    assert table["norm"].max() < 1e-98
