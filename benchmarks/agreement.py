"""A peer's speed counts only if it finds the risks that we find."""

import math

import numpy as np

from benchmarks.errors import BenchmarkError
from benchmarks.workload import Risks, Workload

# Both sides fit the same data, but our risk is exact and a peer's is a mean of n_test squared
# errors. That mean has a relative variance of (kurtosis − 1) / n_test. Gaussian errors have
# kurtosis 3, and those of ReLU models have somewhat heavier tails.
KURTOSIS = 4
STANDARD_ERRORS = 5  # one run compares hundreds of cells
# A peer that stops at a tolerance, and measures its risks as we do, must come this close: roughly,
# or to the digits that `exact` gives. Its tolerance is the loosest power of ten that does.
ROUGHLY, CONVERGED = 1e-3, 1e-8


def check(
    peer: str, workload: Workload, ours: Risks, theirs: Risks, tolerance: float | None = None
) -> float:
    """Compare each cell's median over the same seeds, and return the largest relative gap."""
    tolerance = tolerance or STANDARD_ERRORS * math.sqrt((KURTOSIS - 1) / workload.n_test)
    expected, found = np.median(ours, axis=0), np.median(theirs, axis=0)
    gaps = np.abs(found / expected - 1)
    if wrong := np.count_nonzero(~(gaps <= tolerance)):  # NaN is wrong too
        worst = gaps.argmax()
        raise BenchmarkError(
            f"{peer} disagrees with risksweep by over {tolerance:.1e} in {wrong} of {len(gaps)} "
            f"cells. At {workload.cells[worst]} its median risk is {found[worst]:.10g}, "
            f"and ours is {expected[worst]:.10g}"
        )
    return float(gaps.max())
