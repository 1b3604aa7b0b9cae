"""The best piecewise constant: in each cell, the constant of least conditional risk.

It is found only in the cells that are asked for, on one fixed set of scrambled Sobol points. Any
constants are in the class, so the risk is an upper bound. With N independent points it would be
high by about 1/N of the approximation error, and Sobol points do better.
"""

import math
from typing import Annotated, NamedTuple

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from risksweep_workers.cost import BLOCK, CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Population, Rows
from risksweep_workers.losses import Loss, Score, Scores
from risksweep_workers.models.base import Shape
from risksweep_workers.models.local.constants import derivatives_at, minimise, needs_order
from risksweep_workers.models.local.grid import Grid, cells_per_axis
from risksweep_workers.streams import Purpose, stream

Points = Annotated[Tensor, "node d"]
Cells = Annotated[Tensor, "cell"]


class Nodes(NamedTuple):
    x: Annotated[Tensor, "cell node d"]
    weights: Annotated[Tensor, "cell node"]  # each cell's add up to 1


FEWEST_NODES, MOST_NODES, ALL_NODES = 256, 4096, 2**17
MOST_REMEMBERED = 2**20  # cells
TYPICAL_TEST_SET = 10_000
# The nodes can miss a sliver of another class, where a certain score would have no finite loss.
DOUBT = 1e-6


def node_count(m: int, d: int, sphere: bool) -> int:
    """A power of two. Few cells get more nodes, since their errors do not average out.

    So does a sphere that is cut finer than into orthants, whose weights grow uneven with d.
    """
    uneven = sphere and cells_per_axis(m, d) > 2
    fewest = FEWEST_NODES << uneven * min(max(d - 2, 0) // 2, 3)
    return min(max(ALL_NODES >> m.bit_length(), fewest), MOST_NODES)


def best_cells_cost(m: int, shape: Shape, score: Score, sphere: bool) -> Cost:
    nodes, asked = node_count(m, shape.d, sphere), shape.n + TYPICAL_TEST_SET
    # On a fine grid, few of the sphere's cells are alike.
    coordinate = 60 if sphere and cells_per_axis(m, shape.d) > 4 else 5
    node = (coordinate * shape.d + (10 if score.quadratic else 100)) * ELEMENT
    seconds = min(m, asked) * nodes * node
    scratch = 8 * (12 * max(BLOCK, nodes * shape.d) + 8 * shape.n + min(m, MOST_REMEMBERED))
    if m <= asked:  # the first seed then meets most cells, and the others reuse its constants
        return Cost(200 * CALL + seconds, asked * 80 * ELEMENT, scratch=scratch)
    return Cost(200 * CALL, seconds, scratch=scratch)


class BestCells:
    """θ̄, as a function."""

    def __init__(self, population: Population, grid: Grid, score: Score, sphere: bool) -> None:
        """The inputs are uniform on the grid's cube, or on the `sphere` that fits in it."""
        self.population, self.grid, self.score = population, grid, score
        self.place = on_sphere if sphere else in_cube
        self.points = _sobol(node_count(grid.m, grid.d, sphere), grid.d).to(grid.device)
        self.known: Tensor | None = None

    def __call__(self, x: Rows) -> Scores:
        cells, inverse = self.grid.keys(x).unique(return_inverse=True)
        if self.known is None:
            found = self._constants(cells)
            if self.grid.m <= MOST_REMEMBERED:
                self.known = found.new_full((self.grid.m, found.shape[1]), torch.nan)
                self.known[cells] = found
        else:
            if len(new := cells[self.known[cells, 0].isnan()]):
                self.known[new] = self._constants(new)
            found = self.known[cells]
        return found[inverse].mT

    def _constants(self, cells: Cells) -> Annotated[Tensor, "cell output"]:
        parts = cells.split(max(BLOCK // self.points.numel(), 1))
        return torch.cat([self._fit(self.place(self.grid, part, self.points)) for part in parts])

    def _fit(self, nodes: Nodes) -> Annotated[Tensor, "cell output"]:
        truth, score = self.population.truth(nodes.x), self.score
        mean = (truth * nodes.weights[:, None]).sum(-1, keepdim=True)
        if isinstance(score, Loss) and score.vanishes_at_infinity:
            mean = (mean + DOUBT * (mean.shape[1] > 1)) * (1 - DOUBT)
        if not (isinstance(score, Loss) and needs_order(score)):
            return score.bayes_score(mean)[..., 0]

        loss, truth = self.population.labels.conditional(score), truth[:, 0]

        def derivatives(constant: Tensor) -> tuple[Tensor, Tensor]:
            slope, bend = derivatives_at(loss, constant[:, None], truth)
            return (slope * nodes.weights).sum(-1), (bend * nodes.weights).sum(-1)

        # The slack is the square of the error, so a loose tolerance is enough.
        return minimise(derivatives, mean[:, 0, 0], truth.amin(-1), truth.amax(-1), 1e-3)[:, None]


def in_cube(grid: Grid, cells: Cells, points: Points) -> Nodes:
    x = grid.corners(cells)[:, None] + grid.side * points
    return Nodes(x, x.new_full((1, 1), 1 / len(points)).expand(x.shape[:2]))


def on_sphere(grid: Grid, cells: Cells, points: Points) -> Nodes:
    """Cells that are alike up to the signs and order of the axes share their rule."""
    centres = grid.steps(cells) - (grid.k - 1) / 2  # in sides, from the origin
    sizes, order = centres.abs().sort(dim=-1, descending=True, stable=True)
    kinds, kind = sizes.unique(dim=0, return_inverse=True)
    x, weights = _on_sphere(kinds * grid.side, grid.side, grid.span / 2, points)
    x = x[kind[:, None], order.argsort(-1)].mul_(torch.where(centres < 0, -1, 1)[..., None])
    return Nodes(x.mT, weights[kind])


def _on_sphere(
    centres: Annotated[Tensor, "cell d"], side: float, radius: float, points: Points
) -> tuple[Annotated[Tensor, "cell d node"], Annotated[Tensor, "cell node"]]:
    """Draw one coordinate at a time, within the range that lets the rest stay in the cell.

    With radius r left for it and p + 1 others, a coordinate is r·sin φ, where φ has a density
    proportional to cosᵖφ. A truncated normal stands in for that, and the weights correct for it.
    """
    d, middle = centres.shape[1], centres[..., None] == 0
    near, far = (centres[..., None] - side / 2).clamp(min=0), centres[..., None] + side / 2
    least, most = (end.square().flip(1).cumsum(1).flip(1) for end in (near, far))
    # A middle cell spans both signs, so a point's coordinate gives a sign as well as a size.
    signed = 2 * points.T - 1
    x = torch.where(middle & (signed < 0), -1.0, 1.0).double()
    left = torch.full_like(x[:, 0], radius**2)
    log_weights = torch.zeros_like(left)
    for j in range(d - 1):
        power = d - j - 2
        scale, r = math.sqrt(power + 0.01), left.sqrt()
        low = (left - most[:, j + 1]).clamp_(min=0).sqrt_().maximum(near[:, j])
        high = (left - least[:, j + 1]).clamp_(min=0).sqrt_().minimum(far[:, j])
        upper, lower = (
            torch.erfc((end / r).nan_to_num_(0).clamp_(max=1).asin_() * scale / math.sqrt(2)) / 2
            for end in (low, high)
        )
        share = signed[j].abs().where(middle[:, j], points[:, j])
        z = -torch.special.ndtri(upper.lerp(lower, share))
        cosine = (z / scale).cos().clamp_(min=1e-300)
        log_weights += (upper - lower).clamp_(min=1e-300).log_() + power * cosine.log() + z * z / 2
        x[:, j] *= r * (z / scale).sin()
        left *= cosine.square()
    x[:, -1] *= left.sqrt()
    return x, log_weights.softmax(-1)


def _sobol(count: int, d: int) -> Points:
    """Past the dimensions that Sobol's table has, coordinates are independent draws."""
    listed = min(d, SobolEngine.MAXDIM)
    with torch.device("cpu"):
        points = SobolEngine(listed, scramble=True, seed=0).draw(count, dtype=torch.float64)
    rest = stream(0, Purpose.REFERENCE).random((count, d - listed))
    return torch.cat([points, torch.from_numpy(rest)], dim=1)
