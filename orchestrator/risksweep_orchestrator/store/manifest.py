"""The latest spec of a folder, expanded: all that analysis, reports and tracking know of it."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

DESCRIPTION_KEY = b"risksweep.sweep"


@dataclass(frozen=True)
class Layout:
    """How one algorithm's cells are arranged."""

    seeds: int | list[int]  # a count, or the seeds in order
    axes: list[str]  # the declared keys that vary, longest first
    follows: dict[str, str]  # for each derived key that varies, the axis that moves it
    x: str  # the key that curves are drawn against

    def seed_array(self) -> NDArray[np.int64]:
        seeds = np.arange(self.seeds) if isinstance(self.seeds, int) else self.seeds
        return np.asarray(seeds, dtype=np.int64)


@dataclass(frozen=True)
class Manifest:
    name: str
    id: str  # stays with the folder through reruns and copies
    # A row per cell, grouped by algorithm: its settings, its key (`cell`), and its `position`,
    # which maps each axis to the value or the expression that the spec lists there.
    cells: pa.Table
    algorithms: dict[str, Layout]
    own_axes: list[str]
    decompose: bool
    y: list[str]
    target: float | None
    run_per_job: bool
    notes: list[str]
    spec: dict[str, Any]
    versions: dict[str, str]
    verdict: dict[str, int] | None = None  # the operating point, if a verdict is asked for

    def to_table(self) -> pa.Table:
        description = {key: value for key, value in vars(self).items() if key != "cells"}
        return self.cells.replace_schema_metadata(
            {DESCRIPTION_KEY: json.dumps(description, default=asdict)}
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Manifest:
        description = json.loads(table.schema.metadata[DESCRIPTION_KEY])
        layouts = {label: Layout(**found) for label, found in description.pop("algorithms").items()}
        return cls(cells=table.replace_schema_metadata(), algorithms=layouts, **description)
