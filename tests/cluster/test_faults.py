"""Workers, nodes and drivers die on a real cluster, and every row is there once at the end."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

import risksweep
from benchmarks.cluster.loopback import eventually
from cluster.rigging import DOCUMENT, GRID, Gate, assert_undisturbed, demand, install, on, rig
from execute.processes import is_alive, is_loopback
from risksweep import InputError
from risksweep.cli import app
from support import assert_same_rows, plan, spec, stored_rows, sweep, write_spec
from tracking.mirrors import runs

RIGGED_DRIVER = """
from cluster.rigging import Gate
from risksweep.cli import main
from risksweep_orchestrator.execute import fleet

fleet.RayWorker = Gate(free=2).worker()
main()
"""


def test_a_worker_killed_mid_batch_leaves_each_job_once_in_parquet_and_mlflow(cluster, monkeypatch):
    gate = Gate()
    install(monkeypatch, gate.worker())

    def kill_one():
        (victim, *_) = gate.wait_until_holding(2).pid
        assert_on_loopback(cluster)
        assert demand(cluster) == [{"CPU": 1}]
        next(worker for worker in cluster.busy_workers() if worker.pid == victim).kill()

    with gate.opening_after(kill_one):
        done = on(cluster, DOCUMENT | {"tracking": {"runs": "jobs"}}, no_tracking=False)
    assert_undisturbed(done)
    assert len(gate.log()) == 12 + 1
    mirrored = runs(MlflowClient(f"sqlite:///{Path('runs/mlflow.db').absolute()}"), "job")
    assert sorted(run.data.metrics["risk"] for run in mirrored) == sorted(done.results.risk)

    assert demand(cluster) == []
    assert all("runtime_resources" in path for path in gate.log().code), "code travels"
    row = done.results.iloc[0]
    assert (row.device, row.host) == ("cpu", socket.gethostname())
    assert row.versions.startswith("risksweep 0.")
    assert all(f", {name} " in row.versions for name in ("python", "torch", "numpy", "scipy"))


def assert_on_loopback(cluster):
    sockets, commands = [], []
    for process in cluster.processes():
        if is_alive(process):
            try:
                sockets += process.net_connections("inet")
                commands.append(" ".join(process.cmdline()))
                assert process.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
            except psutil.NoSuchProcess, KeyError:
                assert not is_alive(process)
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 10
    addresses = {address.ip for s in sockets for address in (s.laddr, s.raddr) if address}
    assert all(map(is_loopback, addresses)), addresses
    # The module that asks cloud metadata services is not among the dashboard's.
    (dashboard,) = (each for each in commands if re.match(r"\S+ \S*dashboard/dashboard.py", each))
    assert dashboard.endswith("--modules-to-load=JobHead,NodeHead")


def test_a_killed_driver_withdraws_its_demand_and_only_missing_jobs_run_again(cluster):
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": f"{tests}{os.pathsep}{tests.parent}"}
    options = ["--address", cluster.address, "--out", "out", "--no-tracking"]
    command = [sys.executable, "-c", RIGGED_DRIVER, "run", write_spec(DOCUMENT), *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as driver:
        try:
            Gate().wait_until_holding(2)
            eventually(lambda: len(risksweep.load("out").results) == 16)
            assert demand(cluster)
            workers = cluster.busy_workers()
        finally:
            driver.kill()
    assert driver.returncode == -signal.SIGKILL
    eventually(lambda: not demand(cluster) and not any(map(is_alive, workers)))

    assert plan(DOCUMENT, out="out").schedule.jobs == 48 - 16
    more_seeds = spec(grid=GRID | {"seeds": 3})
    assert_undisturbed(on(cluster, more_seeds), more_seeds)


def test_jobs_that_crash_hang_or_raise_fail_alone_and_run_next_time(cluster, monkeypatch):
    def before(worker, cells, seeds):
        d = cells[0].data.d
        if d == 2 and 1 in seeds:
            os.kill(os.getpid(), signal.SIGKILL)
        if d == 3:
            time.sleep(600)
        if d == 4:
            raise ArithmeticError("four is unlucky")

    install(monkeypatch, rig(before))
    ols = spec()["algorithms"]["ols"]
    document = spec(
        grid={"n": 20, "d": [2, 5], "seeds": 2},
        algorithms={"ols": ols, "once": ols | {"d": [3, 4], "seeds": 1}},
    )
    options = [
        "--address",
        cluster.address,
        "--out",
        "out",
        "--no-tracking",
        "--batch-timeout",
        "8",
    ]
    outcome = CliRunner().invoke(app, ["run", write_spec(document), *options])
    assert outcome.exit_code == 1, outcome.output

    failed = stored_rows("out").query("status == 'failed'").sort_values("d")
    assert list(zip(failed.d, failed.seed, strict=True)) == [(2, 1), (3, 0), (4, 0)]
    causes = [
        "WorkerLostError: the worker died",
        "TimeLimitError: still running after 8 s",
        "Arith",
    ]
    for cause, message in zip(causes, failed.message, strict=True):
        assert message.startswith(cause)
        assert f"failed: {message}" in outcome.stderr
    assert outcome.stderr.index("four is unlucky") < outcome.stderr.index("6/6 jobs")
    assert "Trying 2 jobs in halves" in outcome.stderr

    assert_same_rows(sweep(document, out="out").results, sweep(document).results)
    assert len(stored_rows("out")) == 6 + 3


def test_an_address_that_cannot_be_joined_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for given, problem in [
            (address, "does not answer"),
            ("127.0.0.1", "has no valid host and port"),
            (f"http://{address}", "use `risksweep submit`"),
        ]:
            with pytest.raises(InputError, match=problem):
                sweep(DOCUMENT, executor="auto", address=given)
        with pytest.raises(InputError, match="leave out --executor inline"):
            sweep(DOCUMENT, address=address)
