"""Heat maps: a metric's median over two axes at once."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.analysis.surfaces import Surface
from risksweep_orchestrator.report.guides import thresholds
from risksweep_orchestrator.report.labels import quantity
from risksweep_orchestrator.report.scales import Abscissa, edges, setting_scale
from risksweep_orchestrator.report.sheet import Panel, Sheet
from risksweep_orchestrator.report.style import INK, VERMILION, house_style

# Colours stop this many interquartile ranges up, or one peak would leave the rest of the map flat.
FENCE = 2
MOST_VECTOR_CELLS = 2500
RIDGE: dict[str, Any] = {"color": VERMILION, "linestyle": ":", "linewidth": 1.4}
LOWEST: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markersize": 3.5,
    "color": "white",
    "markeredgecolor": INK,
    "markeredgewidth": 0.5,
}


class Layout(NamedTuple):
    x: Abscissa
    across: Floats  # the cells' edges
    up: Floats


def heat_figure(surfaces: list[Surface], y: str, out_of: int) -> Figure:
    """Draw a panel for each surface, all over the same two axes and in the same colours."""
    grids = [surface.grid(f"{y}_median") for surface in surfaces]
    norm, saturated = _norm(np.concatenate([grid.ravel() for grid in grids]))
    colours = colormaps["viridis"].with_extremes(over="#fff7b0", bad="white")
    layouts, panels = [], []
    for surface in surfaces:
        x, up = Abscissa.of(surface.curves), setting_scale(surface.heights)
        layout = Layout(x, edges(x.scale, surface.places), edges(up, surface.heights))
        x.scale = x.scale.between(layout.across[0], layout.across[-1])
        layouts.append(layout)
        panels.append(Panel(surface.name, x, up.between(layout.up[0], layout.up[-1])))

    with house_style():
        sheet, key = Sheet(), dict[str, Any]()
        all_axes = sheet.panels(panels, surfaces[0].up, tall=True)
        for axes, surface, layout, grid in zip(all_axes, surfaces, layouts, grids, strict=True):
            mesh = axes.pcolormesh(
                layout.across,
                layout.up,
                np.where(np.isfinite(grid), grid, np.nan),
                norm=norm,
                cmap=colours,
                edgecolors="face",
                linewidth=0.2,  # or viewers show seams between the cells
                rasterized=grid.size > MOST_VECTOR_CELLS,
            )
            key |= _draw_marks(axes, surface, layout, grid, y)
        curves = [curve for surface in surfaces for curve in surface.curves]
        sheet.colour_bar(mesh, f"median {quantity(y, curves)}", saturated)
        sheet.legend(key)
        if len(surfaces) < out_of:
            sheet.remark(f"{len(surfaces)} of {out_of:,} maps are drawn.")
        return sheet.finished()


def _norm(values: Floats) -> tuple[Normalize, bool]:
    """A colour scale, and whether any value lies past its top."""
    values = values[np.isfinite(values)]
    positive = values.min() > 0
    first, third = np.quantile(np.log(values) if positive else values, [0.25, 0.75])
    fence = third + FENCE * (third - first)
    low, high = float(values.min()), float(values.max())
    if third > first:
        high = min(high, float(np.exp(min(fence, 700)) if positive else fence))
    high = max(high, low + abs(low) * 1e-6 + 1e-300)
    norm = LogNorm if positive and high > 3 * low else Normalize
    return norm(low, high), bool(values.max() > high)


def _draw_marks(
    axes: Axes, surface: Surface, layout: Layout, grid: Floats, y: str
) -> dict[str, Any]:
    key: dict[str, Any] = {}
    crossings = [
        (place, height)
        for curve, height in zip(surface.curves, surface.heights, strict=True)
        for place in thresholds(curve, y)[:1]
    ]
    if len(crossings) > 1:
        (key["parameters = n"],) = axes.plot(*np.transpose(crossings), label="threshold", **RIDGE)

    rows = np.flatnonzero(np.isfinite(grid).any(axis=1))
    lowest = surface.places[np.nanargmin(grid[rows], axis=1)]
    axes.plot(lowest, surface.heights[rows], label="lowest", **LOWEST)
    key[f"lowest at each {surface.up}"] = Line2D([], [], **LOWEST)

    if np.isinf(grid).any():
        hatching: dict[str, Any] = {"hatch": "xxxx", "edgecolor": VERMILION, "linewidth": 0}
        infinite = np.ma.masked_array(np.zeros_like(grid), ~np.isinf(grid))
        axes.pcolor(layout.across, layout.up, infinite, facecolor="none", **hatching)
        key["infinite"] = Patch(facecolor="none", **hatching)
    return key
