"""A torch training loop per job, with autograd."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import draws
from benchmarks.peers.network import loss, tensors
from benchmarks.workload import Cell, Risks, Workload


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    out = np.empty((len(seeds), len(cells)))
    for row, seed in zip(out, seeds, strict=True):
        test = tensors(draws.held_out_set(workload, seed))
        row[:] = [float(loss(*_train(workload, cell, seed), *test)) for cell in cells]
    return out


def _train(workload: Workload, cell: Cell, seed: int) -> list[Tensor]:
    x, y = tensors(draws.training_set(workload, seed, cell.n))
    weights = [w.requires_grad_() for w in tensors(draws.initial_weights(workload, seed, cell.m))]
    values = [w.detach() for w in weights]
    inner, outer = weights
    for rows in torch.from_numpy(draws.batch_rows(workload, seed, cell.n)):
        objective = loss(inner, outer, x.index_select(0, rows), y.index_select(0, rows))
        # At this size, `torch.optim.SGD` would cost far more than the update that it makes.
        for value, gradient in zip(values, torch.autograd.grad(objective, weights), strict=True):
            value.sub_(gradient, alpha=cell.lr)
    return values
