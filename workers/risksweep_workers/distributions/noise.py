"""The laws of label noise Z. Each is symmetric, and has scale 1 rather than variance 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.distributions.quadrature import Array, normal_density, panels
from risksweep_workers.streams import Streams


@dataclass(frozen=True)
class NoiseLaw(ABC):
    @property
    @abstractmethod
    def variance(self) -> float: ...

    @property
    def tail_index(self) -> float:
        """E|Z|^q is finite for q below this."""
        return math.inf

    @abstractmethod
    def variates(self, generator: np.random.Generator, n: int) -> Array: ...

    @abstractmethod
    def density(self, z: Array) -> Array: ...

    @abstractmethod
    def survival(self, z: Array) -> Array:
        """P(Z > z)."""

    @abstractmethod
    def overshoot(self, z: Array) -> Array:
        """E max(Z − z, 0), for z ≥ 0."""

    def draw(self, streams: Streams, n: int) -> Annotated[Tensor, "seed 1 n"]:
        values = np.stack([self.variates(generator, n) for generator in streams.generators])
        return torch.from_numpy(values[:, None]).to(streams.device)

    def within(self, z: Array, reach: float) -> Array:
        """P(|Z − z| ≤ reach), for z ≥ 0."""
        if reach > 0.25:
            return self.survival(z - reach) - self.survival(z + reach)
        # That difference would cancel. Integrate the density on each side of any peak at zero.
        edges = np.stack(np.broadcast_arrays(-reach, np.maximum(-z, -reach), reach), axis=-1)
        offsets, weights = panels(edges, 10)
        return np.asarray((weights * self.density(z[..., None, None] + offsets)).sum((-2, -1)))


class Normal(NoiseLaw):
    """N(0, 1)."""

    @property
    def variance(self) -> float:
        return 1.0

    def variates(self, generator: np.random.Generator, n: int) -> Array:
        return generator.standard_normal(n)

    def density(self, z: Array) -> Array:
        return normal_density(z)

    def survival(self, z: Array) -> Array:
        return np.asarray(torch.from_numpy(z / math.sqrt(2)).erfc().numpy() / 2)

    def overshoot(self, z: Array) -> Array:
        return self.density(z) - z * self.survival(z)


class Laplace(NoiseLaw):
    """The density ½exp(−|z|)."""

    @property
    def variance(self) -> float:
        return 2.0

    def variates(self, generator: np.random.Generator, n: int) -> Array:
        return generator.laplace(size=n)

    def density(self, z: Array) -> Array:
        return np.asarray(np.exp(-np.abs(z)) / 2)

    def survival(self, z: Array) -> Array:
        return np.where(z < 0, 1 - self.density(z), self.density(z))

    def overshoot(self, z: Array) -> Array:
        return self.density(z)


@dataclass(frozen=True)
class StudentT(NoiseLaw):
    """Student's t, with `dof` degrees of freedom."""

    dof: Annotated[float, Ge(0.1), Le(1e6)] = 3.0

    @property
    def variance(self) -> float:
        return self.dof / (self.dof - 2) if self.dof > 2 else math.inf

    @property
    def tail_index(self) -> float:
        return self.dof

    def variates(self, generator: np.random.Generator, n: int) -> Array:
        return generator.standard_t(self.dof, n)

    def density(self, z: Array) -> Array:
        return self._power(z, self.dof + 1)

    def survival(self, z: Array) -> Array:
        from scipy.special import stdtr

        return np.asarray(stdtr(self.dof, -z))

    def overshoot(self, z: Array) -> Array:
        return self.dof / (self.dof - 1) * self._power(z, self.dof - 1) - z * self.survival(z)

    def _power(self, z: Array, exponent: float) -> Array:
        """The density at zero, times (1 + z²/dof)^(−exponent/2)."""
        from scipy.special import poch

        peak = poch(self.dof / 2, 0.5) / math.sqrt(math.pi * self.dof)
        return np.asarray(peak * np.exp(-exponent / 2 * np.log1p(z * z / self.dof)))


NOISE_LAWS: dict[str, type[NoiseLaw]] = {
    "gaussian": Normal,
    "laplace": Laplace,
    "student_t": StudentT,
}
