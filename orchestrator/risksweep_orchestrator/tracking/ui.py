"""Serve MLflow's UI to this machine alone, and link to the latest sweep."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlencode

import psutil

from risksweep_orchestrator.errors import InputError, TrackingError
from risksweep_orchestrator.tracking import location, tags
from risksweep_orchestrator.tracking.environment import environment

HOST = "127.0.0.1"
USUAL_PORT = 5000
# Without this the UI opens on its pages for language models, which show no runs.
RUNS_VIEW = {"workflowType": "machine_learning"}
ALL_EXPERIMENTS = f"/#/experiments?{urlencode(RUNS_VIEW)}"


def serve(uri: str, port: int | None, say: Callable[[str], None]) -> None:
    """Say the link, and serve until interrupted. A tracking server already has a UI of its own."""
    if uri.startswith("http"):
        say(location.public(uri) + ALL_EXPERIMENTS)
        return
    if not location.is_database(uri):
        raise InputError(f"{location.redacted(uri)} has a UI of its own; open that instead")
    if (path := location.database(uri)) and not path.is_file():
        remedy = "run a sweep here first, or give --tracking-uri"
        raise InputError(f"there is no MLflow database at {path}; {remedy}")

    port = _free_port(port)
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlflow", "server", *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            # MLflow starts a second Python, which must not import from the current folder either.
            env=environment(uri) | {"PYTHONSAFEPATH": "1"},
        )
        try:
            for line in _greeting(server, port):
                say(line)
            server.wait()
        finally:
            _stop(server)
        log.seek(0)
        cause = location.scrubbed(_last_error(log.read()), uri)
    raise TrackingError(f"the MLflow UI for {location.redacted(uri)} stopped: {cause}")


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [USUAL_PORT, 0]:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"port {wanted} is not free; choose another with --port, or leave it out")


def _greeting(server: subprocess.Popen[bytes], port: int) -> list[str]:
    """Wait until the server answers, unless it ends first."""
    while server.poll() is None:
        with suppress(OSError):
            return [*_links(f"http://{HOST}:{port}", _latest_sweep(port)), "Press Ctrl-C to stop."]
        time.sleep(0.1)
    return []


def _links(address: str, parent: dict[str, Any] | None) -> list[str]:
    if parent is None:
        return [address + ALL_EXPERIMENTS]
    info, found = parent["info"], {tag["key"]: tag["value"] for tag in parent["data"]["tags"]}
    sweep = f"tags.`{tags.SWEEP}` = '{found[tags.SWEEP]}'"
    kind = "= 'curve'" if info["status"] == "FINISHED" else "!= 'job'"  # else there may be no curve
    charts = RUNS_VIEW | {
        "compareRunsMode": "CHART",
        "searchFilter": f"{sweep} AND tags.`{tags.KIND}` {kind}",
        # In order of date, the UI folds the curves away under their parent and draws none.
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": "true",
    }
    runs = f"{address}/#/experiments/{info['experiment_id']}/runs"
    return [
        f"Curves of {info['run_name']}: {runs}?{urlencode(charts, quote_via=quote)}",
        f"Its progress, report and tables: {runs}/{info['run_id']}?{urlencode(RUNS_VIEW)}",
    ]


def _latest_sweep(port: int) -> dict[str, Any] | None:
    """The parent run of whichever sweep was last run or synchronised."""
    experiments = _search(port, "experiments", max_results=50_000)
    parents = _search(
        port,
        "runs",
        experiment_ids=[experiment["experiment_id"] for experiment in experiments],
        filter=f"tags.`{tags.KIND}` = 'sweep'",
        order_by=[f"tags.`{tags.UPDATED}` DESC"],
        max_results=1,
    )
    return parents[0] if parents else None


def _search(port: int, kind: str, **request: object) -> list[Any]:
    # Not urllib, which would send even this through a proxy named in the environment.
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"/api/2.0/mlflow/{kind}/search", json.dumps(request), headers)
        response = connection.getresponse()
        return list(json.load(response).get(kind, [])) if response.status == 200 else []


def _stop(server: subprocess.Popen[bytes]) -> None:
    """End the server and its worker at once. A polite stop would wait for open browser tabs."""
    if server.poll() is not None:
        return
    launcher = psutil.Process(server.pid)
    launcher.suspend()  # so that it starts nothing after this listing
    workers = launcher.children(recursive=True)
    for process in workers:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    if workers:
        launcher.resume()  # to collect its worker, whose end is also its own
        with suppress(subprocess.TimeoutExpired):
            server.wait(5)
    server.kill()
    server.wait()


def _last_error(log: str) -> str:
    """The last line that names an exception or starts a logged error, or else the very last."""
    lines = log.strip().splitlines() or ["it gave no reason"]
    errors = [line for line in lines if re.search(r"(Error|Exception|ERROR)\b.*:", line)]
    return (errors or lines)[-1].strip()
