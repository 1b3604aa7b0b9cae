"""Fixed quadrature rules, in NumPy."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray

Array = NDArray[np.float64]
REACH = 9.0  # N(0, 1) has 2e-19 of its mass further out than this


def panels(edges: Array, order: int = 16) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights between each pair of edges, along a new last axis."""
    nodes, weights = leggauss(order)
    half = np.diff(edges)[..., None] / 2
    return edges[..., :-1, None] + half * (1 + nodes), half * weights


def graded(low: float, high: float, bends: Sequence[float]) -> tuple[Array, Array]:
    """A rule on [low, high] for a function that may change on any scale beside these points."""
    steps = 2.0 ** -np.arange(50)
    near = np.add.outer(bends, np.r_[-steps, 0, steps]).ravel()
    edges = np.r_[np.linspace(low, high, math.ceil(4 * (high - low)) + 1), near]
    nodes, weights = panels(np.unique(edges.clip(low, high)))
    return nodes.ravel(), weights.ravel()


def normal_density(z: NDArray[np.floating]) -> Array:
    return np.asarray(np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
