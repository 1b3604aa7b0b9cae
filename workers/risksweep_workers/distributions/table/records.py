"""A table as numbers, and the preprocessing that a training subset fits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Field(NamedTuple):
    """One input column of the user's table."""

    name: str
    width: int = 1  # above 1 where each cell is a vector, such as an image
    levels: tuple[str, ...] | None = None  # of a category, whose values are places in this
    exact: bool = False  # true if spellings of a level were never merged


@dataclass(frozen=True, eq=False)
class Records:
    """Every row of a table, then those of its test file. Nothing writes to these arrays."""

    fields: tuple[Field, ...]
    values: Annotated[Floats, "row column"]  # NaN for a missing number, −1 for an unknown level
    labels: Annotated[Floats, "row"]  # real, or places in `classes`
    classes: tuple[str, ...]  # empty for regression
    complete: bool  # true if no number is missing
    groups: Annotated[Integers, "row"] | None = None  # numbered from 0, without gaps
    times: Annotated[Integers, "row"] | None = None  # equal for equal times; rows are in this order
    # How the file's text was read, and so how new rows are.
    missing: tuple[str, ...] = ()
    decimal: str | None = None

    @cached_property
    def coordinates(self) -> tuple[Annotated[Integers, "d"], Annotated[Floats, "d"]]:
        """Each input's column of `values`, and the level that it indicates or else NaN.

        A category has one indicator for each level, or a single one if it has two levels.
        """
        columns, levels, first = [], [], 0
        for field in self.fields:
            if field.levels is None:
                columns.append(first + np.arange(field.width))
                levels.append(np.full(field.width, np.nan))
            else:
                levels.append(np.arange(float(len(field.levels) == 2), len(field.levels)))
                columns.append(np.full(len(levels[-1]), first))
            first += field.width
        return np.concatenate(columns), np.concatenate(levels)

    @cached_property
    def indicators(self) -> Annotated[NDArray[np.bool_], "d"]:
        return ~np.isnan(self.coordinates[1])

    def expand(self, values: Annotated[Floats, "... column"]) -> Annotated[Floats, "... d"]:
        """Spread categories into indicators. `values` may be returned as it is."""
        if not self.indicators.any():
            return values
        columns, levels = self.coordinates
        x = values.take(columns, axis=-1)
        x[..., self.indicators] = x[..., self.indicators] == levels[self.indicators]
        return x


class Preprocessing(NamedTuple):
    """x ↦ (x − centre)·scale, with `fill` in place of a missing x."""

    fill: Annotated[Floats, "seed 1 d"]
    centre: Annotated[Floats, "seed 1 d"]
    scale: Annotated[Floats, "seed 1 d"]

    @classmethod
    def fit(
        cls, records: Records, x: Annotated[Floats, "seed n d"], standardise: bool
    ) -> Preprocessing:
        """Fit it on these rows alone. An input that they say nothing about becomes zero."""
        low, high = (end.reduce(x, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
        seen = ~np.isnan(low) & ~(records.indicators & (high == 0))
        if records.complete:
            mean = x.mean(1, keepdims=True)
        else:
            count = x.shape[1] - np.isnan(x).sum(1, keepdims=True)
            mean = np.nansum(x, 1, keepdims=True) / np.maximum(count, 1)
        if not standardise:
            return cls(mean, np.zeros_like(mean), seen.astype(np.float64))

        deviations = cls(mean, mean, np.ones_like(mean)).apply(x.copy())
        sd = np.sqrt(np.einsum("snd,snd->sd", deviations, deviations) / x.shape[1])[:, None]
        # Indicators stay 0 or 1, since scaling would make a rare level the largest input.
        scale = np.divide(1, sd, out=np.zeros_like(sd), where=(low < high) & (sd > 0))
        centre = np.where(records.indicators, 0, mean)
        return cls(mean, centre, np.where(records.indicators, seen, scale))

    def apply(self, x: Annotated[Floats, "seed n d"]) -> Annotated[Floats, "seed n d"]:
        """In place."""
        np.copyto(x, self.fill, where=np.isnan(x))
        x -= self.centre
        x *= self.scale
        return x
