"""Measure how a sweep scales: with its jobs, with its workers, and up to its driver's limit.

Run it on an idle machine with two cores or more. It takes about five minutes.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import joblib
from ruamel.yaml import YAML

from benchmarks import table
from benchmarks.cluster import throughput
from benchmarks.ours import RISKSWEEP, wait_for_peak
from benchmarks.workload import read_spec

LONG_SEEDS = 900  # about a minute and a half on one core

Rows = list[dict[str, str]]


class Run(NamedTuple):
    seconds: float
    mebibytes: float  # the driver's peak

    def columns(self) -> dict[str, str]:
        return {"Seconds": f"{self.seconds:.1f}", "Driver, MiB": f"{self.mebibytes:,.0f}"}


def run(folder: Path, spec: dict[str, Any], out: str, workers: int, *options: str) -> Run:
    """Time a whole `risksweep run` on a local Ray."""
    YAML().dump(spec, folder / "spec.yaml")
    command = [RISKSWEEP, "run", "spec.yaml", "--out", out, "--executor", "ray", "--device", "cpu"]
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": str(workers)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with (folder / "log").open("w") as log:
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, *options], cwd=folder, env=environment, stdout=log, stderr=log
        ) as driver:
            peak = wait_for_peak(driver)
        seconds = time.perf_counter() - start
    output = (folder / "log").read_text()
    if driver.returncode or not (f"({workers} × cpu)" in output or "all stored" in output):
        sys.exit(f"error: risksweep did not finish on {workers} workers:\n{output}")
    return Run(seconds, peak / 2**20)


def jobs(folder: Path, share: float) -> Rows:
    """With MLflow and the report. Growth is linear if each further job costs the same."""
    rows, before = [], None
    for count in (int(share * count) for count in (100_000, 400_000, 1_000_000)):
        spec = read_spec("tiny", {"grid.seeds": count // 100})
        done = run(folder, spec, str(count), 2)
        slope = f"{1e6 * (done.seconds - before[1]) / (count - before[0]):.1f}" if before else ""
        rows.append({"Jobs": f"{count:,}"} | done.columns() | {"µs for each further job": slope})
        before = count, done.seconds
    resumed = run(folder, spec, str(count), 2).columns()
    return [*rows, {"Jobs": "The same, resumed"} | resumed | {"µs for each further job": ""}]


def workers(folder: Path, share: float) -> Rows:
    """Start-up is what a sweep of the same shape takes with next to no work."""

    def timed(name: str, count: int, seeds: int) -> float:
        spec = read_spec("nets", {"grid.seeds": seeds, "grid.m": 32})
        return run(folder, spec, name, count, "--no-tracking").seconds

    spec = read_spec("nets", {"grid.seeds": 1, "grid.m": [31, 32], "algorithms.network.steps": 1})
    fixed = run(folder, spec, "idle", 2, "--no-tracking").seconds
    one, two = (timed(f"on-{count}", count, int(share * LONG_SEEDS)) for count in (1, 2))
    return [
        {
            "One worker, s": f"{one:.1f}",
            "Two workers, s": f"{two:.1f}",
            "Ratio": f"{one / two:.2f}×",
            "Start-up and report, s": f"{fixed:.1f}",
            "Ratio without those": f"{(one - fixed) / (two - fixed):.2f}×",
        }
    ]


def driver(folder: Path, share: float) -> Rows:
    measured = throughput.measure(share)
    return [{"Workload": name} | found.columns() for name, found in measured.items()]


def main() -> None:
    parts = {part.__name__: part for part in (jobs, workers, driver)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--share", type=float, default=1, help="scale every sweep by this")
    options = parser.parse_args()
    print(table.machine(joblib.cpu_count()), flush=True)
    for name in options.parts:
        with TemporaryDirectory() as folder:
            rows = parts[name](Path(folder), options.share)
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


main()
