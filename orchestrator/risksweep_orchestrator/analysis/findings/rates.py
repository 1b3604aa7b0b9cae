"""How fast estimation error falls with n, and approximation error with m."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from risksweep_orchestrator.analysis.findings.bundle import Bundle
from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.inference import Flags, Floats, Integers, mean
from risksweep_orchestrator.analysis.findings.powers import Fit, fit_powers, latest_start, left_out
from risksweep_orchestrator.analysis.findings.shapes import moves_of, turning_points
from risksweep_orchestrator.analysis.findings.wording import amount, finite, power, setting

PAST_PEAK = 2  # a fit starts at this multiple of a peak's position, or later
PAST_THRESHOLD = 4  # and at this many samples per parameter, if that leaves enough points
SPIKE = 5  # a mean this many times one earlier and one later is a peak, even with few seeds
EARLY = 0.1  # the most that terms in p / n may add to an exponent that is called settled
NAMES = {
    "estimation": "estimation error",
    "approximation": "approximation error",
    "excess": "excess risk",
    "risk": "risk",
}
OBSTACLES = {
    "peak": "it has a peak at",
    "not_positive": "it is not clearly above zero at",
    "infinite": "some runs have infinite risk at",
    "unknown": "it is unknown at",
}


@dataclass(frozen=True)
class Law:
    """A power law for each curve, fitted past the last point that stands in the way of one."""

    fit: Fit
    obstacle: list[str]  # a key of OBSTACLES, or ""
    place: Integers  # the point at which it stands
    found: Flags


def law_of(bundle: Bundle, metric: str, floored: bool, points: slice = slice(None)) -> Law:
    values, x, cells = (
        bundle.metric(metric)[:, points],
        bundle.x[:, points],
        bundle.cells[:, points],
    )
    y, index = mean(values), np.arange(x.shape[1])
    peak = _peaks(values, y)
    if bundle.along == "n":
        peak |= bundle.panel.heavy[cells]
    flags = {
        "unknown": np.isnan(y),
        "infinite": np.isinf(y),
        "peak": peak,
        "not_positive": ~(left_out(values).min(axis=2) > 0),
    }
    last = np.stack([np.where(flag, index, -1).max(axis=1) for flag in flags.values()])
    place, names = last.max(axis=0), list(flags)
    obstacle = [
        names[k] if at >= 0 else "" for k, at in zip(last.argmax(axis=0), place, strict=True)
    ]
    clear = PAST_PEAK * np.where(peak, x, 0).max(axis=1, keepdims=True)
    earliest = np.maximum(place + 1, (x < clear).sum(axis=1))
    # Terms in p / n steepen a curve long after noise has hidden its bend from any test.
    load = np.nan_to_num(bundle.panel.column("n_params")[cells] / x) * (bundle.along == "n")
    load *= load[:, -1:] * PAST_THRESHOLD <= 1
    wanted = (load * PAST_THRESHOLD > 1).sum(axis=1)
    earliest = np.maximum(earliest, np.minimum(wanted, latest_start(x)))

    fit = fit_powers(x, values, load, earliest, floored)
    low, high = fit.interval
    found = fit.holds & np.isfinite(high - low) & ((high < 0) | (not floored))
    return Law(fit, obstacle, place, found)


def rates(bundle: Bundle) -> Iterator[Finding]:
    """A rate, or why there is none, for each curve of five points over a decade."""
    waiting = latest_start(bundle.x) >= 0
    if not waiting.any():
        return
    metric = "estimation" if bundle.along == "n" else "approximation"
    y = mean(bundle.metric(metric))
    decomposed = ~np.isnan(y).all(axis=1)
    if (these := waiting & decomposed & (y != 0).any(axis=1)).any():
        yield from _findings(bundle, metric, law_of(bundle, metric, floored=False), these)
    if bundle.along != "n" or not (waiting := waiting & ~decomposed).any():
        return

    # A class of fixed size leaves its approximation error in the excess, which flattens the slope.
    fixed = np.ptp(bundle.panel.column("m")[bundle.cells], axis=1) == 0
    if (waiting & ~fixed).any():
        law = law_of(bundle, "excess", floored=False)
        these = waiting & ~fixed & law.found & law.fit.straight
        yield from _findings(bundle, "excess", law, these)
        waiting &= ~these
    if waiting.any():
        yield from _findings(bundle, "risk", law_of(bundle, "risk", floored=True), waiting)


def _peaks(values: Floats, y: Floats) -> Flags:
    earlier = np.minimum.accumulate(y, axis=1)
    later = np.minimum.accumulate(y[:, ::-1], axis=1)[:, ::-1]
    top = y >= np.maximum(np.roll(y, 1, axis=1), np.roll(y, -1, axis=1))
    peak = top & (earlier > 0) & (later > 0) & (y / SPIKE > np.maximum(earlier, later))
    for curve, moves in enumerate(moves_of(values)):
        if len(moves) > 1:
            for turn, move in zip(turning_points(moves, y[curve].tolist()), moves, strict=False):
                peak[curve, turn] |= move.sign > 0
    return np.asarray(peak)


def _findings(bundle: Bundle, metric: str, law: Law, these: Flags) -> Iterator[Finding]:
    fit, along = law.fit, bundle.along
    with np.errstate(invalid="ignore", divide="ignore"):
        above = mean(bundle.metric(metric)) - np.nan_to_num(fit.floor)[:, None]
        slopes = (np.diff(np.log(above)) / np.diff(np.log(bundle.x))).tolist()
    bounded = bundle.panel.bounded[bundle.cells].any(axis=1) & (metric not in ("risk", "excess"))
    # The bias of a fixed penalty is a floor under the estimation error.
    lam = bundle.panel.column("lam")[bundle.cells]
    shrunk = (metric in ("estimation", "excess")) & (lam[:, 0] > 0) & (lam[:, 0] == lam[:, -1])
    early = fit.lag < -EARLY
    columns = fit.exponent, *fit.interval, fit.start, fit.bend, fit.straight, law.found, bounded
    rows = list(zip(*(column.tolist() for column in columns), strict=True))

    for curve in np.flatnonzero(these).tolist():
        exponent, low, high, start, bend, straight, found, bound = rows[curve]
        x, subject = bundle.ticks[curve], f"The mean {NAMES[metric]} of {bundle.names[curve]}"
        facts: dict[str, Any] = {"metric": metric}
        shared = {"local_slopes": list(map(finite, slopes[curve])), "bound": bound}
        obstacle = law.obstacle[curve]
        where = obstacle and f"{OBSTACLES[obstacle]} {along} = {setting(x[law.place[curve]])}"
        if not found:
            reason, why = obstacle, where
            if np.isfinite(high) and not fit.holds[curve]:
                reason = "curved"
                why = f"its slope, {power(exponent)} on average, reaches {power(exponent + bend)}"
            elif np.isfinite(start):
                reason, why = "unresolved", "the seeds do not determine an exponent"
            sentence = f"{subject} is given no single power law in {along}: {why}."
            facts |= {"reason": reason} | shared
            yield bundle.finding(curve, "no_rate", sentence, facts, reason, 1.6)
            continue

        first, (seeds, _, evidence) = x[int(start)], bundle.evidence[curve]
        verb = "falls" if high < 0 else "grows" if low > 0 else "varies"
        facts |= {"exponent": exponent, "low": low, "high": high, "fitted": [first, x[-1]]}
        settled = bool(straight and not early[curve] and not shrunk[curve])
        facts |= {"settled": settled} | shared
        if metric == "risk":
            facts["floor"] = float(fit.floor[curve])
            verb = f"approaches a fitted floor of {amount(facts['floor'])}"
        sentence = (
            f"{subject} {verb} as {along}^{power(exponent)} over {along} = {setting(first)} to "
            f"{setting(x[-1])} (95% interval {power(low)} to {power(high)}; {evidence})."
        )
        if obstacle:
            sentence += f" The fit starts there because {where}."
        if not straight:
            sentence += f" The slope is still moving, and reaches {power(exponent + bend)}."
        elif early[curve]:
            sentence += " With so few samples per parameter, the slope may flatten later."
        if shrunk[curve]:
            sentence += " A fixed penalty leaves a bias that no n removes, so this cannot last."
        if bound:
            side = "an upper" if metric == "approximation" else "a lower"
            sentence += f" This is the rate of {side} bound, as the best in class is not certain."
        if seeds == 1:
            sentence += " The interval reflects only the scatter about the fit."
        gist = f"{metric} {round(4 * exponent)}"
        # Of two rates, the sharper tells more.
        interest = (1 if low * high <= 0 else 7 if settled else 4) + round(
            0.5 / (1 + high - low), 4
        )
        yield bundle.finding(curve, "rate", sentence, facts, gist, interest)
