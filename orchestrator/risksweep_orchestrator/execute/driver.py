"""The driver's loop: hand out what is missing, store what comes back, and recover the rest."""

import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from risksweep_orchestrator.errors import counted
from risksweep_orchestrator.execute import calls
from risksweep_orchestrator.execute.calls import Call
from risksweep_orchestrator.execute.pool import (
    NotStartedError,
    Order,
    Outcome,
    Pool,
    WorkerLostError,
)
from risksweep_orchestrator.execute.recovery import ATTEMPTS, Recovery
from risksweep_orchestrator.plan.backlog import Backlog, Lot, Offer, Task
from risksweep_orchestrator.plan.plan import Plan
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.store.writer import PartWriter
from risksweep_workers.batch import Batch, failure
from risksweep_workers.columns import Columns, Status
from risksweep_workers.models.base import References, Search

# A batch that proves longer than this returns its finished seeds, and the rest are handed out anew.
PATIENCE = 30.0


class Driver:
    def __init__(self, plan: Plan, limit: float | None = None) -> None:
        """`limit` is the most seconds that a batch may take."""
        self.plan, self.limit = plan, limit or math.inf
        self.backlog, self.recovery = Backlog(plan.schedule), Recovery()
        self.progress = Progress(plan.schedule.jobs, plan.seconds)
        self.writer = PartWriter(plan.snapshot.folder, plan.snapshot.manifest)
        self._searches = deque(plan.searches)
        self._search_losses: Counter[Search] = Counter()
        self._references: dict[Search, Any] = {}
        self._release = f"risksweep {plan.snapshot.manifest.versions['risksweep']}"
        self._shared = lru_cache(maxsize=64)(self._share)

    @property
    def waiting(self) -> int:
        return len(self._searches) + self.backlog.load.batches

    def run(self, pool: Pool, tick: Callable[[], None]) -> None:
        """Run until every job has a row, calling `tick` at each turn. Rows survive any error."""
        try:
            while self.waiting or pool.running:
                pool.fill(self._order, self.waiting)  # first, so that slots work while we write
                self.writer.flush_if_due()
                self.progress.handed_out = not self.waiting
                tick()
                for outcome in pool.collect():
                    if isinstance(outcome.tag, Search):
                        self._searched(outcome)
                    else:
                        self._computed(outcome)
        finally:
            self.writer.flush()
        tick()

    def _order(self, offer: Offer) -> Order | None:
        # A search runs on a core, so a GPU takes one only for want of cores.
        if self._searches and not (offer.gpu and offer.rivals):
            search = self._searches.popleft()
            return Order(search, Call(calls.search, search), math.inf)
        while task := self.backlog.take(offer):
            _, references = shared = self._shared(task.lot)
            if errors := [found for found in references.values() if isinstance(found, Exception)]:
                self._store(task, failure(task.batch, errors[0]), {})
            elif self.recovery.hopeless and self.recovery.hopeless.keys() & set(task.lot.rows):
                self._drop_hopeless(task)
            else:
                patience = min(PATIENCE, self.limit / 4)
                call = Call(calls.compute, shared, (task.seeds.tolist(), task.stack, patience))
                return Order(task, call, task.seconds, task.memory, self.limit)
        return None

    def _share(self, lot: Lot) -> tuple[Batch, References]:
        """What all the batches of a lot have in common."""
        references = {search: self._references[search] for search in lot.searches}
        return Batch(lot.cells, [], decompose=lot.decompose), references

    def _searched(self, outcome: Outcome) -> None:
        search, result = outcome.tag, outcome.result
        self._search_losses[search] += isinstance(result, WorkerLostError)
        interrupted = isinstance(result, WorkerLostError | NotStartedError)
        if interrupted and self._search_losses[search] < ATTEMPTS:
            self._searches.appendleft(search)
            return
        self._references[search] = result
        self.progress.work_done += self.plan.searches[search]
        if len(self._references) == len(self.plan.searches):
            self.backlog.release()

    def _computed(self, outcome: Outcome) -> None:
        task, result, origin = outcome
        if not isinstance(result, Exception):
            self.recovery.finished(task)
            self._store(task, result, origin)
            if len(left := task.seeds[len(result["seed"]) // len(task.lot.rows) :]):
                self.backlog.put_back(task.lot.again(left))
        elif lots := self.recovery.retries(task, result):
            for lot in lots:
                self.backlog.put_back(lot)
            if not isinstance(result, NotStartedError):
                jobs, remedy = len(task.seeds) * len(task.lot.rows), ("again", "in halves")
                self.progress.notices.append(
                    f"{origin['host']}: {str(result).partition(';')[0]}. "
                    f"Trying {counted(jobs, 'job')} {remedy[len(lots) - 1]}"
                )
        else:
            self._store(task, failure(task.batch, result), origin)

    def _drop_hopeless(self, task: Task) -> None:
        lot, hopeless = task.lot, self.recovery.hopeless
        for place, row in enumerate(lot.rows):
            if row in hopeless:
                alone = task._replace(lot=lot.again(task.seeds, [place]))
                self._store(alone, failure(alone.batch, hopeless[row]), {})
        if others := [place for place, row in enumerate(lot.rows) if row not in hopeless]:
            self.backlog.put_back(lot.again(task.seeds, others))

    def _store(self, task: Task, columns: Columns, origin: Mapping[str, str]) -> None:
        if origin:
            origin = {**origin, "versions": f"{self._release}, {origin['versions']}"}
        self.writer.add(task.lot.rows, columns, origin)
        progress, status = self.progress, columns["status"]
        progress.diverged += int(np.count_nonzero(status == Status.diverged))
        if (failed := status == Status.failed).any():
            progress.failures.update(columns["message"][failed].tolist())
        progress.done += len(status)
        progress.work_done += len(status) * task.lot.work_per_job
