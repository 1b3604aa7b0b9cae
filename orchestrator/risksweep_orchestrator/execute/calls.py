"""What happens in a slot. All executors make exactly these calls, on a `Worker`."""

import ctypes
import math
import platform
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy
import torch
from threadpoolctl import threadpool_limits

from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.columns import Columns, concatenate
from risksweep_workers.models.base import References, Search

GPU_SHARE = 0.5  # of its memory, for what a batch is estimated to need; the rest is a margin
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Call(NamedTuple):
    """function(device, shared, *arguments). Calls in a row often have one `shared` object."""

    function: Callable[..., Any]
    shared: Any
    arguments: tuple[Any, ...] = ()


class Hardware(NamedTuple):
    origin: dict[str, str]  # the columns that say where a row was computed
    gpu_memory: float  # bytes for a batch, or 0 in a CPU slot


class Worker:
    def __init__(self, gpu: bool) -> None:
        # Ray counts GPUs that torch cannot use, and shows a CPU slot every GPU of its node.
        self.device = "cuda" if gpu and torch.cuda.is_available() else "cpu"

    def hardware(self) -> Hardware:
        versions = [f"python {platform.python_version()}"]
        versions += [f"{library.__name__} {library.__version__}" for library in (torch, np, scipy)]
        memory = 0.0
        if self.device == "cuda":
            card = torch.cuda.get_device_properties(0)
            versions.append(f"CUDA {torch.version.cuda} on {card.name}")
            memory = GPU_SHARE * card.total_memory
        origin = {"device": self.device, "host": socket.gethostname()}
        return Hardware(origin | {"versions": ", ".join(versions)}, memory)

    def make(self, call: Call) -> Any:
        with slot():
            return call.function(self.device, call.shared, *call.arguments)


def search(device: str, wanted: Search) -> Any:
    return wanted.run()


def compute(
    device: str,
    shared: tuple[Batch, References],
    seeds: Sequence[int],
    stack: int,
    patience: float = math.inf,
) -> Columns:
    """The rows of the first few seeds: all of them, or those begun within `patience` seconds."""
    batch, references = shared
    deadline = time.monotonic() + patience
    pieces: list[Columns] = []
    for start in range(0, len(seeds), stack):
        some = replace(batch, seeds=seeds[start : start + stack], stack=stack)
        pieces += run_batch(some, device, references)
        if time.monotonic() > deadline:
            break
    return concatenate(pieces)


def keep_freed_memory() -> None:
    """For a process of our own: what glibc hands back, the next seed must fault in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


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
