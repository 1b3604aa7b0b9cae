"""Kernels k(x, x′), by their `kernel` in a spec."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import torch

from risksweep_workers.cost import ELEMENT, FLOP
from risksweep_workers.functions import ACTIVATIONS, Activation, Erf, Relu
from risksweep_workers.linalg import asin, matmul
from risksweep_workers.models.base import IfOffCentre
from risksweep_workers.models.features import after_ones
from risksweep_workers.models.fourier_features import Bandwidth
from risksweep_workers.models.kernels.geometry import Left, Pairs, Right, angles, squared_distances
from risksweep_workers.settings import OneOf

# What a kernel's functions come arbitrarily close to: all functions, the odd ones, or those that
# are linear plus even and homogeneous of degree 1.
Span = Literal["all", "odd", "homogeneous"]

LOG2_E = math.log2(math.e)  # torch takes powers of 2 three times as fast as those of e
TANH_TERMS = 10  # this many erfs are within 1.5e-8 of tanh everywhere


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    @abstractmethod
    def __call__(self, x: Left, y: Right) -> Pairs: ...

    @property
    def span(self) -> Span:
        return "all"

    def canonical(self, d: int) -> Self:
        return self

    def seconds(self, d: int) -> float:
        """The cost of one value."""
        return 2 * d * FLOP + 12 * ELEMENT


@dataclass(frozen=True, kw_only=True)
class Radial(Kernel):
    bandwidth: Bandwidth = None

    def canonical(self, d: int) -> Self:
        return replace(self, bandwidth=self.bandwidth or math.sqrt(d))


class Gaussian(Radial):
    """exp(−|x − x′|² / 2·bandwidth²), the limit of `fourier_features` with `normalise`."""

    def __call__(self, x: Left, y: Right) -> Pairs:
        assert self.bandwidth
        return squared_distances(x, y).mul_(-0.5 * LOG2_E / self.bandwidth**2).exp2_()


class Laplace(Radial):
    """exp(−|x − x′| / bandwidth)."""

    def __call__(self, x: Left, y: Right) -> Pairs:
        assert self.bandwidth
        return squared_distances(x, y).sqrt_().mul_(-LOG2_E / self.bandwidth).exp2_()


@dataclass(frozen=True, kw_only=True)
class InfiniteFeatures(Kernel):
    """E σ(u)σ(u′), the limit of `random_features` with `normalise`.

    u = ⟨w,x⟩/√d + b, with w standard normal, and b too if there is a `bias`.
    """

    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: IfOffCentre

    tangent: ClassVar[bool] = False

    def __call__(self, x: Left, y: Right) -> Pairs:
        # The covariance of two units is the inner product of these rows.
        x, y = (rows / math.sqrt(rows.shape[-1]) for rows in (x, y))
        if self.bias:
            x, y = after_ones(x), after_ones(y)
        return self._of_relu(x, y) if self.activation == Relu() else self._of_erfs(x, y)

    @property
    def span(self) -> Span:
        return "all" if self.bias else "odd" if self.activation.parity == "odd" else "homogeneous"

    def seconds(self, d: int) -> float:
        terms = 1 if self.activation in (Relu(), Erf()) else TANH_TERMS**2
        return 2 * d * FLOP + terms * 20 * ELEMENT

    def _of_relu(self, x: Left, y: Right) -> Pairs:
        """|x||y|·[sin α + (π − α) cos α] / 2π. The tangent kernel has the second term twice."""
        sd, other = (torch.linalg.vector_norm(rows, dim=-1, keepdim=True) for rows in (x, y))
        angle, cos = angles((x / sd).nan_to_num_(), (y / other).nan_to_num_())
        values = angle.sin().addcmul_(angle.neg_().add_(math.pi), cos, value=1 + self.tangent)
        return values.mul_(sd / (2 * math.pi)).mul_(other.mT)

    def _of_erfs(self, x: Left, y: Right) -> Pairs:
        """E erf(u/√2s)erf(u′/√2s′) = (2/π)·asin r, where r = ⟨x,y⟩ / √((s² + |x|²)(s′² + |y|²)).

        By Price's theorem, the tangent kernel adds ⟨x,y⟩ times the derivative of that in ⟨x,y⟩.
        """
        erfs = ((1.0, 0.5),) if self.activation == Erf() else _tanh_as_erfs()
        left, right = (
            [(weight, (square + length).rsqrt_()) for weight, square in erfs]
            for length in (x.square().sum(-1)[:, :, None], y.square().sum(-1)[:, None])
        )
        covariance = matmul(x, y.mT)
        values = torch.zeros_like(covariance)
        for (weight, scale), (other_weight, other_scale) in product(left, right):
            r = (covariance * scale).mul_(other_scale)
            term = asin(r)
            if self.tangent:
                term.addcmul_(r, r.square().neg_().add_(1).rsqrt_())
            values.add_(term, alpha=2 / math.pi * weight * other_weight)
        return values


class NeuralTangent(InfiniteFeatures):
    """E σ(u)σ(u′) + E[uu′]·E σ′(u)σ′(u′), for a wide `two_layer` with `parametrisation: ntk`.

    The network's output constant is the model's `intercept`.
    """

    tangent = True


@cache
def _tanh_as_erfs() -> tuple[tuple[float, float], ...]:
    """Weights and values of s² in tanh z = E erf(z/√2s), where s follows Kolmogorov's law.

    They are Gauss's rule in log s, found from a fine grid.
    """
    log, j = np.arange(-2, 2, 1 / 64), np.arange(1, 60)[:, None]
    exponent = 2 * j**2 * np.exp(2 * log)
    density = (4 * (-1.0) ** (j - 1) * exponent * np.exp(-exponent)).sum(0)
    # The series leaves rounding errors of either sign where the density vanishes.
    root = np.sqrt(density.clip(0))[:, None]
    basis = np.linalg.qr(root * np.vander(log, TANH_TERMS, increasing=True)).Q
    nodes, vectors = np.linalg.eigh(basis.T @ (log[:, None] * basis))
    return tuple(zip((vectors[0] ** 2).tolist(), np.exp(2 * nodes).tolist(), strict=True))


KERNELS: dict[str, type[Kernel]] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "random_features": InfiniteFeatures,
    "ntk": NeuralTangent,
}
