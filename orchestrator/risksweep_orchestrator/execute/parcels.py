"""Send what calls share to Ray's workers, pickling it once and storing each large array once."""

import itertools
import os
import pickle
from typing import Any, NamedTuple

import numpy as np
import ray
from cachetools import LRUCache
from ray import cloudpickle

from risksweep_orchestrator.garbage import seldom_collected

with seldom_collected():  # this is where a worker loads torch
    import torch

    from risksweep_orchestrator.execute.calls import Call, Worker, keep_freed_memory

LARGE = 64 * 2**10  # bytes; Ray would store a call's arguments anew each time, from 100 KiB
PARCELS_KEPT = 256


class Parcel(NamedTuple):
    number: int
    contents: list[Any]  # a pickle, then its large buffers; each as it is or as a reference
    source: Any  # kept alive, so that no other object takes its id


class Packer:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._parcels: LRUCache[int, Parcel] = LRUCache(PARCELS_KEPT)
        self._stored: dict[tuple[int, int], tuple[Any, Any]] = {}

    def arguments(self, call: Call) -> tuple[Any, ...]:
        """The arguments of `RayWorker.run`. Ray resolves the references among them."""
        if (parcel := self._parcels.get(id(call.shared))) is None:
            parcel = self._parcels[id(call.shared)] = self._pack(call.shared)
        return call.function, call.arguments, parcel.number, *parcel.contents

    def _pack(self, shared: Any) -> Parcel:
        buffers = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            raw = np.frombuffer(buffer.raw(), np.uint8)
            if len(raw) >= LARGE:
                if (place := (raw.ctypes.data, len(raw))) not in self._stored:
                    self._stored[place] = ray.put(raw), raw
                buffers.append(self._stored[place][0])
            return len(raw) < LARGE

        pickled = cloudpickle.dumps(shared, protocol=5, buffer_callback=stays_inside)
        contents = [pickled if len(pickled) < LARGE else ray.put(pickled), *buffers]
        return Parcel(next(self._numbers), contents, shared)


class RayWorker(Worker):
    """The actor in a slot. Its process, and any CUDA context, last as long as the slot."""

    _opened: tuple[int, Any] = (-1, None)

    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        keep_freed_memory()

    def run(self, function: Any, arguments: Any, number: int, pickled: bytes, *buffers: Any) -> Any:
        """Large arrays arrive read-only, as views of the node's one copy."""
        if number != self._opened[0]:
            self._opened = number, pickle.loads(pickled, buffers=buffers)
        try:
            return self.make(Call(function, self._opened[1], arguments))
        finally:
            if self.device == "cuda":
                _end_if_poisoned()


def _end_if_poisoned() -> None:
    """After some CUDA errors every later kernel fails too, which would fail blameless jobs."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        os._exit(1)
