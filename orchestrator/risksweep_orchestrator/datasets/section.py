"""Turn a `data` section of `kind: file` into settings, reading each table once."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from risksweep_orchestrator.datasets import files, objects
from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.prepare import digest, prepare, with_test_rows
from risksweep_orchestrator.datasets.sheet import Sheet
from risksweep_orchestrator.errors import InputError, SpecError, counted, shown
from risksweep_workers.distributions.table.records import Records
from risksweep_workers.settings import Attachment

SOURCES = ("path", "frame", "x", "dataset", "example")
TEST_SOURCES = ("test_path", "test_frame", "test_x", "test_dataset")
KEYS = (*SOURCES, *TEST_SOURCES, "y", "test_y", *Options.model_fields)
MAX_TABLES = 64

# The latest tables, newest first, so that their jobs can be fitted again without their source.
_recent: list[Attachment] = []
RECENT_BYTES = 2**29


class Loaded(NamedTuple):
    table: Attachment
    n_rows: int  # before those of a test file
    notes: list[str]

    def training_rows(self, fraction: float) -> int:
        """What is left when this share is held out: two rows, two groups or one time at least."""
        records: Records = self.table.content
        held = max(2, round(fraction * self.n_rows))
        if records.groups is not None:
            held = max(held, int(np.sort(np.bincount(records.groups))[-2:].sum()))
        rows = self.n_rows - held
        if records.times is not None and rows > 0:
            rows = int(np.searchsorted(records.times, records.times[rows]))
        if rows < 1:
            remedy = "lower it, or give more rows, groups or times"
            raise SpecError("data.test_fraction", f"leaves {self.table} no training row; {remedy}")
        return rows


def load(section: dict[str, Any], folder: Path, classifies: bool) -> list[Loaded]:
    """A table for each path and target. `classifies` says that the loss is one for classes."""
    given = {key: value for key, value in section.items() if value is not None}
    source, test = _one_of(given, SOURCES), _one_of(given, TEST_SOURCES)
    if not source:
        raise SpecError("data.path", "is missing; give a file, or from Python a frame, or x and y")
    if "group" in given and "time" in given:
        raise SpecError("data.time", "rows are split by group or by time; list one under drop")
    if classifies:
        given.setdefault("task", "classification")
    axes = {k: v for k in ("path", "target") if isinstance(v := given.get(k), list)}
    picks = [dict(zip(axes, pick, strict=True)) for pick in product(*axes.values())]
    if not 1 <= len(picks) <= MAX_TABLES:
        raise SpecError("data", f"path and target must list 1 to {MAX_TABLES} tables together")
    return [_load(given | pick, source, test, folder) for pick in picks]


def stored_tables(section: dict[str, Any], name: str, task: str) -> Iterator[Attachment]:
    """The tables that a stored job may have used. Its key tells which is right."""
    yield from [table for table in _recent if table.name == name]
    try:
        tables = load(section, Path(), task == "classification")
    except InputError as error:
        raise InputError(f"this job cannot be fitted again without its table; {error}") from None
    yield from (loaded.table for loaded in tables)


def located(section: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The section with paths that hold from any folder."""

    def whole(path: Any) -> Any:
        return [*map(whole, path)] if isinstance(path, list) else str(_path(path, folder))

    return section | {key: whole(section[key]) for key in ("path", "test_path") if section.get(key)}


def _load(given: dict[str, Any], source: str, test: str | None, folder: Path) -> Loaded:
    # From Python, `group` and `time` may be values for each row, which join the sheet as columns.
    beside = {k: given[k] for k in ("group", "time") if isinstance(given.get(k), Attachment | list)}
    named = given | {key: f"({key})" for key in beside}
    if source in ("x", "dataset", "example"):
        if "target" in given:
            raise SpecError("data.target", f"names a column of path or frame; {source} has none")
        named["target"] = objects.label_name(_content(given[source]))
    elif str(given.get("path", "")).lower().endswith(".npz"):
        named.setdefault("target", objects.LABEL)
    options = Options.of(named)
    if not options.target:
        raise SpecError("data.target", "is missing; name the column to predict")

    with _blaming(source, given):
        sheet = _sheet(given, source, folder, options)
        for key, values in beside.items():
            sheet.columns[f"({key})"] = column = objects.from_array(_content(values))
            if len(column) != len(sheet.numbers):
                raise InputError(f"has {len(sheet.numbers):,} rows, but {key} has {len(column):,}")
        records, sheets = prepare(sheet, options), [sheet]
    n_rows = len(records.labels)
    if test:
        with _blaming(test, given):
            sheets.append(_sheet(given, test, folder, options))
            records = with_test_rows(records, sheet, sheets[1], options)

    has_target = source in ("path", "frame")
    name = f"{sheet.find(options.target)} in {sheet.name}" if has_target else sheet.name
    notes = [f"{each.name}: {note}" for each in sheets for note in each.notes]
    if records.times is not None:
        notes.append(f"{sheet.name}: rows are in time order, so every seed has the same split")
    if records.groups is not None and not test:
        groups = counted(int(records.groups.max()) + 1, "group")
        rest = "a group that begins among a seed's training rows is not tested"
        notes.append(f"{sheet.name}: {groups}; {rest}")
    return Loaded(_remembered(Attachment(name, digest(records, sheets), records)), n_rows, notes)


def _remembered(table: Attachment) -> Attachment:
    _recent[:] = [table, *(t for t in _recent if (t, t.name) != (table, table.name))][:MAX_TABLES]
    while sum(older.content.values.nbytes for older in _recent[1:]) > RECENT_BYTES:
        _recent.pop()
    return table


def _sheet(given: dict[str, Any], key: str, folder: Path, options: Options) -> Sheet:
    value, kind = _content(given[key]), key.removeprefix("test_")
    if kind == "path":
        return files.read(_path(value, folder), str(value), options)
    if kind == "example":
        return objects.from_example(str(value))
    if isinstance(value, str):
        raise InputError("came from Python and was not stored; pass it again, or give a path")
    if kind == "frame":
        return objects.from_frame(key, value)
    if kind == "dataset":
        return objects.from_dataset(key, value)
    labels = key.removesuffix("x") + "y"
    if labels not in given:
        raise InputError(f"needs its labels beside it, as {labels}")
    return objects.from_pair("arrays", value, _content(given[labels]))


def _one_of(given: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    found = [key for key in keys if key in given]
    if len(found) > 1:
        raise SpecError(f"data.{found[1]}", f"cannot be given with data.{found[0]}; keep one")
    return found[0] if found else None


def _content(value: Any) -> Any:
    return value.content if isinstance(value, Attachment) else value


def _path(value: object, folder: Path) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"must be the name of a file, not {shown(value)}")
    return (folder / Path(value).expanduser()).absolute()


@contextmanager
def _blaming(key: str, given: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = f"{given[key]}: " if isinstance(given[key], str) else ""
        raise SpecError(f"data.{key}", f"{name}{error}") from None
