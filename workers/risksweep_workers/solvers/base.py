"""What the planner and a batch need from a solver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, ClassVar

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, FLOP, Cost
from risksweep_workers.models.base import Thetas
from risksweep_workers.settings import Refusal, Value
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True)
class Fit:
    theta: Thetas  # in float64
    # An objective above this is a blow-up. None, or NaN, where the solver cannot diverge.
    ceiling: Annotated[Tensor, "seed job"] | None = None
    columns: dict[str, Annotated[Tensor, "seed job"]] = field(default_factory=dict)
    # True where the infimum lies at infinity. θ is then the direction in which it is approached,
    # or, if only some rows separate, a distant point at which the objective has reached it.
    unbounded: Annotated[Tensor, "seed job"] | None = None

    def separated(self) -> Annotated[Tensor, "seed job"]:
        """Where θ is only a direction, along which the loss of every row tends to zero."""
        if self.unbounded is None or "separable" not in self.columns:
            return self.theta.new_zeros(self.theta.shape[:2], dtype=torch.bool)
        return self.unbounded & (self.columns["separable"] == 1)

    def diverged(self, objective: Annotated[Tensor, "seed job"]) -> Annotated[Tensor, "seed job"]:
        if self.ceiling is None:
            return torch.zeros_like(objective, dtype=torch.bool)
        return ~(objective <= self.ceiling) & ~self.ceiling.isnan()


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    fuses: ClassVar[frozenset[str]] = frozenset()  # settings that may differ within one `solve`
    minimises: ClassVar[bool] = False  # true if the output is the objective's exact minimiser
    needs_smoothness: ClassVar[bool] = False  # true if it cannot take a loss with a kink
    dtype: ClassVar[str | None] = None  # the one that it works in, if the cell has no say

    @abstractmethod
    def refusal(self, cell: Cell) -> Refusal | None:
        """Why the solver cannot take this loss or model. A spec that asks for it is an error."""

    def impossibility(self, cell: Cell) -> Refusal | None:
        return None

    def derived(self, cell: Cell) -> dict[str, Value]:
        """Columns that follow from the cell's settings."""
        return {}

    def cost(self, cells: Sequence[Cell]) -> Cost:
        """An estimate, which sizes batches. By default, a dense factorisation for each cell."""
        n, p = max(cell.n for cell in cells), max(cell.size for cell in cells)
        seconds = len(cells) * 4 * n * p * min(n, p) * FLOP
        return Cost(50 * len(cells) * CALL, seconds, 8 * len(cells) * p, 24 * n * p)

    @abstractmethod
    def solve(self, trial: Trial, cells: Sequence[Cell]) -> Fit:
        """Fit every cell on every seed. Up to rounding, no job depends on its neighbours."""
