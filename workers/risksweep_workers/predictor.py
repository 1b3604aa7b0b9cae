"""One job, fitted again so that its function can be used."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.cost import blocks
from risksweep_workers.fitting import fit
from risksweep_workers.trial import Trial
from risksweep_workers.tuning import choose

Array = NDArray[np.float64]


class Predictor:
    """A fitted function, on the CPU. `x` and `y` are the rows that it was trained on.

    Scores and labels have shape (rows,), or (rows, K) for K > 2 classes. A table's rows are
    given as the user has them, and `encode` turns them into numbers, which is how `x` holds them.
    """

    def __init__(self, cell: Cell, seed: int, encode: Callable[[Any], Array] | None = None) -> None:
        device, self._encode = torch.device("cpu"), encode
        with torch.inference_mode(), np.errstate(all="ignore"):
            cells = choose([cell], [seed], device).cells
            self._trial = Trial(cells, [seed], device)
            self._predict = self._trial.family.predictor(fit(self._trial, cells).theta)
        self.x, self.y = self._trial.x[0].numpy(), self._unscaled(_by_row(self._trial.y[0]))
        if split := self._trial.split:
            self.x = split.records.values[split.training[0]]

    @property
    def classes(self) -> tuple[str, ...]:
        """A table's classes, in the order of the scores. Of two, a positive score is the second."""
        return self._trial.split.records.classes if self._trial.split else ()

    def classify(self, x: ArrayLike) -> NDArray[np.str_]:
        """The name of each row's predicted class."""
        if not self.classes:
            raise ValueError("only the classes of a table have names; call the predictor itself")
        scores = self(x)
        places = scores.argmax(1) if scores.ndim > 1 else (scores >= 0).astype(np.int64)
        return np.asarray(np.take(self.classes, places))

    def __call__(self, x: ArrayLike) -> Array:
        """The score at each row of x. Its sign, or its largest column, is the class."""
        rows, trial = self._rows(x), self._trial
        width = max(trial.lifted.shape[-1], trial.model.units)
        with torch.inference_mode():
            scores = [self._predict(rows[:, some])[0, 0] for some in blocks(rows.shape[1], width)]
        return self._unscaled(_by_row(torch.cat(scores, dim=-1)))

    def bayes(self, x: ArrayLike) -> Array:
        """The Bayes predictor for the training loss."""
        if self._trial.loss.opaque:
            raise ValueError("the Bayes predictor under a loss of your own is unknown")
        return _by_row(self._trial.population.bayes(self._trial.loss, self._rows(x))[0])

    def _unscaled(self, scores: Array) -> Array:
        """In the table's own units, where its target was standardised."""
        if not (self._trial.split and (units := self._trial.split.label_units)):
            return scores
        return scores * float(units[1].item()) + float(units[0].item())

    def _rows(self, x: ArrayLike) -> Tensor:
        split = self._trial.split
        rows = np.array(self._encode(x) if self._encode else x, dtype=np.float64)
        d = split.records.values.shape[1] if split else self._trial.data.d
        if rows.ndim < 2:
            rows = rows.reshape(-1, 1) if d == 1 else rows.reshape(1, -1)
        if rows.ndim > 2 or rows.shape[1] != d or not len(rows):
            raise ValueError(f"x must have shape (rows, {d}), not {np.shape(x)}")
        return split.inputs(rows[None]) if split else torch.from_numpy(rows)[None]


def _by_row(scores: Tensor) -> Array:
    return (scores[0] if len(scores) == 1 else scores.T).numpy()
