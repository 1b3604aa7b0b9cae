"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50, 12%."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import Sheet
from risksweep_orchestrator.errors import shown

# Compared in lower case. The second kind is missing only among numbers: "none" may be a category.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")
NO_NUMBER: tuple[str, ...] = ("none", "nil", "n.a.", "-", "--", "–", "—", ".", "..")
NO_NUMBER += ("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
UNITS = "$€£¥₹%"
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’"
# A number with something else about it, such as <5, 12 kg or (300).
NUMBER_LIKE = (
    rf"^[<>≤≥~(\x22]?=?\s*[-+−]?[{UNITS}]?[-+−]?"
    rf"[\pN.,．{SPACES}]*\pN([eE][-+]?\d+)?\.?[^\d]{{0,5}}$"
)
OTHER = {".": ",", ",": "."}


class Numbers:
    """A column of text, read with each decimal mark that suits every cell."""

    def __init__(self, text: Any, options: Options) -> None:
        self.text = text = blanked(text, (*MISSING, *NO_NUMBER, *options.missing))
        marks = [options.decimal] if options.decimal else list(OTHER)
        self.readings: dict[str, NDArray[np.float64]] = {}
        self.unread = 0  # a row that the most suitable mark cannot read
        if "." in marks and (plain := _plain(text)) is not None:
            self.readings["."] = plain
            if not pc.any(pc.match_substring(text, ".")).as_py():
                return
            marks.remove(".")

        failures = []
        # The first rows settle most columns, and spare a pass over the rest.
        for mark in marks:
            if self.readings and not _suits(_tidied(text[:1000]), mark).all():
                continue
            tidy = _tidied(text)
            if (suits := _suits(tidy, mark)).all():
                bare = pc.replace_substring_regex(tidy, f"[{OTHER[mark]}{SPACES}]", "")
                self.readings[mark] = _floats(pc.replace_substring(bare, ",", "."))
            else:
                failures.append((int(suits.sum()), int(suits.argmin())))
        self.unread = max(failures, default=(0, 0))[1]

    @property
    def ambiguous(self) -> bool:
        readings = list(self.readings.values())
        return len(readings) == 2 and not np.array_equal(readings[0], readings[1], equal_nan=True)

    @property
    def evidence(self) -> str | None:
        """The decimal mark that this column shows the file to use."""
        mark = next(iter(self.readings)) if len(self.readings) == 1 else None
        shows = mark and pc.any(pc.match_substring_regex(self.text, "[.,]")).as_py()
        return mark if shows else None

    @property
    def meant(self) -> bool:
        """Whether most distinct cells look like numbers, so that it is no category."""
        distinct = pc.unique(self.text).drop_null()
        return bool(
            2 * pc.sum(pc.match_substring_regex(distinct, NUMBER_LIKE)).as_py() >= len(distinct)
        )

    def values(self, sheet: Sheet, name: str, marks: set[str]) -> NDArray[np.float64]:
        """`marks` are those that other columns show."""
        if not self.readings:
            cell = self.text[self.unread].as_py()
            raise sheet.fault(
                name,
                self.unread,
                f"{shown(cell)} cannot be read as the column's other numbers are; mend it, or add "
                f"missing: [{cell[:40]!r}], categorical: [{name!r}] or drop: [{name!r}]",
            )
        if not self.ambiguous:
            return next(iter(self.readings.values()))
        if len(marks) == 1:
            return self.readings[next(iter(marks))]
        point, comma = self.readings["."], self.readings[","]
        row = int((np.nan_to_num(point) != np.nan_to_num(comma)).argmax())
        if not (marks or sheet.commas or "," in self.text[row].as_py()):
            return point
        raise sheet.fault(
            name,
            row,
            f'{shown(self.text[row].as_py())} is {point[row]:g} with decimal: "." and '
            f'{comma[row]:g} with decimal: ","; set the one that the file uses',
        )


def blanked(text: Any, tokens: Iterable[str]) -> Any:
    """Null in place of these words."""
    words = pa.array([token.strip().lower() for token in tokens], pa.large_string())
    absent = pc.is_in(pc.utf8_lower(text), words)
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def _plain(text: Any) -> NDArray[np.float64] | None:
    try:
        _floats(text[:1000])
        return _floats(text)
    except pa.ArrowInvalid:
        return None


def _floats(text: Any) -> NDArray[np.float64]:
    return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _tidied(text: Any) -> Any:
    """Without a unit that every cell has, and with −5, (5) and 5- as -5."""
    first = next(iter(text[:1000].drop_null().to_pylist() or text.drop_null()[:1].to_pylist()), "")
    for unit in {*first} & {*UNITS}:
        if pc.all(pc.match_substring(text, unit)).as_py():
            text = pc.replace_substring_regex(text, f"[{SPACES}]?{re.escape(unit)}[{SPACES}]?", "")
    if pc.any(pc.match_substring_regex(text, "[−)]|-$")).as_py():
        text = pc.replace_substring_regex(text, r"^(?:−(.*)|\((.*)\)|(.*)-)$", r"-\1\2\3")
    return text


def _suits(text: Any, mark: str) -> NDArray[np.bool_]:
    thousands = f"[{OTHER[mark]}{SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}(({thousands}\d{{3}})+|(,\d\d)+,\d{{3}})"
    grouped = grouped if mark == "." else rf"[1-9]\d{{0,2}}({thousands}\d{{3}})+"
    number = rf"^[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    suits = pc.match_substring_regex(text, number).fill_null(True)
    return np.asarray(suits.to_numpy(zero_copy_only=False))
