"""What the core reports about a job. The store's schema and the curves derive from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Part of every job's key. Raise it whenever a change alters results, so that stored rows rerun.
NUMERICS_VERSION = 1

# One flat array per column: NaN stands for null, and an enum column holds codes.
Columns = dict[str, NDArray[Any]]


def concatenate(pieces: Sequence[Columns]) -> Columns:
    """Join rows, with nulls where a piece lacks a column."""
    kinds = {name: values.dtype for piece in pieces for name, values in piece.items()}

    def filled(piece: Columns, name: str) -> NDArray[Any]:
        if name in piece:
            return piece[name]
        return np.full(len(piece["seed"]), None if kinds[name].hasobject else np.nan)

    return {name: np.concatenate([filled(piece, name) for piece in pieces]) for name in kinds}


class Status(IntEnum):
    ok = 0
    diverged = 1
    failed = 2


class Method(IntEnum):
    """How a number is known."""

    exact = 0
    sampled = 1
    upper_bound = 2
    unknown = 3


@dataclass(frozen=True)
class Column:
    kind: type[bool | float | int | str | IntEnum] = float
    metric: bool = False  # summarised over seeds in the curves
    decomposition: bool = False  # null unless the spec asks to `decompose`


COLUMNS = {
    "status": Column(Status),
    "message": Column(str),
    "train_risk": Column(metric=True),
    "risk": Column(metric=True),
    "risk_method": Column(Method),
    "risk_se": Column(metric=True),
    "bayes_risk": Column(metric=True),
    "bayes_se": Column(),
    "excess": Column(metric=True),
    "theory_excess": Column(metric=True),
    "gap": Column(metric=True),
    "target_distance": Column(metric=True),
    "target_distance_se": Column(),
    "train_error": Column(metric=True),
    "error": Column(metric=True),
    "error_se": Column(),
    "bayes_error": Column(metric=True),
    "squared_bias": Column(metric=True),
    "variance": Column(metric=True),
    "variance_se": Column(),
    "best_risk": Column(metric=True, decomposition=True),
    "best_method": Column(Method, decomposition=True),
    "best_se": Column(decomposition=True),
    "best_beaten": Column(bool, decomposition=True),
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
    "margin": Column(metric=True),
    "separable": Column(bool),
    "converged": Column(bool),
    "empty_share": Column(metric=True),
    "lam_chosen": Column(metric=True),
    "lr_chosen": Column(),
    "steps_chosen": Column(int, metric=True),
    "chosen_at_edge": Column(bool),
    "time": Column(),
    "samples_seen": Column(int),
    "gradient_method": Column(Method),
    "noise_mean": Column(metric=True),
    "noise_size": Column(metric=True),
    "noise_kurtosis": Column(metric=True),
}
