"""Piecewise constants, against closed forms and plain loops."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import binom

from core.jobs import assert_mean, assert_same_rows, cell, grid, on_rows, run
from core.local_twins import LOSSES, REGRESSION, best_constant, fitted, name
from risksweep_workers.columns import Method
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.models.local.grid import cells_per_axis
from risksweep_workers.trial import Trial

CUBE = {"model": "piecewise_constant", "inputs": "uniform"}
SPHERE = CUBE | {"inputs": "sphere"}
# f⋆(x) = 2x₁ + x₂ on a 4 × 4 grid.
PLANE = CUBE | {"d": 2, "m": 16, "weights": "decaying", "signal": 5**0.5, "noise": 0.5, "n": 20}


def test_the_number_of_cells_per_axis_is_exact():
    assert int(1000 ** (1 / 3)) == 9
    assert cell(**CUBE, d=3, m=1000, n=1).settings["m"] == 1000
    for d in range(1, 42):
        for k in {1, 2, 3, 7, 10, int(10 ** (12 / d))}:
            if k**d <= 10**12:
                assert cells_per_axis(k**d, d) == k
                assert k == 1 or cells_per_axis(k**d - 1, d) == k - 1
    assert cells_per_axis(10**12, 10**12) == 1


def test_cells_are_half_open_and_the_last_is_closed(monkeypatch):
    cells = on_rows(monkeypatch, [[0.0], [0.25], [0.5], [1.0]], [1, 2, 4, 8], **CUBE, m=4)
    scores = fitted(cells)[2]([[0], [np.nextafter(0.25, 0)], [0.25], [0.5], [0.75], [1]])
    assert scores[0, 0].tolist() == [1, 1, 2, 4, 8, 8]


@pytest.mark.parametrize("loss", LOSSES, ids=name)
@pytest.mark.parametrize(
    ("inputs", "k", "empty"),
    [("uniform", 4, "constant"), ("sphere", 3, "zero"), ("uniform", 999, "constant")],
)
def test_each_cell_predicts_its_best_constant(loss, inputs, k, empty):
    cells = grid(**CUBE | loss | {"inputs": inputs}, d=2, m=k**2, n=[40, 1, 12], empty=empty)
    x, y, predict = fitted(cells)
    low, high = cells[0].data.bounds
    queries = np.vstack([x, np.random.default_rng(0).uniform(low, high, (20, 2))])
    places = [tuple(int((each - low) / (high - low) * k) for each in row) for row in queries]
    shares = run(cells, decompose=False)["empty_share"][0]
    for each, found, share in zip(cells, predict(queries), shares, strict=True):
        default = best_constant(y[:, : each.n], **loss) * (empty == "constant")
        for place, score in zip(places, found.T, strict=True):
            rows = [i for i in range(each.n) if places[i] == place]
            expected = best_constant(y[:, rows], **loss) if rows else default
            np.testing.assert_allclose(score, expected, atol=1e-11)
        assert share == pytest.approx(1 - len(set(places[: each.n])) / k**2, rel=1e-14)


@pytest.mark.parametrize(
    ("y", "median", "huber"),
    [([-3, 5], 0, 0), ([2, 9], 2, 3), ([-9, -2], -2, -3), ([2, 3], 2, 2.5)],
)
def test_ties_go_to_the_least_norm(monkeypatch, y, median, huber):
    for loss, expected in (("absolute", median), ("huber", huber)):
        cells = on_rows(monkeypatch, [[0.1], [0.2]], y, **CUBE, m=2, loss=loss)
        assert fitted(cells)[2]([[0.3], [0.9]]).ravel().tolist() == [expected, expected]


def test_a_plane_has_its_known_approximation_and_corner_errors():
    rows = run([cell(**PLANE, values="corner")])
    assert rows["approximation"] == pytest.approx(0.01302083, rel=1e-6)
    assert rows["excess"] == pytest.approx(1 / 12, rel=1e-14)
    assert rows["risk_method"] == rows["best_method"] == Method.exact


@pytest.mark.parametrize(("empty", "expected"), [("zero", 0.435173), ("constant", 0.137706)])
def test_the_mean_estimation_error_is_the_known_one(empty, expected):
    n, m, v, spread = 20, 16, 0.25 + 5 / (12 * 16), 5 * (1 - 1 / 16) / 12
    counts = np.arange(1, n + 1)
    miss = spread * m**2 / (m - 1) ** 2 + (v + spread * (1 - (m - 1) ** -2)) / n
    miss = spread + 1.5**2 if empty == "zero" else miss
    formula = (v * (binom.pmf(counts, n, 1 / m) / counts).sum() + (1 - 1 / m) ** n * miss) / 2
    assert formula == pytest.approx(expected, abs=1e-6)

    rows = run([cell(**PLANE, empty=empty)], range(4000))
    assert_mean(rows["estimation"], formula)
    assert_mean(rows["empty_share"], (1 - 1 / m) ** n)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_corner_rule_needs_the_factor_d_in_its_bound(d):
    """f⋆ = Σxⱼ/√d is 1-Lipschitz, and ‖f − f⋆‖² is twice the excess risk."""
    rows, h = run([cell(**CUBE, d=d, m=3**d, n=1, values="corner")]), 1 / 3
    distance, least = 2 * rows["excess"].item(), 2 * rows["approximation"].item()
    assert distance == pytest.approx(h**2 * (1 / 12 + d / 4), rel=1e-13)
    assert distance <= d * h**2 / 3 * (1 + 1e-13)
    assert least <= h**2 / np.pi**2
    if d == 1:
        assert distance == pytest.approx(4 * least, rel=1e-13)
    else:
        assert distance > h**2 / 3


@pytest.mark.parametrize("target", ["linear", "constant"])
@pytest.mark.parametrize("rule", [{"empty": "zero"}, {"empty": "constant"}, {"values": "corner"}])
def test_the_exact_risk_is_the_integral(target, rule):
    """Two Gauss points per axis integrate a quadratic exactly over each cell."""
    cells = grid(**CUBE | rule, target=target, signal=-3, noise=0.3, d=2, m=9, n=[1, 7, 200])
    axis = (np.arange(3)[:, None] + 0.5 + np.array([-1, 1]) / 12**0.5).ravel() / 3
    x = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    truth = -3 * (x.sum(1) / 2**0.5 if target == "linear" else 1)
    expected = ((fitted(cells)[2](x)[:, 0] - truth) ** 2).mean(-1) / 2
    np.testing.assert_allclose(run(cells)["excess"][0], expected, rtol=1e-11, atol=1e-30)


@pytest.mark.parametrize(("d", "k"), [(1, 10**12), (3, 10**4), (39, 2), (40, 1)])
def test_cells_are_never_listed(d, k):
    job = cell(**CUBE, d=d, m=10**12, n=30, noise=0.1)
    exact, sampled = run([job]), run([replace(job, closed_form=False)])
    assert job.derived()["n_params"] == k**d
    assert job.size <= 32
    assert exact["approximation"] == pytest.approx(1 / (24 * k**2), rel=1e-13, abs=0)
    assert abs(exact["risk"] - sampled["risk"]) < 4 * sampled["risk_se"]


def slack(job, rows, constant=np.mean, loss=np.square):
    """How far θ̄ is above the best constants for a large sample, as a share, less their overfit."""
    trial = Trial([replace(job, n=rows)], [0], torch.device("cpu"))
    truth = trial.population.truth(trial.x).numpy().ravel()
    found = trial.family.best([job.model], job.score).function(trial.x).numpy().ravel()
    slots = trial.lifted.numpy().ravel()
    groups = np.split(truth[slots.argsort()], np.bincount(slots)[1:-1].cumsum())
    least = sum(loss(group - constant(group)).sum() for group in groups)
    return loss(truth - found).sum() / least - 1 - len(groups) / rows


@pytest.mark.parametrize(
    ("inputs", "d", "k"),
    [
        ("uniform", 1, 9),
        ("uniform", 6, 2),
        ("uniform", 60, 1),
        ("sphere", 2, 7),
        ("sphere", 3, 6),
        ("sphere", 5, 3),
        ("sphere", 8, 2),
        ("sphere", 30, 1),
    ],
)
@pytest.mark.parametrize(
    "target", [{"link": "sin", "weights": "random"}, {"target": "lipschitz"}], ids=name
)
def test_the_best_in_class_is_within_a_third_of_a_percent(inputs, d, k, target):
    job = cell(**CUBE | target | {"inputs": inputs}, d=d, m=k**d, n=5)
    assert abs(slack(job, 100_000)) < 0.003
    assert run([replace(job, n_test=50)])["best_method"] == Method.upper_bound


@pytest.mark.parametrize("inputs", [CUBE, SPHERE], ids=name)
def test_the_best_in_class_minimises_the_score(inputs):
    def huber(r):
        return np.where(abs(r) < 0.1, r**2 / 2, 0.1 * (abs(r) - 0.05))

    def location(y):
        return minimize_scalar(lambda c: huber(y - c).sum()).x

    given = inputs | {"d": 3, "m": 8, "n": 5, "link": "he2"}
    assert abs(slack(cell(**given, score="absolute"), 50_000, np.median, np.abs)) < 0.001
    assert abs(slack(cell(**given, score="huber", delta=0.1), 50_000, location, huber)) < 0.001
    assert slack(cell(**given), 50_000, np.median, np.abs) > 0.01


def test_a_sphere_of_one_dimension_is_two_points():
    for m, expected in ((1, 0.5), (2, 0), (5, 0)):
        rows = run([cell(**SPHERE, d=1, m=m, n=5)])
        assert rows["approximation"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("score", "mixed"), [("square", 0.5), ("zero_one", 0.5), ("hinge", 1), ("logistic", np.log(2))]
)
def test_a_step_is_in_the_class_only_if_it_lies_on_the_grid(score, mixed):
    """The label changes at ½, so with three cells the middle one is half of each class."""
    given = CUBE | {"d": 1, "n": 9, "target": "single_index", "labels": "sign", "score": score}
    on, off = (run([cell(**given, m=m)]) for m in (2, 3))
    assert on["approximation"] == pytest.approx(0, abs=1e-6)
    assert abs(off["approximation"] - mixed / 3) < 4 * off["best_se"]


@pytest.mark.parametrize("loss", REGRESSION[1:], ids=name)
def test_the_centre_of_a_cell_is_best_for_a_line_under_any_loss(loss):
    rows = run([cell(**CUBE | loss, d=1, m=10, n=9)])
    expected = 1 / 40 if loss["loss"] == "absolute" else 1 / 2400
    assert rows["best_method"] == Method.sampled
    assert abs(rows["approximation"] - expected) < 4 * rows["best_se"]


@pytest.mark.parametrize("values", ["fitted", "corner"])
def test_every_m_shares_one_sample_and_gives_its_own_rows(monkeypatch, values):
    settings = PLANE | {"m": [1, 9, 10_000], "n": [7, 60], "values": values}
    cells, real, drawn = grid(**settings)[:-1], Teacher.sample, []
    alone = [run([each], range(3)) for each in cells]
    monkeypatch.setattr(Teacher, "sample", lambda *given: drawn.append(given[3]) or real(*given))
    together = run(cells, range(3))
    assert drawn == [60]
    assert_same_rows(together, {key: np.hstack([one[key] for one in alone]) for key in together})
