"""Numbers and lists as a sentence gives them, and as JSON does."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

MOST_LISTED = 4


def amount(value: float, digits: int = 3) -> str:
    """A measured value."""
    return "infinity" if value == math.inf else f"{value:.{digits}g}".replace("-", "−")


def amounts(values: Sequence[float]) -> list[str]:
    """Measured values, with the digits that tell each from the next."""
    for digits in range(3, 8):
        texts = [amount(value, digits) for value in values]
        if all(first != second for first, second in pairwise(texts)):
            return texts
    return list(map(amount, values))


def setting(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (
        f"{value:,}"
        if isinstance(value, int)
        else f"{value:.4g}"
        if isinstance(value, float)
        else str(value)
    )


def power(value: float) -> str:
    """An exponent, to two decimals."""
    return f"{round(value, 2) + 0.0:.2f}".replace("-", "−")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    if len(items) > MOST_LISTED + 1:
        items = [*items[:MOST_LISTED], f"{len(items) - MOST_LISTED:,} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def named(algorithm: str, at: Mapping[str, object]) -> str:
    """As in: ridge (n = 100, lam = 0.1)."""
    settings = ", ".join(f"{key} = {setting(value)}" for key, value in at.items())
    return f"{algorithm} ({settings})" if settings else algorithm


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def spans(x: Sequence[float], labels: Sequence[Any]) -> dict[Any, list[list[float]]]:
    """For each label, the first and last x of each run of points that bear it."""
    found: dict[Any, list[list[float]]] = {}
    start = 0
    for label, run in groupby(labels):
        end = start + len(list(run))
        found.setdefault(label, []).append([x[start], x[end - 1]])
        start = end
    return found


def stretches(along: str, runs: list[list[float]]) -> str:
    """As in: m = 2 to 10 and 50."""
    texts = [setting(a) if a == b else f"{setting(a)} to {setting(b)}" for a, b in runs]
    return f"{along} = {listed(texts)}"
