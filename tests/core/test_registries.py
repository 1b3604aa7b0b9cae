"""Every distribution × loss × model × solver runs and keeps the invariants, or is refused."""

import numpy as np
import pytest

from core.jobs import NUMERIC, assert_same_rows, cell, run
from risksweep_workers.columns import COLUMNS, Method, Status
from risksweep_workers.distributions import DISTRIBUTIONS
from risksweep_workers.losses import LOSSES
from risksweep_workers.models import MODELS
from risksweep_workers.solvers import SOLVERS

# These need the user's own data or code, and have tests of their own.
THE_USERS = {"file", "custom"}
DATA = {
    "real": {"kind": "teacher", "inputs": "uniform", "link": "sin", "noise": 0.3, "d": 1},
    "signs": {
        "kind": "teacher",
        "inputs": "uniform",
        "link": "tanh",
        "labels": "sign",
        "flip": 0.2,
        "d": 1,
    },
    "two classes": {"kind": "mixture", "flip": 0.1, "d": 2},
    "three classes": {"kind": "mixture", "classes": 3, "d": 2},
}
STEPS = {"steps": 3, "lr": 0.05}
OFFERED = {"m": 2, "n_test": 200, "time": 0.2, "batch": 4, **STEPS}
SEEDS = [3, 4]


def job(**settings):
    """A cell with as many of the offered settings as it has, or else why it cannot run."""
    made = cell(**settings, offered=OFFERED)
    return made.refusal() or made.impossibility() or made


def test_the_walk_covers_every_distribution():
    assert {data["kind"] for data in DATA.values()} == DISTRIBUTIONS.keys() - THE_USERS


@pytest.mark.parametrize("model", sorted(MODELS.keys() - THE_USERS))
@pytest.mark.parametrize("data", DATA)
def test_every_combination_runs_or_is_refused(data, model):
    for loss in LOSSES.keys() - THE_USERS:
        lams = [0.0] if MODELS[model].rule else [0.05, 0.5]
        sizes = [20] if MODELS[model].adapts else [20, 9]
        settings = DATA[data] | {"model": model, "loss": loss}
        found = [
            job(**settings, solver=s, lam=lam, n=n) for s in SOLVERS for lam in lams for n in sizes
        ]
        cells = [each for each in found if hasattr(each, "settings")]
        for refusal in (each for each in found if each not in cells):
            assert refusal.key
            assert len(refusal.reason) > 15
        if cells:
            check(cells, every=len(lams) * len(sizes))


def check(cells, every):
    table = run(cells, SEEDS)
    assert (table["status"] == Status.ok).all(), table["message"]
    assert np.isfinite(table["risk"]).all()
    assert (table["excess"] >= -1e-12).all()
    np.testing.assert_allclose(table["bayes_risk"] + table["excess"], table["risk"])
    assert not (table["error"] < table["bayes_error"] - 1e-12).any()
    assert not (table["optimisation"] < -1e-8).any()

    known = table["best_method"] != Method.unknown
    terms = table["approximation"] + table["statistical"] + table["algorithmic"]
    np.testing.assert_allclose(terms[known], table["excess"][known], atol=1e-12)
    assert (table["approximation"][known] >= -1e-12).all()
    # A true infimum is never beaten. A fitted bound may be, within its tolerance, and then says so.
    shortfall = -table["estimation"] - 4 * table["estimation_se"] - 1e-9
    assert not (shortfall > np.where(table["best_beaten"], 5e-3 * table["best_risk"], 0)).any()

    # One cell of each solver, alone. Its best in class has been checked, and would only repeat.
    plain = [name for name in NUMERIC if not COLUMNS[name].decomposition and name != "separable"]
    for place in range(every - 1, len(cells), every):
        alone = run([cells[place]], SEEDS[1:], decompose=False)
        fused = {name: table[name][1:, [place]] for name in plain}
        assert_same_rows(alone, fused, plain, rtol=1e-5, atol=1e-7)
