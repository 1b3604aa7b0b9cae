"""What a run needs from an executor: slots that take orders and hand back outcomes."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from risksweep_orchestrator.execute.calls import Call
from risksweep_orchestrator.plan.backlog import Offer


class WorkerLostError(Exception):
    """The process died while it made this call, or its node did."""


class WorkerMemoryError(WorkerLostError):
    """Ray ended the process because its node ran out of memory."""


class TimeLimitError(Exception):
    """The call outlasted its limit, and its process was ended."""


class NotStartedError(Exception):
    """The call was waiting behind one whose process ended."""


class Order(NamedTuple):
    tag: Any
    call: Call
    seconds: float = 0  # an estimate
    memory: float = 0  # bytes, also an estimate
    limit: float = math.inf  # seconds


class Outcome(NamedTuple):
    tag: Any
    result: Any  # what the call returned, or an exception
    origin: Mapping[str, str]  # device, host and versions


class Pool(Protocol):
    @property
    def running(self) -> int:
        """The number of orders that have no outcome yet."""

    def fill(self, source: Callable[[Offer], Order | None], waiting: int) -> None:
        """Offer each free slot to `source`, which has about `waiting` orders left to give."""

    def collect(self) -> list[Outcome]:
        """Return what has finished. With nothing to do meanwhile, it waits only briefly."""
