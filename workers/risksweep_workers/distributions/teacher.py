"""Labels from a known target: y = f⋆(x) + noise·ξ, with ξ ~ N(0, 1)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from annotated_types import Ge, Le
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.functions import LINKS, Identity, Link
from risksweep_workers.settings import Count, NonNegative, OneOf
from risksweep_workers.streams import Purpose, Streams, stream


@dataclass(frozen=True)
class Gaussian:
    """Independent centred coordinates, the j-th of variance j^(−spectrum)."""

    spectrum: Annotated[float, Ge(0), Le(20)] = 0.0

    def sd(self, d: int) -> NDArray[np.float64]:
        return np.arange(1.0, d + 1) ** (-self.spectrum / 2)


@dataclass(frozen=True)
class Target(ABC):
    """A function of one direction: amplitude·link(z), where z is ⟨w,x⟩ standardised."""

    link: ClassVar[Link]

    @abstractmethod
    def amplitude(self, index_sd: float) -> float:
        """The amplitude, given the standard deviation of ⟨w,x⟩."""


class LinearTarget(Target):
    """⟨w,x⟩."""

    link = Identity()

    def amplitude(self, index_sd: float) -> float:
        return index_sd


@dataclass(frozen=True)
class SingleIndex(Target):
    """link(⟨w,x⟩ / sd⟨w,x⟩)."""

    link: Annotated[Link, OneOf(LINKS, "tanh")]  # type: ignore[misc]

    def amplitude(self, index_sd: float) -> float:
        return 1.0


INPUTS = {"gaussian": Gaussian}
TARGETS: dict[str, type[Target]] = {"linear": LinearTarget, "single_index": SingleIndex}


@dataclass(frozen=True, kw_only=True)
class Teacher:
    d: Count
    inputs: Annotated[Gaussian, OneOf(INPUTS, "gaussian")]
    target: Annotated[Target, OneOf(TARGETS, "linear")]
    weights: Literal["flat", "decaying", "random"] = "flat"
    signal: Annotated[float, Ge(-1e100), Le(1e100)] = 1.0
    noise: NonNegative = 0.0

    def population(self, device: torch.device) -> GaussianIndex:
        """The law of (x, f⋆(x)), on a device."""
        sd = self.inputs.sd(self.d)
        index = sd * self._w
        index_sd = float(np.linalg.norm(index))
        return GaussianIndex(
            sd=torch.from_numpy(sd).to(device),
            direction=torch.from_numpy(index / index_sd).to(device),
            amplitude=self.signal * self.target.amplitude(index_sd),
            link=self.target.link,
        )

    def sample(
        self, population: GaussianIndex, seeds: Sequence[int], n: int
    ) -> tuple[Annotated[Tensor, "seed n d"], Annotated[Tensor, "seed n"]]:
        """Draw each seed's first n training rows."""
        x, target = population.draw(Streams(seeds, Purpose.INPUTS, population.device), n)
        noise = Streams(seeds, Purpose.NOISE, population.device).normal(n)
        return x, target + self.noise * noise

    @cached_property
    def _w(self) -> NDArray[np.float64]:
        """The target's unit vector. It belongs to the distribution, so no seed changes it."""
        w = np.ones(self.d)
        if self.weights == "decaying":
            w /= np.arange(1, self.d + 1)
        elif self.weights == "random":
            w = stream(0, Purpose.TEACHER).standard_normal(self.d)
        return np.asarray(w / np.linalg.norm(w))
