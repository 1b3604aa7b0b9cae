"""A `torch.func` ensemble: `vmap` over every (lr, seed) of one (n, m)."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import draws
from benchmarks.peers.network import loss, tensors
from benchmarks.workload import Array, Cell, Risks, Workload


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    out = np.empty((len(seeds), len(cells)))
    for n, m in {(cell.n, cell.m) for cell in cells}:
        some = [i for i, cell in enumerate(cells) if (cell.n, cell.m) == (n, m)]
        inner, outer = _train(workload, n, m, [cells[i].lr for i in some], seeds)
        for row, seed, inners, outers in zip(out, seeds, inner, outer, strict=True):
            test = tensors(draws.held_out_set(workload, seed))
            row[some] = [float(loss(*net, *test)) for net in zip(inners, outers, strict=True)]
    return out


def _train(
    workload: Workload, n: int, m: int, rates: list[float], seeds: Sequence[int]
) -> list[Tensor]:
    """Return the inner and outer weights, each with leading axes (seed, lr)."""
    x, y = (t.flatten(0, 1) for t in _stack(draws.training_set(workload, s, n) for s in seeds))
    batches = np.stack(
        [draws.batch_rows(workload, seed, n) + n * i for i, seed in enumerate(seeds)], axis=1
    )
    start = _stack(draws.initial_weights(workload, seed, m) for seed in seeds)
    inner, outer = (w.repeat_interleave(len(rates), 0).requires_grad_() for w in start)
    lr = torch.tensor(rates).repeat(len(seeds))

    losses, shape = torch.func.vmap(_stacked_loss), (len(lr), workload.batch)
    for batch in batches:
        rows = torch.from_numpy(batch.repeat(len(rates), axis=0).ravel())
        each = losses(inner, outer, x.index_select(0, rows).view(*shape, -1), y[rows].view(shape))
        # The networks are independent, so one backward pass gives each its own lr·gradient.
        # That is faster than vmap(grad(…)).
        d_inner, d_outer = torch.autograd.grad(each, (inner, outer), lr)
        with torch.no_grad():
            inner -= d_inner
            outer -= d_outer
    return [w.detach().unflatten(0, (len(seeds), -1)) for w in (inner, outer)]


def _stacked_loss(inner: Tensor, outer: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`loss` with its products transposed, which runs up to 1.6 times as fast under `vmap`."""
    return torch.nn.functional.mse_loss(outer @ (inner.T @ x.T).relu_(), y) / 2


def _stack(pairs: Iterable[tuple[Array, Array]]) -> list[Tensor]:
    return tensors(map(np.stack, zip(*pairs, strict=True)))
