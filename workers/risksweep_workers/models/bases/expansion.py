"""A target in an orthonormal basis: f⋆ = Σ cⱼφⱼ + rest."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Distribution, Population
from risksweep_workers.distributions.inputs import Inputs
from risksweep_workers.distributions.targets import (
    Constant,
    LinearTarget,
    Ridges,
    SingleIndex,
    TwoLayerTarget,
)
from risksweep_workers.distributions.teacher import Taught, Teacher
from risksweep_workers.models.bases.laws import has_inputs

Array = NDArray[np.float64]


class Expansion(NamedTuple):
    coefficients: Annotated[Tensor, "m"]
    rest: Annotated[Tensor, "m"]  # E rest², with the functions up to and including each
    error: Annotated[Tensor, "m"]  # what cancellation may have added to that

    @classmethod
    def on(cls, device: torch.device, coefficients: Array, rest: Array, error: Array) -> Self:
        return cls(*(torch.from_numpy(part).to(device) for part in (coefficients, rest, error)))


class Quadrature(NamedTuple):
    """Gauss–Legendre's rule, on each panel between two edges."""

    edges: Array
    order: int  # the number of nodes in a panel

    def nodes(self) -> tuple[Array, Array]:
        """The nodes and their weights."""
        nodes, weights = leggauss(self.order)
        left, half = self.edges[:-1, None], np.diff(self.edges)[:, None] / 2
        return (left + half * (1 + nodes)).ravel(), (half * weights).ravel()


def ridge_target(data: Distribution, inputs: type[Inputs]) -> bool:
    """Whether the inputs follow this law, and the truth is a sum of smooth or ReLU ridges."""
    ridges = Constant | LinearTarget | SingleIndex | TwoLayerTarget
    real = isinstance(data, Teacher) and not data.n_classes and isinstance(data.target, ridges)
    return real and has_inputs(data, inputs)


def ridges_of(population: Population) -> Ridges:
    assert isinstance(population, Taught)
    assert isinstance(population.target, Ridges)
    return population.target


def later(values: Array) -> Array:
    """The sum of the entries after each."""
    return np.append(np.cumsum(values[:0:-1])[::-1], 0.0)


def on_interval(
    functions: Callable[[Tensor, int], Tensor], m: int, rule: Quadrature, population: Population
) -> Expansion:
    """For x uniform on [0, 1]. The rest is integrated by itself, so nothing cancels."""
    # A standardised ridge can bend only at the mean of x.
    rule = rule._replace(edges=np.union1d(rule.edges, 0.5))
    x, weight = (torch.from_numpy(part).to(population.device) for part in rule.nodes())
    target, coefficients = population.truth(x[:, None])[0], population.zeros(m)
    pieces = blocks(len(x), min(m, 512))
    for rows in pieces:
        coefficients += (weight * target)[rows] @ functions(x[rows, None], m)
    fitted = torch.cat([functions(x[rows, None], m) @ coefficients for rows in pieces])
    found = coefficients.cpu().numpy()
    rest = float(weight @ (target - fitted).square()) + later(found**2)
    return Expansion.on(population.device, found, rest, np.zeros(m))
