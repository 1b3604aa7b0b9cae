"""Timing `risksweep run` or `risksweep.run` as a whole process, up to its report."""

import re
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd
import psutil
from ruamel.yaml import YAML

from benchmarks.errors import BenchmarkError
from benchmarks.workload import Cell, Measurement, Risks, Workload

RISKSWEEP = str(Path(sys.executable).with_name("risksweep"))
PROGRAM = "import risksweep; risksweep.run('spec.yaml', out={!r}, device='cpu', tracking_uri={!r})"


class Ours(NamedTuple):
    measurement: Measurement
    driver_bytes: int  # its peak resident memory


def measure(spec: Mapping[str, Any], python: bool = False) -> Ours:
    with TemporaryDirectory() as name:
        folder = Path(name)
        out, database, log = folder / "out", folder / "mlflow.db", folder / "log"
        YAML().dump(spec, folder / "spec.yaml")
        command = [RISKSWEEP, "run", "spec.yaml", "--out", str(out)]
        # The peers have the CPU alone, so a GPU is no part of the comparison.
        command += ["--device", "cpu", "--tracking-uri", uri := f"sqlite:///{database}"]
        if python:
            command = [sys.executable, "-c", PROGRAM.format(str(out), uri)]

        with log.open("w") as file:
            start = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stdout=file, stderr=file) as driver:
                peak = wait_for_peak(driver)
            seconds = time.perf_counter() - start

        # A tracking outage is only a warning to risksweep, but here it would be work left undone.
        output = log.read_text()
        written = database.exists() and (out / "report.html").exists()
        if (
            driver.returncode
            or not written
            or re.search("^warning:|RuntimeWarning", output, re.MULTILINE)
        ):
            raise BenchmarkError(f"risksweep run did not do all of its work:\n{output}")
        risks = risks_of(pd.read_parquet(out / "results.parquet"), Workload.of(spec))
    return Ours(Measurement(risks, risks.size, seconds), peak)


def risks_of(results: pd.DataFrame, workload: Workload) -> Risks:
    """Arrange risksweep's rows as the peers arrange theirs."""
    keys = [key for key in Cell._fields if any(getattr(cell, key) for cell in workload.cells)]
    done = results[results["status"] == "ok"]
    if len(done) != (jobs := workload.seeds * len(workload.cells)):
        raise BenchmarkError(f"risksweep finished {len(done):,} jobs of {jobs:,}")
    # Cells are matched by their order, since each side rounds a logarithmic range in its own way.
    rising = done.sort_values(["seed", *keys])["risk"].to_numpy(float).reshape(workload.seeds, -1)
    risks: Risks = rising[:, [*map(sorted(workload.cells).index, workload.cells)]]
    return risks


def wait_for_peak(process: subprocess.Popen[bytes]) -> int:
    """Wait for a process, and return its peak memory. `getrusage` would mix in its workers'."""
    peak = 0
    while process.returncode is None:
        peak = max(peak, _high_water(process.pid))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
    return peak


def _high_water(pid: int) -> int:
    """Linux keeps the peak. Elsewhere we can only sample the present size."""
    with suppress(OSError, psutil.Error):
        if sys.platform != "linux":
            return int(psutil.Process(pid).memory_info().rss)
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0  # it has just ended
