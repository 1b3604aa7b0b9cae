"""Fit stored jobs again. Results hold no weights, since a job's settings and seed settle them."""

import json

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
from risksweep_workers.cell import Cell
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
    cell = build(Cell, found[0] | tuned)
    if cell_key(cell) != key:
        raise InputError("this job would now give another result; run its spec again first")
    return cell


def refit(cell: Cell, seed: int) -> Predictor:
    with slot():
        return Predictor(cell, seed)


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
        cell = stored_cell(tables.manifest, key)
        if jobs_cost([cell], decompose=False).seconds(1) > SKETCH_SECONDS:
            continue
        seed = int(tables.manifest.algorithms[curve.algorithm].seed_array()[0])
        fitted = refit(cell, seed)
        grid = np.linspace(*(cell.data.bounds or (fitted.x.min(), fitted.x.max())), SKETCH_POINTS)
        records.append(
            {"cell": key, "title": curve.name_at(row), "seed": seed, "grid": grid}
            | {"fit": fitted(grid), "bayes": fitted.bayes(grid)}
            | {"x": fitted.x[:SKETCH_ROWS, 0], "y": fitted.y[:SKETCH_ROWS]}
        )
    if records:
        sketches = pa.Table.from_pylist(records)
        write_parquet(tables.snapshot.folder.fits, sketches.schema, [sketches])
