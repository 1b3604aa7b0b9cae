"""Gradient flow, θ′ = −∇F(θ), on the empirical objective or on the population's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, DRAW, FLOP, Cost
from risksweep_workers.distributions.base import Sample
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.settings import Count, NonNegative, OneOf, Refusal
from risksweep_workers.solvers.base import Fit
from risksweep_workers.solvers.iterative import Iterative, design, is_quadratic, with_gain
from risksweep_workers.solvers.linear_flow import Residual, linear_flow
from risksweep_workers.solvers.objective import Objective
from risksweep_workers.solvers.ode import integrate
from risksweep_workers.solvers.population import (
    Quadratic,
    exact_quadratic,
    lifted_blocks,
    training_law,
)
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# Default tolerances. A flow slides along a loss's kinks, in steps that shrink with the tolerance.
SMOOTH, KINKED = 1e-6, 1e-4


@dataclass(frozen=True)
class EmpiricalRisk:
    """The mean loss on the training rows."""

    method: ClassVar[Method] = Method.exact  # how the gradient of `on_rows` is known

    def rows(self, cell: Cell) -> int:
        return cell.n

    def on_rows(self, trial: Trial, cell: Cell, lams: Sequence[float]) -> Objective:
        return Objective.empirical(trial, cell, lams)

    def residual(self, trial: Trial, cell: Cell) -> tuple[Residual, Method]:
        """The risk as a sum of squares, where it is one."""
        a, y = design(trial, cell, cell.n), trial.y[..., : cell.n].mT
        return Residual(a / cell.n**0.5, y / cell.n**0.5), Method.exact


@dataclass(frozen=True)
class PopulationRisk(EmpiricalRisk):
    """The expected loss on a training row.

    Where it has no closed form, it is the mean on `n_reference` inputs that no seed changes,
    with the label integrated out.
    """

    n_reference: Count = 2**15

    method = Method.sampled

    def rows(self, cell: Cell) -> int:
        return self.n_reference

    def on_rows(self, trial: Trial, cell: Cell, lams: Sequence[float]) -> Objective:
        x, truth = self._reference(trial)
        lifted = torch.cat([block for _, block in lifted_blocks(trial, cell, x)], dim=1)
        loss = training_law(trial).labels.conditional(trial.loss)
        return Objective.on(trial, cell, lams, loss, lifted, truth.expand(len(lifted), -1, -1))

    def residual(self, trial: Trial, cell: Cell) -> tuple[Residual, Method]:
        if risk := exact_quadratic(trial, cell):
            return Residual.of(risk), Method.exact
        (x, truth), width = self._reference(trial), cell.model.width(cell.shape)
        gram = x.new_zeros(len(trial.seeds), width, width)
        cross = x.new_zeros(len(trial.seeds), width, truth.shape[1])
        for rows, lifted in lifted_blocks(trial, cell, x):
            gram += matmul(lifted.mT, lifted)
            cross += matmul(lifted.mT, truth[..., rows].mT)
        return Residual.of(Quadratic(gram / x.shape[1], cross / x.shape[1])), Method.sampled

    def _reference(self, trial: Trial) -> Sample:
        law = training_law(trial)
        return law.draw(Streams([0], Purpose.REFERENCE, trial.device), self.n_reference)


OBJECTIVES: dict[str, type[EmpiricalRisk]] = {
    "empirical": EmpiricalRisk,
    "population": PopulationRisk,
}


@dataclass(frozen=True, kw_only=True)
class Flow(Iterative):
    """dθ/dt = −∇F(θ), up to `time`.

    In closed form if the objective is quadratic. Only other flows use the last two settings.
    """

    time: NonNegative
    objective: Annotated[EmpiricalRisk, OneOf(OBJECTIVES, "empirical")]
    tolerance: Annotated[float, Ge(1e-13), Le(0.01)] | None = None
    max_steps: Count = 10_000

    fuses = frozenset({"lam", "time"})
    dtype = "float64"

    def refusal(self, cell: Cell) -> Refusal | None:
        if cell.data.finite and self.objective.method == Method.sampled:
            return Refusal("objective", "the population behind a table is unknown; use empirical")
        return None

    def cost(self, cells: Sequence[Cell]) -> Cost:
        cell, rows = cells[0], self.objective.rows(cells[0])
        width, cost = cell.model.width(cell.shape), Cost(kept=8 * len(cells) * cell.size)
        if self.objective.method == Method.sampled:
            lifting = rows * cell.model.lift_cost(cell.shape)
            cost += Cost(rows * cell.data.d * DRAW, lifting, 8 * rows * cell.data.d)
        if lams := {cell.lam for cell in cells if is_quadratic(cell)}:
            tall = cell.n + width
            flops = 2 * rows * width * min(rows, width) + 12 * tall * width * min(rows, width)
            cost += Cost(60 * CALL, flops * FLOP * len(lams), scratch=48 * tall * width)
        if stepped := [cell for cell in cells if not is_quadratic(cell)]:
            runs, time = len({cell.lam for cell in stepped}), max(map(_time, stepped))
            # Stability limits the steps, and kinks multiply them.
            smooth = cell.loss.curvature and cell.penalty.quadratic and cell.model.units == 1
            steps = min(self.max_steps, (30 + time) * (1 if smooth else 5))
            cost += Objective.cost(cell, rows, runs, 8 * steps)
            cost += Cost(kept=8 * 32 * runs * cell.size)
        return cost

    def solve(self, trial: Trial, cells: Sequence[Cell]) -> Fit:
        start, times = self.start(trial, cells[0]), trial.column([*map(_time, cells)])
        theta = start.repeat(1, len(cells), 1)
        converged, method = torch.ones_like(theta[..., 0]), torch.empty_like(theta[..., 0])
        for quadratic, jobs in positions(map(is_quadratic, cells)).items():
            these = [cells[job] for job in jobs]
            if quadratic:
                residual, method[:, jobs] = self.objective.residual(trial, these[0])
                theta[:, jobs] = linear_flow(trial, these, residual, start, times[jobs])
            else:
                theta[:, jobs], reached = self._integrate(trial, these, start, times[jobs])
                converged[:, jobs], method[:, jobs] = reached.double(), self.objective.method
        columns = {"time": times.expand_as(method), "converged": converged}
        return Fit(with_gain(theta, cells[0]), columns=columns | {"gradient_method": method})

    def _integrate(
        self, trial: Trial, cells: Sequence[Cell], start: Thetas, times: Annotated[Tensor, "job"]
    ) -> tuple[Thetas, PerJob]:
        lams = list(dict.fromkeys(cell.lam for cell in cells))
        objective = self.objective.on_rows(trial, cells[0], lams)
        start, runs = start.repeat(1, len(lams), 1), [lams.index(cell.lam) for cell in cells]
        tolerance = self.tolerance or (SMOOTH if trial.loss.curvature else KINKED)
        return integrate(objective, start, runs, times, tolerance, self.max_steps)


def _time(cell: Cell) -> float:
    assert isinstance(cell.solver, Flow)
    return cell.solver.time
