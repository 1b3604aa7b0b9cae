"""Means of margin losses under one or two jointly Gaussian variables."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.distributions.quadrature import Array, panels

TINY = 1e-140  # stands in for a zero that would be divided by
FAR = 40.0  # standard deviations; nothing lies beyond in float64


def cdf(z: Tensor) -> Tensor:
    return torch.erfc(z / -math.sqrt(2)) / 2


def density(z: Tensor) -> Tensor:
    return torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def ramp(mean: Tensor, sd: Tensor, step: bool) -> Tensor:
    """E max(U, 0), or P(U > 0) if `step`, for U ~ N(mean, sd²)."""
    h = (mean / sd).clamp_(-FAR, FAR)
    return cdf(h) if step else mean * cdf(h) + sd * density(h)


def ramp_where(mean: Tensor, along: Tensor, across: Tensor, k: Tensor, step: bool) -> Tensor:
    """`ramp` of U = mean + along·V + across·W on the event V > −k, for independent N(0, 1) V, W."""
    sd = along.hypot(across)
    h, cos, sin = (mean / sd).clamp_(-FAR, FAR), along / sd, (across / sd).clamp_(min=TINY)
    h, k = (torch.where(value.abs() < TINY, TINY, value) for value in (h, k))

    def given(one: Tensor, other: Tensor) -> Tensor:
        """(one − cos·other) / sin, which as written would cancel for a small angle."""
        other = torch.where(cos < 0, -other, other)
        return (one - other) / sin + other * sin / (1 + cos.abs())

    k_given_h, h_given_k = given(k, h), given(h, k)
    both = (cdf(h) + cdf(k) - ((h < 0) != (k < 0)).to(h.dtype)) / 2
    both -= _owen(h, k_given_h / h) + _owen(k, h_given_k / k)
    if step:
        return both
    return mean * both + sd * density(h) * cdf(k_given_h) + along * density(k) * cdf(h_given_k)


@cache
def logistic_scales() -> tuple[Array, Array]:
    """Scales and weights with log(1 + eᵘ) = Σ weight·E max(u + scale·Z, 0), to 1e-12.

    A logistic variate is 2K·Z, where K has Kolmogorov's law. This is the trapezoid rule in log K.
    """
    step = 0.14
    k, j = np.exp(step * np.arange(-11, 11)), np.arange(1, 60)[:, None]
    densities = 8 * k * ((-1) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2)).sum(0)
    return 2 * k, k * densities / (k @ densities)


@cache
def _unit_rule() -> tuple[Array, Array]:
    nodes, weights = panels(np.array([0.0, 1.0]), 12)
    return nodes[0], weights[0]


def _owen(h: Tensor, a: Tensor) -> Tensor:
    """Owen's T(h, a) = ∫₀ᵃ exp(−h²(1 + t²)/2) / (2π(1 + t²)) dt. For |a| > 1 it is reflected."""
    nodes, weights = map(h.new_tensor, _unit_rule())
    h, size = h.abs(), a.abs()
    steep, outer = size > 1, (h * size).clamp_(max=FAR)
    height, end = torch.where(steep, outer, h), torch.where(steep, 1 / size, size)
    squares = (end[..., None] * nodes).square_().add_(1)
    integrand = (squares * (height.square() / -2)[..., None]).clamp_(min=-700).exp_().div_(squares)
    direct = integrand @ weights * end / (2 * math.pi)
    reflected = (cdf(h) * cdf(-outer) + cdf(-h) * cdf(outer)) / 2 - direct
    return torch.where(steep, reflected, direct) * a.sign()
