"""Maps, levels, fitted functions and the notebook's view, against pandas and plain fits."""

import csv

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from risksweep import InputError
from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.report.figures import exhibits
from support import spec, sweep

FEATURES = {"model": "random_features"}
GRID = {"n": [8, 16, 32], "m": [4, 16, 24, 64], "d": 4, "seeds": 3}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    algorithms = {"=plain": FEATURES, "ridge": FEATURES | {"lam": [0.1, {"tune": [1, 0.01]}]}}
    return sweep(spec(grid=GRID, algorithms=algorithms), out=tmp_path_factory.mktemp("out"))


def figures(result):
    tables = Tables.of(result.folder)
    return {e.name: e.figure for e in exhibits(tables, curves_of(tables.manifest, tables.curves))}


def lines(axes):
    return {line.get_label(): line for line in axes.lines}


def test_a_map_holds_the_medians_and_marks_each_lowest(result):
    axes = figures(result)["map-n-m"].axes[0]
    medians = (
        result.results.query("algorithm == '=plain'").groupby(["n", "m"]).risk.median().unstack()
    )
    assert (axes.get_title(), axes.get_xlabel(), axes.get_ylabel()) == ("=plain", "m", "n")
    np.testing.assert_allclose(axes.collections[0].get_array(), medians)
    assert list(lines(axes)["lowest"].get_xdata()) == medians.idxmin(axis=1).tolist()
    np.testing.assert_allclose(lines(axes)["threshold"].get_xydata(), [[8, 8], [16, 16], [32, 32]])


def test_every_figure_is_saved_in_three_formats(result):
    starts = {"svg": b"<!--", "png": b"\x89PNG", "pdf": b"%PDF"}
    for name in ("risk", "map-n-m", "decomposition", "estimation-terms"):
        for kind, start in starts.items():
            assert (result.folder / "figures" / f"{name}.{kind}").read_bytes().startswith(start)


def test_plot_takes_any_metric_and_chooses_lines_by_any_axis(result):
    (axes,) = result.plot(x="n", y="gap", by=["m", "lam"], ax=Figure().subplots()).axes
    expected = result.results.query("algorithm == '=plain' and m == 4").groupby("n").gap.median()
    np.testing.assert_allclose(lines(axes)["=plain, m = 4"].get_ydata(), expected)
    assert axes.get_ylabel() == "gap"
    assert axes.get_legend()
    assert [a.get_title() for a in result.plot(by="algorithm").axes] == [
        "n = 8",
        "n = 16",
        "n = 32",
    ]
    assert "lam = 0.1" in [a.get_title() for a in result.plot(by="n").axes]
    assert "lam = tuned" in [a.get_title() for a in result.plot(by="n").axes]
    for options, message in [({"y": "rsk"}, "did you mean 'risk'"), ({"by": "d"}, "differ in 'd'")]:
        with pytest.raises(InputError, match=message):
            result.plot(**options)


def test_a_cell_that_lacks_the_axis_is_a_level_across_it():
    algorithms = {
        "gd": {"model": "linear", "solver": "gd", "steps": [1, 3, 9]},
        "exact": {"model": "linear"},
    }
    found = sweep(spec(grid={"n": 20, "d": 5, "seeds": 3}, algorithms=algorithms))
    (axes,) = found.plot().axes
    level = lines(axes)["exact"]
    assert tuple(level.get_xdata()) == axes.get_xlim()
    np.testing.assert_allclose(
        level.get_ydata(), found.results.query("solver == 'exact'").risk.median()
    )


def test_a_predictor_has_its_rows_risks(result):
    x = np.random.default_rng(0).standard_normal((40_000, 4))
    for number in (0, len(result.results) - 1):
        job, fitted = result.results.iloc[number], result.predictor(number)
        assert np.mean((fitted(fitted.x) - fitted.y) ** 2) / 2 == pytest.approx(job.train_risk)
        np.testing.assert_allclose(fitted.bayes(x), x.sum(1) / 2, atol=1e-12)
        assert np.mean((fitted(x) - fitted.bayes(x)) ** 2) / 2 == pytest.approx(
            job.excess, rel=0.05
        )
        np.testing.assert_allclose(result.predictor(job)(x[0]), fitted(x[:1]))
    with pytest.raises(ValueError, match=r"shape \(rows, 4\)"):
        fitted(x[:, :3])
    with pytest.raises(InputError, match="one row of"):
        result.predictor(result.curves.iloc[0])


def test_functions_of_one_variable_are_drawn_over_their_data():
    found = sweep(spec(grid={"n": 12, "d": 1, "seeds": [7, 8]}))
    (axes,) = figures(found)["fits"].axes
    x, y = lines(axes)["training rows"].get_data()
    grid, fit = lines(axes)["fit"].get_data()
    np.testing.assert_allclose(fit, np.multiply(grid, np.dot(x, y) / np.dot(x, x)))
    np.testing.assert_allclose(lines(axes)["Bayes predictor"].get_ydata(), grid)
    assert "fits" not in figures(sweep(spec(), out=found.folder))


def test_csv_keeps_every_number_and_runs_no_formula(result):
    results, curves = result.to_csv("tables")
    read = pd.read_csv(results)
    assert read.risk.tolist() == result.results.risk.tolist()
    assert list(read.columns) == list(result.results.columns)
    with curves.open(encoding="utf-8-sig") as file:
        assert {row["algorithm"] for row in csv.DictReader(file)} == {"'=plain", "ridge"}


def test_a_sweep_displays_itself(result):
    html = result._repr_html_()
    assert "108 jobs" in html
    assert "data:image/svg+xml" in html


def test_levels_too_many_to_share_a_panel_get_their_own():
    kernel = {"model": "kernel", "lam": [0.1, 1], "bandwidth": [1, 2, 3, 4, 5]}
    grid = {"n": 9, "m": [2, 4], "d": 2, "seeds": 1}
    found = sweep(spec(grid=grid, algorithms={"rf": FEATURES, "kernel": kernel}, n_test=20))
    assert len({axes.get_xlim() for axes in found.plot().axes}) == 1
