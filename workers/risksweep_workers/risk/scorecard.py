"""Population means of many predictors: in closed form where that is sound, else on a test set."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.cost import CALL, DRAW, Cost
from risksweep_workers.distributions.base import Measure, Rows
from risksweep_workers.grouping import positions
from risksweep_workers.losses import Scores
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.risk.sampling import Mean, held_out, new_mean
from risksweep_workers.trial import Trial, prediction_seconds, widest

Places = Annotated[Tensor, "job"]
Function = Callable[[Rows], Scores]


class Measured(NamedTuple):
    """One measure, at every place of a scorecard."""

    value: PerJob
    sampled: PerJob
    se: PerJob  # zero unless sampled
    difference_se: PerJob  # of the difference from the place's baseline


class Scorecard:
    """Predictors queued for one joint evaluation, so that they share K or the test set."""

    def __init__(self, trial: Trial, measures: Sequence[Measure]) -> None:
        """Every predictor gets the first measure, and the others on request."""
        self.trial, self.measures = trial, measures
        self.thetas: list[Thetas] = []
        self.known: list[Annotated[Tensor, "measure seed job"]] = []
        self.cells: list[Cell] = []
        self.functions: dict[int, Function] = {}
        self.given: list[tuple[Places, Annotated[Tensor, "seed job n_test"]]] = []

    def add(
        self,
        theta: Thetas,
        cells: Sequence[Cell],
        known: Sequence[PerJob | None] = (None,),
        function: Function | None = None,
    ) -> Places:
        """Queue predictors for as many measures as `known` has items, and return their places.

        What is known and not NaN needs no evaluation. A `function` stands in for every θ.
        """
        places = range(len(self.cells), len(self.cells) + len(cells))
        values = theta.new_zeros(len(self.measures), *theta.shape[:2])
        for row, found in zip(values, known, strict=False):
            row[:] = torch.nan if found is None else found
        self.thetas.append(torch.nn.functional.pad(theta, (0, self.trial.size - theta.shape[-1])))
        self.known.append(values)
        self.cells += cells
        self.functions |= dict.fromkeys(places, function) if function else {}
        return torch.arange(places.start, places.stop, device=theta.device)

    def add_losses(
        self, losses: Annotated[Tensor, "seed job n_test"], cells: Sequence[Cell]
    ) -> Places:
        """Queue predictors whose first measure is known at each test row."""
        self.given.append((self.add(losses[..., :0], cells), losses))
        return self.given[-1][0]

    def evaluate(self, jobs: Places, baselines: Places) -> dict[Measure, Measured]:
        """Measure all predictors. In the first measure, `jobs` are paired with their baselines."""
        theta, values = torch.cat(self.thetas, dim=1), torch.cat(self.known, dim=2)
        baseline = torch.arange(len(self.cells), device=jobs.device)
        baseline[jobs] = baselines
        for measure, value in zip(self.measures, values, strict=True):
            self._in_closed_form(theta, measure, value)

        sampled, se = values.isnan(), torch.zeros_like(values)
        paired_se = torch.zeros_like(values[0])
        wanted = sampled.any(1)
        if wanted.any():
            wanted[0, baseline[wanted[0]]] = True
            means, paired = self._on_test_set(theta, wanted, baseline)
            for row, mean in means.items():
                these = wanted[row]
                values[row][:, these] = mean.value.where(
                    sampled[row][:, these], values[row][:, these]
                )
                se[row][:, these] = mean.se.where(sampled[row][:, these], 0)
            if paired.count:
                paired_se[:, wanted[0]] = paired.se
        both = sampled[0] & sampled[0][:, baseline]
        difference_se = torch.where(both, paired_se, se[0] + se[0][:, baseline])
        return {
            measure: Measured(values[row], sampled[row], se[row], difference_se)
            for row, measure in enumerate(self.measures)
        }

    def _in_closed_form(self, theta: Thetas, measure: Measure, value: PerJob) -> None:
        """Fill in what NaNs of `value` can be."""
        waiting = value.isnan().any(0).tolist()
        sizes = (
            cell.size if waiting[i] and i not in self.functions and cell.exactly(measure) else None
            for i, cell in enumerate(self.cells)
        )
        for size, jobs in positions(sizes).items():
            if size is not None:
                exact = self.trial.family.expected(theta[:, jobs, :size], measure)
                value[:, jobs] = torch.where(value[:, jobs].isnan(), exact, value[:, jobs])

    def _on_test_set(
        self, theta: Thetas, wanted: Annotated[Tensor, "measure job"], baseline: Places
    ) -> tuple[dict[int, Mean], Mean]:
        """Average each measure over its wanted places, and the first one's paired differences.

        Label noise is integrated out, so only the inputs are sampled.
        """
        trial, needed = self.trial, wanted.any(0)
        places = needed.nonzero()[:, 0].tolist()
        size = max(self.cells[place].size for place in places)
        predict = trial.family.predictor(theta[:, needed, :size])
        standing_in = positions(self.functions.get(place) for place in places)
        standing_in.pop(None, None)
        column = wanted[0].cumsum(0) - 1
        pair = column[baseline[wanted[0]]]
        pairing = bool(
            (baseline != torch.arange(len(baseline), device=theta.device))[wanted[0]].any()
        )

        among = {row: some[needed] for row, some in enumerate(wanted) if some.any()}
        whole = {row for row, some in among.items() if some.all()}
        means, paired = {row: new_mean(trial) for row in among}, new_mean(trial)
        for x, truth in held_out(trial, self.cells[0].n_test, len(places)):
            scores = predict(x)
            for function, jobs in standing_in.items():
                assert function
                scores[:, jobs] = function(x)[:, None]
            for row, mean in means.items():
                some = scores if row in whole else scores[:, among[row]]
                values = trial.tested.pointwise(self.measures[row], some, truth[:, None])
                for given, losses in self.given if row == 0 else ():
                    values[:, column[given]] = losses[..., mean.count : mean.count + x.shape[1]]
                if row == 0 and pairing:
                    paired.add(values - values[:, pair])
                mean.add(values)
        return means, paired


def scorecard_cost(cells: Sequence[Cell], measures: Sequence[Measure]) -> Cost:
    cost = Cost(30 * CALL)
    for measure in measures:
        if exact := [cell for cell in cells if cell.exactly(measure)]:
            cell = widest(exact)
            cost += cell.model.risk_cost(cell.shape, len(exact))
            cost += Cost(per_seed=len(exact) * cell.model.quadrature_cost(cell.data, measure))
    if sampled := [cell for cell in cells if not all(map(cell.exactly, measures))]:
        cell = widest(sampled)
        model, shape, passes = cell.model, cell.shape, 1 + len(measures)
        row = shape.d * DRAW + model.lift_cost(shape)
        row += passes * len(sampled) * prediction_seconds(cell)
        block = 32 * (shape.d + 2 * model.width(shape) + len(sampled) * (4 + 2 * model.units))
        cost += Cost(per_seed=cell.n_test * row, scratch=8 * block)
        if cell.data.finite:  # sums by group, of which there may be as many as rows
            cost += Cost(scratch=8 * (block + (passes + 2) * len(sampled) * cell.n_test))
    return cost
