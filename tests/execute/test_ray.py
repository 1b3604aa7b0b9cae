"""A real local Ray: the same rows as inline, on loopback alone, leaving nothing behind."""

import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from execute.processes import is_alive, is_loopback
from risksweep_orchestrator.execute.calls import Call
from risksweep_orchestrator.execute.local_ray import local_ray
from risksweep_orchestrator.execute.pool import Order, WorkerLostError
from support import COMMAND, assert_same_rows, spec, sweep, write_spec

NETWORK = {"model": "two_layer", "solver": "sgd", "lr": 0.05, "steps": 40, "batch": 4}


@pytest.fixture(scope="class")
def ray():
    with local_ray(cpus=2):
        import ray

        yield ray


@pytest.fixture
def pool(ray):
    from risksweep_orchestrator.execute.ray_pool import RayPool

    with closing(RayPool("cpu", print)) as pool:
        yield pool


def make(pool, calls):
    """Each call's result, with never more than two in flight for each of the two slots."""
    orders, results = [Order(tag, call) for tag, call in calls.items()], {}
    while orders or pool.running:
        pool.fill(lambda offer: orders.pop(0) if orders else None, len(orders))
        assert pool.running <= 4
        results |= {outcome.tag: outcome.result for outcome in pool.collect()}
    return results


class TestOnOneRay:
    def test_ray_gives_the_rows_of_inline(self, ray):
        features = {"model": "random_features", "solver": ["exact", "gd"], "steps": 9}
        algorithms = {
            "linear": {"model": "linear", "solver": "exact", "lam": [0, 0.1]},
            "features": features | {"m": [5, 30], "activation": ["relu", "tanh"]},
            "network": NETWORK | {"lr": [0.05, 500]},
        }
        document = spec(data={"target": "single_index", "noise": 0.3}, algorithms=algorithms)
        on_ray = sweep(document, executor="ray").results
        assert set(on_ray.status) == {"ok", "diverged"}
        assert_same_rows(on_ray, sweep(document).results)

    def test_a_network_gives_one_row_whatever_runs_beside_it(self, ray):
        def row(executor, **grid):
            algorithms = {"net": NETWORK | {"dtype": "float64"}}
            document = spec(grid={"n": 30, "m": 4, "d": 3} | grid, algorithms=algorithms)
            return sweep(document, executor=executor).results.query(
                "seed == 6 and n == 30 and m == 4"
            )

        alone = row("inline", seeds=[6])
        assert len(alone) == 1
        assert_same_rows(row("inline", seeds=10), alone)
        assert_same_rows(row("inline", seeds=list(range(9, -1, -1)), n=[50, 30, 9]), alone)
        assert_same_rows(row("ray", seeds=10, m=[8, 4]), alone)

    def test_calls_in_flight_are_bounded_and_each_has_one_thread(self, pool):
        def threads(device, shared):
            import threadpoolctl
            import torch

            pools = threadpoolctl.threadpool_info()
            return {torch.get_num_threads(), *(pool["num_threads"] for pool in pools)}

        outcomes = make(pool, {index: Call(threads, None) for index in range(30)})
        assert outcomes == {index: {1} for index in range(30)}

    def test_a_call_that_raises_or_kills_its_worker_is_an_outcome(self, pool):
        calls = {
            "raises": Call(lambda device, text: int(text), "x"),
            "fine": Call(lambda device, number: abs(number), -2),
            "dies": Call(lambda device, status: os._exit(status), 1),
        }
        outcomes = make(pool, calls)
        assert isinstance(outcomes["raises"], ValueError)
        assert isinstance(outcomes["dies"], WorkerLostError)
        assert outcomes["fine"] == 2

    def test_a_large_array_enters_the_object_store_once(self, ray, pool, monkeypatch):
        data, stored, put = np.arange(10**6), [], ray.put
        monkeypatch.setattr(ray, "put", lambda value: stored.append(value) or put(value))
        calls = {
            k: Call(lambda device, s: s["data"][s["k"]], {"data": data, "k": k}) for k in (3, 7)
        }
        assert make(pool, calls) == {3: 3, 7: 7}
        assert [value.nbytes for value in stored] == [data.nbytes]


def test_starting_ray_leaves_this_process_as_it_was():
    sweep(spec())  # libraries set variables of their own as they are imported
    before = dict(os.environ), signal.getsignal(signal.SIGTERM), psutil.Process().children()
    assert len(sweep(spec(), executor="ray").results) == 12
    assert (os.environ, signal.getsignal(signal.SIGTERM), psutil.Process().children()) == before


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_stays_on_loopback_and_leaves_no_process(sent, status):
    endless = NETWORK | {"steps": 10**9, "lr": 1e-9}
    document = spec(algorithms={"endless": endless}, decompose=False)
    # A stale address must not be joined, and nothing may be written to the user's home.
    home = Path("home").absolute()
    home.mkdir()
    environment = os.environ | {"HOME": str(home), "RAY_ADDRESS": "127.0.0.1:1"}
    arguments = [*COMMAND, "run", write_spec(document), "--executor", "ray", "--no-tracking"]
    with psutil.Popen(arguments, env=environment, stderr=subprocess.DEVNULL) as driver:
        try:
            family = wait_for_work(driver)
            commands = [" ".join(process.cmdline()) for process in family]
            sockets = [s for process in family for s in process.net_connections("inet")]
            raylet = next(process for process in family if process.name() == "raylet").environ()
        finally:
            driver.send_signal(sent)
        assert driver.wait(60) == status

    addresses = [address.ip for s in sockets for address in (s.laddr, s.raddr) if address]
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 4
    assert all(is_loopback(address) for address in addresses), addresses
    # The API server is the process that asks cloud metadata services, and sends usage reports.
    assert not [command for command in commands if "dashboard.py" in command]
    assert raylet["RAY_USAGE_STATS_ENABLED"] == "0"
    assert raylet["RAY_AUTH_MODE"] == "token"
    assert not (home / ".ray").exists()

    deadline = time.monotonic() + 30
    while (alive := [p for p in family if is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not alive


def wait_for_work(driver):
    """Return the driver and its descendants, once one of them is running a batch."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and driver.poll() is None:
        try:
            family = [driver, *driver.children(recursive=True)]
            if any("Worker.run" in "".join(process.cmdline()) for process in family):
                return [process for process in family if is_alive(process)]
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.1)
    raise AssertionError("no batch started")
