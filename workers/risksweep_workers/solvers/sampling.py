"""The order in which SGD visits the training rows.

Each sampling is an endless sequence of rows, cut into batches of equal size. So where the batch
size does not divide n, a batch runs on from the end of one epoch into the next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.solvers.iterative import Steps

Rows = Iterator[NDArray[np.int64]]


@dataclass(frozen=True)
class Sampling(ABC):
    repeats_rows: ClassVar[bool] = False  # true if a batch may hold a row twice, and so exceed n
    fresh: ClassVar[bool] = False  # true if θ has never seen the rows of the next batch

    @abstractmethod
    def length(self, n: int, batch: int) -> int:
        """The number of steps."""

    def rows(self, generator: np.random.Generator, n: int, block: int) -> Rows:
        """Yield the sequence `block` rows at a time. It does not depend on `block`."""
        return (np.arange(start, start + block) % n for start in count(0, block))

    def draws(self, n: int, batch: int) -> NDArray[np.int64]:
        """The equally likely groups of rows that a batch is made of, one to a line."""
        return np.arange(n)[:, None]

    def averaged(self, second: Tensor, fourth: Tensor, n: int, batch: int) -> tuple[Tensor, Tensor]:
        """The central moments of a batch's mean, given those of one of its independent `draws`."""
        return second / batch, (fourth + 3 * (batch - 1) * second**2) / batch**3


class OnePass(Sampling):
    """Disjoint batches in order, until the rows run out."""

    fresh = True

    def length(self, n: int, batch: int) -> int:
        return n // batch


@dataclass(frozen=True)
class Repeated(Sampling):
    """A sampling that never runs out of rows."""

    steps: Steps

    def length(self, n: int, batch: int) -> int:
        return self.steps


class Cyclic(Repeated):
    """The rows in order, again and again."""

    def draws(self, n: int, batch: int) -> NDArray[np.int64]:
        """The batches of a whole cycle."""
        return (np.arange(0, n, math.gcd(n, batch))[:, None] + np.arange(batch)) % n

    def averaged(self, second: Tensor, fourth: Tensor, n: int, batch: int) -> tuple[Tensor, Tensor]:
        return second, fourth


class Shuffle(Repeated):
    """The rows in a new random order each epoch."""

    def rows(self, generator: np.random.Generator, n: int, block: int) -> Rows:
        waiting = np.empty(0, dtype=np.int64)
        while True:
            epochs = np.tile(np.arange(n), (max(0, -((len(waiting) - block) // n)), 1))
            if len(epochs):
                waiting = np.append(waiting, generator.permuted(epochs, axis=1))
            yield waiting[:block]
            waiting = waiting[block:]

    def averaged(self, second: Tensor, fourth: Tensor, n: int, batch: int) -> tuple[Tensor, Tensor]:
        """For a batch within one epoch. Any k given rows are all in it with chance pₖ."""
        p1, p2, p3, p4 = (math.perm(batch, k) / max(math.perm(n, k), 1) for k in (1, 2, 3, 4))
        alone, paired = p1 - 7 * p2 + 12 * p3 - 6 * p4, 3 * (p2 - 2 * p3 + p4)
        fourth = alone * n * fourth + paired * (n * second) ** 2
        return (p1 - p2) * n * second / batch**2, fourth / batch**4


class Replacement(Repeated):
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
