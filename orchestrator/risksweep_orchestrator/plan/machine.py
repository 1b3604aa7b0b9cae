"""The hardware at hand, and how a run should use it."""

import sys
from typing import NamedTuple, get_args

import joblib
import psutil
import torch

from risksweep_orchestrator.errors import InputError, shown, suggestion
from risksweep_orchestrator.options import Device, Executor

# What a local Ray costs to start and stop, with torch imported in each worker.
RAY_SECONDS = 6.0
FORK_SECONDS, LONGEST_FORKED = 0.25, 20 * RAY_SECONDS
CAN_FORK = sys.platform == "linux"  # elsewhere the system's libraries do not survive a fork
CUDA_SECONDS = 2.0  # to create a context and load kernels


class Machine(NamedTuple):
    """This machine or a cluster, as far as `device` lets a run use it."""

    device: Device  # auto only where there are both kinds of slot
    slots: int  # one core each
    gpus: int  # how many of the slots also have a GPU
    memory: int  # the most bytes that one batch could have
    sharing: int  # how many slots draw on that memory

    def executor(self, asked: Executor, seconds: float, slots: int) -> Executor:
        """`auto` takes other processes when the time that they save repays their start.

        A fork starts at once, so it serves until Ray's start is a small share of the run.
        """
        if asked != "auto":
            return asked
        saved = seconds * (1 - 1 / slots)
        if CAN_FORK and self.device == "cpu" and seconds / slots < LONGEST_FORKED:
            return "fork" if saved > FORK_SECONDS else "inline"
        return "ray" if saved > RAY_SECONDS else "inline"


def check_choices(device: Device, executor: Executor) -> None:
    for option, value, kind in (("device", device, Device), ("executor", executor, Executor)):
        if value not in get_args(kind):
            raise InputError(
                f"{shown(value)} is no {option}; {suggestion(str(value), get_args(kind))}"
            )
    if executor == "fork" and (device == "cuda" or not CAN_FORK):
        raise InputError("--executor fork needs Linux, and uses no GPU; use --executor ray")


def survey(device: Device) -> Machine:
    cores, gpus = joblib.cpu_count(), 0 if device == "cpu" else torch.cuda.device_count()
    if device != "cuda":
        slots = max(cores, gpus)
        return Machine(device if gpus else "cpu", slots, gpus, psutil.virtual_memory().total, slots)
    if not gpus:
        raise InputError(
            f"--device cuda: this machine has {cores} CPU cores, and no GPU that torch "
            f"{torch.__version__} can use; pass --device cpu, or install a CUDA build of torch"
        )
    memory = min(torch.cuda.get_device_properties(i).total_memory for i in range(gpus))
    return Machine("cuda", gpus, gpus, memory, sharing=1)
