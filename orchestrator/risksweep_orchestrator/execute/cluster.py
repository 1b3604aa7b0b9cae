"""Join a cluster that is already running, and see what it has or could have."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from risksweep_orchestrator.errors import InputError, counted
from risksweep_orchestrator.execute.local_ray import QUIET, keeping_sigterm
from risksweep_orchestrator.options import Device
from risksweep_orchestrator.plan.machine import Machine
from risksweep_orchestrator.remote.access import packages, require_answer

Resources = dict[str, float]

# Batches are cut for this many slots at least where nodes will join, so that they find work.
GROWING_SLOTS = 64
UNKNOWN_MEMORY = 2**40  # refuses no job; the node that comes will show whether it fits
ON_THE_HEAD = (
    "`run --address` needs a node of the cluster, and the head's host:port or auto. "
    "From elsewhere, use `risksweep submit`"
)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Connect, and ship this copy of risksweep. If the program has connected already, use that."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    if "://" in address:
        raise InputError(f"--address {address}: {ON_THE_HEAD}")
    if address != "auto":
        require_answer(address, ON_THE_HEAD)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, QUIET))
        if address != "auto":
            os.environ.pop("RAY_ADDRESS", None)  # Ray would prefer it to the address given
        import ray
        from ray._private import ray_constants

        # The program may have imported Ray before that was set.
        stack.enter_context(
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        )
        # A submitted job has brought its code, and Ray refuses to be told twice.
        shipped = '"py_modules"' in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
        stack.callback(ray.shutdown)
        try:
            with keeping_sigterm():
                ray.init(
                    address=address,
                    runtime_env=None if shipped else packages(),
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
        except (ray.exceptions.AuthenticationError, RuntimeError, ValueError) as error:
            raise InputError(f"--address {address}: {' '.join(str(error).split())}") from None
        except ConnectionError as error:
            raise InputError(f"--address {address}: {error} {ON_THE_HEAD}") from None
        yield


def growth() -> list[Resources]:
    """The kinds of node that the autoscaler may add. `ray up` leaves its file on the head."""
    try:
        config = YAML(typ="safe", pure=True).load(Path("~/ray_bootstrap_config.yaml").expanduser())
        kinds = config["available_node_types"].values()
        return [kind.get("resources", {}) for kind in kinds if kind.get("max_workers", 1)]
    except OSError, YAMLError, KeyError, TypeError:
        return []


def survey(device: Device) -> Machine:
    import ray

    present = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    promised = growth()
    cores, gpus = (sum(int(node.get(kind, 0)) for node in present) for kind in ("CPU", "GPU"))
    kinds = {"cpu": ["CPU"], "cuda": ["GPU"], "auto": ["CPU", "GPU"]}[device]
    usable = [node for node in present + promised if any(node.get(kind) for kind in kinds)]
    if not usable:
        remedy = "pass --device cpu, or add a GPU node" if device == "cuda" else "add a node"
        raise InputError(
            f"--device {device}: the cluster has {counted(cores, 'CPU core')} and "
            f"{counted(gpus, 'GPU')}, and no autoscaler that would add what is missing; {remedy}"
        )

    largest = max(usable, key=lambda node: node.get("memory", UNKNOWN_MEMORY))
    slots = {"cpu": cores, "cuda": gpus, "auto": max(cores, gpus)}[device]
    return Machine(
        device,
        slots=max(slots, GROWING_SLOTS if promised else 1),
        gpus=0 if device == "cpu" else gpus,
        memory=int(largest.get("memory", UNKNOWN_MEMORY)),
        sharing=max(int(largest.get(kinds[0], 0)), 1),
    )
