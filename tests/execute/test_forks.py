"""Forked slots: the same rows as inline, a crash costs one job, and nothing is left behind."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from execute.processes import is_alive
from risksweep import InputError
from risksweep_workers.solvers.exact import Exact
from support import COMMAND, assert_same_rows, spec, sweep, write_spec

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
NETWORK = {"model": "two_layer", "solver": "sgd", "lr": 0.05, "steps": 40, "batch": 4}


def test_forks_give_the_rows_of_inline():
    def cubed(x):  # no pickle could name it
        return x[:, 0] ** 3

    algorithms = {
        "ridge": {"model": "linear", "lam": [0, {"tune": [1, 0.1]}], "target": ["linear", cubed]},
        "network": NETWORK | {"lr": [0.05, 500]},
    }
    before = psutil.Process().children()
    forked = sweep(spec(algorithms=algorithms), executor="fork").results
    assert psutil.Process().children() == before
    assert set(forked.status) == {"ok", "diverged"}
    assert_same_rows(forked, sweep(spec(algorithms=algorithms)).results)


def test_a_job_that_kills_its_fork_fails_alone(monkeypatch):
    sound, real = sweep(spec()).results, Exact.solve

    def solve(self, trial, cells):
        if 1 in trial.seeds and any(cell.n == 30 and cell.size == 5 for cell in cells):
            os.kill(os.getpid(), signal.SIGKILL)
        return real(self, trial, cells)

    monkeypatch.setattr(Exact, "solve", solve)
    with pytest.warns(RuntimeWarning, match="1 jobs? failed with .*the worker died"):
        found = sweep(spec(), executor="fork").results
    failed = found.status == "failed"
    assert found[failed][["n", "m", "seed"]].to_numpy().tolist() == [[30, 5, 1]]
    assert found.risk[~failed].tolist() == pytest.approx(sound.risk[~failed].tolist())


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_forks_end_with_their_driver(sent, status):
    document = spec(algorithms={"endless": NETWORK | {"steps": 10**9}}, decompose=False)
    arguments = [*COMMAND, "run", write_spec(document), "--executor", "fork", "--no-tracking"]
    with psutil.Popen(arguments, stderr=subprocess.PIPE, process_group=0) as driver:
        try:
            deadline = time.monotonic() + 120
            while time.monotonic() < deadline:
                forks = [p for p in driver.children() if p.cpu_times().user > 0.2]
                if forks:
                    break
                time.sleep(0.1)
        finally:
            # Ctrl-C reaches the whole group, and kill -9 the driver alone.
            (os.killpg if sent == signal.SIGINT else os.kill)(driver.pid, sent)
        assert b"Traceback" not in driver.communicate(timeout=60)[1]
    assert (driver.returncode, bool(forks)) == (status, True)
    psutil.wait_procs(forks, timeout=2)
    assert not any(map(is_alive, forks))


def test_forks_take_no_gpu():
    with pytest.raises(InputError, match="use --executor ray"):
        sweep(spec(), executor="fork", device="cuda")
