"""A cube cut into k^d equal cells, which are numbered and never listed."""

from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.linalg import matmul


def cells_per_axis(m: int, d: int) -> int:
    """The largest k with k^d ≤ m. A float root alone is not enough: 1000^⅓ is 9.999…."""
    if d >= m.bit_length():
        return 1
    k: int = round(m ** (1 / d))
    return k if k**d <= m else k - 1


class Grid:
    """Along each axis a cell holds its lower end, and only the last one its upper end too."""

    def __init__(self, bounds: tuple[float, float], m: int, d: int, device: torch.device) -> None:
        self.d, self.k, self.device = d, cells_per_axis(m, d), device
        self.m: int = self.k**d
        self.low, self.span = bounds[0], bounds[1] - bounds[0]
        self.side = self.span / self.k
        self.strides: Tensor = self.k ** torch.arange(d, device=device)

    def keys(self, x: Annotated[Tensor, "... d"]) -> Annotated[Tensor, "..."]:
        """The number of each x's cell. It is below 2⁵³, so the float sum is exact."""
        steps = (x - self.low).mul_(self.k / self.span).floor_().clamp_(0, self.k - 1)
        return matmul(steps, self.strides.double()).long()

    def steps(self, keys: Annotated[Tensor, "..."]) -> Annotated[Tensor, "... d"]:
        """Each cell's place along each axis, from 0 to k − 1."""
        # Floats divide faster than integers, and as exactly at these sizes.
        above = (keys[..., None].double() / self.strides).floor_()
        return above - (above / self.k).floor_().mul_(self.k)

    def corners(self, keys: Annotated[Tensor, "..."]) -> Annotated[Tensor, "... d"]:
        """Each cell's lower corner."""
        return self.steps(keys).mul_(self.side).add_(self.low)
