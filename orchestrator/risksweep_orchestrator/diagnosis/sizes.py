"""The operating point and the seeds, and what is given up to bound the work on a large table."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from risksweep_orchestrator.errors import counted
from risksweep_workers.cell import Cell
from risksweep_workers.jobs import jobs_cost
from risksweep_workers.settings import build

WIDTH, STEPS, BATCH, SEEDS = 32, 1000, 64, 10
BUDGET = 35.0  # seconds on one core, by the planner's estimate
# A saving is made only if it leaves less than this share of the work.
WORTHWHILE = 0.85


@dataclass(frozen=True)
class Sizes:
    n: int
    m: int | None  # None where it is not doubled
    steps: int | None
    seeds: int = SEEDS

    @property
    def point(self) -> dict[str, int]:
        sizes = {"n": self.n, "m": self.m, "steps": self.steps}
        return {key: size for key, size in sizes.items() if size is not None}

    @property
    def axes(self) -> dict[str, list[int]]:
        doubled = {key: [size, 2 * size] for key, size in self.point.items()}
        return doubled | {"n": [self.n // 4, self.n // 2, self.n]}

    def seconds(self, like: Cell) -> float:
        """The estimated work of the cells that leave the operating point along one axis at most."""
        points = {
            tuple((self.point | {key: size}).items())
            for key, sizes in self.axes.items()
            for size in sizes
        }
        cells = (build(Cell, like.settings | dict(point)) for point in sorted(points))
        return sum(jobs_cost([cell], decompose=False).seconds(self.seeds) for cell in cells)


def bounded(wanted: Sizes, like: Cell, fixed: Collection[str]) -> tuple[Sizes, list[str]]:
    """Halve what the user has not fixed until the work fits the budget, and say what changed."""
    sizes, seconds = wanted, wanted.seconds(like)
    for key, least in _savings(wanted):
        while seconds > BUDGET and key not in fixed and (size := getattr(sizes, key) or 0) > least:
            smaller = replace(sizes, **{key: max(size // 2, least)})
            if (less := smaller.seconds(like)) > WORTHWHILE * seconds:
                break
            sizes, seconds = smaller, less
    return sizes, list(_notes(wanted, sizes, seconds))


def _savings(wanted: Sizes) -> list[tuple[str, int]]:
    """In the order that they are tried, each with its floor."""
    drawn = 2 * wanted.steps * BATCH if wanted.steps else wanted.n  # by the longest run
    return [("n", drawn), ("seeds", 6), ("steps", 250), ("m", 8), ("n", 1000)]


def _notes(wanted: Sizes, sizes: Sizes, seconds: float) -> Iterator[str]:
    changes = {
        "n": ("{:,} of the {:,} training rows", "--rows"),
        "m": ("m = {:,} rather than {:,}", "--m"),
        "steps": ("{:,} steps rather than {:,}", "--steps"),
        "seeds": ("{:,} seeds rather than {:,}", "--set grid.seeds"),
    }
    for key, (change, option) in changes.items():
        if (size := getattr(sizes, key)) != (full := getattr(wanted, key)):
            yield f"to bound the work, this uses {change.format(size, full)}; {option} sets it"
    if seconds > BUDGET:
        yield f"this is roughly {counted(round(seconds / 60), 'minute')} of work on one core"
