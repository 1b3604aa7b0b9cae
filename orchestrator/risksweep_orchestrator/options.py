"""The values of a run's options. The command line reads them without importing torch."""

from typing import Literal

Device = Literal["auto", "cpu", "cuda"]
Executor = Literal["auto", "inline", "ray"]
