"""Exact means of the estimation error, for m isotropic Gaussian features.

`signal` is the power of the part of the target that they reach, and `noise` that of the rest of y.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def least_norm(n: int, m: int, signal: float, noise: float) -> float:
    """½·noise·min(m, n) / (|m − n| − 1), plus ½·signal·(1 − n/m) if m > n."""
    unseen = signal * max(1 - n / m, 0)
    if abs(m - n) <= 1:
        return math.inf if noise else unseen / 2
    return (unseen + noise * min(m, n) / (abs(m - n) - 1)) / 2


def one_pass(
    rates: Iterator[float], steps: int, batch: int, m: int, signal: float, noise: float
) -> float:
    """½e after SGD from zero, where a step takes e to c·e + η²·m·noise / batch.

    Here c = 1 − 2η + η²(batch + m + 1) / batch, and e starts at `signal`.
    """
    error = signal
    for rate in map(float, islice(rates, steps)):
        spread = rate * rate / batch
        error = (1 - 2 * rate + spread * (batch + m + 1)) * error + spread * m * noise
    return error / 2
