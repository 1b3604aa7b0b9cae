"""Carry out a plan, storing rows as they arrive."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from risksweep_orchestrator.execute.calls import Call, compute
from risksweep_orchestrator.execute.inline import Inline
from risksweep_orchestrator.execute.local_ray import local_ray
from risksweep_orchestrator.execute.ray_driver import RayDriver
from risksweep_orchestrator.plan.batches import Task
from risksweep_orchestrator.plan.plan import Plan
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.store.writer import PartWriter
from risksweep_workers.batch import failure
from risksweep_workers.columns import Status


def execute(plan: Plan, report: Callable[[Progress], None], cleanup: ExitStack) -> None:
    """Run the missing jobs. Ray is stopped by `cleanup`, so that stopping it delays nothing."""
    device, schedule = plan.machine.device, plan.schedule
    executor: Inline | RayDriver = Inline()
    if plan.uses_ray:
        cleanup.enter_context(local_ray(plan.slots, plan.slots * (device == "cuda")))
        executor = RayDriver(plan.slots, device)

    writer = PartWriter(plan.snapshot.folder, plan.snapshot.manifest, device)
    progress = Progress(schedule.jobs, plan.seconds)
    references: dict[Any, Any] = {}

    def batches() -> Iterator[tuple[Task, Call]]:
        for task in schedule.tasks():
            needed = {search: references[search] for search in task.batch.searches}
            if errors := [found for found in needed.values() if isinstance(found, Exception)]:
                store(task, errors[0])
            else:
                yield task, Call(compute, (task.batch, device, needed))

    def store(task: Task, outcome: Any) -> None:
        for columns in (
            [failure(task.batch, outcome)] if isinstance(outcome, Exception) else outcome
        ):
            writer.add(task.rows, columns)
            progress.diverged += int((columns["status"] == Status.diverged).sum())
            if (failed := columns["status"] == Status.failed).any():
                progress.failures += Counter(columns["message"][failed].tolist())
        progress.done += len(task.batch)
        progress.work_done += task.seconds
        report(progress)

    def idle() -> None:
        writer.flush_if_due()
        report(progress)

    report(progress)
    try:
        searches = ((search, Call(search.run, ())) for search in plan.searches)
        with closing(executor.map(searches, idle)) as outcomes:
            for key, references[key] in outcomes:
                progress.work_done += plan.searches[key]
                report(progress)
        with closing(executor.map(batches(), idle)) as finished:
            for task, outcome in finished:
                store(task, outcome)
    finally:
        writer.flush()
