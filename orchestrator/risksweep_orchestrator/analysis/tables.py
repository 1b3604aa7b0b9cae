"""The two tables of a sweep: a row per job, and a row per cell."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.statistics import summarise
from risksweep_orchestrator.store.files import atomic, write_parquet
from risksweep_orchestrator.store.places import open_folder
from risksweep_orchestrator.store.schema import LEADING, METRICS, RESULTS, STATISTICS
from risksweep_orchestrator.store.snapshot import ABSENT, Snapshot
from risksweep_workers.columns import COLUMNS, Method, Status

if TYPE_CHECKING:
    from risksweep_orchestrator.analysis.findings import Finding

ROWS_AT_ONCE = 2**16
# These grow with |θ̂|, so they share its heavy tail near the interpolation threshold.
HEAVY_TAILED = {"risk", "excess", "gap", "estimation", "statistical", "erm_risk", "norm"}
HEAVY_TAILED |= {"target_distance", "variance", "squared_bias"}
# For a diverged job these are ∞ − ∞, and so null.
DIFFERENCES = {"gap", "statistical", "squared_bias"}


class Tables:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.manifest = snapshot, snapshot.manifest
        self.settings = self.manifest.cells.drop_columns(["position"])

    @classmethod
    def of(cls, path: Path) -> Tables:
        """The tables of an output folder as it is now."""
        folder = open_folder(path)
        return cls(Snapshot(folder, folder.manifest(), folder.parts()))

    @cached_property
    def measurements(self) -> pa.Table:
        return self.snapshot.measurements()

    def result_slices(self) -> Iterator[pa.Table]:
        """A row per stored job, a slice at a time, since every row repeats its cell's settings."""
        jobs = self.snapshot.jobs
        row, seed = jobs.row[jobs.stored != ABSENT], jobs.seed[jobs.stored != ABSENT]
        for start in range(0, max(len(row), 1), ROWS_AT_ONCE):
            these = slice(start, start + ROWS_AT_ONCE)
            table = self.settings.take(row[these]).add_column(len(LEADING), "seed", [seed[these]])
            columns = dict(zip(table.column_names, table.columns, strict=True))
            measured = self.measurements.slice(start, ROWS_AT_ONCE).cast(RESULTS)
            for name, values in zip(measured.column_names, measured.columns, strict=True):
                # One solver's setting may be another's result, as `time` is.
                columns[name] = pc.coalesce(columns[name], values) if name in columns else values
            yield pa.table(columns)

    @cached_property
    def curves(self) -> pa.Table:
        """A row for each row of the manifest, summarising the seeds stored so far."""
        jobs, cells = self.snapshot.jobs, len(self.settings)
        row = jobs.row[jobs.stored != ABSENT]
        columns = dict(zip(self.settings.column_names, self.settings.columns, strict=True))
        columns["seeds"] = np.bincount(row, minlength=cells)
        for status in (Status.diverged, Status.failed):
            columns[status.name] = np.bincount(jobs.row[jobs.status == status], minlength=cells)

        for name, column in COLUMNS.items():
            if column.kind is Method:
                columns[name] = _weakest(self.measurements[name], row, cells)

        heavy = np.asarray(self.settings["heavy_tail"].is_valid())
        for metric in METRICS:
            summary = summarise(self.measurements[metric].to_numpy(), row, cells)
            if metric in HEAVY_TAILED:
                summary["se"][heavy] = np.nan  # the variance that it would estimate is infinite
            for statistic in STATISTICS:
                values = summary[statistic]
                if metric in DIFFERENCES:  # the survivors alone would flatter the cell
                    values = np.where(columns["diverged"] > 0, np.nan, values)
                columns[f"{metric}_{statistic}"] = pa.array(values, mask=np.isnan(values))
        return pa.table(columns)

    @cached_property
    def findings(self) -> list[Finding]:
        from risksweep_orchestrator.analysis.findings import find

        return find(self)

    def failures(self) -> dict[str, int]:
        """How many jobs failed with each message, commonest first."""
        if not (self.snapshot.jobs.status == Status.failed).any():
            return {}
        failed = pc.equal(self.measurements["status"], Status.failed.name)
        counts = self.measurements["message"].filter(failed).value_counts().to_pylist()
        return {c["values"]: c["counts"] for c in sorted(counts, key=lambda c: -c["counts"])}

    def write(self) -> None:
        folder = self.snapshot.folder
        write_parquet(folder.results, next(self.result_slices()).schema, self.result_slices())
        write_parquet(folder.curves, self.curves.schema, [self.curves])
        lines = (
            json.dumps(f.to_json(), ensure_ascii=False, allow_nan=False) for f in self.findings
        )
        with atomic(folder.findings) as file:
            file.write(("[\n" + ",\n".join(lines) + "\n]\n").encode())


def _weakest(methods: pa.ChunkedArray, row: NDArray[np.int64], cells: int) -> pa.Array:
    """A cell's numbers are known no better than those of its least certain seed."""
    names = pa.array([method.name for method in Method])
    weakest = np.full(cells, ABSENT, dtype=np.int32)
    np.maximum.at(weakest, row, np.asarray(pc.index_in(methods, value_set=names).fill_null(ABSENT)))
    return names.take(pa.array(weakest, mask=weakest == ABSENT))
