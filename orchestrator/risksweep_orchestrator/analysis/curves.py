"""Curves: the cells that lie along one axis, with the other declared axes fixed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from risksweep_orchestrator.errors import InputError, suggestion
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_workers.grouping import positions

MOST_LEVELS = 24
SHORTEST_CURVE = 4


@dataclass(frozen=True)
class Curve:
    algorithm: str
    x: str  # the column that it is drawn against
    at: dict[str, str]  # its value, or its expression, on each other axis
    rows: NDArray[np.int64]  # its rows in the curves table, in order of x
    table: pa.Table  # the whole curves table

    @property
    def name(self) -> str:
        return ", ".join([self.algorithm, *(f"{key} = {text}" for key, text in self.at.items())])

    def name_at(self, row: int) -> str:
        return f"{self.name}, {self.x} = {_tidy(str(self.table[self.x][row].as_py()))}"

    @property
    def level(self) -> bool:
        """Whether it is one cell that lacks x, and so has the same value all along it."""
        return not self.table[self.x][self.rows[0]].is_valid

    @property
    def score(self) -> str | None:
        """What its risks are measured in, unless that changes along it."""
        first, *others = set(self.values("score"))
        return None if others else str(first)

    def values(self, column: str) -> list[Any]:
        return list(self.table[column].take(self.rows).to_pylist())

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A numeric column along the curve, with NaN for null."""
        return np.asarray(self.table[column].take(self.rows), dtype=np.float64)


def curves_of(manifest: Manifest, table: pa.Table, x: str | None = None) -> list[Curve]:
    """Group the curves table along `x`, or along each algorithm's own axis.

    With `x` given, cells that lack it are left out. Otherwise they fall back on n.
    """
    cells = manifest.cells
    drawable = {*cells.column_names} - {"algorithm", "cell", "position", "tuned", "heavy_tail"}
    if x is not None and (x not in drawable or cells[x].null_count == len(cells)):
        raise InputError(f"no job has a setting {x!r}; {suggestion(x, drawable - {x})}")
    against = {"n", x or "n", *(layout.x for layout in manifest.algorithms.values())}
    values = {key: cells[key].to_pylist() for key in against}

    def identity(row: int, label: str, position: list[tuple[str, str]]) -> Any:
        layout = manifest.algorithms[label]
        key = x or (layout.x if values[layout.x][row] is not None else "n")
        along = layout.follows.get(key, key)
        at = tuple(sorted((item for item in position if item[0] != along), key=_axis_order))
        return (label, key, at) if values[key][row] is not None else None

    found = zip(cells["algorithm"].to_pylist(), cells["position"].to_pylist(), strict=True)
    groups = positions(identity(row, *described) for row, described in enumerate(found))
    groups.pop(None, None)
    words = _wording(item for _, _, at in groups for item in at)
    return [
        Curve(
            label,
            key,
            {item[0]: words[item] for item in at},
            np.array(sorted(rows, key=values[key].__getitem__)),
            table,
        )
        for (label, key, at), rows in groups.items()
    ]


def with_levels(manifest: Manifest, curves: list[Curve]) -> list[Curve]:
    """Add, as levels, the cells that lack the main axis: a kernel beside curves along m, say.

    They replace their own curves, where those are too short to be worth a panel.
    """
    main = max(curves, key=lambda curve: len(curve.rows))
    table, x = main.table, main.x
    rows = np.flatnonzero(table[x].is_null())
    if len(rows) > MOST_LEVELS or len(main.rows) == 1:
        return curves
    levels, cells = [], manifest.cells.take(rows).to_pylist()
    words = _wording(item for cell in cells for item in cell["position"])
    for row, cell in zip(rows, cells, strict=True):
        at = {k: words[k, text] for k, text in sorted(cell["position"], key=_axis_order) if k != x}
        levels.append(Curve(cell["algorithm"], x, at, np.array([row]), table))
    kept = [c for c in curves if len(c.rows) >= SHORTEST_CURVE or c.rows[0] not in rows]
    return kept + levels


def _axis_order(item: tuple[str, str]) -> tuple[int, str]:
    return "nmd".find(item[0]) % 4 if len(item[0]) == 1 else 3, item[0]


def tuned_words(texts: Iterable[str]) -> dict[str, str]:
    """Short text for one axis's tuned positions. Candidates are listed only to tell lists apart."""
    tuned = {text for text in texts if text.startswith("tuned in")}
    if len(tuned) == 1:
        return dict.fromkeys(tuned, "tuned")
    return {text: re.sub(r"\d[\d.e+-]*", lambda number: _tidy(number[0]), text) for text in tuned}


def _wording(items: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Short text for each (axis, position)."""
    words = {item: _tidy(item[1]) for item in set(items)}
    for axis in {axis for axis, _ in words}:
        tuned = tuned_words(text for key, text in words if key == axis)
        words |= {(axis, text): short for text, short in tuned.items()}
    return words


def _tidy(text: str) -> str:
    """Shorten 0.0 to 0, and 0.31622776601684 to 0.316228."""
    try:
        return text if text.isdigit() else f"{float(text):g}"
    except ValueError:
        return text
