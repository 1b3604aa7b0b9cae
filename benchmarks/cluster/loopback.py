"""A real Ray cluster of several nodes, which listens on loopback alone and contacts nothing."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from risksweep_orchestrator.execute import local_ray

SCRIPT = Path(__file__).with_name("node.py")


class Node:
    def __init__(self, environment: dict[str, str], **settings: Any) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", SCRIPT, json.dumps(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            cwd=environment["HOME"],
            start_new_session=True,
        )
        try:
            self.address, self.dashboard, self.id = json.loads(self.process.stdout.readline())
        except BaseException:
            self.kill()
            raise

    def family(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def busy_workers(self) -> list[psutil.Process]:
        """Those in the midst of a batch. Ray names each process after what it is running."""
        busy = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                if "Worker.run" in "".join(process.cmdline()):
                    busy.append(process)
        return busy

    def kill(self) -> None:
        """As when a spot machine is taken: every process at once, with no warning."""
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()


class Cluster:
    """A head without cores, as in cluster.yaml. With `jobs`, it serves Ray Jobs."""

    def __init__(self, jobs: bool = False) -> None:
        self.jobs, self.nodes = jobs, list[Node]()

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="rs", dir="/tmp"))  # socket paths must be short
        self.home = self.folder / "home"
        self.home.mkdir()
        # Where this file exists, Ray asks no metadata service even if that module were to load.
        self.bootstrap = self.home / "ray_bootstrap_config.yaml"
        self.bootstrap.write_text("provider: {type: local}\n")
        # Whoever joins needs these too.
        self.variables = local_ray.environment() | {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "NO_PROXY": "127.0.0.1,localhost",
            "SPT_NOENV": "1",  # or naming a process would wipe the environment that marks it
        }
        try:
            self.head = Node(self.environment, cpus=0, gpus=0, head=None, jobs=self.jobs)
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        self.address, self.dashboard = self.head.address, f"http://{self.head.dashboard}"
        return self

    def __exit__(self, *_: object) -> None:
        for node in [*self.nodes, self.head]:
            node.kill()
        try:
            eventually(lambda: not self.processes(), 90)
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def environment(self) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_T"))}
        return inherited | self.variables

    def add(self, cpus: int = 1, gpus: int = 0) -> Node:
        self.nodes.append(
            Node(self.environment, cpus=cpus, gpus=gpus, head=self.address, jobs=False)
        )
        return self.nodes[-1]

    def remove(self, node: Node) -> None:
        self.nodes.remove(node)
        node.kill()

    def busy_workers(self) -> list[psutil.Process]:
        return [worker for node in self.nodes for worker in node.busy_workers()]

    def processes(self) -> list[psutil.Process]:
        """Every other process that has this cluster's environment, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process.environ().get("RAY_TMPDIR") == str(self.folder)
                if ours and process.pid != os.getpid():
                    found.append(process)
        return found


def eventually(condition: Callable[[], Any], seconds: float = 240) -> Any:
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s in vain")
        time.sleep(0.05)
    return outcome
