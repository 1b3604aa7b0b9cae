"""The laws of a teacher's inputs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from annotated_types import Ge, Le
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.distributions.quadrature import REACH, Array, graded, normal_density
from risksweep_workers.settings import Canonical
from risksweep_workers.streams import Streams


def _parsed(blocks: str) -> list[tuple[float, float]]:
    """The (size, variance) pairs of a text such as "20 x 1, 80 x 0.01"."""
    try:
        parts = (block.lower().replace("×", "x").split("x") for block in blocks.split(","))
        pairs = [(float(size), float(variance)) for size, variance in parts]
    except ValueError:
        raise ValueError('write blocks as size x variance, such as "20 x 1, 80 x 0.01"') from None
    if not all(1e-30 <= number <= 1e30 for pair in pairs for number in pair):
        raise ValueError("give each block a size and a variance between 1e-30 and 1e30")
    return pairs


def _spelled(blocks: str) -> str:
    pairs = ([repr(number).removesuffix(".0") for number in pair] for pair in _parsed(blocks))
    return ", ".join(map(" x ".join, pairs))


@dataclass(frozen=True)
class Inputs(ABC):
    """Uncorrelated coordinates, each of this `mean`."""

    mean: ClassVar[float] = 0.0

    @abstractmethod
    def sd(self, d: int) -> NDArray[np.float64]: ...

    @abstractmethod
    def draw(self, streams: Streams, rows: int, d: int) -> Annotated[Tensor, "seed rows d"]: ...

    def bounds(self, d: int) -> tuple[float, float] | None:
        return None

    def projected(self, d: int, bends: Sequence[float]) -> tuple[Array, Array] | None:
        """Nodes and weights for a standardised ⟨w,x⟩, where its law is the same for every w."""
        return None

    def mean_distance(self, shift: float) -> float:
        """E|u − shift| for a standardised coordinate u. The sphere's tends to this Gaussian one."""
        folded = math.sqrt(2 / math.pi) * math.exp(-(shift**2) / 2)
        return folded + shift * math.erf(shift / math.sqrt(2))


@dataclass(frozen=True)
class Gaussian(Inputs):
    """Independent centred coordinates, the j-th of variance j^(−spectrum) times its block's.

    `blocks` lists size x variance. The sizes are proportions, and each edge is rounded.
    """

    spectrum: Annotated[float, Ge(0), Le(20)] = 0.0
    blocks: Annotated[str | None, Canonical(_spelled)] = None

    def sd(self, d: int) -> NDArray[np.float64]:
        sd: NDArray[np.float64] = np.arange(1.0, d + 1) ** (-self.spectrum / 2)
        if self.blocks:
            sizes, variances = np.transpose(_parsed(self.blocks))
            edges = np.floor(d * sizes.cumsum() / sizes.sum() + 0.5).astype(int)
            sd *= np.repeat(np.sqrt(variances), np.diff(edges, prepend=0))
        return sd

    def draw(self, streams: Streams, rows: int, d: int) -> Tensor:
        return streams.normal(rows, d).mul_(torch.from_numpy(self.sd(d)).to(streams.device))

    def projected(self, d: int, bends: Sequence[float]) -> tuple[Array, Array]:
        z, weights = graded(-REACH, REACH, bends)
        return z, weights * normal_density(z)


class Uniform(Inputs):
    """Uniform on [0, 1]^d."""

    mean = 0.5

    def sd(self, d: int) -> NDArray[np.float64]:
        return np.full(d, 12**-0.5)

    def draw(self, streams: Streams, rows: int, d: int) -> Tensor:
        return streams.uniform(rows, d)

    def bounds(self, d: int) -> tuple[float, float]:
        return 0.0, 1.0

    def mean_distance(self, shift: float) -> float:
        return (3 + shift**2) / math.sqrt(12)


class Sphere(Inputs):
    """Uniform on the sphere of radius √d."""

    def sd(self, d: int) -> NDArray[np.float64]:
        return np.ones(d)

    def draw(self, streams: Streams, rows: int, d: int) -> Tensor:
        g = streams.normal(rows, d)
        return g.mul_(math.sqrt(d) / torch.linalg.vector_norm(g, dim=-1, keepdim=True))

    def bounds(self, d: int) -> tuple[float, float]:
        return -math.sqrt(d), math.sqrt(d)

    def projected(self, d: int, bends: Sequence[float]) -> tuple[Array, Array]:
        """The latitude has a density proportional to cos^(d − 2). Integrate along its arc."""
        if d == 1:
            return np.array([-1.0, 1.0]), np.array([0.5, 0.5])
        radius = math.sqrt(d)
        end = min(radius * math.pi / 2, REACH)
        arcs, weights = graded(
            -end, end, [radius * math.asin(z / radius) for z in bends if z * z < d]
        )
        weights *= np.cos(arcs / radius) ** (d - 2)
        return radius * np.sin(arcs / radius), weights / weights.sum()


INPUTS: dict[str, type[Inputs]] = {"gaussian": Gaussian, "uniform": Uniform, "sphere": Sphere}
