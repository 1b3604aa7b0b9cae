"""The figures that a sweep calls for, which follow from the shape of its grid.

Importing matplotlib takes longer than planning a sweep, so the drawing modules are loaded late.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.curves import Curve, curves_of, with_levels
from risksweep_orchestrator.analysis.surfaces import surfaces_of
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import InputError, suggestion
from risksweep_orchestrator.report.labels import settings
from risksweep_orchestrator.report.selection import MOST_LINES, arrange, representatives, spread
from risksweep_orchestrator.store.files import read_parquet
from risksweep_orchestrator.store.schema import METRICS
from risksweep_workers.grouping import positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from risksweep_orchestrator.report.stack_figure import Stack

MOST_STACKS = MOST_MAPS = 6
MOST_SEARCHED = 48  # of the curves, for those whose stacks are worth drawing
MAPS = (("m", "n"), ("steps", "m"), ("time", "m"))


class Exhibit(NamedTuple):
    name: str
    kind: str  # curves, map, rates, fits, or the name of a stack
    figure: Figure
    curves: int | None = None  # how many it shows, where some were left out

    def has(self, *labels: str) -> bool:
        """Whether any line with one of these labels is drawn, and so needs explaining."""
        return any(line.get_label() in labels for axes in self.figure.axes for line in axes.lines)

    @property
    def reaches_zero(self) -> bool:
        return any("symlog" in (axes.get_xscale(), axes.get_yscale()) for axes in self.figure.axes)


def exhibits(tables: Tables, curves: list[Curve]) -> Iterator[Exhibit]:
    """Draw each figure that would not be empty."""
    results = [c for c in curves if (c.numbers("seeds") > c.numbers("failed")).any()]
    if not results:
        return
    metrics = tables.manifest.y or ["risk", *["error"] * _scores_a_surrogate(tables)]
    yield from _curves(tables, results, metrics)
    yield from _maps(tables, metrics[0])
    rates = [finding.to_json() for finding in tables.findings if finding.kind == "rate"]
    yield from _rates(rates, [*tables.manifest.algorithms])
    yield from _fits(tables)
    yield from _stacks(results)


def plot(
    tables: Tables, x: str | None, y: str, by: str | Sequence[str] | None, ax: Axes | None
) -> Figure:
    """Draw one metric's curves, as the report would."""
    from risksweep_orchestrator.report.curve_figure import curve_figure

    if y not in METRICS:
        raise InputError(f"there is no metric {y!r}; {suggestion(y, METRICS)}")
    curves = with_levels(tables.manifest, curves_of(tables.manifest, tables.curves, x))
    keys = [by] if isinstance(by, str) else by
    axes = {"algorithm", *(key for curve in curves for key in curve.at)}
    for key in set(keys or ()) - axes:
        raise InputError(f"these curves do not differ in {key!r}; {suggestion(key, axes)}")
    return curve_figure(_having(curves, y) or curves, y, keys, ax)


def _scores_a_surrogate(tables: Tables) -> bool:
    cells = tables.curves.select(["score", "error_median"]).drop_null()
    return any(score != "zero_one" for score in cells["score"].unique().to_pylist())


def _having(curves: list[Curve], metric: str) -> list[Curve]:
    return [curve for curve in curves if not np.isnan(curve.numbers(f"{metric}_median")).all()]


def _curves(tables: Tables, curves: list[Curve], metrics: list[str]) -> Iterator[Exhibit]:
    from risksweep_orchestrator.report.curve_figure import curve_figure

    for metric in metrics:
        if shown := _having(with_levels(tables.manifest, curves), metric):
            drawn = sum(len(block.curves) for block in arrange(shown, metric))
            figure = curve_figure(shown, metric)
            yield Exhibit(metric, "curves", figure, drawn if drawn < len(shown) else None)


def _maps(tables: Tables, metric: str) -> Iterator[Exhibit]:
    from risksweep_orchestrator.report.heat_figure import heat_figure

    for across, up in MAPS:
        surfaces = surfaces_of(tables.manifest, tables.curves, across, up)
        if finite := [s for s in surfaces if np.isfinite(s.grid(f"{metric}_median")).any()]:
            # One colour scale cannot serve risks in different units.
            score = finite[0].curves[0].score
            alike = [surface for surface in finite if surface.curves[0].score == score]
            figure = heat_figure(spread(alike, MOST_MAPS), metric, len(surfaces))
            yield Exhibit(f"map-{up}-{across}", "map", figure)


def _rates(rates: list[dict[str, Any]], algorithms: list[str]) -> Iterator[Exhibit]:
    from risksweep_orchestrator.report.rate_figure import rate_figure

    def line(rate: Mapping[str, Any]) -> tuple[str, str]:
        others = {key: str(value) for key, value in rate["at"].items() if key != "d"}
        label = ", ".join([rate["algorithm"], *settings(others)])
        return f"{rate['metric']} against {rate['along']}", label

    rates = [rate for rate in rates if isinstance(rate["at"].get("d"), int | float)]
    rates.sort(key=lambda rate: (algorithms.index(rate["algorithm"]), rate["at"]["d"]))
    lines = {k: [rates[i] for i in v] for k, v in positions(map(line, rates)).items() if len(v) > 1}
    if labels := spread([*dict.fromkeys(label for _, label in lines)], MOST_LINES):
        yield Exhibit(
            "rates", "rates", rate_figure({k: v for k, v in lines.items() if k[1] in labels})
        )


def _fits(tables: Tables) -> Iterator[Exhibit]:
    from risksweep_orchestrator.report.fit_figure import fit_figure

    if (path := tables.snapshot.folder.fits).exists():
        stored = read_parquet(path, "delete it, and the next run writes it again").to_pylist()
        cells = set(tables.curves["cell"].to_pylist())
        if sketches := [sketch for sketch in stored if sketch["cell"] in cells]:
            yield Exhibit("fits", "fits", fit_figure(sketches))


def _stacks(curves: list[Curve]) -> Iterator[Exhibit]:
    from risksweep_orchestrator.report.stack_figure import STACKS, stack_figure

    for name, stack in STACKS.items():
        if chosen := _telling(stack, curves):
            shown = len(chosen) if len(chosen) < len(curves) else None
            yield Exhibit(name, "stack", stack_figure(stack, chosen, len(curves)), shown)


def _telling(stack: Stack, curves: list[Curve]) -> list[Curve]:
    """A few curves whose stacks say something: a lone term is only the curve over again."""
    finite = [curve for curve in curves if np.isfinite(stack.sums(curve)).any()]
    finite = representatives(finite, MOST_SEARCHED)
    # Beside the other curves, a perfect fit's risk is rounding error.
    risks = np.concatenate([[], *(curve.numbers("risk_median") for curve in finite)])
    typical = min(float(risks[np.isfinite(risks)].max(initial=0)), 1)
    split = [curve for curve in finite if len(stack.present(curve, typical)) > 1]
    if len(split) > MOST_STACKS:
        split = [curve for curve in split if len(curve.rows) > 1] or split
    return representatives(split, MOST_STACKS)
