"""What a run would do: the grid, what of it is stored, and the batches for the rest."""

import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from risksweep_orchestrator.options import Executor, Overrides, Source
from risksweep_orchestrator.plan.backlog import Backlog
from risksweep_orchestrator.plan.batches import Schedule, Seeds
from risksweep_orchestrator.plan.describe import describe
from risksweep_orchestrator.plan.grid import Grid, expand
from risksweep_orchestrator.plan.machine import CUDA_SECONDS, Machine
from risksweep_orchestrator.spec import reading
from risksweep_orchestrator.spec.document import as_mapping, interpret
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.snapshot import Snapshot
from risksweep_orchestrator.usercode.specs import Objects, with_code
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Search


def read_grid(source: Source, overrides: Overrides) -> Grid:
    held = Objects().held
    content = reading.read_file(source) if isinstance(source, Path) else reading.plain(held(source))
    document = as_mapping(content)
    pairs = (
        overrides.items() if isinstance(overrides, Mapping) else map(reading.assignment, overrides)
    )
    for key, value in pairs:
        reading.override(document, key, held(value, key))
    name, folder = (source.stem, source.parent) if isinstance(source, Path) else ("sweep", Path())
    return expand(with_code(interpret(document, name, folder), folder))


class Plan:
    def __init__(
        self,
        grid: Grid,
        folder: Folder,
        machine: Machine,
        executor: Executor,
        address: str | None = None,
    ) -> None:
        self.grid, self.machine, self._asked, self.address = grid, machine, executor, address
        earlier = folder.earlier_manifest()
        manifest = describe(grid, earlier.id if earlier else uuid.uuid4().hex)
        self.snapshot = Snapshot(folder, manifest, folder.parts())
        slots, sharing = (1, 1) if executor == "inline" else (machine.slots, machine.sharing)
        self.schedule = Schedule(grid, self._missing(), slots, machine.memory, sharing)

    @cached_property
    def searches(self) -> dict[Search, float]:
        """The classes whose best predictor is found once for all seeds, costliest first."""
        if not self.grid.spec.decompose:
            return {}
        cells = self.schedule.cells([row for cut in self.schedule.cuts for row in cut.block.rows])
        costs = {
            search: search.seconds() for search in dict.fromkeys(c.search for c in cells) if search
        }
        return dict(sorted(costs.items(), key=lambda item: -item[1]))

    @property
    def seconds(self) -> float:
        """Roughly how long one core would take."""
        return self.schedule.seconds + sum(self.searches.values())

    @property
    def slots(self) -> int:
        """How many batches can run at once on this machine."""
        fit = self.machine.slots
        if self.machine.device != "cuda":
            fit = int(0.8 * self.machine.memory / max(self.schedule.memory, 1))
        return max(1, min(self.machine.slots, fit, self.schedule.batches))

    @property
    def executor(self) -> Executor:
        """Never `auto`."""
        return self.machine.executor(self._asked, self.seconds, self.slots)

    @cached_property
    def inline_on_gpu(self) -> bool:
        """Inline there is one slot, so `auto` takes the device that should finish sooner."""
        if self.machine.device != "auto":
            return self.machine.device == "cuda"
        seconds = Backlog(self.schedule).load.seconds
        return seconds[True] + CUDA_SECONDS < seconds[False]

    def _missing(self) -> dict[int, Seeds]:
        """The seeds to run, under the first row of each distinct cell. Equal arrays are shared."""
        undone = self.snapshot.undone()
        distinct: dict[bytes, Seeds] = {}
        missing = {}
        for rows in positions(row.key for row in self.grid.rows).values():
            seeds = undone[rows[0]]
            for row in rows[1:]:
                seeds = np.union1d(seeds, undone[row])
            if len(seeds):
                missing[rows[0]] = distinct.setdefault(seeds.tobytes(), seeds)
        return missing
