"""A sweep as dense arrays, so that thousands of curves are analysed in one NumPy call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.findings.finding import Finding, Settings
from risksweep_orchestrator.analysis.findings.inference import Flags, Floats, Integers, median
from risksweep_orchestrator.analysis.findings.wording import count, setting
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.store.snapshot import ABSENT
from risksweep_workers.columns import Method, Status

ROUNDING = 64 * np.finfo(np.float64).eps
ROUNDING_32 = 64 * float(np.finfo(np.float32).eps)
POINTS_AT_ONCE = 2**14
# The settings that say what is learnt and how it is scored, rather than how it is fitted.
PROBLEM = frozenset(
    {"n", "d", "score", "delta", "kind", "inputs", "spectrum", "target", "link", "teacher_width"}
    | {"signal", "weights", "noise", "noise_law", "dof", "labels", "flip", "flip_test"}
    | {
        "blocks",
        "separation",
        "classes",
        "path",
        "task",
        "test_fraction",
        "test_path",
        "standardise",
    }
)


@dataclass(frozen=True)
class Axis:
    codes: Integers  # [cell], into `values`
    values: list[Any]  # the last is None, for cells that ignore the axis


class Panel:
    """One algorithm's cells that have a result. Metrics are [cell, seed], with NaN for none."""

    def __init__(self, tables: Tables, label: str, rows: Integers, places: Integers) -> None:
        self.label, self.layout = label, tables.manifest.algorithms[label]
        self.own_axes = tables.manifest.own_axes
        self.cells = tables.manifest.cells.take(rows)
        self.seeds = self.layout.seed_array()
        self._measured = tables.measurements
        self._places = places  # [cell, seed], into the measurements, or ABSENT
        self._metrics: dict[str, Floats] = {}
        self._bundles: dict[str, list[Bundle]] = {}

    def column(self, key: str) -> Floats:
        """A numeric setting of each cell, or NaN."""
        if key not in self.cells.column_names or not _is_number(self.cells[key].type):
            return np.full(len(self.cells), np.nan)
        return np.asarray(self.cells[key], dtype=np.float64)

    def has(self, key: str, text: str) -> Flags:
        if key not in self.cells.column_names:
            return np.zeros(len(self.cells), dtype=bool)
        return np.asarray(pc.equal(self.cells[key], text).fill_null(False))

    def metric(self, name: str) -> Floats:
        """Per-seed values, in which whatever is only rounding error is exactly zero."""
        if name not in self._metrics:
            values = self._raw(name)
            if name == "risk":
                noiseless = ~(self._raw("bayes_risk") > 0)
                lost = noiseless & (np.abs(values) < self._rounding[:, None])
            else:
                risk = self.metric("risk")
                lost = np.abs(values) < ROUNDING * np.where(np.isfinite(risk), risk, 0)
                lost |= (risk == 0) & ~np.isnan(values)
            self._metrics[name] = np.where(lost, 0, values)
        return self._metrics[name]

    @cached_property
    def median_risk(self) -> Floats:
        return median(self.metric("risk"))

    @cached_property
    def heavy(self) -> Flags:
        return np.asarray(self.cells["heavy_tail"].is_valid())

    @cached_property
    def bounded(self) -> Flags:
        """Whether a cell's best in class is only an upper bound, for any seed."""
        bound = pc.equal(self._measured["best_method"], Method.upper_bound.name).fill_null(False)
        return np.asarray(np.append(np.asarray(bound), False)[self._places].any(axis=1))

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """The declared axes: n, m and d, then the others by name."""
        position = self.cells["position"].combine_chunks()
        cell = np.repeat(np.arange(len(position)), np.diff(np.asarray(position.offsets)))
        axes = {}
        for key in sorted(self.layout.axes, key=lambda k: ({"n": 0, "m": 1, "d": 2}.get(k, 3), k)):
            these = pc.equal(position.keys, key)
            texts = position.items.filter(these).dictionary_encode()
            codes = np.full(len(position), len(texts.dictionary))
            codes[cell[np.asarray(these)]] = np.asarray(texts.indices)
            kind = self.cells[key].type
            axes[key] = Axis(
                codes, [*(_parsed(t, kind) for t in texts.dictionary.to_pylist()), None]
            )
        return axes

    @property
    def numeric_axes(self) -> list[str]:
        return [key for key in self.axes if _is_number(self.cells[key].type)]

    def axis_of(self, key: str) -> str:
        return self.layout.follows.get(key, key)

    def settings(self, cells: Integers, keys: Sequence[str]) -> list[Settings]:
        found: list[Settings] = [{} for _ in cells]
        for key in keys:
            axis = self.axes[key]
            for at, code in zip(found, axis.codes[cells].tolist(), strict=True):
                if (value := axis.values[code]) is not None:
                    at[key] = value
        return found

    def bundles(self, key: str) -> list["Bundle"]:
        """The curves along `key`, an axis or a setting derived from one."""
        if key not in self._bundles:
            x, others = self.column(key), [k for k in self.axes if k != self.axis_of(key)]
            cells = np.flatnonzero(~np.isnan(x))
            curve = groups([self.axes[k].codes[cells] for k in others], len(cells))
            self._bundles[key] = [
                Bundle(self, key, others, cells[found]) for found in stacks(curve, x[cells])
            ]
        return self._bundles[key]

    def growing(self, key: str) -> list["Bundle"]:
        """The curves on which `key` grows and the problem stays the same, unlike n = 2·d."""
        axis = self.axis_of(key)
        moved = {k for k, source in self.layout.follows.items() if source == axis}
        same_problem = PROBLEM.isdisjoint(moved - {key})
        return self.bundles(key) if axis in {key, *self.own_axes} and same_problem else []

    @cached_property
    def _rounding(self) -> Floats:
        """The risk below which a noiseless fit is perfect. NaN if the labels' scale is unknown."""
        signal = np.where(self.has("labels", "real"), np.abs(self.column("signal")), np.nan)
        error = np.where(self.has("dtype", "float32"), ROUNDING_32, ROUNDING)
        squared = np.maximum(error**2, ROUNDING) * signal**2  # a closed form cancels at ε, not ε²
        return np.where(self.has("score", "absolute"), error * signal, squared)

    def _raw(self, name: str) -> Floats:
        return np.append(np.asarray(self._measured[name], dtype=np.float64), np.nan)[self._places]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Curves of one algorithm, with equally many points along one key."""

    panel: Panel
    along: str
    others: list[str]
    cells: Integers  # [curve, point], in order of `along`

    def __len__(self) -> int:
        return len(self.cells)

    def metric(self, name: str) -> Floats:
        """[curve, point, seed]"""
        return self.panel.metric(name)[self.cells]

    @cached_property
    def x(self) -> Floats:
        return self.panel.column(self.along)[self.cells]

    @cached_property
    def ticks(self) -> list[list[Any]]:
        """`x` as the spec gives it, in whole numbers where the setting takes only those."""
        whole = pa.types.is_integer(self.panel.cells[self.along].type)
        return list((self.x.astype(np.int64) if whole else self.x).tolist())

    @cached_property
    def at(self) -> list[Settings]:
        return self.panel.settings(self.cells[:, 0], self.others)

    @cached_property
    def names(self) -> list[str]:
        """As `wording.named`, with each setting written only once."""
        parts = []
        for key in self.others:
            axis = self.panel.axes[key]
            texts = [*(f"{key} = {setting(value)}" for value in axis.values[:-1]), ""]
            parts.append([texts[code] for code in axis.codes[self.cells[:, 0]].tolist()])
        joined = [", ".join(filter(None, some)) for some in zip(*parts, strict=True)]
        label = self.panel.label
        return [f"{label} ({text})" if text else label for text in joined or [""] * len(self)]

    @cached_property
    def evidence(self) -> list[tuple[int, int, str]]:
        """For each curve: its most seeds, its infinite risks, and both in words."""
        risk = self.metric("risk")
        seeds = (~np.isnan(risk)).sum(axis=2)
        found = seeds.min(axis=1), seeds.max(axis=1), np.isinf(risk).sum(axis=(1, 2))
        rows = list(zip(*(column.tolist() for column in found), strict=True))
        said = {row: (*row[1:], _evidence(*row)) for row in set(rows)}
        return [said[row] for row in rows]

    def finding(
        self,
        curve: int,
        kind: str,
        sentence: str,
        facts: dict[str, Any],
        gist: str,
        interest: float,
    ) -> Finding:
        label = self.panel.label
        return Finding(kind, label, self.along, self.at[curve], sentence, facts, gist, interest)


def panels_of(tables: Tables) -> list[Panel]:
    jobs, cells = tables.snapshot.jobs, tables.manifest.cells
    stored = jobs.stored != ABSENT
    places = np.where(stored & (jobs.status != Status.failed), np.cumsum(stored) - 1, ABSENT)
    first = np.searchsorted(jobs.row, np.arange(len(cells)))
    panels = []
    for label, layout in tables.manifest.algorithms.items():
        rows = np.flatnonzero(np.asarray(pc.equal(cells["algorithm"], label)))
        found = places[first[rows, None] + np.arange(len(layout.seed_array()))]
        if (done := (found != ABSENT).any(axis=1)).any():
            panels.append(Panel(tables, label, rows[done], found[done]))
    return panels


def groups(columns: Sequence[Integers], size: int) -> Integers:
    """Number the distinct rows of some columns of codes, from 0."""
    group = np.zeros(size, dtype=np.int64)
    for codes in columns:
        group = np.unique(group * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return group


def stacks(curve: Integers, x: Floats) -> Iterator[NDArray[np.intp]]:
    """Arrange positions as [curve, point] matrices of bounded size, one set for each length."""
    order = np.lexsort((x, curve))
    # Rounding can give two cells the same x, and the second would add nothing.
    order = order[
        (np.diff(curve[order], prepend=-1) != 0) | (np.diff(x[order], prepend=np.nan) != 0)
    ]
    lengths = np.bincount(curve[order])
    starts = np.cumsum(lengths) - lengths
    for length in np.unique(lengths[lengths > 0]).tolist():
        found = order[starts[lengths == length, None] + np.arange(length)]
        step = max(POINTS_AT_ONCE // length, 1)
        yield from (found[start : start + step] for start in range(0, len(found), step))


def _evidence(fewest: int, most: int, infinite: int) -> str:
    seeds = count(most, "seed") if fewest == most else f"{fewest:,} to {most:,} seeds"
    return f"{seeds}; {count(infinite, 'run')} of infinite risk" if infinite else seeds


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _parsed(text: str, kind: pa.DataType) -> Any:
    """A position as a JSON value. Expressions and names stay text."""
    if pa.types.is_boolean(kind):
        return {"True": True, "False": False}.get(text, text)
    try:
        number = float(text) if _is_number(kind) else np.nan
    except ValueError:
        return text
    if not np.isfinite(number):
        return text
    return int(number) if pa.types.is_integer(kind) and number.is_integer() else number
