"""Tuning on validation rows, and the split into bias and variance."""

from dataclasses import replace

import numpy as np
import pytest

from core import twins
from core.jobs import NUMERIC, assert_mean, assert_same_rows, cell, grid, run
from risksweep_workers.columns import Status
from risksweep_workers.streams import Purpose, stream

DATA = {"d": 8, "noise": 1.0}
LAMS = (10.0, 1.0, 0.1, 0.01, 0.0)
CHOICES = {"lam_chosen", "lr_chosen", "steps_chosen", "chosen_at_edge"}
MEASURED = [name for name in NUMERIC if name not in {*CHOICES, "theory_excess"}]


def validation_risk(job, seed, fit):
    x, y = twins.sample(job, seed)
    inner = replace(job, n=job.n - job.n // 5)
    predicted = twins.predict(inner, seed, fit(inner, seed), x[inner.n :])
    return np.mean((predicted - y[inner.n :]) ** 2)


@pytest.mark.parametrize(
    ("key", "values", "settings", "fit"),
    [
        ("lam", LAMS, {}, twins.minimiser),
        ("lam", LAMS, {"model": "random_features", "m": 30, "intercept": True}, twins.minimiser),
        ("steps", (1, 4, 16, 64), {"solver": "gd", "lr": 0.2}, twins.descend),
        ("lr", (0.003, 0.03, 0.1), {"solver": "sgd", "steps": 20, "batch": 4}, twins.descend),
    ],
)
def test_the_choice_is_made_on_the_last_fifth_and_refitted_on_all(key, values, settings, fit):
    seeds, settings = range(6), DATA | settings | {"n": 23}
    tuned, plain = (
        run([cell(**settings, **{key: values})], seeds),
        grid(**settings, **{key: [*values]}),
    )
    picks = [np.argmin([validation_risk(job, seed, fit) for job in plain]) for seed in seeds]
    assert len(set(picks)) > 1
    assert tuned[f"{key}_chosen"][:, 0].tolist() == [values[pick] for pick in picks]
    edge = [pick in (0, len(values) - 1) and values[pick] != 0 for pick in picks]
    assert tuned["chosen_at_edge"][:, 0].tolist() == edge
    whole = run(plain, seeds)
    assert_same_rows(tuned, {k: whole[k][seeds, picks, None] for k in MEASURED}, MEASURED)


def test_tuned_and_plain_cells_give_the_same_rows_together_as_alone():
    cells = grid(**DATA, n=[10, 40], m=[3, 8], lam=[LAMS, 0.1, (1.0, 0.1)], bias_variance=True)
    together = run(cells, range(4))
    for job, each in enumerate(cells):
        alone = run([each], range(4), stack=1)
        assert_same_rows(alone, {name: together[name][:, [job]] for name in NUMERIC})


def test_the_test_set_has_no_say():
    settings = DATA | {"n": 30, "lam": LAMS, "closed_form": False}
    small, large = (run([cell(**settings, n_test=size)], range(20)) for size in (2, 500))
    np.testing.assert_array_equal(small["lam_chosen"], large["lam_chosen"])


def test_a_rate_that_diverges_is_chosen_only_if_all_do():
    table = run(
        grid(**DATA, n=50, solver="gd", steps=500, lr=[(0.1, 50.0), (50.0, 99.0)]), range(3)
    )
    assert table["lr_chosen"].tolist() == [[0.1, 50.0]] * 3
    assert table["status"].tolist() == [[Status.ok, Status.diverged]] * 3


@pytest.mark.parametrize("closed_form", [True, False])
def test_the_variance_is_a_quarter_of_the_squared_distance_to_a_replicate(closed_form):
    job = cell(**DATA, n=12, lam=0.2, bias_variance=True, closed_form=closed_form)
    table = run([job], [5])
    x = stream(5, Purpose.INPUTS, replicate=True).standard_normal((12, 8))
    y = twins.target(job, x) + stream(5, Purpose.NOISE, replicate=True).standard_normal(12)
    difference = twins.minimiser(job, 5) - twins.by_qr(x, y, 12 * 0.2)
    se = table["variance_se"].item()
    assert (se == 0) == closed_form
    assert table["variance"].item() == pytest.approx(
        difference @ difference / 4, abs=4 * se + 1e-13
    )


def test_least_squares_is_unbiased_below_the_threshold_and_shrinks_above_it():
    n, d = 20, 50
    table = run(grid(n=n, d=d, m=[5, 50], noise=0.5, bias_variance=True), range(1500))
    # The mean fit is β's first m entries, times n/m once m > n.
    assert_mean(table["squared_bias"], [(1 - 5 / d) / 2, (1 - n / d) ** 2 / 2])
    assert_mean(table["variance"], [0.205357, 0.386207 - (1 - n / d) ** 2 / 2])


def test_a_diverged_fit_has_infinite_variance_and_no_bias():
    table = run([cell(**DATA, n=20, solver="gd", lr=9.0, steps=99, bias_variance=True)])
    assert table["variance"].item() == np.inf
    assert np.isnan(table["squared_bias"].item())
