"""Carry out a plan: inline, in forks, on a Ray of its own, or on a cluster."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing

from risksweep_orchestrator.execute.cluster import growth
from risksweep_orchestrator.execute.driver import Driver
from risksweep_orchestrator.execute.forks import Forks
from risksweep_orchestrator.execute.inline import Inline
from risksweep_orchestrator.execute.local_ray import local_ray
from risksweep_orchestrator.plan.plan import Plan
from risksweep_orchestrator.progress import Progress

NODE_PATIENCE = 600.0  # seconds without any node, where no autoscaler will bring one


def execute(
    plan: Plan, limit: float | None, report: Callable[[Progress], None], cleanup: ExitStack
) -> None:
    """Run the missing jobs. Ray is stopped by `cleanup`, so that stopping it delays nothing."""
    driver, machine = Driver(plan, limit), plan.machine
    progress = driver.progress
    report(progress)
    if plan.executor == "inline":
        driver.run(Inline(plan.inline_on_gpu), lambda: report(progress))
        return
    if plan.executor == "fork":
        cells = (row.point.cell for row in plan.grid.rows)
        inherited = (part for cell in cells for part in (cell, cell.data, cell.model, cell.score))
        with closing(Forks(plan.slots, inherited)) as forks:
            driver.run(forks, lambda: report(progress))
        return
    if not plan.address:
        cleanup.enter_context(local_ray(plan.slots, min(machine.gpus, plan.slots)))

    # Only now, as Ray reads its settings when it is imported.
    from risksweep_orchestrator.execute.ray_pool import RayPool

    patience = math.inf if plan.address and growth() else NODE_PATIENCE
    with ExitStack() as stack:
        demand = None
        if plan.address:  # a local run is spared the autoscaler's imports
            from risksweep_orchestrator.execute.demand import Demand

            demand = stack.enter_context(Demand())
        pool = RayPool(machine.device, progress.notices.append, patience)
        stack.enter_context(closing(pool))

        def tick() -> None:
            if demand:
                kinds = machine.device != "cuda", machine.device != "cpu"
                demand.state(*driver.backlog.demand(*kinds))
                progress.slots = pool.slots
            report(progress)

        driver.run(pool, tick)
