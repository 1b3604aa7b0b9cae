"""Where a fit's error comes from. θ̂ is the algorithm's output, and θ̄ the best in its class.

excess        = R(θ̂) − R⋆ = approximation + estimation
approximation = R(θ̄) − R⋆
estimation    = R(θ̂) − R(θ̄) = statistical + algorithmic
algorithmic   = R̂(θ̂) − R̂(θ̄)
optimisation  = F(θ̂) − inf F, for a convex objective F = R̂ + lam·penalty

Risks are in the cell's score, and F is in its training loss.
"""

from collections.abc import Sequence

import torch
from torch.nn.functional import pad

from risksweep_workers.cell import Cell
from risksweep_workers.columns import Method
from risksweep_workers.cost import Cost
from risksweep_workers.distributions.base import Estimate
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Best, PerJob, Reference, References
from risksweep_workers.risk.bounds import Bounds
from risksweep_workers.risk.scorecard import Measured, Places, Scorecard
from risksweep_workers.solvers.exact import Exact
from risksweep_workers.trial import Trial, widest

Metrics = dict[str, PerJob]

# A fit has beaten the reference if it is lower by this many standard errors, and beyond rounding.
BEATEN_BY = 3


class BestInClass:
    """Each job's θ̄, queued once per class."""

    def __init__(
        self, card: Scorecard, cells: Sequence[Cell], references: References | Bounds
    ) -> None:
        trial = card.trial
        classes = positions(cell.model for cell in cells).values()
        firsts = [cells[jobs[0]] for jobs in classes]
        which = _spread(list(classes), len(cells))
        if isinstance(references, Bounds):
            found = [references.places[cell.model] for cell in firsts]
            self.places = card.add_losses(references.losses[:, found], firsts)[which]
            self.method = references.method[:, found][:, which]
            own = [references.train_risks[c.n][:, references.places[c.model]] for c in cells]
            self.train_risk = torch.stack(own, dim=1)
            return

        best = _find(trial, firsts, references)
        # A function's exact excess is a fact about the class, which sampling would only blur.
        known = best.excess if cells[0].closed_form or best.function else None
        self.places = card.add(best.theta, firsts, [known], best.function)[which]
        self.method = best.method[:, which]

        if best.function:
            losses = trial.score.value(best.function(trial.x), trial.y).cumsum(-1)
            n = torch.tensor([cell.n for cell in cells], device=trial.device)
            self.train_risk = losses[:, n - 1] / n
            return
        pairs = list(positions((cell.n, cell.model) for cell in cells).values())
        theta = pad(best.theta, (0, trial.size - best.theta.shape[-1]))
        theta, some = theta[:, [which[jobs[0]] for jobs in pairs]], [cells[j[0]] for j in pairs]
        risks = trial.train_risks(theta, some, trial.score)[trial.score]
        self.train_risk = risks[:, _spread(pairs, len(cells))]

    def columns(
        self, excess: Measured, own: Places, bayes: Estimate, train_risk: PerJob
    ) -> Metrics:
        risk, method, se = risks_at(excess, self.places, bayes)
        approximation = excess.value[:, self.places]
        # A difference of excess risks, since adding R⋆ first would round small terms away.
        estimation, estimation_se = (
            excess.value[:, own] - approximation,
            excess.difference_se[:, own],
        )
        algorithmic = train_risk - self.train_risk
        bound = self.method == Method.upper_bound
        beaten = bound & (estimation < -BEATEN_BY * estimation_se - 1e-6 * approximation.abs())
        columns = {
            "best_risk": risk,
            "best_se": se,
            "best_beaten": beaten.double(),
            "approximation": approximation,
            "estimation": estimation,
            "estimation_se": estimation_se,
            "algorithmic": algorithmic,
            "statistical": estimation - algorithmic,
        }
        unknown = self.method == Method.unknown
        columns = {name: values.masked_fill(unknown, torch.nan) for name, values in columns.items()}
        return columns | {"best_method": torch.maximum(method, self.method)}


class Minimisers:
    """Each convex job's exact minimiser of F, queued unless its own solver finds it."""

    def __init__(
        self, card: Scorecard, cells: Sequence[Cell], own: Places, objective: PerJob
    ) -> None:
        trial, self.places, self.found = card.trial, own.clone(), {}
        minimises = torch.tensor([cell.solver.minimises for cell in cells], device=own.device)
        self.least = torch.where(minimises, objective, torch.nan)
        if not (jobs := lacking_minimiser(cells)):
            return
        these = [cells[job] for job in jobs]
        fit = Exact().solve(trial, these)
        least, known = trial.objective(fit.theta, these), None
        if fit.unbounded is not None:
            least = least.masked_fill(fit.separated(), 0)
            known = unbounded_excess(trial, fit.unbounded)
        if "converged" in fit.columns:
            least = least.masked_fill(fit.columns["converged"] == 0, torch.nan)
        self.places[jobs], self.least[:, jobs] = card.add(fit.theta, these, [known]), least
        if "separable" in fit.columns:
            self.found["separable"] = torch.full_like(objective, torch.nan)
            self.found["separable"][:, jobs] = fit.columns["separable"].double()

    def columns(self, excess: Measured, bayes: Estimate, objective: PerJob) -> Metrics:
        risk, method, se = (
            column.masked_fill(self.least.isnan(), torch.nan)
            for column in risks_at(excess, self.places, bayes)
        )
        optimisation = objective - self.least
        return {"erm_risk": risk, "erm_method": method, "erm_se": se, "optimisation": optimisation}


def risks_at(excess: Measured, places: Places, bayes: Estimate) -> tuple[PerJob, PerJob, PerJob]:
    """The risks of these predictors, how they are known, and their standard errors."""
    sampled = excess.sampled[:, places] | (bayes.se > 0)
    method = torch.where(sampled, Method.sampled, Method.exact).double()
    se = excess.se[:, places]
    return bayes.value + excess.value[:, places], method, se.hypot(se.new_tensor(bayes.se))


def unbounded_excess(trial: Trial, unbounded: PerJob) -> PerJob:
    """Along a direction to infinity only a score that ignores scale stays finite: NaN, or +inf."""
    excess = torch.full_like(unbounded, torch.nan, dtype=torch.float64)
    return excess if trial.score.scale_free else excess.masked_fill_(unbounded, torch.inf)


def lacking_minimiser(cells: Sequence[Cell]) -> list[int]:
    return [
        job
        for job, cell in enumerate(cells)
        if not cell.solver.minimises and not Exact().obstacle(cell)
    ]


def decomposition_cost(cells: Sequence[Cell]) -> Cost:
    cell, minimised = widest(cells), [cells[job] for job in lacking_minimiser(cells)]
    elsewhere = cell.search or cell.data.finite or cell.score.opaque
    best = Cost() if elsewhere else cell.model.best_cost(cell.shape, cell.data, cell.score)
    return best + (Exact().cost(minimised) if minimised else Cost())


def _find(trial: Trial, cells: Sequence[Cell], references: References) -> Best:
    """θ̄ for each cell's class: from its search if it has one, else from the family."""
    if trial.score.opaque or (trial.model.rule and not trial.data.knows_bayes):
        return trial.family.unknown(len(cells))
    own = [job for job, cell in enumerate(cells) if not cell.search]
    found = trial.family.best([cells[job].model for job in own], trial.score) if own else None
    if found and len(own) == len(cells):
        return found

    theta = trial.population.zeros(len(trial.seeds), len(cells), trial.size)
    method, excess = torch.zeros_like(theta[..., 0]), torch.full_like(theta[..., 0], torch.nan)
    if found:
        theta[:, own, : found.theta.shape[-1]], method[:, own] = found.theta, found.method
        excess[:, own] = torch.nan if found.excess is None else found.excess
    for job, cell in enumerate(cells):
        if cell.search:
            reference: Reference = references[cell.search]
            theta[:, job, : len(reference.theta)] = theta.new_tensor(reference.theta)
            method[:, job] = reference.method
            excess[:, job] = torch.nan if reference.excess is None else reference.excess
    return Best(theta, method, excess)


def _spread(groups: list[list[int]], jobs: int) -> list[int]:
    """The group of each job."""
    group_of = {job: index for index, group in enumerate(groups) for job in group}
    return [group_of[job] for job in range(jobs)]
