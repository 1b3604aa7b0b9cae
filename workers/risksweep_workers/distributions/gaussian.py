"""Gaussian inputs: exact moments of features, and their products with the truth."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated

import numpy as np
import torch
from numpy.polynomial.polynomial import polyval
from torch import Tensor

from risksweep_workers.cost import BLOCK, blocks
from risksweep_workers.distributions.quadrature import REACH, Array, normal_density, panels
from risksweep_workers.functions import GaussianActivation, Identity, Link, One
from risksweep_workers.linalg import empty, matmul

Units = Annotated[Tensor, "... m d"]
PerUnit = Annotated[Tensor, "... m"]
GramAndCross = tuple[Annotated[Tensor, "... p p"], Annotated[Tensor, "... p"]]

FAST_WAVE = 20.0  # above this frequency a wave sees only a link's bend at zero
HERMITE_TERMS = 200  # enough to sum a smooth link's series to rounding


@dataclass(frozen=True, eq=False)
class GaussianTruth(ABC):
    """x = sd·g with g ~ N(0, I), and the truth f⋆(x) = E[y|x]."""

    sd: Annotated[Tensor, "d"]

    @property
    def device(self) -> torch.device:
        return self.sd.device

    @property
    @abstractmethod
    def affine(self) -> tuple[float, Annotated[Tensor, "d"], float]:
        """Split f⋆ = mean + ⟨slopes,g⟩ + rest, and return (mean, slopes, E rest²)."""

    @property
    @abstractmethod
    def power(self) -> float:
        """E f⋆²."""

    @abstractmethod
    def correlation(self, activation: GaussianActivation, w: Units) -> PerUnit:
        """E σ(⟨w,g⟩)f⋆."""

    @abstractmethod
    def wave_correlation(self, w: Units, b: PerUnit) -> PerUnit:
        """E cos(⟨w,g⟩ + b)f⋆."""

    def moments(self, activation: GaussianActivation, units: Units, constant: bool) -> GramAndCross:
        """K = E φφᵀ and v = E φf⋆, for φⱼ(x) = σ(⟨wⱼ,x⟩), after a leading 1 if `constant`."""
        w = units * self.sd
        sd = torch.linalg.vector_norm(w, dim=-1, keepdim=True)
        *stack, m, _ = w.shape
        gram = empty(w, *stack, m + constant, m + constant)
        cross = w.new_empty(*stack, m + constant)
        if constant:
            gram[..., 0, 0], cross[..., 0] = 1, self.affine[0]
            means = activation.smoothed(torch.zeros_like(sd), sd)[..., 0]
            gram[..., 0, 1:], gram[..., 1:, 0] = means, means

        # Square tiles stay in the cache while they are made and mirrored.
        side = max(math.isqrt(BLOCK // (8 * math.prod(stack))), 32)
        tiles = [slice(start, start + side) for start in range(0, m, side)]
        products, correlations = (
            gram[..., int(constant) :, int(constant) :],
            cross[..., int(constant) :],
        )
        for done, rows in enumerate(tiles):
            for columns in tiles[: done + 1]:
                tile = activation.kernel(
                    sd[..., rows, :],
                    sd[..., columns, :].mT,
                    matmul(w[..., rows, :], w[..., columns, :].mT),
                )
                products[..., rows, columns] = tile
                if columns != rows:
                    products[..., columns, rows] = tile.mT
            correlations[..., rows] = self.correlation(activation, w[..., rows, :])
        return gram, cross

    def fourier_moments(self, w: Units, b: Tensor, constant: bool) -> GramAndCross:
        """K and v for φⱼ(x) = cos(⟨wⱼ,x⟩ + bⱼ), with one phase in b for each row of w.

        2Kᵢⱼ = exp(−|wᵢ − wⱼ|²/2)·cos(bᵢ − bⱼ) + exp(−|wᵢ + wⱼ|²/2)·cos(bᵢ + bⱼ), for whitened w.
        """
        w, b = w * self.sd, b.reshape(w.shape[:-1])
        if constant:  # the wave of no frequency and no phase
            w = torch.nn.functional.pad(w, (0, 0, 1, 0))
            b = torch.nn.functional.pad(b, (1, 0))
        *stack, p, _ = w.shape
        gram, cross = empty(w, *stack, p, p), w.new_empty(*stack, p)
        half = w.square().sum(-1) / 2
        cos, sin = b.cos(), b.sin()
        for rows in blocks(p, 8 * math.prod(stack) * max(p, 256)):
            earlier = slice(rows.stop)
            inner = matmul(w[..., rows, :], w[..., earlier, :].mT)
            total = half[..., rows, None] + half[..., None, earlier]
            near, far = (inner - total).exp_(), inner.add_(total).neg_().exp_()
            near.diagonal(rows.start, -2, -1).fill_(1)  # where that exponent cancels
            lower = (near + far).mul_(cos[..., rows, None] / 2).mul_(cos[..., None, earlier])
            lower += near.sub_(far).mul_(sin[..., rows, None] / 2).mul_(sin[..., None, earlier])
            gram[..., earlier, rows], gram[..., rows, earlier] = lower.mT, lower
            cross[..., rows] = self.wave_correlation(w[..., rows, :], b[..., rows])
        return gram, cross


@dataclass(frozen=True, eq=False)
class GaussianIndex(GaussianTruth):
    """f⋆(x) = amplitude·link(z), with z = ⟨direction, g⟩."""

    direction: Annotated[Tensor, "d"]  # of unit norm, so that z ~ N(0, 1)
    amplitude: float
    link: Link

    @cached_property
    def quadrature(self) -> tuple[Annotated[Tensor, "node"], Annotated[Tensor, "node"]]:
        """Nodes and weights for E h(z), good to rounding for the functions met here.

        A unit that is almost parallel to the target has a sharp bend at z = 0, which Gauss–Hermite
        nodes would miss. The trapezoid rule in t, with |z| = exp(t − e^−t), resolves every scale.
        """
        fine = 3 if self.link.steep else 1
        step = 1 / 16 / fine
        t = step * torch.arange(-56 * fine, 43 * fine, dtype=torch.float64, device=self.device)
        z = torch.exp(t - torch.exp(-t))
        weight = step * z * (1 + torch.exp(-t)) * torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return torch.cat([-z, z]), torch.cat([weight, weight])

    @cached_property
    def projection(self) -> tuple[float, float, float]:
        """Split f⋆ = mean + slope·z + rest, and return (mean, slope, E rest²)."""
        if self.link == Identity():
            return 0.0, self.amplitude, 0.0
        if self.link == One():
            return self.amplitude, 0.0, 0.0
        z, weight = self.quadrature
        target = self.amplitude * self.link(z)
        mean, slope = float(weight @ target), float(weight @ (z * target))
        return mean, slope, float(weight @ (target - mean - slope * z) ** 2)

    @property
    def power(self) -> float:
        mean, slope, rest = self.projection
        return mean**2 + slope**2 + rest

    @property
    def affine(self) -> tuple[float, Tensor, float]:
        mean, slope, rest = self.projection
        return mean, slope * self.direction, rest

    def correlation(self, activation: GaussianActivation, w: Units) -> PerUnit:
        """Given z, ⟨w,g⟩ is Gaussian, which leaves one integral over z."""
        z, weight = self.quadrature
        along, across = self._split(w)
        return activation.smoothed(along * z, across) @ (weight * self.amplitude * self.link(z))

    def wave_correlation(self, w: Units, b: PerUnit) -> PerUnit:
        """A fast wave averages away all that is smooth, so it needs only a window around zero."""
        along, across = self._split(w)
        if self.link == Identity():
            within = -b.sin() * (along * torch.exp(-along * along / 2))[..., 0]
        else:
            z, weight, window = map(self.sd.new_tensor, _wave_rule(self.link.steep))
            fast = along.abs() > FAST_WAVE
            if fast.any():
                shrink = FAST_WAVE / along.abs().clamp(min=FAST_WAVE)
                z, weight = z * shrink, torch.where(fast, weight * window, weight) * shrink
            weight = weight * torch.exp(-z * z / 2) * self.link(z) / math.sqrt(2 * math.pi)
            within = (along * z).add_(b[..., None]).cos_().mul_(weight).sum(-1)
        return self.amplitude * torch.exp(-across[..., 0].square() / 2) * within

    def _split(self, w: Units) -> tuple[Annotated[Tensor, "... m 1"], Annotated[Tensor, "... m 1"]]:
        """Each row's component along the direction, and the length of what is left."""
        along = (w @ self.direction)[..., None]
        return along, torch.linalg.vector_norm(w - along * self.direction, dim=-1, keepdim=True)


@dataclass(frozen=True, eq=False)
class GaussianRidges(GaussianTruth):
    """f⋆(x) = amplitude·Σ link(⟨directionₖ, g⟩)."""

    directions: Annotated[Tensor, "k d"]  # each of unit norm
    amplitude: float
    link: Link

    @cached_property
    def parts(self) -> list[GaussianIndex]:
        return [GaussianIndex(self.sd, one, self.amplitude, self.link) for one in self.directions]

    @cached_property
    def affine(self) -> tuple[float, Tensor, float]:
        mean, slope, _ = self.parts[0].projection
        cosines = (self.directions @ self.directions.T).clamp_(-1, 1)
        if isinstance(self.link, GaussianActivation):
            one = torch.ones_like(cosines)
            products = self.amplitude**2 * self.link.kernel(one, one, cosines)
            rest = float((products - mean**2 - slope**2 * cosines).sum())
        else:
            # E link(z)link(z′) = Σ cₙ²·cosineⁿ, in the link's Hermite coefficients.
            series = np.r_[0, 0, _hermite_coefficients(self.link)[2:] ** 2]
            rest = self.amplitude**2 * float(polyval(cosines.cpu().numpy(), series).sum())
        return len(cosines) * mean, slope * self.directions.sum(0), rest

    @cached_property
    def power(self) -> float:
        mean, slopes, rest = self.affine
        return mean**2 + float(slopes @ slopes) + rest

    def correlation(self, activation: GaussianActivation, w: Units) -> PerUnit:
        if activation != self.link:
            return torch.stack([part.correlation(activation, w) for part in self.parts]).sum(0)
        sd = torch.linalg.vector_norm(w, dim=-1, keepdim=True)
        products = activation.kernel(sd, sd.new_ones(()), w @ self.directions.T)
        return self.amplitude * products.sum(-1)

    def wave_correlation(self, w: Units, b: PerUnit) -> PerUnit:
        return torch.stack([part.wave_correlation(w, b) for part in self.parts]).sum(0)


@cache
def _wave_rule(steep: bool) -> tuple[Array, Array, Array]:
    """Nodes and weights in z for frequencies up to FAST_WAVE, and a smooth window on them."""
    near_zero = 2.0 ** -np.arange(40 if steep else 1, 1, -1)
    z, weight = (part.ravel() for part in panels(np.r_[0, near_zero, np.linspace(0.5, REACH, 18)]))
    window = np.array([math.erfc(12 * node / REACH - 6) / 2 for node in z])
    return np.r_[-z, z], np.r_[weight, weight], np.r_[window, window]


@cache
def _hermite_coefficients(link: Link) -> Array:
    """E link(z)·Heₙ(z)/√n!, by the trapezoid rule, which suits a smooth link."""
    step = 1 / 16
    z = step * np.arange(-256, 257)
    values = step * link(torch.from_numpy(z)).numpy()
    previous, current, found = 0 * z, normal_density(z), []
    for n in range(HERMITE_TERMS):
        found.append(values @ current)
        previous, current = current, (z * current - math.sqrt(n) * previous) / math.sqrt(n + 1)
    return np.array(found)
