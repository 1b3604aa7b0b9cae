"""The calls that a slot makes. Both executors run exactly these."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from threadpoolctl import threadpool_limits

from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.columns import Columns
from risksweep_workers.models.base import References


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def compute(batch: Batch, device: str, references: References) -> list[Columns]:
    return list(run_batch(batch, device, references))


@contextmanager
def slot() -> Iterator[None]:
    """One thread, and no denormals, which would slow training several times as weights decay.

    With one thread everywhere, the executors also round alike.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
