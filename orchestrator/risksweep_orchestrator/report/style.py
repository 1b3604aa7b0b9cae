"""The look of every figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
import numpy as np

from risksweep_orchestrator.analysis.curves import Curve

# Okabe and Ito's colours, which stay distinct under colour blindness. Their yellow is too faint.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, INK, GREY = "#cc79a7", "#56b4e9", "#222222", "#808080"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, GREY)
MARKERS = "os^DvP<h"  # so that lines differ in print too

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or every title is moved clear of the ticks, which measures them all
    "axes.titlepad": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "hatch.linewidth": 0.8,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, to be searched, edited, and set in any script
    "svg.hashsalt": "risksweep",  # the same results give the same file
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
}


@contextmanager
def house_style(own: bool = True) -> Iterator[None]:
    """Draw a figure of our own in our style, and then put the user's back."""
    with matplotlib.rc_context({"text.parse_math": False}):
        if own:
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(STYLE)
        yield


class Pen(NamedTuple):
    colour: Any
    marker: str
    phase: float  # of its dashes, as a share of their period


def pens(curves: Sequence[Curve], lines: int) -> list[Pen]:
    """A pen for each line. Many values of one setting get an ordered scale."""
    colours: Any = cycle(COLOURS)
    if lines > len(COLOURS) or (lines > 4 and len({curve.algorithm for curve in curves}) == 1):
        colours = map(tuple, matplotlib.colormaps["viridis"](np.linspace(0, 0.85, lines)))
    return list(map(Pen, colours, cycle(MARKERS), (line / lines for line in range(lines))))
