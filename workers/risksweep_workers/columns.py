"""What the core reports about a job. The store's schema and the curves derive from this."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

# Part of every job's key. Raise it whenever a change alters results, so that stored rows rerun.
NUMERICS_VERSION = 1

# One flat array per column: NaN stands for null, and an enum column holds codes.
Columns = dict[str, NDArray[Any]]


class Status(IntEnum):
    ok = 0
    diverged = 1
    failed = 2


class Method(IntEnum):
    """How a number is known."""

    exact = 0
    sampled = 1
    upper_bound = 2


@dataclass(frozen=True)
class Column:
    kind: type[float | int | str | IntEnum] = float
    metric: bool = False  # summarised over seeds in the curves
    decomposition: bool = False  # null unless the spec asks to `decompose`


COLUMNS = {
    "status": Column(Status),
    "message": Column(str),
    "train_risk": Column(metric=True),
    "risk": Column(metric=True),
    "risk_method": Column(Method),
    "risk_se": Column(),
    "bayes_risk": Column(metric=True),
    "excess": Column(metric=True),
    "gap": Column(metric=True),
    "best_risk": Column(metric=True, decomposition=True),
    "best_method": Column(Method, decomposition=True),
    "best_se": Column(decomposition=True),
    "approximation": Column(metric=True, decomposition=True),
    "estimation": Column(metric=True, decomposition=True),
    "estimation_se": Column(decomposition=True),
    "algorithmic": Column(metric=True, decomposition=True),
    "statistical": Column(metric=True, decomposition=True),
    "optimisation": Column(metric=True, decomposition=True),
    "erm_risk": Column(metric=True, decomposition=True),
    "erm_method": Column(Method, decomposition=True),
    "erm_se": Column(decomposition=True),
    "norm": Column(metric=True),
    "rank": Column(int),
    "lr_chosen": Column(),
    "time": Column(),
    "samples_seen": Column(int),
}
