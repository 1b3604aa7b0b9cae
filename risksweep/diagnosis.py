"""More data, a larger model, or longer training?"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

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
    sizes = rows, width if m is None else m, steps
    saved = saved_spec(X, y, columns, model, sizes, set, out, quiet)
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


def saved_spec(
    x: Any,
    y: Any,
    columns: dict[str, Any],
    model: object,
    sizes: tuple[int | None, int | None, int | None],
    overrides: Overrides,
    out: api.Location | None,
    quiet: bool,
) -> Saved:
    """Draft the spec, and write it in its folder. `sizes` are the rows, m and the steps."""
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
