"""The jobs that no slot has yet. Each batch is cut for the slot that asks for it."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from risksweep_orchestrator.plan.batches import LONGEST, SHORTEST, Cut, Schedule, Seeds, stack_for
from risksweep_workers.batch import Batch
from risksweep_workers.cell import Cell
from risksweep_workers.cost import Cost
from risksweep_workers.jobs import gpu_cost, jobs_cost
from risksweep_workers.models.base import Search

GPU_STACK = 2**14  # cuSOLVER fails on stacks of about twice this
# A GPU is rented for about the price of this many cores, so none is asked for to gain less.
GPU_PRICE = 16
# A node takes minutes to start, so a slot is asked for only if it would work this long.
SECONDS_PER_SLOT = 120


class Offer(NamedTuple):
    """A slot that is free."""

    gpu: bool = False
    memory: float = math.inf  # bytes for the batch
    last_resort: bool = False  # no slot could offer more, so it takes what may not fit
    peers: int = 1  # slots of its kind, itself included
    rivals: int = 0  # slots of the other kind
    rival_memory: float = math.inf  # the most that one of those could offer


@dataclass(eq=False)
class Lot:
    """Cells that share their data, and the seeds that are still to be handed out."""

    rows: list[int]  # the grid row of each cell
    cells: list[Cell]
    decompose: bool
    seeds: Seeds
    on_cpu: Cost
    on_gpu: Cost
    batches: int  # how many CPU batches the seeds make
    stack: int  # on a CPU
    work_per_job: float  # its share of the plan's seconds, however it comes to be run
    # What faults have taught, for every kind of slot.
    most_seeds: float = math.inf
    most_stack: float = math.inf
    losses: int = 0

    @cached_property
    def searches(self) -> set[Search]:
        return Batch(self.cells, [], decompose=self.decompose).searches

    @cached_property
    def benefit(self) -> float:
        """How many times faster than a core a GPU should be."""
        return self.seconds(gpu=False) / self.seconds(gpu=True)

    def seconds(self, gpu: bool) -> float:
        if gpu:
            return self.on_gpu.stacked_seconds(len(self.seeds), stack_for(self.on_gpu))
        return self.on_cpu.stacked_seconds(len(self.seeds), self.stack)

    @property
    def size(self) -> int:
        """The seeds in its next batch for a core."""
        return math.ceil(len(self.seeds) / self.batches)

    def remove(self, count: int) -> None:
        """Drop the first seeds, which a slot has taken."""
        left = len(self.seeds) - count
        batches = self.batches - 1 if count == self.size else self.batches * left / len(self.seeds)
        self.seeds, self.batches = self.seeds[count:], min(math.ceil(batches), left)

    def again(self, seeds: Seeds, places: list[int] | None = None) -> Lot:
        """One batch's worth of these seeds, for all the cells or for those at `places`."""
        lot = replace(self, seeds=seeds, batches=1, most_seeds=len(seeds))
        if places is not None:
            lot.rows, lot.cells = [self.rows[i] for i in places], [self.cells[i] for i in places]
            lot.on_cpu = jobs_cost(lot.cells, lot.decompose)
            lot.on_gpu = gpu_cost(lot.cells, lot.on_cpu)
        return lot


class Task(NamedTuple):
    lot: Lot
    seeds: Seeds
    stack: int
    seconds: float  # an estimate, for the slot that took it

    @property
    def batch(self) -> Batch:
        return Batch(self.lot.cells, self.seeds.tolist(), self.stack, self.lot.decompose)

    @property
    def memory(self) -> float:
        return self.stack * self.lot.on_cpu.memory


@dataclass
class Load:
    """Totals over the lots that wait."""

    batches: int = 0
    seconds: dict[bool, float] = field(default_factory=lambda: {False: 0.0, True: 0.0})  # by gpu
    gpu_worthy: float = 0  # seconds on a GPU, of the lots that repay its price

    def count(self, lot: Lot, sign: int) -> None:
        self.batches += sign * lot.batches
        for gpu in self.seconds:
            self.seconds[gpu] += sign * lot.seconds(gpu)
        if lot.batches and lot.benefit >= GPU_PRICE:
            self.gpu_worthy += sign * lot.seconds(gpu=True)


class Backlog:
    """Cores take the longest batches first. Beside GPUs, each kind starts where it is best.

    Lots that need a search are held back until `release`.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.load = Load()
        self._lots = [_lot(schedule, cut) for cut in schedule.cuts]
        self._returned: deque[Lot] = deque()
        for lot in self._lots:
            self.load.count(lot, +1)
        self._arrange(lot for lot in self._lots if not lot.searches)

    def release(self) -> None:
        self._arrange(self._lots)

    def put_back(self, lot: Lot) -> None:
        """It goes first, so that a fault is settled while its cause is fresh."""
        self.load.count(lot, +1)
        self._returned.appendleft(lot)

    def take(self, offer: Offer) -> Task | None:
        for lot in self._candidates(offer):
            task = self._cut(lot, offer)
            if task and (task.memory <= offer.memory or offer.last_resort):
                self.load.count(lot, -1)
                lot.remove(len(task.seeds))
                self.load.count(lot, +1)
                return task
        return None

    def demand(self, cores: bool, gpus: bool) -> tuple[int, int]:
        """The cores and GPUs that the waiting work would repay, of the kinds that may be used."""
        load, least = self.load, min(self.load.batches, 1)
        on_cores = max(int(load.seconds[False] / SECONDS_PER_SLOT), least) if cores else 0
        on_gpus = int((load.gpu_worthy if cores else load.seconds[True]) / SECONDS_PER_SLOT)
        on_gpus = max(on_gpus, 0 if cores else least) if gpus else 0
        return min(on_cores, load.batches), min(on_gpus, load.batches)

    def _arrange(self, lots: Iterable[Lot]) -> None:
        self._longest = deque(lot for lot in lots if lot.batches)
        self._plain = deque(lot for lot in self._longest if lot.benefit <= 1)
        self._gainful = deque(sorted(self._longest, key=lambda lot: -lot.benefit))

    def _candidates(self, offer: Offer) -> list[Lot]:
        """In order of preference. The later ones serve a slot that must pass on the first."""
        if offer.gpu:
            ends = [(self._gainful, 0), (self._longest, -1)]
        elif offer.rivals:
            ends = [(self._plain, 0), (self._gainful, -1), (self._longest, -1)]
        else:
            ends = [(self._longest, 0), (self._longest, -1)]
        found = []
        for queue, end in [(self._returned, 0), *ends]:
            while queue and not queue[end].batches:
                del queue[end]
            if queue:
                found.append(queue[end])
        return found

    def _cut(self, lot: Lot, offer: Offer) -> Task | None:
        cost, room = lot.on_gpu if offer.gpu else lot.on_cpu, offer.memory / lot.on_cpu.memory
        if offer.gpu:
            stack = min(stack_for(cost, LONGEST), GPU_STACK)
            size = max(min(stack, room), LONGEST / cost.per_seed)
            if offer.peers + offer.rivals > 1:
                # Batches shrink towards the end, so that all slots finish together.
                seconds = self.load.seconds
                left = 1 / (offer.peers / seconds[True] + offer.rivals / seconds[False])
                size = min(size, max(left / 2, cost.fixed, SHORTEST) / cost.per_seed)
        else:
            stack, size = lot.stack, lot.size
        in_time = (self._allowance(lot, offer) - cost.fixed) / cost.per_seed
        if in_time < 1:
            return None
        # Even pieces, since a small last one would pay the whole of a stack's overhead.
        size = _even(len(lot.seeds), min(size, in_time, lot.most_seeds))
        stack = _even(size, min(stack, room, lot.most_stack))
        return Task(lot, lot.seeds[:size], stack, cost.stacked_seconds(size, stack))

    def _allowance(self, lot: Lot, offer: Offer) -> float:
        """The slower kind helps, for as long as the faster would take to finish everything."""
        faster = offer.gpu == (lot.benefit > 1)
        if faster or not offer.rivals or lot.on_cpu.memory > offer.rival_memory:
            return math.inf
        theirs = lot.on_cpu if offer.gpu else lot.on_gpu
        return max(self.load.seconds[not offer.gpu] / offer.rivals, theirs.seconds(1), LONGEST)


def _even(count: int, most: float) -> int:
    """The size of the fewest near equal pieces of `count` that hold at most `most`, or one."""
    return math.ceil(count / math.ceil(count / int(max(min(most, count), 1))))


def _lot(schedule: Schedule, cut: Cut) -> Lot:
    rows, seeds, cost = cut.block
    cells, decompose = schedule.cells(rows), schedule.grid.spec.decompose
    work = cut.batches * cut.batch_seconds / (len(rows) * len(seeds))
    return Lot(
        rows, cells, decompose, seeds, cost, gpu_cost(cells, cost), cut.batches, cut.stack, work
    )
