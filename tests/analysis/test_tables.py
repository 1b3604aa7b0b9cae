"""The curves table against pandas and against closed forms."""

import numpy as np
import pandas as pd
import pytest

from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.statistics import summarise
from risksweep_orchestrator.analysis.summary import lowest_points, summary_rows
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.store.schema import METRICS
from support import spec, sweep

OLS = {"model": "linear", "solver": "exact"}


def test_curves_are_what_pandas_makes_of_the_results():
    sgd = {"model": "linear", "solver": "sgd", "steps": [3, 30], "seeds": [4, 8, 15, 16]}
    done = sweep(spec(algorithms={"ols": OLS, "sgd": sgd}))
    pd.testing.assert_frame_equal(done.curves, pd.read_parquet(done.folder / "curves.parquet"))
    curves, by_cell = done.curves.set_index("cell").sort_index(), done.results.groupby("cell")
    assert list(curves.seeds) == list(by_cell.size())
    for metric in METRICS:
        values = by_cell[metric]
        expected = {"mean": values.mean(), "se": values.sem(), "median": values.median()}
        expected |= {"q25": values.quantile(0.25), "q75": values.quantile(0.75)}
        for name, column in expected.items():
            np.testing.assert_allclose(curves[f"{metric}_{name}"], column, rtol=1e-10, atol=1e-15)


def test_a_diverged_seed_counts_as_infinite_and_a_null_not_at_all():
    inf, nan = np.inf, np.nan
    groups = [[1, 2, inf], [1, inf, inf], [inf, 1], [nan, 4, 2], [nan], [], [7]]
    group = np.repeat(np.arange(len(groups)), [len(values) for values in groups])
    summary = summarise(np.concatenate(groups), group, len(groups))
    np.testing.assert_array_equal(summary["median"], [2, inf, inf, 3, nan, nan, 7])
    np.testing.assert_array_equal(summary["mean"], [inf, inf, inf, 3, nan, nan, 7])
    np.testing.assert_array_equal(summary["q25"], [1.5, inf, inf, 2.5, nan, nan, 7])
    np.testing.assert_allclose(summary["se"], [nan, nan, nan, 1, nan, nan, nan])


def test_the_peak_appears_and_its_mean_is_said_to_be_infinite():
    expected = {10: 0.418, 20: 0.382, 30: 0.542, 50: 0.556, 80: 0.128, 160: 0.042}
    grid = {"n": [*expected, 37, 39, 40, 41], "d": 40, "seeds": 200}
    curves = sweep(spec(grid=grid)).curves.set_index("n")
    for n, excess in expected.items():
        assert abs(curves.excess_mean[n] - excess) < 4 * curves.excess_se[n]

    tails = {37: "infinite_variance"} | dict.fromkeys([39, 40, 41], "infinite_mean")
    assert dict(curves.heavy_tail.dropna()) == tails
    assert curves.excess_se[list(tails)].isna().all()
    assert curves.excess_median.idxmax() == 40
    assert curves.excess_median[40] > 10 * curves.excess_median[30]


@pytest.mark.parametrize("change", [{"lam": 0.1}, {"data": {"noise": 0}}], ids=str)
def test_no_heavy_tail_is_claimed_where_there_is_no_peak(change):
    assert sweep(spec(grid={"n": 5, "d": 5}, **change)).curves.heavy_tail.isna().all()


def test_a_diverged_run_is_counted_and_never_best():
    gd = {"model": "linear", "solver": "gd", "lr": [5, 0.25], "steps": 2000}
    document = spec(data={}, grid={"n": 200, "d": 1, "seeds": 3}, algorithms={"gd": gd})
    done = sweep(document)
    assert list(done.results.status) == ["diverged"] * 3 + ["ok"] * 3
    assert list(done.curves.diverged) == [3, 0]
    assert list(done.curves.risk_median) == [np.inf, pytest.approx(0, abs=1e-25)]

    tables = Tables.of(done.folder)
    header, (row,) = summary_rows(lowest_points(curves_of(tables.manifest, tables.curves)), 10)
    assert (row[header.index("at")], row[header.index("diverged")]) == ("lr = 0.25", "3")


def test_derived_values_do_not_separate_curves_but_listed_expressions_do():
    gd = {"model": "linear", "solver": "gd", "lr": ["= 0.1 / m", "= 0.2 / m"], "steps": "= 2 * m"}
    tables = Tables.of(sweep(spec(algorithms={"gd": gd})).folder)
    curves = curves_of(tables.manifest, tables.curves)
    assert [curve.name for curve in curves] == [
        f"gd, n = {n}, lr = {rate} / m" for n in (10, 30) for rate in (0.1, 0.2)
    ]
    assert [curve.values("m") for curve in curves] == [[2, 5]] * 4
    along_steps = curves_of(tables.manifest, tables.curves, "steps")
    assert [curve.values("steps") for curve in along_steps] == [[4, 10]] * 4


def test_no_summary_covers_only_the_seeds_that_survived():
    gd = {"model": "linear", "solver": "gd", "lr": 2, "steps": 2000}
    (cell,) = sweep(spec(grid={"n": 5, "d": 1, "seeds": 9}, algorithms={"gd": gd})).curves.iloc
    assert 0 < cell.diverged < 9
    assert cell.risk_mean == np.inf
    assert cell[["gap_mean", "gap_median", "statistical_mean"]].isna().all()
