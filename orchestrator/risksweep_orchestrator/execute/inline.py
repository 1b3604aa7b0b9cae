"""One slot, in this process."""

from collections.abc import Callable

from risksweep_orchestrator.execute.calls import Worker
from risksweep_orchestrator.execute.pool import Order, Outcome
from risksweep_orchestrator.plan.backlog import Offer


class Inline:
    def __init__(self, gpu: bool) -> None:
        self._worker = Worker(gpu)
        self._origin, memory = self._worker.hardware()
        self._offer = Offer(True, memory, last_resort=True) if memory else Offer()
        self._order: Order | None = None

    @property
    def running(self) -> int:
        return int(self._order is not None)

    def fill(self, source: Callable[[Offer], Order | None], waiting: int) -> None:
        self._order = self._order or source(self._offer)

    def collect(self) -> list[Outcome]:
        order, self._order = self._order, None
        if order is None:
            return []
        try:
            result = self._worker.make(order.call)
        except Exception as error:
            result = error
        return [Outcome(order.tag, result, self._origin)]
