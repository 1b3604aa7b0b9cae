"""Where a fit's error comes from. θ̂ is the algorithm's output, and θ̄ the best in its class.

excess        = R(θ̂) − R⋆ = approximation + estimation
approximation = R(θ̄) − R⋆
estimation    = R(θ̂) − R(θ̄) = statistical + algorithmic
algorithmic   = R̂(θ̂) − R̂(θ̄)
optimisation  = F(θ̂) − inf F, for a convex objective F = R̂ + lam·penalty
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.columns import COLUMNS, Method, Status
from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Reference, Thetas
from risksweep_workers.risk.population import Excess, PerJob, excess_cost, excess_risk
from risksweep_workers.solvers.base import Fit
from risksweep_workers.solvers.exact import Exact
from risksweep_workers.trial import Trial, prediction_seconds, widest

Metrics = dict[str, PerJob]

# For a diverged job these are +inf, and the differences below them have no value.
INFINITE = ("train_risk", "risk", "excess", "estimation", "algorithmic", "optimisation", "norm")
UNDEFINED = ("gap", "statistical", "risk_method", "risk_se", "estimation_se")


class BestInClass(NamedTuple):
    """Each job's θ̄."""

    places: Tensor  # on the scorecard
    bound: PerJob  # true where θ̄ may fall short of the infimum
    train_risk: PerJob


class Minimisers(NamedTuple):
    """Each job's exact minimiser of F."""

    places: Tensor  # on the scorecard
    objective: PerJob  # inf F, or NaN if F is not convex


class Scorecard:
    """Predictors queued for one joint evaluation, so that they share K or the test set."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.thetas: list[Thetas] = []
        self.known: list[PerJob] = []
        self.cells: list[Cell] = []

    def add(self, theta: Thetas, cells: Sequence[Cell], known: PerJob | None = None) -> Tensor:
        """Queue predictors, with any excess risks that need no evaluation; return their places."""
        width = self.trial.model.n_params(self.trial.data.d)
        self.thetas.append(torch.nn.functional.pad(theta, (0, width - theta.shape[-1])))
        self.known.append(theta.new_full(theta.shape[:2], torch.nan) if known is None else known)
        self.cells += cells
        return torch.arange(len(self.cells) - len(cells), len(self.cells), device=theta.device)

    def evaluate(self, jobs: Tensor, baselines: Tensor) -> Excess:
        baseline = torch.arange(len(self.cells), device=jobs.device)
        baseline[jobs] = baselines
        theta, known = torch.cat(self.thetas, dim=1), torch.cat(self.known, dim=1)
        return excess_risk(self.trial, theta, self.cells, known, baseline)


def assess(
    trial: Trial, cells: Sequence[Cell], fit: Fit, decompose: bool, reference: Reference | None
) -> Metrics:
    """Return every numeric column, in float64, with NaN for null."""
    train_risk = trial.train_risk(fit.theta, cells)
    objective = train_risk + trial.penalty_term(fit.theta, cells)
    diverged = fit.diverged(objective)
    bayes_risk = trial.loss.bayes_risk(trial.data.noise)

    card = Scorecard(trial)
    known = torch.full_like(objective, torch.nan).masked_fill_(diverged, torch.inf)
    own = card.add(fit.theta, cells, known)
    if decompose:
        best = _queue_best(card, cells, reference)
        erm = _queue_minimisers(card, cells, own, objective)
        excess = card.evaluate(own, best.places)
        columns = _against_best(excess, own, best, bayes_risk, train_risk)
        columns |= _against_minimisers(excess, erm, bayes_risk, objective)
    else:
        excess, columns = card.evaluate(own, own), {}

    risk, method, se = _risk(excess, own, bayes_risk)
    if not (diverged | risk.isfinite()).all():
        raise OverflowError("the risk is too large for float64")
    columns |= fit.columns | {
        "status": torch.where(diverged, Status.diverged, Status.ok).double(),
        "train_risk": train_risk,
        "risk": risk,
        "risk_method": method,
        "risk_se": se,
        "bayes_risk": torch.full_like(risk, bayes_risk),
        "excess": excess.value[:, own],
        "gap": risk - train_risk,
        "norm": torch.linalg.vector_norm(trial.penalised(fit.theta, cells), dim=-1),
    }
    return _blanked(columns, diverged)


def assessment_cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    model, d = widest(cells), cells[0].data.d
    scored = list(cells)
    cost = Cost((100 + 15 * len({cell.n for cell in cells})) * CALL)
    if decompose:
        minimised = [cells[job] for job in _lacking_minimiser(cells)]
        scored += [*{cell.n_params: cell for cell in cells}.values(), *minimised]
        cost += cost + model.best_cost(d) + (Exact().cost(minimised) if minimised else Cost())
    values = len(scored) * (model.n_params(d) + 2 * len(COLUMNS))
    rows = (1 + decompose) * sum(cell.n for cell in cells)
    seconds = rows * prediction_seconds(model, d) + 10 * values * ELEMENT
    return (
        cost + Cost(per_seed=seconds, kept=24 * values, scratch=16 * values) + excess_cost(scored)
    )


def _queue_best(card: Scorecard, cells: Sequence[Cell], reference: Reference | None) -> BestInClass:
    """Queue θ̄ once per class, and find R̂(θ̄) once per class and n."""
    trial = card.trial
    classes = {cell.n_params: cell for cell in cells}
    best = trial.family.best(list(classes), reference)
    known = None
    if best.excess is not None and cells[0].closed_form:
        known = best.theta.new_full(best.bound.shape, best.excess)
    places = card.add(best.theta, list(classes.values()), known)

    order = {size: index for index, size in enumerate(classes)}
    which = [order[cell.n_params] for cell in cells]
    pairs = list(positions((cell.n, cell.n_params) for cell in cells).values())
    firsts = [jobs[0] for jobs in pairs]
    risks = trial.train_risk(best.theta[:, [which[j] for j in firsts]], [cells[j] for j in firsts])
    spread = {job: index for index, jobs in enumerate(pairs) for job in jobs}
    train_risk = risks[:, [spread[job] for job in range(len(cells))]]
    return BestInClass(places[which], best.bound[:, which], train_risk)


def _queue_minimisers(
    card: Scorecard, cells: Sequence[Cell], own: Tensor, objective: PerJob
) -> Minimisers:
    """Queue the exact minimisers of the convex jobs whose solvers do not find them."""
    trial, places = card.trial, own.clone()
    minimises = torch.tensor([cell.solver.minimises for cell in cells], device=own.device)
    least = torch.where(minimises, objective, torch.nan)
    if jobs := _lacking_minimiser(cells):
        these = [cells[job] for job in jobs]
        theta = Exact().solve(trial, these).theta
        places[jobs] = card.add(theta, these)
        least[:, jobs] = trial.train_risk(theta, these) + trial.penalty_term(theta, these)
    return Minimisers(places, least)


def _risk(excess: Excess, places: Tensor, bayes_risk: float) -> tuple[PerJob, PerJob, PerJob]:
    """The risks of these predictors, how they are known, and their standard errors."""
    method = torch.where(excess.sampled[:, places], Method.sampled, Method.exact).double()
    return bayes_risk + excess.value[:, places], method, excess.se[:, places]


def _against_best(
    excess: Excess, own: Tensor, best: BestInClass, bayes_risk: float, train_risk: PerJob
) -> Metrics:
    risk, method, se = _risk(excess, best.places, bayes_risk)
    approximation = excess.value[:, best.places]
    # A difference of excess risks, since adding R⋆ first would round small terms away.
    estimation = excess.value[:, own] - approximation
    algorithmic = train_risk - best.train_risk
    return {
        "best_risk": risk,
        "best_method": method.masked_fill_(best.bound, Method.upper_bound),
        "best_se": se,
        "approximation": approximation,
        "estimation": estimation,
        "estimation_se": excess.difference_se[:, own],
        "algorithmic": algorithmic,
        "statistical": estimation - algorithmic,
    }


def _against_minimisers(
    excess: Excess, erm: Minimisers, bayes_risk: float, objective: PerJob
) -> Metrics:
    risk, method, se = (
        column.masked_fill_(erm.objective.isnan(), torch.nan)
        for column in _risk(excess, erm.places, bayes_risk)
    )
    optimisation = objective - erm.objective
    return {"erm_risk": risk, "erm_method": method, "erm_se": se, "optimisation": optimisation}


def _blanked(columns: Metrics, diverged: PerJob) -> Metrics:
    """Replace what was measured on weights that have blown up."""
    for name in columns.keys() & {*INFINITE, *UNDEFINED}:
        # Without a minimiser there is no optimisation error, not even an infinite one.
        lost = diverged & ~columns["erm_risk"].isnan() if name == "optimisation" else diverged
        value = torch.inf if name in INFINITE else torch.nan
        columns[name] = columns[name].masked_fill(lost, value)
    return columns


def _lacking_minimiser(cells: Sequence[Cell]) -> list[int]:
    return [
        job
        for job, cell in enumerate(cells)
        if not cell.solver.minimises and not Exact().obstacle(cell)
    ]
