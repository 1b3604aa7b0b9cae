"""Where a fit's error comes from. θ̂ is the algorithm's output, and θ̄ the best in its class.

excess        = R(θ̂) − R⋆ = approximation + estimation
approximation = R(θ̄) − R⋆
estimation    = R(θ̂) − R(θ̄) = statistical + algorithmic
algorithmic   = R̂(θ̂) − R̂(θ̄)
optimisation  = F(θ̂) − inf F, for a convex objective F = R̂ + lam·penalty
"""

from collections.abc import Sequence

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

# For a diverged job these are +inf, and the differences below them have no value.
INFINITE = ("train_risk", "risk", "excess", "estimation", "algorithmic", "optimisation", "norm")
UNDEFINED = ("gap", "statistical", "risk_method", "risk_se", "estimation_se")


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
) -> dict[str, PerJob]:
    """Return every numeric column, in float64, with NaN for null."""
    train_risk = trial.train_risk(fit.theta, cells)
    objective = train_risk + trial.penalty_term(fit.theta, cells)
    diverged = torch.zeros_like(objective, dtype=torch.bool)
    if fit.ceiling is not None:
        diverged = ~(objective <= fit.ceiling) & ~fit.ceiling.isnan()
    bayes_risk = torch.full_like(objective, trial.loss.bayes_risk(trial.data.noise))

    card = Scorecard(trial)
    known = torch.full_like(objective, torch.nan).masked_fill_(diverged, torch.inf)
    own = best = erm = card.add(fit.theta, cells, known)
    columns = dict(fit.columns)
    if decompose:
        best, bound, best_train_risk = _queue_best(card, cells, reference)
        erm, least_objective = _queue_minimisers(card, cells, own, objective)
    excess = card.evaluate(own, best)

    def report(places: Tensor, risk: str, method: str, se: str) -> None:
        columns[risk] = bayes_risk + excess.value[:, places]
        columns[method] = torch.where(excess.sampled[:, places], Method.sampled, Method.exact)
        columns[se] = excess.se[:, places]

    report(own, "risk", "risk_method", "risk_se")
    columns |= {
        "train_risk": train_risk,
        "bayes_risk": bayes_risk,
        "excess": excess.value[:, own],
        "gap": columns["risk"] - train_risk,
        "norm": torch.linalg.vector_norm(trial.penalised(fit.theta, cells), dim=-1),
    }
    if decompose:
        report(best, "best_risk", "best_method", "best_se")
        report(erm, "erm_risk", "erm_method", "erm_se")
        for name in ("erm_risk", "erm_method", "erm_se"):
            columns[name] = columns[name].double().masked_fill(least_objective.isnan(), torch.nan)
        # Differences of excess risks, since adding R⋆ first would round small terms away.
        estimation = excess.value[:, own] - excess.value[:, best]
        columns |= {
            "best_method": columns["best_method"].masked_fill(bound, Method.upper_bound),
            "approximation": excess.value[:, best],
            "estimation": estimation,
            "estimation_se": excess.difference_se[:, own],
            "algorithmic": train_risk - best_train_risk,
            "statistical": estimation - (train_risk - best_train_risk),
            "optimisation": objective - least_objective,
        }
        convex = ~least_objective.isnan()

    columns = {name: column.double() for name, column in columns.items()}
    for name in columns.keys() & {*INFINITE, *UNDEFINED}:
        lost = diverged & convex if name == "optimisation" else diverged
        columns[name] = columns[name].masked_fill(
            lost, torch.inf if name in INFINITE else torch.nan
        )
    if not (diverged | columns["risk"].isfinite()).all():
        raise OverflowError("the risk is too large for float64")
    assert columns.keys() <= COLUMNS.keys()
    return columns | {"status": torch.where(diverged, Status.diverged, Status.ok).double()}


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


def _queue_best(
    card: Scorecard, cells: Sequence[Cell], reference: Reference | None
) -> tuple[Tensor, PerJob, PerJob]:
    """Queue θ̄ once per class. For each job, return its place, whether it is a bound, and R̂(θ̄)."""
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
    return places[which], best.bound[:, which], risks[:, [spread[j] for j in range(len(cells))]]


def _queue_minimisers(
    card: Scorecard, cells: Sequence[Cell], own: Tensor, objective: PerJob
) -> tuple[Tensor, PerJob]:
    """Queue the exact minimisers. For each job, return its place and inf F, NaN if not convex."""
    trial, places = card.trial, own.clone()
    minimises = torch.tensor([cell.solver.minimises for cell in cells], device=own.device)
    least = torch.where(minimises, objective, torch.nan)
    if jobs := _lacking_minimiser(cells):
        these = [cells[job] for job in jobs]
        theta = Exact().solve(trial, these).theta
        places[jobs] = card.add(theta, these)
        least[:, jobs] = trial.train_risk(theta, these) + trial.penalty_term(theta, these)
    return places, least


def _lacking_minimiser(cells: Sequence[Cell]) -> list[int]:
    return [
        job
        for job, cell in enumerate(cells)
        if not cell.solver.minimises and not Exact().obstacle(cell)
    ]
