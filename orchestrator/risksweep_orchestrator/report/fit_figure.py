"""Functions of one variable: each fit, over its training rows and the Bayes predictor."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from risksweep_orchestrator.report.scales import Abscissa, Scale
from risksweep_orchestrator.report.sheet import Panel, Sheet
from risksweep_orchestrator.report.style import BLUE, GREY, INK, house_style

STYLES: dict[str, dict[str, Any]] = {
    "training rows": {"color": GREY, "linestyle": "", "marker": ".", "markersize": 4},
    "Bayes predictor": {"color": INK, "linestyle": "--", "linewidth": 0.9},
    "fit": {"color": BLUE, "linewidth": 1.3},
}


def fit_figure(sketches: list[dict[str, Any]]) -> Figure:
    # The data set the scale. An interpolant may swing far beyond it, which is the point.
    labels = np.concatenate([sketch["y"] for sketch in sketches])
    low, high = np.quantile(labels, [0.005, 0.995])
    y = Scale(low - (low == high), high + (low == high)).padded(0.3, 0.3)
    limit = 100 * (y.high - y.low)  # far past the frame, coordinates would overflow the viewer
    panels = [Panel(s["title"], Abscissa("x", [s["grid"][0], s["grid"][-1]]), y) for s in sketches]

    with house_style():
        sheet, legend = Sheet(), dict[str, Artist]()
        for axes, sketch in zip(sheet.panels(panels, "y"), sketches, strict=True):
            fit = np.clip(sketch["fit"], y.low - limit, y.high + limit)
            lines = (
                (sketch["x"], sketch["y"]),
                (sketch["grid"], sketch["bayes"]),
                (sketch["grid"], fit),
            )
            for (label, style), line in zip(STYLES.items(), lines, strict=True):
                if np.isnan(line[1]).all():  # the Bayes predictor is unknown
                    continue
                (legend[label],) = axes.plot(*line, label=label, **style)
        sheet.legend(legend)
        return sheet.finished()
