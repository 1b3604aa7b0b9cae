"""What each column of a sheet holds: numbers, a category or times."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risksweep_orchestrator.datasets.numbers import MISSING, Numbers, blanked
from risksweep_orchestrator.datasets.options import Options
from risksweep_orchestrator.datasets.sheet import Sheet, fold, is_text
from risksweep_orchestrator.errors import InputError, shown
from risksweep_workers.distributions.table.records import Floats, Integers

LARGEST = 1e100


class Category(NamedTuple):
    codes: Integers  # places in `levels`
    levels: tuple[str, ...]  # sorted, with "" for a missing cell


class Columns:
    """Reads these columns of a sheet. They are judged together, as they share a decimal mark."""

    def __init__(
        self, sheet: Sheet, names: Collection[str], declared: Collection[str], options: Options
    ) -> None:
        self.sheet, self.declared, self.options = sheet, declared, options
        texts = (name for name in names if name not in declared and is_text(sheet.columns[name]))
        self.parsed = {name: Numbers(sheet.columns[name], options) for name in texts}
        unsure = any(numbers.ambiguous for numbers in self.parsed.values())
        self.marks = {m for each in self.parsed.values() if unsure and (m := each.evidence)}

    def is_category(self, name: str) -> bool:
        if name in self.parsed:
            return not (self.parsed[name].readings or self.parsed[name].meant)
        return self.is_declared(name)

    def is_declared(self, name: str) -> bool:
        """Whether the spec or the column's own type says that it is a category."""
        return name in self.declared or isinstance(self.sheet.columns[name], pa.DictionaryArray)

    def numbers(self, name: str) -> Floats:
        """Of shape (rows, width), with NaN where one is missing."""
        column = self.sheet.columns[name]
        if name in self.parsed:
            column = self.parsed[name].values(self.sheet, name, self.marks)[:, None]
        elif not isinstance(column, np.ndarray):
            problem = f"holds {column.type}, which is no number; add drop: [{name!r}]"
            raise InputError(f"column {shown(name)} {problem}, or order the rows by it with time")
        values: Floats = column.astype(np.float64, copy=False)
        if codes := [float(token) for token in self.options.missing if _is_number(token)]:
            values = np.where(np.isin(values, codes), np.nan, values)
        if (wild := (values > LARGEST) | (values < -LARGEST)).any():
            problem = f"{values[wild][0]:g} is past ±{LARGEST:g}; mend it, or list it under missing"
            raise self.sheet.fault(name, int(wild.any(1).argmax()), problem)
        return values

    def category(self, name: str, exact: bool = False) -> Category:
        """Spellings that differ in case or spacing are one level, unless the column is declared."""
        column, exact = self.sheet.columns[name], exact or self.is_declared(name)
        if isinstance(column, np.ndarray) and column.shape[1] > 1:
            raise InputError(f"{shown(name)} has {column.shape[1]} values a row; it needs one")
        if isinstance(column, np.ndarray):
            column = pa.array(column[:, 0], from_pandas=True)
        absent = ("", *self.options.missing) if exact else (*MISSING, *self.options.missing)
        try:
            text = blanked(column.cast(pa.large_string()), absent).fill_null("")
        except pa.ArrowException:
            raise InputError(f"column {shown(name)} holds {column.type}; drop it") from None
        distinct = pc.unique(text)
        spellings = distinct.to_pylist()
        keys = spellings if exact else [fold(spelling) for spelling in spellings]
        names = dict(zip(keys[::-1], spellings[::-1], strict=True))
        places = {key: place for place, key in enumerate(sorted(names, key=_natural))}
        rows = pc.index_in(text, distinct).to_numpy(zero_copy_only=False)
        codes = np.array([places[key] for key in keys], dtype=np.int64)[rows]
        if len(names) < len(spellings):
            self.sheet.notes.append(f"values of {shown(name)} that differ only in case are merged")
        return Category(codes, tuple(names[key] for key in places))

    def times(self, name: str) -> Integers:
        """Each row's rank in time."""
        column = self.sheet.columns[name]
        if isinstance(column, np.ndarray) or (name in self.parsed and self.parsed[name].readings):
            if not self.options.time_format:
                return self._ranks(name, self.numbers(name)[:, 0])
            column = pa.array(self.numbers(name)[:, 0]).cast(pa.large_string())
        if pa.types.is_temporal(column.type):
            return self._ranks(name, column.to_pandas())
        return self._dates(name, blanked(column.cast(pa.large_string()), MISSING).to_pandas())

    def _dates(self, name: str, text: Any) -> Integers:
        import pandas as pd
        from pandas.tseries.api import guess_datetime_format

        def parsed(form: str) -> Any:
            return pd.to_datetime(text, format=form, utc=True, errors="coerce")

        forms = [self.options.time_format or "ISO8601"]
        if not self.options.time_format and parsed(forms[0]).isna().any():
            with warnings.catch_warnings(action="ignore"):  # it warns of the order that it finds
                guesses = {
                    guess_datetime_format(cell, dayfirst=first)
                    for cell in text.dropna()[:20]
                    for first in (False, True)
                }
            forms += sorted(filter(None, guesses))
        readings = {form: parsed(form) for form in forms}
        fewest = min(reading.isna().sum() for reading in readings.values())
        ranks = {f: self._ranks(name, r) for f, r in readings.items() if r.isna().sum() == fewest}
        first, *others = ranks.values()
        if any((other != first).any() for other in others):
            choices = " or ".join(f"time_format: {form!r}" for form in ranks)
            raise InputError(f"the dates of column {shown(name)} have two orders; set {choices}")
        return first

    def _ranks(self, name: str, values: Any) -> Integers:
        import pandas as pd

        ranks: Integers = pd.factorize(values, sort=True)[0].astype(np.int64)
        if (ranks < 0).any():
            problem = "is no time; mend it, or give the form, as time_format: '%d.%m.%Y'"
            raise self.sheet.fault(name, int(ranks.argmin()), problem)
        return ranks


def places_in(known: Sequence[str], levels: Sequence[str]) -> Floats:
    """Each level's place among the known ones, or −1."""
    places = {fold(level): place for place, level in enumerate(known)}
    places |= {level: place for place, level in enumerate(known)}
    return np.array([places.get(own, places.get(fold(own), -1)) for own in levels], np.float64)


def _is_number(text: str) -> bool:
    try:
        return not np.isnan(float(text))
    except ValueError:
        return False


def _natural(level: str) -> tuple[float, str]:
    """Numbers in order of size, then words."""
    return (float(level) if _is_number(level) else np.inf, level)
