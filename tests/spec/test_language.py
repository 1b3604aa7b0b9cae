"""Axes, ranges, expressions, filters and overrides give the cells that a reader would list."""

import numpy as np
import pytest

from support import cells, plan, spec

OLS = {"model": "linear", "solver": "exact"}
FEATURES = {"model": "random_features", "solver": "exact"}


def pairs(table, *keys):
    return sorted(table[list(keys)].itertuples(index=False, name=None))


def test_lists_multiply():
    table = cells(spec(data={"noise": [0, 0.5]}))
    expected = [(n, m, noise) for n in (10, 30) for m in (2, 5) for noise in (0, 0.5)]
    assert pairs(table, "n", "m", "noise") == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"log": [10, 1000], "count": 5}, [10, 32, 100, 316, 1000]),
        ({"linear": [10, 20], "count": 5}, [10, 13, 15, 18, 20]),
        ({"linear": [40, 100], "step": 20}, [40, 60, 80, 100]),
        ({"linear": [30, 10], "step": -10}, [10, 20, 30]),
        ([{"log": [1, 4], "count": 20}, 3, 7.0, 1e2], [1, 2, 3, 4, 7, 100]),
        ({"linear": ["= d", "= 3 * d"], "count": 3}, [5, 10, 15]),
        ({"log": [5, "= 100 * d"], "count": 3}, [5, 50, 500]),
        (["= 2 * d", 10, "= 10 * d"], [10, 50]),
        (np.array([3, 4]), [3, 4]),
        (range(2, 7, 2), [2, 4, 6]),
        ("12", [12]),
    ],
)
def test_whole_number_axes_include_ends_round_and_merge(given, expected):
    assert sorted(cells(spec(grid={"n": given, "d": 5})).n) == expected


def test_a_range_gives_the_jobs_of_the_typed_values():
    def keys(lam):
        return list(cells(spec(algorithms={"ridge": OLS | {"lam": lam}})).cell)

    assert keys({"log": [1e-5, 1e-1], "count": 5}) == keys([1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
    assert keys({"linear": [0, 0.4], "step": 0.1}) == keys([0, 0.1, 0.2, 0.3, 0.4])


def test_an_axis_of_ones_own_is_a_column_and_may_feed_a_chain():
    grid = {"ratio": [0.5, 2], "d": [4, 10], "n": "= ratio * d", "m": "= max(n // 2, 1)"}
    table = cells(spec(grid=grid, algorithms={"rf": FEATURES}))
    expected = [(0.5, 4, 2, 1), (0.5, 10, 5, 2), (2, 4, 8, 4), (2, 10, 20, 10)]
    assert pairs(table, "ratio", "d", "n", "m") == expected


def test_an_algorithm_overrides_the_grid_and_may_use_defaults_in_expressions():
    network = {"model": "two_layer", "solver": "sgd", "m": [8, 32], "steps": 5, "seeds": [7, 3]}
    planned = plan(spec(algorithms={"ols": OLS, "net": network | {"lr": "= 0.5 * batch / m"}}))
    table = planned.snapshot.manifest.cells.to_pandas()
    assert set(pairs(table[table.algorithm == "net"], "m", "lr")) == {(8, 1 / 16), (32, 1 / 64)}
    assert set(table[table.algorithm == "ols"].m) == {2, 5}
    assert planned.grid.jobs == 4 * 3 + 4 * 2
    assert dict(pairs(table, "algorithm", "dtype")) == {"ols": "float64", "net": "float32"}


@pytest.mark.parametrize("m", [{}, {"m": "all"}])
def test_a_linear_model_takes_every_coordinate_by_default(m):
    table = cells(spec(grid={"n": 10, "d": [3, 20]} | m, where="m < 100 * n"))
    assert pairs(table, "m", "d", "n_params") == [(3, 3, 3), (20, 20, 20)]


def test_an_ignored_axis_does_not_multiply_and_is_null():
    grid = {"n": 10, "d": 3, "steps": [1, 2], "rate": [1, 2, 3]}
    descent = {"model": "linear", "solver": "gd", "lr": "= 0.1 * rate"}
    table = cells(spec(grid=grid, algorithms={"ols": OLS, "gd": descent}))
    assert dict(table.algorithm.value_counts()) == {"ols": 1, "gd": 6}
    assert table[table.algorithm == "ols"][["steps", "lr", "rate"]].isna().all(axis=None)


def test_a_setting_that_no_job_reads_is_said_aloud():
    planned = plan(spec(data={"link": "sin"}, algorithms={"ols": OLS | {"lr": [0.1, 0.2]}}))
    assert planned.grid.jobs == 12
    assert [note.split()[0] for note in planned.grid.notes] == ["data.link", "algorithms.ols.lr"]


def test_one_pass_takes_its_steps_from_n():
    sgd = {"model": "linear", "solver": "sgd", "sampling": "one_pass", "batch": 4, "steps": [1, 9]}
    table = cells(spec(grid={"n": [3, 10, 40], "d": 2}, algorithms={"sgd": sgd}))
    assert pairs(table, "n", "steps") == [(10, 2), (40, 10)]


def test_where_filters_before_values_are_checked():
    grid = {"ratio": [0.01, 1, 3], "d": 10, "n": "= ratio * d"}
    assert list(cells(spec(grid=grid, where="0 < n <= 2 * d")).n) == [10]


def test_each_clause_of_where_filters_only_the_jobs_that_have_its_settings():
    descent = {"model": "linear", "solver": "gd", "steps": [5, 50]}
    document = spec(algorithms={"ols": OLS, "gd": descent}, where="steps > 10 and n > 10 and m > 2")
    table = cells(document).fillna({"steps": 0})
    assert pairs(table, "algorithm", "n", "m", "steps") == [("gd", 30, 5, 50), ("ols", 30, 5, 0)]


def test_where_may_compare_a_choice_and_use_a_derived_key():
    grid = {"n": [10, 30], "m": 20, "d": 2, "gamma": "= m / n", "activation": ["relu", "erf"]}
    where = "gamma > 1 or activation == 'erf'"
    table = cells(spec(grid=grid, algorithms={"rf": FEATURES}, where=where))
    assert pairs(table, "activation", "gamma") == [("erf", 2 / 3), ("erf", 2), ("relu", 2)]


def test_impossible_cells_are_dropped_and_counted():
    planned = plan(spec(grid={"n": [10, 20, 30], "m": [2, 5, 6, 7], "d": 5}))
    assert len(planned.grid.rows) == 6
    assert planned.grid.notes == ["ols: 6 cells dropped, as a linear model needs m ≤ d"]


def test_set_overrides_keys_even_under_a_label_with_dots():
    document = spec(algorithms={"lam 0.1": OLS})
    overrides = ["grid.n=[7]", "algorithms.lam 0.1.lam== 1 / n", "name=007", "data.noise = 1e-3"]
    planned = plan(document, overrides=overrides)
    table = planned.snapshot.manifest.cells.to_pandas()
    assert set(pairs(table, "n", "lam", "noise")) == {(7, 1 / 7, 0.001)}
    assert planned.grid.spec.name == "007"
    assert document == spec(algorithms={"lam 0.1": OLS})


@pytest.mark.parametrize(
    ("grid", "x"),
    [
        ({"n": [5, 6, 7], "m": [2, 3], "d": 4}, "m"),
        ({"n": [5, 6], "m": 2, "d": [4, 5, 6]}, "n"),
        ({"n": [5, 6], "d": [4, 5, 6]}, "n"),
        ({"ratio": [1, 2], "n": "= ratio * d", "d": [4, 5, 6]}, "ratio"),
        ({"ratio": [1, 2], "n": [2, 3, 4], "m": "= ratio * n", "d": 9}, "ratio"),
        ({"n": 5, "d": [4, 5], "lam": [0, 1, 2]}, "lam"),
        ({"n": 5, "d": 4}, "n"),
    ],
)
def test_the_default_axis_of_a_curve(grid, x):
    assert plan(spec(grid=grid)).snapshot.manifest.algorithms["ols"].x == x
