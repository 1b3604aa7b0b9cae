"""A sweep from end to end.

Planning needs torch, so it is imported late: by then the tracker is loading MLflow beside it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import InputError, SpecError, TrackingError
from risksweep_orchestrator.options import Device, Executor, Overrides, Source
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.report.page import load_drawing, write_report
from risksweep_orchestrator.store.folder import RUNS
from risksweep_orchestrator.store.places import open_folder
from risksweep_orchestrator.store.snapshot import Snapshot
from risksweep_orchestrator.tracking.tracker import Tracker

if TYPE_CHECKING:
    from risksweep_orchestrator.plan.grid import Grid
    from risksweep_orchestrator.plan.plan import Plan


class Observer(Protocol):
    """Whoever shows a run to the user."""

    def planned(self, plan: Plan) -> None: ...

    def advanced(self, progress: Progress) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class Request:
    source: Source
    overrides: Overrides
    out: Path | None
    executor: Executor
    device: Device
    address: str | None = None
    batch_timeout: float | None = None


def plan(request: Request) -> Plan:
    """Check a request and work out its batches, writing nothing."""
    with ExitStack() as connection:
        return _planner(request, connection)()


def read(request: Request) -> Grid:
    """Check a request's options and its spec, which needs no hardware."""
    from risksweep_orchestrator.plan.machine import check_choices
    from risksweep_orchestrator.plan.plan import read_grid

    check_choices(request.device, request.executor)
    if request.batch_timeout is not None and not request.batch_timeout > 0:
        raise InputError(f"--batch-timeout must be above 0 seconds, not {request.batch_timeout}")
    if request.executor in ("inline", "fork") and (request.address or request.batch_timeout):
        option = "--address" if request.address else "--batch-timeout"
        raise InputError(f"{option} needs Ray's workers; leave out --executor {request.executor}")
    with _naming(request.source, InputError):
        return read_grid(request.source, request.overrides)


def _planner(request: Request, connection: ExitStack) -> Callable[[], Plan]:
    """Return a function that plans for the folder as it is then. `connection` keeps the cluster."""
    from risksweep_orchestrator.execute import cluster
    from risksweep_orchestrator.plan.machine import survey
    from risksweep_orchestrator.plan.plan import Plan

    grid = read(request)
    if request.address:
        connection.enter_context(cluster.joined(request.address))
    device: Device = "cpu" if request.executor == "fork" else request.device
    machine = (cluster.survey if request.address else survey)(device)
    executor: Executor = "ray" if request.address or request.batch_timeout else request.executor
    folder = open_folder(request.out or RUNS / grid.spec.name)

    def planner() -> Plan:
        with _naming(request.source, SpecError):
            return Plan(grid, folder, machine, executor, request.address)

    return planner


def run(request: Request, tracking_uri: str | None, observer: Observer) -> Tables:
    """Compute what is missing, then write the tables and the report, and mirror them to MLflow."""
    with ExitStack() as cleanup:
        tracker = cleanup.enter_context(Tracker(tracking_uri)) if tracking_uri else None
        planner = _planner(request, cleanup)
        planned = planner()
        folder = planned.snapshot.folder
        cleanup.enter_context(folder.locked())
        if folder.parts() != planned.snapshot.parts:  # another run ended while this one planned
            planned = planner()
        folder.begin(planned.snapshot.manifest)
        observer.planned(planned)
        if not tracker:
            return _carry_out(planned, request, observer, None)

        tracker.begin(folder)
        tables = _carry_out(planned, request, observer, tracker)
        tracker.report_written()
        try:
            warnings = tracker.wait()
        except TrackingError as error:
            warnings = [f"{error}. The results are complete; `risksweep sync` mirrors them later"]
    for warning in warnings:
        observer.warn(warning)
    return tables


def derive(place: Path) -> Tables:
    """Write the tables and the report again, from the stored rows."""
    tables = Tables.of(place)
    tables.write()
    write_report(tables)
    folder = tables.snapshot.folder
    folder.publish(folder.derived())
    return tables


def _carry_out(
    planned: Plan, request: Request, observer: Observer, tracker: Tracker | None
) -> Tables:
    from risksweep_orchestrator.execute.refit import write_sketches
    from risksweep_orchestrator.execute.run import execute

    def advanced(progress: Progress) -> None:
        observer.advanced(progress)
        if tracker:
            tracker.advanced(progress)
        if progress.handed_out:  # so the driver is idle, and soon a core will be
            load_drawing()

    folder = planned.snapshot.folder
    with ExitStack() as ray, ThreadPoolExecutor(1) as background:
        if planned.schedule.jobs:
            execute(planned, request.batch_timeout, advanced, ray)
        stopped = background.submit(ray.pop_all().close)  # a second, nearly all of it waiting
        tables = Tables(Snapshot(folder, planned.snapshot.manifest, folder.parts()))
        tables.write()
        if tracker:
            tracker.tables_written()
        write_sketches(tables)
        write_report(tables)
        folder.publish(folder.derived())
        stopped.result()
    return tables


@contextmanager
def _naming(source: Source, kind: type[InputError]) -> Iterator[None]:
    """Put the spec's file in front of a message about it."""
    try:
        yield
    except kind as error:
        raise InputError(f"{source if isinstance(source, Path) else 'spec'}: {error}") from None
