"""Means over the test set, which each seed draws in blocks and never holds whole."""

from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Rows
from risksweep_workers.models.base import PerJob
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial


def held_out_inputs(trial: Trial, n_test: int, jobs: int) -> Iterator[Rows]:
    """Yield the test inputs, in blocks sized for this many predictors."""
    streams = Streams(trial.seeds, Purpose.TEST, trial.device)
    per_job = max(trial.model.units, trial.data.outputs)
    width = max(jobs * per_job, trial.lifted.shape[-1] // 2, trial.data.d)
    for rows in blocks(n_test, len(trial.seeds) * width):
        yield trial.population.inputs(streams, rows.stop - rows.start)


class Mean:
    """A running mean along the last axis, with its standard error."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, values: Annotated[Tensor, "seed job rows"]) -> None:
        """Take in a block, which is overwritten."""
        if not self.count:
            # Values are summed in units of the first block's, or their squares could overflow.
            largest = values.abs().amax(-1)
            self.unit = torch.where((largest > 0) & largest.isfinite(), largest, 1)
            self.total, self.squares = torch.zeros_like(largest), torch.zeros_like(largest)
        self.count += values.shape[-1]
        self.total += values.sum(-1)
        self.squares += values.div_(self.unit[..., None]).square_().sum(-1)

    @property
    def value(self) -> PerJob:
        return self.total / self.count

    @property
    def se(self) -> PerJob:
        variance = self.squares / self.count - (self.value / self.unit).square()
        return self.unit * (variance.clamp(min=0) / (self.count - 1)).sqrt()
