"""Tests and intervals over seeds. Seeds are the last axis, and NaN is a seed with no result."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

LEVEL = 0.05
# Smaller relative differences can come from a solver's tolerance, however well they repeat.
TIE = 1e-6
# How far beyond a curve's other values, in log risk, its zeros and infinities are placed.
BEYOND = np.log(1e6)


def critical(freedom: Integers, level: float = LEVEL) -> Floats:
    """The two-sided critical value of Student's t, or NaN with no degrees of freedom."""
    from scipy.special import stdtrit

    present = np.flatnonzero(np.bincount(np.maximum(freedom, 0).ravel(), minlength=1))
    table = np.full(present.max(initial=0) + 1, np.nan)
    table[present[present > 0]] = -stdtrit(present[present > 0], level / 2)
    return np.asarray(table[np.maximum(freedom, 0)])


def seed_counts(values: Floats) -> Integers:
    missing = np.isnan(values)
    full = np.full(values.shape[:-1], values.shape[-1])
    return full - missing.sum(axis=-1) if missing.any() else full


def mean(values: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        found = np.asarray(np.einsum("...s->...", values) / values.shape[-1])
        if (partial := np.isnan(found)).any():
            some = values[partial]
            found[partial] = np.nansum(some, axis=-1) / seed_counts(some)
    return found


def mean_interval(values: Floats, level: float = LEVEL) -> tuple[Floats, Floats]:
    """The mean, and the half-width of its t interval: NaN with one seed or an infinite value."""
    centre, known = mean(values), ~np.isnan(values)
    seeds = known.sum(axis=-1)
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        squares = (np.where(known, values - centre[..., None], 0) ** 2).sum(axis=-1)
        return centre, critical(seeds - 1, level) * np.sqrt(squares / (seeds * (seeds - 1)))


def signs(differences: Floats, level: float) -> Integers:
    """The sign of the mean of paired, unit-free differences, or 0 where it is not significant."""
    centre, half = mean_interval(differences, level)
    margin = np.maximum(half, TIE)
    return (centre > margin).astype(np.int64) - (centre < -margin)


def order_statistic(ordered: Floats, rank: Integers) -> Floats:
    return np.take_along_axis(ordered, np.maximum(rank, 0)[..., None], axis=-1)[..., 0]


def median(values: Floats) -> Floats:
    ordered, seeds = np.sort(values, axis=-1), seed_counts(values)
    return order_statistic(ordered, (seeds - 1) // 2) / 2 + order_statistic(ordered, seeds // 2) / 2


def median_interval(values: Floats) -> tuple[Floats, Floats]:
    """Order statistics that hold the median with 95% chance. Under 6 seeds, the whole range."""
    from scipy.special import bdtr

    ordered, seeds = np.sort(values, axis=-1), seed_counts(values)
    rank = np.zeros_like(seeds)
    for size in np.unique(seeds).tolist():
        rank[seeds == size] = max((bdtr(np.arange(size), size, 0.5) <= LEVEL / 2).sum() - 1, 0)
    low, high = order_statistic(ordered, rank), order_statistic(ordered, seeds - 1 - rank)
    return np.where(seeds > 1, low, np.nan), np.where(seeds > 1, high, np.nan)


def logs(values: Floats) -> Floats:
    """Logarithms of [curve, point, seed], kept finite without changing the order on a curve.

    A diverged run then counts as far worse than any other, and a zero as far better.
    """
    with np.errstate(divide="ignore"):
        found = np.log(np.maximum(values, 0))
    if not np.isinf(found).any():
        return found
    usable = np.isfinite(found)
    low = found.min(axis=(1, 2), where=usable, initial=np.inf, keepdims=True)
    high = found.max(axis=(1, 2), where=usable, initial=-np.inf, keepdims=True)
    low, high = np.nan_to_num(low, posinf=0), np.nan_to_num(high, neginf=0)
    return np.asarray(np.clip(found, low - BEYOND, high + BEYOND))


def pairwise_signs(values: Floats, level: float) -> NDArray[np.int8]:
    """`signs` of point j minus point i, as [curve, i, j], with no array over pairs and seeds."""
    known = ~np.isnan(values)
    centre = np.nan_to_num(mean(values))
    z = np.where(known, values - centre[..., None], 0)
    difference = centre[:, None, :] - centre[:, :, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        if known.all():
            seeds, own = np.array([z.shape[2]]), np.einsum("cps,cps->cp", z, z)
            squares = own[:, None, :] + own[:, :, None]
        else:  # each pair has its own set of common seeds
            present = known.astype(np.float64)
            seeds = np.rint(present @ present.mT).astype(np.int64)
            sums, own = present @ z.mT, present @ (z * z).mT
            shift = (sums - sums.mT) / seeds
            squares, difference = own + own.mT - seeds * shift**2, difference + shift
        error = np.sqrt(np.maximum(squares - 2 * (z @ z.mT), 0) / (seeds * (seeds - 1)))
    margin = np.maximum(critical(seeds - 1, level) * error, TIE)
    return np.asarray((difference > margin).astype(np.int8) - (difference < -margin))
