"""Store rows as they arrive, in parts that are never changed again."""

import time
import uuid
from collections.abc import Mapping
from enum import IntEnum

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.store.files import write_parquet
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.schema import ORIGIN, PART, RESULTS
from risksweep_workers.columns import COLUMNS, Columns, concatenate

# Rows that arrive soon after a write wait for the next one: half a second at first, then a
# hundredth of the time so far, up to a minute. That keeps parts few even overnight, and a driver
# that is killed loses at most this much finished work.
SHORTEST, SHARE, LONGEST = 0.5, 0.01, 60.0
MOST_ROWS = 2**16  # that wait in memory


class PartWriter:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.decomposed = folder, manifest.decompose
        left_out = {"algorithm", "position", *manifest.own_axes, *RESULTS.names}
        self.settings = manifest.cells.drop_columns(left_out & {*manifest.cells.column_names})
        self.started = self.due = time.monotonic()
        self.waiting: list[tuple[Columns, Mapping[str, str]]] = []
        self.rows, self.name = 0, ""  # of the part that they will make

    def add(self, rows: list[int], columns: Columns, origin: Mapping[str, str]) -> None:
        """Take the core's columns, whose `cell` indexes these rows of the manifest."""
        self.waiting.append((columns | {"cell": np.asarray(rows)[columns["cell"]]}, origin))
        self.rows += len(columns["cell"])

    def flush_if_due(self) -> None:
        if time.monotonic() >= self.due or self.rows >= MOST_ROWS:
            self.flush()

    def flush(self) -> None:
        """If Ctrl-C cuts this short, a second call writes the same part, so no row is doubled."""
        if self.waiting:
            self.name = self.name or f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.parquet"
            table, path = self._table(), self.folder.part_folder / self.name
            write_parquet(path, table.schema, [table])
            self.folder.publish([path])
            self.waiting, self.rows, self.name = [], 0, ""
            now = time.monotonic()
            self.due = now + min(max(SHARE * (now - self.started), SHORTEST), LONGEST)

    def _table(self) -> pa.Table:
        """Arrow is slow to set up and quick per row, so all that waits is converted at once."""
        pieces, origins = zip(*self.waiting, strict=True)
        columns = concatenate(pieces)
        piece_of = np.repeat(np.arange(len(pieces)), [len(piece["cell"]) for piece in pieces])
        table = self.settings.take(columns["cell"])
        for field in PART:
            if field.name == "cell":
                continue
            if field.name == "decomposed":
                values = pa.repeat(self.decomposed, len(table))
            elif field.name in ORIGIN:
                values = pa.array([o.get(field.name) for o in origins], field.type).take(piece_of)
            elif field.name in columns:
                values = _array(field, columns)
            else:
                values = pa.nulls(len(table), field.type)
            table = table.append_column(field, values)
        return table


def _array(field: pa.Field, columns: Columns) -> pa.Array:
    values = columns[field.name]
    if values.dtype != np.float64:
        return pa.array(values, field.type)
    array, kind = pa.array(values, mask=np.isnan(values)), COLUMNS[field.name].kind
    if issubclass(kind, IntEnum):
        return pa.array([member.name for member in kind]).take(array.cast(pa.int8()))
    return array.cast(field.type)
