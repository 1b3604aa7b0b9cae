"""Show a run as it goes: a bar on a terminal, and plain lines in a pipe or a log."""

import math
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from risksweep_orchestrator.errors import counted
from risksweep_orchestrator.progress import Progress

if TYPE_CHECKING:
    from risksweep_orchestrator.plan.plan import Plan

MOST_CAUSES = 20


def plain_console(stderr: bool = False, quiet: bool = False) -> Console:
    """A console on which users' labels stay text, and long paths stay on one line."""
    return Console(
        stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


class Watcher:
    def __init__(self, quiet: bool = False) -> None:
        self.console = plain_console(stderr=True, quiet=quiet)
        self.warnings: list[str] = []
        self.causes: set[str] = set()
        self.notices, self.noticed_at = 0, -math.inf
        self.printed_at, self.printed_share = -math.inf, 0.0
        self.bar = Bar(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            disable=quiet or not self.console.is_terminal,
        )
        self.task = self.bar.add_task("starting", total=1)

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def planned(self, plan: Plan) -> None:
        for note in plan.grid.notes:
            self.console.print(f"note: {note}")
        work = (
            f"{plan.schedule.jobs:,} to run {venue(plan)}" if plan.schedule.jobs else "all stored"
        )
        self.console.print(f"{plan.grid.spec.name}: {counted(plan.grid.jobs, 'job')}, {work}")
        if plan.schedule.jobs:
            self.bar.start()

    def advanced(self, progress: Progress) -> None:
        for cause in progress.failures:
            if cause not in self.causes and len(self.causes) < MOST_CAUSES:
                self.causes.add(cause)
                self.console.print(f"failed: {cause}", style="red")

        for notice in progress.notices[self.notices :]:
            self.notices += 1
            # A cluster that loses a large node loses many batches at once.
            if time.monotonic() - self.noticed_at > 60 or self.notices <= MOST_CAUSES:
                self.console.print(f"note: {notice}")
                self.noticed_at = time.monotonic()

        line = _describe(progress)
        self.bar.update(self.task, completed=progress.share, description=line)
        waited, gained = time.monotonic() - self.printed_at, progress.share - self.printed_share
        due = progress.share == 1 or waited > 60 or (waited > 2 and gained > 0.05)
        if self.bar.disable and due and gained > 0:
            self.console.print(line)
            self.printed_at, self.printed_share = time.monotonic(), progress.share

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def venue(plan: Plan) -> str:
    if plan.address:
        return f"on the cluster at {plan.address}"
    if plan.executor == "fork":
        return f"in forks ({plan.slots} × cpu)"
    if plan.executor == "inline":
        return f"inline ({'cuda' if plan.inline_on_gpu else 'cpu'})"
    gpus = min(plan.machine.gpus, plan.slots)
    kinds = {"cpu": plan.slots - gpus, "cuda": gpus}
    return f"on local Ray ({', '.join(f'{k} × {kind}' for kind, k in kinds.items() if k)})"


def _describe(progress: Progress) -> str:
    parts = [f"{progress.share:4.0%}", f"{progress.done:,}/{progress.jobs:,} jobs"]
    if progress.diverged:
        parts.append(f"{progress.diverged:,} diverged")
    if progress.failures:
        parts.append(f"{progress.failures.total():,} failed")
    if progress.slots and progress.share < 1:
        parts.append(f"on {progress.slots}")
    if progress.share < 1 and (left := progress.seconds_left) is not None:
        parts.append(f"ETA {timedelta(seconds=math.ceil(left))}")
    return "  ".join(parts)
