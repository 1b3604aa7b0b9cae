"""The n from which the excess risk stays at or below a target."""

import math
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from risksweep_orchestrator.analysis.findings.bundle import Bundle
from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.inference import (
    Flags,
    Floats,
    mean,
    mean_interval,
    median,
    median_interval,
)
from risksweep_orchestrator.analysis.findings.powers import FEWEST_POINTS
from risksweep_orchestrator.analysis.findings.rates import NAMES, law_of
from risksweep_orchestrator.analysis.findings.wording import amount, setting

FARTHEST = 4  # times the largest n
BACK_TEST = 0.1  # the relative error allowed in forecasting the largest point, beside its noise
NEAR = 20  # within this many samples of interpolation, the mean's interval is too narrow


def sample_complexities(bundle: Bundle, target: float) -> Iterator[Finding]:
    # Where the Bayes risk is unknown, the target can only be meant for the risk.
    has_excess = ~np.isnan(mean(bundle.metric("excess"))).any(axis=1)
    for metric, these in (("excess", has_excess), ("risk", ~has_excess)):
        if these.any():
            some = Bundle(bundle.panel, bundle.along, bundle.others, bundle.cells[these])
            yield from _findings(some, metric, target)


def _findings(bundle: Bundle, metric: str, target: float) -> Iterator[Finding]:
    near = _near_interpolation(bundle)
    bands = _bands(bundle.metric(metric), near)
    crossings = np.stack([_crossing(bundle.x, band, target) for band in bands])
    floor, floor_error = mean_interval(bundle.metric("approximation")[:, -1])
    bounded = bundle.panel.bounded[bundle.cells[:, -1]]
    fixed = ~(np.ptp(bundle.panel.column("m")[bundle.cells], axis=1) > 0)
    short = np.isinf(crossings[0])
    blocked = short & fixed & (floor - np.nan_to_num(floor_error) > target)
    forecasts = np.full_like(crossings, np.nan)
    if (short & ~blocked).any() and bundle.x.shape[1] > FEWEST_POINTS:
        forecasts = _forecasts(bundle, metric, target, bands[:, :, -1], fixed & ~np.isnan(floor))

    for curve, x in enumerate(bundle.ticks):
        n, low, high = crossings[:, curve].tolist()
        # The statistic that decides is that of the last point above the target.
        typical = "median" if near[curve, max(bisect_left(x, n) - 1, 0)] else "mean"
        subject = f"The {typical} {NAMES[metric]} of {bundle.names[curve]}"
        goal, (seeds, _, evidence) = amount(target), bundle.evidence[curve]
        missed = f"{subject} is still {amount(bands[0, curve, -1])} at n = {setting(x[-1])}"
        if n == 0:
            method, n = "at_most", x[0]
            claim = f"{subject} is already within {goal} at n = {setting(n)}, the smallest tried"
        elif not short[curve]:
            method, claim = "interpolated", f"{subject} is within {goal} from n = {_size(n)}"
        elif blocked[curve] and not bounded[curve]:
            method = "below_approximation"
            claim = (
                f"No n brings the {NAMES[metric]} of {bundle.names[curve]} down to {goal}, since "
                f"its approximation error is {amount(floor[curve])}"
            )
        elif forecasts[0, curve] <= FARTHEST * x[-1]:
            method, (n, least, high) = "forecast", forecasts[:, curve].tolist()
            low, high = min(low, least), high if high <= FARTHEST * x[-1] else math.inf
            claim = f"{missed}, and is forecast to reach {goal} at n = {_size(n)}"
        else:
            method, claim = "out_of_reach", f"{missed}, and no sound forecast reaches {goal}"
            if blocked[curve]:
                claim += f"; an upper bound on its approximation error is {amount(floor[curve])}"

        sizes = [_whole(n), _whole(low), _whole(high)]
        if sizes[0] is None or seeds == 1:
            sizes[1:] = None, None
        interval = _interval(sizes[1], sizes[2])
        sentence = f"{claim} ({interval}{evidence})."
        facts = {"target": target} | dict(zip(("n", "low", "high"), sizes, strict=True))
        found = facts | {"metric": metric, "statistic": typical, "method": method}
        interest = {"interpolated": 7.8, "forecast": 7.7}.get(method, 4.5)
        yield bundle.finding(curve, "sample_complexity", sentence, found, method, interest)


def _near_interpolation(bundle: Bundle) -> Flags:
    panel = bundle.panel
    n, size = bundle.x, panel.column("n_params")[bundle.cells]
    unpenalised = (panel.column("lam") == 0) & np.isnan(panel.column("steps"))
    close = (np.abs(n - size) < NEAR) & (n < 2 * size) & (size < 2 * n)
    return np.asarray(panel.heavy[bundle.cells] | (close & unpenalised[bundle.cells]))


def _bands(values: Floats, near: Flags) -> Floats:
    """The mean, or the median where `near`, and the ends of its interval: [3, curve, point]."""
    centre, half = mean_interval(values)
    with np.errstate(all="ignore"):
        # On the log scale, since errors are skewed. A noisy excess may be too near 0 for that.
        factor = np.exp(half / centre)
        skewed = np.stack([centre, centre / factor, centre * factor])
        bands = np.where(half < 2 * centre, skewed, [centre, centre - half, centre + half])
    bands[:, near] = median(values[near]), *median_interval(values[near])
    # With no interval, as for an infinite mean, a point is above the target or in doubt.
    bands[1] = np.where(np.isnan(bands[1]), bands[0], bands[1])
    return bands


def _crossing(x: Floats, y: Floats, target: float) -> Floats:
    """Where y last comes down to the target: 0 if it is never above, and inf if it ends above."""
    above = np.where(y <= target, -1, np.arange(x.shape[1])).max(axis=1)
    pair = np.clip(above[:, None] + [0, 1], 0, x.shape[1] - 1)
    (x0, x1), (y0, y1) = np.take_along_axis(x, pair, 1).T, np.take_along_axis(y, pair, 1).T
    with np.errstate(all="ignore"):
        share = np.where(y1 > 0, np.log(y0 / target) / np.log(y0 / y1), np.nan)
        found = x0 * (x1 / x0) ** np.where(np.isnan(share), 1, share)
    return np.select([above < 0, above == x.shape[1] - 1], [0, np.inf], found)


def _forecasts(
    bundle: Bundle, metric: str, target: float, last: Floats, decomposed: Flags
) -> Floats:
    """n and its interval, as [3, curve], or NaN unless the largest n is foreseen from the rest."""
    found, x = np.full((3, len(bundle)), np.nan), bundle.x
    for these, floored in ((decomposed, False), (~decomposed, True)):
        if not these.any():
            continue
        falling = metric if floored else "estimation"
        law, trial = (law_of(bundle, falling, floored, slice(end)) for end in (None, -1))
        seen, noise = mean_interval(bundle.metric(falling)[:, -1])
        floor, doubt = law.fit.floor, law.fit.floor_error
        if not floored:
            floor, doubt = mean_interval(bundle.metric("approximation")[:, -1])
        with np.errstate(all="ignore"):
            foreseen = trial.fit.last * (x[:, -1] / x[:, -2]) ** trial.fit.exponent
            miss = np.abs(trial.fit.floor + foreseen - seen)
            passed = miss <= BACK_TEST * foreseen + np.minimum(np.nan_to_num(noise), foreseen / 2)

            low, high = law.fit.interval
            floors = floor + np.nan_to_num(doubt) * np.array([[0], [-1], [1]])
            levels = np.stack([floor + law.fit.last, *last[1:]])
            levels[1:] = np.fmin(levels[1], levels[0]), np.fmax(levels[2], levels[0])
            left = np.maximum(target - floors, 0) / (levels - floors)
            n = x[:, -1] * np.minimum(left, 1) ** (1 / np.stack([law.fit.exponent, low, high]))
        sound = these & law.found & trial.found & passed & (high < 0)
        found[:, sound] = np.where(left > 0, n, np.inf)[:, sound]
    return found


def _whole(n: float) -> int | None:
    return math.ceil(n * (1 - 1e-9)) if 0 < n < math.inf else None


def _size(n: float) -> str:
    return setting(_whole(n))


def _interval(low: int | None, high: int | None) -> str:
    if low and high:
        return f"95% interval {setting(low)} to {setting(high)}; "
    if low or high:
        return f"95% interval: at {'least' if low else 'most'} {setting(low or high)}; "
    return ""
