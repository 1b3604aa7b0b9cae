"""The values of a run's options. The command line reads them without importing torch."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

Device = Literal["auto", "cpu", "cuda"]
Executor = Literal["auto", "inline", "fork", "ray"]
Source = Path | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]
