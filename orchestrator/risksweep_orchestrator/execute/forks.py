"""Slots that are forks of the driver, for runs too short to repay starting Ray.

A fork begins with torch loaded and the plan in memory, so it is at work within milliseconds.
"""

import ctypes
import io
import multiprocessing
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from risksweep_orchestrator.execute.calls import Worker, keep_freed_memory
from risksweep_orchestrator.execute.pool import Order, Outcome, WorkerLostError
from risksweep_orchestrator.plan.backlog import Offer

POLL = 0.2  # seconds
PR_SET_PDEATHSIG = 1


class Forks:
    """Linux only. What is `inherited` existed before any fork, and is sent by its address alone."""

    def __init__(self, slots: int, inherited: Iterable[object]) -> None:
        self._inherited = {id(thing): thing for thing in inherited}
        self._slots, self._worker = slots, Worker(gpu=False)
        self._origin = self._worker.hardware().origin
        self._processes: dict[Connection, Any] = {}
        self._orders: dict[Connection, Order] = {}

    @property
    def running(self) -> int:
        return len(self._orders)

    def fill(self, source: Callable[[Offer], Order | None], waiting: int) -> None:
        while self.running < self._slots and (order := source(Offer(peers=self._slots))):
            idle = self._processes.keys() - self._orders.keys()
            pipe = idle.pop() if idle else self._fork()
            self._orders[pipe] = order
            file = io.BytesIO()
            _Sender(file, self._inherited).dump(order.call)
            with suppress(ConnectionError):  # `collect` will find it dead
                pipe.send_bytes(file.getbuffer())

    def collect(self) -> list[Outcome]:
        outcomes = []
        for pipe in wait(self._orders, POLL):
            assert isinstance(pipe, Connection)
            try:
                result = pipe.recv()
            except EOFError, OSError:
                result = WorkerLostError("the worker died: a crash, or a kill for want of memory")
                self._end(pipe)
            outcomes.append(Outcome(self._orders.pop(pipe).tag, result, self._origin))
        return outcomes

    def close(self) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def _fork(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(theirs, os.getpid()), daemon=True
        )
        with theirs, warnings.catch_warnings():
            # Python warns that our other threads may hold locks. A slot uses nothing of theirs.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            process.start()
        self._processes[ours] = process
        return ours

    def _end(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()

    def _serve(self, pipe: Connection, driver: int) -> None:
        # It shares the driver's lock on the folder, and so must not outlive it.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.SIG_IGN)  # the driver stores its rows, and then ends us
        keep_freed_memory()
        while os.getppid() == driver:
            call = _Receiver(io.BytesIO(pipe.recv_bytes()), self._inherited).load()
            try:
                result = self._worker.make(call)
            except Exception as error:
                result = _portable(error)
            pipe.send(result)


class _Sender(pickle.Pickler):
    def __init__(self, file: io.BytesIO, inherited: dict[int, object]) -> None:
        super().__init__(file)
        self.inherited = inherited

    def persistent_id(self, thing: object) -> int | None:
        return id(thing) if id(thing) in self.inherited else None


class _Receiver(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, inherited: dict[int, object]) -> None:
        super().__init__(file)
        self.inherited = inherited

    def persistent_load(self, address: int) -> object:
        return self.inherited[address]


def _portable(error: Exception) -> Exception:
    """The error itself, unless it would not survive the pipe, as one of the user's may not."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
