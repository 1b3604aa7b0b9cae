"""The exact minimiser of a convex objective; the one of least norm where there are many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import Cost
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Rule
from risksweep_workers.settings import Refusal, Value
from risksweep_workers.solvers.base import Fit, Solver
from risksweep_workers.solvers.least_squares import Problem, least_squares, least_squares_cost
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class Exact(Solver):
    fuses = frozenset({"n", "m", "lam"})
    minimises = True

    def refusal(self, cell: "Cell") -> Refusal | None:
        if obstacle := self.obstacle(cell):
            return Refusal("solver", f"exact cannot take {obstacle}; use gd or sgd")
        if cell.dtype != "float64":
            return Refusal("dtype", "exact always works in float64; remove dtype")
        return None

    def obstacle(self, cell: "Cell") -> str | None:
        """What keeps this cell's objective from being minimised exactly."""
        if cell.model.rule:
            return None
        if not cell.model.linear_in_theta:
            return f"the {cell.settings['model']} model, whose objective is not convex"
        if not cell.loss.quadratic:
            return f"the {cell.settings['loss']} loss"
        if not cell.penalty.quadratic:
            return f"the {cell.settings['penalty']} penalty"
        return None

    def derived(self, cell: "Cell") -> dict[str, Value]:
        """Flag the cells whose risk has no mean or no variance over seeds.

        For Gaussian features, moment q of the least-norm risk is finite only if
        q < (|n_params − n| + 1) / 2, unless the labels are an exact function of the features.
        """
        if cell.model.rule or cell.model.adapts or not cell.loss.quadratic:
            return {}
        gap = abs(cell.model.width(cell.shape) - cell.n)
        if cell.lam > 0 or gap > 3 or (cell.data.noiseless and cell.model.contains(cell.data)):
            return {}
        return {"heavy_tail": "infinite_mean" if gap <= 1 else "infinite_variance"}

    def cost(self, cells: Sequence["Cell"]) -> Cost:
        if cells[0].model.rule:
            return Cost()
        return least_squares_cost(list(positions(map(_problem, cells))))

    def solve(self, trial: Trial, cells: Sequence["Cell"]) -> Fit:
        if isinstance(trial.family, Rule):
            theta, columns = trial.family.fit(cells)
            return Fit(theta, columns=columns)
        problems = [_problem(cell) for cell in cells]
        distinct = {problem: index for index, problem in enumerate(dict.fromkeys(problems))}
        design, y, intercept, centre = trial.lifted, trial.y[:, 0], trial.intercepts, None
        if intercept:
            centre = design[:, 0, 1:]
            design, y = _contrasts(design[..., 1:]), _contrasts(y[..., None])[..., 0]
        theta, rank = least_squares(design, y, list(distinct), centre)
        if len(distinct) < len(cells):
            index = [distinct[problem] for problem in problems]
            theta, rank = theta[:, index], rank[:, index]

        if intercept:
            theta = torch.nn.functional.pad(theta, (1, 0))
            for n, jobs in positions(cell.n for cell in cells).items():
                mean_row = trial.lifted[:, :n].mean(1, keepdim=True)
                mean_score = trial.family.predict(mean_row, theta[:, jobs])[..., 0, 0]
                theta[:, jobs, 0] = trial.y[:, 0, :n].mean(1, keepdim=True) - mean_score
        return Fit(theta, columns={"rank": rank + intercept})


def _problem(cell: "Cell") -> Problem:
    model, intercept = cell.model, bool(cell.model.intercepts(cell.shape))
    columns = model.width(cell.shape) - intercept
    return Problem(cell.n - intercept, columns, cell.n * cell.lam / model.gain**2)


def _contrasts(rows: Annotated[Tensor, "seed n k"]) -> Annotated[Tensor, "seed n-1 k"]:
    """Helmert's contrasts: row i is √(i / (i + 1))·(row i + 1 − the mean of the rows before it).

    The first n − 1 of them are the first n rows, centred, in an orthonormal basis. So they remove
    an unpenalised intercept as centring does, but stay nested in n and keep full rank.
    """
    i = torch.arange(1, rows.shape[1], dtype=rows.dtype, device=rows.device)[:, None]
    rows = rows - rows[:, :1]  # no contrast changes, and a constant column gives exact zeros
    return (rows[:, 1:] - rows[:, :-1].cumsum(1) / i) * (i / (i + 1)).sqrt()
