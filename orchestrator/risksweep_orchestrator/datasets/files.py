"""Read a file, by the ending of its name."""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.datasets.delimited import read_delimited
from risksweep_orchestrator.datasets.objects import from_array, from_frame
from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import (
    HEAD,
    Sheet,
    check_bytes,
    check_size,
    fold,
    from_cells,
    header_row,
    listed,
)
from risksweep_orchestrator.errors import InputError, shown

# What the libraries raise for a damaged file.
DAMAGED = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def read(path: Path, name: str, options: Options) -> Sheet:
    try:
        check_bytes(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read at {path}: {error.strerror}") from None
    digest, ending = hashlib.sha256(content).digest(), path.suffix.lower()
    try:
        if ending == ".gz":
            content, ending = _gunzipped(content), Path(path.stem).suffix.lower()
        sheet = READERS.get(ending, read_delimited)(name, content, options)
    except InputError:
        raise
    except DAMAGED as error:
        raise InputError(f"is not a sound {ending or 'text'} file: {error}") from None
    sheet.digest = digest
    return sheet


def _gunzipped(content: bytes) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(content)) as file:
        while block := file.read(2**24):
            unpacked.write(block)
            check_bytes(unpacked.tell())
    return unpacked.getvalue()


def _check_archive(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))


def _parquet(name: str, content: bytes, options: Options) -> Sheet:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    table = file.read()
    return from_frame(name, table.drop_columns({"__index_level_0__"} & {*table.column_names}))


def _arrays(name: str, content: bytes, options: Options) -> Sheet:
    """Each array is a column. None is unpickled."""
    _check_archive(content)
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        unwanted = {*map(fold, options.drop)}
        arrays = {key: from_array(archive[key]) for key in archive if fold(key) not in unwanted}
        # An array that is dropped may have any length, so zeros hold its place.
        blank = np.zeros((len(next(iter(arrays.values()), ())), 1))
        return Sheet(name, {key: arrays.get(key, blank) for key in archive})


def _workbook(name: str, content: bytes, options: Options) -> Sheet:
    """The sheet that is asked for, or else the only one that names the target."""
    from python_calamine import CalamineError, CalamineWorkbook

    _check_archive(content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        wanted = [s for s in book.sheet_names if fold(options.sheet or s) == fold(s)]
        sheets = {s: book.get_sheet_by_name(s, load_merged_cells=False) for s in wanted}
    except CalamineError as error:
        raise ValueError(error) from None
    choices = f"its sheets are {listed(map(shown, book.sheet_names))}"
    if not sheets:
        raise InputError(f"has no sheet {shown(options.sheet)}; {choices}")
    for sheet in sheets.values():
        check_size(sheet.height, sheet.width)
    filled = [sheet for sheet in sheets.values() if sheet.height] or [*sheets.values()]
    naming = [
        sheet
        for sheet in filled
        if any(
            fold(options.target or "") in map(fold, map(_text, row))
            for row in sheet.to_python(nrows=HEAD)
        )
    ]
    if len(naming) > 1:
        raise InputError(f"has the target on several sheets, so set sheet; {choices}")

    rows = [[*map(_text, row)] for row in (naming or filled)[0].to_python()]
    place = header_row(rows[:HEAD], options)
    columns = zip(*rows[place + options.header :], strict=True)
    cells = [pa.array(column, pa.large_string()) for column in columns]
    if not cells:
        raise InputError("has no rows below its header")
    return from_cells(name, rows[place], cells, options)


def _text(cell: object) -> str:
    """A number is written so that its point cannot be taken for a thousands separator."""
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


READERS: dict[str, Callable[[str, bytes, Options], Sheet]] = {
    ".parquet": _parquet,
    ".pq": _parquet,
    ".npz": _arrays,
    ".xlsx": _workbook,
    ".xlsm": _workbook,
    ".ods": _workbook,
}
