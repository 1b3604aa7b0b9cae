"""The short tables that commands print."""

from typing import TYPE_CHECKING

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from risksweep.terminal.watcher import venue
from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.findings import headlines
from risksweep_orchestrator.analysis.summary import lowest_points, summary_rows
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import counted
from risksweep_orchestrator.store.snapshot import ABSENT, Snapshot
from risksweep_workers.columns import Status

if TYPE_CHECKING:
    from risksweep_orchestrator.plan.plan import Plan

MOST_CURVES, MOST_HEADLINES = 12, 3


def show_plan(console: Console, plan: Plan) -> None:
    schedule = plan.schedule
    show_counts(console, plan.snapshot)
    if schedule.jobs:
        batches = counted(schedule.batches, "batch", "batches")
        console.print(f"To run: {counted(schedule.jobs, 'job')} in {batches}, {venue(plan)}")
        console.print(f"Work: roughly {plan.seconds:,.1f} s on one core")
        console.print(f"Memory: up to {schedule.memory / 2**20:,.0f} MiB a batch")
    else:
        console.print("To run: nothing")


def show_counts(console: Console, snapshot: Snapshot) -> None:
    """Count each algorithm's jobs by their state."""
    manifest, jobs = snapshot.manifest, snapshot.jobs
    states = {status.name: int(status) for status in Status} | {"missing": ABSENT}
    labels = np.array(manifest.cells["algorithm"].to_pylist())
    rows = []
    for label in manifest.algorithms:
        status = jobs.status[(labels == label)[jobs.row]]
        counts = [
            (labels == label).sum(),
            len(status),
            *((status == s).sum() for s in states.values()),
        ]
        rows.append([label, *(f"{count:,}" for count in counts)])

    stored = int(np.isin(jobs.status, [Status.ok, Status.diverged]).sum())
    where = snapshot.folder.shown
    console.print(f"{manifest.name}: {stored:,} of {len(jobs.row):,} jobs stored in {where}")
    _print_table(console, ["algorithm", "cells", "jobs", *states], rows)
    for note in manifest.notes:
        console.print(f"note: {note}")


def show_results(console: Console, tables: Tables) -> None:
    """Show where each curve's median risk is lowest, and what the error is made of there."""
    verdicts = [finding for finding in tables.findings if finding.kind == "verdict"]
    for sentence in headlines(verdicts, MOST_CURVES):
        console.print(sentence, style="bold")
    points = lowest_points(curves_of(tables.manifest, tables.curves))
    header, rows = summary_rows(points, MOST_CURVES)
    _print_table(console, header, rows)
    shown = (
        "" if len(rows) == len(points) else f" The {len(rows)} lowest of {len(points):,} curves."
    )
    console.print(f"Medians over seeds, at each curve's lowest risk.{shown}", style="dim")

    for sentence in headlines(tables.findings[len(verdicts) :], MOST_HEADLINES):
        console.print(f"• {sentence}")

    counts = {name: int(np.sum(tables.curves[name])) for name in ("seeds", "diverged", "failed")}
    console.print("{seeds:,} jobs: {diverged:,} diverged, {failed:,} failed".format(**counts))
    show_failures(console, tables)


def show_failures(console: Console, tables: Tables) -> None:
    for cause, jobs in list(tables.failures().items())[:MOST_CURVES]:
        console.print(f"{jobs:,} failed with {cause}", style="red")


def _print_table(console: Console, header: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # A pipe has no width, so nothing there needs folding.
    console.print(table, width=None if console.is_terminal else 200, soft_wrap=False, crop=False)
