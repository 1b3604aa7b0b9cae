"""Polynomials and waves: products of functions of single coordinates, in any dimension."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, Cost, blocks
from risksweep_workers.distributions.base import Distribution, Population, Sample
from risksweep_workers.distributions.inputs import Gaussian, Sphere, Uniform
from risksweep_workers.distributions.targets import LinearTarget
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.models.base import Shape
from risksweep_workers.models.bases.base import Basis, Functions
from risksweep_workers.models.bases.cube import expands_on_cube, on_cube
from risksweep_workers.models.bases.expansion import Expansion, Quadrature, ridge_target, ridges_of
from risksweep_workers.models.bases.hermite import POLYNOMIALS, in_hermite
from risksweep_workers.models.bases.laws import has_inputs, mean_and_sd, recurrence
from risksweep_workers.models.bases.terms import Terms, graded

# Off the cube, the longest wave spans this many standard deviations of its coordinate.
PERIOD = 8


@dataclass(frozen=True, kw_only=True)
class ProductBasis(Basis):
    def expands(self, data: Distribution) -> bool:
        return super().expands(data) or expands_on_cube(data)

    def lift_cost(self, shape: Shape) -> float:
        return self.m * (6 + 2 * min(shape.d, 4)) * ELEMENT

    def draw_cost(self, shape: Shape) -> Cost:
        return Cost(20 * CALL + 4 * self.m ** (1 / shape.d) * CALL, kept=100 * self.m)


class Polynomial(ProductBasis):
    """Πᵢ p_αᵢ(xᵢ) in order of Σαᵢ, where p₀, p₁, … are orthonormal for the law of a coordinate.

    They are Legendre's polynomials on the cube, Gegenbauer's on the sphere, and else Hermite's.
    On the sphere the other coordinates settle x_d², so terms that it divides are left out.
    """

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Polynomials:
        return Polynomials(self, population, seeds, sample.y.shape[1])

    def expands(self, data: Distribution) -> bool:
        return super().expands(data) or ridge_target(data, Gaussian)

    def contains(self, data: Distribution) -> bool:
        linear = isinstance(data, Teacher) and isinstance(data.target, LinearTarget)
        return (linear and self.m > data.d and not data.n_classes) or super().contains(data)


class Trigonometric(ProductBasis):
    """Products of √2·cos(2πkᵢxᵢ/Tᵢ) and √2·sin(2πkᵢxᵢ/Tᵢ), in order of Σkᵢ.

    On the cube the period T is 1, and they are orthonormal. Elsewhere it is `PERIOD`·sd.
    """

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Waves:
        return Waves(self, population, seeds, sample.y.shape[1])


class Products(Functions):
    @property
    @abstractmethod
    def terms(self) -> Terms: ...

    @abstractmethod
    def factors(
        self, x: Annotated[Tensor, "coordinate n"], count: int
    ) -> Annotated[Tensor, "count coordinate n"]:
        """The first functions of each leading coordinate."""

    def values(self, x: Tensor, m: int) -> Tensor:
        terms, values = self.terms.prefix(m), x.new_empty(len(x), m)
        coordinates, indices = terms.coordinates, terms.indices
        # A recurrence makes its calls once per block, so blocks stay long however large m is.
        for rows in blocks(len(x), min(m + coordinates * indices, 512)):
            table = self.factors(x[rows, :coordinates].T, indices)
            values[rows] = terms.products(table).T
        return values

    def expand(self, m: int) -> Expansion:
        if self.data.d == 1:
            return super().expand(m)
        return on_cube(self.terms.prefix(m), self.factors, self.quadrature, self.population)


class Polynomials(Products):
    @property
    def terms(self) -> Terms:
        return _monomials(self.data.d, self.m, has_inputs(self.data, Sphere) and self.data.d > 1)

    def factors(self, x: Tensor, count: int) -> Tensor:
        """By z·pₖ = bₖ₊₁pₖ₊₁ + bₖpₖ₋₁, where z is the coordinate standardised."""
        mean, sd = mean_and_sd(self.data)
        z, b = (x - mean) / x.new_tensor(sd[: len(x), None]), recurrence(self.data, count)
        table = x.new_empty(count, *x.shape)
        previous, current = torch.zeros_like(z), table[0].fill_(1)
        for k, out in enumerate(table[1:]):
            torch.mul(z, current, out=out).sub_(previous, alpha=b[k]).div_(b[k + 1])
            previous, current = current, out
        return table

    def orders(self) -> Tensor:
        return self.population.zeros(0).new_tensor(self.terms.function.sum(1))

    def quadrature(self, m: int) -> Quadrature:
        """Panels narrow towards the ends, as the polynomials' oscillations do."""
        return Quadrature(np.sin(np.linspace(0, np.pi / 2, _panels(m) + 1)) ** 2, 16)

    def expand(self, m: int) -> Expansion:
        if has_inputs(self.data, Gaussian):
            return in_hermite(self.terms.prefix(m), self.population)
        expansion, link = super().expand(m), ridges_of(self.population).link
        if link in POLYNOMIALS:
            # Nothing is left of a polynomial after the last term of its degree.
            last = min(math.comb(self.data.d + POLYNOMIALS[link][0], self.data.d) - 1, m)
            expansion.coefficients[last + 1 :] = expansion.rest[last:] = expansion.error[last:] = 0
        return expansion


class Waves(Products):
    """Functions 2k − 1 and 2k of a coordinate are its cosine and sine of wave number k."""

    @property
    def terms(self) -> Terms:
        return _waves(self.data.d, self.m)

    def factors(self, x: Tensor, count: int) -> Tensor:
        if not has_inputs(self.data, Uniform):
            x = x / x.new_tensor(PERIOD * mean_and_sd(self.data)[1][: len(x), None])
        k = torch.arange(1, count // 2 + 1, dtype=x.dtype, device=x.device)
        angle = 2 * math.pi * k[:, None, None] * x
        table = x.new_empty(1 + 2 * len(k), *x.shape)
        table[0], table[1::2], table[2::2] = 1, angle.cos().mul_(2**0.5), angle.sin_().mul_(2**0.5)
        return table[:count]

    def orders(self) -> Tensor:
        lengths = np.linalg.norm((self.terms.function + 1) // 2, axis=1)
        return self.population.zeros(0).new_tensor(lengths)

    def quadrature(self, m: int) -> Quadrature:
        return Quadrature(np.linspace(0, 1, _panels(m) + 1), 16)


def _panels(m: int) -> int:
    """A product of two of m functions makes at most m waves, and 16 nodes integrate two."""
    return 16 + m // 2


@lru_cache(maxsize=8)
def _monomials(d: int, m: int, sphere: bool) -> Terms:
    return Terms.first(m, graded(d, 1 if sphere else None))


@lru_cache(maxsize=8)
def _waves(d: int, m: int) -> Terms:
    choices = ([((i, 2 * k - 1), (i, 2 * k)) for i, k in term] for term in graded(d))
    return Terms.first(m, (term for pairs in choices for term in product(*pairs)))
