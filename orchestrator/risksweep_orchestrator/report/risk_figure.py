"""Generalisation curves: the median risk along an axis, with what is needed to read it."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.report.scales import MARGIN, Abscissa, risk_scale
from risksweep_orchestrator.report.selection import Block, arrange
from risksweep_orchestrator.report.sheet import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    Drawing,
    Panel,
    Sheet,
    house_style,
)

COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, GREY)
MARKERS = "os^DvP<h"  # so that lines differ in print too
LANE = 0.035  # the share of a panel's height in which one curve's diverged cells are marked

TRAINING: dict[str, Any] = {"linestyle": (0, (4, 2)), "linewidth": 0.9}
BAYES: dict[str, Any] = {"linestyle": (0, (6, 2, 1, 2)), "linewidth": 0.9}
THRESHOLD: dict[str, Any] = {"linestyle": ":", "linewidth": 1.0}
DIVERGED: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 5}


def risk_figure(curves: list[Curve]) -> Drawing:
    """Draw the curves, or an even spread of them if they are too many to read."""
    with house_style():
        sheet, blocks = Sheet(), arrange(curves)
        for block in blocks:
            _draw_block(sheet, block)
        sheet.legend(_key([curve for block in blocks for curve in block.curves]))
        if (drawn := sum(len(block.curves) for block in blocks)) < len(curves):
            sheet.remark(f"{drawn:,} of {len(curves):,} curves are drawn.")
        return sheet.finished()


def thresholds(curve: Curve) -> list[float]:
    """The values of x at which n_params = n, interpolated where the grid steps over one."""
    if len(curve.rows) == 1 or isinstance(curve.values(curve.x)[0], str | bool):
        return []
    x, spare = curve.numbers(curve.x), curve.numbers("n_params") - curve.numbers("n")
    if not spare.any():  # every cell is on the threshold, so it has no place along this axis
        return []
    before = np.flatnonzero(spare[:-1] * spare[1:] < 0)
    share = spare[before] / (spare[before] - spare[before + 1])
    return [*x[spare == 0].tolist(), *(x[before] + share * np.diff(x)[before]).tolist()]


def _draw_block(sheet: Sheet, block: Block) -> None:
    def gathered(*columns: str) -> Floats:
        return np.concatenate([c.numbers(column) for c in block.curves for column in columns])

    lanes = [
        label
        for label in block.labels
        if any(p[label].numbers("diverged").any() for p in block.panels.values() if label in p)
    ]
    x = Abscissa(block.curves)
    y = risk_scale(
        gathered("risk_q25", "risk_median", "risk_q75", "bayes_risk_median"),
        gathered("train_risk_median"),
    )
    reserved = LANE * len(lanes)
    y = y.padded(MARGIN, (MARGIN + reserved) / (1 - reserved))

    legend: dict[str, Artist] = {}
    panels = sheet.panels([Panel(title, x, y) for title in block.panels], "risk", tall=True)
    for axes, panel in zip(panels, block.panels.values(), strict=True):
        axes.grid(axis="y", color="#ececec", linewidth=0.6)
        axes.set_axisbelow(True)
        for label, curve in panel.items():
            index, places = block.labels.index(label), x.places(curve)
            if x.names:  # side by side, or their quartiles would hide each other
                places += (index - (len(block.labels) - 1) / 2) * 0.06
            legend[label] = _draw_curve(axes, curve, places, index, joined=not x.names)
            if (diverged := curve.numbers("diverged") > 0).any():
                lane = np.full(diverged.sum(), 1 - LANE * (lanes.index(label) + 0.5))
                style: dict[str, Any] = DIVERGED | {"color": COLOURS[index], "label": "diverged"}
                axes.plot(places[diverged], lane, transform=axes.get_xaxis_transform(), **style)
        _draw_references(axes, x, {COLOURS[block.labels.index(k)]: c for k, c in panel.items()})
    sheet.legend({label: legend[label] for label in block.labels})


def _draw_curve(axes: Axes, curve: Curve, x: Floats, index: int, joined: bool) -> Line2D:
    colour, top = COLOURS[index], axes.get_ylim()[1]
    median, low = _finite(curve.numbers("risk_median")), _finite(curve.numbers("risk_q25"))
    high = curve.numbers("risk_q75").clip(max=top)  # it is infinite once a quarter diverge
    training = _finite(curve.numbers("train_risk_median"))

    # A band or a dashed line needs two neighbouring cells; a lone cell gets a bar and a dash.
    known = np.pad(~np.isnan(median), 1)
    alone = known[1:-1] & ~(joined & (known[:-2] | known[2:]))
    if joined:
        axes.fill_between(x, low, high, known[1:-1].tolist(), color=colour, alpha=0.18, linewidth=0)
        axes.plot(x, training, color=colour, label="training risk", **TRAINING)
    if alone.any():
        axes.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.3, linewidth=5)
        axes.plot(x[alone], training[alone], "_", color=colour, markersize=9, label="training risk")
    (line,) = axes.plot(
        x,
        median,
        color=colour,
        linestyle="-" if joined else "",
        marker=MARKERS[index],
        markersize=3 if joined and len(x) > 12 else 5,
        markeredgewidth=0,
        label=curve.name,
        zorder=3,
    )
    return line


def _draw_references(axes: Axes, x: Abscissa, by_colour: dict[str, Curve]) -> None:
    """Draw the Bayes risks and thresholds: in a curve's colour, or in ink if several share one."""
    levels: dict[float, str] = {}
    places: dict[float, str] = {}
    for own, curve in by_colour.items():
        colour = own if len(by_colour) > 1 else INK
        bayes = curve.numbers("bayes_risk_median")
        if len(found := np.unique(bayes[~np.isnan(bayes)])) > 1:  # as along the noise
            axes.plot(x.places(curve), bayes, color=colour, label="Bayes risk", **BAYES)
        elif len(found):
            levels[found[0]] = INK if found[0] in levels else colour
        for place in thresholds(curve):
            places[place] = INK if place in places else colour
    for level, colour in levels.items():
        axes.axhline(level, color=colour, label="Bayes risk", **BAYES)
    for place, colour in places.items():
        axes.axvline(place, color=colour, label="threshold", **THRESHOLD)


def _key(curves: list[Curve]) -> dict[str, Artist]:
    """Explain the marks that all curves have in common."""
    key: dict[str, Artist] = {}
    if any((curve.numbers("seeds") > 1).any() for curve in curves):
        key["quartiles"] = Patch(color=GREY, alpha=0.3, linewidth=0)
    key["training risk"] = Line2D([], [], color=INK, **TRAINING)
    key["Bayes risk"] = Line2D([], [], color=INK, **BAYES)
    if any(map(thresholds, curves)):
        key["parameters = n"] = Line2D([], [], color=INK, **THRESHOLD)
    if any(curve.numbers("diverged").any() for curve in curves):
        key["a seed diverged"] = Line2D([], [], color=INK, **DIVERGED)
    return key


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
