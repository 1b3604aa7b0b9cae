"""What GD and SGD share: θ ← θ − lr·∇(mean loss + lam·penalty), on stacked runs.

Cells that differ only in `steps` are checkpoints of one run.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple

import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import Thetas
from risksweep_workers.settings import Positive, Refusal
from risksweep_workers.solvers.base import Fit, Solver
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Steps = Annotated[int, Ge(0), Le(10**9)]
Rates = Annotated[Tensor, "seed job"]
Minibatch = tuple[
    Annotated[Tensor, "run seed batch width"], Annotated[Tensor, "run seed output batch"]
]

# A run has diverged when its objective is this many times its first, and the zero predictor's.
BLOW_UP = 1e3
# On the CPU, runs are stacked up to about this many bytes: enough to hide Python's overhead,
# few enough to stay in the cache.
STACK_BYTES = 3 * 2**20


class Stack(NamedTuple):
    """Runs that advance together."""

    cells: list["Cell"]  # the last checkpoint of each run, longest first
    seeds: slice


@dataclass(frozen=True, kw_only=True)
class Descent(Solver):
    lr: Positive | None = None  # None chooses a stable rate, for convex problems

    @abstractmethod
    def length(self, cell: "Cell") -> int:
        """The number of steps."""

    @abstractmethod
    def batch_size(self, cell: "Cell") -> int: ...

    @abstractmethod
    def smoothness(self, design: Annotated[Tensor, "seed n p"]) -> Annotated[Tensor, "seed"]:
        """The curvature that a step meets under the square loss, which limits the rate."""

    @abstractmethod
    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        """Yield each step's rows, given those of the stack's seeds. The run axis may broadcast."""

    def refusal(self, cell: "Cell") -> Refusal | None:
        if self.lr is None and not cell.model.linear_in_theta:
            return Refusal("lr", "a network has no default rate; give one, such as lr: 0.05")
        return None

    def cost(self, cells: Sequence["Cell"]) -> Cost:
        first, runs = cells[0], _runs(cells)
        model, p, batch = first.model, first.size, self.batch_size(first)
        width, lengths = model.width(first.shape), [length_of(cells[run[-1]]) for run in runs]
        elements = 2 * p + batch * (width + 4 * model.units)
        step = (4 * batch * p * FLOP + elements * ELEMENT / 2) * _itemsize(first) / 8 + 2e-7
        calls = 6 if model.linear_in_theta else 12
        scratch = len(runs) * _run_bytes(first) + 8 * max(cell.n for cell in cells) * width
        return Cost(calls * CALL * max(lengths), step * sum(lengths), 8 * len(cells) * p, scratch)

    def solve(self, trial: Trial, cells: Sequence["Cell"]) -> Fit:
        lr = self._rates(trial, cells)
        start = trial.trainable.start(cells[0].size)[:, None]
        ceiling = torch.empty_like(lr)
        for (n, _), jobs in positions((cell.n, cell.lam) for cell in cells).items():
            cell = [cells[jobs[0]]]
            first = trial.objective(start, cell)
            y = trial.y[..., :n]
            idle = trial.loss.value(torch.zeros_like(y), y).mean(-1, keepdim=True)
            ceiling[:, jobs] = BLOW_UP * torch.maximum(first, idle)

        steps = trial.column([length_of(cell) for cell in cells])
        seen = steps * self.batch_size(cells[0])
        columns = {"lr_chosen": lr, "time": lr * steps, "samples_seen": seen.expand_as(lr)}
        theta = self.train(trial, cells, lr, start)
        theta[..., trial.intercepts :] *= cells[0].model.gain
        return Fit(theta, ceiling, columns)

    def train(self, trial: Trial, cells: Sequence["Cell"], lr: Rates, start: Thetas) -> Thetas:
        """Return θ at each cell's last step."""
        dtype, runs = getattr(torch, cells[0].dtype), _runs(cells)
        n = max(cell.n for cell in cells)
        lifted, y = design(trial, cells[0], n).to(dtype).contiguous(), trial.y[..., :n].to(dtype)
        out = start.new_empty(len(trial.seeds), len(cells), start.shape[-1])

        room = len(runs) * len(trial.seeds)
        if trial.device.type == "cpu":
            room = max(STACK_BYTES // _run_bytes(cells[0]), 1)
        for some in _even_slices(len(runs), room):
            for seeds in _even_slices(len(trial.seeds), room // len(runs[some])):
                last = [run[-1] for run in runs[some]]
                stack = Stack([cells[job] for job in last], seeds)
                batches = self.minibatches(trial, lifted[seeds], y[seeds], stack)
                theta = start[seeds, 0].to(dtype).repeat(len(last), 1, 1)
                rate = lr[seeds, last].T[..., None].to(dtype)

                stops = [(job, place) for place, run in enumerate(runs[some]) for job in run]
                done = 0
                for step, found in sorted(positions(length_of(cells[j]) for j, _ in stops).items()):
                    going = [cell for cell in stack.cells if length_of(cell) >= step]
                    steps = islice(batches, step - done)
                    self._advance(trial, going, theta[: len(going)], rate[: len(going)], steps)
                    jobs, places = map(list, zip(*(stops[i] for i in found), strict=True))
                    out[seeds, jobs], done = theta[places].transpose(0, 1).double(), step
        return out

    def _advance(
        self,
        trial: Trial,
        cells: list["Cell"],
        theta: Annotated[Tensor, "run seed p"],
        rate: Annotated[Tensor, "run seed 1"],
        batches: Iterator[Minibatch],
    ) -> None:
        """Take a step per minibatch, in place."""
        runs, size = len(cells), self.batch_size(cells[0])
        gradient, step = torch.empty_like(theta), -rate / size
        # The family sums over the batch, so the penalty is scaled to match.
        lam = theta.new_tensor([cell.lam * size for cell in cells])[:, None, None]
        penalised = any(cell.lam for cell in cells)
        weights, d_weights = (t[..., trial.intercepts :] for t in (theta, gradient))
        differentiate = trial.trainable.gradient(theta, trial.loss, gradient)
        for lifted, y in batches:
            if y.shape[0] > runs:
                lifted, y = lifted[:runs], y[:runs]
            differentiate(lifted, y)
            if penalised:
                d_weights.addcmul_(trial.penalty.gradient(weights), lam)
            theta.addcmul_(gradient, step)

    def _rates(self, trial: Trial, cells: Sequence["Cell"]) -> Rates:
        """Each job's `lr`. The default is half the largest stable rate on its own sample."""
        rates = trial.column([_descent(cell).lr or 0 for cell in cells]).repeat(len(trial.seeds), 1)
        for n, jobs in positions(0 if _descent(c).lr else c.n for c in cells).items():
            if n:
                curvature = (trial.loss.curvature or 1) * self.smoothness(
                    design(trial, cells[0], n)
                )
                limit = curvature[:, None] + trial.column([cells[job].lam for job in jobs])
                # Where every feature is zero nothing moves, and any rate will do.
                rates[:, jobs] = torch.where(limit > 0, 1 / limit, 1)
        return rates


def design(trial: Trial, cell: "Cell", n: int) -> Annotated[Tensor, "seed n width"]:
    """The first n lifted rows as the cell's own model sees them, gain included."""
    lifted = trial.lifted[:, :n, : cell.model.width(cell.shape)]
    if cell.model.gain != 1:
        lifted = lifted.clone()
        lifted[..., bool(trial.intercepts) :] *= cell.model.gain
    return lifted


def smaller_gram(a: Annotated[Tensor, "seed n p"]) -> Annotated[Tensor, "seed k k"]:
    """AᵀA / n or AAᵀ / n, whichever is smaller. They share their non-zero eigenvalues."""
    _, n, p = a.shape
    return (matmul(a, a.mT) if p > n else matmul(a.mT, a)) / n


def _descent(cell: "Cell") -> Descent:
    assert isinstance(cell.solver, Descent)
    return cell.solver


def length_of(cell: "Cell") -> int:
    return _descent(cell).length(cell)


def _runs(cells: Sequence["Cell"]) -> list[list[int]]:
    """Group cells into runs, longest first, each with its checkpoints in order."""
    groups = positions((cell.n, cell.lam, _descent(cell).lr) for cell in cells).values()
    runs = [sorted(group, key=lambda job: length_of(cells[job])) for group in groups]
    return sorted(runs, key=lambda run: -length_of(cells[run[-1]]))


def _itemsize(cell: "Cell") -> int:
    return int(getattr(torch, cell.dtype).itemsize)


def _run_bytes(cell: "Cell") -> int:
    """The memory that one run touches in a step."""
    row = cell.model.width(cell.shape) + 2 * cell.model.units
    return _itemsize(cell) * (2 * cell.size + _descent(cell).batch_size(cell) * row)


def _even_slices(count: int, most: int) -> list[slice]:
    """Cut `count` items into the fewest slices of at most `most`, of near equal lengths."""
    pieces = -(-count // most)
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]
