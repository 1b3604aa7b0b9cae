"""A table as it was read: named columns, whose text has not been interpreted."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.errors import InputError, counted, shown

MAX_BYTES = 2**31  # of a file, and of what it unpacks to
MAX_VALUES = 2**28  # rows × columns
HEAD = 200  # the header is among this many rows

# Numbers are an array of shape (rows, width). Anything else is an Arrow array.
Column = NDArray[Any] | Any


@dataclass
class Sheet:
    name: str
    columns: dict[str, Column]
    digest: bytes = b""  # of a file's bytes
    commas: bool = False  # true if its delimiter suggests decimal commas
    notes: list[str] = field(default_factory=list)
    # Each row's number, counting from 1 below the header.
    numbers: NDArray[np.int64] = field(init=False)

    def __post_init__(self) -> None:
        lengths = {name: len(column) for name, column in self.columns.items()}
        if len({*lengths.values()}) > 1:
            sizes = listed(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise InputError(f"columns must have the same number of rows, but {sizes}")
        self.numbers = 1 + np.arange(max(lengths.values(), default=0))
        widths = (c.shape[1] if isinstance(c, np.ndarray) else 1 for c in self.columns.values())
        check_size(len(self.numbers), sum(widths))

    def find(self, name: str) -> str:
        """The column that a user means, whatever the case and the padding."""
        if name in self.columns:
            return name
        folded = {fold(own): own for own in self.columns}
        if fold(name) in folded:
            return folded[fold(name)]
        nearest = get_close_matches(fold(name)[:100], folded, n=1)
        hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else ""
        hint = hint or f"its columns are {listed(map(shown, self.columns))}"
        raise InputError(f"has no column {shown(name)}; {hint}")

    def keep(self, rows: NDArray[np.bool_]) -> None:
        if not rows.all():
            self.numbers = self.numbers[rows]
            self.columns = {
                name: column[rows] if isinstance(column, np.ndarray) else column.filter(rows)
                for name, column in self.columns.items()
            }

    def fault(self, name: str, row: int, problem: str) -> InputError:
        return InputError(f"column {shown(name)}, data row {self.numbers[row]:,}: {problem}")


def from_cells(name: str, header: Sequence[str], cells: Sequence[Any], options: Options) -> Sheet:
    """Name columns of text, and leave out the rows and unnamed columns that hold nothing."""
    texts, columns, notes = [pc.utf8_trim_whitespace(column) for column in cells], {}, []
    names = [" ".join(title.split()) for title in header] + [""] * (len(texts) - len(header))
    if not options.header:
        names = [str(place + 1) for place in range(len(texts))]
    filled = [pc.not_equal(text, "").to_numpy(zero_copy_only=False) for text in texts]
    for place, (title, text, some) in enumerate(zip(names, texts, filled, strict=False)):
        if title:
            columns[title] = text
        elif some.any() and columns:
            raise InputError(
                f"column {place + 1} holds {shown(text[int(some.argmax())].as_py())} but has no "
                "name; name it in the header, or quote any cell that holds the delimiter"
            )
        elif some.any():
            notes.append("its first column has no name, and is left out as a row index")
    check_names([title for title in names if title])
    sheet = Sheet(name, columns, notes=notes)
    if columns:
        sheet.keep(np.logical_or.reduce(filled))
    return sheet


def header_row(head: Sequence[Sequence[str]], options: Options) -> int:
    """The fullest of the rows that name the target. Any above it are a title."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(counts):
        raise InputError("is empty; it needs a header, and a row for each example")
    if not options.header:
        return next(place for place, count in enumerate(counts) if count)
    # A header may leave a row index unnamed, and a row below it may hold the target's name too.
    counts = [k + (k > 1 and not row[0].strip()) for k, row in zip(counts, head, strict=True)]
    naming = [i for i, row in enumerate(head) if fold(options.target or "") in map(fold, row)]
    return max((options.target and naming) or range(len(head)), key=counts.__getitem__)


def check_names(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {shown(name)}; give each its own name")


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_VALUES:
        size = f"{counted(rows, 'row')} of {counted(columns, 'value')}"
        raise InputError(f"has {size}, and the limit is {MAX_VALUES:,} in all; use a part of it")


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"holds more than {MAX_BYTES / 2**30:g} GiB; use a part of it")


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def listed(items: Iterable[Any], most: int = 12, form: Callable[[Any], str] = str) -> str:
    every = list(items)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(form, every[:most])) + rest


def is_text(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and column.type == pa.large_string()
