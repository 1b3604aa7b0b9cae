"""Rows that come after the training file, read by its columns and levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from risksweep_orchestrator.datasets.columns import Columns, places_in
from risksweep_orchestrator.datasets.objects import from_array, from_frame, is_frame
from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import Sheet, listed
from risksweep_orchestrator.errors import InputError, shown
from risksweep_workers.distributions.table.records import Field, Floats, Records


def encode(records: Records, rows: Any) -> Floats:
    """The user's rows as numbers: a frame by its columns' names, an array by their order."""
    names = [field.name for field in records.fields]
    if hasattr(rows, "to_frame") and {*names} <= {*map(str, rows.index)}:
        rows = rows.to_frame().T  # one row of a DataFrame
    if is_frame(rows) and names != ["x"]:
        sheet = from_frame("rows", rows)
    elif records.indicators.any():
        cells = np.array(rows, dtype=object).reshape(-1, np.shape(rows)[-1] if names[1:] else 1)
        if cells.shape[1] != len(names):
            raise InputError(f"a row has the columns {listed(map(shown, names))}")
        sheet = from_frame("rows", dict(zip(names, cells.T, strict=True)))
    else:
        values = from_array(rows["x"] if is_frame(rows) and "x" in rows else rows)
        if isinstance(values, np.ndarray) and values.size == records.values.shape[1]:
            values = values.reshape(1, -1)
        return Columns(Sheet("rows", {"x": values}), [], [], _options(records)).numbers("x")
    return encoded(records.fields, columns_like(records, sheet))


def columns_like(records: Records, sheet: Sheet, *others: str) -> Columns:
    names = {sheet.find(field.name): field for field in records.fields}
    exact = [name for name, field in names.items() if field.exact]
    return Columns(sheet, [*names, *others], exact, _options(records))


def encoded(fields: Sequence[Field], columns: Columns) -> Floats:
    blocks = []
    for field in fields:
        name = columns.sheet.find(field.name)
        if field.levels is None:
            blocks.append(columns.numbers(name))
        else:
            codes, levels = columns.category(name)
            blocks.append(places_in(field.levels, levels)[codes, None])
        if blocks[-1].shape[1] != field.width:
            sizes = f"{blocks[-1].shape[1]:,} values a row, and not {field.width:,} as in training"
            raise InputError(f"column {shown(name)} has {sizes}")
    return joined(blocks)


def joined(blocks: Sequence[Floats]) -> Floats:
    """Side by side, a few rows at a time, which keeps the writes in the cache."""
    values = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)))
    for start in range(0, len(values), step := 4096):
        rows = slice(start, start + step)
        np.concatenate([block[rows] for block in blocks], axis=1, out=values[rows])
    return values


def _options(records: Records) -> Options:
    return Options.of({"missing": list(records.missing), "decimal": records.decimal})
