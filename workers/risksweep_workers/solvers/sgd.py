"""Stochastic gradient descent, on batch means."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK
from risksweep_workers.settings import Count, OneOf, Refusal, Value
from risksweep_workers.solvers.descent import Descent, Minibatch, Stack, length_of, smaller_gram
from risksweep_workers.solvers.sampling import SAMPLINGS, Sampling
from risksweep_workers.streams import Purpose, stream
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class StochasticGradientDescent(Descent):
    batch: Count = 1
    sampling: Annotated[Sampling, OneOf(SAMPLINGS, "replacement")]

    fuses = frozenset({"n", "lam", "lr", "steps"})

    def impossibility(self, cell: "Cell") -> Refusal | None:
        if self.batch > cell.n and not self.sampling.repeats_rows:
            return Refusal("batch", "sampling without replacement needs batch ≤ n")
        return None

    def derived(self, cell: "Cell") -> dict[str, Value]:
        return {"steps": self.length(cell)}

    def length(self, cell: "Cell") -> int:
        return self.sampling.length(cell.n, self.batch)

    def batch_size(self, cell: "Cell") -> int:
        return self.batch

    def smoothness(self, design: Tensor) -> Tensor:
        """(1 − 1/b)·λ_max(AᵀA/n) + maxᵢ|aᵢ|² / b: the expected smoothness of a batch of b rows."""
        whole: Tensor = torch.linalg.eigvalsh(smaller_gram(design))[:, -1]
        return whole + (design.square().sum(-1).amax(-1) - whole) / self.batch

    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        seeds, held, width = lifted.shape
        shape = (len(stack.cells), seeds, self.batch)
        steps = max(1, min(length_of(stack.cells[0]), BLOCK // math.prod(shape)))

        # The order depends on the seed and n alone, so runs that share them see the same batches.
        sizes, which = np.unique([cell.n for cell in stack.cells], return_inverse=True)
        orders = [
            self.sampling.rows(stream(seed, Purpose.BATCH_ORDER), n, steps * self.batch)
            for n in sizes.tolist()
            for seed in trial.seeds[stack.seeds]
        ]
        first_row = held * np.arange(seeds)[:, None]
        all_lifted, all_y = lifted.view(-1, width), y.mT.reshape(seeds * held, -1)
        gathered = lifted.new_empty(*shape, width)
        flat = gathered.view(-1, width)
        while True:
            drawn = np.stack([next(order) for order in orders])
            drawn = drawn.reshape(len(sizes), seeds, steps, self.batch).transpose(2, 0, 1, 3)
            index = torch.from_numpy((drawn + first_row).take(which, axis=1)).to(trial.device)
            for rows, labels in zip(index.flatten(1), all_y[index].mT, strict=True):
                torch.index_select(all_lifted, 0, rows, out=flat)
                yield gathered, labels
