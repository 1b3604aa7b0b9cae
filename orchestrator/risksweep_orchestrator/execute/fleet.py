"""The slots of a run on Ray: an actor for each core or GPU, on whichever nodes are alive."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.execute.calls import Hardware
from risksweep_orchestrator.execute.parcels import RayWorker
from risksweep_orchestrator.execute.pool import Order
from risksweep_orchestrator.options import Device

FALSE_STARTS = 3  # in a row, after which a node is left alone
# A slot that has not started by now may be waiting for another program's core, so others open too.
SLOW_START = 30.0
IDLE_SECONDS = 10.0  # after which a spare slot closes, so that its node can be given back
OPENED_AT_ONCE = 200


@dataclass(eq=False)
class Node:
    id: str
    name: str
    memory: float  # bytes
    places: dict[bool, int]  # how many slots it has room for, without a GPU and with one
    cores_per_gpu: int
    slots: Counter[bool] = field(default_factory=Counter)
    reserved: float = 0  # bytes, for the orders that it holds
    orders: int = 0
    false_starts: int = 0
    trouble: str = ""  # why its last slot did not start


@dataclass(eq=False)
class Slot:
    node: Node
    has_gpu: bool  # as Ray sees it
    actor: Any
    hardware: Hardware | None = None  # until it has started
    orders: deque[tuple[Any, Order]] = field(default_factory=deque)  # the first is running
    since: float = field(default_factory=time.monotonic)  # it opened, or began or ended an order

    @property
    def gpu(self) -> bool:
        return bool(self.hardware and self.hardware.gpu_memory)

    @property
    def memory(self) -> float:
        """The most for one batch. A GPU's data is drawn on its host first."""
        on_gpu = self.hardware and self.hardware.gpu_memory
        return min(self.node.memory, on_gpu or self.node.memory)


class Fleet:
    def __init__(self, device: Device, notify: Callable[[str], None]) -> None:
        self.device, self.notify = device, notify
        self.nodes: dict[str, Node] = {}
        self.slots: set[Slot] = set()
        self.ready: Counter[bool] = Counter()  # the slots that have started, by whether on a GPU
        self.starting: dict[Any, Slot] = {}
        self._actors: Any = ray.remote(RayWorker)

    def survey(self) -> list[Slot]:
        """Note which nodes are alive, and return the slots of those that no longer are."""
        alive = {found["NodeID"]: found for found in ray.nodes() if found["Alive"]}
        self.nodes = {key: self.nodes.get(key) or self._node(found) for key, found in alive.items()}
        return [slot for slot in self.slots if slot.node.id not in alive]

    def usable(self) -> list[Node]:
        nodes = [node for node in self.nodes.values() if any(node.places.values())]
        sound = [node for node in nodes if node.false_starts < FALSE_STARTS]
        if nodes and not sound:
            raise InputError(
                f"no worker could start. On {nodes[0].name}: {nodes[0].trouble}. Install "
                "risksweep on every node, as on this one. Rows stored so far are safe"
            )
        return sound

    def resize(self, wanted: int) -> list[Slot]:
        """Open slots until there are `wanted`, GPUs first. Return the spare ones."""
        now = time.monotonic()
        counted = [slot for slot in self.slots if slot.hardware or now - slot.since < SLOW_START]
        for gpu in (True, False):
            # Work may gain from a GPU however many cores there are.
            room = min(wanted - sum(slot.has_gpu or not gpu for slot in counted), OPENED_AT_ONCE)
            for node in sorted(self.usable(), key=lambda node: -node.memory):
                for _ in range(min(node.places[gpu] - node.slots[gpu], room)):
                    counted.append(self._open(node, gpu))
                    room -= 1
        idle = [s for s in counted if s.hardware and not s.orders and now - s.since > IDLE_SECONDS]
        spare = [slot for slot in idle if not slot.has_gpu or self.ready[True] > wanted]
        return spare[: max(len(counted) - wanted, 0)]

    def started(self, reference: Any) -> Slot | None:
        """Hear a new slot's first answer, and return the slot if it can work."""
        slot = self.starting.pop(reference)
        node = slot.node
        try:
            hardware = ray.get(reference)
        except ray.exceptions.RayError as error:
            self._false_start(slot, 1, str(error).strip().splitlines()[-1])
            return None
        if slot.has_gpu and not hardware.gpu_memory:
            problem = f"torch cannot use its GPU ({hardware.origin['versions']})"
            if self.device == "cuda":
                self._false_start(slot, FALSE_STARTS, problem)
                return None
            self.notify(f"{node.name}: {problem}, so that slot computes on a core")
        slot.hardware, slot.since, node.false_starts = hardware, time.monotonic(), 0
        self.ready[slot.gpu] += 1
        return slot

    def close(self, slot: Slot) -> None:
        self.slots.remove(slot)
        slot.node.slots[slot.has_gpu] -= 1
        if slot.hardware:
            self.ready[slot.gpu] -= 1
        else:
            self.starting = {key: s for key, s in self.starting.items() if s is not slot}
        ray.kill(slot.actor)

    def _node(self, found: dict[str, Any]) -> Node:
        resources = found["Resources"]
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        gpus = 0 if self.device == "cpu" else gpus
        cores_per_gpu = int(cores >= gpus)
        places = {True: gpus, False: 0 if self.device == "cuda" else cores - gpus * cores_per_gpu}
        name, memory = found["NodeManagerHostname"], resources.get("memory", 0)
        return Node(found["NodeID"], name, memory, places, cores_per_gpu)

    def _open(self, node: Node, gpu: bool) -> Slot:
        actor = self._actors.options(
            num_cpus=node.cores_per_gpu if gpu else 1,
            num_gpus=int(gpu),
            max_restarts=0,  # the driver decides what is tried again
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
        ).remote(gpu)
        slot = self.starting[actor.hardware.remote()] = Slot(node, gpu, actor)
        self.slots.add(slot)
        node.slots[gpu] += 1
        return slot

    def _false_start(self, slot: Slot, weight: int, trouble: str) -> None:
        self.close(slot)
        node = slot.node
        # Slots that open together fail together, which is one attempt.
        if weight > 1 or not any(other.node is node for other in self.starting.values()):
            node.false_starts, node.trouble = node.false_starts + weight, trouble
            if node.false_starts >= FALSE_STARTS:
                self.notify(f"{node.name} is left out, as no worker starts there: {trouble}")
