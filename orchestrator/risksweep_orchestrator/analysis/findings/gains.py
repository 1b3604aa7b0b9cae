"""The share of the risk that a doubling would remove, with an interval. Risks are [seed]."""

import math
from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.findings.inference import Floats, critical

# A verdict rests on one end of each interval, and that end holds with 95% confidence.
CONFIDENCE = 0.9
FEWEST_SEEDS = 3
# Each doubling of n gains a share of what the last one did: ½ under the parametric rate 1/n, and
# 1 on a power law with no floor.
USUAL_SHARE, SHARE_SPREAD, LEAST_SHARE = 0.5, 0.25, 0.25
# How far the next share may lie from the last, either way, as a fraction of it.
SHARE_DRIFT = 0.5


class Gain(NamedTuple):
    value: float
    low: float
    high: float
    se: float


class Splits(NamedTuple):
    """How far the seeds repeat one another's rows."""

    overlap: float = 0.0  # test rows over training rows; 0 where each seed draws its own
    same_test_rows: bool = False


def measured(before: Floats, after: Floats, test_error: float, splits: Splits) -> Gain | None:
    """g = 1 − mean(after) / mean(before), paired by seed; None if that cannot be had.

    Resplits share rows, so over J of them Var g = (1/J + overlap)·s² (Nadeau and Bengio, 2003).
    One test set moves g by about √(2|g|)·`test_error`, the relative error of one risk, as when the
    better fit is a projection of the worse. The spread s shows that only if the test rows change.
    """
    both = ~np.isnan(before + after)
    before, after = before[both], after[both]
    if both.sum() < FEWEST_SEEDS or not (np.isfinite(before + after).all() and before.any()):
        return None
    ratio = float(after.mean() / before.mean())
    spread = float(np.var((after - ratio * before) / before.mean(), ddof=1))
    of_test_rows = 2 * abs(1 - ratio) * (ratio * test_error) ** 2
    weight = 1 / len(before) + splits.overlap
    if splits.same_test_rows:
        # The training rows never change either, and add an error of the same form.
        se = math.sqrt(weight * spread + (1 + splits.overlap) * of_test_rows)
    else:
        se = math.sqrt(weight * max(spread, of_test_rows))
    half = se * float(critical(np.array([len(before) - 1]), 1 - CONFIDENCE)[0])
    return Gain(1 - ratio, 1 - ratio - half, min(1 - ratio + half, 1.0), se)


def forecast(earlier: Gain, last: Gain) -> Gain:
    """The gain of the next doubling of n, from those of the two before it.

    It is a share of the last gain. The share is last / earlier, drawn towards the usual one as far
    as noise hides it, and never above 1: no fitted exponent is trusted, and no floor is fitted.
    """
    doubt = (math.hypot(earlier.se, last.se) / SHARE_SPREAD) ** 2
    weight = earlier.value**2 + doubt
    share = (earlier.value * last.value + USUAL_SHARE * doubt) / weight if weight else USUAL_SHARE
    share = min(max(share, LEAST_SHARE), 1.0)
    ends = [
        share * (1 + drift) * end
        for drift in (-SHARE_DRIFT, SHARE_DRIFT)
        for end in (last.low, last.high)
    ]
    return Gain(share * last.value, min(ends), min(max(ends), 1.0), share * last.se)
