"""The results in Markdown, under the machine and the versions that gave them."""

import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_info

from benchmarks.contests import Peer
from benchmarks.ours import Ours
from benchmarks.workload import Measurement

PACKAGES = ["risksweep", "torch", "numpy", "scipy", "joblib", "ray", "mlflow"]
PACKAGES += ["scikit-learn", "himalaya"]


class Row(NamedTuple):
    workload: str
    peer: Peer
    ours: Ours
    theirs: Measurement
    gap: float  # the largest between the two sides' median risks

    def columns(self) -> dict[str, str]:
        ours, peer = self.ours.measurement, self.peer
        return {
            "Workload": self.workload,
            "Peer": peer.name,
            "Ours, jobs/s": _number(ours.rate),
            "Ours, s": f"{ours.seconds:.1f}",
            "Driver, MiB": f"{self.ours.driver_bytes / 2**20:,.0f}",
            "Peer, jobs/s": _number(self.theirs.rate),
            "Peer timed on": f"{self.theirs.jobs:,} jobs, {self.theirs.seconds:.1f} s",
            "Risk gap": f"{self.gap:.0e}",
            "Ratio": f"{_number(ours.rate / self.theirs.rate)}×",
            "First step": f"{peer.first_step:g}×" if peer.first_step else "",
            "Target": f"{peer.target:g}×" if peer.target else "",
        }


def machine(cores: int) -> str:
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES)]
    kernels = {
        f"OpenBLAS {library['version']} with {library['architecture']} kernels"
        for library in threadpool_info()
        if library["internal_api"] == "openblas"
    }
    return f"{_processor()}, {cores} cores\n\n{', '.join(versions + sorted(kernels))}\n"


def markdown(rows: Iterable[dict[str, str]]) -> str:
    records = list(rows)
    lines = [records[0].keys(), ["---"] * len(records[0]), *(each.values() for each in records)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
