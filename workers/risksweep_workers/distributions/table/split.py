"""The training and test rows of a stack of seeds, preprocessed as n training rows decide."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.distributions.base import Rows, Sample
from risksweep_workers.distributions.table.orders import shuffled
from risksweep_workers.distributions.table.records import Floats, Integers, Preprocessing
from risksweep_workers.streams import Purpose, stream

if TYPE_CHECKING:
    from risksweep_workers.distributions.table.distribution import Table


class Split:
    """Fitted on the first n rows of a job that has `of` rows, the rest being for validation."""

    def __init__(
        self,
        data: Table,
        seeds: Sequence[int],
        device: torch.device,
        n: int,
        of: int,
        replicate: bool,
    ) -> None:
        self.data, self.records, self.device = data, data.records, device
        orders = np.stack([self._order(seed) for seed in seeds])
        # A replicate starts from the other end, so it shares no row while n is at most half.
        training = orders[:, : data.n_train][:, :: -1 if replicate else 1]
        self.training: Annotated[Integers, "seed of"] = training[:, self.window(of)]
        self.test, self.test_groups = self._held_out(orders)
        self.label_units = self._label_units(training)

        self.preprocessing: Preprocessing | None = None
        x = self.records.expand(self.records.values[self.training[:, :n]])
        if data.adapts:
            self.preprocessing = Preprocessing.fit(self.records, x, data.standardise)
        self.sample = Sample(self._prepared(x), self._labels(self.training[:, :n]))

    def window(self, n: int) -> slice:
        """Which of all training rows a job of n has: in time order, the latest."""
        start = 0 if self.records.times is None else self.data.n_train - n
        return slice(start, start + n)

    def rows(self, index: Annotated[Integers, "seed n"]) -> Sample:
        return Sample(self.inputs(self.records.values[index]), self._labels(index))

    def inputs(self, values: Annotated[Floats, "seed n column"]) -> Rows:
        """Rows as models see them. `values` is overwritten."""
        return self._prepared(self.records.expand(values))

    def validating(self, start: int, end: int) -> Annotated[Tensor, "seed rows"] | None:
        """Which of these training rows share no group or time with earlier ones, if any do not."""
        units = self.records.times if self.records.groups is None else self.records.groups
        if units is None:
            return None
        apart = units[self.training[:, start:end]] != units[self.training[:, start - 1, None]]
        return torch.from_numpy(apart | ~apart.any(1, keepdims=True)).to(self.device)

    def _order(self, seed: int) -> Integers:
        if self.records.times is not None:
            return np.arange(len(self.records.labels))
        order = shuffled(self.records, self.data.n_rows, stream(seed, Purpose.INPUTS))
        return np.append(order, np.arange(self.data.n_rows, len(self.records.labels)))

    def _held_out(self, orders: Integers) -> tuple[Integers, Integers | None]:
        """The test rows, and their groups numbered from 1.

        Rows whose group began among the training rows get 0, and do not count.
        """
        test, groups = orders[:, self.data.n_train :], self.records.groups
        if groups is None:
            return test, None
        return test, (np.diff(groups[orders[:, self.data.n_train - 1 :]]) != 0).cumsum(1)

    def _prepared(self, x: Floats) -> Rows:
        x = self.preprocessing.apply(x) if self.preprocessing else x
        return torch.from_numpy(np.ascontiguousarray(x)).to(self.device)

    def _label_units(self, training: Integers) -> tuple[Floats, Floats] | None:
        """The mean and deviation of all training labels, so that every n has the same units."""
        if not self.data.standardise_target or self.data.n_classes:
            return None
        y = self.records.labels[training][:, None]
        varies = np.ptp(y, axis=-1, keepdims=True) > 0
        return y.mean(-1, keepdims=True), np.where(varies, y.std(-1, keepdims=True), 1)

    def _labels(self, index: Integers) -> Annotated[Tensor, "seed output n"]:
        y, k = self.records.labels[index][:, None], self.data.n_classes
        if self.label_units:
            y = (y - self.label_units[0]) / self.label_units[1]
        if k:
            y = 2 * y - 1 if k == 2 else (y == np.arange(k)[:, None]).astype(np.float64)
        return torch.from_numpy(np.ascontiguousarray(y)).to(self.device)
