"""Everything that is reported about a fit."""

from collections.abc import Sequence

import torch

from risksweep_workers.cell import Cell
from risksweep_workers.columns import COLUMNS, Status
from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Measure
from risksweep_workers.losses import ZeroOne, over_outputs
from risksweep_workers.models.base import PerJob, References, Thetas
from risksweep_workers.risk.bounds import Bounds
from risksweep_workers.risk.decomposition import (
    BestInClass,
    Metrics,
    Minimisers,
    decomposition_cost,
    lacking_minimiser,
    risks_at,
    unbounded_excess,
)
from risksweep_workers.risk.scorecard import Scorecard, scorecard_cost
from risksweep_workers.solvers.base import Fit
from risksweep_workers.trial import Trial, prediction_seconds, widest

ERROR = Measure(ZeroOne())
# For a diverged job these are +inf, unless null already, and the rest have no value.
INFINITE = {"train_risk", "risk", "excess", "target_distance", "train_error", "error", "norm"}
INFINITE_TERMS = {
    "estimation": "approximation",
    "algorithmic": "approximation",
    "optimisation": "erm_risk",
}
UNDEFINED = {"gap", "statistical", "margin", "risk_method", "best_beaten"}
UNDEFINED |= {"risk_se", "estimation_se", "error_se", "target_distance_se"}
UNDEFINED |= {"noise_mean", "noise_size", "noise_kurtosis"}
# These have no value where the Bayes predictor is unknown.
NEED_BAYES = {"bayes_risk", "bayes_se", "bayes_error", "excess", "approximation"}
NEED_BAYES |= {"target_distance", "target_distance_se"}


def assess(
    trial: Trial, cells: Sequence[Cell], fit: Fit, references: References | Bounds | None
) -> Metrics:
    """Return the numeric columns, in float64, with NaN for null. `references` asks to decompose."""
    measures, classifies = _measures(cells[0]), bool(trial.data.n_classes)
    training = trial.train_risks(fit.theta, cells, trial.loss, *(m.score for m in measures))
    objective = training[trial.loss] + trial.penalty_term(fit.theta, cells)
    diverged, train_risk = fit.diverged(objective), training[trial.score]
    unbounded = torch.zeros_like(diverged) if fit.unbounded is None else fit.unbounded
    objective = objective.masked_fill(fit.separated(), 0)
    if trial.score.quadratic:
        train_risk = train_risk.masked_fill(unbounded, torch.inf)
    elif not trial.score.scale_free:
        train_risk = train_risk.masked_fill(fit.separated(), 0)

    card, bayes = Scorecard(trial, measures), trial.tested.bayes_risk(trial.score)
    blank, infinite = torch.full_like(objective, torch.nan), unbounded_excess(trial, unbounded)
    known = [blank if measure.score.scale_free else infinite for measure in measures]
    own = card.add(fit.theta, cells, [values.masked_fill(diverged, torch.inf) for values in known])
    columns = dict(fit.columns)
    if references is None:
        measured = card.evaluate(own, own)
    else:
        best, erm = BestInClass(card, cells, references), Minimisers(card, cells, own, objective)
        measured = card.evaluate(own, best.places)
        columns |= best.columns(measured[measures[0]], own, bayes, train_risk)
        columns |= erm.columns(measured[measures[0]], bayes, objective)
        for name, values in erm.found.items():
            columns[name] = torch.where(values.isnan(), columns.get(name, values), values)

    excess = measured[measures[0]]
    distance = measured.get(Measure(trial.score, to_target=True), excess)
    risk, method, se = risks_at(excess, own, bayes)
    if not (diverged | unbounded | risk.isfinite()).all():
        raise OverflowError("the risk is too large for float64")
    columns |= {
        "status": torch.where(diverged, Status.diverged, Status.ok).double(),
        "train_risk": train_risk,
        "risk": risk,
        "risk_method": method,
        "risk_se": se,
        "bayes_risk": torch.full_like(risk, bayes.value),
        "bayes_se": torch.full_like(risk, bayes.se),
        "excess": excess.value[:, own],
        "gap": risk - train_risk,
        "target_distance": distance.value[:, own],
        "target_distance_se": distance.se[:, own],
    }
    if not trial.model.rule:
        norm = torch.linalg.vector_norm(trial.penalised(fit.theta, cells), dim=-1)
        columns["norm"] = norm.masked_fill(unbounded, torch.inf)
        if classifies and trial.model.linear_in_theta:
            columns["margin"] = _least_margin(trial, fit.theta, cells) / norm
    if classifies:
        bayes_error = trial.tested.bayes_risk(ERROR.score)
        columns["error"], _, columns["error_se"] = risks_at(measured[ERROR], own, bayes_error)
        columns["train_error"] = training[ERROR.score]
        columns["bayes_error"] = torch.full_like(risk, bayes_error.value)
    columns = _blanked(columns, diverged)
    return columns if cells[0].knows_bayes else columns | dict.fromkeys(NEED_BAYES, blank)


def assessment_cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    scored, cell = list(cells), widest(cells)
    cost = Cost((100 + 15 * len({cell.n for cell in cells})) * CALL)
    if decompose:
        scored += {cell.model: cell for cell in cells}.values()
        scored += [cells[job] for job in lacking_minimiser(cells)]
        cost += cost + decomposition_cost(cells)
    values = len(scored) * (cell.size + len(COLUMNS))
    rows = (1 + decompose + bool(cell.data.n_classes)) * sum(cell.n for cell in cells)
    seconds = rows * prediction_seconds(cell) + 10 * values * ELEMENT
    cost += Cost(per_seed=seconds, kept=24 * values, scratch=16 * values)
    return cost + scorecard_cost(scored, _measures(cell))


def _measures(cell: Cell) -> list[Measure]:
    """The excess risk first. Under the square loss it is also the distance to the target."""
    measures = [Measure(cell.score)]
    if not cell.score.quadratic and cell.knows_bayes:
        measures.append(Measure(cell.score, to_target=True))
    if cell.data.n_classes and ERROR not in measures:
        measures.append(ERROR)
    return measures


def _least_margin(trial: Trial, theta: Thetas, cells: Sequence[Cell]) -> PerJob:
    """The least y·f(x) over the training rows; for K classes, the true class's least lead."""
    least = theta.new_full(theta.shape[:2], torch.inf)
    for jobs, _, scores, y in trial.fitted(theta, cells):
        margins = over_outputs(scores * y)
        if trial.data.outputs > 1:
            margins -= scores.masked_fill(y > 0, -torch.inf).amax(-2)
        least[:, jobs] = torch.minimum(least[:, jobs], margins.amin(-1))
    return least


def _blanked(columns: Metrics, diverged: PerJob) -> Metrics:
    """Replace what was measured on weights that have blown up."""
    if not diverged.any():
        return columns
    for name in columns.keys() & (INFINITE | UNDEFINED):
        value = torch.inf if name in INFINITE else torch.nan
        columns[name] = columns[name].masked_fill(diverged, value)
    for name in columns.keys() & INFINITE_TERMS.keys():
        # Without its reference point a term has no value, not even an infinite one.
        lost = diverged & ~columns[INFINITE_TERMS[name]].isnan()
        columns[name] = columns[name].masked_fill(lost, torch.inf)
    return columns
