"""Keep Ray's slots busy, and turn each way of losing one into an outcome."""

import math
import time
from collections.abc import Callable
from typing import Any

import ray

from risksweep_orchestrator.errors import InputError, counted
from risksweep_orchestrator.execute.fleet import Fleet, Slot
from risksweep_orchestrator.execute.parcels import Packer
from risksweep_orchestrator.execute.pool import (
    NotStartedError,
    Order,
    Outcome,
    TimeLimitError,
    WorkerLostError,
    WorkerMemoryError,
)
from risksweep_orchestrator.options import Device
from risksweep_orchestrator.plan.backlog import Offer

POLL, SURVEY = 0.2, 1.0  # seconds
# Behind an order this short a second one waits, so that the slot never waits for the driver.
# Behind a longer one it would gain little, and might wait while another slot is idle.
SHORT = 1.0


class RayPool:
    """Needs a connection to Ray. With no node to run on, it waits for `patience` seconds."""

    def __init__(
        self, device: Device, notify: Callable[[str], None], patience: float = math.inf
    ) -> None:
        self.fleet, self.notify, self.patience = Fleet(device, notify), notify, patience
        self._packer = Packer()
        self._holders: dict[Any, Slot] = {}  # by the reference to each order's result
        self._free: dict[Slot, None] = {}
        self._outcomes: list[Outcome] = []
        self._survey_due = 0.0
        self._most_memory = {False: 0.0, True: 0.0}  # of any slot, without a GPU and with one
        self._stranded: float | None = None  # since when there has been no node

    @property
    def running(self) -> int:
        return len(self._holders) + len(self._outcomes)

    @property
    def slots(self) -> str:
        cores, gpus = self.fleet.ready[False], self.fleet.ready[True]
        return counted(cores, "core") + (f" and {counted(gpus, 'GPU')}" if gpus else "")

    def fill(self, source: Callable[[Offer], Order | None], waiting: int) -> None:
        if time.monotonic() >= self._survey_due:
            self._survey(waiting + self.running)
        # Idle slots go first. The second round gives each the order that is to wait.
        for held in (0, 1):
            for slot in sorted(self._free, key=lambda slot: not slot.gpu):
                if waiting <= held * len(self.fleet.slots):
                    return
                if len(slot.orders) == held and (order := source(self._offer(slot))):
                    self._send(slot, order)
                    waiting -= 1

    def collect(self) -> list[Outcome]:
        awaited = [*self._holders, *self.fleet.starting]
        if not awaited:
            time.sleep(POLL)
        elif ray.wait(awaited, timeout=POLL)[0]:
            # A wait costs time for each reference, so it takes all that are ready.
            ready = set(ray.wait(awaited, num_returns=len(awaited), timeout=0)[0])
            for reference in filter(ready.__contains__, awaited):
                if reference in self._holders:
                    self._receive(reference)
                elif reference in self.fleet.starting and (slot := self.fleet.started(reference)):
                    self._free[slot] = None
                    self._most_memory[slot.gpu] = max(self._most_memory[slot.gpu], slot.memory)
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def close(self) -> None:
        """End every worker, so that the cluster is free while the tables are written."""
        for slot in list(self.fleet.slots):
            self.fleet.close(slot)

    def _offer(self, slot: Slot) -> Offer:
        node, ready, gpu = slot.node, self.fleet.ready, slot.gpu
        # What fits nowhere by its estimate gets the largest node to itself, and may yet run.
        largest = not node.orders and slot.memory >= self._most_memory[gpu]
        return Offer(
            gpu,
            memory=min(slot.memory, node.memory - node.reserved),
            last_resort=largest and not (gpu and ready[False]),
            peers=ready[gpu],
            rivals=ready[not gpu],
            rival_memory=self._most_memory[not gpu],
        )

    def _send(self, slot: Slot, order: Order) -> None:
        reference = slot.actor.run.remote(*self._packer.arguments(order.call))
        if not slot.orders:
            slot.since = time.monotonic()
        slot.orders.append((reference, order))
        self._holders[reference] = slot
        slot.node.orders += 1
        slot.node.reserved += order.memory
        self._update(slot)

    def _receive(self, reference: Any) -> None:
        slot = self._holders[reference]
        if reference is not slot.orders[0][0]:
            return  # its turn comes once the result before it has arrived
        try:
            result = ray.get(reference, timeout=SURVEY)
        except ray.exceptions.GetTimeoutError:
            return
        except ray.exceptions.RayTaskError as error:
            result = error.cause
        except ray.exceptions.RayError as error:
            self._lose(slot, _loss(error))
            self._survey_due = min(self._survey_due, time.monotonic() + POLL)
            return
        self._settle(slot, result)
        self._update(slot)

    def _settle(self, slot: Slot, result: Any) -> None:
        assert slot.hardware
        reference, order = slot.orders.popleft()
        del self._holders[reference]
        slot.since = time.monotonic()
        slot.node.orders -= 1
        slot.node.reserved -= order.memory
        self._outcomes.append(Outcome(order.tag, result, slot.hardware.origin))

    def _update(self, slot: Slot) -> None:
        if not slot.orders or (len(slot.orders) == 1 and slot.orders[0][1].seconds < SHORT):
            self._free[slot] = None
        else:
            self._free.pop(slot, None)

    def _lose(self, slot: Slot, cause: Exception) -> None:
        """Close a slot. Only the order that was running can be to blame."""
        while slot.orders:
            self._settle(slot, cause)
            cause = NotStartedError()
        self._free.pop(slot, None)
        self.fleet.close(slot)

    def _survey(self, wanted: int) -> None:
        now = time.monotonic()
        self._survey_due = now + SURVEY
        for slot in self.fleet.survey():
            self._lose(slot, WorkerLostError("the worker's node left the cluster"))
        for slot in [slot for slot in self.fleet.slots if _is_overdue(slot, now)]:
            problem = f"still running after {slot.orders[0][1].limit:g} s; raise --batch-timeout"
            self._lose(slot, TimeLimitError(problem))
        for slot in self.fleet.resize(wanted):
            self._lose(slot, NotStartedError())

        for gpu in self._most_memory:
            alike = (slot for slot in self.fleet.slots if slot.hardware and slot.gpu == gpu)
            self._most_memory[gpu] = max((slot.memory for slot in alike), default=0)
        if self.fleet.usable():
            self._stranded = None
        elif self._stranded is None:
            self._stranded = now
            self.notify("waiting for a node to join")
        elif now - self._stranded > self.patience:
            raise InputError(
                f"the cluster has had no node to run on for {self.patience:g} s; add one with "
                "`ray start`, and run again. Rows stored so far are safe"
            )


def _is_overdue(slot: Slot, now: float) -> bool:
    if not slot.orders:
        return False
    reference, order = slot.orders[0]
    # The driver itself may have been held up, with the result waiting.
    return now - slot.since > order.limit and not ray.wait([reference], timeout=0)[0]


def _loss(error: Exception) -> WorkerLostError:
    """Ray's own text names ids and addresses, so no two failures would count as one cause."""
    if isinstance(error, ray.exceptions.OutOfMemoryError) or "low on memory" in str(error):
        return WorkerMemoryError("the node ran out of memory; lower n, m or d, or use a larger one")
    return WorkerLostError("the worker died: a crash, a kill for want of memory, or a lost node")
