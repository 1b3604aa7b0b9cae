"""Findings of real sweeps, against what theory says of them."""

import pytest

from analysis.made_up import records
from risksweep_orchestrator.analysis.findings.panel import PROBLEM
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.spec.catalogue import catalogue_under
from support import spec, sweep

OLS = {"model": "linear", "solver": "exact"}
SIZES = [20, 40, 80, 160, 320, 640, 1280]


def tables(**sections):
    return Tables.of(sweep(spec(**sections)).folder)


def test_double_descent_its_best_m_and_its_terms():
    grid = {"n": 30, "d": 120, "m": [1, 2, 4, 8, 16, 24, 30, 36, 60, 120], "seeds": 20}
    found = tables(data={"noise": 0.3, "weights": "decaying"}, grid=grid)
    (shape,) = records(found, "shape")
    assert (shape["shape"], shape["peaks"]) == ("double_descent", [30])
    assert records(found)[0] == shape
    (best,) = records(found, "best_m")
    assert best["m"] in (8, 16)
    assert 30 not in best["tied"]
    (terms,) = (finding["terms"] for finding in records(found, "dominant_term"))
    assert terms["approximation"][0][0] == 1
    assert terms["estimation"][-1][0] <= 24 < 120 == terms["estimation"][-1][1]


@pytest.mark.parametrize("decompose", [True, False])
def test_least_squares_learns_at_rate_one_over_n(decompose):
    grid = {"n": SIZES, "d": 5, "m": [2, 5], "seeds": 60}
    found = tables(grid=grid, report={"target": 0.005}, decompose=decompose)
    (rate,) = records(found, "rate", at={"m": 5})
    assert rate["metric"] == ("estimation" if decompose else "risk")
    assert -1.4 < rate["low"] <= -1 <= rate["high"] < -0.6

    # The excess is ½σ²m / (n − m − 1) at m = d, and above 0.3 at m = 2.
    (needed,) = records(found, "sample_complexity", at={"m": 5})
    assert needed["low"] <= 131 <= needed["high"] < 1.6 * needed["low"]
    assert records(found, "sample_complexity", at={"m": 2})[0]["n"] is None


def test_piecewise_constants_are_cursed_by_dimension():
    grid = {"n": 10, "d": [1, 2, 3], "k": [1, 2, 3, 5, 10], "m": "= k ** d", "seeds": 2}
    found = tables(
        data={"inputs": "uniform"}, grid=grid, algorithms={"cells": {"model": "piecewise_constant"}}
    )
    (trend,) = records(found, "rate_by_dimension", metric="approximation")
    assert trend["exponents"] == pytest.approx([-2, -1, -2 / 3])
    assert trend["over_d"] == pytest.approx(-2)


def test_ridge_beats_least_norm_at_the_peak_and_only_like_is_compared():
    algorithms = {
        "ols": OLS,
        "ridge": OLS | {"lam": [0.1, 0.3], "seeds": list(range(4, 30))},
        "other-score": OLS | {"score": "absolute", "seeds": 2},
        "other-noise": OLS | {"noise": 0.1, "seeds": 2},
    }
    found = tables(grid={"n": [20, 600], "d": 20, "seeds": 16}, algorithms=algorithms)
    compared = records(found, "comparison")
    assert sorted(f["other_at"]["lam"] for f in compared) == [0.1, 0.3]
    for f in compared:
        assert (f["algorithm"], f["other"], f["seeds"]) == ("ols", "ridge", 12)
        assert (f["higher"], f["lower"]) == ([[20, 20]], [[600, 600]])


def test_every_data_setting_separates_comparisons():
    assert catalogue_under("kind").keys() <= PROBLEM


def test_too_few_steps_and_too_large_a_rate_are_the_solvers_doing():
    gd = {"model": "linear", "solver": "gd", "lr": [0.001, 0.3, 5], "steps": 200}
    found = tables(grid={"n": 100, "d": 5, "seeds": 8}, algorithms={"gd": gd})
    (shape,) = records(found, "shape")
    assert (shape["along"], shape["shape"], shape["infinite"]) == ("lr", "u_shaped", 8)
    (terms,) = (finding["terms"] for finding in records(found, "dominant_term"))
    assert terms == {"solver": [[0.001, 0.001], [5, 5]], "estimation": [[0.3, 0.3]]}


def test_derived_text_and_ignored_axes():
    grid = {"d": [4, 8], "ratio": [2, 4, 8, 16, 32], "n": "= ratio * d", "seeds": 10}
    mixed = OLS | {"solver": ["exact", "gd"], "intercept": [True, False], "steps": [5, 10]}
    mixed |= {"lr": ["= 0.4 / d", "= 0.8 / d"]}
    found = tables(grid=grid, algorithms={"mixed": mixed})
    assert {f["along"] for f in records(found, "shape")} == {"d", "ratio", "steps", "lr"}
    at = {"d": 8, "intercept": False, "solver": "exact"}
    assert records(found, "shape", along="ratio", at=at)[0]["shape"] == "decreasing"
    assert records(found, "rate", along="n", at=at)[0]["fitted"] == [16, 256]
    assert records(found, "shape", at=at | {"solver": "gd", "steps": 5, "lr": "0.4 / d"})


def test_perfect_fits_have_no_shape_or_rate():
    found = tables(data={}, grid={"n": SIZES, "d": 5, "seeds": 10})
    assert [(f["kind"], f["shape"]) for f in records(found)] == [("shape", "unresolved")]


def test_a_single_job():
    assert records(tables(grid={"n": 10, "d": 2})) == []
