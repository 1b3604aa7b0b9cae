"""Scalar functions: the links of targets, and the activations of units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from risksweep_workers import linalg


@dataclass(frozen=True)
class Link(ABC):
    parity: ClassVar[Literal["odd", "even"] | None] = None
    zeros: ClassVar[tuple[float, ...]] = (0.0,)  # where it meets zero, within |z| < 10
    steep: ClassVar[bool] = False  # true if it may change on any scale beside zero

    @abstractmethod
    def __call__(self, z: Tensor) -> Tensor: ...


class Activation(Link):
    def forward(self, z: Tensor) -> Tensor:
        """σ(z), overwriting z if `slope` has no need of it."""
        return self(z)

    @abstractmethod
    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        """σ′(z), given value = σ(z). Either argument may be overwritten."""

    def backward(self, z: Tensor, value: Tensor, upstream: Tensor) -> Tensor:
        """upstream·σ′(z), given value = σ(z). Both z and value may be overwritten."""
        return self.slope(z, value).mul_(upstream)


class GaussianActivation(Activation):
    """An activation whose Gaussian expectations have closed forms."""

    @abstractmethod
    def kernel(self, sd: Tensor, other_sd: Tensor, covariance: Tensor) -> Tensor:
        """E σ(u)σ(v), for centred and jointly Gaussian u and v."""

    @abstractmethod
    def smoothed(self, mean: Tensor, sd: Tensor) -> Tensor:
        """E σ(u), for u ~ N(mean, sd²)."""


class Relu(GaussianActivation):
    """max(z, 0).

    Both closed forms hold an angle or a ratio fixed under autograd. The terms so dropped cancel,
    so the derivatives stay exact, and are finite where units are parallel.
    """

    def __call__(self, z: Tensor) -> Tensor:
        return z.relu()

    def forward(self, z: Tensor) -> Tensor:
        return z.relu_()

    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        return value.sign_()

    def backward(self, z: Tensor, value: Tensor, upstream: Tensor) -> Tensor:
        # Autograd's own kernel, which takes one pass where `slope` and a product take two.
        torch.ops.aten.threshold_backward.grad_input(upstream, value, 0, grad_input=value)
        return value

    def kernel(self, sd: Tensor, other_sd: Tensor, covariance: Tensor) -> Tensor:
        """sd·sd′·[sin α + (π − α) cos α] / 2π, where cos α is the correlation."""
        scale = sd * other_sd
        cos = (covariance / scale).detach().nan_to_num_().clamp_(-1, 1)
        sin = ((1 - cos) * (1 + cos)).sqrt_()  # 1 − cos² would cancel for close units
        return (scale * sin).addcmul_(linalg.acos(cos.neg_()), covariance).mul_(0.5 / math.pi)

    def smoothed(self, mean: Tensor, sd: Tensor) -> Tensor:
        """mean·Φ(t) + sd·φ(t), at t = mean / sd."""
        t = (mean / sd).detach().nan_to_num_()
        density = torch.exp(-t * t / 2) / math.sqrt(2 * math.pi)
        return mean * torch.erfc(-t / math.sqrt(2)) / 2 + sd * density


class Erf(GaussianActivation):
    """erf(z)."""

    parity = "odd"

    def __call__(self, z: Tensor) -> Tensor:
        return z.erf()

    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        return z.square_().neg_().exp_().mul_(2 / math.sqrt(math.pi))

    def kernel(self, sd: Tensor, other_sd: Tensor, covariance: Tensor) -> Tensor:
        """(2/π)·asin(covariance / √((½ + sd²)(½ + sd′²)))."""
        sine = covariance * (0.5 + sd**2).rsqrt() * (0.5 + other_sd**2).rsqrt()
        return linalg.asin(sine.clamp(-1, 1)) * (2 / math.pi)

    def smoothed(self, mean: Tensor, sd: Tensor) -> Tensor:
        """erf(mean / √(1 + 2sd²))."""
        return torch.erf(mean * (1 + 2 * sd**2).rsqrt())


class Tanh(Activation):
    """tanh(z)."""

    parity = "odd"

    def __call__(self, z: Tensor) -> Tensor:
        return linalg.tanh(z)

    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        return value.square_().neg_().add_(1)


class Sigmoid(Activation):
    """1 / (1 + exp(−z))."""

    def __call__(self, z: Tensor) -> Tensor:
        return z.sigmoid()

    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        return z.neg_().sigmoid_().mul_(value)


class Identity(Activation):
    """z."""

    parity = "odd"

    def __call__(self, z: Tensor) -> Tensor:
        return z

    def slope(self, z: Tensor, value: Tensor) -> Tensor:
        return torch.ones_like(z)


class One(Link):
    parity, zeros = "even", ()

    def __call__(self, z: Tensor) -> Tensor:
        return torch.ones_like(z)


class Sin(Link):
    """sin(z)."""

    parity, zeros = "odd", tuple(k * math.pi for k in range(-3, 4))

    def __call__(self, z: Tensor) -> Tensor:
        return z.sin()


class He2(Link):
    """The Hermite polynomial z² − 1."""

    parity, zeros = "even", (-1.0, 1.0)

    def __call__(self, z: Tensor) -> Tensor:
        return z * z - 1


class He3(Link):
    """The Hermite polynomial z³ − 3z."""

    parity, zeros = "odd", (-math.sqrt(3), 0.0, math.sqrt(3))

    def __call__(self, z: Tensor) -> Tensor:
        return z * (z * z - 3)


ACTIVATIONS: dict[str, type[Activation]] = {"relu": Relu, "tanh": Tanh, "erf": Erf}
OUTPUTS: dict[str, type[Activation]] = {"identity": Identity, **ACTIVATIONS, "sigmoid": Sigmoid}
LINKS: dict[str, type[Link]] = {**ACTIVATIONS, "sin": Sin, "he2": He2, "he3": He3}
