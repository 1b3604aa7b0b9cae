"""What the torch peers share: a two-layer ReLU network in float32, and its loss."""

from collections.abc import Iterable

import torch
from torch import Tensor

from benchmarks.workload import Array


def loss(inner: Tensor, outer: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The mean of ½(y − f(x))². Bare tensors spare each step the overhead of `nn.Module`."""
    return torch.nn.functional.mse_loss((x @ inner).relu_() @ outer, y) / 2


def tensors(arrays: Iterable[Array]) -> list[Tensor]:
    return [torch.from_numpy(array).float().contiguous() for array in arrays]
