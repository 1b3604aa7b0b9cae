"""Running the product as a user would."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import HealthCheck, settings
from ruamel.yaml import YAML

import risksweep
from risksweep.api import request
from risksweep_orchestrator import pipeline

COMMAND = [str(Path(sys.executable).with_name("risksweep"))]


def seeded(examples):
    """Hypothesis, with the same examples on every run and no folder of its own."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def spec(**sections):
    """A small least-squares sweep, with any sections replaced."""
    return {
        "name": "small",
        "data": {"noise": 0.5},
        "grid": {"n": [10, 30], "m": [2, 5], "d": 5, "seeds": 3},
        "algorithms": {"ols": {"model": "linear", "solver": "exact"}},
    } | sections


def write_spec(document, path="spec.yaml"):
    YAML().dump(document, Path(path))
    return str(path)


def sweep(document, **options):
    """Run through the Python API: by default inline, untracked and into a new folder."""
    defaults = {"executor": "inline", "device": "cpu", "no_tracking": True, "quiet": True}
    if "out" not in options:
        defaults["out"] = tempfile.mkdtemp(dir=".")
    return risksweep.run(document, **defaults | options)


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def plan(document, **options):
    """Plan without running. `document` is a dict or a path."""
    settings = {"out": None, "executor": "auto", "device": "cpu", "overrides": ()} | options
    return pipeline.plan(request(document, **settings))


def cells(document, **options):
    return plan(document, **options).snapshot.manifest.cells.to_pandas()


def stored_rows(folder):
    """Every row of every part, read without the product."""
    parts = sorted(Path(folder, "parts").glob("[0-9]*.parquet"))
    return pd.concat([pd.read_parquet(part) for part in parts], ignore_index=True)


def assert_same_rows(first, second):
    """The same jobs, with the same results up to rounding, in any order."""
    first, second = (
        table.sort_values(["algorithm", "cell", "seed"], ignore_index=True)
        for table in (first, second)
    )
    pd.testing.assert_frame_equal(first, second, check_like=True, rtol=1e-9, atol=1e-13)
