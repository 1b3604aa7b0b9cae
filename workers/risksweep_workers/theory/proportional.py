"""Ridge regression as n and the number of features grow in proportion."""

import math
from typing import NamedTuple

import numpy as np
import torch

from risksweep_workers.distributions.quadrature import REACH, graded, normal_density
from risksweep_workers.functions import Activation
from risksweep_workers.theory.regression import Array

# The limit is trusted while n(1 − q), which is about |m − n| near the threshold, is this large.
FEWEST_SPARE_ROWS = 15
NODES = 400


class Spectrum(NamedTuple):
    """The features' covariance, in its eigenbasis."""

    values: Array  # ω
    counts: Array  # how many features have each
    powers: Array  # the part of E f⋆² that lies in those directions


def ridge(spectrum: Spectrum, n: int, lam: float, noise: float) -> float:
    """The mean estimation error, ½[Σ powers·κ²/(ω + κ)² + noise·q] / (1 − q); NaN near a peak.

    Here κ[1 − Σ ω/(ω + κ) / n] = lam, and q = Σ ω²/(ω + κ)² / n.
    """
    values, counts, powers = spectrum
    low, high = 1e-30 * float(values.min()), lam + float(counts @ values) / n
    for _ in range(64):  # bisection in log κ, since the variances may span many decades
        kappa = math.sqrt(low) * math.sqrt(high)
        below = kappa * (1 - counts @ (values / (values + kappa)) / n) < lam
        low, high = (kappa, high) if below else (low, kappa)
    learnt = values / (values + kappa)
    q = float(counts @ learnt**2) / n
    if n * (1 - q) < FEWEST_SPARE_ROWS:
        return math.nan
    return (float(powers @ (kappa / (values + kappa)) ** 2) + noise * q) / (2 * (1 - q))


def random_features(activation: Activation, m: int, d: int, power: float) -> Spectrum:
    """The limit for a linear target: ω = μ₁²t + μ⋆², with t Marchenko–Pastur of ratio m/d.

    μ₁ is the slope of the activation's linear part, and μ⋆² the variance of the rest.
    """
    z, weights = graded(-REACH, REACH, (0,))
    weights, unit = weights * normal_density(z), activation(torch.from_numpy(z)).numpy()
    slope = weights @ (z * unit)
    rest = weights @ (unit - weights @ unit - slope * z) ** 2

    # In this angle the density is smooth and periodic, so the midpoint rule converges fast.
    ratio, angle = m / d, np.pi * (np.arange(NODES) + 0.5) / NODES
    t = 1 + ratio + 2 * math.sqrt(ratio) * np.cos(angle)
    counts = np.append(2 * m * np.sin(angle) ** 2 / (NODES * t), max(m - d, 0))
    t = np.append(t, 0)
    values = slope**2 * t + rest
    return Spectrum(values, counts, counts * slope**2 * t * power / (d * values))
