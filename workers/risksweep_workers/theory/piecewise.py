"""Exact mean excess risks of piecewise constants, for f⋆ = ⟨a,x⟩ on k^d cells of the unit cube."""

import math

import numpy as np

from risksweep_workers.theory.regression import Array


def corner_rule(a: Array, k: int) -> float:
    """[|a|²/12 + (Σa)²/4] / 2k²."""
    return float(a @ a / 12 + a.sum() ** 2 / 4) / (2 * k**2)


def cell_means(a: Array, k: int, n: int, noise: float, pooled: bool) -> float:
    """|a|²/24k², plus ½[v·E(1/N; N > 0) + P(N = 0)·D] for the N rows of a cell.

    v is the variance of y within a cell, and D the mean squared error of an empty cell, which
    predicts the mean of all labels if `pooled`, and else zero.
    """
    m = k ** len(a)
    within, between = float(a @ a) / (12 * k**2), float(a @ a) * (1 - k**-2) / 12
    variance = noise + within
    if m == 1:
        return (within + variance / n) / 2
    empty = between + float(a.sum() / 2) ** 2
    if pooled:
        empty = between * (m / (m - 1)) ** 2 + (variance + between * (1 - (m - 1) ** -2)) / n
    reach = 10 * math.sqrt(n / m) + 30
    rows = np.arange(max(1, int(n / m - reach)), min(n, int(n / m + reach)) + 1)
    ways = [math.lgamma(n + 1) - math.lgamma(i + 1) - math.lgamma(n - i + 1) for i in rows]
    chances = np.exp(ways - rows * math.log(m) + (n - rows) * math.log1p(-1 / m))
    filled = float(chances @ (1 / rows))
    return (within + variance * filled + math.exp(n * math.log1p(-1 / m)) * empty) / 2
