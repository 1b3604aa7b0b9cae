"""CSV and the like. charset-normalizer decodes, CleverCSV finds the delimiter, Arrow splits."""

import csv
import io
import sys
from collections import Counter
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import HEAD, Sheet, check_size, from_cells, header_row
from risksweep_orchestrator.errors import InputError, counted, shown

ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252")
DELIMITERS = ",;\t|"
SNIFFED, FEWEST_LINES = 16_000, 8  # characters that the delimiter is found from, and lines


def read_delimited(name: str, content: bytes, options: Options) -> Sheet:
    text = _decoded(content, options)
    if b"\0" in text:
        problem = "holds NUL bytes, so it is damaged or not UTF-8 text"
        raise InputError(
            f"{problem}; save it again as CSV, or set encoding, as encoding: utf_16_le"
        )
    lines = list(islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), 2 * HEAD))
    delimiter = options.delimiter or _delimiter(lines)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise InputError(f'delimiter must be one character, such as ";", not {shown(delimiter)}')

    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    reader, head, ends = csv.reader(lines, delimiter=delimiter), [], [0]
    for row in islice(reader, HEAD):
        head.append(row)
        ends.append(reader.line_num)
    place = header_row(head, options)
    header, first = head[place], place + options.header
    widths = Counter(len(row) for row in head[first:] if "".join(row).strip())
    if not widths:
        raise InputError("has no rows below its header")
    width, named = widths.most_common(1)[0][0], len(header)
    while not header[named - 1].strip():
        named -= 1
    # Rows may end in more or fewer bare delimiters than the header, but must reach its last name.
    width = width if width >= named else len(header)
    check_size(text.count(b"\n") - ends[first], width)

    body = memoryview(text)[sum(len(line.encode()) for line in lines[: ends[first]]) :]
    cells = _cells(body, delimiter, width)
    sheet = from_cells(name, [title.strip().strip('"') for title in header], cells, options)
    sheet.commas = delimiter == ";"
    if skipped := sum(bool("".join(row).strip()) for row in head[:place]):
        sheet.notes.append(f"{counted(skipped, 'line')} above the header skipped")
    # A quote that is never closed would swallow rows in this way.
    if b'"' in text and (breaks := sum(pc.sum(pc.count_substring(c, "\n")).as_py() for c in cells)):
        sheet.notes.append(f"{counted(breaks, 'line')} inside quotes read as part of a cell")
    return sheet


def _decoded(content: bytes, options: Options) -> bytes:
    """The text in UTF-8."""
    from charset_normalizer import from_bytes

    allowed = [options.encoding] if options.encoding else list(ENCODINGS)
    matches = from_bytes(content, cp_isolation=allowed, threshold=10, preemptive_behaviour=False)
    if not matches:
        problem = f"is not text in {', '.join(allowed)}"
        raise InputError(f"{problem}; save it as UTF-8, or name its encoding, as encoding: cp1251")
    # Its ranking is for prose, and would take a table's few UTF-8 signs for Windows letters.
    return str(min(matches, key=lambda match: match.encoding == "cp1252")).encode()


def _delimiter(lines: list[str]) -> str:
    from clevercsv import Detector

    count = max(FEWEST_LINES, SNIFFED * len(lines) // max(sum(map(len, lines)), 1))
    sample = "".join(line[:SNIFFED].rstrip("\r\n") + "\n" for line in lines[:count])
    if not sample.strip():
        return DELIMITERS[0]
    dialect = Detector().detect(sample, delimiters=list(DELIMITERS))
    if not (dialect and dialect.delimiter):
        raise InputError('has no clear delimiter; give it, as delimiter: ";" or delimiter: " "')
    return str(dialect.delimiter)


def _cells(body: memoryview, delimiter: str, width: int) -> list[Any]:
    ragged = []

    def judge(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"cannot be split into cells: {error}") from None
        row, cells = ragged[0], counted(ragged[0].actual_columns, "cell")
        raise InputError(
            f"data row {row.number:,}, {shown(row.text)}, has {cells} "
            f"and not {width}; mend or remove it, or set delimiter if that is not {delimiter!r}"
        ) from None
    return list(table.columns)
