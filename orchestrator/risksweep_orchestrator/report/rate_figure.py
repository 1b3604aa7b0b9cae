"""Rates against the dimension, which is where its curse shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from risksweep_orchestrator.report.scales import MARGIN, Abscissa, linear_scale
from risksweep_orchestrator.report.sheet import Panel, Sheet
from risksweep_orchestrator.report.style import COLOURS, GREY, MARKERS, house_style

Rate = Mapping[str, Any]  # a finding of that kind


def rate_figure(lines: Mapping[tuple[str, str], Sequence[Rate]]) -> Figure:
    """Draw each (panel title, line label)'s rates, which are in order of d."""
    titles, labels = ([*dict.fromkeys(keys)] for keys in zip(*lines, strict=True))
    rates = [rate for line in lines.values() for rate in line]
    x = Abscissa("d", [rate["at"]["d"] for rate in rates])
    y = linear_scale(np.array([rate[end] for rate in rates for end in ("low", "high")], float))
    with house_style():
        sheet, legend = Sheet(), dict[str, Artist]()
        panels = [Panel(title, x, y.padded(MARGIN, MARGIN)) for title in titles]
        all_axes = dict(zip(titles, sheet.panels(panels, "exponent"), strict=True))
        for (title, label), line in lines.items():
            axes, index = all_axes[title], labels.index(label)
            d = [rate["at"]["d"] for rate in line]
            exponent, low, high = ([r[key] for r in line] for key in ("exponent", "low", "high"))
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.vlines(d, low, high, color=COLOURS[index], linewidth=1)
            style: dict[str, Any] = {"color": COLOURS[index], "marker": MARKERS[index]}
            (legend[label],) = axes.plot(d, exponent, markersize=4, label=label, **style)
        sheet.legend(legend)
        sheet.remark("Bars are 95% intervals. An exponent of 0 means no gain at all.")
        return sheet.finished()
