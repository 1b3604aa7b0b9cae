"""Rough costs, from which batches are sized. They never affect a result."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

# Seconds on one recent CPU core.
FLOP = 1 / 60e9  # one operation inside a float64 matrix product
ELEMENT = 0.5e-9  # one element of one pass over a tensor
DRAW = 8e-9  # one normal variate
CALL = 4e-6  # one torch call, whatever its size

# How a data-centre GPU should compare with that core. These follow from vendors' peak rates and
# have not been measured. Many such cards are slow in float64.
GPU_SPEED = {"float32": 50, "float64": 8}
GPU_CALL = 2.5  # a kernel launch, in torch calls on the CPU

# Passes over many rows go in blocks of about this many elements, which stay in the cache.
BLOCK = 2**19


@dataclass(frozen=True)
class Cost:
    """The price of running a stack of seeds at once."""

    fixed: float = 0  # seconds, however many seeds there are
    per_seed: float = 0  # seconds
    kept: float = 0  # bytes per seed, held until the stack is done
    scratch: float = 0  # bytes per seed, freed before the next step

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.fixed + other.fixed,
            self.per_seed + other.per_seed,
            self.kept + other.kept,
            max(self.scratch, other.scratch),
        )

    @property
    def memory(self) -> float:
        return self.kept + self.scratch

    def seconds(self, seeds: int) -> float:
        return self.fixed + seeds * self.per_seed

    def stacked_seconds(self, seeds: float, stack: int) -> float:
        """The time for these seeds, `stack` at once."""
        return math.ceil(seeds / stack) * self.fixed + seeds * self.per_seed


def total(costs: Iterable[Cost]) -> Cost:
    return sum(costs, Cost())


def blocks(rows: int, width: int) -> list[slice]:
    """Cut `rows` rows, of `width` elements each, into blocks."""
    step = max(BLOCK // max(width, 1), 32)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
