"""Upper bounds on the least risk of each class, from a table's training rows.

The risk of any member bounds it. The member here is fitted on all training rows, with its own
preprocessing, and with a ridge or a stopping time that their last fifth chooses. It depends on the
class, the score and the seed, and never on a job's n, loss, penalty or solver.

Adam's steps have a fixed size, so where the class allows, it sees standardised labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.columns import Method
from risksweep_workers.cost import Cost, total
from risksweep_workers.fitting import fit, fit_cost
from risksweep_workers.grouping import positions
from risksweep_workers.losses import CrossEntropy, Huber, Loss, Square
from risksweep_workers.models.base import Model
from risksweep_workers.penalties import L2
from risksweep_workers.risk.sampling import held_out
from risksweep_workers.settings import Value, build
from risksweep_workers.solvers.adam import Adam
from risksweep_workers.solvers.exact import Exact
from risksweep_workers.solvers.sampling import Replacement
from risksweep_workers.solvers.schedules import Constant
from risksweep_workers.trial import Trial, prediction_seconds
from risksweep_workers.tuning import choice_cost, choose

# Each list runs from the most cautious value. Ridges are for features and labels of unit size.
RIDGES = (1e2, 1e1, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
RATES, STEPS, BATCH = (1e-3, 1e-2), (16, 64, 256, 512, 1024, 2048), 64
# A class is left unknown past this many products: in one Gram matrix, or in one training step.
MOST_DIRECT, MOST_ITERATED, MOST_STEPPED = 2**37, 2**32, 2**25


class Bounds:
    """Each class's losses on the test rows, and its risks on the jobs' training rows."""

    def __init__(self, cells: Sequence[Cell], seeds: Sequence[int], device: torch.device) -> None:
        members = _members(cells)
        self.data, self.score = cells[0].data, cells[0].score
        self.places = {model: place for place, model in enumerate(members)}
        shape = len(seeds), len(members)
        self.losses = torch.zeros(*shape, cells[0].n_test, dtype=torch.float64, device=device)
        self.method = self.losses.new_full(shape, Method.unknown)
        self.train_risks = {cell.n: self.losses.new_zeros(shape) for cell in cells}

        for places, these in _alike(list(members.values())):
            loss, rescaled = these[0].loss, these[0].data != self.data
            if loss.regression and (loss.curvature is None or (rescaled and not loss.quadratic)):
                for row, seed in enumerate(seeds):
                    scaled = _in_label_units(these, seed)
                    self._fill(slice(row, row + 1), places, scaled, [seed])
            else:
                self._fill(slice(None), places, these, seeds)

    def _fill(
        self, rows: slice, places: list[int], cells: Sequence[Cell], seeds: Sequence[int]
    ) -> None:
        choice = choose(cells, seeds, self.losses.device)
        trial = Trial(choice.cells, seeds, self.losses.device)
        fitted = fit(trial, choice.cells)
        lost = choice.take(fitted.diverged(trial.objective(fitted.theta, choice.cells)))
        self.method[rows, places] = torch.where(lost, Method.unknown, Method.upper_bound).double()

        assert trial.split
        unit = trial.y.new_ones(1)
        if trial.data != self.data and trial.split.label_units:
            unit = trial.y.new_tensor(trial.split.label_units[1][:, None])

        theta = choice.take(fitted.theta).masked_fill(lost[..., None], 0)
        predict, done = trial.family.predictor(theta), 0
        for x, y in held_out(trial, cells[0].n_test, len(cells)):
            block = slice(done, done := done + x.shape[1])
            self.losses[rows, places, block] = self.score.value(
                unit * predict(x), unit * y[:, None]
            )

        widest = [max(choice.cells, key=lambda cell: cell.size)] * len(cells)
        walked = trial.fitted(theta, widest)
        losses: Annotated[Tensor, "seed class n"] = torch.cat(
            [self.score.value(unit * scores, unit * y) for _, _, scores, y in walked], dim=-1
        )
        for n, risks in self.train_risks.items():
            risks[rows, places] = losses[..., trial.split.window(n)].mean(-1)


def bounds_cost(cells: Sequence[Cell]) -> Cost:
    members, costs = _members(cells), []
    for _, these in _alike(list(members.values())):
        # Seeds may each choose another ridge, but seldom more than a few.
        chosen = [candidate for cell in these for candidate in cell.candidates[-3:]]
        rows = these[0].n + these[0].n_test
        seconds = rows * sum(map(prediction_seconds, these))
        seconds += these[0].n_test * max(cell.model.lift_cost(cell.shape) for cell in these)
        cost = choice_cost(these) + fit_cost(chosen) + Cost(0, seconds, 16 * rows * len(these))
        costs.append(replace(cost, kept=0, scratch=cost.memory))
    return total(costs) + Cost(kept=8 * len(members) * cells[0].n_test)


def _members(cells: Sequence[Cell]) -> dict[Model, Cell | None]:
    return {model: _member(cell) for model, cell in {c.model: c for c in cells}.items()}


def _alike(members: Sequence[Cell | None]) -> list[tuple[list[int], list[Cell]]]:
    """The members that can be fitted together, with their places."""
    groups = positions(member and member.sharing() for member in members)
    groups.pop(None, None)
    return [(found, [*filter(None, (members[i] for i in found))]) for found in groups.values()]


def _member(cell: Cell) -> Cell | None:
    """The job whose fit bounds this cell's class, if one is affordable."""
    model, score, n = cell.model, cell.score, cell.settings["n_train"]
    assert isinstance(n, int)
    if model.rule or score.opaque:
        return None
    loss = score if isinstance(score, Loss) else CrossEntropy()
    member = replace(cell, n=n, loss=loss, penalty=L2(), lam=0.0, bias_variance=False)
    if not model.linear_in_theta:
        if BATCH * member.size > MOST_STEPPED:
            return None
        sampling, schedule = Replacement(0), Constant()
        adam = Adam(batch=BATCH, sampling=sampling, schedule=schedule)
        units = {"standardise_target": True} if model.affine and not cell.data.n_classes else {}
        member = replace(member, solver=adam)
        return _tuning(member, dtype=model.dtype, lr=RATES, steps=STEPS, **units)

    width = model.width(member.shape)
    if not loss.quadratic and _products(n * member.shape.outputs, member.size) > MOST_ITERATED:
        if not score.scale_free:
            return None
        member = replace(member, loss=Square())
    if _products(n, width) > MOST_DIRECT:
        return None
    ridges = tuple(ridge * model.gain**2 for ridge in RIDGES)
    return _tuning(replace(member, solver=Exact()), dtype="float64", lam=ridges)


def _products(rows: int, columns: int) -> int:
    return rows * columns * min(rows, columns)


def _tuning(cell: Cell, **settings: Value) -> Cell | None:
    tuned = build(Cell, cell.settings | settings)
    return None if tuned.refusal() or tuned.impossibility() else tuned


def _in_label_units(cells: Sequence[Cell], seed: int) -> list[Cell]:
    """Scale the settings that have the labels' units.

    The absolute loss grows as the labels do and a ridge as their square, so lam must shrink. So
    must Huber's delta, where the labels were standardised for this fit alone.
    """
    split = cells[0].data.split([seed], torch.device("cpu"), cells[0].n, cells[0].n, False)
    assert split
    if isinstance(loss := cells[0].loss, Huber) and split.label_units:
        delta = loss.delta / split.label_units[1].item()
        return [build(Cell, cell.settings | {"delta": delta}) for cell in cells]
    unit = float((split.sample.y - split.sample.y.mean()).abs().mean()) or 1.0
    return [
        build(Cell, cell.settings | {"lam": tuple(lam / unit for lam in cell.tuned["lam"])})
        if "lam" in cell.tuned
        else cell
        for cell in cells
    ]
