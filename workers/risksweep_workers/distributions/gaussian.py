"""Gaussian inputs with a target of one direction: exact expectations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.functions import GaussianActivation, Identity, Link
from risksweep_workers.linalg import matmul

Units = Annotated[Tensor, "... m d"]


@dataclass(frozen=True, eq=False)
class GaussianIndex:
    """x = sd·g with g ~ N(0, I), and f⋆(x) = amplitude·link(z) with z = ⟨direction, g⟩."""

    sd: Annotated[Tensor, "d"]
    direction: Annotated[Tensor, "d"]  # of unit norm, so that z ~ N(0, 1)
    amplitude: float
    link: Link

    @property
    def device(self) -> torch.device:
        return self.sd.device

    @cached_property
    def quadrature(self) -> tuple[Annotated[Tensor, "node"], Annotated[Tensor, "node"]]:
        """Nodes and weights for E h(z), good to rounding for the functions met here.

        A unit that is almost parallel to the target has a sharp bend at z = 0, which Gauss–Hermite
        nodes would miss. The trapezoid rule in t, with |z| = exp(t − e^−t), resolves every scale.
        """
        step = 1 / 16
        t = step * torch.arange(-56, 43, dtype=torch.float64, device=self.device)
        z = torch.exp(t - torch.exp(-t))
        weight = step * z * (1 + torch.exp(-t)) * torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return torch.cat([-z, z]), torch.cat([weight, weight])

    @cached_property
    def projection(self) -> tuple[float, float, float]:
        """Split f⋆ = mean + slope·z + rest, and return (mean, slope, E rest²)."""
        if self.link == Identity():
            return 0.0, self.amplitude, 0.0
        z, weight = self.quadrature
        target = self.amplitude * self.link(z)
        mean, slope = float(weight @ target), float(weight @ (z * target))
        return mean, slope, float(weight @ (target - mean - slope * z) ** 2)

    @property
    def power(self) -> float:
        """E f⋆²."""
        mean, slope, rest = self.projection
        return mean**2 + slope**2 + rest

    def moments(
        self, activation: GaussianActivation, units: Units, constant: bool
    ) -> tuple[Annotated[Tensor, "... p p"], Annotated[Tensor, "... p"]]:
        """K = E φφᵀ and v = E φf⋆, for φⱼ(x) = σ(⟨wⱼ,x⟩), after a leading 1 if `constant`."""
        w = units * self.sd
        sd = torch.linalg.vector_norm(w, dim=-1, keepdim=True)
        *stack, m, _ = w.shape
        gram = w.new_empty(*stack, m + constant, m + constant)
        cross = w.new_empty(*stack, m + constant)
        if constant:
            gram[..., 0, 0], cross[..., 0] = 1, self.projection[0]
            means = activation.smoothed(torch.zeros_like(sd), sd)[..., 0]
            gram[..., 0, 1:], gram[..., 1:, 0] = means, means

        for rows in blocks(m, 8 * math.prod(stack) * m):
            # Only up to the diagonal: the rest is its mirror image.
            lower = activation.kernel(
                sd[..., rows, :],
                sd[..., : rows.stop, :].mT,
                matmul(w[..., rows, :], w[..., : rows.stop, :].mT),
            )
            these = slice(constant + rows.start, constant + rows.stop)
            gram[..., constant : these.stop, these] = lower.mT
            gram[..., these, constant : these.stop] = lower
            cross[..., these] = self._correlation(activation, w[..., rows, :])
        return gram, cross

    def _correlation(self, activation: GaussianActivation, w: Units) -> Tensor:
        """E σ(⟨w,g⟩)f⋆. Given z, ⟨w,g⟩ is Gaussian, which leaves one integral over z."""
        z, weight = self.quadrature
        along = (w @ self.direction)[..., None]
        across = torch.linalg.vector_norm(w - along * self.direction, dim=-1, keepdim=True)
        return activation.smoothed(along * z, across) @ (weight * self.amplitude * self.link(z))
