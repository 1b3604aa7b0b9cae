"""What a metric is read against: its training twin, its floor, its theory and the threshold."""

from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats

# With these losses a perfect fit begins where the classes become separable, well before m = n.
MARGIN_LOSSES = {"logistic", "hinge", "cross_entropy"}
NEARLY_FITTED = 0.05  # a training risk below this share of the risk counts as interpolation


class Guides(NamedTuple):
    """A value for each cell of a curve, or NaN."""

    training: Floats
    bayes: Floats
    circled: Floats  # what the metric should equal, for the reason that `meaning` gives
    meaning: str = "theory, for the mean"


def guides(curve: Curve, y: str) -> Guides:
    def median(metric: str) -> Floats:
        return curve.numbers(f"{metric}_median")

    blank = np.full(len(curve.rows), np.nan)
    if y == "risk":
        bayes = median("bayes_risk")
        return Guides(median("train_risk"), bayes, bayes + median("theory_excess"))
    if y == "error":
        return Guides(median("train_error"), median("bayes_error"), blank)
    if y == "risk_se":
        # The curves' own `risk_se` is the error of the mean over seeds.
        spread = curve.numbers("risk_se") * np.sqrt(
            curve.numbers("seeds") - curve.numbers("failed")
        )
        return Guides(blank, blank, spread, "standard deviation of the risk over seeds")
    if y == "estimation":
        return Guides(blank, blank, median("theory_excess") - median("approximation"))
    return Guides(blank, blank, median("theory_excess") if y == "excess" else blank)


def thresholds(curve: Curve, y: str = "risk") -> list[float]:
    """The x at which there are as many parameters as labels, if the fit interpolates there.

    A penalty, an early stop or a single pass keeps it from doing so.
    """
    if len(curve.rows) == 1 or isinstance(curve.values(curve.x)[0], str | bool):
        return []
    if y in ("approximation", "best_risk", "bayes_risk"):  # these do not depend on n
        return []
    if MARGIN_LOSSES.intersection(curve.values("loss")):
        return []
    x, spare = curve.numbers(curve.x), spare_parameters(curve)
    if not spare.any():  # every cell is on the threshold, so it has no place along this axis
        return []
    fitted = curve.numbers("train_risk_median") < NEARLY_FITTED * curve.numbers("risk_median")
    # Without noise the risk vanishes on the threshold too, so a neighbour may have to vouch for it.
    fitted &= spare >= 0
    beside = fitted | np.r_[fitted[1:], False] | np.r_[False, fitted[:-1]]
    before = np.flatnonzero((spare[:-1] * spare[1:] < 0) & (fitted[:-1] | fitted[1:]))
    share = spare[before] / (spare[before] - spare[before + 1])
    between = x[before] + share * np.diff(x)[before]
    return [*x[(spare == 0) & beside].tolist(), *between.tolist()]


def spare_parameters(curve: Curve) -> Floats:
    return curve.numbers("n_params") / curve.numbers("outputs") - curve.numbers("n")
