"""Which least-squares problems share a Gram matrix, and which share a factorisation of it."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from risksweep_workers.grouping import positions

EIGH_PER_CHOLESKY = 22
KRYLOV_STEPS = 2200  # those of one Krylov space cost this, over k, Cholesky factors of order k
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
    space = auto()  # both the size and the right-hand side


class Group(NamedTuple):
    """The problems of one factorisation."""

    members: list[int]
    size: int  # the largest of theirs
    shared: Shared

    @property
    def work(self) -> float:
        """Three times its operations, at the speed of a Cholesky factorisation."""
        if self.shared is Shared.space:
            return self.size**2 * (self.size + KRYLOV_STEPS)
        return self.size**3 * (EIGH_PER_CHOLESKY if self.shared is Shared.size else 1)


class Stage(NamedTuple):
    """Problems whose Gram matrices are leading blocks of one matrix."""

    terms: int
    size: int  # the largest that this stage or a later one needs
    groups: list[Group]


def stages(problems: Sequence[Problem], wide: bool, outputs: int) -> Iterator[Stage]:
    """Order the tall or the wide problems by `terms`, and choose the cheapest factorisations."""
    chosen = [i for i, problem in enumerate(problems) if problem.wide == wide and problem.size]
    found: list[Stage] = []
    for terms, some in sorted(positions(problems[i].terms for i in chosen).items(), reverse=True):
        members = [chosen[i] for i in some]
        groups = grouped(problems, members, Shared.shift)
        if len(groups) > 1:
            groups = _in_spaces(problems, groups) if outputs == 1 else groups
            groups = min(groups, grouped(problems, members, Shared.size), key=_work)
        size = max(found[-1].size if found else 0, *(group.size for group in groups))
        found.append(Stage(terms, size, groups))
    return reversed(found)


def grouped(problems: Sequence[Problem], members: list[int], shared: Shared) -> list[Group]:
    keys = (problems[i].shift if shared is Shared.shift else problems[i].size for i in members)
    parts = ([members[i] for i in some] for some in positions(keys).values())
    return [Group(part, max(problems[i].size for i in part), shared) for part in parts]


def rounds(groups: list[Group]) -> Iterator[list[Group]]:
    """Groups of one size, whose refinement can share its passes over the features."""
    for some in positions(group.size for group in groups).values():
        for start in range(0, len(some), AT_ONCE):
            yield [groups[i] for i in some[start : start + AT_ONCE]]


def _in_spaces(problems: Sequence[Problem], groups: list[Group]) -> list[Group]:
    """Merge penalised problems that would each have a factor to themselves, where that pays.

    A zero shift keeps its own factor, which also has to vouch for the rank.
    """
    alone = [first for (first, *others), *_ in groups if not others and problems[first].shift]
    spaces = grouped(problems, alone, Shared.space)
    spaces = [space for space in spaces if space.work < len(space.members) * space.size**3]
    merged = {i for space in spaces for i in space.members}
    return [group for group in groups if group.members[0] not in merged] + spaces


def _work(groups: list[Group]) -> float:
    return sum(group.work for group in groups)
