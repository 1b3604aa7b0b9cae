"""A real local Ray: the same rows as inline, on loopback alone, leaving nothing behind."""

import ipaddress
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from risksweep_orchestrator.execute.ray_driver import RayDriver

from risksweep_orchestrator.execute.calls import Call
from risksweep_orchestrator.execute.local_ray import local_ray
from support import COMMAND, assert_same_rows, spec, sweep, write_spec

NETWORK = {"model": "two_layer", "solver": "sgd", "lr": 0.05, "steps": 40, "batch": 4}


@pytest.fixture(scope="class")
def ray():
    with local_ray(cpus=2):
        import ray

        yield ray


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

    def test_calls_in_flight_are_bounded_and_each_has_one_thread(self, ray):
        def threads():
            import threadpoolctl
            import torch

            pools = threadpoolctl.threadpool_info()
            return {torch.get_num_threads(), *(pool["num_threads"] for pool in pools)}

        taken = []

        def calls():
            for index in range(30):
                taken.append(index)
                yield index, Call(threads, ())

        finished = []
        for index, outcome in RayDriver(2, "cpu").map(calls(), lambda: None):
            assert outcome == {1}
            assert len(taken) - len(finished) <= 4
            finished.append(index)
        assert sorted(finished) == list(range(30))

    def test_a_call_that_raises_or_kills_its_worker_is_an_outcome(self, ray):
        calls = {
            "raises": Call(int, ("x",)),
            "dies": Call(os._exit, (1,)),
            "fine": Call(abs, (-2,)),
        }
        outcomes = dict(RayDriver(2, "cpu").map(calls.items(), lambda: None))
        assert isinstance(outcomes["raises"], ValueError)
        assert isinstance(outcomes["dies"], ray.exceptions.WorkerCrashedError)
        assert outcomes["fine"] == 2


def test_starting_ray_leaves_this_process_as_it_was():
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
            if any("ray::_in_slot" in "".join(process.cmdline()) for process in family):
                return [process for process in family if is_alive(process)]
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.1)
    raise AssertionError("no batch started")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
