"""The commands for a sweep whose driver runs on a cluster."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from risksweep import api
from risksweep.arguments import BatchTimeout, DeviceOption, NoTracking, Set, Spec
from risksweep_orchestrator.errors import counted

Dashboard = Annotated[
    str,
    typer.Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265."),
]
Wanted = Annotated[
    str | None,
    typer.Argument(metavar="[SWEEP]", help="Its id or its name.  [default: the latest]"),
]


def submit(
    spec: Spec,
    address: Dashboard,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A folder on the head, or s3://BUCKET/PREFIX.  [default: ~/runs/<name>]",
        ),
    ] = None,
    device: DeviceOption = "auto",
    batch_timeout: BatchTimeout = None,
    tracking_uri: Annotated[
        str | None,
        typer.Option(metavar="URI", help="As the head sees it.  [default: ~/runs/mlflow.db]"),
    ] = None,
    no_tracking: NoTracking = False,
    overrides: Set = None,
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Also send this, from the spec's folder."),
    ] = None,
    python: Annotated[str, typer.Option(metavar="PATH", help="The head's Python.")] = "python",
    stay: Annotated[bool, typer.Option("--follow", help="Show its output until it ends.")] = False,
) -> None:
    """Run a sweep on a cluster, where it goes on without this machine."""
    from risksweep_orchestrator import pipeline
    from risksweep_orchestrator.remote.jobs import Submission, connected, new_id
    from risksweep_orchestrator.remote.luggage import as_written, luggage
    from risksweep_orchestrator.store.folder import RUNS
    from risksweep_orchestrator.store.places import bucket_url

    request = api.request(spec, out, "ray", device, overrides or [], "auto", batch_timeout)
    source, grid = request.source, pipeline.read(request)
    assert isinstance(source, Path)
    files = luggage(source, as_written(source, overrides or []), include or [])
    name, out = grid.spec.name, out or RUNS / grid.spec.name
    sweep = Submission(new_id(name), name, bucket_url(out) or str(out), python)

    options = [f"--device={device}", *(f"--set={override}" for override in overrides or [])]
    options += [f"--batch-timeout={batch_timeout}"] if batch_timeout else []
    options += ["--no-tracking"] if no_tracking else []
    # It may hold a password, and Ray logs a job's command line.
    variables = {"MLFLOW_TRACKING_URI": tracking_uri} if tracking_uri else {}
    with connected(address) as jobs:
        jobs.submit(sweep, source, files, options, variables)

    listed = ", ".join(map(str, files[:10])) + (", …" if len(files) > 10 else "")
    typer.echo(f"Sent {counted(len(files), 'file')}: {listed}")
    typer.echo(f"Submitted {sweep.id}: {counted(grid.jobs, 'job')}, to be stored in {sweep.out}")
    for command in ("follow", "stop", "collect"):
        typer.echo(f"  risksweep {command} {sweep.id} --address {shlex.quote(address)}")
    if stay:
        follow(address, sweep.id)


def follow(address: Dashboard, sweep: Wanted = None) -> None:
    """Show a submitted sweep's output until it ends. Ctrl-C leaves it running."""
    from risksweep_orchestrator.remote.jobs import connected

    with connected(address) as jobs:
        status = jobs.follow(jobs.find(sweep).id, lambda text: typer.echo(text, nl=False))
    raise typer.Exit(status)


def stop(address: Dashboard, sweep: Wanted = None) -> None:
    """Stop a submitted sweep, keeping its finished rows. Submitting it again resumes it."""
    from risksweep_orchestrator.remote.jobs import connected

    with connected(address) as jobs:
        found = jobs.find(sweep)
        state = "is stopped" if jobs.stop(found.id) else "had already ended"
    typer.echo(f"{found.id} {state}. Its rows are in {found.out}")


def collect(
    address: Dashboard,
    sweep: Wanted = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="On this machine.  [default: runs/<name>]")
    ] = None,
) -> None:
    """Fetch a submitted sweep's rows so far, and report on them here."""
    from risksweep.terminal.summaries import show_counts, show_failures
    from risksweep.terminal.watcher import plain_console
    from risksweep_orchestrator import pipeline
    from risksweep_orchestrator.remote.collect import collect
    from risksweep_orchestrator.remote.jobs import connected
    from risksweep_orchestrator.store.folder import RUNS
    from risksweep_orchestrator.store.places import open_folder

    with connected(address) as jobs:
        found = jobs.find(sweep)
        out = out or RUNS / found.name
        folder = open_folder(out)
        folder.earlier_manifest()
        with folder.locked():
            collect(jobs, found, folder)
    tables = pipeline.derive(out)
    show_counts(plain_console(), tables.snapshot)
    show_failures(plain_console(), tables)
    typer.echo(f"Report: {folder.name_of(folder.report)}")
