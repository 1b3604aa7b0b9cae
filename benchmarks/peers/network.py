"""What the torch peers share: networks in float32, and their loss.

Bare tensors spare each step the overhead of `nn.Module`, where the user has not written one.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.peers import draws
from benchmarks.residual import Residual
from benchmarks.workload import Array, Workload

Forward = Callable[[Sequence[Tensor], Tensor], Tensor]


class Network(NamedTuple):
    weights: list[Tensor]
    predict: Callable[[Tensor], Tensor]  # with those weights
    forward: Forward  # with any weights, for `vmap`


def build(workload: Workload, m: int, seed: int) -> Network:
    if workload.model not in ("two_layer", "mlp"):
        return _module(workload, m, seed)
    weights = tensors(draws.initial_weights(workload, seed, m))
    if workload.model == "mlp":
        return Network(weights, partial(_deep, weights), _deep)
    inner, outer = weights[::2]  # it has no biases
    return Network([inner, outer], lambda x: (x @ inner).relu_() @ outer, _transposed)


def loss(scores: Tensor, y: Tensor) -> Tensor:
    """The mean of ½(y − f(x))²."""
    return torch.nn.functional.mse_loss(scores, y) / 2


def tensors(arrays: Iterable[Array]) -> list[Tensor]:
    return [torch.from_numpy(array).float().contiguous() for array in arrays]


def _transposed(weights: Sequence[Tensor], x: Tensor) -> Tensor:
    """Two layers with their products transposed, which is up to 1.6 times as fast under `vmap`."""
    inner, outer = weights
    return outer @ (inner.T @ x.T).relu_()


def _deep(weights: Sequence[Tensor], x: Tensor) -> Tensor:
    *hidden, outer, intercept = weights
    for layer, bias in zip(hidden[::2], hidden[1::2], strict=True):
        x = torch.addmm(bias, x, layer).relu_()
    return x @ outer + intercept


def _module(workload: Workload, m: int, seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(draws.stream(seed, draws.Purpose.INITIAL_WEIGHTS).integers(2**32))
        module = Residual(workload.d, m)
    named = dict(module.named_parameters())

    def forward(weights: Sequence[Tensor], x: Tensor) -> Tensor:
        given = dict(zip(named, weights, strict=True))
        scores: Tensor = torch.func.functional_call(module, given, x, tie_weights=False)
        return scores

    return Network(list(named.values()), module, forward)
