"""The exact minimiser of a convex objective; the one of least norm where there are many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.convex.least_squares import least_squares, least_squares_cost
from risksweep_workers.convex.paths import minimise, minimise_cost
from risksweep_workers.convex.stages import Problem
from risksweep_workers.cost import Cost, total
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Rule, Thetas
from risksweep_workers.settings import Refusal, Value
from risksweep_workers.solvers.base import Fit, Solver
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class Exact(Solver):
    """The minimiser of a convex objective, or the rule of a local model."""

    fuses = frozenset({"n", "m", "lam"})
    minimises, dtype = True, "float64"

    def refusal(self, cell: Cell) -> Refusal | None:
        if obstacle := self.obstacle(cell):
            return Refusal("solver", f"exact cannot take {obstacle}; use gd or sgd")
        return None

    def obstacle(self, cell: Cell) -> str | None:
        """What keeps this cell's objective from being minimised exactly."""
        if cell.loss.opaque:
            return "a loss of your own, whose shape it does not know"
        if cell.model.rule or cell.model.linear_in_theta:
            return None
        return f"the {cell.name('model')} model, whose objective is not convex"

    def derived(self, cell: Cell) -> dict[str, Value]:
        """Flag the cells whose risk has no mean or no variance over seeds.

        For Gaussian features, moment q of an unpenalised regression's |θ| is finite only if
        q < |width − n| + 1, unless the labels are an exact function of the features. The square
        loss grows as |θ|², and the others as |θ|.
        """
        model, data = cell.model, cell.data
        if model.rule or model.adapts or not cell.loss.regression or cell.score.scale_free:
            return {}
        if cell.lam > 0 or (data.noiseless and model.contains(data)):
            return {}
        moments = (abs(model.width(cell.shape) - cell.n) + 1) / (2 if cell.score.quadratic else 1)
        if moments > 2:
            return {}
        return {"heavy_tail": "infinite_mean" if moments <= 1 else "infinite_variance"}

    def cost(self, cells: Sequence[Cell]) -> Cost:
        cell, costs = cells[0], []
        if cell.model.rule:
            return Cost()
        for block, jobs in positions(map(_block, cells)).items():
            these, outputs = [cells[job] for job in jobs], cell.data.outputs
            if block.n:
                lams = [*positions(map(_lam, these))]
                costs += [
                    minimise_cost(cell.loss, cell.penalty, block.n, block.width, outputs, lams)
                ]
            else:
                costs += [least_squares_cost([*positions(map(_problem, these))], outputs)]
        scaled = cell.penalty.weighted * max(c.n * c.model.width(c.shape) for c in cells)
        return total(costs) + Cost(kept=8 * scaled)

    def solve(self, trial: Trial, cells: Sequence[Cell]) -> Fit:
        if isinstance(trial.family, Rule):
            theta, columns = trial.family.fit(cells)
            return Fit(theta, columns=columns)
        blocks = positions(map(_block, cells))
        fits = [
            _solve(trial, [cells[job] for job in jobs], block) for block, jobs in blocks.items()
        ]
        if len(fits) == 1:
            return fits[0]

        blank = trial.y.new_full((len(trial.seeds), len(cells)), torch.nan)
        theta = blank.new_zeros(*blank.shape, max(fit.theta.shape[-1] for fit in fits))
        columns = {name: blank.clone() for fit in fits for name in fit.columns}
        unbounded = blank > 0
        for fit, jobs in zip(fits, blocks.values(), strict=True):
            theta[:, jobs, : fit.theta.shape[-1]] = fit.theta
            if fit.unbounded is not None:
                unbounded[:, jobs] = fit.unbounded
            for name, values in fit.columns.items():
                columns[name][:, jobs] = values
        return Fit(theta, columns=columns, unbounded=unbounded)


class _Block(NamedTuple):
    """What the cells of one call have in common. Least squares takes all sizes at once."""

    weighted: bool  # never at lam = 0, where the least minimiser is the least in |θ|
    penalised: bool = False
    n: int = 0
    width: int = 0


def _block(cell: Cell) -> _Block:
    weighted = cell.penalty.weighted and cell.lam > 0
    constant = cell.size == cell.model.intercepts(cell.shape)
    if cell.loss.quadratic and (cell.penalty.quadratic or not cell.lam or constant):
        return _Block(weighted)
    return _Block(weighted, cell.lam > 0, cell.n, cell.model.width(cell.shape))


def _lam(cell: Cell) -> float:
    """The penalty on gain·θ, which is what families take."""
    return cell.lam / cell.model.gain ** (2 if cell.penalty.quadratic else 1)


def _problem(cell: Cell) -> Problem:
    intercept = bool(cell.model.intercepts(cell.shape))
    columns = cell.model.width(cell.shape) - intercept
    return Problem(cell.n - intercept, columns, cell.n * _lam(cell))


def _solve(trial: Trial, cells: Sequence[Cell], block: _Block) -> Fit:
    """A weighted penalty on θ is a plain one on ω·θ, whose features are φ/ω."""
    solver = _iterated if block.n else _least_squares
    if not block.weighted:
        return solver(trial, cells, trial.lifted)
    weights = trial.penalty_weights(trial.size)[:, None]
    weights[..., : trial.intercepts] = 1
    fit = solver(trial, cells, trial.lifted / weights[..., :: trial.data.outputs])
    fit.theta.div_(weights[..., : fit.theta.shape[-1]])
    return fit


def _iterated(trial: Trial, cells: Sequence[Cell], lifted: Tensor) -> Fit:
    n, width = cells[0].n, cells[0].model.width(cells[0].shape)
    lams = {lam: place for place, lam in enumerate(positions(map(_lam, cells)))}
    design, y, intercept = lifted[:, :n, :width], trial.y[..., :n], bool(trial.intercepts)
    found = minimise(trial.loss, trial.penalty, design, y, intercept, list(lams))
    index = [lams[_lam(cell)] for cell in cells]
    theta, converged, unbounded, separable, rank = (values[:, index] for values in found)
    columns = {"converged": converged.double(), "separable": separable, "rank": rank}
    return Fit(_flat(theta), columns=columns, unbounded=unbounded)


def _least_squares(trial: Trial, cells: Sequence[Cell], lifted: Tensor) -> Fit:
    problems = [_problem(cell) for cell in cells]
    distinct = {problem: index for index, problem in enumerate(dict.fromkeys(problems))}
    design, y, intercept, centre = lifted, trial.y, bool(trial.intercepts), None
    if intercept:
        centre = design[:, 0, 1:]
        design, y = _contrasts(design[..., 1:]), _contrasts(y.mT).mT
    theta, rank = least_squares(design, y, list(distinct), centre)
    if len(distinct) < len(cells):
        index = [distinct[problem] for problem in problems]
        theta, rank = theta[:, index], rank[:, index]

    if intercept:
        theta = torch.nn.functional.pad(theta, (1, 0))
        for n, jobs in positions(cell.n for cell in cells).items():
            mean_row = lifted[:, :n, : theta.shape[-1]].mean(1)
            mean_score = (theta[:, jobs] * mean_row[:, None, None]).sum(-1)
            theta[:, jobs, :, 0] = trial.y[:, None, :, :n].mean(-1) - mean_score
    return Fit(_flat(theta), columns={"rank": rank + intercept, "converged": torch.ones_like(rank)})


def _flat(theta: Annotated[Tensor, "seed job output width"]) -> Thetas:
    return theta.mT.flatten(2)


def _contrasts(rows: Annotated[Tensor, "seed n k"]) -> Annotated[Tensor, "seed n-1 k"]:
    """Helmert's contrasts: row i is √(i / (i + 1))·(row i + 1 − the mean of the rows before it).

    The first n − 1 of them are the first n rows, centred, in an orthonormal basis. So they remove
    an unpenalised intercept as centring does, but stay nested in n and keep full rank.
    """
    i = torch.arange(1, rows.shape[1], dtype=rows.dtype, device=rows.device)[:, None]
    rows = rows - rows[:, :1]  # no contrast changes, and a constant column gives exact zeros
    return (rows[:, 1:] - rows[:, :-1].cumsum(1) / i) * (i / (i + 1)).sqrt()
