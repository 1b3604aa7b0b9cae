"""The shape of a curve, from the rises and falls that paired tests resolve."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.findings.bundle import Bundle
from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.inference import (
    LEVEL,
    Floats,
    Integers,
    logs,
    mean,
    pairwise_signs,
)
from risksweep_orchestrator.analysis.findings.wording import amount, amounts, listed, setting

MOST_TESTED = 64  # points of one curve
SPIKE = 2  # a median this many times those at both ends is mentioned, even if unresolved
SLIGHT = 0.05  # on a curve whose medians differ by less than this share, turns count for little
INTEREST = {
    "multiple_descent": 8.2,
    "double_descent": 8.1,
    "peaked": 8.0,
    "u_shaped": 6.0,
    "increasing": 2.5,
    "decreasing": 2.5,
    "unresolved": 0.0,
}
PHRASES = {
    "multiple_descent": "shows multiple descent",
    "double_descent": "shows double descent",
    "peaked": "has a peak",
    "u_shaped": "is U-shaped",
    "increasing": "rises",
    "decreasing": "falls",
}


class Move(NamedTuple):
    sign: int  # 1 for a rise
    start: int
    end: int


def moves_of(values: Floats) -> list[list[Move]]:
    """For each curve of [curve, point, seed], a longest series of alternating rises and falls.

    Each is a paired t-test of the logarithms, corrected by Bonferroni for all pairs of points.
    """
    curves, points, _ = values.shape
    found: list[list[Move]] = [[] for _ in range(curves)]
    if points < 2:
        return found
    logged = logs(values)
    tested = _tested(mean(logged))
    level = LEVEL / (points * (points - 1) / 2)
    signs = pairwise_signs(np.take_along_axis(logged, tested[..., None], axis=1), level)

    # Taking whichever move ends first leaves the most room for later ones.
    last, free = np.zeros(curves, dtype=np.int8), np.zeros(curves, dtype=np.int64)
    for end in range(1, tested.shape[1]):
        into = signs[:, :end, end]
        turns = (into != 0) & (into != last[:, None]) & (np.arange(end) >= free[:, None])
        these = np.flatnonzero(turns.any(axis=1))
        start = turns[these].argmax(axis=1)
        last[these], free[these] = into[these, start], end
        columns = these, last[these], tested[these, start], tested[these, end]
        for curve, *move in zip(*(column.tolist() for column in columns), strict=True):
            found[curve].append(Move(*move))
    return found


def turning_points(moves: list[Move], heights: list[float]) -> list[int]:
    """Where the curve turns after each move but the last: its highest or lowest point there."""
    turns: list[int] = []
    for place, move in enumerate(moves[:-1]):
        stop = moves[place + 2].start if place + 2 < len(moves) else len(heights) - 1
        first = max([move.start, *turns[-1:]]) + 1
        between = range(first, max(stop, first + 1))
        turns.append((max if move.sign > 0 else min)(between, key=heights.__getitem__))
    return turns


def shapes(bundle: Bundle) -> Iterator[Finding]:
    medians = bundle.panel.median_risk[bundle.cells]
    # A curve that spans more tells more, and so does one along the axis that is drawn.
    spread = np.ptp(logs(medians[..., None])[..., 0], axis=1)
    main = bundle.along == bundle.panel.axis_of(bundle.panel.layout.x)
    bonus = np.round(main + 0.5 * spread / (1 + spread), 6).tolist()
    heavy = np.asarray(bundle.panel.heavy[bundle.cells].any(axis=1))

    found = zip(moves_of(bundle.metric("risk")), bundle.ticks, medians.tolist(), strict=True)
    for curve, (moves, x, risk) in enumerate(found):
        seeds, infinite, evidence = bundle.evidence[curve]
        turns = turning_points(moves, risk)
        peaks = [x[turn] for turn, move in zip(turns, moves, strict=False) if move.sign > 0]
        shape = _shape(moves, len(peaks))
        if moves:
            course = _course(bundle.along, x, risk, moves, turns)
            sentence = (
                f"The risk of {bundle.names[curve]} {PHRASES[shape]} as {bundle.along} grows: "
                f"its median goes {course} ({evidence}; significant at 5%)."
            )
        else:
            sentence = _unresolved(bundle, curve, risk)
        top = max(risk)
        if SPIKE * max(risk[0], risk[-1]) < top and not peaks:
            sentence += (
                f" The median reaches {amount(top)} at {bundle.along} = "
                f"{setting(x[risk.index(top)])}, but more seeds are needed to resolve a peak."
            )
        if heavy[curve]:
            sentence += " Near interpolation the risk has a heavy tail, so means are unreliable."
        facts = {"shape": shape, "peaks": peaks, "seeds": seeds, "infinite": infinite}
        interest = (
            INTEREST["decreasing" if moves and spread[curve] < SLIGHT else shape] + bonus[curve]
        )
        yield bundle.finding(curve, "shape", sentence, facts, shape, interest)


def _tested(heights: Floats) -> Integers:
    """Every point, or on a long curve its ends and the extremes of each of 31 stretches."""
    curves, points = heights.shape
    if points <= MOST_TESTED:
        return np.broadcast_to(np.arange(points), heights.shape)
    chosen = [np.full(curves, end) for end in (0, points - 1)]
    for part in np.array_split(np.arange(1, points - 1), MOST_TESTED // 2 - 1):
        chosen += [part[heights[:, part].argmin(axis=1)], part[heights[:, part].argmax(axis=1)]]
    return np.sort(np.stack(chosen, axis=1), axis=1)


def _shape(moves: list[Move], peaks: int) -> str:
    if not moves:
        return "unresolved"
    if peaks > 1:
        return "multiple_descent"
    if moves[0].sign > 0:
        return "peaked" if peaks else "increasing"
    return "double_descent" if peaks else "u_shaped" if len(moves) > 1 else "decreasing"


def _course(
    along: str, x: list[float], risk: list[float], moves: list[Move], turns: list[int]
) -> str:
    """From the first point to the last, unless those would belie the moves beside them."""
    stops = [0, *turns, len(x) - 1]
    if not moves[0].sign * (risk[stops[1]] - risk[0]) > 0:
        stops[0] = moves[0].start
    if not moves[-1].sign * (risk[-1] - risk[stops[-2]]) > 0:
        stops[-1] = moves[-1].end
    heights = zip(amounts([risk[stop] for stop in stops]), stops, strict=True)
    first, *rest = [f"{height} at {along} = {setting(x[stop])}" for height, stop in heights]
    if not turns:
        return f"from {first} to {rest[0]}"
    ways = ["up" if move.sign > 0 else "down" for move in moves]
    legs = [f"{way} to {stop}" for way, stop in zip(ways, rest, strict=True)]
    return f"from {first} {listed(legs)}"


def _unresolved(bundle: Bundle, curve: int, risk: list[float]) -> str:
    name, along, (seeds, _, evidence) = bundle.names[curve], bundle.along, bundle.evidence[curve]
    if min(risk) == np.inf:
        return f"The median risk of {name} is infinite at every {along} ({evidence})."
    if max(risk) == 0:
        return f"The median risk of {name} is zero, up to rounding, at every {along} ({evidence})."
    if len(risk) == 1:
        evidence = f"there is a result at only one {along}"
    elif seeds == 1:
        evidence = "one seed cannot tell a change from chance"
    return f"No rise or fall in the risk of {name} is resolved along {along} ({evidence})."
