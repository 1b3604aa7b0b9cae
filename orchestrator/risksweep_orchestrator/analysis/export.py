"""The tables as CSV, for spreadsheets."""

import codecs
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.store.files import atomic


def write_csv(tables: Tables, folder: Path) -> list[Path]:
    """Write results.csv and curves.csv, and return their paths."""
    files = {"results.csv": tables.result_slices(), "curves.csv": [tables.curves]}
    for name, slices in files.items():
        _write(folder / name, slices)
    return [folder / name for name in files]


def _write(path: Path, slices: Iterable[pa.Table]) -> None:
    with atomic(path) as file:
        file.write(codecs.BOM_UTF8)  # without it, Excel misreads any label that is not ASCII
        for index, table in enumerate(slices):
            inert = pa.table([_inert(column) for column in table.columns], table.column_names)
            csv.write_csv(inert, file, csv.WriteOptions(include_header=index == 0))


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.type != pa.string():
        return column
    return pc.replace_substring_regex(column, r"^(\s*[=+@-])", r"'\1")
