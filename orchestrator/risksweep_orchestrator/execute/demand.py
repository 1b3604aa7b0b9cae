"""Tell a cluster's autoscaler how many slots a run could use, and take that back at the end.

Run as a program, with the cluster's address, this withdraws the demand of a driver that has died.
"""

import sys
import time
from contextlib import ExitStack
from typing import Self

import ray
from ray.autoscaler.sdk import request_resources

from risksweep_orchestrator.execute.watchman import if_killed

# A cluster holds one request, which any program may replace, so ours is repeated.
REPEAT = 10.0
MOST_SLOTS = 10_000


class Demand:
    def __enter__(self) -> Self:
        self._due, self._stack = 0.0, ExitStack()
        # A request outlives its driver, and would keep rented nodes running for ever.
        address = ray.get_runtime_context().gcs_address
        self._stack.enter_context(
            if_killed('exec "$0" -P -m "$@"', sys.executable, __name__, address)
        )
        self._stack.callback(request_resources, num_cpus=0)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def state(self, cores: int, gpus: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + REPEAT
            bundles = [{"GPU": 1, "CPU": 1}] * min(gpus, MOST_SLOTS)
            request_resources(num_cpus=min(cores, MOST_SLOTS), bundles=bundles)


if __name__ == "__main__":
    import signal

    signal.alarm(60)  # the cluster may have gone too
    ray.init(address=sys.argv[1], log_to_driver=False)
    request_resources(num_cpus=0)
    ray.shutdown()
