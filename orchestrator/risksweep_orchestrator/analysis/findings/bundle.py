"""Curves of equal length, stacked so that one NumPy call analyses thousands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.findings.finding import Finding, Settings
from risksweep_orchestrator.analysis.findings.inference import Floats, Integers, seed_counts
from risksweep_orchestrator.analysis.findings.panel import Panel
from risksweep_orchestrator.analysis.findings.wording import count, setting

POINTS_AT_ONCE = 2**14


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
        seeds = seed_counts(risk)
        found = seeds.min(axis=1), seeds.max(axis=1), np.isinf(risk).sum(axis=(1, 2))
        rows = list(zip(*(column.tolist() for column in found), strict=True))
        said = {row: (row[1], row[2], _evidence(*row)) for row in set(rows)}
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


def bundles_of(panel: Panel, key: str) -> list[Bundle]:
    """The curves along `key`, an axis or a setting derived from one."""
    x, others = panel.column(key), [k for k in panel.axes if k != panel.axis_of(key)]
    cells = np.flatnonzero(~np.isnan(x))
    curve = groups([panel.axes[k].codes[cells] for k in others], len(cells))
    return [Bundle(panel, key, others, cells[found]) for found in stacks(curve, x[cells])]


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
