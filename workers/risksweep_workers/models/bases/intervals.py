"""Wavelets and splines: piecewise polynomials of one bounded input, rescaled to t in [0, 1]."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
import torch
from annotated_types import Ge, Le
from numpy.typing import NDArray
from scipy.linalg import eigh
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.base import Distribution, Population, Sample
from risksweep_workers.models.base import Shape
from risksweep_workers.models.bases.base import Functions, IntervalBasis
from risksweep_workers.models.bases.expansion import Quadrature

# Few nodes suffice on each piece, provided that the target is integrated on this many at least.
PANELS = 128


class Wavelet(IntervalBasis):
    """Haar's basis: function 2^l + k is 2^(l/2) on the left half of [k, k + 1) / 2^l, and minus
    that on the right half."""

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Haar:
        return Haar(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return (self.m + 20 * self.m.bit_length()) * ELEMENT


@dataclass(frozen=True, kw_only=True)
class Spline(IntervalBasis):
    """Splines on m − degree equal pieces; for m ≤ degree, polynomials of degree m − 1.

    The basis is orthonormal, and its derivatives are orthogonal too. So |θ|² is ∫f², and the
    `smooth` penalty is ½∫f′².
    """

    degree: Annotated[int, Ge(1), Le(7)] = 3

    def lineage(self) -> Hashable:
        """The knots move with m, so no class lies in the next."""
        return self

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Splines:
        return Splines(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return (100 + self.m) * (self.degree + 1) * ELEMENT

    def draw_cost(self, shape: Shape) -> Cost:
        return Cost(300 * CALL + 10 * self.m**3 * FLOP, kept=8 * self.m**2, scratch=64 * self.m**2)


class Haar(Functions):
    def values(self, x: Tensor, m: int) -> Tensor:
        level = torch.arange((m - 1).bit_length(), device=x.device)
        first = 2**level
        # Each row meets one function per level. The last half-interval is closed.
        half = (_rescaled(x, self.data) * (2 * first)).long().clamp_(min=0).minimum(2 * first - 1)
        index, height = first + half // 2, first.to(x.dtype).sqrt() * (1 - 2 * (half % 2))
        values = x.new_zeros(len(x), m)
        values[:, 0] = 1
        return values.scatter_add_(1, index.clamp(max=m - 1), height * (index < m))

    def orders(self) -> Tensor:
        return self.population.zeros(0).new_tensor([2 ** j.bit_length() / 2 for j in range(self.m)])

    def quadrature(self, m: int) -> Quadrature:
        return Quadrature(np.linspace(0, 1, max(2 ** (m - 1).bit_length(), PANELS) + 1), 4)


class Modes(NamedTuple):
    """Orthonormal splines, as combinations of B-splines."""

    degree: int
    knots: NDArray[np.float64]
    coefficients: Annotated[NDArray[np.float64], "B-spline mode"]
    slopes: Annotated[NDArray[np.float64], "mode"]  # the L² norm of each derivative


class Splines(Functions):
    def __init__(
        self, model: Spline, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(model, population, seeds, outputs)
        self.modes = _modes(model.m, min(model.degree, model.m - 1))

    def values(self, x: Tensor, m: int) -> Tensor:
        from scipy.interpolate import BSpline

        degree, knots, coefficients, _ = self.modes
        t = _rescaled(x, self.data)[:, 0].cpu().numpy()
        design = BSpline.design_matrix(t, knots, degree, extrapolate=True)
        return torch.from_numpy(design @ coefficients[:, :m]).to(x.device)

    def orders(self) -> Tensor:
        return self.population.zeros(0).new_tensor(self.modes.slopes)

    def quadrature(self, m: int) -> Quadrature:
        edges = np.union1d(self.modes.knots, np.linspace(0, 1, PANELS + 1))
        return Quadrature(edges, self.modes.degree + 4)


def _rescaled(x: Tensor, data: Distribution) -> Tensor:
    assert data.bounds
    low, high = data.bounds
    return (x - low) / (high - low)


@lru_cache(maxsize=2)
def _modes(m: int, degree: int) -> Modes:
    """Diagonalise ∫B′B′ᵀ against ∫BBᵀ, for m B-splines B, in order of rising ∫φ′²."""
    from scipy.interpolate import BSpline
    from scipy.sparse import diags_array

    edges = np.linspace(0, 1, m - degree + 1)
    knots = np.pad(edges, degree, mode="edge")
    if m == 1:
        return Modes(degree, knots, np.ones((1, 1)), np.zeros(1))
    t, weight = Quadrature(edges, degree + 1).nodes()
    # The derivative of a spline is one of lower degree, with differenced coefficients.
    steps = degree / (knots[degree + 1 : -1] - knots[1:m])
    difference = diags_array([-steps, steps], offsets=[0, 1], shape=(m - 1, m))
    values = BSpline.design_matrix(t, knots, degree)
    slopes = BSpline.design_matrix(t, knots[1:-1], degree - 1) @ difference
    mass, stiffness = ((b.T @ diags_array(weight) @ b).toarray() for b in (values, slopes))

    # Modes are even or odd about t = ½. The roughest come in pairs, one of each, that are too
    # close for rounding to tell apart, so each parity is solved alone.
    identity, energies, modes = np.eye(m), [], []
    for sign, count in ((1, (m + 1) // 2), (-1, m // 2)):
        mirror = (identity + sign * identity[::-1])[:, :count]
        energy, vectors = eigh(mirror.T @ stiffness @ mirror, mirror.T @ mass @ mirror)
        energies.append(energy)
        modes.append(mirror @ vectors)
    energies[0][0], modes[0][:, 0] = 0, 1
    # The constant is known exactly; the others are made orthogonal to that, not to its estimate.
    modes[0][:, 1:] -= mass.sum(0) @ modes[0][:, 1:]
    energy, coefficients = np.concatenate(energies), np.hstack(modes)
    order = np.argsort(energy, kind="stable")
    coefficients = np.ascontiguousarray((coefficients * np.copysign(1, coefficients[0]))[:, order])
    return Modes(degree, knots, coefficients, np.sqrt(energy[order]))
