"""A file, or rows from Python, as the `data` section of a spec."""

import re
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pyarrow as pa

from risksweep_orchestrator.datasets import objects
from risksweep_orchestrator.errors import InputError

LONGEST_NAME = 45  # characters, of up to four bytes each


def name_for(x: object, target: str | None) -> str:
    file = Path(x).name.partition(".")[0] if isinstance(x, str | PathLike) else ""
    return "-".join(re.findall(r"\w+", f"diagnose {file} {target or ''}"))[:LONGEST_NAME]


def data_section(x: Any, y: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Rows in memory become one frame of named columns, which a single file can hold."""
    given = {key: value for key, value in options.items() if value is not None}
    if y is not None and "target" in given:
        raise InputError("give the labels as y, or name their column as target, not both")
    if isinstance(x, str | PathLike):
        if y is not None:
            raise InputError("a file holds its own labels; name their column as target")
        return {"path": fspath(x), **given}

    if y is not None:
        sheet, target = objects.from_pair("arrays", x, y), objects.label_name(x)
    elif "target" in given:
        sheet, target = objects.from_frame("frame", x), given["target"]
    elif _is_dataset(x):
        sheet, target = objects.from_dataset("dataset", x), objects.LABEL
    else:
        raise InputError("give the labels as y, or name their column as target")
    columns = dict(sheet.columns)
    for key in ("group", "time"):
        if not isinstance(given.get(key, ""), str | int):
            columns[f"({key})"], given[key] = objects.from_array(given[key]), f"({key})"
    # Parquet keeps a category of text, but turns one of numbers back into numbers.
    declared = [
        name
        for name, column in columns.items()
        if isinstance(column, pa.Array) and pa.types.is_dictionary(column.type)
    ]
    section = {"frame": columns, **given, "target": target}
    return section | {"categorical": declared} if declared else section


def _is_dataset(x: object) -> bool:
    from torch.utils.data import Dataset

    return isinstance(x, Dataset)
