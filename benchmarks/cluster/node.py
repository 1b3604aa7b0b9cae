"""One Ray node on loopback, which lasts until its standard input closes.

It prints its addresses as a line of JSON. `ray start` refuses to join nodes on loopback.
"""

import json
import os
import socket
import sys
from contextlib import suppress
from typing import Any
from unittest import mock

import psutil
from ray._private import ray_constants, services, utils
from ray._private.node import Node
from ray._private.parameter import RayParams

# Notice a dead node within a second or two. A slow answer still has ten seconds.
HEALTH = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 3,
}
START_PROCESS = services.start_ray_process


def start(cpus: int, gpus: int, head: str | None, jobs: bool) -> Node:
    assert not ray_constants.ENABLE_RAY_CLUSTER, "it would listen on every interface"
    if jobs:
        mock.patch.object(services, "start_ray_process", _serving_jobs_alone).start()
    else:
        mock.patch.object(services, "start_api_server", return_value=(None, None)).start()
        mock.patch.object(
            utils, "get_dashboard_dependency_error", return_value=ImportError()
        ).start()
    settings = RayParams(
        gcs_address=head,
        node_ip_address="127.0.0.1",
        num_cpus=cpus,
        num_gpus=gpus,
        resources={"TPU": 0},  # finding a TPU would ask Google's metadata service
        memory=8 * 2**30,
        object_store_memory=200 * 2**20,
        include_dashboard=jobs,
        dashboard_host="127.0.0.1",
        dashboard_port=_free_port(),
        dashboard_agent_listen_port=_free_port(),
        include_log_monitor=False,
        no_monitor=True,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        _system_config=None if head else HEALTH,
    )
    node = Node(settings, head=not head, shutdown_at_exit=False, spawn_reaper=False)
    if not head:
        utils.write_ray_address(node.gcs_address)  # where `auto` looks
    services.wait_for_node(node.gcs_address, node.plasma_store_socket_name, timeout=120)
    return node


def _serving_jobs_alone(command: list[str], kind: str, *rest: Any, **options: Any) -> Any:
    """Among the dashboard's other modules is the one that asks cloud metadata services."""
    if kind == ray_constants.PROCESS_TYPE_DASHBOARD:
        command = [*command, "--modules-to-load=JobHead,NodeHead"]
    return START_PROCESS(command, kind, *rest, **options)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _kill_descendants() -> None:
    """Stop them all first, so that none starts another unseen, and all die at once."""
    stopped: set[psutil.Process] = set()
    while found := set(psutil.Process().children(recursive=True)) - stopped:
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        stopped |= found
    for process in stopped:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=30)


if __name__ == "__main__":
    try:
        started = start(**json.loads(sys.argv[1]))
        print(json.dumps([started.gcs_address, started.webui_url, started.node_id]), flush=True)
        sys.stdin.read()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    _kill_descendants()
    os._exit(0)
