"""The command line. Each command imports what it needs, so that --help is instant."""

import gc
import shlex
import signal
import sys
from typing import Annotated

import typer

from risksweep import api, remote
from risksweep import studies as built_in
from risksweep.arguments import (
    Address,
    BatchTimeout,
    DeviceOption,
    Directory,
    ExecutorOption,
    NoTracking,
    Out,
    Set,
    Spec,
    TrackingUri,
)
from risksweep.terminal.diagnose import diagnose
from risksweep_orchestrator.errors import InputError, TrackingError, suggestion
from risksweep_orchestrator.garbage import seldom_collected

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"risksweep {version('risksweep')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Generalisation curves and error decompositions, from sweeps over n, m, d and seeds.

    To begin: risksweep run double-descent
    """


@app.command()
def run(
    spec: Spec,
    out: Out = None,
    executor: ExecutorOption = "auto",
    address: Address = None,
    device: DeviceOption = "auto",
    batch_timeout: BatchTimeout = None,
    tracking_uri: TrackingUri = None,
    no_tracking: NoTracking = False,
    overrides: Set = None,
) -> None:
    """Run the missing jobs, and write the tables and the report."""
    from risksweep.terminal.summaries import show_results
    from risksweep.terminal.watcher import Watcher, plain_console
    from risksweep_orchestrator import pipeline
    from risksweep_orchestrator.tracking.location import redacted, resolve

    uri = None if no_tracking else resolve(tracking_uri)
    request = api.request(spec, out, executor, device, overrides or [], address, batch_timeout)
    with Watcher() as watcher:
        tables = pipeline.run(request, uri, watcher)
    show_results(plain_console(), tables)
    folder = tables.snapshot.folder
    typer.echo(f"Report: {folder.name_of(folder.report)}")
    for warning in watcher.warnings:
        typer.echo(f"warning: {warning}", err=True)
    if uri:
        option = f" --tracking-uri {shlex.quote(redacted(tracking_uri))}" if tracking_uri else ""
        typer.echo(f"MLflow: risksweep ui{option}")
    if tables.failures():
        raise typer.Exit(1)


@app.command()
def plan(
    spec: Spec,
    out: Out = None,
    executor: ExecutorOption = "auto",
    address: Address = None,
    device: DeviceOption = "auto",
    overrides: Set = None,
) -> None:
    """Show what `run` would do, without doing it."""
    from risksweep.terminal.summaries import show_plan
    from risksweep.terminal.watcher import plain_console
    from risksweep_orchestrator import pipeline

    request = api.request(spec, out, executor, device, overrides or [], address)
    show_plan(plain_console(), pipeline.plan(request))


@app.command()
def status(folder: Directory) -> None:
    """Count a sweep's stored, diverged, failed and missing jobs."""
    from risksweep.terminal.summaries import show_counts, show_failures
    from risksweep.terminal.watcher import plain_console
    from risksweep_orchestrator.analysis.tables import Tables

    tables = Tables.of(folder)
    show_counts(plain_console(), tables.snapshot)
    show_failures(plain_console(), tables)


@app.command()
def report(
    folder: Directory,
    csv: Annotated[bool, typer.Option("--csv", help="Also write the tables as CSV.")] = False,
) -> None:
    """Write the tables and the report again, from the stored rows."""
    from risksweep.terminal.summaries import show_results
    from risksweep.terminal.watcher import plain_console
    from risksweep_orchestrator import pipeline
    from risksweep_orchestrator.analysis.export import write_csv

    tables = pipeline.derive(folder)
    show_results(plain_console(), tables)
    written = tables.snapshot.folder
    if csv:
        paths = write_csv(tables, written.path)
        written.publish(paths)
        for path in paths:
            typer.echo(f"Table: {written.name_of(path)}")
    typer.echo(f"Report: {written.name_of(written.report)}")


@app.command()
def sync(folder: Directory, tracking_uri: TrackingUri = None) -> None:
    """Mirror a sweep's stored rows to MLflow."""
    from risksweep_orchestrator.analysis.tables import Tables
    from risksweep_orchestrator.tracking.location import redacted, resolve
    from risksweep_orchestrator.tracking.tracker import synchronise

    uri = resolve(tracking_uri)
    for warning in synchronise(Tables.of(folder), uri):
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"Mirrored {folder} to {redacted(uri)}")


@app.command()
def ui(
    tracking_uri: TrackingUri = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 5000, or any free port]")
    ] = None,
) -> None:
    """Serve the MLflow UI on loopback, with a link to the latest sweep."""
    from risksweep_orchestrator.tracking.location import resolve
    from risksweep_orchestrator.tracking.ui import serve

    serve(resolve(tracking_uri), port, typer.echo)


@app.command()
def studies(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in studies, or print one as a spec to edit."""
    known = built_in.studies()
    if name is None:
        for study, path in known.items():
            typer.echo(f"{study:{max(map(len, known))}}  {built_in.summary(path)}")
    elif name in known:
        typer.echo(known[name].read_bytes(), nl=False)
    else:
        raise InputError(f"there is no study {name!r}; {suggestion(name, known)}")


for command in (diagnose, remote.submit, remote.follow, remote.stop, remote.collect):
    app.command()(command)


def main() -> None:
    # Typer turns KeyboardInterrupt into exit status 130, once finished rows have been stored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with seldom_collected():
            app()
    except (InputError, TrackingError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or all that torch made would be scanned once more at exit
