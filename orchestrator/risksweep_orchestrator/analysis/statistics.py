"""Summaries over seeds, in which a diverged job counts as +inf and a null is left out."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
QUANTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}


def summarise(values: Floats, group: NDArray[np.int64], groups: int) -> dict[str, Floats]:
    """Return each group's mean, standard error and quartiles, or NaN. `group` is sorted."""
    known = ~np.isnan(values)
    values = values[known]
    counts = np.bincount(group[known], minlength=groups)
    starts = np.cumsum(counts) - counts
    summary = {name: np.full(groups, np.nan) for name in ("mean", "se", *QUANTILES)}

    # Groups of one size form a matrix, which NumPy sorts and sums in one call.
    for count in np.unique(counts[counts > 0]).tolist():
        these = np.flatnonzero(counts == count)
        ordered = np.sort(values[starts[these, None] + np.arange(count)], axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            summary["mean"][these] = ordered.mean(axis=1)
            if count > 1:
                # Centring on a member makes the error of a constant exactly zero.
                spread = (ordered - ordered[:, count // 2, None]).std(axis=1, ddof=1)
                summary["se"][these] = spread / np.sqrt(count)
            for name, level in QUANTILES.items():
                summary[name][these] = _quantile(ordered, level)
    return summary


def _quantile(ordered: Floats, level: float) -> Floats:
    """NumPy's default quantile, except that it is +inf, not NaN, next to an infinite value."""
    place = level * (ordered.shape[1] - 1)
    low, high = ordered[:, int(np.floor(place))], ordered[:, int(np.ceil(place))]
    return np.where(low == high, low, low + (high - low) * (place % 1))
