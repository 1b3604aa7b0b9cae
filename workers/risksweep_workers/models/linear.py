"""Linear functions of the first m coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, ELEMENT, Cost, blocks
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.distributions.targets import LinearTarget
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.losses import Score, Square
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Best, Model, PerJob, Shape, Thetas
from risksweep_workers.models.features import FeatureModel, Features, Moments, after_ones
from risksweep_workers.models.linear_risks import closed_form
from risksweep_workers.models.linear_risks.base import LinearRisk
from risksweep_workers.models.linear_risks.squares import TeacherSquares, has_affine_truth
from risksweep_workers.settings import Count, Refusal, SameAs


@dataclass(frozen=True, kw_only=True)
class Linear(FeatureModel):
    """f(x) = Σ θⱼxⱼ over j ≤ m."""

    m: Annotated[Count, SameAs("d", word="all")]

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Coordinates:
        return Coordinates(self, population, seeds, sample.y.shape[1])

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return closed_form(data, measure) is not None

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        known = self.has_closed_form(data, Measure(score))
        return None if known else super().search_seconds(data, score)

    def impossibility(self, data: Distribution) -> Refusal | None:
        return Refusal("m", "a linear model needs m ≤ d") if self.m > data.d else None

    def contains(self, data: Distribution) -> bool:
        if not (isinstance(data, Teacher) and has_affine_truth(data)):
            return False
        return self.m == data.d if isinstance(data.target, LinearTarget) else self.intercept

    def lift_cost(self, shape: Shape) -> float:
        return self.m * ELEMENT

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        return Cost(10 * CALL, 6 * jobs * self.m * ELEMENT)

    def quadrature_cost(self, data: Distribution, measure: Measure) -> float:
        form = closed_form(data, measure)
        return form.passes(measure) * ELEMENT if form else 0.0

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        known = self.has_closed_form(data, Measure(score))
        return Cost() if known else super().best_cost(shape, data, score)


class Coordinates(Features):
    def __init__(
        self, model: Linear, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        self.m = model.m
        self._forms: dict[Measure, LinearRisk | None] = {}

    def features(self, x: Tensor) -> Tensor:
        return x[..., : self.m].expand(len(self.seeds), -1, -1)

    @cached_property
    def moments(self) -> Moments | None:
        form = self._form(Measure(Square()))
        if not isinstance(form, TeacherSquares):
            return None
        m, first = min(self.m, LARGEST_CLOSED_FORM), 1 - self.intercept
        mean = form.offset + form.centre * float(form.beta.sum())
        means = after_ones(torch.full_like(form.sd[:m], form.centre))[first:]
        variances = pad(form.sd[:m] ** 2, (1, 0))[first:]
        gram = torch.outer(means, means) + variances.diag()
        cross = mean * means + variances * pad(form.beta[:m], (1, 0))[first:]
        power = mean**2 + float((form.sd * form.beta).square().sum()) + form.rest
        return Moments(gram[None], cross[None], power)

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        form = self._form(measure)
        assert form
        weights = torch.unflatten(theta.flatten(0, 1), -1, (-1, self.outputs))
        intercept = weights[:, 0] if self.intercept else torch.zeros_like(weights[:, 0])
        slopes = weights[:, int(self.intercept) :]
        # Quadrature spreads each predictor over many nodes.
        parts = blocks(len(weights), int(form.passes(measure)) // 8)
        values = [form.expected(intercept[some], slopes[some]) for some in parts]
        return torch.cat(values).view(theta.shape[:2])

    def best(self, models: Sequence[Model], score: Score) -> Best:
        if not (form := self._form(Measure(score))):
            return super().best(models, score)
        shape = Shape(0, self.population.d, self.outputs)
        ms = [model.width(shape) - self.intercept for model in models]
        intercept, slopes = form.best(ms, self.intercept)
        weights = torch.cat([intercept[:, None], slopes], 1) if self.intercept else slopes
        theta = weights.flatten(1).expand(len(self.seeds), -1, -1)
        excess = theta.new_tensor([0 if form.reaches_bayes(m) else torch.nan for m in ms])
        method = torch.full_like(theta[..., 0], Method.exact)
        return Best(theta, method, excess.expand_as(method))

    def _form(self, measure: Measure) -> LinearRisk | None:
        if measure not in self._forms:
            form = closed_form(self.population.data, measure)
            self._forms[measure] = form(self.population, measure) if form else None
        return self._forms[measure]
