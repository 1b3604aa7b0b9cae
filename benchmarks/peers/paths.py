"""What the peers share that take one seed at a time, with every m and lam for each n."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from sklearn import config_context

from benchmarks.workload import Array, Cell, Risks, Workload


class Axes(NamedTuple):
    """Each rises."""

    n: list[int]
    m: list[int]
    lam: list[float]


def each_seed(
    one: Callable[[Workload, Axes, int], Annotated[Array, "n m lam"]],
    workload: Workload,
    cells: Sequence[Cell],
    seeds: Sequence[int],
) -> Risks:
    """The result of `one` may leave out any axis of one value."""
    columns = list(zip(*cells, strict=True))[: len(Axes._fields)]
    values, places = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    axes, shape = Axes(*(v.tolist() for v in values)), [len(v) for v in values]
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return np.array([one(workload, axes, seed).reshape(shape)[places] for seed in seeds])
