"""Run a sweep, or open one. Heavy libraries load on first use, so `import risksweep` is quick."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from risksweep.studies import locate
from risksweep.sweep import Sweep
from risksweep_orchestrator.garbage import seldom_collected
from risksweep_orchestrator.options import Device, Executor, Overrides

if TYPE_CHECKING:
    from risksweep_orchestrator.pipeline import Request

Location = str | PathLike[str]
SpecLike = Location | Mapping[str, Any]


def run(
    spec: SpecLike,
    *,
    out: Location | None = None,
    executor: Executor = "auto",
    address: str | None = None,
    device: Device = "auto",
    batch_timeout: float | None = None,
    tracking_uri: str | None = None,
    no_tracking: bool = False,
    set: Overrides = (),
    quiet: bool = False,
) -> Sweep:
    """Compute the jobs of `spec` that `out` lacks, and write the tables and the report there.

    `spec` is a YAML file, a dict or a built-in study's name. `out` defaults to runs/<name>, and may
    be an s3:// address. `address` joins a Ray cluster, from one of its nodes.
    `set` overrides keys of the spec, as {"grid.seeds": 4} or ["grid.seeds=4"]. `quiet` hides the
    progress. A bad spec raises `InputError` before any work starts. Failed jobs and a tracking
    outage give warnings.
    """
    with seldom_collected():
        from risksweep.terminal.watcher import Watcher
        from risksweep_orchestrator import pipeline
        from risksweep_orchestrator.tracking.location import resolve

        uri = None if no_tracking else resolve(tracking_uri)
        with Watcher(quiet=quiet) as watcher:
            wanted = request(spec, out, executor, device, set, address, batch_timeout)
            tables = pipeline.run(wanted, uri, watcher)
    failures = [f"{jobs:,} jobs failed with {cause}" for cause, jobs in tables.failures().items()]
    for message in [*failures[:10], *watcher.warnings]:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Sweep(tables)


def load(folder: Location) -> Sweep:
    """Open an output folder as it is now, whether its run has ended or not."""
    from risksweep_orchestrator.analysis.tables import Tables

    return Sweep(Tables.of(Path(folder)))


def request(
    spec: SpecLike,
    out: Location | None,
    executor: Executor,
    device: Device,
    overrides: Overrides,
    address: str | None = None,
    batch_timeout: float | None = None,
) -> Request:
    from risksweep_orchestrator.pipeline import Request

    return Request(
        source=spec if isinstance(spec, Mapping) else locate(Path(spec)),
        overrides=[overrides] if isinstance(overrides, str) else overrides,
        out=None if out is None else Path(out),
        executor=executor,
        device=device,
        address=address,
        batch_timeout=batch_timeout,
    )
