"""The part of an algorithm's grid in which every choice (model, solver, target, …) is fixed.

The choices decide which settings exist. Only those, and what their expressions need, are
multiplied out, so an axis that these jobs ignore costs nothing.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any, NamedTuple

from risksweep_orchestrator.errors import SpecError, suggestion
from risksweep_orchestrator.spec.axes import Candidates, Item, items, names_in, rounded
from risksweep_orchestrator.spec.catalogue import REQUIRED, Setting, own_axis, settings_of
from risksweep_orchestrator.spec.document import Settings, Spec
from risksweep_orchestrator.spec.expressions import Expression
from risksweep_orchestrator.spec.tables import Filled
from risksweep_orchestrator.usercode.naming import as_named
from risksweep_workers.cell import Cell
from risksweep_workers.settings import DefaultBy, SameAs, Value


class Point(NamedTuple):
    cell: Cell
    own: dict[str, Value]  # the user's own axes that it depends on
    position: dict[str, str]  # on each axis, its value or its expression


class Subgrid:
    def __init__(
        self,
        spec: Spec,
        label: str,
        given: Settings,
        known: dict[str, Setting],
        choices: dict[str, str],
    ) -> None:
        self.label, self.given, self.choices = label, given, choices
        if choices["kind"] == "file" and "table" not in given:
            raise SpecError(given["kind"].where, "file must be the only kind, and stand under data")
        self.classes: dict[str, type] = {}
        self.declared = dict(self._declared(Cell))
        self.settings = known | {key: own_axis(key) for key in spec.own_axes} | self.declared

        self.items: dict[str, list[Item]] = {}
        self.needs: dict[str, set[str]] = {}
        for key in self.declared:
            self._include(key)
        # A key of the user's own may also serve only `where` or the report, as m / n does.
        wanted = {spec.x, *(name for clause in spec.where for name in clause.names)}
        for key in spec.own_axes:
            if key in wanted and self._adds_no_axis(key, set()):
                self._include(key)
        self.tuned = [k for k, v in self.items.items() if any(isinstance(i, Candidates) for i in v)]
        self.own = [key for key in spec.own_axes if key in self.items]
        # A clause about a setting that these jobs lack does not filter them.
        self.where = [clause for clause in spec.where if clause.names <= self.items.keys()]

        for key, needed in self.needs.items():
            for tuned in needed.intersection(self.tuned):
                problem = f"is computed from {tuned}, which is tuned; give one of them plain values"
                raise SpecError(self.location(key), problem)
        try:
            self.order = list(TopologicalSorter(self.needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"depends on itself ({' → '.join(cycle)}); give one of these a value"
            raise SpecError(self.location(next(k for k in cycle if k in given)), problem) from None

    @property
    def size(self) -> int:
        """The number of cells before `where`, counting each candidate of a tuned setting as one."""
        return math.prod(
            sum(len(item.items) if isinstance(item, Candidates) else 1 for item in found)
            for found in self.items.values()
        )

    def location(self, key: str) -> str:
        if key in self.given:
            return self.given[key].where
        return f"grid.{key}" if key in ("n", "m", "d") else f"algorithms.{self.label}.{key}"

    def sources(self, key: str) -> set[str]:
        """Every key that the user's expression for `key` depends on, however indirectly."""
        found: set[str] = set()
        waiting = [key] if key in self.given and key in self.needs else []
        while waiting:
            new = self.needs[waiting.pop()] - found
            found |= new
            waiting += new
        return found

    def points(self) -> Iterator[Point | None]:
        """Yield each cell, or None in place of one that `where` removes."""
        axes = [key for key in self.items if len(self.items[key]) > 1]
        fixed = {key: found[0] for key, found in self.items.items()}
        derived = [key for key in self.order if self._has_expression(key)]
        own = (key for key, given in self.given.items() if not isinstance(given, Filled))
        written = {key: str(fixed[key]) for key in own if key in fixed and key not in axes}
        build = self._builder(Cell)
        for picked in product(*(self.items[key] for key in axes)):
            chosen = dict(zip(axes, picked, strict=True))
            values: dict[str, Any] = fixed | chosen
            computed = {key: values[key] for key in derived if isinstance(values[key], Expression)}
            for key, expression in computed.items():
                values[key] = rounded(self.settings[key], expression.evaluate(values))
            if not all(_holds(clause, values) for clause in self.where):
                yield None
                continue
            for key, expression in computed.items():
                values[key] = self._checked(key, expression, values[key])
            for key in self.tuned:
                if isinstance(values[key], Candidates):
                    values[key] = values[key].resolve(partial(self._computed, key, values))
            position = as_named(written | {key: str(item) for key, item in chosen.items()})
            yield Point(build(values).canonical(), {key: values[key] for key in self.own}, position)

    def _computed(self, key: str, values: dict[str, Any], expression: Expression) -> Value:
        value = rounded(self.settings[key], expression.evaluate(values))
        return self._checked(key, expression, value)

    def _checked(self, key: str, expression: Expression, value: object) -> Value:
        origin = f", which is what {expression.source!r} gives"
        return self.settings[key].check(value, self.location(key), origin)

    def _declared(self, owner: type) -> Iterator[tuple[str, Setting]]:
        for setting in settings_of(owner).values():
            yield setting.key, setting
            if setting.choice:
                self.classes[setting.key] = setting.choice.registry[self.choices[setting.key]]
                yield from self._declared(self.classes[setting.key])

    def _items_of(self, key: str) -> list[Item]:
        setting = self.settings[key]
        if key in self.choices:
            return [self.choices[key]]
        if key in self.given:
            return items(setting, self.given[key])
        if isinstance(setting.default, SameAs):
            return [Expression(setting.default.key, self.location(key))]
        if isinstance(setting.default, DefaultBy):
            return [setting.default.choose(self.classes)]
        if setting.default is REQUIRED:
            problem = f"is missing; {self.label} needs it, in the grid or in the algorithm"
            raise SpecError(self.location(key), problem)
        return [setting.default]

    def _has_expression(self, key: str) -> bool:
        return any(isinstance(item, Expression) for item in self.items[key])

    def _include(self, key: str) -> None:
        waiting = [key]
        while waiting:
            if (key := waiting.pop()) not in self.items:
                self.items[key] = self._items_of(key)
                self.needs[key] = self._names(self.items[key])
                waiting += sorted(self.needs[key])

    def _names(self, found: list[Item]) -> set[str]:
        """The keys that these items' expressions name."""
        available = self.declared.keys() | self.given.keys()
        tuned = [each for item in found if isinstance(item, Candidates) for each in item.items]
        expressions = [item for item in (*found, *tuned) if isinstance(item, Expression)]
        for expression in expressions:
            for name in sorted(expression.names):
                if name not in available:
                    hint = suggestion(name, available)
                    raise expression.error(f"uses {name}, which {self.label} does not have; {hint}")
                if self.settings[name].kind is str and name not in self.declared:
                    raise expression.error(f"uses {name}, which {self.label} ignores")
        return {name for expression in expressions for name in expression.names}

    def _adds_no_axis(self, key: str, visiting: set[str]) -> bool:
        if key in self.items or key in visiting:
            return True
        if key not in self.given or len(found := self._items_of(key)) > 1:
            return False
        visiting.add(key)
        return all(self._adds_no_axis(name, visiting) for name in names_in(found[0]))

    def _builder(self, owner: type) -> Any:
        """Return a function from values to an `owner`. Cells share their equal parts."""
        settings = settings_of(owner)
        parts = {n: self._builder(self.classes[s.key]) for n, s in settings.items() if s.choice}
        keys = [key for key, setting in self._declared(owner) if not setting.choice]

        @cache
        def make(*found: Value) -> Any:
            values = dict(zip(keys, found, strict=True))
            plain = {name: values[s.key] for name, s in settings.items() if not s.choice}
            return owner(**plain, **{name: part(values) for name, part in parts.items()})

        return lambda values: make(*(values[key] for key in keys))


def choices(
    label: str, given: Settings, waiting: tuple[Setting, ...], made: dict[str, str]
) -> Iterator[dict[str, str]]:
    """Yield each way to make the `waiting` choices, and the choices inside those."""
    if not waiting:
        yield made
        return
    setting, *rest = waiting
    assert setting.choice
    if setting.key in made:  # two parts share this setting
        names = [made[setting.key]]
    elif setting.key in given:
        names = [str(name) for name in items(setting, given[setting.key])]
    elif setting.choice.follows:
        names = [made[setting.choice.follows]]
    elif setting.default is REQUIRED:
        options = ", ".join(setting.choice.registry)
        raise SpecError(f"algorithms.{label}.{setting.key}", f"is missing; choose from {options}")
    else:
        names = [setting.default]
    for name in names:
        inner = choices_in(setting.choice.registry[name])
        yield from choices(label, given, (*rest, *inner), made | {setting.key: name})


def choices_in(owner: type) -> tuple[Setting, ...]:
    return tuple(setting for setting in settings_of(owner).values() if setting.choice)


def _holds(clause: Expression, values: dict[str, Any]) -> bool:
    """A clause about a setting that has no one value here does not filter."""
    unset = any(isinstance(values[name], Candidates | None) for name in clause.names)
    return unset or bool(clause.evaluate(values))
