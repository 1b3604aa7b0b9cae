"""Cutting runs and seeds into stacks, which advance together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from risksweep_workers.grouping import positions

# On the CPU, runs are stacked up to about this many bytes: enough to hide Python's overhead,
# few enough to stay in the cache.
STACK_BYTES = 3 * 2**20


class Run(NamedTuple):
    """Jobs that differ only in `steps`, and so are checkpoints of one run."""

    n: int
    stops: dict[int, list[int]]  # the jobs that end after each number of steps

    @property
    def length(self) -> int:
        return max(self.stops)

    @property
    def job(self) -> int:
        return self.stops[self.length][0]


class Stack(NamedTuple):
    runs: Sequence[Run]  # longest first
    seeds: slice


def stacks(runs: Sequence[Run], seeds: int, run_bytes: int | None) -> Iterator[Stack]:
    """Cover every run on every seed. Without `run_bytes` there is no cache to fit."""
    runs = sorted(runs, key=lambda run: -run.length)
    room = max(STACK_BYTES // run_bytes, 1) if run_bytes else len(runs) * seeds
    # Runs on one n see the same rows. They keep to themselves if they fill enough of a stack.
    alike = positions(run.n for run in runs)
    apart = {n for n, some in alike.items() if run_bytes and 3 * len(some) * seeds >= room}
    for group in positions(run.n if run.n in apart else None for run in runs).values():
        for some in _even_slices(len(group), room):
            for these in _even_slices(seeds, room // len(group[some])):
                yield Stack([runs[index] for index in group[some]], these)


def _even_slices(count: int, most: int) -> list[slice]:
    """Cut `count` items into the fewest slices of at most `most`, of near equal lengths."""
    pieces = -(-count // most)
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]
