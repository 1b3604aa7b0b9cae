"""What a basis needs to know of the law of one coordinate."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from risksweep_workers.distributions.base import Distribution
from risksweep_workers.distributions.inputs import Inputs, Sphere, Uniform
from risksweep_workers.distributions.mixture import Mixture
from risksweep_workers.distributions.teacher import Teacher


def has_inputs(data: Distribution, law: type[Inputs]) -> bool:
    return isinstance(data, Teacher) and isinstance(data.inputs, law)


@lru_cache(maxsize=8)
def mean_and_sd(data: Distribution) -> tuple[float, NDArray[np.float64]]:
    """The mean that all coordinates share, and each one's standard deviation."""
    if isinstance(data, Teacher):
        return data.inputs.mean, data.inputs.sd(data.d)
    if isinstance(data, Mixture):
        means = data.population(torch.device("cpu")).means.numpy()
        return 0.0, np.sqrt(1 + np.mean(means**2, axis=0))
    return 0.0, np.ones(data.d)


def recurrence(data: Distribution, count: int) -> list[float]:
    """The b₀ = 0, b₁ = 1, b₂, … of the orthonormal polynomials of a standardised coordinate.

    On the sphere in D dimensions, bₖ² = D·k(k + D − 3) / ((2k + D − 2)(2k + D − 4)). A uniform
    coordinate has the law of D = 3, and a Gaussian one that of D = ∞, where bₖ² = k.
    """
    k = np.arange(2.0, count)
    squares = k
    if has_inputs(data, Uniform) or has_inputs(data, Sphere):
        d = 3 if has_inputs(data, Uniform) else max(data.d, 2)
        squares = d * k * (k + d - 3) / ((2 * k + d - 2) * (2 * k + d - 4))
    return [0.0, 1.0, *np.sqrt(squares).tolist()]
