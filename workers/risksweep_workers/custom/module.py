"""The user's `torch.nn.Module` as a model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, DRAW, ELEMENT, Cost
from risksweep_workers.custom.code import CodeError
from risksweep_workers.custom.passes import Passes
from risksweep_workers.custom.survey import Survey, survey
from risksweep_workers.custom.wiring import Factory, Wiring, parameters_of
from risksweep_workers.distributions.base import Distribution, Population, Rows, Sample
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.base import (
    Best,
    Gradient,
    Model,
    Predictions,
    Reference,
    Shape,
    Thetas,
    Trainable,
)
from risksweep_workers.models.multistart.climb import Climb
from risksweep_workers.models.multistart.goal import Goal, goal_seconds
from risksweep_workers.settings import DERIVED, Attachment, Count, Refusal
from risksweep_workers.solvers.descent import Descent

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

STARTS, STEPS, EVALUATIONS = 4, 1000, 60
LONGEST_SECONDS = 20.0  # a search that would take longer leaves the best in class unknown


@dataclass(frozen=True, kw_only=True)
class CustomModel(Model):
    """Trained in train mode, and measured in eval mode. Penalties see every trained parameter."""

    model_code: Attachment
    m: Count | None = None
    data: Distribution | None = field(default=None, repr=False, metadata=DERIVED)

    dtype = "float32"

    def on(self, data: Distribution) -> Self:
        return self if data is self.data else replace(self, data=data)

    def canonical(self, data: Distribution) -> Self:
        """A factory that takes no m ignores that axis."""
        with suppress(CodeError):  # `refusal` reports it
            if "m" not in parameters_of(self.model_code):
                return replace(self, m=None)
        return self

    @cached_property
    def survey(self) -> Survey:
        assert self.data
        return survey(self.model_code, self.m, self.data)

    def passes(self, data: Distribution, training: bool = True) -> Passes:
        wiring = Wiring(Factory(self.model_code, data.d, self.m, data.outputs))
        return Passes(wiring, self.survey.habits, training)

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Modules:
        return Modules(self.passes(population.data), population, seeds)

    def size(self, shape: Shape) -> int:
        return self.survey.size

    def width(self, shape: Shape) -> int:
        return shape.d

    def n_params(self, shape: Shape) -> int:
        return self.survey.size - self.survey.untrained

    def intercepts(self, shape: Shape) -> int:
        return self.survey.untrained

    @property
    def units(self) -> int:
        return self.survey.units

    def refusal(self, cell: Cell) -> Refusal | None:
        try:
            found, name = self.survey, self.model_code.name
        except CodeError as error:
            return Refusal("model", str(error))
        if cell.solver.minimises:
            return None  # it has a reason of its own
        stepper = cell.solver if isinstance(cell.solver, Descent) else None
        if found.modal and not (stepper and not cell.settings.get("gradient_noise")):
            problem = (
                f"{name} trains as another function than it predicts with (dropout, batch norm)"
            )
            if stepper:
                return Refusal(
                    "gradient_noise", f"{problem}, so its risk has no gradient to compare"
                )
            return Refusal("solver", f"{problem}, so no objective is fixed; use gd, sgd or adam")
        if stepper and not found.lone_row and stepper.batch_size(cell) == 1:
            key = "batch" if "batch" in cell.settings else "n"
            return Refusal(key, f"{name} cannot train on one row at a time; use {key}: 2 or more")
        if (cell.solver.dtype or cell.dtype) == "float32":
            problem = f"{name} does not run in float32; add dtype: float64"
            return None if found.singles else Refusal("dtype", problem)
        problem = f"{name} does not run in float64; make its tensors buffers, or of x's dtype"
        key = "solver" if cell.solver.dtype else "dtype"
        return None if found.habits.doubles else Refusal(key, problem)

    def lift_cost(self, shape: Shape) -> float:
        return shape.d * ELEMENT

    def draw_cost(self, shape: Shape) -> Cost:
        building = 20 * CALL * (4 + self.survey.calls) + self.survey.size * DRAW
        return Cost(3 * building, building, kept=64 * self.survey.size)

    def step_cost(self) -> Cost:
        seconds = 8 * CALL * (3 + self.survey.calls)
        copies = Cost(scratch=24 * self.survey.size)
        return copies + (Cost(2 * seconds) if self.survey.stacks_steps else Cost(0, seconds))

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        """None also where seeds draw frozen weights, and so each has a class of its own."""
        if self.survey.seeded or not self.survey.singles:
            return None
        climb, overhead = self._climb(data), self.step_cost()
        seconds = climb.seconds(STARTS, score) + goal_seconds(climb.rows, data.d, 0, 0)
        seconds += (STEPS + EVALUATIONS) * overhead.seconds(STARTS)
        return seconds if seconds <= LONGEST_SECONDS else None

    def search(self, data: Distribution, score: Score) -> Reference:
        """In eval mode throughout: the class is that of the functions which predict."""
        passes, climb = self.passes(data, training=False), self._climb(data)
        goal = Goal(data.population(torch.device("cpu")), score, torch.clone, climb.rows, False)
        starts = torch.stack([passes.wiring.start(seed) for seed in range(STARTS)]).float()
        _, theta = climb.run(goal, passes, starts, _reach(passes.wiring, starts[0]))
        return Reference(theta.double().numpy(), Method.upper_bound)

    def _climb(self, data: Distribution) -> Climb:
        rows = min(max(2**25 // (data.d + data.outputs), 2**10), 2**17)
        return Climb(self.survey.size, self.units, rows, STEPS, EVALUATIONS)


class Modules(Trainable):
    def __init__(self, passes: Passes, population: Population, seeds: Sequence[int]) -> None:
        super().__init__(population, seeds, passes.wiring.factory.outputs)
        self.passes, self.wiring = passes, passes.wiring

    @cached_property
    def initial(self) -> Annotated[Tensor, "seed p"]:
        return torch.stack([*map(self.wiring.start, self.seeds)]).to(self.population.device)

    def lift(self, x: Rows) -> Tensor:
        return x

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        return self.passes.predict(lifted, theta)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        return self.passes.gradient(theta, loss, out)

    def start(self, size: int) -> Tensor:
        return self.initial.clone()

    def scaled(self, start: Tensor, factor: float) -> Tensor:
        return torch.where(self.rates() > 0, start * factor, start)

    def rates(self) -> Tensor:
        rates = self.population.zeros(self.wiring.size)
        rates[self.wiring.untrained :] = 1
        return rates

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.unknown(len(models))


def _reach(wiring: Wiring, start: Annotated[Tensor, "p"]) -> Annotated[Tensor, "p"]:
    """Each weight's likely size: as it starts, and no less than that of a layer of unit gain."""
    reach, held = torch.zeros_like(start), len(wiring.state)
    for sizes, weights in zip(wiring.views(reach)[held:], wiring.views(start)[held:], strict=True):
        of_unit_gain = math.prod(weights.shape[1:]) ** -0.5
        sizes.fill_(max(float(weights.square().mean().sqrt()), of_unit_gain))
    return reach
