"""Running the product as a user would."""

import subprocess
import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

import risksweep

COMMAND = [str(Path(sys.executable).with_name("risksweep"))]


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
    """Run through the Python API: inline, untracked and into a new folder, unless told otherwise."""
    defaults = {"executor": "inline", "device": "cpu", "no_tracking": True, "quiet": True}
    if "out" not in options:
        defaults["out"] = tempfile.mkdtemp(dir=".")
    return risksweep.run(document, **defaults | options)


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
