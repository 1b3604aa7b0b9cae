"""A cell: every setting of a job but its seed."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Le

from risksweep_workers.custom.checks import code_refusal
from risksweep_workers.custom.distribution import CustomDistribution
from risksweep_workers.custom.loss import CustomLoss, CustomScore
from risksweep_workers.custom.module import CustomModel
from risksweep_workers.distributions import DISTRIBUTIONS
from risksweep_workers.distributions.base import Distribution, Measure
from risksweep_workers.losses import LOSSES, SCORES, Loss, Score
from risksweep_workers.models import MODELS
from risksweep_workers.models.base import Model, Search, Shape
from risksweep_workers.penalties import L2, PENALTIES, Penalty
from risksweep_workers.settings import (
    TUNABLE,
    Count,
    DefaultBy,
    NonNegative,
    OneOf,
    Refusal,
    Tuned,
    Value,
    build,
    flatten,
)
from risksweep_workers.solvers import SOLVERS
from risksweep_workers.solvers.base import Solver

VALIDATION_SHARE = 5  # one row in this many
PENALTY_KEYS = ("lam", "penalty")  # which a model that is a `rule` ignores

# The built-in parts, and the adapters of the user's own code, which are built on them.
ALL_MODELS = ChainMap[str, type]({"custom": CustomModel}, MODELS)
ALL_DISTRIBUTIONS = ChainMap[str, type]({"custom": CustomDistribution}, DISTRIBUTIONS)
ALL_LOSSES = {**LOSSES, "custom": CustomLoss}
ALL_SCORES = {**SCORES, "custom": CustomLoss, "custom_score": CustomScore}


def _usual_dtype(chosen: Mapping[str, Any]) -> Value:
    return str(chosen["solver"].dtype or chosen["model"].dtype)


@dataclass(frozen=True, kw_only=True)
class Cell:
    n: Count
    model: Annotated[Model, OneOf(ALL_MODELS)]
    solver: Annotated[Solver, OneOf(SOLVERS, "exact")]
    data: Annotated[Distribution, OneOf(ALL_DISTRIBUTIONS, "teacher", key="kind")]
    loss: Annotated[Loss, OneOf(ALL_LOSSES, "square")]
    score: Annotated[Score, OneOf(ALL_SCORES, follows="loss")]
    penalty: Annotated[Penalty, OneOf(PENALTIES, "l2")]
    lam: NonNegative = 0.0
    dtype: Annotated[Literal["float32", "float64"], DefaultBy(_usual_dtype)]
    n_test: Annotated[int, Ge(2), Le(10**9)] = 10_000
    closed_form: bool = True
    bias_variance: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", self.data.scored_in(self.score))
        object.__setattr__(self, "model", self.model.on(self.data))
        if self.model.rule:  # it ignores the penalty, which must then not tell its cells apart
            object.__setattr__(self, "penalty", L2())
            object.__setattr__(self, "lam", 0.0)

    @cached_property
    def settings(self) -> dict[str, Value]:
        return flatten(self)

    def name(self, key: str) -> str:
        """A choice as the spec wrote it: the user's code goes by its name, not its adapter's."""
        return str(self.settings.get(f"{key}_code", self.settings[key]))

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.n, self.data.d, self.data.outputs)

    @cached_property
    def size(self) -> int:
        """The length of θ."""
        return self.model.size(self.shape)

    @cached_property
    def tuned(self) -> dict[str, Tuned]:
        """The candidates of each setting that is chosen on validation rows."""
        found = {key: self.settings.get(key) for key in TUNABLE}
        return {key: values for key, values in found.items() if isinstance(values, tuple)}

    @cached_property
    def candidates(self) -> list[Self]:
        """The cells that this one chooses among. Solvers see only these, which tune nothing."""
        if not self.tuned:
            return [self]
        picks = (zip(self.tuned, pick, strict=True) for pick in product(*self.tuned.values()))
        return [build(type(self), self.settings | dict(pick)) for pick in picks]

    def trials(self) -> list[Self]:
        """The candidates, on the rows that are left beside the validation rows."""
        n = self.n - self.n // VALIDATION_SHARE
        return [replace(cell, n=n) for cell in self.candidates] if self.tuned else []

    def canonical(self) -> Self:
        model = self.model.canonical(self.data)
        return self if model == self.model else replace(self, model=model)

    @property
    def knows_bayes(self) -> bool:
        return self.data.knows_bayes and not self.score.opaque

    def exactly(self, measure: Measure) -> bool:
        """Whether the measure is tried in closed form, which this cell's settings alone decide."""
        tried = self.closed_form and not self.score.opaque
        return tried and self.model.has_closed_form(self.data, measure)

    @cached_property
    def search(self) -> Search | None:
        """The search that its decomposition waits for, if any."""
        if self.data.finite or self.score.opaque:
            return None
        needed = self.model.search_seconds(self.data, self.score) is not None
        return Search(self.model, self.data, self.score) if needed else None

    def sharing(self) -> Hashable:
        """Cells that agree on this share a seed's data, and within a lineage all else."""
        family = self.model.kin(), 0 if self.model.nests_in_n(self) else self.n
        measuring = self.score, self.n_test, self.closed_form, self.bias_variance
        return self.data, family, self.loss, self.penalty, measuring

    @cached_property
    def fusion(self) -> Hashable:
        """Cells that agree on this are fitted in one call of their solver."""
        fused = self.solver.fuses
        return frozenset(item for item in self.settings.items() if item[0] not in fused)

    def derived(self) -> dict[str, Value]:
        """Columns that follow from the settings, whichever candidate is chosen."""
        first, *others = (cell.solver.derived(cell) for cell in self.candidates)
        agreed = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
        sizes = {"n_params": self.model.n_params(self.shape), "outputs": self.data.outputs}
        return agreed | sizes | dict.fromkeys(PENALTY_KEYS if self.model.rule else ())

    def refusal(self) -> Refusal | None:
        """Why these parts cannot work together. A spec that asks for them is an error."""
        return next((r for cell in self.candidates for r in cell._refusals() if r), None)

    def impossibility(self) -> Refusal | None:
        """Why these sizes have no meaning together. A grid drops such cells."""
        if self.tuned and self.n < VALIDATION_SHARE:
            return Refusal("n", f"tuning needs n ≥ {VALIDATION_SHARE}")
        if shortage := self.model.shortage(self.n):
            return shortage
        solving = (cell.solver.impossibility(cell) for cell in self.trials() or [self])
        return self.model.impossibility(self.data) or next(filter(None, solving), None)

    def _refusals(self) -> Iterator[Refusal | None]:
        model = self.name("model")
        yield self.data.shortage(self.n, self.bias_variance)
        yield code_refusal(self)
        yield self.data.refusal("loss", self.name("loss"), self.loss)
        yield self.data.refusal("score", self.name("score"), self.score)
        yield self.model.refusal(self)
        if self.penalty.weighted and not self.model.rough:
            reason = f"smooth weighs features by frequency, which {model} lacks; use l2"
            yield Refusal("penalty", reason)
        if self.model.rule and not self.solver.minimises:
            yield Refusal("solver", f"{model} is not trained by steps; use exact")
        if self.bias_variance and not self.score.quadratic:
            yield Refusal("bias_variance", "splits only the square loss; add score: square")
        yield self.solver.refusal(self)
        if self.solver.dtype not in (None, self.dtype):
            remedy = "give dtype only to the algorithms that use gd, sgd or adam"
            yield Refusal("dtype", f"{self.name('solver')} works in {self.solver.dtype}; {remedy}")
