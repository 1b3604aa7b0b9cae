"""A `torch.func` ensemble: `vmap` over every (lr, seed) of one (n, m)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import draws
from benchmarks.peers.network import Forward, build, loss, tensors
from benchmarks.workload import Cell, Risks, Workload


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    out = np.empty((len(seeds), len(cells)))
    for n, m in {(cell.n, cell.m) for cell in cells}:
        some = [i for i, cell in enumerate(cells) if (cell.n, cell.m) == (n, m)]
        forward, weights = _train(workload, n, m, [cells[i].lr for i in some], seeds)
        for row, seed, *own in zip(out, seeds, *weights, strict=True):
            x, y = tensors(draws.held_out_set(workload, seed))
            row[some] = [float(loss(forward(net, x), y)) for net in zip(*own, strict=True)]
    return out


def _train(
    workload: Workload, n: int, m: int, rates: list[float], seeds: Sequence[int]
) -> tuple[Forward, list[Tensor]]:
    """Each of the weights has leading axes (seed, lr)."""
    samples = (draws.training_set(workload, seed, n) for seed in seeds)
    x, y = tensors(map(np.concatenate, zip(*samples, strict=True)))
    batches = np.stack(
        [draws.batch_rows(workload, seed, n) + n * i for i, seed in enumerate(seeds)], axis=1
    )
    networks = [build(workload, m, seed) for seed in seeds]
    layers = zip(*(network.weights for network in networks), strict=True)
    values = [torch.stack(w).detach().repeat_interleave(len(rates), 0) for w in layers]
    weights = [value.detach().requires_grad_() for value in values]
    lr, forward = torch.tensor(rates).repeat(len(seeds)), networks[0].forward

    losses = torch.func.vmap(lambda weights, x, y: loss(forward(weights, x), y))
    shape = len(lr), workload.batch
    for batch in batches:
        rows = torch.from_numpy(batch.repeat(len(rates), axis=0).ravel())
        each = losses(weights, x.index_select(0, rows).view(*shape, -1), y[rows].view(shape))
        # The networks are independent, so one backward pass gives each its own lr·gradient.
        # That is faster than vmap(grad(…)).
        for value, step in zip(values, torch.autograd.grad(each, weights, lr), strict=True):
            value.sub_(step)
    return forward, [value.unflatten(0, (len(seeds), -1)) for value in values]
