"""The mirror process: how it starts, how it ends, and what an outage costs."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import TrackingError
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.tracking.environment import environment
from risksweep_orchestrator.tracking.location import resolve
from risksweep_orchestrator.tracking.tracker import Tracker, synchronise
from support import spec, sweep
from tracking.mirrors import assert_mirrors, eventually, free_port, runs

DRIVER = """
import sys, time
from pathlib import Path
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.tracking.tracker import Tracker

try:
    with Tracker(sys.argv[1]) as tracker:
        tracker.begin(Folder(Path("out")))
        time.sleep(300)
except KeyboardInterrupt:
    pass
"""


@contextmanager
def tracking(folder, uri):
    with Tracker(uri) as tracker:
        tracker.begin(folder)
        yield tracker


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "out"
    sweep(spec(), out=out)
    return out


@pytest.fixture
def folder(finished):
    return Folder(Path(shutil.copytree(finished, "out")))


def finish(tracker):
    tracker.tables_written()
    tracker.report_written()
    return tracker.wait()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def artifacts(client, run):
    return {file.path for file in client.list_artifacts(run.info.run_id)}


def test_two_sweeps_create_the_default_database_together(folder, tmp_path, monkeypatch):
    home = tmp_path / "a b%41?#"
    home.mkdir()
    monkeypatch.chdir(home)
    Path("mlflow.py").write_text("raise SystemExit('shadowed')")
    before = dict(os.environ)
    with tracking(folder, resolve(None)) as other:
        sweep(spec(name="second"), out="out", no_tracking=False)
        assert finish(other) == []
    assert os.environ == before

    client = MlflowClient(resolve(None))
    assert_mirrors(client, folder.path)
    parent = assert_mirrors(client, "out", name="second")
    files = {"resolved.yaml", "results.parquet", "curves.parquet", "report.html", "figures"}
    assert artifacts(client, parent) == files | {"findings.json"}
    assert parent.data.metrics["progress/percent"] == 100
    assert len(list(home.glob("runs/mlflow-artifacts/*/artifacts/report.html"))) == 2
    assert {path.name for path in home.iterdir()} == {"mlflow.py", "out", "runs"}


def test_progress_is_live_and_an_error_fails_the_parent(folder, uri, client):
    with pytest.raises(ZeroDivisionError), tracking(folder, uri) as tracker:  # noqa: PT012
        for done in range(3, 100_000):
            tracker.advanced(Progress(jobs=100_000, work=4, done=done, work_done=1))
        (parent,) = eventually(lambda: runs(client, where="metrics.`progress/percent` = 25"))
        assert parent.info.status == "RUNNING"
        assert len(client.get_metric_history(parent.info.run_id, "progress/percent")) < 10
        raise ZeroDivisionError
    assert runs(client)[0].info.status == "FAILED"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_process_records_its_drivers_end_and_follows_it(stop, folder, uri, client):
    # MLflow turns telemetry off by itself where it sees CI or pytest. The product must not rely on
    # that, nor on what this suite has set.
    scrubbed = ("CI", "PYTEST_CURRENT_TEST", "DO_NOT_TRACK", "MLFLOW_")
    plain = {key: value for key, value in os.environ.items() if not key.startswith(scrubbed)}
    command = [sys.executable, "-c", DRIVER, uri]
    with subprocess.Popen(command, env=plain, stderr=subprocess.PIPE, process_group=0) as driver:
        try:
            (child,) = eventually(psutil.Process(driver.pid).children)
            eventually(lambda: runs(client))
            assert child.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"
            assert child.environ()["MLFLOW_MODEL_CATALOG_URI"] == ""
            assert not any("libtorch" in mapped.path for mapped in child.memory_maps())
        finally:
            os.killpg(driver.pid, stop)  # the whole group, as a terminal does
        assert driver.stderr.read() == b""
    eventually(lambda: has_ended(child), 10)
    assert runs(client)[0].info.status == "KILLED"


def test_sync_needs_only_the_record_and_changes_nothing(folder, uri, client):
    wider = spec(grid=spec()["grid"] | {"n": [10, 30, 50]})
    stored = folder.parts()
    sweep(wider, out="out")
    for part in {*folder.parts()} - {*stored}:  # as if that run had been interrupted
        part.unlink()
    folder.report.unlink()
    before = {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")}

    (warning,) = synchronise(Tables.of(folder.path), uri)
    assert "only 12 of 18 jobs" in warning
    (parent,) = runs(client, "sweep")
    assert parent.info.status == "KILLED"
    assert parent.data.tags["mlflow.source.name"] == str(folder.path)
    assert "report.html" in artifacts(client, parent)
    assert {run.data.params["n"] for run in runs(client, where="metrics.risk > 0")} == {"10", "30"}
    assert before == {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")}


def test_a_hanging_server_and_a_broken_file_cost_seconds(folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    Path("notes.db").write_text("not a database " * 100)
    started = time.monotonic()
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as stack:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        hanging = stack.enter_context(tracking(folder, f"http://me:hunter2@{address}"))
        broken = stack.enter_context(tracking(folder, resolve("notes.db")))
        assert "hunter2" not in " ".join(psutil.Process(hanging.process.pid).cmdline())
        with pytest.raises(TrackingError) as info:
            finish(hanging)
        assert str(info.value) == f"cannot write to MLflow at http://{address}: timed out"
        with pytest.raises(TrackingError, match=r"notes\.db: file is not a database$"):
            finish(broken)
    assert time.monotonic() - started < 45


def test_an_outage_is_a_warning_and_sync_makes_it_good(uri):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with pytest.warns(RuntimeWarning, match="Connection refused.*`risksweep sync`"):
        sweep(spec(), out="out", no_tracking=False, tracking_uri=address)

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with subprocess.Popen(command, env=environment(uri), process_group=0) as server:
        try:
            eventually(answers)
            assert synchronise(Tables.of(Path("out")), address) == []
            client = MlflowClient(address)
            parent = assert_mirrors(client, "out")
            assert {"report.html", "results.parquet"} < artifacts(client, parent)

            # A second mirror replaces artifacts through the server, and a third loses it midway.
            with tracking(Folder(Path("out")), address) as tracker:
                assert finish(tracker) == []
            with tracking(Folder(Path("out")), address) as tracker:
                eventually(lambda: runs(client, "sweep")[0].info.status == "RUNNING")
                os.killpg(server.pid, signal.SIGKILL)
                with pytest.raises(TrackingError, match=address):
                    finish(tracker)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    assert len(runs(MlflowClient(uri))) == 3
