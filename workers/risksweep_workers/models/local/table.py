"""Rules that keep one constant for each key met in training, and a default for all other keys.

Keys get slots 1, 2, … in the order in which training rows first have them, so slots are nested
in n. θ holds the number of slots in use, then the default, then each slot's constant.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Population, Rows, Sample
from risksweep_workers.grouping import positions
from risksweep_workers.losses import Loss
from risksweep_workers.models.base import PerJob, Predictions, Rule, Shape, Thetas
from risksweep_workers.models.local.constants import from_mean, needs_order, of_groups, of_rows

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Keys = Annotated[Tensor, "seed n"]

SEARCH = 40e-9  # seconds to sort one key, or to find one among sorted keys


def table_size(slots: int, outputs: int) -> int:
    return 1 + (1 + slots) * outputs


def is_listed(keys: int | None, n: int) -> bool:
    """Whether there are so few possible keys that a list of them all beats a search."""
    return keys is not None and keys <= 4 * n + 4096


def table_cost(shape: Shape, keys: int | None) -> Cost:
    listed = is_listed(keys, shape.n)
    seconds = shape.n * (20 * shape.outputs * ELEMENT + (0 if listed else 3 * SEARCH))
    kept = 8 * (5 * shape.n + (keys or 0) * listed)
    return Cost(60 * CALL, seconds + kept * ELEMENT / 8, kept, 8 * shape.n * (12 + 4 * shape.d))


class Table(Rule):
    def __init__(
        self,
        population: Population,
        seeds: Sequence[int],
        sample: Sample,
        *,
        keys: int | None,
        pooled: bool,
    ) -> None:
        """Keys lie in range(`keys`), if given. The default is 0, or fits all rows if `pooled`."""
        super().__init__(population, seeds, sample.y.shape[1])
        self.y, self.pooled = sample.y, pooled
        self.row_keys = self.keys(sample.x)
        n = self.row_keys.shape[1]
        rows = torch.arange(n, device=self.y.device).expand_as(self.row_keys)
        self.sorted_keys = None
        if keys and is_listed(keys, n):
            first_rows = rows.new_full((len(seeds), keys), n)
            first_rows.scatter_reduce_(1, self.row_keys, rows, "amin")
        else:
            self.sorted_keys, first_rows = self.row_keys.sort(dim=1, stable=True)
            repeats = self.sorted_keys[:, 1:] == self.sorted_keys[:, :-1]
            first_rows[:, 1:].masked_fill_(repeats, n)
        # How many slots are in use up to each row. The last entry serves the keys of no row.
        self.used = rows.new_zeros(len(seeds), n + 1).scatter_(1, first_rows, 1).cumsum_(1)
        self.used[:, n] = 0
        self.key_slots = self.used.gather(1, first_rows)
        self.slots = self._slots(self.row_keys)

    @abstractmethod
    def keys(self, x: Rows) -> Keys: ...

    def lift(self, x: Rows) -> Annotated[Tensor, "seed n 1"]:
        return self._slots(self.keys(x))[..., None]

    def lift_sample(self, x: Rows) -> Annotated[Tensor, "seed n 1"]:
        return self.slots[..., None]

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        used, values = self.unpack(theta)
        slots, used, count = lifted.mT[:, None], used[..., None, None], values.shape[-1]
        # A slot that is not in use takes the default. Mend whichever is shorter, θ or the rows.
        if count < lifted.shape[1]:
            in_use = torch.arange(count + 1, device=theta.device) <= used
            values, slots = (
                pad(values, (0, 1)).where(in_use, values[..., :1]),
                slots.clamp(max=count),
            )
        else:
            slots = slots * (slots <= used)
        return values.gather(3, slots.expand(*values.shape[:3], -1))

    def unpack(self, theta: Thetas) -> tuple[PerJob, Annotated[Tensor, "seed job output slot"]]:
        """The number of slots in use, and their constants, with the default as slot 0."""
        return theta[..., 0].long(), self.weights(theta[..., 1:])

    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        theta = self.population.zeros(len(self.seeds), len(cells), max(c.size for c in cells))
        values, loss = self.unpack(theta)[1], cells[0].loss
        totals, counts = torch.zeros_like(values[:, 0]), torch.zeros_like(values[:, 0, :1])
        counted = 0
        for n, jobs in sorted(positions(cell.n for cell in cells).items()):
            slots = (cells[jobs[0]].size - 1) // self.outputs
            if needs_order(loss):
                found = self._from_order(loss, n, slots)
            else:
                # Only the rows that the last n lacked are added.
                y, where = self.y[..., counted:n], self.slots[:, None, counted:n]
                totals.scatter_add_(2, where.expand_as(y), y)
                counts.scatter_add_(2, where, torch.ones_like(y[:, :1]))
                counted, found = n, totals[..., :slots] / counts[..., :slots].clamp(min=1)
                if self.pooled:
                    found[..., 0] = self.y[..., :n].sum(-1) / n
                found = from_mean(loss, found)
            for job in jobs:
                theta[:, job, 0], values[:, job, :, :slots] = self.used[:, n - 1], found
        return theta, {}

    def _from_order(self, loss: Loss, n: int, slots: int) -> Annotated[Tensor, "seed 1 slot"]:
        y = self.y[:, 0, :n]
        found = of_groups(loss, y, self.slots[:, :n], slots)
        found[:, 0] = of_rows(loss, y) if self.pooled else 0
        return found[:, None]

    def _slots(self, keys: Keys) -> Keys:
        """Each key's slot, or 0 if no training row has it."""
        if self.sorted_keys is None:
            return self.key_slots.gather(1, keys)
        place = torch.searchsorted(self.sorted_keys, keys).clamp_(max=self.sorted_keys.shape[1] - 1)
        return self.key_slots.gather(1, place).mul_(self.sorted_keys.gather(1, place) == keys)
