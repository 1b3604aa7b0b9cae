"""Distances and angles between all pairs of rows.

A matrix product finds them fast, but leaves a close pair only half its digits. A kernel with a
cusp would then tell a repeated input from itself, so close pairs are measured again directly.
"""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor
from torch.linalg import vector_norm

from risksweep_workers.cost import blocks
from risksweep_workers.linalg import acos, matmul

Left = Annotated[Tensor, "seed a d"]
Right = Annotated[Tensor, "seed b d"]
Pairs = Annotated[Tensor, "seed a b"]

CLOSE = 1e-3  # a squared distance below this share of the squared length
FEW = 2  # up to this many coordinates, all differences cost less than the search for close pairs


def squared_distances(x: Left, y: Right) -> Pairs:
    if x.shape[-1] <= FEW:
        first, *others = (x[..., i, None] - y[:, None, :, i] for i in range(x.shape[-1]))
        first.square_()
        for other in others:
            first.addcmul_(other, other)
        return first
    length, other = (rows.square().sum(-1, keepdim=True) for rows in (x, y))
    left = torch.cat([-2 * x, length, torch.ones_like(length)], -1)
    squares = matmul(left, torch.cat([y, torch.ones_like(other), other], -1).mT)
    if not (squares.amin(-1, keepdim=True) < CLOSE * length).any():
        return squares
    return _again(squares, squares < CLOSE * length, x, y, lambda a, b: (a - b).square_().sum(-1))


def angles(u: Left, v: Right) -> tuple[Pairs, Pairs]:
    """The angles between unit vectors, and their cosines."""

    def angle(a: Tensor, b: Tensor) -> Tensor:
        return 2 * torch.atan2(vector_norm(a - b, dim=-1), vector_norm(a + b, dim=-1))

    cos = matmul(u, v.mT).clamp_(-1, 1)
    return _again(acos(cos), cos.abs() > 1 - CLOSE / 2, u, v, angle), cos


def _again(
    values: Pairs, close: Pairs, x: Left, y: Right, measure: Callable[[Tensor, Tensor], Tensor]
) -> Pairs:
    places = close.nonzero()
    for some in blocks(len(places), 2 * x.shape[-1]):
        seed, a, b = places[some].T
        values[seed, a, b] = measure(x[seed, a], y[seed, b])
    return values
