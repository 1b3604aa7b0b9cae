"""What a setting may be given as: a value, an expression, a range, {tune: …}, or a list."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from risksweep_orchestrator.errors import SpecError, shown, suggestion
from risksweep_orchestrator.spec.catalogue import Setting
from risksweep_orchestrator.spec.expressions import Expression, nearest
from risksweep_workers.settings import TUNABLE, Attachment, SameAs, Tuned, Value

MAX_POINTS = 100_000  # on one axis, and in all of a spec's ranges together
EXPRESSION_POINTS = 20  # what a point counts as if it is an expression, which is slow to read
MAX_CANDIDATES = 1000
RANGE_KEYS = ("linear", "log", "count", "step")


@dataclass(frozen=True)
class Candidates:
    """The values that `{tune: […]}` chooses among."""

    key: str
    items: list[Value | Expression]

    def __str__(self) -> str:
        return f"tuned in [{', '.join(map(str, self.items))}]"

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for item in self.items for name in names_in(item))

    def resolve(self, evaluate: Callable[[Expression], Any]) -> Tuned:
        """Return them in one order, so that the order written changes no key and no tie."""
        values: set[Any] = {evaluate(i) if isinstance(i, Expression) else i for i in self.items}
        return tuple(sorted(values, key=lambda value: TUNABLE[self.key] * value))


Item = Value | Expression | Candidates


def names_in(item: Item) -> frozenset[str]:
    """The settings that it is computed from."""
    return item.names if isinstance(item, Expression | Candidates) else frozenset()


@dataclass(frozen=True, eq=False)
class Given:
    """A setting as the spec has it."""

    where: str
    value: Any
    # Every algorithm, and every choice within one, reads the grid's axes again.
    checked: dict[Setting, list[Item]] = field(default_factory=dict, repr=False)

    @property
    def entries(self) -> list[Any]:
        """A lone value is a list of one."""
        return self.value if isinstance(self.value, list) else [self.value]


def items(setting: Setting, given: Given) -> list[Item]:
    """List the distinct values, checked, and the expressions, which wait for their cell."""
    if setting in given.checked:
        return given.checked[setting]
    where, entries = given.where, given.entries
    if not entries:
        raise SpecError(where, "the list is empty; give at least one value")
    points: list[object] = []
    for entry in entries:
        is_range = isinstance(entry, dict) and "tune" not in entry
        points += _range(entry, where) if is_range else [entry]
        if len(points) > MAX_POINTS:
            raise SpecError(where, f"an axis may have at most {MAX_POINTS:,} values")
    found = (_item(setting, point, where) for point in points)
    distinct = {item if isinstance(item, Attachment) else str(item): item for item in found}
    return given.checked.setdefault(setting, list(distinct.values()))


def check_ranges(sections: Mapping[str, Any]) -> None:
    """Refuse ranges that are too long together, before any of their values is checked."""
    waiting, points = list(sections.items()), 0
    while waiting:
        where, value = waiting.pop()
        if isinstance(value, list):
            waiting += [(where, entry) for entry in value]
        elif isinstance(value, dict):
            waiting += [(f"{where}.{key}", entry) for key, entry in value.items()]
            with suppress(SpecError):  # it is no range, or `items` will say what is wrong
                found = _range(value, where)
                points += len(found) * (EXPRESSION_POINTS if _is_expression(found[0]) else 1)
        if points > MAX_POINTS:
            raise SpecError(
                where,
                f"a spec's ranges may hold {MAX_POINTS:,} values in all, or "
                f"{MAX_POINTS // EXPRESSION_POINTS:,} expressions; use fewer points",
            )


def rounded(setting: Setting, value: Any) -> Any:
    """Round a number for a whole-number setting."""
    whole = setting.kind is int and isinstance(value, float) and math.isfinite(value)
    return nearest(value) if whole else value


def _item(setting: Setting, point: object, where: str) -> Item:
    if isinstance(point, dict):
        return _candidates(setting, point, where)
    if isinstance(setting.default, SameAs) and point == setting.default.word:
        return Expression(setting.default.key, where)
    if not _is_expression(point):
        return setting.check(rounded(setting, point), where)
    if setting.kind not in (int, float):
        raise SpecError(where, f"{setting.key} is not a number, so it cannot be an expression")
    return Expression(str(point).strip()[1:], where)


def _candidates(setting: Setting, entry: dict[str, Any], where: str) -> Candidates:
    if setting.key not in TUNABLE:
        tunable = ", ".join(TUNABLE)
        raise SpecError(where, f"cannot be tuned, as only {tunable} can; list its values instead")
    found = items(setting, Given(where, entry["tune"]))
    plain = [item for item in found if item is not None and not isinstance(item, Candidates)]
    if len(entry) > 1 or not 2 <= len(plain) == len(found) <= MAX_CANDIDATES:
        problem = f"write {{tune: [1, 10, 100]}}, with 2 to {MAX_CANDIDATES:,} numbers or ranges"
        raise SpecError(where, problem)
    return Candidates(setting.key, list(plain))


def _is_expression(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("=")


def _range(entry: dict[str, Any], where: str) -> list[object]:
    """Expand {linear or log: [first, last], count: k}, or {linear: [first, last], step: s}."""
    if unknown := [key for key in entry if key not in RANGE_KEYS]:
        hint = suggestion(unknown[0], (*RANGE_KEYS, "tune"))
        raise SpecError(where, f"a range has no key {shown(unknown[0])}; {hint}")
    if set(entry) not in ({"linear", "count"}, {"log", "count"}, {"linear", "step"}):
        forms = "{log: [1, 100], count: 5}, {linear: [0, 8], count: 5} or {linear: [0, 8], step: 2}"
        raise SpecError(where, f"write a range as {forms}")
    log = "log" in entry
    ends = entry["log" if log else "linear"]
    if not isinstance(ends, list) or len(ends) != 2:
        raise SpecError(where, f"a range needs its two ends, as [first, last], not {shown(ends)}")

    if "step" in entry:
        first, last, step = (_number(value, where) for value in (*ends, entry["step"]))
        steps = (last - first) / step if step else -1
        if not 0 <= steps < MAX_POINTS:
            raise SpecError(
                where, f"step must lead from {first:g} to {last:g} in under {MAX_POINTS:,}"
            )
        return [_tidy(first + i * step, step) for i in range(math.floor(steps + 1e-9) + 1)]

    count = _number(entry["count"], where)
    if count != int(count) or not 2 <= count <= MAX_POINTS:
        raise SpecError(where, f"count must be a whole number from 2 to {MAX_POINTS:,}")
    shares = [i / (count - 1) for i in range(int(count))]
    if any(map(_is_expression, ends)):
        a, b = (
            f"({e.strip()[1:].strip()})" if _is_expression(e) else _number(e, where) for e in ends
        )
        form = "= {a} * ({b} / {a}) ** {t}" if log else "= {a} + ({b} - {a}) * {t}"
        return [f"= {a}", *(form.format(a=a, b=b, t=t) for t in shares[1:-1]), f"= {b}"]

    first, last = (_number(end, where) for end in ends)
    if log and min(first, last) <= 0:
        raise SpecError(where, "a log range needs positive ends; list 0 beside it")
    if log:
        inner = [_tidy(first ** (1 - t) * last**t) for t in shares[1:-1]]
    else:
        inner = [_tidy(first + (last - first) * t, (last - first) / count) for t in shares[1:-1]]
    return [first, *inner, last]


def _number(value: Any, where: str) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise SpecError(where, f"a range is made of numbers, not {shown(value)}")


def _tidy(value: float, spacing: float = 0) -> float:
    """Drop rounding error, so that a range's 0.01 is the same job as a typed 0.01."""
    return 0.0 if abs(value) < 1e-9 * abs(spacing) else float(f"{value:.13g}")
