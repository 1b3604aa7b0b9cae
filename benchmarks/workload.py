"""A benchmark's spec, which risksweep runs as it is and the peers read their settings from."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    d: int
    link: str | None  # None for a linear target
    noise: float
    n_test: int
    steps: int  # 0 where the solver is exact, as is `batch`
    batch: int

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> "Workload":
        (algorithm,) = spec["algorithms"].values()
        settings = spec["grid"] | algorithm
        axes = (_values(settings.get(key, 0)) for key in Cell._fields)
        return cls(
            cells=[Cell(*values) for values in product(*axes)],
            seeds=settings["seeds"],
            d=settings["d"],
            link=spec["data"].get("link"),
            noise=spec["data"]["noise"],
            n_test=spec["n_test"],
            steps=settings.get("steps", 0),
            batch=settings.get("batch", 0),
        )


def read_spec(name: str, overrides: Overrides) -> dict[str, Any]:
    """Read specs/<name>.yaml, and replace keys that are named as in "grid.seeds"."""
    spec: dict[str, Any] = YAML(typ="safe").load(Path(__file__).parent / "specs" / f"{name}.yaml")
    for path, value in overrides.items():
        *sections, key = path.split(".")
        reduce(getitem, sections, spec)[key] = value
    return spec


def _values(axis: Any) -> list[Any]:
    if isinstance(axis, dict):
        first, last = axis["linear"]
        return list(range(first, last + 1, axis["step"]))
    return axis if isinstance(axis, list) else [axis]
