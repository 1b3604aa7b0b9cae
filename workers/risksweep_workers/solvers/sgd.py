"""Stochastic gradient descent, on batch means."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK, Cost
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.settings import Count, OneOf, Refusal, Value
from risksweep_workers.solvers.descent import Descent, Minibatch, smaller_gram
from risksweep_workers.solvers.noise import gradient_noise, noise_cost
from risksweep_workers.solvers.sampling import SAMPLINGS, Sampling
from risksweep_workers.solvers.stacks import Stack
from risksweep_workers.streams import Purpose, stream
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class StochasticGradientDescent(Descent):
    """θ ← θ − lr·∇F(θ), with the loss averaged over a batch of rows."""

    batch: Count = 1
    sampling: Annotated[Sampling, OneOf(SAMPLINGS, "replacement")]
    gradient_noise: bool = False

    fuses = frozenset({"n", "lam", "lr", "steps"})

    def refusal(self, cell: Cell) -> Refusal | None:
        if self.gradient_noise and cell.data.finite:
            reason = "needs the population's gradient, which is unknown for a table; remove it"
            return Refusal("gradient_noise", reason)
        return super().refusal(cell)

    def impossibility(self, cell: Cell) -> Refusal | None:
        if self.batch > cell.n and not self.sampling.repeats_rows:
            return Refusal("batch", "sampling without replacement needs batch ≤ n")
        return None

    def derived(self, cell: Cell) -> dict[str, Value]:
        return {"steps": self.length(cell)}

    def length(self, cell: Cell) -> int:
        return self.sampling.length(cell.n, self.batch)

    def batch_size(self, cell: Cell) -> int:
        return self.batch

    def smoothness(self, design: Tensor) -> Tensor:
        """(1 − 1/b)·λ_max(AᵀA/n) + maxᵢ|aᵢ|² / b: the expected smoothness of a batch of b rows."""
        whole: Tensor = torch.linalg.eigvalsh(smaller_gram(design))[:, -1]
        return whole + (design.square().sum(-1).amax(-1) - whole) / self.batch

    def cost(self, cells: Sequence[Cell]) -> Cost:
        noise = noise_cost(cells, self.sampling, self.batch) if self.gradient_noise else Cost()
        return super().cost(cells) + noise

    def probe(self, trial: Trial, cells: Sequence[Cell], theta: Thetas) -> dict[str, PerJob]:
        if not self.gradient_noise:
            return {}
        return gradient_noise(trial, cells, theta, self.sampling, self.batch)

    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        seeds, held, width = lifted.shape
        # The order depends on the seed and n alone, so runs that share them see the same batches.
        sizes, which = np.unique([run.n for run in stack.runs[: stack.period]], return_inverse=True)
        shape = (stack.period, seeds, self.batch)
        steps = max(1, min(stack.runs[0].length, BLOCK // math.prod(shape)))
        orders = [
            self.sampling.rows(stream(seed, Purpose.BATCH_ORDER), n, steps * self.batch)
            for n in sizes.tolist()
            for seed in trial.seeds[stack.seeds]
        ]
        reordered = which.tolist() != list(range(len(sizes)))
        first_row = held * np.arange(seeds).repeat(self.batch).reshape(seeds, -1)
        all_lifted, all_y = lifted.view(-1, width), y.mT.reshape(seeds * held, -1)
        gathered = lifted.new_empty(*shape, width)
        flat = gathered.view(-1, width)
        while True:
            drawn = np.stack([next(order) for order in orders])
            drawn = drawn.reshape(len(sizes), seeds, steps, self.batch).transpose(2, 0, 1, 3)
            drawn = np.add(drawn[:, which] if reordered else drawn, first_row, order="C")
            index = torch.from_numpy(drawn).to(trial.device).view(steps, -1)
            # Selecting from a vector is several times faster than from rows of length 1.
            picked = all_y.squeeze(1).index_select(0, index.view(-1)).view(steps, *shape, -1)
            for rows, labels in zip(index, picked.mT, strict=True):
                torch.index_select(all_lifted, 0, rows, out=flat)
                yield gathered, labels
