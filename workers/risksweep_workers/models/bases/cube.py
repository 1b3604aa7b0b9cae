"""A single ridge in a product basis of the cube.

The coordinates are independent, so the coefficients of a linear function are sums of integrals
over one coordinate, and those of a wave exp(iω⟨w,x⟩) are products. A smooth link is a sum of waves.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Distribution, Population
from risksweep_workers.distributions.inputs import Uniform
from risksweep_workers.distributions.targets import SingleIndex, TwoLayerTarget
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.functions import Identity, Link, Relu
from risksweep_workers.models.bases.expansion import (
    Array,
    Expansion,
    Quadrature,
    later,
    ridge_target,
    ridges_of,
)
from risksweep_workers.models.bases.terms import Terms

# A standardised index z is sub-Gaussian, so a link matters only on |z| < REACH. It is faded out
# over the next 10, and repeated. The waves past WAVES, of frequency above 25, are below rounding.
REACH, PERIOD, WAVES = 10.0, 40.0, 160
# Of the coefficients' sum of squares, relative to the mean square of the faded link.
WAVE_ERROR = 1e-14


def expands_on_cube(data: Distribution) -> bool:
    if not (isinstance(data, Teacher) and ridge_target(data, Uniform)):
        return False
    kinked = isinstance(data.target, SingleIndex) and data.target.link == Relu()
    return not (kinked or isinstance(data.target, TwoLayerTarget))


def on_cube(
    terms: Terms,
    factors: Callable[[Tensor, int], Tensor],
    quadrature: Callable[[int], Quadrature],
    population: Population,
) -> Expansion:
    """`factors` are the functions of one coordinate, and `quadrature` integrates their products."""
    target = ridges_of(population)
    signal, w = float(target.outer), target.inner[0].cpu().numpy()
    x, weight = quadrature(terms.indices).nodes()
    table = factors(torch.from_numpy(x)[None], terms.indices)[:, 0].numpy()
    if target.link == Identity():
        coefficients, rest = _linear(terms, w, table, x - 0.5, weight)
        coefficients[0] = float(target.offset) + w.sum() / 2
        error = np.zeros_like(rest)
    else:
        coefficients, power, scale = _smooth(terms, w, target.link, table * weight, x - 0.5)
        rest = power - np.cumsum(coefficients**2)
        error = np.full_like(rest, WAVE_ERROR * scale)
    return Expansion.on(
        population.device, signal * coefficients, signal**2 * rest, signal**2 * error
    )


def _linear(
    terms: Terms, w: Array, table: Annotated[Array, "index node"], t: Array, weight: Array
) -> tuple[Array, Array]:
    """The coefficients of ⟨w,t⟩ for centred inputs t, and the rest after each."""
    line = table @ (weight * t)
    beyond = weight @ (t - line @ table) ** 2 + later(line**2)
    coordinate, index = terms.coordinate[:, 0], terms.function[:, 0]
    single = (terms.function > 0).sum(1) == 1
    coefficients = np.where(single, w[coordinate] * line[index], 0)
    reached = np.zeros(len(w), dtype=np.int64)
    np.maximum.at(reached, coordinate[single], index[single])
    return coefficients, w**2 @ beyond[reached] + later(coefficients**2)


def _smooth(
    terms: Terms, w: Array, link: Link, weighted: Annotated[Array, "index node"], t: Array
) -> tuple[Array, float, float]:
    """The coefficients of link(⟨w,t⟩), its mean square, and the size of what was summed for it."""
    grid = torch.from_numpy(np.fft.fftfreq(4 * WAVES) * PERIOD)
    reach = min(np.abs(w).sum() / 2, REACH)
    faded = (link(grid) * torch.erfc(1.2 * (grid.abs() - reach - 5)) / 2).numpy()
    spectrum = np.fft.rfft([faded, faded**2], norm="forward")
    spectrum[:, 1:] *= 2
    # E exp(iω⟨w,t⟩), for as many waves as the square needs.
    slopes, repeats = np.unique(w, return_counts=True)
    means = np.array(
        [np.prod(np.sinc(k / PERIOD * slopes) ** repeats) for k in range(spectrum.shape[1])]
    )

    # A factor replaces its coordinate's share in that product by E exp(iωwᵢt)φ(t).
    slopes, which = np.unique(w[: terms.coordinates], return_inverse=True)
    ratios = np.ones((len(slopes), len(weighted), WAVES), dtype=np.complex128)
    for ratio, slope in zip(ratios, slopes, strict=True):
        waves = np.vander(np.exp(2j * np.pi / PERIOD * slope * t), WAVES, increasing=True)
        ratio[1:] = weighted[1:] @ waves
        ratio[1:] /= np.sinc(slope * np.arange(WAVES) / PERIOD)
    amplitudes = (spectrum[0] * means)[:WAVES]
    coefficients = [
        (ratios[which[terms.coordinate[rows]], terms.function[rows]].prod(1) @ amplitudes).real
        for rows in blocks(len(terms.function), WAVES * terms.function.shape[1])
    ]
    return np.concatenate(coefficients), spectrum[1].real @ means, float(np.mean(faded**2))
