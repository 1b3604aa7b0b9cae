import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import parse_qs

import psutil
import pytest
from mlflow import MlflowClient

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.tracking.location import resolve
from risksweep_orchestrator.tracking.ui import serve
from support import COMMAND, spec, sweep
from tracking.mirrors import eventually, free_port, mirror, names


def start(uri, port):
    command = [*COMMAND, "ui", "--tracking-uri", uri, "--port", str(port)]
    plain = {k: v for k, v in os.environ.items() if k not in ("CI", "PYTEST_CURRENT_TEST")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=plain, text=True, process_group=0, **pipes)


def test_the_link_leads_to_the_latest_sweep_on_loopback_alone(uri):
    sweep(spec(), out="small")
    sweep(spec(name="other", grid={"n": [10, 20], "d": 2}), out="other")
    for out in ("small", "other", "small"):
        mirror(Folder(Path(out)), uri)

    port = free_port()
    with start(uri, port) as ui:
        try:
            pattern = rf"(http://127\.0\.0\.1:{port})/#/experiments/(\d+)/runs\?(\S+)"
            address, experiment, query = re.search(pattern, ui.stdout.readline()).groups()
            view = parse_qs(query)
            assert view["workflowType"] == ["machine_learning"]
            shown = MlflowClient(address).search_runs([experiment], view["searchFilter"][0])
            assert names(shown) == ["ols, n = 10", "ols, n = 30"]

            processes = psutil.Process(ui.pid).children(recursive=True)
            assert len(processes) == 2  # MLflow's launcher and one worker
            sockets = [found for process in processes for found in process.net_connections()]
            assert {s.laddr for s in sockets if s.status == "LISTEN"} == {("127.0.0.1", port)}
            for process in processes:
                assert process.environ()["DO_NOT_TRACK"] == "true"
                assert process.environ()["MLFLOW_ENABLE_AI_GATEWAY"] == "false"
        finally:
            ui.terminate()
        assert ui.wait(30) == 130
    assert not any(process.is_running() for process in processes)


def test_ctrl_c_during_start_up_is_quiet_and_leaves_nothing(uri):
    with start(uri, free_port()) as ui:
        try:
            (server,) = eventually(psutil.Process(ui.pid).children)
            eventually(lambda: server.cpu_times().user > 0.1)
        finally:
            os.killpg(ui.pid, signal.SIGINT)
        assert "Traceback" not in ui.communicate(timeout=30)[1]
    assert ui.returncode == 130
    assert not server.is_running()


def test_a_server_has_its_own_ui():
    said = []
    serve("http://me:hunter2@127.0.0.1:5001", None, said.append)
    assert said == ["http://127.0.0.1:5001/#/experiments?workflowType=machine_learning"]


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(InputError, match=r"no MLflow database at .*; run a sweep"):
        serve(resolve(None), None, print)
    assert not any(tmp_path.iterdir())


def test_a_port_in_use_is_refused(uri):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        serve(uri, taken.getsockname()[1], print)
