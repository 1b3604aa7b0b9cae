"""What a metric is read against: its training twin, its floor, its theory and the threshold."""

from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats


class Guides(NamedTuple):
    """A value for each cell of a curve, or NaN."""

    training: Floats
    bayes: Floats
    theory: Floats


def guides(curve: Curve, y: str) -> Guides:
    def median(metric: str) -> Floats:
        return curve.numbers(f"{metric}_median")

    blank = np.full(len(curve.rows), np.nan)
    if y == "risk":
        bayes = median("bayes_risk")
        return Guides(median("train_risk"), bayes, bayes + median("theory_excess"))
    if y == "error":
        return Guides(median("train_error"), median("bayes_error"), blank)
    if y == "estimation":
        return Guides(blank, blank, median("theory_excess") - median("approximation"))
    return Guides(blank, blank, median("theory_excess") if y == "excess" else blank)


def thresholds(curve: Curve, y: str = "risk") -> list[float]:
    """The x at which there are as many parameters as labels to fit, interpolated between cells."""
    if len(curve.rows) == 1 or isinstance(curve.values(curve.x)[0], str | bool):
        return []
    if y in ("approximation", "best_risk", "bayes_risk"):  # these do not depend on n
        return []
    x, spare = curve.numbers(curve.x), spare_parameters(curve)
    if not spare.any():  # every cell is on the threshold, so it has no place along this axis
        return []
    before = np.flatnonzero(spare[:-1] * spare[1:] < 0)
    share = spare[before] / (spare[before] - spare[before + 1])
    return [*x[spare == 0].tolist(), *(x[before] + share * np.diff(x)[before]).tolist()]


def spare_parameters(curve: Curve) -> Floats:
    return curve.numbers("n_params") / curve.numbers("outputs") - curve.numbers("n")
