"""Expand a spec into its cells, refusing whatever cannot run before anything does."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from risksweep_orchestrator.errors import SpecError, counted, suggestion
from risksweep_orchestrator.plan.subgrid import Point, Subgrid, choices, choices_in
from risksweep_orchestrator.spec.axes import items
from risksweep_orchestrator.spec.catalogue import catalogue
from risksweep_orchestrator.spec.document import Algorithm, Spec
from risksweep_workers import columns
from risksweep_workers.cell import Cell
from risksweep_workers.settings import Attachment

MAX_JOBS = 20_000_000
MAX_CELLS = 1_000_000
MAX_CHOICES = 5000
MAX_TRACKED_JOBS = 10_000  # MLflow takes about 20 ms a run


class Row(NamedTuple):
    """One cell of one algorithm. Rows with equal keys are computed once."""

    algorithm: Algorithm
    subgrid: Subgrid
    point: Point
    key: str


@dataclass(frozen=True)
class Grid:
    spec: Spec
    rows: list[Row]
    notes: list[str]  # what was dropped or ignored, and why

    @property
    def jobs(self) -> int:
        return sum(len(row.algorithm.seeds) for row in self.rows)


def cell_key(cell: Cell) -> str:
    """Hash all that a result depends on besides its seed: no label, own axis or device."""
    content = json.dumps([columns.NUMERICS_VERSION, cell.settings], sort_keys=True, default=_digest)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def _digest(attachment: Attachment) -> str:
    return attachment.digest


def expand(spec: Spec) -> Grid:
    subgrids = _subgrids(spec)
    notes = [*spec.notes, *_unused(spec, [sub for found in subgrids.values() for sub in found])]
    rows: list[Row] = []
    for algorithm in spec.algorithms:
        dropped: Counter[str] = Counter()
        kept = {
            (row.key, *row.point.own.items()): row
            for subgrid in subgrids[algorithm.label]
            for row in _rows(algorithm, subgrid, dropped)
        }
        reasons = [f"{counted(k, 'cell')} dropped, as {reason}" for reason, k in dropped.items()]
        if not kept:
            problem = f"no cell is left ({'; '.join(reasons)}); change the grid, or remove it"
            raise SpecError(f"algorithms.{algorithm.label}", problem)
        notes += [f"{algorithm.label}: {reason}" for reason in reasons]
        rows += kept.values()

    grid = Grid(spec, rows, notes)
    if spec.run_per_job and grid.jobs > MAX_TRACKED_JOBS:
        problem = f"allows at most {MAX_TRACKED_JOBS:,} jobs, not {grid.jobs:,}; use runs: curves"
        raise SpecError("tracking.runs", problem)
    return grid


def _subgrids(spec: Spec) -> dict[str, list[Subgrid]]:
    """Count the grid without walking it, so that one past the limits is refused at once."""
    known, cells, jobs = catalogue(), 0, 0
    found: dict[str, list[Subgrid]] = {algorithm.label: [] for algorithm in spec.algorithms}
    ways = (
        (algorithm, given, chosen)
        for algorithm in spec.algorithms
        for given in algorithm.variants
        for chosen in choices(algorithm.label, given, choices_in(Cell), {})
    )
    if len(listed := list(islice(ways, MAX_CHOICES + 1))) > MAX_CHOICES:
        problem = f"has over {MAX_CHOICES:,} combinations of model, solver, loss and other choices"
        raise SpecError("grid", f"{problem}; shorten a list of names")
    for algorithm, given, chosen in listed:
        subgrid = Subgrid(spec, algorithm.label, given, known, chosen)
        found[algorithm.label].append(subgrid)
        cells, jobs = cells + subgrid.size, jobs + subgrid.size * len(algorithm.seeds)
        if jobs > MAX_JOBS or cells > MAX_CELLS:
            raise _too_large(algorithm, subgrid, cells, jobs)
    return found


def _too_large(algorithm: Algorithm, subgrid: Subgrid, cells: int, jobs: int) -> SpecError:
    axes = [f"{len(found):,} {key}" for key, found in subgrid.items.items() if len(found) > 1]
    size = f"{jobs:,} jobs" if jobs > MAX_JOBS else f"{cells:,} cells"
    return SpecError(
        "grid",
        f"reaches {size} at {algorithm.label} "
        f"({' × '.join([*axes, f'{len(algorithm.seeds):,} seeds'])}), and the limit before "
        f"`where` is {MAX_JOBS:,} jobs in {MAX_CELLS:,} cells; shorten an axis or use fewer seeds",
    )


def _unused(spec: Spec, subgrids: list[Subgrid]) -> Iterator[str]:
    """Refuse unknown names that nothing uses, and note the settings that no job reads."""
    known = catalogue()
    used = {key for subgrid in subgrids for key in subgrid.items}
    for key, given in spec.own_axes.items():
        if key not in used:
            hint = suggestion(key, {*known, "seeds"})
            raise SpecError(
                given.where, f"unknown key, and no setting's expression uses it; {hint}"
            )
    for clause in spec.where:
        for name in sorted(clause.names - used):
            raise clause.error(f"uses {name}, which no job has; {suggestion(name, used)}")
    if spec.x and spec.x not in used:
        raise SpecError("report.x", f"no job has {spec.x}; {suggestion(spec.x, used)}")

    read = {sub.given[key].where for sub in subgrids for key in sub.items if key in sub.given}
    read_keys = {where.rpartition(".")[2] for where in read}
    given_anywhere = {g.where: (key, g) for sub in subgrids for key, g in sub.given.items()}
    for where, (key, given) in given_anywhere.items():
        if where not in read and (key not in read_keys or where.startswith("algorithms.")):
            items(subgrids[0].settings[key], given)  # a bad value is a mistake even so
            yield f"{where} is ignored, as it does not apply to these jobs"


def _rows(algorithm: Algorithm, subgrid: Subgrid, dropped: Counter[str]) -> Iterator[Row]:
    for point in subgrid.points():
        if point is None:
            dropped["`where` is false"] += 1
        elif refusal := point.cell.refusal():
            raise SpecError(subgrid.location(refusal.key), refusal.reason)
        elif impossibility := point.cell.impossibility():
            dropped[impossibility.reason] += 1
        elif point.cell.size >= 2**63:
            raise SpecError(subgrid.location("m"), "gives too many parameters to store; lower it")
        else:
            yield Row(algorithm, subgrid, point, cell_key(point.cell))
