"""The settings of `kind: file`. All but `standardise` are filled in when the table is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NoReturn

import torch
from annotated_types import Gt, Lt

from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Estimate, Measure, Population
from risksweep_workers.distributions.labels import Additive, Categorical
from risksweep_workers.distributions.table.records import Records
from risksweep_workers.distributions.table.split import Split
from risksweep_workers.losses import PerRow, Score, Scores
from risksweep_workers.settings import Attachment, Count, Refusal

SHUFFLE = 30e-9  # seconds a row, and four times that with classes or groups


@dataclass(frozen=True, kw_only=True)
class Table(Distribution):
    """The rows of a table, split into training and test rows anew for each seed."""

    table: Attachment  # of `Records`
    task: Literal["regression", "classification"]
    n_rows: Count  # without those of a test file
    n_train: Count  # the largest n; every other row is held out
    test_fraction: Annotated[float, Gt(0), Lt(1)] | None = None
    standardise: bool = True
    standardise_target: bool = False  # real labels only; risks are then in its units

    finite, centred = True, False

    @property
    def records(self) -> Records:
        records: Records = self.table.content
        return records

    @property
    def n_classes(self) -> int:
        return len(self.records.classes)

    @property
    def noiseless(self) -> bool:
        return False

    @property
    def knows_bayes(self) -> bool:
        return False

    @property
    def adapts(self) -> bool:
        records = self.records
        fitted = self.standardise or not records.complete or bool(records.indicators.any())
        return fitted or records.times is not None

    def population(self, device: torch.device) -> Unknown:
        return Unknown(self, device)

    def split(
        self, seeds: Sequence[int], device: torch.device, n: int, of: int, replicate: bool
    ) -> Split:
        return Split(self, seeds, device, n, of, replicate)

    def split_cost(self, n: int) -> Cost:
        records = self.records
        rows, uneven = len(records.labels), bool(records.classes) or records.groups is not None
        seconds = 30 * CALL + rows * SHUFFLE * (1 + 3 * uneven) + 16 * n * self.d * ELEMENT
        cost = Cost(30 * CALL, seconds, kept=16 * rows, scratch=64 * rows + 24 * n * self.d)
        return cost + self.sample_cost(n)

    def shortage(self, n: int, replicate: bool) -> Refusal | None:
        if n > self.n_train:
            limit = f"{self.table} has {self.n_train:,} training rows, so n cannot be {n:,}"
            return Refusal("n", f"{limit}; use at most {self.n_train}, or n: all")
        if replicate and self.records.times is not None:
            reason = "needs two samples alike, and rows in time order give only one"
            return Refusal("bias_variance", f"{reason}; remove it, or remove time")
        if replicate and 2 * n > self.n_train:
            reason = f"bias_variance needs two samples of n from {self.n_train:,} training rows"
            return Refusal("n", f"{reason}; use at most {self.n_train // 2}")
        return None

    def refusal(self, key: str, name: str, score: Score) -> Refusal | None:
        if not self.n_classes and not score.regression:
            remedy = "use square, absolute or huber, or task: classification"
            return Refusal(key, f"{name} is for classes, and these labels are real; {remedy}")
        return super().refusal(key, name, score)


class Unknown(Population):
    """The law behind a table. Test labels stand in for the truth, and zero for the Bayes risk."""

    def __init__(self, data: Table, device: torch.device) -> None:
        super().__init__(data.d, Categorical() if data.n_classes else Additive(0.0), device)
        self.data = data

    def inputs(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("a table has no rows but its own")

    def truth(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("the Bayes predictor of a table is unknown")

    def bayes_risk(self, score: Score) -> Estimate:
        return Estimate(0.0)

    def pointwise(self, measure: Measure, score: Scores, truth: Scores) -> PerRow:
        return measure.score.value(score, truth)
