"""The training rows nearest to a point, in order. Of two equally near, the earlier comes first.

A k-d tree or a matrix product proposes rows. Where rounding could have changed their order, plain
sums of squared differences decide it, so the answer never depends on the method or on the count.
"""

import math
from typing import Annotated

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.cost import ELEMENT, FLOP, blocks
from risksweep_workers.linalg import EPS, matmul

Points = Annotated[Tensor, "row d"]
Ranked = Annotated[Tensor, "row rank"]

FEWEST_QUERIES = 128  # in one product, which is otherwise bound by reading the training rows


def tree_seconds(n: int, d: int, count: int) -> float:
    """The cost of one query. A tree prunes less and less as d grows."""
    visited = min(n, 2 * math.sqrt(count) * (n**0.08) ** min(d, 20))
    return 1e-6 + 1.3e-7 * count + visited * (32 + d) * ELEMENT


def product_seconds(n: int, d: int, count: int) -> float:
    return 1.5e-6 + n * (d * FLOP + 2 * ELEMENT) + 3e-8 * math.sqrt(n * count) + 8e-8 * count


class Index:
    """One seed's training inputs, made ready for queries of `count` neighbours."""

    def __init__(self, x: Points, count: int) -> None:
        self.x, self.count, self.centre, (self.n, self.d) = x, count, x.mean(0), x.shape
        # Within the unit ball, rounding errors have one scale and float32 cannot overflow.
        centred = x - self.centre
        radius = torch.linalg.vector_norm(centred, dim=1).max()
        self.radius = radius.where(radius > 0, 1)
        self.unit, self.tree = centred.div_(self.radius), None
        self.factors: dict[torch.dtype, Tensor] = {}
        self.group = max(math.isqrt(self.n // (count + 1)), 1)
        sizes = self.n, self.d, count
        if x.is_cpu and tree_seconds(*sizes) < product_seconds(*sizes):
            from scipy.spatial import KDTree

            self.tree = KDTree(self.unit.numpy(), leafsize=16, balanced_tree=False)

    def nearest(self, queries: Points) -> Ranked:
        # float32 halves the cost of a product, but leaves more ranks to be checked.
        if not self.tree and self.n >= 200 * self.count:
            return self._among(queries, self.count + 2, torch.float32)
        return self._among(queries, self.count + 1, torch.float64)

    def _among(self, queries: Points, reach: int, dtype: torch.dtype) -> Ranked:
        """Choose among `reach` proposals, or among more where those end in a near tie."""
        count, reach = self.count, min(reach, self.n)
        found = torch.empty(len(queries), count, dtype=torch.long, device=queries.device)
        for some in blocks(len(queries), 2 * reach + self.d // 4):
            these = queries[some]
            unit = (these - self.centre).div_(self.radius)
            distances, rows = self._propose(unit.to(dtype), reach)
            found[some] = rows[:, :count]
            # Each of two distances is off by at most (d + 8)·ε/2·(|q| + 1)², as is its plain sum.
            # `_lowest` adds the second term.
            size = (torch.linalg.vector_norm(unit, dim=1) + 1).square_()
            rounding = 2 * ((self.d + 8) * torch.finfo(dtype).eps + 4 * self.n * EPS) * size
            unclear = ~(distances[:, : count + 1].diff(dim=1) > rounding[:, None]).all(1)
            if not unclear.any():
                continue
            short = ~(distances[:, -1] - distances[:, count - 1] > rounding) & (reach < self.n)
            unclear &= ~short
            found[some][unclear] = self._in_order(these[unclear], rows[unclear])[:, :count]
            found[some][short] = self._among(these[short], 4 * reach, torch.float64)
        return found

    def _propose(self, unit: Points, reach: int) -> tuple[Ranked, Ranked]:
        """The nearest rows up to rounding, with their squared distances."""
        if self.tree:
            found = self.tree.query(unit.numpy(), reach)
            distances, rows = (torch.from_numpy(part).view(-1, reach) for part in found)
            return distances.square_(), rows
        lengths, factor = unit.square().sum(1, keepdim=True), self._factor(unit.dtype)
        queries = pad(torch.cat([unit, lengths], 1), (0, 1), value=1)
        step = max(blocks(len(queries), self.n)[0].stop, min(FEWEST_QUERIES, 2 * self.d))
        product, parts = queries.new_empty(step, len(factor)), []
        for part in queries.split(step):
            parts.append(self._least(matmul(part, factor.T, out=product[: len(part)]), reach))
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def _factor(self, dtype: torch.dtype) -> Tensor:
        """Rows (−2x, 1, |x|²), whose product with (q, |q|², 1) is |q − x|²."""
        if dtype not in self.factors:
            rows = self.x.new_zeros(self.n + -self.n % self.group, self.d + 2, dtype=dtype)
            rows[: self.n, :-2].copy_(self.unit).mul_(-2)
            rows[: self.n, -2] = 1
            rows[: self.n, -1] = torch.linalg.vector_norm(self.unit, dim=1).square_()
            rows[self.n :, -1] = torch.finfo(dtype).max  # these only make the groups equal
            self.factors[dtype] = rows
        return self.factors[dtype]

    def _least(self, values: Annotated[Tensor, "row n"], reach: int) -> tuple[Ranked, Ranked]:
        """The least values lie in the groups with the least minima, which are quick to find."""
        groups = values.shape[1] // self.group
        if 2 * reach > groups:
            return _lowest(values, reach)
        minima = values.view(-1, self.group, groups).amin(1)
        _, chosen = _lowest(minima, reach)
        offsets = groups * torch.arange(self.group, device=values.device)
        rows = (chosen[:, None] + offsets[:, None]).flatten(1)
        least, places = _lowest(values.gather(1, rows), reach)
        return least, rows.gather(1, places)

    def _in_order(self, queries: Points, rows: Ranked) -> Ranked:
        rows = rows.sort(1).values
        distances = queries.new_empty(rows.shape)
        for some in blocks(len(rows), rows.shape[1] * self.d):
            distances[some] = self.x[rows[some]].sub_(queries[some, None]).square_().sum(-1)
        return rows.gather(1, distances.argsort(dim=1, stable=True))


def _lowest(values: Annotated[Tensor, "row n"], count: int) -> tuple[Ranked, Ranked]:
    """Each row's least values and their places, in rising order but for any below zero."""
    if not values.is_cpu:
        least, places = values.topk(count, largest=False)
        return least, places
    # NumPy orders bare integers several times faster than anything orders places. So each value's
    # last bits give way to its place, which moves it by under 2nε of itself.
    columns = torch.arange(values.shape[1], device=values.device)
    mask = (1 << len(columns).bit_length()) - 1
    bits = values.to(torch.float64, copy=True).view(torch.long)
    keys = bits.bitwise_and_(~mask).bitwise_or_(columns).numpy()
    keys.partition(count - 1)
    places = torch.from_numpy(np.sort(keys[:, :count]) & mask)
    return values.gather(1, places), places
