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
    return _sample(workload, n, stream(seed, Purpose.INPUTS), stream(seed, Purpose.NOISE))


def held_out_set(workload: Workload, seed: int) -> Sample:
    both = stream(seed, Purpose.TEST)
    return _sample(workload, workload.n_test, both, both)


def held_out_targets(workload: Workload, seed: int) -> Sample:
    """The test inputs on which risksweep samples a risk, with their noiseless labels."""
    return _targets(workload, workload.n_test, stream(seed, Purpose.TEST))


def square_risk(workload: Workload, errors: Annotated[Array, "... n"]) -> Annotated[Array, "..."]:
    """The risk of predictors with these errors at `held_out_targets`."""
    risk: Array = (np.vecdot(errors, errors) / workload.n_test + workload.noise**2) / 2
    return risk


def linear_risk(workload: Workload, theta: Annotated[Array, "... d"]) -> Annotated[Array, "..."]:
    """The exact risk of ⟨θ,x⟩, for a linear target."""
    errors = (theta - direction(workload)) * _sd(workload)
    risk: Array = (np.vecdot(errors, errors) + workload.noise**2) / 2
    return risk


def direction(workload: Workload) -> Annotated[Array, "d"]:
    """The unit vector w, whose entries are equal or fall as 1/j."""
    w = np.arange(1.0, workload.d + 1) ** (-1 if workload.weights == "decaying" else 0)
    return w / np.sqrt(w @ w)


def feature_weights(workload: Workload, seed: int, m: int) -> Annotated[Array, "m d"]:
    """wⱼ ~ N(0, I/d)."""
    return stream(seed, Purpose.FEATURES).normal(scale=workload.d**-0.5, size=(m, workload.d))


def initial_weights(workload: Workload, seed: int, m: int) -> list[Array]:
    """Each layer's weights (from, to) and biases, uniform on ±1/√fan-in as in `torch.nn.Linear`."""
    random, d = stream(seed, Purpose.INITIAL_WEIGHTS), workload.d
    # The stream holds an intercept, then (a, bias, w) for each unit, then the hidden layers.
    intercept, units = random.uniform(-1, 1, 1), random.uniform(-1, 1, (m, 2 + d))
    hidden = random.uniform(-1, 1, (workload.depth - 1, 1 + m, m)) / m**0.5
    between = [part for layer in hidden for part in (layer[1:], layer[0])]
    inner, outer = units[:, 1:].T / d**0.5, units[:, 0] / m**0.5
    return [inner[1:], inner[0], *between, outer, intercept / m**0.5]


def batch_rows(workload: Workload, seed: int, n: int) -> Annotated[NDArray[np.int64], "step batch"]:
    """Each step's rows, drawn with replacement."""
    return stream(seed, Purpose.BATCH_ORDER).integers(n, size=(workload.steps, workload.batch))


def stream(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(purpose),)))


def _sample(
    workload: Workload, n: int, inputs: np.random.Generator, noise: np.random.Generator
) -> Sample:
    """y = target + noise·ξ."""
    x, target = _targets(workload, n, inputs)
    return Sample(x, target + workload.noise * noise.standard_normal(n))


def _targets(workload: Workload, n: int, inputs: np.random.Generator) -> Sample:
    """link(⟨w,x⟩). On the cube, ⟨w,x⟩ is standardised first."""
    w = direction(workload)
    if workload.inputs == "uniform":
        x = inputs.random((n, workload.d))
        index = (x @ w - w.sum() / 2) * 12**0.5
    else:
        x = inputs.standard_normal((n, workload.d))
        if workload.spectrum:
            x *= _sd(workload)
        index = x @ w
    return Sample(x, getattr(np, workload.link)(index) if workload.link else index)


def _sd(workload: Workload) -> Annotated[Array, "d"]:
    return np.arange(1.0, workload.d + 1) ** (-workload.spectrum / 2)
