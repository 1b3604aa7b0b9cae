"""Cutting runs and seeds into stacks, which advance together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from risksweep_workers.grouping import positions

# On the CPU, runs are stacked up to about this many bytes: enough to hide Python's overhead,
# few enough to stay in the cache.
STACK_BYTES = 8 * 2**20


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
    period: int  # runs that lie this far apart have the same n, and so see the same rows


def stacks(runs: Sequence[Run], seeds: int, run_bytes: int | None) -> Iterator[Stack]:
    """Cover every run on every seed. Without `run_bytes` there is no cache to fit."""
    runs = sorted(runs, key=lambda run: (-run.length, run.n))
    room = max(STACK_BYTES // run_bytes, 1) if run_bytes else len(runs) * seeds
    for some in _even_slices(len(runs), room):
        ordered, period = _periodic(runs[some])
        for these in _even_slices(seeds, room // len(ordered)):
            yield Stack(ordered, these, period)


def _periodic(runs: list[Run]) -> tuple[list[Run], int]:
    """Reorder the runs as rounds of one for each n, if each round then ends at one step."""
    alike = positions(run.n for run in runs).values()
    if len({tuple(runs[index].length for index in some) for some in alike}) > 1:
        return runs, len(runs)
    return [runs[index] for turn in zip(*alike, strict=True) for index in turn], len(alike)


def _even_slices(count: int, most: int) -> list[slice]:
    """Cut `count` items into the fewest slices of at most `most`, of near equal lengths."""
    pieces = -(-count // most)
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]
