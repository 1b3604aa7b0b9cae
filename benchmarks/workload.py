"""A benchmark's spec, which risksweep runs as it is and the peers read their settings from."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

Array = NDArray[np.float64]
Risks = Annotated[Array, "seed cell"]
Overrides = Mapping[str, Any]

SPECS = Path(__file__).parent / "specs"


class Cell(NamedTuple):
    """A job without its seed. Fields are named as risksweep's columns are."""

    n: int
    m: int
    lam: float
    lr: float


class Measurement(NamedTuple):
    """Risks for seeds 0, 1, …, and the time that `jobs` of them took."""

    risks: Risks
    jobs: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.jobs / self.seconds


@dataclass(frozen=True)
class Workload:
    cells: list[Cell]
    seeds: int
    # The rest are settings, named as in a spec. These defaults stand for those that it leaves out.
    model: str
    kind: str = "teacher"
    d: int = 0
    inputs: str = "gaussian"
    spectrum: float = 0
    weights: str = "flat"
    link: str | None = None  # None for a linear target
    noise: float = 0
    classes: int = 2
    separation: float = 1
    n_test: int = 0
    depth: int = 1
    steps: int = 0
    batch: int = 0
    converge: bool = False  # not a setting: true if an iterative peer must go as far as we do

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Workload:
        (algorithm,) = spec["algorithms"].values()
        settings = {**spec, **spec["data"], **spec["grid"], **algorithm}
        axes = (_values(settings.get(key, 0)) for key in Cell._fields)
        given = {key.name: settings[key.name] for key in fields(cls) if key.name in settings}
        return cls([Cell(*values) for values in product(*axes)], **given)


def read_spec(name: str, overrides: Overrides) -> dict[str, Any]:
    """Read specs/<name>.yaml, and replace keys that are named as in "grid.seeds"."""
    spec: dict[str, Any] = YAML(typ="safe").load(SPECS / f"{name}.yaml")
    for algorithm in spec["algorithms"].values():
        if ".py:" in algorithm["model"]:  # so that it runs from any folder
            algorithm["model"] = str(SPECS / algorithm["model"])
    for path, value in overrides.items():
        *sections, key = path.split(".")
        reduce(getitem, sections, spec)[key] = value
    return spec


def _values(axis: Any) -> list[Any]:
    if isinstance(axis, dict) and "log" in axis:
        return list(np.geomspace(*axis["log"], axis["count"]))
    if isinstance(axis, dict):
        first, last = axis["linear"]
        return list(range(first, last + 1, axis["step"]))
    return axis if isinstance(axis, list) else [axis]
