"""A sweep as dense arrays, one set for each algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risksweep_orchestrator.analysis.curves import tuned_words
from risksweep_orchestrator.analysis.findings.finding import Settings
from risksweep_orchestrator.analysis.findings.inference import Flags, Floats, Integers, median
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.store.snapshot import ABSENT
from risksweep_workers.columns import Method

ROUNDING = 64 * np.finfo(np.float64).eps
ROUNDING_32 = 64 * float(np.finfo(np.float32).eps)
# The settings that say what is learnt and how it is scored, rather than how it is fitted.
PROBLEM = frozenset(
    {"n", "d", "score", "delta", "kind", "inputs", "spectrum", "target", "link", "teacher_width"}
    | {"signal", "weights", "noise", "noise_law", "dof", "labels", "flip", "flip_test"}
    | {"blocks", "separation", "classes", "kind_code", "target_code", "table", "task", "n_rows"}
    | {"n_train", "test_fraction", "standardise", "standardise_target"}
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
            values = [_parsed(text, kind) for text in texts.dictionary.to_pylist()]
            words = tuned_words(texts.dictionary.to_pylist())
            axes[key] = Axis(codes, [*(words.get(value, value) for value in values), None])
        return axes

    @property
    def numeric_axes(self) -> list[str]:
        return [key for key in self.axes if _is_number(self.cells[key].type)]

    def axis_of(self, key: str) -> str:
        return self.layout.follows.get(key, key)

    def isolates(self, key: str) -> bool:
        """Whether the problem stays the same as `key` grows, which n = 2·d does not."""
        axis = self.axis_of(key)
        moved = {k for k, source in self.layout.follows.items() if source == axis}
        return axis in {key, *self.own_axes} and PROBLEM.isdisjoint(moved - {key})

    def settings(self, cells: Integers, keys: Sequence[str]) -> list[Settings]:
        found: list[Settings] = [{} for _ in cells]
        for key in keys:
            axis = self.axes[key]
            for at, code in zip(found, axis.codes[cells].tolist(), strict=True):
                if (value := axis.values[code]) is not None:
                    at[key] = value
        return found

    @cached_property
    def _rounding(self) -> Floats:
        """The risk below which a noiseless fit is perfect. NaN if the labels' scale is unknown."""
        signal = np.where(self.has("labels", "real"), np.abs(self.column("signal")), np.nan)
        error = np.where(self.has("dtype", "float32"), ROUNDING_32, ROUNDING)
        squared = np.maximum(error**2, ROUNDING) * signal**2  # a closed form cancels at ε, not ε²
        return np.where(self.has("score", "absolute"), error * signal, squared)

    def _raw(self, name: str) -> Floats:
        values: Floats = np.append(np.asarray(self._measured[name], dtype=np.float64), np.nan)
        return values[self._places]


def panels_of(tables: Tables) -> list[Panel]:
    jobs, cells = tables.snapshot.jobs, tables.manifest.cells
    stored = jobs.stored != ABSENT
    places = np.full(len(stored), ABSENT)
    failed = np.isnan(np.asarray(tables.measurements["risk"], dtype=np.float64))
    places[stored] = np.where(failed, ABSENT, np.arange(len(failed)))
    first = np.searchsorted(jobs.row, np.arange(len(cells)))
    panels = []
    for label, layout in tables.manifest.algorithms.items():
        rows = np.flatnonzero(np.asarray(pc.equal(cells["algorithm"], label)))
        found = places[first[rows, None] + np.arange(len(layout.seed_array()))]
        if (done := (found != ABSENT).any(axis=1)).any():
            panels.append(Panel(tables, label, rows[done], found[done]))
    return panels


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
