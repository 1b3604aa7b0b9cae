"""A folder at one moment: which stored row, if any, answers each job of its latest spec."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.schema import ORIGIN, PART, RESULTS
from risksweep_workers.columns import COLUMNS, Status

Integers = NDArray[np.int64]
ABSENT = -1


class Jobs(NamedTuple):
    """Every job of the spec, in the order of the manifest's rows, then of seeds."""

    row: Integers
    seed: Integers
    stored: Integers  # its place among the parts' rows, or ABSENT
    status: Integers  # a `Status`, or ABSENT


@dataclass(frozen=True)
class Snapshot:
    """Parts never change, so a snapshot stays true while the folder grows."""

    folder: Folder
    manifest: Manifest
    parts: tuple[Path, ...]

    @cached_property
    def jobs(self) -> Jobs:
        cells = self.manifest.cells
        by_label = {label: found.seed_array() for label, found in self.manifest.algorithms.items()}
        seeds = [by_label[label] for label in cells["algorithm"].to_pylist()]
        row = np.repeat(np.arange(len(cells)), [len(some) for some in seeds])
        seed = np.concatenate(seeds)

        # Number each (cell, seed) of the spec, so that matching is a sort and a search.
        keys, all_seeds = (
            cells["cell"].unique(),
            pa.array(np.unique(np.concatenate([*by_label.values()]))),
        )
        wanted = _codes(cells["cell"], keys)[row] * len(all_seeds) + _codes(seed, all_seeds)
        found = self._read(["cell", "seed", "status", "decomposed"])
        cell, found_seed = _codes(found["cell"], keys), _codes(found["seed"], all_seeds)
        status = _codes(found["status"], pa.array([member.name for member in Status]))
        usable = (cell != ABSENT) & (found_seed != ABSENT)
        if self.manifest.decompose:
            usable &= found["decomposed"].to_numpy()
        number = np.where(usable, cell * len(all_seeds) + found_seed, ABSENT)

        # Of several rows for one job the last wins: a result over a failure, then the newest.
        order = np.argsort(2 * number + (status != Status.failed), kind="stable")
        stored = np.append(ABSENT, order)[np.searchsorted(number[order], wanted, side="right")]
        stored[np.append(number, ABSENT)[stored] != wanted] = ABSENT
        return Jobs(row, seed, stored, np.append(status, ABSENT)[stored])

    def undone(self) -> list[Integers]:
        """For each row of the manifest, the seeds that are absent or failed."""
        jobs = self.jobs
        undone = (jobs.status == ABSENT) | (jobs.status == Status.failed)
        ends = np.searchsorted(jobs.row[undone], np.arange(1, len(self.manifest.cells)))
        return np.split(jobs.seed[undone], ends)

    def measurements(self) -> pa.Table:
        """The result columns of the jobs that are stored, in the order of `jobs`.

        A million rows must stay small, so empty columns share one array and those of `ORIGIN`
        are dictionaries. A cast to `RESULTS` gives the stored types.
        """
        # An earlier spec's decomposition is left out, so the table is that of a fresh run.
        hidden = (
            [] if self.manifest.decompose else [k for k, c in COLUMNS.items() if c.decomposition]
        )
        pieces: dict[str, dict[int, pa.ChunkedArray]] = {name: {} for name in RESULTS.names}
        lengths: list[int] = []
        for part in self.parts:
            table = self._part(part, [name for name in RESULTS.names if name not in hidden])
            for name, column in zip(table.column_names, table.columns, strict=True):
                if column.null_count < len(column):
                    compact = column.dictionary_encode() if name in ORIGIN else column
                    pieces[name][len(lengths)] = compact
            lengths.append(len(table))
            pa.default_memory_pool().release_unused()

        places = pa.array(self.jobs.stored[self.jobs.stored != ABSENT])
        blank = cache(lambda kind: pa.nulls(len(places), kind))

        def gathered(field: pa.Field) -> pa.Array | pa.ChunkedArray:
            if not (found := pieces.pop(field.name)):
                return blank(field.type)
            kind = next(iter(found.values())).type
            chunks = [
                chunk
                for part, length in enumerate(lengths)
                for chunk in (found[part].chunks if part in found else [pa.nulls(length, kind)])
            ]
            pa.default_memory_pool().release_unused()  # the last column's pieces
            return pa.chunked_array(chunks, kind).take(places)

        table = pa.table({field.name: gathered(field) for field in RESULTS})
        pa.default_memory_pool().release_unused()
        return table

    def _read(self, names: list[str]) -> pa.Table:
        empty = pa.schema(PART.field(name) for name in names).empty_table()
        parts = [self._part(part, names) for part in self.parts]
        return pa.concat_tables([empty, *parts], promote_options="default")

    def _part(self, part: Path, names: list[str]) -> pa.Table:
        return self.folder.read(part, "delete it, and the next run computes its jobs again", names)


def _codes(values: pa.ChunkedArray | Integers, known: pa.Array) -> Integers:
    """The place of each value in `known`, or ABSENT."""
    places = pc.index_in(values, value_set=known).fill_null(ABSENT)
    return np.asarray(places, dtype=np.int64)
