"""The `diagnose` command, which writes a spec and hands it to `run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from risksweep.arguments import DeviceOption, ExecutorOption, NoTracking, Set, TrackingUri
from risksweep.diagnosis import MODEL, Task, saved_spec
from risksweep_orchestrator.errors import InputError, SpecError

# A table's faults are worded for a spec, which this command's user has not written.
DATA_KEYS = (
    "Give these as --target, --task, --drop, --group or --time, "
    "and other keys as in --set data.missing=[-999]"
)


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def diagnose(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, Parquet, xlsx or NPZ.")],
    target: Annotated[str | None, _option("COLUMN", "The column to predict.")] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="Built in, or file.py:name.")] = MODEL,
    m: Annotated[int | None, _option("N", "Its size.  [default: 32]", "--m", "--width")] = None,
    steps: Annotated[int | None, _option("N", "Its steps of Adam.  [default: 1000]")] = None,
    rows: Annotated[int | None, _option("N", "Its training rows.  [default: all]")] = None,
    task: Annotated[Task | None, typer.Option(help="Where the target could be either.")] = None,
    drop: Annotated[list[str] | None, _option("COLUMN", "Leave it out; may be repeated.")] = None,
    group: Annotated[str | None, _option("COLUMN", "Keep its groups whole in a split.")] = None,
    time: Annotated[str | None, _option("COLUMN", "Test on the latest rows.")] = None,
    overrides: Set = None,
    out: Annotated[Path | None, _option("DIR", "[default: runs/diagnose-<file>-<target>]")] = None,
    executor: ExecutorOption = "auto",
    device: DeviceOption = "auto",
    tracking_uri: TrackingUri = None,
    no_tracking: NoTracking = False,
) -> None:
    """Ask what helps most: more data, a larger model or longer training."""
    from risksweep.cli import run

    columns = {"target": target, "task": task, "drop": drop or None, "group": group, "time": time}
    try:
        saved = saved_spec(
            file, None, columns, model, (rows, m, steps), overrides or [], out, quiet=False
        )
    except SpecError as error:
        if not str(error).startswith("data."):
            raise
        raise InputError(f"{error}\n{DATA_KEYS}") from None
    assert isinstance(saved.source, Path)
    run(
        saved.source,
        out=saved.folder,
        executor=executor,
        device=device,
        tracking_uri=tracking_uri,
        no_tracking=no_tracking,
    )
