"""The user's `sample(rng, n, d) -> (x, y)`, which may declare `classes`, `bounds` and `bayes`.

It is always asked for the same number of rows, and each such chunk is shuffled. So samples are
nested in n, and a prefix is a fair sample, however the function orders its draws.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.cost import CALL, DRAW, Cost, blocks
from risksweep_workers.custom.code import (
    CodeError,
    RowFunction,
    agree,
    blaming,
    by_row,
    loaded,
    numbers,
    seeded,
)
from risksweep_workers.distributions.base import (
    Distribution,
    Estimate,
    Observed,
    Population,
    Rows,
    Sample,
)
from risksweep_workers.distributions.labels import Additive, Categorical
from risksweep_workers.distributions.teacher import FEWEST_ROWS, MOST_ROWS, SAMPLED_VALUES
from risksweep_workers.losses import Score, Scores
from risksweep_workers.settings import DERIVED, Attachment
from risksweep_workers.streams import Purpose, Streams

Array = NDArray[np.float64]
CPU = torch.device("cpu")
CHECKED_CHUNKS, SURPRISE = 4, 6  # `bayes` is refused if it is off by this many standard errors


class Declared(NamedTuple):
    sample: Any
    classes: int
    bounds: tuple[float, float] | None
    bayes: Any


@dataclass(frozen=True, kw_only=True)
class CustomDistribution(Distribution):
    kind_code: Attachment
    # E[y|x] settles the best score for classes, but for real labels only under the square loss.
    square: bool = field(default=True, repr=False, metadata=DERIVED)

    centred, how_to_bound = False, "declare your distribution's `bounds`"

    def scored_in(self, score: Score) -> Self:
        return self if score.quadratic == self.square else replace(self, square=score.quadratic)

    @property
    def declared(self) -> Declared:
        return _declared(self.kind_code, self.kind_code.content)

    @property
    def n_classes(self) -> int:
        return self.declared.classes

    @property
    def noiseless(self) -> bool:
        return False

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.declared.bounds

    @property
    def knows_bayes(self) -> bool:
        return self.declared.bayes is not None and (self.square or self.n_classes > 0)

    @property
    def chunk(self) -> int:
        """The rows of one call: 1024, or fewer if they are long."""
        return int(np.clip(2**20 >> (self.d - 1).bit_length(), 16, 1024))

    def population(self, device: torch.device) -> Population:
        population = Sampled(self, device)
        return population if self.knows_bayes else Observed(population)

    def split_cost(self, n: int) -> Cost:
        values = self.chunk * (self.d + self.outputs)
        return Cost(0, 50 * CALL + 2 * values * DRAW, kept=24 * values, scratch=16 * n * self.d)

    def check(self) -> None:
        _check(self)


class Sampled(Population):
    data: CustomDistribution

    def __init__(self, data: CustomDistribution, device: torch.device) -> None:
        super().__init__(data.d, Categorical() if data.n_classes else Additive(0.0), device)
        self.data, self.code = data, data.kind_code
        self._spare: WeakKeyDictionary[Streams, list[Array]] = WeakKeyDictionary()

    def observe(self, inputs: Streams, noise: Streams, rows: int) -> Sample:
        none = np.empty((0, self.d + self.data.outputs))
        spare = self._spare.setdefault(inputs, [none] * len(inputs.generators))
        drawn = np.empty((len(spare), rows, none.shape[1]))
        for place, generator in enumerate(inputs.generators):
            chunks = range(len(spare[place]), rows, self.data.chunk)
            found = np.concatenate([spare[place], *(self._chunk(generator) for _ in chunks)])
            drawn[place], spare[place] = found[:rows], found[rows:].copy()
        both = torch.from_numpy(drawn).to(self.device)
        return Sample(both[..., : self.d].contiguous(), both[..., self.d :].mT.contiguous())

    def inputs(self, streams: Streams, rows: int) -> Rows:
        return self.observe(streams, streams, rows).x

    @cached_property
    def mean(self) -> RowFunction:
        return RowFunction(self.code, self.data.declared.bayes, self.data.outputs, "`bayes`")

    def truth(self, x: Tensor) -> Scores:
        mean = self.mean(x).mT
        if not self.data.n_classes:
            return mean
        total = mean.sum(-2) if self.data.outputs > 1 else mean.new_ones(1)
        if mean.min() < 0 or mean.max() > 1 or (total - 1).abs().max() > 1e-5:
            wanted = "each class's chance" if self.data.outputs > 1 else "the chance of y = 1"
            raise CodeError.of(self.code, f"must give {wanted} as `bayes`")
        return mean if self.data.outputs > 1 else 2 * mean - 1

    def bayes_risk(self, score: Score) -> Estimate:
        return _bayes_risk(self.data, score)

    def _chunk(self, generator: np.random.Generator) -> Array:
        """Rows of x and then y."""
        code, n, bounds = self.code, self.data.chunk, self.data.bounds
        with seeded(generator), blaming(code), torch.device("cpu"):
            drawn = self.data.declared.sample(generator, n, self.d)
        if not (isinstance(drawn, tuple | list) and len(drawn) == 2):
            raise CodeError.of(code, f"must return a pair (x, y), not {type(drawn).__name__}")
        x, y = numbers(code, drawn[0], "x"), numbers(code, drawn[1], "y")
        x = x.reshape(by_row(code, x.shape, n, self.d, "x"))
        y = y.reshape(by_row(code, y.shape, n, 1, "y"))
        if bounds and not bounds[0] <= x.min() <= x.max() <= bounds[1]:
            raise CodeError.of(code, f"drew x outside its bounds {bounds}")
        return np.concatenate([x, self._encoded(y)], axis=1)[generator.permutation(n)]

    def _encoded(self, y: Array) -> Array:
        if not (classes := self.data.n_classes):
            return y
        if classes == 2:
            if np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all():
                return np.where(y > 0, 1.0, -1.0)
        elif (encoded := np.equal(y, np.arange(classes))).any(1).all():
            return encoded.astype(np.float64)
        wanted = "0 and 1, or −1 and 1" if classes == 2 else f"0 to {classes - 1}"
        raise CodeError.of(self.code, f"has {classes} classes, so its labels must be {wanted}")


@lru_cache(maxsize=256)
def _declared(code: Attachment, content: Hashable) -> Declared:
    """Read a function, an object with a `sample` method, or the class of such an object.

    The cache sees the content too: an earlier object of this digest may since have been changed.
    """
    given = loaded(code)
    with blaming(code), seeded(np.random.default_rng(0)):
        given = given() if isinstance(given, type) else given
    sample, classes = getattr(given, "sample", given), getattr(given, "classes", None) or 0
    if not callable(sample):
        raise CodeError.of(code, "must be a function sample(rng, n, d), or have such a method")
    if not isinstance(classes, Integral) or int(classes) < 0 or classes == 1:
        raise CodeError.of(code, f"has classes = {classes!r}; give their number, from 2")
    if (bounds := getattr(given, "bounds", None)) is not None:
        ends = numbers(code, bounds, "bounds")
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise CodeError.of(code, f"has bounds = {bounds!r}; give (low, high)")
        bounds = float(ends[0]), float(ends[1])
    return Declared(sample, int(classes), bounds, getattr(given, "bayes", None))


@lru_cache(maxsize=1024)
def _check(data: CustomDistribution) -> None:
    law, code = Sampled(data, CPU), data.kind_code
    x, y = data.sample(law, [0], CHECKED_CHUNKS * data.chunk)
    again = data.sample(law, [0], data.chunk)
    if not (
        torch.equal(again.x, x[:, : data.chunk]) and torch.equal(again.y, y[..., : data.chunk])
    ):
        raise CodeError.of(code, "draws other rows each time from one seed; draw from rng alone")
    if data.declared.bayes is None:
        return
    law.mean.check(x[0])
    if agree(y, truth := law.truth(x)):
        return
    # Every risk rests on it. If it is E[y|x], what it misses is unrelated to any function of x.
    missed, spread = y - truth, (y - truth).square()
    if data.n_classes:  # a rare label's variance is better known than seen
        spread = spread.maximum(1 - truth**2 if data.outputs == 1 else truth * (1 - truth))
    for weights in (torch.ones_like(truth), truth, x.mT[:, :16, None]):
        errors = (weights.square() * spread).sum(-1).sqrt()
        if ((weights * missed).sum(-1).abs() > SURPRISE * errors).any():
            wanted = "the chances of the classes" if data.n_classes else "E[y|x]"
            raise CodeError.of(code, f"has a `bayes` that its labels contradict; give {wanted}")


@lru_cache(maxsize=1024)
def _bayes_risk(data: CustomDistribution, score: Score) -> Estimate:
    """A mean over rows that no seed changes, on the CPU, so that every device gets the same."""
    law, streams = Sampled(data, CPU), Streams([0], Purpose.REFERENCE, CPU, replicate=True)
    rows, parts = int(np.clip(SAMPLED_VALUES // 4 // data.d, FEWEST_ROWS, MOST_ROWS // 4)), []
    for some in blocks(rows, data.d):
        x, y = law.observe(streams, streams, some.stop - some.start)
        truth = law.truth(x)
        parts += [
            Categorical().least_risk(score, truth) if data.n_classes else score.value(truth, y)
        ]
    risks = torch.cat(parts, dim=-1)
    unit = float(risks.max()) or 1.0  # or the squares could overflow
    se = unit * float((risks / unit).std()) / math.sqrt(rows)
    return Estimate(float(risks.mean()), max(se, 1 / rows) if data.n_classes else se)
