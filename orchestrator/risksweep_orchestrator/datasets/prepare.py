"""From sheets to records. Nothing here is fitted: that waits for each training subset."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from risksweep_orchestrator.datasets.columns import Category, Columns
from risksweep_orchestrator.datasets.encoding import columns_like, encoded, joined
from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import Sheet, fold, listed
from risksweep_orchestrator.datasets.targets import later_labels, read_target
from risksweep_orchestrator.errors import InputError, counted, shown
from risksweep_workers.distributions.table.records import Field, Floats, Integers, Records

MAX_LEVELS = 256  # in one column
MAX_INPUTS = 2**18  # d
FEW_LEVELS = 20  # with more, a column whose rows mostly differ is an identifier
FEWEST_ROWS = 3
COLUMNS_SUMMED, FEW_TERMS = 20, 8  # with so few terms, one may be the others' sum by chance


def prepare(sheet: Sheet, options: Options) -> Records:
    """What is left out or assumed is added to the sheet's notes."""
    assert options.target
    target, unwanted = sheet.find(options.target), {*map(sheet.find, options.drop)}
    group, time = (name and sheet.find(name) for name in (options.group, options.time))
    declared = {*map(sheet.find, options.categorical)}
    inputs = [name for name in sheet.columns if name not in {target, group, time, *unwanted}]
    if not inputs:
        raise InputError(f"has no input besides the target {shown(target)}; drop fewer columns")

    columns = Columns(sheet, [*inputs, target, *filter(None, [time])], declared, options)
    labels, classes = read_target(columns, target, options.task)
    if _leave_unlabelled(sheet, target, labels):
        return prepare(sheet, options)
    if len(labels) < FEWEST_ROWS:
        raise InputError(f"has {counted(len(labels), 'row')}, and needs {FEWEST_ROWS} or more")

    fields, blocks = zip(*(_input(columns, name) for name in inputs), strict=True)
    values = joined(blocks)
    records = Records(fields, values, labels.copy(), classes, not np.isnan(values).any())
    records = replace(records, missing=options.missing, decimal=options.decimal)
    if len(records.indicators) > MAX_INPUTS:
        size = f"{len(records.indicators):,} inputs, and the limit is {MAX_INPUTS:,}"
        raise InputError(f"has {size}; drop some columns")
    _refuse_totals(sheet, records, values, labels)
    sheet.notes += _notes(records)
    if group:
        return replace(records, groups=_groups(columns, group).codes)
    if time:
        times = columns.times(time)
        order = np.argsort(times, kind="stable")
        return replace(records, values=values[order], labels=labels[order], times=times[order])
    return records


def with_test_rows(records: Records, training: Sheet, sheet: Sheet, options: Options) -> Records:
    """Append a test file's rows, read by the columns, levels and classes of the training file."""
    assert options.target
    target = sheet.find(options.target)
    columns = columns_like(records, sheet, target)
    if fold(target) in map(fold, options.categorical):
        columns.declared = [*columns.declared, target]
    labels = later_labels(columns, target, records.classes)
    if _leave_unlabelled(sheet, target, labels):
        return with_test_rows(records, training, sheet, options)
    if len(labels) < 2:
        raise InputError(f"has {counted(len(labels), 'row')}, and needs 2 or more")

    values, groups, times = encoded(records.fields, columns), None, None
    _refuse_totals(sheet, records, values, labels)
    if options.group and records.groups is not None:
        own = _groups(columns, sheet.find(options.group))
        others = _groups(Columns(training, [], [], options), training.find(options.group))
        if shared := sorted({*own.levels} & {*others.levels}):
            problem = f"shares groups with the training rows: {listed(shared, 3, shown)}"
            raise InputError(f"{problem}; keep each group in one file")
        groups = np.append(records.groups, len(others.levels) + np.sort(own.codes))
        order = np.argsort(own.codes, kind="stable")
        values, labels = values[order], labels[order]
    if records.times is not None:
        times = np.append(records.times, np.full(len(labels), records.times[-1] + 1))
    return replace(
        records,
        values=np.concatenate([records.values, values]),
        labels=np.append(records.labels, labels),
        complete=records.complete and not np.isnan(values).any(),
        groups=groups,
        times=times,
    )


def digest(records: Records, sheets: Sequence[Sheet]) -> str:
    """Of the files' bytes and of all that was made of them."""
    total = hashlib.sha256(b"".join(sheet.digest for sheet in sheets))
    total.update(repr((records.fields, records.classes, records.values.shape)).encode())
    for array in (records.values, records.labels, records.groups, records.times):
        total.update(b"-" if array is None else np.ascontiguousarray(array).data)
    return total.hexdigest()


def _leave_unlabelled(sheet: Sheet, target: str, labels: Floats) -> bool:
    if not (absent := np.isnan(labels)).any():
        return False
    rows = f"{counted(int(absent.sum()), 'row')} with no {shown(target)} left out"
    sheet.notes.append(f"{rows} (data rows {listed(sheet.numbers[absent], 5)})")
    sheet.keep(~absent)
    return True


def _refuse_totals(sheet: Sheet, records: Records, values: Floats, labels: Floats) -> None:
    """A spreadsheet's row of sums would pass for an example, and outweigh all the others."""
    widths = [field.width for field in records.fields]
    numeric = np.repeat([field.levels is None for field in records.fields], widths)
    places = np.flatnonzero(numeric & (abs(values[-1]) > 0))[:COLUMNS_SUMMED]
    columns = [values[:, place] for place in places] + ([] if records.classes else [labels])
    if sum(map(_ends_in_its_sum, columns)) > len(columns) / 2:
        row = f"data row {sheet.numbers[-1]:,}"
        raise InputError(f"{row} holds the sums of the rows above it, and is no example; remove it")


def _ends_in_its_sum(column: Floats) -> bool:
    agrees = math.isclose(np.nansum(column[:-1]), column[-1], rel_tol=1e-4)
    return agrees and int(np.count_nonzero(column)) > FEW_TERMS


def _input(columns: Columns, name: str) -> tuple[Field, Floats]:
    if not columns.is_category(name):
        values = columns.numbers(name)
        if values.shape[1] == 1 and len(values) > FEW_LEVELS and (np.diff(values[:, 0]) == 1).all():
            columns.sheet.notes.append(f"the input {shown(name)} counts the rows; drop it if an ID")
        return Field(name, values.shape[1]), values
    codes, levels = columns.category(name)
    unique = len(levels) > max(FEW_LEVELS, len(codes) / 2) and not columns.is_declared(name)
    if unique or len(levels) > MAX_LEVELS:
        limit = "as an identifier does" if unique else f"and a category may have {MAX_LEVELS}"
        raise InputError(
            f"column {shown(name)} has {len(levels):,} different values in {len(codes):,} rows, "
            f"such as {shown(levels[0])}, {limit}; add drop: [{name!r}], or use it as group or time"
        )
    return Field(name, 1, levels, columns.is_declared(name)), codes[:, None].astype(np.float64)


def _groups(columns: Columns, name: str) -> Category:
    groups = columns.category(name, exact=True)
    if "" in groups.levels:
        absent: Integers = np.flatnonzero(groups.codes == groups.levels.index(""))
        raise columns.sheet.fault(name, absent[0], "has no group; fill it in")
    if len(groups.levels) < 2:
        raise InputError(f"column {shown(name)} has a single group; choose another column")
    return groups


def _notes(records: Records) -> list[str]:
    notes = []
    if found := [f"{shown(f.name)} ({len(f.levels)})" for f in records.fields if f.levels]:
        notes.append(f"read as categories, with this many levels: {listed(found)}")
    if not records.complete:
        count = counted(int(np.isnan(records.values).sum()), "missing number")
        notes.append(f"{count} filled in with the mean of each training subset")
    return notes
