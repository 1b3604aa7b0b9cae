"""Generalisation curves: a metric's median along an axis, with what is needed to read it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.report.guides import guides, thresholds
from risksweep_orchestrator.report.labels import quantity
from risksweep_orchestrator.report.scales import MARGIN, Abscissa, risk_scale
from risksweep_orchestrator.report.selection import Block, arrange
from risksweep_orchestrator.report.sheet import Borrowed, Canvas, Panel, Sheet
from risksweep_orchestrator.report.style import GREY, INK, Pen, house_style, pens

LANE = 0.035  # the share of a panel's height in which one curve's infinite cells are marked
LEVEL_MARKS = 5  # along a level that is infinite

DASHES = (4, 3)
TRAINING: dict[str, Any] = {"linestyle": (0, DASHES), "linewidth": 0.9}
BAYES: dict[str, Any] = {"linestyle": (0, (6, 2, 1, 2)), "linewidth": 0.9}
CIRCLED: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markersize": 7,
    "markerfacecolor": "none",
    "markeredgewidth": 0.7,
}
THRESHOLD: dict[str, Any] = {"linestyle": ":", "linewidth": 1.0}
INFINITE: dict[str, dict[str, Any]] = {
    "a seed diverged": {"linestyle": "", "marker": "x", "markersize": 5},
    "infinite for a seed": {"linestyle": "", "marker": "2", "markersize": 7},
}


def curve_figure(
    curves: list[Curve], y: str = "risk", by: Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Draw the curves, or an even spread of them if they are too many to read."""
    blocks = arrange(curves, y, by, one_panel=ax is not None)
    with house_style(own=ax is None):
        canvas: Canvas = Sheet() if ax is None else Borrowed(ax)
        key: dict[str, Artist] = {}
        for block in blocks:
            key |= _draw_block(canvas, block, y)
        canvas.legend(key)
        if (drawn := sum(len(block.curves) for block in blocks)) < len(curves):
            canvas.remark(f"{drawn:,} of {len(curves):,} curves are drawn.")
        return canvas.finished()


def _draw_block(canvas: Canvas, block: Block, y: str) -> dict[str, Artist]:
    """Draw panels that share their axes, and return a key to the marks that were used."""
    lanes = [
        label
        for label in block.labels
        if any(
            np.any([*_infinite(p[label], y).values()]) for p in block.panels.values() if label in p
        )
    ]
    found = [guides(curve, y) for curve in block.curves]
    quartiles = [c.numbers(f"{y}_{q}") for c in block.curves for q in ("q25", "median", "q75")]
    scale = risk_scale(
        np.concatenate([*quartiles, *(each.bayes for each in found)]),
        np.concatenate([values for each in found for values in (each.training, each.circled)]),
    )
    reserved = LANE * len(lanes)
    x, scale = Abscissa.of(block.curves), scale.padded(MARGIN, (MARGIN + reserved) / (1 - reserved))
    styles = dict(zip(block.labels, pens(block.curves, len(block.labels)), strict=True))

    legend: dict[str, Artist] = {}
    key: dict[str, Artist] = {}
    panels = [Panel(title, x, scale) for title in block.panels]
    all_axes = canvas.panels(panels, quantity(y, block.curves), tall=True)
    for axes, panel in zip(all_axes, block.panels.values(), strict=True):
        axes.grid(axis="y", color="#ececec", linewidth=0.6)
        axes.set_axisbelow(True)
        for label, curve in panel.items():
            style = styles[label]
            places = x.places(curve)
            if x.names and not curve.level:  # side by side, or their quartiles would overlap
                places += (block.labels.index(label) - (len(block.labels) - 1) / 2) * 0.06
            joined = curve.level or not x.names
            legend[label] = _draw_curve(axes, curve, y, places, style, joined)
            if label in lanes:
                height = 1 - LANE * (lanes.index(label) + 0.5)
                marked = x.evenly(LEVEL_MARKS) if curve.level else places
                key |= _mark_infinite(axes, curve, y, marked, height, style.colour)
        key |= _draw_references(axes, x, y, {styles[k].colour: c for k, c in panel.items()})
    canvas.legend({label: legend[label] for label in block.labels})

    marks: dict[str, Artist] = {}
    if any((c.numbers(f"{y}_q75") > c.numbers(f"{y}_q25")).any() for c in block.curves):
        marks["quartiles"] = Patch(color=GREY, alpha=0.3, linewidth=0)
    if any(np.isfinite(each.training).any() for each in found):
        marks[f"training {y}"] = Line2D([], [], color=INK, **TRAINING)
    if any(np.isfinite(each.circled).any() for each in found):
        marks[found[0].meaning] = Line2D([], [], color=INK, **CIRCLED)
    return marks | key


def _draw_curve(axes: Axes, curve: Curve, y: str, x: Floats, style: Pen, joined: bool) -> Line2D:
    """A level has one cell, which is drawn at both ends of the axis."""
    found, top, colour = guides(curve, y), axes.get_ylim()[1], style.colour
    median, low, training, circled = (
        np.resize(np.where(np.isfinite(values), values, np.nan), len(x))
        for values in (
            curve.numbers(f"{y}_median"),
            curve.numbers(f"{y}_q25"),
            found.training,
            found.circled,
        )
    )
    high = np.resize(curve.numbers(f"{y}_q75").clip(max=top), len(x))  # infinite if many diverge

    # A band or a dashed line needs two neighbouring cells; a lone cell gets a bar and a dash.
    known = np.pad(~np.isnan(median), 1)
    alone = known[1:-1] & ~(joined & (known[:-2] | known[2:]))
    if joined:
        axes.fill_between(x, low, high, known[1:-1].tolist(), color=colour, alpha=0.18, linewidth=0)
    if joined and not np.isnan(training).all():
        # Dashes out of step let every line show where several coincide, as they do at zero.
        dashes: dict[str, Any] = TRAINING | {"linestyle": (style.phase * sum(DASHES), DASHES)}
        axes.plot(x, training, color=colour, label="training", **dashes)
    if alone.any():
        axes.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.3, linewidth=5)
        axes.plot(x[alone], training[alone], "_", color=colour, markersize=9, label="training")
    if not np.isnan(circled).all():
        axes.plot(x, circled, color=colour, label="circled", **CIRCLED)
    (line,) = axes.plot(
        x,
        median,
        color=colour,
        linestyle="-" if joined else "",
        marker="" if curve.level else style.marker,
        markersize=3 if joined and len(x) > 12 else 5,
        markeredgewidth=0,
        label=curve.name,
        zorder=3,
    )
    return line


def _draw_references(
    axes: Axes, x: Abscissa, y: str, by_colour: dict[Any, Curve]
) -> dict[str, Artist]:
    """Draw the Bayes risks and thresholds: in a curve's colour, or in ink if several share one."""
    key: dict[str, Artist] = {}
    levels: dict[float, Any] = {}
    places: dict[float, Any] = {}
    for own, curve in by_colour.items():
        colour, bayes = own if len(by_colour) > 1 else INK, guides(curve, y).bayes
        if len(found := np.unique(bayes[~np.isnan(bayes)])):
            key[f"Bayes {y}"] = Line2D([], [], color=INK, **BAYES)
        if len(found) > 1:  # as along the noise
            axes.plot(x.places(curve), bayes, color=colour, label="Bayes", **BAYES)
        elif len(found):
            levels[found[0]] = INK if found[0] in levels else colour
        for place in thresholds(curve, y):
            places[place] = INK if place in places else colour
            key["parameters = n"] = Line2D([], [], color=INK, **THRESHOLD)
    for level, colour in levels.items():
        axes.axhline(level, color=colour, label="Bayes", **BAYES)
    for place, colour in places.items():
        axes.axvline(place, color=colour, label="threshold", **THRESHOLD)
    return key


def _mark_infinite(
    axes: Axes, curve: Curve, y: str, x: Floats, height: float, colour: Any
) -> dict[str, Artist]:
    key: dict[str, Artist] = {}
    for name, cells in _infinite(curve, y).items():
        if len(marked := x[np.resize(cells, len(x))]):
            style: dict[str, Any] = INFINITE[name] | {"transform": axes.get_xaxis_transform()}
            axes.plot(marked, np.full(len(marked), height), color=colour, label=name, **style)
            key[name] = Line2D([], [], color=INK, **INFINITE[name])
    return key


def _infinite(curve: Curve, y: str) -> dict[str, Any]:
    """The cells whose mean is infinite, by cause."""
    infinite, diverged = np.isinf(curve.numbers(f"{y}_mean")), curve.numbers("diverged") > 0
    return dict(zip(INFINITE, (diverged, infinite & ~diverged), strict=True))
