"""The same sweeps, written with other tools. None of them uses risksweep's numerics.

Each numerical module has `risks(workload, cells, seeds)`. `pool` and `tune` spread those calls
over the cores, and time them.
"""

from collections.abc import Callable, Sequence
from importlib import import_module

from benchmarks.workload import Cell, Risks, Workload


def load(module: str) -> Callable[[Workload, Sequence[Cell], Sequence[int]], Risks]:
    """Peers go by name, so that a process imports only the libraries that its own peer needs."""
    return import_module(f"{__name__}.{module}").risks  # type: ignore[no-any-return]
