"""More data, a larger model, or longer training? From Python, and from the command line."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from risksweep import api
from risksweep.sweep import Sweep
from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.options import Device, Executor, Overrides

if TYPE_CHECKING:
    from risksweep_orchestrator.diagnosis.saving import Saved

Task = Literal["regression", "classification"]
MODEL = "two_layer"


def diagnose(
    X: Any,  # noqa: N803
    y: Any = None,
    *,
    target: str | None = None,
    model: str | Callable[..., Any] = MODEL,
    m: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    rows: int | None = None,
    task: Task | None = None,
    drop: str | Sequence[str] | None = None,
    group: Any = None,
    time: Any = None,
    set: Overrides = (),
    out: api.Location | None = None,
    executor: Executor = "auto",
    device: Device = "auto",
    tracking_uri: str | None = None,
    no_tracking: bool = False,
    quiet: bool = False,
) -> Sweep:
    """Find what doubling the rows, the model's size and its steps would each gain.

    Give inputs `X` with labels `y`, a DataFrame or a file with the `target` column's name, or a
    torch Dataset. `model` is a built-in name, "file.py:name" or a factory of torch modules. `m`
    (or `width`), `steps` and `rows` are the operating point. `group` and `time` name a column, or
    give a value for each row. The rest is as for `run`. The answer is the result's `verdict`, and
    its folder holds the spec, with a copy of any rows that came from Python.
    """
    from risksweep.terminal.watcher import plain_console

    if m is not None and width not in (None, m):
        raise InputError("m and width are one setting; give one of them")
    columns = {"target": target, "task": task, "drop": drop, "group": group, "time": time}
    saved = _spec(X, y, columns, model, (rows, width if m is None else m, steps), set, out, quiet)
    sweep = api.run(
        saved.source,
        out=saved.folder,
        executor=executor,
        device=device,
        tracking_uri=tracking_uri,
        no_tracking=no_tracking,
        quiet=quiet,
    )
    if sweep.verdict:
        plain_console(quiet=quiet).print(sweep.verdict["sentence"])
    return sweep


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def command(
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
    overrides: Annotated[
        list[str] | None, _option("KEY=VALUE", "Override a key, as in grid.seeds=20.", "--set")
    ] = None,
    out: Annotated[Path | None, _option("DIR", "[default: runs/diagnose-<file>-<target>]")] = None,
    executor: Annotated[Executor, typer.Option(help="As for run.")] = "auto",
    device: Annotated[Device, typer.Option(help="As for run.")] = "auto",
    tracking_uri: Annotated[str | None, _option("URI", "As for run.")] = None,
    no_tracking: Annotated[bool, typer.Option("--no-tracking", help="Leave MLflow out.")] = False,
) -> None:
    """Say whether more data, a larger model or longer training would help most."""
    from risksweep.cli import run

    columns = {"target": target, "task": task, "drop": drop or None, "group": group, "time": time}
    saved = _spec(file, None, columns, model, (rows, m, steps), overrides or [], out, quiet=False)
    assert isinstance(saved.source, Path)
    run(
        saved.source,
        out=saved.folder,
        executor=executor,
        device=device,
        tracking_uri=tracking_uri,
        no_tracking=no_tracking,
    )


def _spec(
    x: Any,
    y: Any,
    columns: dict[str, Any],
    model: object,
    sizes: tuple[int | None, int | None, int | None],
    overrides: Overrides,
    out: api.Location | None,
    quiet: bool,
) -> "Saved":
    from risksweep.terminal.watcher import plain_console
    from risksweep_orchestrator.diagnosis.draft import Question, draft
    from risksweep_orchestrator.diagnosis.rows import data_section, name_for
    from risksweep_orchestrator.diagnosis.saving import save

    name, data = name_for(x, columns["target"]), data_section(x, y, columns)
    drafted = draft(Question(name, data, model, *sizes, overrides))
    saved = save(drafted, None if out is None else Path(out))
    for note in saved.notes:
        plain_console(stderr=True, quiet=quiet).print(f"note: {note}")
    return saved
