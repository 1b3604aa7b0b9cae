"""A cell: every setting of a job but its seed."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

from annotated_types import Ge, Le

from risksweep_workers.distributions import DISTRIBUTIONS
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.losses import LOSSES, PENALTIES, Loss, Penalty
from risksweep_workers.models import MODELS
from risksweep_workers.models.base import Model
from risksweep_workers.settings import (
    Count,
    DefaultBy,
    NonNegative,
    OneOf,
    Refusal,
    Value,
    flatten,
)
from risksweep_workers.solvers import SOLVERS
from risksweep_workers.solvers.base import Solver


@dataclass(frozen=True, kw_only=True)
class Cell:
    n: Count
    model: Annotated[Model, OneOf(MODELS)]
    solver: Annotated[Solver, OneOf(SOLVERS)]
    data: Annotated[Teacher, OneOf(DISTRIBUTIONS, "teacher", key="kind")]
    loss: Annotated[Loss, OneOf(LOSSES, "square")]
    penalty: Annotated[Penalty, OneOf(PENALTIES, "l2")]
    lam: NonNegative = 0.0
    dtype: Annotated[Literal["float32", "float64"], DefaultBy(lambda chosen: chosen["model"].dtype)]
    n_test: Annotated[int, Ge(2), Le(10**9)] = 10_000
    closed_form: bool = True

    @cached_property
    def settings(self) -> dict[str, Value]:
        return flatten(self)

    @property
    def n_params(self) -> int:
        return self.model.n_params(self.data.d)

    @property
    def exact_risk(self) -> bool:
        """Whether the risk is tried in closed form, which this cell's settings alone decide."""
        return self.closed_form and self.loss.quadratic and self.model.has_closed_form

    def sharing(self) -> Hashable:
        """Cells that agree on this share a seed's data, features, test set and best in class."""
        family = replace(self.model, m=1) if self.model.nested else self.model
        return self.data, family, self.loss, self.penalty, self.n_test, self.closed_form

    def fusion(self) -> Hashable:
        """Cells that agree on this are fitted in one call of their solver."""
        return tuple(item for item in self.settings.items() if item[0] not in self.solver.fuses)

    def impossibility(self) -> Refusal | None:
        """Why these sizes have no meaning together. A grid drops such cells."""
        return self.model.impossibility(self.data.d) or self.solver.impossibility(self)
