"""Make calls on Ray's workers, with a bounded number in flight."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any, TypeVar

from risksweep_orchestrator.execute.calls import Call, slot

Tag = TypeVar("Tag")

IN_FLIGHT_PER_SLOT = 2  # one running and one waiting, so that no slot waits for the driver
RETRIES = 2  # after a worker dies


class RayDriver:
    """Needs a connection to Ray, such as `local_ray` makes."""

    def __init__(self, slots: int, device: str) -> None:
        import ray

        self.ray = ray
        self.window = IN_FLIGHT_PER_SLOT * slots
        # On a GPU, Ray then gives each call a new process: a reused one would keep its first GPU.
        self.remote = ray.remote(num_cpus=1, num_gpus=int(device == "cuda"), max_retries=RETRIES)(
            _in_slot
        )

    def map(
        self, calls: Iterable[tuple[Tag, Call]], idle: Callable[[], None]
    ) -> Generator[tuple[Tag, Any], None, None]:
        """Yield each call's tag with its result or exception, as they finish.

        `idle` is called several times a second while there is nothing to yield.
        """
        waiting = iter(calls)
        running: dict[Any, Tag] = {}
        while True:
            for tag, call in islice(waiting, self.window - len(running)):
                running[self.remote.remote(call)] = tag
            if not running:
                return
            finished, _ = self.ray.wait(list(running), timeout=0.2)
            if not finished:
                idle()
            for reference in finished:
                try:
                    outcome = self.ray.get(reference)
                except self.ray.exceptions.RayError as error:
                    outcome = getattr(error, "cause", None) or error
                yield running.pop(reference), outcome


def _in_slot(call: Call) -> Any:
    with slot():
        return call.function(*call.arguments)
