"""Products of functions of single coordinates, in order of total degree."""

from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# A (coordinate, function) pair for each factor. Function 0 is the constant, which is left out.
Term = tuple[tuple[int, int], ...]


def graded(d: int, last: int | None = None) -> Iterator[Term]:
    """Yield the exponents of 1, x₁, …, x_d, x₁², x₁x₂, …, with that of x_d at most `last`."""

    def of_degree(degree: int, first: int) -> Iterator[Term]:
        for coordinate in range(first, d - 1):
            yield ((coordinate, degree),)
            for power in range(degree - 1, 0, -1):
                for others in of_degree(degree - power, coordinate + 1):
                    yield ((coordinate, power), *others)
        if last is None or degree <= last:
            yield ((d - 1, degree),)

    yield ()
    for degree in count(1):
        yield from of_degree(degree, 0)


class Terms(NamedTuple):
    """Term j is the product, over its slots, of that `function` of that `coordinate`."""

    coordinate: Annotated[NDArray[np.int64], "m slot"]
    function: Annotated[NDArray[np.int64], "m slot"]  # 0 in a slot that is not needed

    @classmethod
    def first(cls, m: int, terms: Iterable[Term]) -> Self:
        taken = list(islice(terms, m))
        slots = max(1, *map(len, taken))
        pairs = np.array([term + ((0, 0),) * (slots - len(term)) for term in taken])
        pairs.flags.writeable = False  # they are cached
        return cls(pairs[..., 0], pairs[..., 1])

    def prefix(self, m: int) -> Terms:
        return Terms(self.coordinate[:m], self.function[:m])

    @property
    def coordinates(self) -> int:
        """How many leading coordinates the terms involve."""
        return int(self.coordinate.max()) + 1

    @property
    def indices(self) -> int:
        """How many functions of one coordinate they involve."""
        return int(self.function.max()) + 1

    def products(self, table: Annotated[Tensor, "index coordinate n"]) -> Annotated[Tensor, "m n"]:
        """Multiply out each term from a table of its factors."""
        places = self.function * table.shape[1] + self.coordinate
        first, *others = torch.from_numpy(places).to(table.device).T
        factors = table.flatten(0, 1)
        values = factors.index_select(0, first)
        for slot in others:
            values *= factors.index_select(0, slot)
        return values
