"""A torch training loop per job, with autograd."""

from collections.abc import Sequence

import numpy as np
import torch

from benchmarks.peers import draws
from benchmarks.peers.network import Network, build, loss, tensors
from benchmarks.workload import Cell, Risks, Workload


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    out = np.empty((len(seeds), len(cells)))
    for row, seed in zip(out, seeds, strict=True):
        x, y = tensors(draws.held_out_set(workload, seed))
        networks = [_train(workload, cell, seed) for cell in cells]
        with torch.no_grad():
            row[:] = [float(loss(network.predict(x), y)) for network in networks]
    return out


def _train(workload: Workload, cell: Cell, seed: int) -> Network:
    x, y = tensors(draws.training_set(workload, seed, cell.n))
    network = build(workload, cell.m, seed)
    weights = [w.requires_grad_() for w in network.weights]
    values = [w.detach() for w in weights]
    for rows in torch.from_numpy(draws.batch_rows(workload, seed, cell.n)):
        objective = loss(network.predict(x.index_select(0, rows)), y.index_select(0, rows))
        # At this size, `torch.optim.SGD` would cost far more than the update that it makes.
        for value, gradient in zip(values, torch.autograd.grad(objective, weights), strict=True):
            value.sub_(gradient, alpha=cell.lr)
    return network
