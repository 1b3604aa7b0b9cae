"""Surfaces: the cells that cover two axes, with the other declared axes fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.analysis.curves import Curve, curves_of
from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_workers.grouping import positions

FEWEST = 3  # values on each axis
FILLED = 0.5  # the least share of the rectangle that has cells


@dataclass(frozen=True)
class Surface:
    up: str  # the setting that is fixed along each curve
    curves: list[Curve]  # in order of it, and named without it

    @property
    def name(self) -> str:
        return self.curves[0].name

    @cached_property
    def heights(self) -> Floats:
        return np.array([curve.numbers(self.up)[0] for curve in self.curves])

    @cached_property
    def places(self) -> Floats:
        return np.unique(np.concatenate([curve.numbers(curve.x) for curve in self.curves]))

    def grid(self, column: str) -> Floats:
        """A row per height and a column per place, with NaN where there is no cell."""
        values = np.full((len(self.heights), len(self.places)), np.nan)
        for row, curve in zip(values, self.curves, strict=True):
            row[np.searchsorted(self.places, curve.numbers(curve.x))] = curve.numbers(column)
        return values


def surfaces_of(manifest: Manifest, table: pa.Table, across: str, up: str) -> list[Surface]:
    """The surfaces over these two settings that are full enough to show as a map."""
    axes = {}
    for label, layout in manifest.algorithms.items():
        first, second = (layout.follows.get(key, key) for key in (across, up))
        if first != second and {first, second} <= {*layout.axes}:
            axes[label] = second
    if not axes:
        return []

    curves = [
        replace(curve, at={k: v for k, v in curve.at.items() if k != axes[curve.algorithm]})
        for curve in curves_of(manifest, table, across)
        if curve.algorithm in axes and np.ptp(curve.numbers(up)) == 0
    ]
    found = []
    for places in positions(curve.name for curve in curves).values():
        by_height = {curves[i].numbers(up)[0]: curves[i] for i in places}
        surface = Surface(up, [by_height[height] for height in sorted(by_height)])
        shape = len(surface.heights), len(surface.places)
        cells = sum(len(curve.rows) for curve in surface.curves)
        if min(shape) >= FEWEST and cells >= FILLED * shape[0] * shape[1]:
            found.append(surface)
    return found
