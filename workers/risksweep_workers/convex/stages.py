"""Which least-squares problems share a Gram matrix, and which share a factorisation of it."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from risksweep_workers.grouping import positions

# What a factorisation that serves every shift costs, in Cholesky factorisations.
EIGH_PER_CHOLESKY, TRIDIAGONAL_PER_CHOLESKY = 10, 8
TRIDIAGONAL_FROM = 96  # below this size, one call on the whole stack beats a loop over seeds
AT_ONCE = 6  # factorisations held while their systems are refined together


class Problem(NamedTuple):
    rows: int
    columns: int
    shift: float

    @property
    def wide(self) -> bool:
        return self.columns > self.rows

    @property
    def size(self) -> int:
        """The order of its Gram matrix."""
        return min(self.rows, self.columns)

    @property
    def terms(self) -> int:
        """The number of products in each entry of its Gram matrix."""
        return max(self.rows, self.columns)


class Shared(Enum):
    """What lets one factorisation serve several problems."""

    shift = auto()
    size = auto()


class Group(NamedTuple):
    """The problems of one factorisation."""

    members: list[int]
    size: int  # the largest of theirs
    shared: Shared

    @property
    def work(self) -> float:
        """Three times its operations, at the speed of a Cholesky factorisation."""
        dearer = EIGH_PER_CHOLESKY if self.size < TRIDIAGONAL_FROM else TRIDIAGONAL_PER_CHOLESKY
        return self.size**3 * (dearer if self.shared is Shared.size else 1)


class Stage(NamedTuple):
    """Problems whose Gram matrices are leading blocks of one matrix."""

    terms: int
    size: int  # the largest that this stage or a later one needs
    groups: list[Group]


def stages(problems: Sequence[Problem], wide: bool) -> Iterator[Stage]:
    """Order the tall or the wide problems by `terms`, and choose the cheapest factorisations."""
    chosen = [i for i, problem in enumerate(problems) if problem.wide == wide and problem.size]
    found: list[Stage] = []
    for terms, some in sorted(positions(problems[i].terms for i in chosen).items(), reverse=True):
        members = [chosen[i] for i in some]
        groups = min((_grouped(problems, members, shared) for shared in Shared), key=_work)
        size = max(found[-1].size if found else 0, *(group.size for group in groups))
        found.append(Stage(terms, size, groups))
    return reversed(found)


def _grouped(problems: Sequence[Problem], members: list[int], shared: Shared) -> list[Group]:
    keys = (problems[i].shift if shared is Shared.shift else problems[i].size for i in members)
    parts = ([members[i] for i in some] for some in positions(keys).values())
    return [Group(part, max(problems[i].size for i in part), shared) for part in parts]


def rounds(groups: list[Group]) -> Iterator[list[Group]]:
    """Groups of one size, whose refinement can share its passes over the features."""
    for some in positions(group.size for group in groups).values():
        for start in range(0, len(some), AT_ONCE):
            yield [groups[i] for i in some[start : start + AT_ONCE]]


def _work(groups: list[Group]) -> float:
    return sum(group.work for group in groups)
