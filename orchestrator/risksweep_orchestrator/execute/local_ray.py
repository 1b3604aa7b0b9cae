"""A private Ray on this machine, which listens on loopback alone and contacts nothing.

Left to itself, Ray listens on every interface, routes a socket towards a public DNS server to
learn its address, and asks cloud metadata services who it is, even with usage statistics off.
"""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

import psutil

from risksweep_orchestrator.execute.watchman import if_killed

OBJECT_STORE_BYTES = 512 * 2**20
# These hold on a cluster too.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Under `uv run`, Ray would upload the current folder and may reach a package index.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
}


@cache
def environment() -> dict[str, str]:
    """Ray reads these at import, and its processes inherit them."""
    return QUIET | {
        # Despite its name, this keeps the node's address at 127.0.0.1 on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Other users of this machine can reach loopback. Ray keeps one token per process.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_worker_niceness": "0",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


@contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[None]:
    """Start Ray, and stop it afterwards. If the program has connected to one, use that."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return

    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, environment()))
        import ray
        from ray._private import node, ray_constants, services, utils

        # The program may have imported Ray before those variables were set.
        for constant in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
            stack.enter_context(mock.patch.object(ray_constants, constant, False))
        # The API server is what probes cloud metadata, and no setting turns it off.
        stack.enter_context(
            mock.patch.object(services, "start_api_server", return_value=(None, None))
        )
        # Where ray[default] is installed, the agents would load all that a dashboard needs.
        stack.enter_context(
            mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError())
        )
        # These two serve the autoscaler and forward logs, and would only slow the start.
        for method in ("start_monitor", "start_log_monitor"):
            stack.enter_context(mock.patch.object(node.Node, method))
        # Ray's own folders are world-writable, and its socket paths must be short.
        private = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="rs", dir="/tmp", ignore_cleanup_errors=True)
        )
        stack.callback(ray.shutdown, wait_for_processes=True)
        with keeping_sigterm():
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                resources={"TPU": 0},  # finding a TPU would ask Google's metadata service
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=f"{private}/ray",
            )
        with if_killed('kill -KILL "$@"; sleep 1; rm -rf "$0"', private, *_agents()):
            yield


@contextmanager
def keeping_sigterm() -> Iterator[None]:
    """`ray.init` puts its own handler there."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _agents() -> list[str]:
    """The ids of the raylet's agents.

    The rest of Ray dies with the driver, but these would spend a minute trying to report its death.
    """
    from ray._private.worker import global_worker

    assert global_worker.node
    (raylet,) = global_worker.node.all_processes["raylet"]
    # Workers come and go, so their ids could be another program's by then. Agents stay.
    children = psutil.Process(raylet.process.pid).children()
    return [
        str(child.pid) for child in children if "agent" in " ".join(child.cmdline()[:3]).lower()
    ]
