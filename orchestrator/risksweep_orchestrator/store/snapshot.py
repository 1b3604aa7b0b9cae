"""A folder at one moment: which stored row, if any, answers each job of its latest spec."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.schema import PART, RESULTS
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
        """The result columns of the jobs that are stored, in the order of `jobs`."""
        # An earlier spec's decomposition is left out, so the table is that of a fresh run.
        hidden = (
            [] if self.manifest.decompose else [k for k, c in COLUMNS.items() if c.decomposition]
        )
        names = [name for name in RESULTS.names if name not in hidden]
        found = dict(zip(names, self._read(names).columns, strict=True))
        places = pa.array(self.jobs.stored[self.jobs.stored != ABSENT])
        blanks = {
            kind: pa.nulls(len(places), kind) for kind in {RESULTS.field(k).type for k in hidden}
        }
        columns = [
            found.pop(field.name).take(places) if field.name in names else blanks[field.type]
            for field in RESULTS
        ]
        return pa.table(columns, schema=RESULTS)

    def _read(self, names: list[str]) -> pa.Table:
        remedy = "delete it, and the next run computes its jobs again"
        empty = pa.schema(PART.field(name) for name in names).empty_table()
        parts = [self.folder.read(part, remedy, names) for part in self.parts]
        return pa.concat_tables([empty, *parts], promote_options="default")


def _codes(values: pa.ChunkedArray | Integers, known: pa.Array) -> Integers:
    """The place of each value in `known`, or ABSENT."""
    places = pc.index_in(values, value_set=known).fill_null(ABSENT)
    return np.asarray(places, dtype=np.int64)
