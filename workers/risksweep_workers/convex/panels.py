"""Products of a design with a few vectors, again and again.

BLAS repacks a large matrix for each product, which takes longer than a thin product itself. It
multiplies small ones where they lie, so a design that is cut into panels is several times faster.
"""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.convex.stacks import Design, Weights
from risksweep_workers.linalg import matmul

Cut = Annotated[Tensor, "job panel vector row"]

SMALL = 900_000  # multiplications in one product
FEWEST_ROWS = 32


class Panels(NamedTuple):
    """The last panel ends in rows of zeros."""

    z: Annotated[Tensor, "job panel row p"]
    transposed: Annotated[Tensor, "job panel p row"]

    @classmethod
    def of(cls, z: Design, vectors: int) -> Panels:
        jobs, n, p = z.shape
        most = SMALL // (vectors * p)
        count = -(-n // most) if z.is_cpu and vectors > 1 and most >= FEWEST_ROWS else 1
        panels = (pad(z, (0, 0, 0, -n % count)) if n % count else z).reshape(jobs, count, -1, p)
        return cls(panels, panels.mT.contiguous() if count > 1 else panels.mT)

    def cut(self, values: Annotated[Tensor, "job vector n"]) -> Cut:
        _, count, rows, _ = self.z.shape
        padded = pad(values.to(self.z.dtype), (0, count * rows - values.shape[-1]))
        return torch.unflatten(padded, -1, (count, rows)).transpose(1, 2).contiguous()

    def scores(self, u: Weights) -> Cut:
        return matmul(u[:, None], self.transposed)

    def sums(self, values: Cut) -> Weights:
        """Σᵢ valuesᵢ·zᵢ."""
        return matmul(values, self.z).sum(1)


def joined(values: Cut, n: int) -> Annotated[Tensor, "job vector n"]:
    return values.transpose(1, 2).flatten(2)[..., :n]
