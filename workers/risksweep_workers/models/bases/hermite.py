"""Ridge targets in Hermite's polynomials, under Gaussian inputs.

With hₖ orthonormal, g standard and |u| = 1, hₖ(⟨u,g⟩) = Σ √(k!/α!)·u^α·h_α(g) over the exponents α
of degree k, and E hₖ(⟨u,g⟩)hₖ(⟨v,g⟩) = ⟨u,v⟩^k.
"""

import math
from functools import lru_cache

import numpy as np
import torch

from risksweep_workers.distributions.base import Population
from risksweep_workers.functions import He2, He3, Identity, Link, Relu
from risksweep_workers.linalg import EPS
from risksweep_workers.models.bases.expansion import Array, Expansion, later, ridges_of
from risksweep_workers.models.bases.laws import mean_and_sd
from risksweep_workers.models.bases.terms import Terms

# Past this degree, the coefficients of every smooth link are below rounding.
DEGREES = 640
# The links that are Hermite polynomials, each with its degree and norm.
POLYNOMIALS: dict[Link, tuple[int, float]] = {
    Identity(): (1, 1.0),
    He2(): (2, math.sqrt(2)),
    He3(): (3, math.sqrt(6)),
}


def in_hermite(terms: Terms, population: Population) -> Expansion:
    target, degree = ridges_of(population), terms.function.sum(1)
    outer, inner, offset = (t.cpu().numpy() for t in (target.outer, target.inner, target.offset))
    inner = inner * mean_and_sd(population.data)[1]
    # Only the identity has a ridge that is not standardised.
    length = np.linalg.norm(inner, axis=1)
    mean, outer = outer @ offset, outer * length
    direction = inner / np.where(length > 0, length, 1)[:, None]
    link = _series(target.link, max(DEGREES, degree[-1] + 2))

    coefficients = link[degree] * sum(
        weight * _spread(terms, u) for weight, u in zip(outer, direction, strict=True)
    )
    cosine = np.clip(direction @ direction.T, -1, 1)
    np.fill_diagonal(cosine, 1)
    power, energy = np.ones_like(cosine), np.zeros_like(link)
    for k in range(np.flatnonzero(link)[-1] + 1):
        energy[k] = link[k] ** 2 * (outer @ power @ outer)
        power *= cosine
    beyond, rounding = later(energy), 16 * EPS * np.abs(outer).sum() ** 2
    doubt = rounding * later(link**2)
    if target.link == Relu():
        # Its series converges too slowly to be summed.
        one = torch.from_numpy(np.ones(1))
        whole = outer @ Relu().kernel(one, one, torch.from_numpy(cosine)).numpy() @ outer
        beyond, doubt = whole - np.cumsum(energy), np.full_like(energy, rounding)

    # What is left of a term's own degree is a difference, until the last term of that degree.
    rest, error = beyond[degree], doubt[degree]
    for k, start, size in zip(
        *np.unique(degree, return_index=True, return_counts=True), strict=True
    ):
        whole_degree = size == math.comb(population.d + k - 1, k)
        partial = slice(start, start + size - whole_degree)
        rest[partial] += energy[k] - np.cumsum(coefficients[partial] ** 2)
        error[partial] += rounding * (1 + k + math.sqrt(population.d)) * link[k] ** 2
    coefficients[0] += mean
    return Expansion.on(population.device, coefficients, rest, error)


def _spread(terms: Terms, u: Array) -> Array:
    """√(k!/α!)·u^α for each term α, through logarithms, since both factors may overflow."""
    from scipy.special import gammaln, xlogy

    along, index = u[terms.coordinate], terms.function
    multinomial = gammaln(index.sum(1) + 1) - gammaln(index + 1).sum(1)
    size = np.exp(multinomial / 2 + xlogy(index, np.abs(along)).sum(1))
    return np.asarray(size * (np.sign(along) ** index).prod(1))


@lru_cache(maxsize=8)
def _series(link: Link, count: int) -> Array:
    """E link(z)hₖ(z) for k < count."""
    series = np.zeros(count)
    if link in POLYNOMIALS:
        degree, norm = POLYNOMIALS[link]
        series[degree] = norm
    elif link == Relu():
        # By parts twice, coefficient k is hₖ₋₂(0) / √(2πk(k − 1)).
        k = np.arange(2, count, 2)
        at_zero = np.cumprod(np.append(1, -np.sqrt((k - 1) / k)))[:-1]
        series[k] = at_zero / np.sqrt(2 * np.pi * k * (k - 1))
        series[:2] = (2 * np.pi) ** -0.5, 0.5
    else:
        # The trapezoid rule is exact to rounding for analytic integrands that decay this fast.
        step = 1 / 16
        z = step * np.arange(-224, 225)
        values = link(torch.from_numpy(z)).numpy()
        previous, current = np.zeros_like(z), step * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        for n in range(DEGREES):
            series[n] = values @ current
            previous, current = current, (z * current - math.sqrt(n) * previous) / math.sqrt(n + 1)
        if link.parity:
            series[int(link.parity == "even") :: 2] = 0
    return series
