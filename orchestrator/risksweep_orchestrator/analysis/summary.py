"""A line per curve, for the terminal and the report."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_workers.grouping import positions

# An upper bound on the best in class bounds one term from above, and the other from below.
BOUNDS = {"approximation": "≤ ", "estimation": "≥ "}


class Point(NamedTuple):
    curve: Curve
    row: int  # in the curves table
    risk: float  # the median; +inf if half of the seeds diverged, NaN if none has a result

    def get(self, column: str) -> Any:
        return self.curve.table[column][self.row].as_py()


def lowest_points(curves: list[Curve]) -> list[Point]:
    """Each curve's cell of least median risk."""
    points = []
    for curve in curves:
        risk = curve.numbers("risk_median")
        lowest = int(np.argsort(risk, kind="stable")[0])  # NaN sorts last
        points.append(Point(curve, int(curve.rows[lowest]), float(risk[lowest])))
    return points


def summary_rows(points: list[Point], most: int) -> tuple[list[str], list[list[str]]]:
    """Lay out points as a header and rows of text, those of each score together.

    If there are too many, each score keeps its lowest.
    """
    scores = [[points[i] for i in v] for v in positions(p.get("score") for p in points).values()]
    if len(points) > most:
        scores = [sorted(alike, key=lambda p: (math.isnan(p.risk), p.risk)) for alike in scores]
        ranks = sorted((rank, i) for i, alike in enumerate(scores) for rank in range(len(alike)))
        kept = Counter(i for _, i in ranks[:most])
        scores = [alike[: kept[i]] for i, alike in enumerate(scores)]
    points, units = [point for alike in scores for point in alike], ["score"] * (len(scores) > 1)
    terms = [t for t in BOUNDS if any(p.get(f"{t}_median") is not None for p in points)]
    trouble = [t for t in ("diverged", "failed") if any(p.curve.numbers(t).any() for p in points)]

    rows = []
    for point in points:
        x, bound = point.get(point.curve.x), point.get("best_method") == "upper_bound"
        diverged = math.isinf(point.risk) and point.get("diverged")
        rows.append(
            [
                point.curve.name,
                f"{point.curve.x} = {f'{x:g}' if isinstance(x, float) else x}",
                *map(point.get, units),
                "diverged" if diverged else _number(point.get("risk_median")),
                *(_number(point.get(f"{t}_median"), BOUNDS[t] * bound) for t in terms),
                *(f"{point.curve.numbers(t).sum():,.0f}" for t in trouble),
            ]
        )
    return ["curve", "at", *units, "risk", *terms, *trouble], rows


def _number(value: float | None, prefix: str = "") -> str:
    if value is None:
        return "–"
    return "∞" if math.isinf(value) else f"{prefix}{value:.4g}"
