"""What Newton's method and L-BFGS share: a direction and a line search, until ∇F vanishes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import torch
from annotated_types import Ge, Lt
from torch import Tensor

from risksweep_workers.grouping import positions
from risksweep_workers.linalg import EPS
from risksweep_workers.losses import ZeroOne
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.settings import Refusal
from risksweep_workers.solvers.base import Fit
from risksweep_workers.solvers.iterative import Iterative, Steps, with_gain
from risksweep_workers.solvers.line_search import Point, line_search
from risksweep_workers.solvers.objective import Objective
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Tolerance = Annotated[float, Ge(0), Lt(1)]
Mask = Annotated[Tensor, "seed job"]


class Directions(ABC):
    """Chooses each run's next direction. Lengths are measured in θ / √rates."""

    def __init__(self, objective: Objective, root_rates: Annotated[Tensor, "p"]) -> None:
        self.objective, self.root_rates = objective, root_rates

    @abstractmethod
    def propose(self, here: Point, going: Mask) -> Thetas: ...

    @abstractmethod
    def learn(self, here: Point, there: Point, step: PerJob) -> None:
        """Take in the outcome of a line search."""

    def steepness(self, here: Point) -> PerJob:
        """|∇F|."""
        norm: Tensor = torch.linalg.vector_norm(self.root_rates * here.gradient, dim=-1)
        return norm

    def guess(self, here: Point) -> PerJob:
        """|∇F|² / F: the curvature at which a step would take F's tangent to zero."""
        return self.steepness(here).square() / here.size


@dataclass(frozen=True, kw_only=True)
class SecondOrder(Iterative):
    steps: Steps | None = None  # None allows `most_steps`
    tolerance: Tolerance = 1e-10  # on |∇F|, as a share of its first value

    most_steps: ClassVar[int]
    fuses = frozenset({"lam", "steps"})
    needs_smoothness = True
    dtype = "float64"

    @abstractmethod
    def directions(self, objective: Objective, root_rates: Tensor, cell: Cell) -> Directions: ...

    def refusal(self, cell: Cell) -> Refusal | None:
        names, others = cell.settings, "exact, gd" if cell.model.linear_in_theta else "gd"
        problem = f"has a kink, which {names['solver']} cannot take"
        if cell.loss.curvature is None:
            smooth = "huber" if cell.loss.regression else "logistic"
            remedy = f"use {smooth}, or the solver {others} or sgd"
            return Refusal("loss", f"{cell.name('loss')} {problem}; {remedy}")
        if cell.lam and not cell.penalty.quadratic:
            remedy = f"use l2, or the solver {others} or sgd"
            return Refusal("penalty", f"{names['penalty']} {problem}; {remedy}")
        return None

    def solve(self, trial: Trial, cells: Sequence[Cell]) -> Fit:
        lams = list(dict.fromkeys(cell.lam for cell in cells))
        run_of, lengths = [lams.index(cell.lam) for cell in cells], [*map(length_of, cells)]
        ends = trial.column([max(length_of(c) for c in cells if c.lam == lam) for lam in lams])
        objective = Objective.empirical(trial, cells[0], lams)
        start = self.start(trial, cells[0]).repeat(1, len(lams), 1)
        rates = trial.trainable.rates()
        root_rates = torch.ones_like(start[0, 0]) if rates is None else rates.sqrt()
        directions = self.directions(objective, root_rates, cells[0])

        here = first = Point(start, objective.value(start), objective.gradient(start))
        enough = self.tolerance * directions.steepness(first)
        enough = torch.maximum(enough, _rounding(objective, start))
        going = directions.steepness(here) > enough
        theta, converged, taken = start[:, run_of], going[:, run_of], 0
        for stop, jobs in sorted(positions(lengths).items()):
            while taken < stop and (going := going & (ends > taken)).any():
                direction = directions.propose(here, going)
                there, step = line_search(objective, here, direction, going, first.value)
                directions.learn(here, there, step)
                going &= (there.theta != here.theta).any(-1)
                going &= directions.steepness(there) > enough
                here, taken = there, taken + 1
            runs = [run_of[job] for job in jobs]
            theta[:, jobs] = here.theta[:, runs]
            converged[:, jobs] = (directions.steepness(here) <= enough)[:, runs]

        theta = with_gain(theta, cells[0])
        if trial.loss.vanishes_at_infinity:
            # With every row on the right side there is no minimiser, however small ∇F is.
            errors = trial.train_risks(theta, cells, ZeroOne())[ZeroOne()]
            converged &= (errors > 0) | (trial.column([cell.lam for cell in cells]) > 0)
        return Fit(theta, columns={"converged": converged.double()})


def length_of(cell: Cell) -> int:
    """The most steps that a job may take."""
    solver = cell.solver
    assert isinstance(solver, SecondOrder)
    return solver.most_steps if solver.steps is None else solver.steps


def _rounding(objective: Objective, theta: Thetas) -> PerJob:
    """The rounding error in ∇F at θ, below which no tolerance can be met."""
    total = theta.new_zeros(theta.shape[:2])
    for lifted, y in objective.pieces(objective.units):
        slopes = objective.loss.gradient(objective.family.predict(lifted, theta), y).abs().sum(-2)
        total += (slopes * torch.linalg.vector_norm(lifted, dim=-1)[:, None]).sum(-1)
    return 4 * EPS * total / objective.y.shape[-1]
