"""A sweep from end to end.

Planning needs torch, so it is imported late: by then the tracker is loading MLflow beside it.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import InputError, SpecError, TrackingError
from risksweep_orchestrator.options import Device, Executor, Overrides, Source
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.report.page import write_report
from risksweep_orchestrator.store.folder import RUNS, Folder
from risksweep_orchestrator.store.snapshot import Snapshot
from risksweep_orchestrator.tracking.tracker import Tracker

if TYPE_CHECKING:
    from risksweep_orchestrator.plan.plan import Plan


class Observer(Protocol):
    """Whoever shows a run to the user."""

    def planned(self, plan: "Plan") -> None: ...

    def advanced(self, progress: Progress) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class Request:
    source: Source
    overrides: Overrides
    out: Path | None
    executor: Executor
    device: Device


def plan(request: Request) -> "Plan":
    """Check a request and work out its batches, writing nothing."""
    from risksweep_orchestrator.plan.machine import survey
    from risksweep_orchestrator.plan.plan import Plan, read_grid

    machine = survey(request.device, request.executor)
    with _naming(request.source, InputError):
        grid = read_grid(request.source, request.overrides)
    folder = Folder(request.out or RUNS / grid.spec.name)
    with _naming(request.source, SpecError):
        return Plan(grid, folder, machine, request.executor)


def run(request: Request, tracking_uri: str | None, observer: Observer) -> Tables:
    """Compute what is missing, then write the tables and the report, and mirror them to MLflow."""
    with ExitStack() as cleanup:
        tracker = cleanup.enter_context(Tracker(tracking_uri)) if tracking_uri else None
        planned = plan(request)
        folder = planned.snapshot.folder
        cleanup.enter_context(folder.locked())
        if folder.parts() != planned.snapshot.parts:  # another run ended while this one planned
            planned = plan(request)
        folder.begin(planned.snapshot.manifest)
        observer.planned(planned)
        if not tracker:
            return _carry_out(planned, observer, None)

        tracker.begin(folder)
        tables = _carry_out(planned, observer, tracker)
        tracker.report_written()
        try:
            warnings = tracker.wait()
        except TrackingError as error:
            warnings = [f"{error}. The results are complete; `risksweep sync` mirrors them later"]
    for warning in warnings:
        observer.warn(warning)
    return tables


def _carry_out(planned: "Plan", observer: Observer, tracker: Tracker | None) -> Tables:
    from risksweep_orchestrator.execute.refit import write_sketches
    from risksweep_orchestrator.execute.run import execute

    def advanced(progress: Progress) -> None:
        observer.advanced(progress)
        if tracker:
            tracker.advanced(progress)

    folder = planned.snapshot.folder
    with ExitStack() as ray, ThreadPoolExecutor(1) as background:
        if planned.schedule.jobs:
            execute(planned, advanced, ray)
        stopped = background.submit(ray.pop_all().close)  # a second, nearly all of it waiting
        tables = Tables(Snapshot(folder, planned.snapshot.manifest, folder.parts()))
        tables.write()
        if tracker:
            tracker.tables_written()
        write_sketches(tables)
        write_report(tables)
        stopped.result()
    return tables


@contextmanager
def _naming(source: Source, kind: type[InputError]) -> Iterator[None]:
    """Put the spec's file in front of a message about it."""
    try:
        yield
    except kind as error:
        raise InputError(f"{source if isinstance(source, Path) else 'spec'}: {error}") from None
