"""Store rows as they arrive, in parts that are never changed again."""

import time
import uuid
from enum import IntEnum

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.store.files import write_parquet
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.schema import PART, RESULTS
from risksweep_workers.columns import COLUMNS, Columns

# Rows that arrive this soon after a write wait for the next one. That keeps parts few, and a
# driver that is killed loses at most this much finished work.
INTERVAL = 0.5


class PartWriter:
    def __init__(self, folder: Folder, manifest: Manifest, device: str) -> None:
        self.folder = folder
        left_out = {"algorithm", "position", *manifest.own_axes, *RESULTS.names}
        self.settings = manifest.cells.drop_columns(left_out & {*manifest.cells.column_names})
        self.constants = {"decomposed": manifest.decompose, "device": device}
        self.waiting: list[pa.Table] = []
        self.written = -INTERVAL

    def add(self, rows: list[int], columns: Columns) -> None:
        """Take the core's columns, whose `cell` indexes these rows of the manifest."""
        table = self.settings.take(np.asarray(rows)[columns["cell"]])
        for field in PART:
            if field.name in self.constants:
                values = pa.repeat(self.constants[field.name], len(table))
            elif field.name == "cell":
                continue
            elif field.name in columns:
                values = _array(field, columns)
            else:
                values = pa.nulls(len(table), field.type)
            table = table.append_column(field, values)
        self.waiting.append(table)
        self.flush_if_due()

    def flush_if_due(self) -> None:
        if time.monotonic() - self.written >= INTERVAL:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            table = pa.concat_tables(self.waiting)
            name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.parquet"
            write_parquet(self.folder.part_folder / name, table.schema, [table])
            self.waiting, self.written = [], time.monotonic()


def _array(field: pa.Field, columns: Columns) -> pa.Array:
    values = columns[field.name]
    if values.dtype != np.float64:
        return pa.array(values, field.type)
    array, kind = pa.array(values, mask=np.isnan(values)), COLUMNS[field.name].kind
    if issubclass(kind, IntEnum):
        return pa.array([member.name for member in kind]).take(array.cast(pa.int8()))
    return array.cast(field.type)
