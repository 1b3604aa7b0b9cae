"""What is drawn equals what pandas finds in the results."""

import io

import matplotlib
import numpy as np
import pytest

from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.report.labels import number
from risksweep_orchestrator.report.stack_figure import ESTIMATION, RISK, stack_figure
from support import spec, sweep

OLS = {"model": "linear", "solver": "exact"}
FEATURES = {"model": "random_features", "solver": "exact"}


def drawn(axes, label):
    return [artist for artist in [*axes.lines, *axes.collections] if artist.get_label() == label]


def span(areas, x):
    """The lowest and highest points of some filled areas, at x."""
    points = np.concatenate([path.vertices for area in areas for path in area.get_paths()])
    heights = points[points[:, 0] == x, 1]
    return heights.min(), heights.max()


def stacked(stack, result):
    tables = Tables.of(result.folder)
    curves = curves_of(tables.manifest, tables.curves)
    return stack_figure(stack, curves, len(curves)).axes


def test_curves_are_medians_and_quartiles_in_a_panel_for_each_n():
    grid = {"n": [10, 20], "m": [2, 8, 14, 40], "d": 4, "seeds": 7}
    result = sweep(spec(grid=grid, algorithms={"a": FEATURES, "b": FEATURES | {"lam": 0.1}}))
    panels = result.plot().axes
    assert [axes.get_title() for axes in panels] == ["n = 10", "n = 20"]

    for axes, (n, jobs) in zip(panels, result.results.groupby("n"), strict=True):
        for index, (label, own) in enumerate(jobs.groupby("algorithm")):
            cells = own.groupby("m")
            (line,) = drawn(axes, f"{label}, n = {n}")
            assert list(line.get_xdata()) == grid["m"]
            np.testing.assert_allclose(line.get_ydata(), cells.risk.median())
            training = drawn(axes, "training")[index]
            np.testing.assert_allclose(training.get_ydata(), cells.train_risk.median())
            for m, risks in cells.risk:
                band = span([axes.collections[index]], m)
                np.testing.assert_allclose(band, risks.quantile([0.25, 0.75]))
        assert [line.get_ydata()[0] for line in drawn(axes, "Bayes")] == [0.125]
        assert [line.get_xdata()[0] for line in drawn(axes, "threshold")] == [pytest.approx(n)]
        low, high = axes.get_ylim()
        assert low <= jobs.groupby(["algorithm", "m"]).train_risk.median().min()
        assert high >= jobs.groupby(["algorithm", "m"]).risk.quantile(0.75).max()


def test_the_threshold_counts_parameters_and_not_width():
    network = {"model": "two_layer", "solver": "lbfgs", "steps": 200, "bias": False}
    grid = {"n": 21, "m": [2, 20], "d": 3, "seeds": 1}
    result = sweep(spec(grid=grid, algorithms={"net": network}, decompose=False))
    (line,) = drawn(result.plot().axes[0], "threshold")
    assert line.get_xdata()[0] == pytest.approx(5)  # 5 units of d + 1 weights, and an intercept


@pytest.mark.parametrize(
    "settings", [{"lam": 1}, {"solver": "sgd", "sampling": "one_pass"}, {"loss": "hinge"}]
)
def test_no_threshold_is_drawn_where_nothing_happens(settings):
    grid = {"n": [5, 10, 20], "d": 10, "seeds": 3}
    result = sweep(spec(data={"kind": "mixture"}, grid=grid, algorithms={"a": OLS | settings}))
    assert not drawn(result.plot().axes[0], "threshold")


def test_algorithms_along_different_keys_get_different_panels():
    algorithms = {"ols": OLS, "features": FEATURES | {"m": [2, 4]}}
    result = sweep(spec(grid={"n": [10, 30], "d": 5, "seeds": 2}, algorithms=algorithms))
    assert [axes.get_xlabel() for axes in result.plot().axes] == ["n", "m"]
    assert {axes.get_xlabel() for axes in result.plot(x="n").axes} == {"n"}


def test_stacks_are_means_with_negative_terms_below_zero():
    result = sweep(spec(grid={"n": 30, "m": [2, 5], "d": 6, "seeds": 9}))
    (risk,), (split,) = stacked(RISK, result), stacked(ESTIMATION, result)
    for m, mean in result.results.groupby("m").mean(numeric_only=True).iterrows():
        assert mean.algorithmic < 0
        expected = {
            (risk, "bayes_risk"): (0, mean.bayes_risk),
            (risk, "approximation"): (mean.bayes_risk, mean.best_risk),
            (risk, "estimation"): (mean.best_risk, mean.risk),
            (split, "statistical"): (0, mean.statistical),
        }
        for (axes, term), ends in expected.items():
            np.testing.assert_allclose(span(drawn(axes, term), m), ends)
        assert span(drawn(split, "algorithmic")[1:], m) == pytest.approx((mean.algorithmic, 0))
        assert split.get_ylim()[0] < mean.algorithmic
    assert not drawn(split, "optimisation")
    assert not drawn(risk, "erm_risk")


def test_optimisation_is_drawn_where_training_stops_short():
    result = sweep(spec(algorithms={"gd": {"model": "linear", "solver": "gd", "steps": 2}}))
    for stack, metric in [(ESTIMATION, "optimisation"), (RISK, "erm_risk")]:
        (line,) = drawn(stacked(stack, result)[0], metric)
        expected = result.results.query("n == 10").groupby("m")[metric].mean()
        np.testing.assert_allclose(line.get_ydata()[line.get_markevery()[0] :: 4], expected)


def test_a_blow_up_at_the_end_flattens_nothing():
    grid = {"n": 30, "m": [1, 2, 3, 4, 24], "d": 1, "seeds": 5}
    data = {"inputs": "uniform", "noise": 0.5}
    result = sweep(spec(data=data, grid=grid, algorithms={"a": {"model": "polynomial"}}))
    (axes,) = stacked(RISK, result)
    assert axes.get_ylim()[1] < 1
    assert list(drawn(axes, "off the scale")[0].get_xdata()) == [24]


def test_the_test_sets_error_is_drawn_against_the_actual_scatter():
    grid = {"n": 20, "d": 5, "n_test": [10, 100], "seeds": 6}
    result = sweep(spec(grid=grid, closed_form=False, decompose=False))
    (circles,) = drawn(result.plot(y="risk_se").axes[0], "circled")
    np.testing.assert_allclose(circles.get_ydata(), result.results.groupby("n_test").risk.std())


def test_a_heavy_tailed_mean_is_withheld_and_flattens_nothing():
    result = sweep(spec(grid={"n": [10, 20, 39, 40, 41, 43, 80, 160], "d": 40, "seeds": 40}))
    (axes,) = stacked(RISK, result)
    x, total = drawn(axes, "risk")[0].get_data()
    assert np.isnan(total[(x >= 39) & (x <= 43)]).all()
    assert np.isfinite(total[np.isin(x, [10, 20, 80, 160])]).all()
    assert len(drawn(axes, "heavy tail: mean withheld")[0].get_paths()) == 4
    assert axes.get_ylim()[1] < 1 < result.curves.risk_mean.max() / 10


def test_a_peak_that_is_cut_is_marked():
    grid = {"n": [5, 10, 20, 40, 80, 160], "d": 40, "seeds": 40}
    (axes,) = stacked(RISK, sweep(spec(grid=grid, algorithms={"ridge": OLS | {"lam": 1e-9}})))
    assert list(drawn(axes, "off the scale")[0].get_xdata()) == [40]


def test_a_cell_with_some_diverged_seeds_is_marked_and_has_no_mean():
    descent = {"model": "linear", "solver": "gd", "lr": [0.1, 1.0, 50], "steps": 200}
    grid = {"n": 20, "d": 5, "seeds": 9}
    result = sweep(spec(grid=grid, algorithms={"gd": descent}, report={"x": "lr"}))
    none, some, every = result.curves.diverged
    assert none == 0 < some < every == 9

    (axes,) = result.plot().axes
    assert list(drawn(axes, "a seed diverged")[0].get_xdata()) == [1, 50]
    assert np.isnan(drawn(axes, "gd")[0].get_ydata()[-1])
    (split,) = stacked(ESTIMATION, result)
    survivors = [p.vertices[:, 0] for a in drawn(split, "statistical") for p in a.get_paths()]
    assert np.concatenate(survivors).max() < 1
    assert len(drawn(split, "a seed diverged: mean infinite")[0].get_paths()) == 2


def test_a_plot_displays_and_saves_and_leaves_the_users_style_alone():
    with matplotlib.rc_context({"font.size": 31, "text.usetex": True}):
        before = matplotlib.rcParams.copy()
        figure = sweep(spec()).plot()
        assert figure._repr_svg_().startswith("<svg")
        assert matplotlib.rcParams.find_all("^(?!backend)") == before.find_all("^(?!backend)")
    for kind in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=kind)


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (0.05, "0.05"), (-2000, "−2000"), (2e-7, "2×10⁻⁷"), (1e200, "10²⁰⁰")],
)
def test_ticks_are_plain_text(value, text):
    assert number(value) == text
