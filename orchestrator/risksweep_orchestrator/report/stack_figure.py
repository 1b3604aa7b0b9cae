"""Decompositions: a panel per curve, in which signed terms are stacked to a total.

Only means are stacked, since medians do not add.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.analysis.tables import HEAVY_TAILED
from risksweep_orchestrator.report.labels import name, quantity, unit
from risksweep_orchestrator.report.scales import MARGIN, Abscissa, Scale, linear_scale
from risksweep_orchestrator.report.sheet import Panel, Sheet
from risksweep_orchestrator.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    house_style,
)

# A peak is cut at the larger of these multiples of its curve's ends and of its median.
ABOVE_ENDS, ABOVE_MEDIAN = 1.5, 4
BLOW_UP = 25  # a last cell this far above the rest is cut as a peak is
COMPARABLE = 4  # the most that a panel shrinks, to share a scale or to show a whole peak
NEGLIGIBLE = 1e-9  # of the risk, or of the sweep's typical one: a term below this is rounding

Legend = dict[str, Artist]


@dataclass(frozen=True)
class Stack:
    """An identity between metrics: the `terms` add up to the `total`."""

    total: str
    terms: dict[str, str]  # each with its colour, from zero outwards
    beside: str | None = None  # a metric that is not a term, but is read against them
    unless: str | None = None  # a metric that gives a finer stack, where it is known

    def sums(self, curve: Curve) -> Floats:
        """The terms' means added up; not finite where any is unknown."""
        with np.errstate(invalid="ignore"):
            total: Floats = np.sum([curve.numbers(f"{term}_mean") for term in self.terms], axis=0)
        if self.unless:
            total[~np.isnan(curve.numbers(f"{self.unless}_mean"))] = np.nan
        return total

    def present(self, curve: Curve, typical: float = 0) -> list[str]:
        """The terms that are more than rounding somewhere along the curve."""
        return [term for term in self.terms if _matters(means(curve, term), curve, typical)]

    def line(self, curve: Curve) -> Floats:
        """The metric `beside` the terms, or NaN if it adds nothing to them."""
        blank = np.full(len(curve.rows), np.nan)
        if not self.beside:
            return blank
        values = means(curve, self.beside)
        if self.beside == "erm_risk":
            return values if _matters(values - means(curve, "risk"), curve) else blank
        # The objective is in units of the training loss.
        comparable = curve.values("loss") == curve.values("score")
        return values if comparable and _matters(values, curve) else blank


FLOOR = "#c8c8c8"
RISK = Stack("risk", {"bayes_risk": FLOOR, "approximation": SKY, "estimation": ORANGE}, "erm_risk")
ESTIMATION = Stack("estimation", {"statistical": PURPLE, "algorithmic": GREEN}, "optimisation")
STACKS = {
    "decomposition": RISK,
    "best-and-estimation": Stack(
        "risk", {"best_risk": SKY, "estimation": ORANGE}, "erm_risk", "bayes_risk"
    ),
    "estimation-terms": ESTIMATION,
    "bias-variance": Stack("risk", {"bayes_risk": FLOOR, "squared_bias": BLUE, "variance": ORANGE}),
}


def stack_figure(stack: Stack, curves: list[Curve], out_of: int) -> Figure:
    """Draw a panel for each of `curves`, which were chosen from `out_of`."""
    scales = [_scale(stack, curve) for curve in curves]
    common = Scale(min(s.low for s in scales), max(s.high for s in scales))
    mixed = len({curve.score for curve in curves}) > 1
    if not mixed and all(COMPARABLE * (s.high - s.low) >= common.high - common.low for s in scales):
        scales = [common] * len(curves)
    panels = [
        Panel(
            curve.name + f" ({unit(curve.score)})" * (mixed and "score" not in curve.at),
            Abscissa.of([curve]),
            y.padded(MARGIN if y.low < 0 else 0, 2 * MARGIN),
        )
        for curve, y in zip(curves, scales, strict=True)
    ]
    with house_style():
        sheet = Sheet()
        drawn: Legend = {}
        marks: Legend = {}
        all_axes = sheet.panels(panels, f"mean {quantity(stack.total, curves)}")
        for axes, curve, panel in zip(all_axes, curves, panels, strict=True):
            drawn |= _draw_terms(axes, stack, curve, panel.x)
            marks |= _draw_marks(axes, stack, curve, panel.x)
        present = {term for curve in curves for term in stack.present(curve)}
        absent = [name(term) for term in stack.terms if term not in present]
        sheet.legend({label: artist for label, artist in drawn.items() if label not in absent})
        sheet.legend(marks)
        if absent:
            sheet.remark(f"Zero in every panel: {', '.join(absent)}.")
        if len(curves) < out_of:
            sheet.remark(f"{len(curves)} of {out_of:,} curves are drawn.")
        return sheet.finished()


def means(curve: Curve, metric: str) -> Floats:
    """The means along a curve, with NaN wherever an average of the seeds would mislead."""
    mean = curve.numbers(f"{metric}_mean")
    withheld = ~np.isfinite(mean)
    if metric in HEAVY_TAILED:
        # Some terms are null for a diverged job, so their means cover only the survivors.
        withheld |= (curve.numbers("diverged") > 0) | _heavy(curve)
    return np.where(withheld, np.nan, mean)


def _matters(values: Floats, curve: Curve, typical: float = 0) -> bool:
    return bool((np.abs(values) > NEGLIGIBLE * curve.numbers("risk_median").clip(typical)).any())


def _heavy(curve: Curve) -> NDArray[np.bool_]:
    return np.array([tail is not None for tail in curve.values("heavy_tail")])


def _extent(stack: Stack, curve: Curve) -> tuple[Floats, Floats]:
    """How far each cell's stack reaches below and above zero."""
    terms = np.nan_to_num([means(curve, term) for term in stack.terms])
    return terms.clip(max=0).sum(axis=0), terms.clip(min=0).sum(axis=0)


def _scale(stack: Stack, curve: Curve) -> Scale:
    """Hold the whole stack, except for the top of a peak that would flatten the rest."""
    low, high = _extent(stack, curve)
    whole = high[~np.isnan(means(curve, stack.total))]
    if len(whole):
        top = max(ABOVE_ENDS * whole[0], ABOVE_MEDIAN * float(np.median(whole)))
        if not 0 < BLOW_UP * top < whole[-1]:
            top = max(top, ABOVE_ENDS * whole[-1])
        if _heavy(curve).any() or whole.max() > COMPARABLE * top:
            high = high.clip(max=top)
    line = stack.line(curve).clip(max=ABOVE_ENDS * high.max())
    return linear_scale(np.concatenate([low, high, line]))


def _draw_terms(axes: Axes, stack: Stack, curve: Curve, x: Abscissa) -> Legend:
    legend: Legend = {}
    places, (left, right) = x.places(curve), x.spans(curve)
    across = np.column_stack([left, places, right, right]).ravel()
    whole = ~np.isnan(means(curve, stack.total))
    # Far past the frame, a path's coordinates would overflow the viewer.
    limit = 100 * np.ptp(axes.get_ylim())

    def outline(values: Floats) -> Floats:
        """Give every cell its span: sloping between cells that have a total, and else level."""
        joined = np.where(whole, values, np.nan)
        ends = [
            (joined + side) / 2 for side in (np.r_[np.nan, joined[:-1]], np.r_[joined[1:], np.nan])
        ]
        start, end = (np.where(np.isnan(v) | bool(x.names), values, v) for v in ends)
        close = np.full_like(values, np.nan) if x.names else end
        return np.column_stack([start, values, end, close]).ravel().clip(-limit, limit)

    reached = {side: np.zeros(len(across)) for side in (1, -1)}
    for term, colour in stack.terms.items():
        values = means(curve, term)
        for side, base in reached.items():
            part = outline(side * (side * values).clip(min=0))
            if side == 1 or (values < 0).any():
                style: dict[str, Any] = {"color": colour, "linewidth": 0, "label": term}
                legend[name(term)] = axes.fill_between(across, base, base + part, **style)
                base += np.nan_to_num(part)

    def line(metric: str, values: Floats, **style: Any) -> Artist:
        # The dots are the cells; what lies between them is interpolation.
        style |= {"marker": "o", "markersize": 2.5, "markeredgewidth": 0, "markevery": (1, 4)}
        return axes.plot(across, outline(values), linewidth=1, label=metric, **style)[0]

    legend[f"{stack.total}, their sum"] = line(
        stack.total, means(curve, stack.total), color=INK, zorder=3
    )
    if stack.beside and not np.isnan(beside := stack.line(curve)).all():
        legend[name(stack.beside)] = line(stack.beside, beside, color=BLUE, linestyle="--")
    if axes.get_ylim()[0] < 0:
        axes.axhline(0, color=GREY, linewidth=0.6)
    return legend


def _draw_marks(axes: Axes, stack: Stack, curve: Curve, x: Abscissa) -> Legend:
    """Mark every cell that is not simply what it appears to be."""
    legend: Legend = {}
    places, (left, right) = x.places(curve), x.spans(curve)
    along_x = axes.get_xaxis_transform()

    # Hatching fills the gap, or the terms that remain would pass for a low risk.
    diverged = curve.numbers("diverged") > 0
    withheld = {
        "heavy tail: mean withheld": (_heavy(curve), GREY, "/////"),
        "a seed diverged: mean infinite": (diverged, VERMILION, "xxxx"),
        "mean infinite": (np.isinf(curve.numbers("risk_mean")) & ~diverged, PURPLE, "xxxx"),
    }
    for label, (cells, colour, hatch) in withheld.items():
        if cells.any():
            legend[label] = axes.broken_barh(
                list(zip(left[cells], (right - left)[cells], strict=True)),
                (0, 1),
                transform=along_x,
                facecolor="none",
                edgecolor=colour,
                hatch=hatch,
                linewidth=0,
                label=label,
                zorder=0.5,
            )
    bound = np.array([method == "upper_bound" for method in curve.values("best_method")])
    bound &= "estimation" in (stack.total, *stack.terms)  # the others do not involve it
    marks = {
        "off the scale": (_extent(stack, curve)[1] > axes.get_ylim()[1], 0.98, "^", INK),
        "best in class is a bound": (bound, 0, "d", BLUE),
    }
    for label, (cells, height, marker, colour) in marks.items():
        if cells.any():
            (legend[label],) = axes.plot(
                places[cells],
                np.full(cells.sum(), height),
                marker,
                color=colour,
                markersize=4.5,
                transform=along_x,
                clip_on=False,
                label=label,
                zorder=4,
            )
    return legend
