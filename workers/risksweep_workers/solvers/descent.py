"""What GD, SGD and Adam share: steps against the gradient on a batch, on stacked runs."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import torch
from annotated_types import Ge, Lt
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.settings import OneOf, Positive, Refusal
from risksweep_workers.solvers.base import Fit
from risksweep_workers.solvers.iterative import Iterative, Lifted, design, with_gain
from risksweep_workers.solvers.schedules import SCHEDULES, Schedule
from risksweep_workers.solvers.stacks import Run, Stack, stacks
from risksweep_workers.solvers.updates import HeavyBall, Runs, Update
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Memory = Annotated[float, Ge(0), Lt(1)]  # the share of a running sum that a step keeps
Minibatch = tuple[
    Annotated[Tensor, "run seed batch width"], Annotated[Tensor, "run seed output batch"]
]

# A run has diverged when its objective is this many times its first, and the zero predictor's.
BLOW_UP = 1e3
# A kink counts as a curvature of this, over the zero predictor's risk. With slopes of at most 1,
# constant steps then come within 1 / (2·KINK) of that risk of the minimum, on average.
KINK = 10


@dataclass(frozen=True, kw_only=True)
class Descent(Iterative):
    lr: Positive | None = None  # None chooses a stable rate, for convex problems
    momentum: Memory = 0.0
    schedule: Annotated[Schedule, OneOf(SCHEDULES, "constant")]

    @abstractmethod
    def length(self, cell: Cell) -> int:
        """The number of steps."""

    @abstractmethod
    def batch_size(self, cell: Cell) -> int: ...

    @abstractmethod
    def smoothness(self, design: Lifted) -> Annotated[Tensor, "seed"]:
        """The curvature that a step meets under the square loss, which limits the rate."""

    @abstractmethod
    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        """Yield each step's rows, for one period of the runs, from those of the stack's seeds."""

    def update(self, trial: Trial, stack: Stack, runs: Runs, batch: int) -> Update:
        return HeavyBall(runs, batch, self.momentum) if self.momentum else Update(runs, batch)

    def stable_rate(self, cell: Cell, curvature: Tensor, idle: Tensor) -> Tensor:
        """Half of 2(1 − momentum) / curvature, below which any smooth convex problem converges."""
        return (1 - self.momentum) / curvature

    def passes(self, cell: Cell) -> int:
        """How many passes over θ an update makes."""
        return 1 + bool(self.momentum) + bool(cell.lam) * (1 if cell.penalty.quadratic else 5)

    def refusal(self, cell: Cell) -> Refusal | None:
        if self.lr is None and not cell.model.linear_in_theta:
            problem = f"{cell.name('model')} is not linear in θ, and so has no default rate"
            return Refusal("lr", f"{problem}; give one, such as lr: 0.05")
        return None

    def cost(self, cells: Sequence[Cell]) -> Cost:
        first, lengths = cells[0], [run.length for run in _runs(cells)]
        model, p, batch = first.model, first.size, self.batch_size(first)
        width, passes = model.width(first.shape), max(map(self.passes, cells))
        scores = first.data.outputs * (1 if first.loss.quadratic else 12)
        elements = 2 * passes * p + batch * (width + 4 * model.units + scores)
        step = (4 * batch * p * FLOP + elements * ELEMENT / 2) * _itemsize(first) / 8 + 2e-7
        calls = (4 if model.linear_in_theta else 10) + passes + (1 if first.loss.quadratic else 5)
        scratch = len(lengths) * (_run_bytes(first) + 8 * passes * p)
        scratch += 8 * max(cell.n for cell in cells) * width
        cost = Cost(calls * CALL * max(lengths), step * sum(lengths), 8 * len(cells) * p, scratch)
        extra = model.step_cost()
        seconds = extra.fixed * max(lengths), extra.per_seed * sum(lengths)
        cost += Cost(*seconds, scratch=scratch + len(lengths) * extra.scratch)
        for n in {cell.n for cell in cells if not _descent(cell).lr}:
            k = min(n, width)
            cost += Cost(20 * CALL, (n * width * k + 4 * k**3) * FLOP, scratch=24 * k**2)
        return cost

    def solve(self, trial: Trial, cells: Sequence[Cell]) -> Fit:
        lr, start = self._rates(trial, cells), self.start(trial, cells[0])
        ceiling = torch.empty_like(lr)
        for (n, _), jobs in positions((cell.n, cell.lam) for cell in cells).items():
            first = trial.objective(with_gain(start, cells[0]), [cells[jobs[0]]])
            ceiling[:, jobs] = BLOW_UP * torch.maximum(first.abs(), _idle_risk(trial, n))

        lengths = [length_of(cell) for cell in cells]
        totals = {length: self.schedule.total(length) for length in set(lengths)}
        columns = {
            "lr_chosen": lr,
            "time": lr * trial.column([totals[length] for length in lengths]),
            "samples_seen": (trial.column(lengths) * self.batch_size(cells[0])).expand_as(lr),
        }
        theta = self.train(trial, cells, lr, start)
        return Fit(with_gain(theta, cells[0]), ceiling, columns | self.probe(trial, cells, theta))

    def probe(self, trial: Trial, cells: Sequence[Cell], theta: Thetas) -> dict[str, PerJob]:
        """Any further columns, measured at the last step."""
        return {}

    def train(self, trial: Trial, cells: Sequence[Cell], lr: PerJob, start: Thetas) -> Thetas:
        """Return θ at each cell's last step."""
        dtype, n = getattr(torch, cells[0].dtype), max(cell.n for cell in cells)
        lifted, y = design(trial, cells[0], n).to(dtype).contiguous(), trial.y[..., :n].to(dtype)
        out = start.new_empty(len(trial.seeds), len(cells), start.shape[-1])
        run_bytes = _run_bytes(cells[0]) if trial.device.type == "cpu" else None
        for stack in stacks(_runs(cells), len(trial.seeds), run_bytes):
            seeds, runs = stack.seeds, stack.runs
            theta = start[seeds, 0].to(dtype).repeat(len(runs), 1, 1)
            state = _state(trial, cells, stack, theta, lr)
            update = self.update(trial, stack, state, self.batch_size(cells[0]))
            batches = self.minibatches(trial, lifted[seeds], y[seeds], stack)
            steps = zip(batches, self.schedule.factors(), strict=False)
            for stop in sorted({stop for run in runs for stop in run.stops}):
                going = sum(run.length >= stop for run in runs)
                some = islice(steps, stop - update.taken)
                _advance(trial, update.first(going), min(stack.period, going), some)
                ends = [(job, i) for i, run in enumerate(runs) for job in run.stops.get(stop, ())]
                jobs, places = map(list, zip(*ends, strict=True))
                out[seeds, jobs] = theta[places].transpose(0, 1).double()
        return out

    def _rates(self, trial: Trial, cells: Sequence[Cell]) -> PerJob:
        """Each job's `lr`. The default follows from the curvature on its own sample."""
        rates = trial.column([_descent(cell).lr or 0 for cell in cells]).repeat(len(trial.seeds), 1)
        for n, jobs in positions(0 if _descent(c).lr else c.n for c in cells).items():
            if not n:
                continue
            idle = _idle_risk(trial, n)
            idle = torch.where(idle > 0, idle, 1)  # zero labels have no scale
            smoothness = self.smoothness(design(trial, cells[0], n))[:, None]
            of_loss = smoothness * (trial.loss.curvature or KINK / idle)
            stiffest = trial.penalty_weights(cells[0].size).amax(-1, keepdim=True).square()
            for job in jobs:
                curvature = of_loss + cells[job].lam * trial.penalty.quadratic * stiffest
                # Where every feature is zero nothing moves, and any rate will do.
                curvature = torch.where(curvature > 0, curvature, 1)
                rates[:, job, None] = self.stable_rate(cells[job], curvature, idle)
        return rates


def _advance(
    trial: Trial, update: Update, period: int, steps: Iterator[tuple[Minibatch, float]]
) -> None:
    theta, out = (torch.unflatten(t, 0, (-1, period)) for t in (update.theta, update.gradient))
    differentiate = trial.trainable.gradient(theta, trial.loss, out)
    for (lifted, y), factor in steps:
        if y.shape[0] > period:
            lifted, y = lifted[:period], y[:period]
        differentiate(lifted, y)
        update.step(factor)


def _state(trial: Trial, cells: Sequence[Cell], stack: Stack, theta: Tensor, lr: PerJob) -> Runs:
    jobs, factors = [run.job for run in stack.runs], trial.trainable.rates()
    rate = lr[stack.seeds, jobs].T[..., None]
    rate = (rate if factors is None else rate * factors).to(theta.dtype)
    runs = Runs(theta, torch.empty_like(theta), rate, None, None)
    if not any(cells[job].lam for job in jobs):
        return runs
    # The family sums over the batch, so the penalty is scaled to match.
    batch = _descent(cells[0]).batch_size(cells[0])
    lam = trial.column([cells[job].lam * batch for job in jobs])[:, None, None]
    weights = trial.penalty_weights(theta.shape[-1])
    weights = weights[stack.seeds] if trial.penalty.weighted else weights[:1]
    if trial.penalty.quadratic:
        return runs._replace(ridge=(lam * weights.square()).to(theta.dtype))
    return runs._replace(lasso=(lam * weights).to(theta.dtype))


def smaller_gram(a: Annotated[Tensor, "seed n p"]) -> Annotated[Tensor, "seed k k"]:
    """AᵀA / n or AAᵀ / n, whichever is smaller. They share their non-zero eigenvalues."""
    _, n, p = a.shape
    return (matmul(a, a.mT) if p > n else matmul(a.mT, a)) / n


def length_of(cell: Cell) -> int:
    return _descent(cell).length(cell)


def _descent(cell: Cell) -> Descent:
    assert isinstance(cell.solver, Descent)
    return cell.solver


def _idle_risk(trial: Trial, n: int) -> Annotated[Tensor, "seed 1"]:
    """The training risk of the zero predictor."""
    y = trial.y[..., :n]
    return trial.loss.value(torch.zeros_like(y), y).abs().mean(-1, keepdim=True)


def _runs(cells: Sequence[Cell]) -> list[Run]:
    runs: dict[tuple[int, float, float | None], Run] = {}
    for job, cell in enumerate(cells):
        run = runs.setdefault((cell.n, cell.lam, _descent(cell).lr), Run(cell.n, {}))
        run.stops.setdefault(length_of(cell), []).append(job)
    return list(runs.values())


def _itemsize(cell: Cell) -> int:
    return int(getattr(torch, cell.dtype).itemsize)


def _run_bytes(cell: Cell) -> int:
    """The memory that one run touches in a step."""
    row = cell.model.width(cell.shape) + 2 * max(cell.model.units, cell.data.outputs)
    return _itemsize(cell) * (2 * cell.size + _descent(cell).batch_size(cell) * row)
