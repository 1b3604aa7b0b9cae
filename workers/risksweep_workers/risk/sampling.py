"""Means over the test set, which each seed takes in blocks and never holds whole."""

from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Sample
from risksweep_workers.models.base import PerJob
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial


def held_out(trial: Trial, n_test: int, jobs: int) -> Iterator[Sample]:
    """Yield test inputs and their truth, in blocks sized for this many predictors.

    A table's labels stand in for the truth.
    """
    streams = Streams(trial.seeds, Purpose.TEST, trial.device)
    per_job = max(trial.model.units, trial.data.outputs)
    width = max(jobs * per_job, trial.lifted.shape[-1] // 2, trial.data.d)
    for rows in blocks(n_test, len(trial.seeds) * width):
        if trial.split:
            yield trial.split.rows(trial.split.test[:, rows])
        else:
            yield trial.tested.draw(streams, rows.stop - rows.start)


def new_mean(trial: Trial) -> Mean:
    """An empty mean over the trial's test rows."""
    if trial.split and trial.split.test_groups is not None:
        return GroupedMean(torch.from_numpy(trial.split.test_groups).to(trial.device))
    return Mean()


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


class GroupedMean(Mean):
    """A mean over rows that are independent only between groups. Group 0 does not count.

    For G groups with sums Sᵢ over cᵢ rows, se² = G/(G − 1) · Σ(Sᵢ − cᵢ·mean)² / (Σcᵢ)².
    """

    def __init__(self, groups: Annotated[Tensor, "seed rows"]) -> None:
        super().__init__()
        self.groups, self.slots = groups[:, None], 1 + int(groups.max())
        ones = torch.ones_like(self.groups, dtype=torch.float64)
        sizes = ones.new_zeros(len(groups), 1, self.slots).scatter_add_(-1, self.groups, ones)
        self.sizes = sizes[..., 1:]

    def add(self, values: Annotated[Tensor, "seed job rows"]) -> None:
        if not self.count:
            self.sums = values.new_zeros(*values.shape[:2], self.slots)
        groups = self.groups[..., self.count : self.count + values.shape[-1]]
        self.sums.scatter_add_(-1, groups.expand_as(values), values)
        self.count += values.shape[-1]

    @property
    def value(self) -> PerJob:
        return self.sums[..., 1:].sum(-1) / self.sizes.sum(-1)

    @property
    def se(self) -> PerJob:
        deviations = self.sums[..., 1:] - self.sizes * self.value[..., None]
        unit, count = deviations.abs().amax(-1), (self.sizes > 0).sum(-1).double()
        squares = (deviations / unit.where(unit > 0, 1)[..., None]).square_().sum(-1)
        return unit * (squares * count / (count - 1)).sqrt() / self.sizes.sum(-1)
