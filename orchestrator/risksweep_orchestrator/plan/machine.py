"""The hardware at hand, and how a run should use it."""

from typing import Literal, NamedTuple, get_args

import joblib
import psutil
import torch

from risksweep_orchestrator.errors import InputError, shown, suggestion
from risksweep_orchestrator.options import Device, Executor

# What a local Ray costs to start and stop, with torch imported in each worker.
RAY_SECONDS = 4.0


class Machine(NamedTuple):
    device: Literal["cpu", "cuda"]
    slots: int  # cores, or GPUs
    memory: int  # bytes, over all slots

    def uses_ray(self, executor: Executor, seconds: float, slots: int) -> bool:
        """`auto` starts Ray when the time that `slots` workers save repays it."""
        if executor == "auto":
            return seconds * (1 - 1 / slots) > RAY_SECONDS
        return executor == "ray"


def survey(device: Device, executor: Executor) -> Machine:
    for option, value, kind in (("device", device, Device), ("executor", executor, Executor)):
        if value not in get_args(kind):
            raise InputError(
                f"{shown(value)} is no {option}; {suggestion(str(value), get_args(kind))}"
            )
    cores, gpus = joblib.cpu_count(), 0 if device == "cpu" else torch.cuda.device_count()
    if gpus:
        memory = min(torch.cuda.get_device_properties(i).total_memory for i in range(gpus))
        return Machine("cuda", gpus, memory)
    if device == "cuda":
        raise InputError(
            f"--device cuda: this machine has {cores} CPU cores, and no GPU that torch "
            f"{torch.__version__} can use; pass --device cpu, or install a CUDA build of torch"
        )
    return Machine("cpu", cores, psutil.virtual_memory().total)
