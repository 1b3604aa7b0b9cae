"""Factors on the learning rate at step k = 0, 1, …

None depends on `steps`, so a shorter run is the start of a longer one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, repeat
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from risksweep_workers.cost import blocks
from risksweep_workers.settings import Count

AHEAD = 1024  # factors are computed this many at a time


@dataclass(frozen=True)
class Schedule(ABC):
    constant: ClassVar[bool] = False

    @abstractmethod
    def factors(self) -> Iterator[float]: ...

    @abstractmethod
    def total(self, steps: int) -> float:
        """The sum of the first `steps` factors."""


class Constant(Schedule):
    """1."""

    constant = True

    def factors(self) -> Iterator[float]:
        return repeat(1.0)

    def total(self, steps: int) -> float:
        return steps


@dataclass(frozen=True)
class Decay(Schedule):
    horizon: Count

    @abstractmethod
    def at(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        """The factor at u = k / horizon."""

    def factors(self) -> Iterator[float]:
        for first in count(0, AHEAD):
            yield from self._between(first, first + AHEAD).tolist()

    def total(self, steps: int) -> float:
        return float(sum(self._between(k.start, k.stop).sum() for k in blocks(steps, 1)))

    def _between(self, first: int, stop: int) -> NDArray[np.float64]:
        return self.at(np.arange(first, stop, dtype=np.float64) / self.horizon)


class Cosine(Decay):
    """½(1 + cos(πk / horizon)), and 0 from the horizon on."""

    def at(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.add(1, np.cos(np.pi * np.minimum(u, 1)), dtype=np.float64) / 2


class LinearDecay(Decay):
    """1 − k / horizon, and 0 from the horizon on."""

    def at(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(1 - u, 0)


@dataclass(frozen=True)
class Inverse(Decay):
    """1 / (1 + k / horizon)."""

    horizon: Count = 1

    def at(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / (1 + u)


class InverseSqrt(Inverse):
    """1 / √(1 + k / horizon)."""

    def at(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / np.sqrt(1 + u)


SCHEDULES: dict[str, type[Schedule]] = {
    "constant": Constant,
    "cosine": Cosine,
    "linear": LinearDecay,
    "inverse": Inverse,
    "inverse_sqrt": InverseSqrt,
}
