"""What the page says of a sweep in words. Each function reads the tables, and draws nothing."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.report.labels import counted, number
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.snapshot import ABSENT
from risksweep_workers.columns import Method, Status

MOST_VALUES = 6
DATA = (
    "kind",
    "table",
    "task",
    "n_rows",
    "inputs",
    "target",
    "link",
    "noise",
    "separation",
    "flip",
)
SIZES = ("loss", "score", "n", "m", "d")


def problem(manifest: Manifest) -> dict[str, str]:
    """The values of the settings that define the data, whether given or left to their defaults."""
    given = manifest.spec.get("data")
    keys = dict.fromkeys([*DATA, *(given if isinstance(given, dict) else ()), *SIZES])
    cells = manifest.cells
    found = {k: cells[k].unique().drop_null().to_pylist() for k in keys if k in cells.column_names}
    return {key: _listed(values) for key, values in found.items() if values}


def seeds(manifest: Manifest) -> str:
    counts = sorted({len(layout.seed_array()) for layout in manifest.algorithms.values()})
    return (f"{counts[0]:,} to " if len(counts) > 1 else "") + counted(counts[-1], "seed")


def job_counts(tables: Tables) -> dict[str, int]:
    status = tables.snapshot.jobs.status
    states = {member.name: int(member) for member in Status} | {"missing": ABSENT}
    return {name: int((status == code).sum()) for name, code in states.items()}


def methods(tables: Tables, column: str) -> dict[str, int]:
    """How many jobs have each method in `column`, from the most certain to the least."""
    found = tables.measurements[column].value_counts().to_pylist()
    counts = {item["values"]: item["counts"] for item in found}
    return {method.name: counts[method.name] for method in Method if method.name in counts}


def sampling_error(tables: Tables) -> float | None:
    """The median of the sampled risks' standard errors, each as a share of its risk."""
    jobs = tables.measurements.select(["risk", "risk_se"])
    jobs = jobs.filter(pc.equal(tables.measurements["risk_method"], Method.sampled.name))
    risk, error = jobs["risk"].to_numpy(), jobs["risk_se"].to_numpy()
    usable = (risk > 0) & np.isfinite(error)
    return float(np.median(error[usable] / risk[usable])) if usable.any() else None


def oddities(tables: Tables) -> dict[str, int]:
    """How many jobs raise each flag that should change how their numbers are read."""
    jobs = tables.measurements
    flags = {
        "unconverged": pc.invert(jobs["converged"]),
        "at_edge": jobs["chosen_at_edge"],
        "beaten": jobs["best_beaten"],
        "unbounded": pc.and_(pc.is_inf(jobs["norm"]), pc.equal(jobs["status"], Status.ok.name)),
    }
    return {name: count for name, flag in flags.items() if (count := pc.sum(flag).as_py())}


def heavy_tails(curves: list[Curve], kind: str) -> dict[str, str]:
    """For each curve that has any, the cells whose `heavy_tail` is `kind`."""
    flagged = np.array([tail == kind for tail in curves[0].table["heavy_tail"].to_pylist()])
    return {
        curve.name: f"{curve.x} = {_listed(curve.table[curve.x].take(rows).to_pylist())}"
        for curve in curves
        if len(rows := curve.rows[flagged[curve.rows]])
    }


def _listed(values: list[Any]) -> str:
    words = [number(v) if isinstance(v, float) else str(v) for v in sorted(values)]
    if len(words) > MOST_VALUES and not isinstance(values[0], str):
        return f"{len(words):,} values from {words[0]} to {words[-1]}"
    return ", ".join(words)
