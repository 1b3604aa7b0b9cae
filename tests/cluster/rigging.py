"""Workers that wait or misbehave on cue, so that no test depends on timing."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from benchmarks.cluster.loopback import eventually
from support import assert_same_rows, spec, stored_rows, sweep

# Each d has data of its own, so there are twelve batches at least.
GRID = {"n": [20, 40], "d": list(range(2, 14)), "seeds": 2}
DOCUMENT = spec(grid=GRID)


def rig(before, pretend_gpu=False):
    """A worker class that calls before(worker, cells, seeds) as each batch begins.

    With `pretend_gpu`, a slot that Ray has given a logical GPU reports it, and computes on a core.
    """
    from risksweep_orchestrator.execute.calls import Hardware, compute
    from risksweep_orchestrator.execute.parcels import RayWorker

    class RiggedWorker(RayWorker):
        batches = 0

        def hardware(self):
            import ray

            origin, memory = super().hardware()
            if pretend_gpu and ray.get_gpu_ids():
                return Hardware(origin | {"device": "cuda"}, 2**30)
            return Hardware(origin, memory)

        def make(self, call):
            if call.function is compute:
                self.batches += 1
                before(self, call.shared[0].cells, call.arguments[0])
            return super().make(call)

    return RiggedWorker


def install(monkeypatch, worker):
    monkeypatch.setattr("risksweep_orchestrator.execute.fleet.RayWorker", worker)


class Gate:
    """Each process finishes `free` batches, and is then held in the next until the gate opens."""

    def __init__(self, free=1):
        self.folder, self.free = Path("gate").absolute(), free
        self.folder.mkdir(exist_ok=True)

    def worker(self, **options):
        folder, free = self.folder, self.free

        def before(worker, cells, seeds):
            import ray

            entry = {
                "pid": os.getpid(),
                "node": ray.get_runtime_context().get_node_id(),
                "gpus": len(ray.get_gpu_ids()),
                "size": cells[0].size,
                "seeds": len(seeds),
                "held": worker.batches > free,
                "code": __import__("risksweep_workers").__file__,
            }
            with (folder / "log").open("a") as log:
                log.write(json.dumps(entry) + "\n")
            while entry["held"] and not (folder / "open").exists():
                time.sleep(0.02)

        return rig(before, **options)

    def log(self):
        """A row for each batch begun."""
        path = self.folder / "log"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        columns = ["pid", "node", "gpus", "size", "seeds", "held", "code"]
        return pd.DataFrame(map(json.loads, lines), columns=columns)

    def wait_until_holding(self, processes):
        def held():
            return self.log().query("held == True")

        eventually(lambda: len(held()) >= processes)
        return held()

    @contextmanager
    def opening_after(self, action):
        """Carry out `action` beside the block, and then open the gate."""

        def act():
            try:
                return action()
            finally:
                (self.folder / "open").touch()

        with ThreadPoolExecutor(1) as beside:
            acted = beside.submit(act)
            yield
            acted.result()


def on(cluster, document=DOCUMENT, **options):
    return sweep(
        document, **{"executor": "auto", "address": cluster.address, "out": "out"} | options
    )


def assert_undisturbed(done, document=DOCUMENT):
    """The table of an inline run, with each job stored once."""
    expected = sweep(document).results
    assert_same_rows(done.results.assign(device="cpu"), expected)
    assert len(stored_rows("out")) == len(expected)


def demand(cluster):
    """The resources that the autoscaler is being asked for, from whichever store it would read."""
    from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL
    from ray._raylet import GcsClient
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    client = GcsClient(cluster.address)
    bundles = json.loads(client.internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL, None) or "[]")
    for constraint in get_cluster_resource_state(client).cluster_resource_constraints:
        for wanted in constraint.resource_requests:
            bundles += [dict(wanted.request.resources_bundle)] * wanted.count
    return bundles
