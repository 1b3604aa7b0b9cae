"""The order in which SGD visits the training rows.

Each sampling is an endless sequence of rows, cut into batches of equal size. So where the batch
size does not divide n, a batch runs on from the end of one epoch into the next.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from risksweep_workers.solvers.descent import Steps

Rows = Iterator[NDArray[np.int64]]


@dataclass(frozen=True)
class Sampling(ABC):
    repeats_rows: ClassVar[bool] = False  # true if a batch may hold a row twice, and so exceed n

    @abstractmethod
    def length(self, n: int, batch: int) -> int:
        """The number of steps."""

    def rows(self, generator: np.random.Generator, n: int, block: int) -> Rows:
        """Yield the sequence `block` rows at a time. It does not depend on `block`."""
        return (np.arange(start, start + block) % n for start in count(0, block))


class OnePass(Sampling):
    """Disjoint batches in order, until the rows run out."""

    def length(self, n: int, batch: int) -> int:
        return n // batch


@dataclass(frozen=True)
class Cyclic(Sampling):
    """The rows in order, again and again."""

    steps: Steps

    def length(self, n: int, batch: int) -> int:
        return self.steps


class Shuffle(Cyclic):
    """The rows in a new random order each epoch."""

    def rows(self, generator: np.random.Generator, n: int, block: int) -> Rows:
        waiting = np.empty(0, dtype=np.int64)
        while True:
            epochs = np.tile(np.arange(n), (max(0, -((len(waiting) - block) // n)), 1))
            if len(epochs):
                waiting = np.append(waiting, generator.permuted(epochs, axis=1))
            yield waiting[:block]
            waiting = waiting[block:]


class Replacement(Cyclic):
    """Independent, uniform rows."""

    repeats_rows = True

    def rows(self, generator: np.random.Generator, n: int, block: int) -> Rows:
        while True:
            yield generator.integers(n, size=block)


SAMPLINGS: dict[str, type[Sampling]] = {
    "replacement": Replacement,
    "shuffle": Shuffle,
    "cyclic": Cyclic,
    "one_pass": OnePass,
}
