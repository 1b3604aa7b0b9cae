"""risksweep's random streams in plain NumPy, so that a peer fits the very same jobs.

Arrays are filled row by row, so the draw for a smaller n or m is a prefix of that for a larger.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.workload import Array, Workload


class Purpose(IntEnum):
    INPUTS = 0
    NOISE = 1
    FEATURES = 2
    INITIAL_WEIGHTS = 4
    BATCH_ORDER = 5
    TEST = 6


class Sample(NamedTuple):
    x: Annotated[Array, "n d"]
    y: Annotated[Array, "n"]


def training_set(workload: Workload, seed: int, n: int) -> Sample:
    return _sample(workload, n, _stream(seed, Purpose.INPUTS), _stream(seed, Purpose.NOISE))


def held_out_set(workload: Workload, seed: int) -> Sample:
    stream = _stream(seed, Purpose.TEST)
    return _sample(workload, workload.n_test, stream, stream)


def feature_weights(workload: Workload, seed: int, m: int) -> Annotated[Array, "m d"]:
    """wⱼ ~ N(0, I/d)."""
    return _stream(seed, Purpose.FEATURES).normal(scale=workload.d**-0.5, size=(m, workload.d))


def initial_weights(
    workload: Workload, seed: int, m: int
) -> tuple[Annotated[Array, "d m"], Annotated[Array, "m"]]:
    """The inner and outer layers, uniform on ±1/√fan-in as in `torch.nn.Linear`."""
    stream = _stream(seed, Purpose.INITIAL_WEIGHTS)
    # The stream holds an intercept, then (a, bias, w) for each unit. We use a and w alone.
    units = stream.uniform(-1, 1, 1 + m * (2 + workload.d))[1:].reshape(m, -1)
    return units[:, 2:].T / workload.d**0.5, units[:, 0] / m**0.5


def batch_rows(workload: Workload, seed: int, n: int) -> Annotated[NDArray[np.int64], "step batch"]:
    """Each step's rows, drawn with replacement."""
    return _stream(seed, Purpose.BATCH_ORDER).integers(n, size=(workload.steps, workload.batch))


def _stream(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(purpose),)))


def _sample(
    workload: Workload, n: int, inputs: np.random.Generator, noise: np.random.Generator
) -> Sample:
    """y = link(⟨w,x⟩) + noise·ξ, with w = (1, …, 1)/√d."""
    x = inputs.standard_normal((n, workload.d))
    index = x @ np.full(workload.d, workload.d**-0.5)
    target = getattr(np, workload.link)(index) if workload.link else index
    return Sample(x, target + workload.noise * noise.standard_normal(n))
