"""Fit stored jobs again. Results hold no weights, since a job's settings and seed settle them."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.execute.calls import slot
from risksweep_orchestrator.plan.grid import cell_key
from risksweep_orchestrator.report.selection import illustrations
from risksweep_orchestrator.store.files import write_parquet
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.usercode.specs import stored_code
from risksweep_workers.cell import Cell
from risksweep_workers.distributions.table.distribution import Table
from risksweep_workers.jobs import jobs_cost
from risksweep_workers.predictor import Predictor
from risksweep_workers.settings import build

MOST_SKETCHES = 6
SKETCH_SECONDS = 1.0  # a job that would take longer is not fitted again for a figure
SKETCH_POINTS, SKETCH_ROWS = 600, 300


def stored_cell(manifest: Manifest, key: str) -> Cell:
    found = manifest.cells.filter(pc.equal(manifest.cells["cell"], key)).slice(0, 1).to_pylist()
    if not found:
        raise InputError(f"this sweep has no cell {key!r}; give a row of its own results")
    tuned = {name: tuple(values) for name, values in json.loads(found[0]["tuned"] or "{}").items()}
    for table in _tables(manifest, found[0]):
        for code in stored_code(manifest.spec, found[0]):
            if cell_key(cell := build(Cell, found[0] | tuned | table | code)) == key:
                return cell
    raise InputError("this job would now give another result; run its spec again first")


def _tables(manifest: Manifest, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not row.get("table"):
        return iter([{}])
    from risksweep_orchestrator.datasets.section import stored_tables

    found = stored_tables(manifest.spec["data"], row["table"], row["task"])
    return ({"table": table} for table in found)


def refit(cell: Cell, seed: int) -> Predictor:
    encoder = None
    if isinstance(cell.data, Table):
        from risksweep_orchestrator.datasets.encoding import encode

        encoder = partial(encode, cell.data.records)
    with slot():
        return Predictor(cell, seed, encoder)


def write_sketches(tables: Tables) -> None:
    """Store some fitted functions of one variable, with their data and the Bayes predictor."""
    table = tables.curves
    drawable = (table["d"].to_numpy() == 1) & (table["outputs"].to_numpy() == 1)
    drawable &= (table["diverged"].to_numpy() + table["failed"].to_numpy()) == 0
    if not drawable.any():
        return
    records = []
    for curve, row in illustrations(curves_of(tables.manifest, table), drawable, MOST_SKETCHES):
        key = table["cell"][row].as_py()
        try:
            cell = stored_cell(tables.manifest, key)
        except InputError:  # the user's code has changed since the run began
            continue
        if jobs_cost([cell], decompose=False).seconds(1) > SKETCH_SECONDS:
            continue
        if isinstance(cell.data, Table) and not _is_plain(cell.data):
            continue
        seed = int(tables.manifest.algorithms[curve.algorithm].seed_array()[0])
        fitted = refit(cell, seed)
        low, high = cell.data.bounds or (fitted.x.min(), fitted.x.max())
        grid = np.linspace(low, high, SKETCH_POINTS)
        grid = np.union1d(grid, fitted.x[:SKETCH_ROWS, 0])  # a fit may spike at its own rows
        known = cell.knows_bayes and not cell.loss.opaque
        bayes = fitted.bayes(grid) if known else np.full_like(grid, np.nan)
        records.append(
            {"cell": key, "title": curve.name_at(row), "seed": seed, "grid": grid}
            | {"fit": fitted(grid), "bayes": bayes}
            | {"x": fitted.x[:SKETCH_ROWS, 0], "y": fitted.y[:SKETCH_ROWS]}
        )
    if records:
        sketches = pa.Table.from_pylist(records)
        write_parquet(tables.snapshot.folder.fits, sketches.schema, [sketches])


def _is_plain(data: Table) -> bool:
    """Whether every row has a place on an axis of numbers."""
    return data.records.complete and not data.records.indicators.any()
