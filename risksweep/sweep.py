"""What `run` and `load` return."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from risksweep_orchestrator.analysis.tables import Tables


class Sweep:
    """The stored jobs of a folder's latest spec."""

    def __init__(self, tables: "Tables") -> None:
        self._tables = tables

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r} in {self._tables.snapshot.folder.address}>"

    @property
    def name(self) -> str:
        return self._tables.manifest.name

    @property
    def folder(self) -> Path:
        """For a sweep on S3, a local copy of its record, which lasts as long as this object."""
        return self._tables.snapshot.folder.path

    @cached_property
    def results(self) -> "DataFrame":
        """A row per job."""
        import pyarrow as pa

        return pa.concat_tables(self._tables.result_slices()).to_pandas()

    @cached_property
    def curves(self) -> "DataFrame":
        """A row per cell, summarising its seeds."""
        return self._tables.curves.to_pandas()

    def plot(self, x: str | None = None) -> "Figure":
        """Draw the median risk against `x`, which defaults to the axis of the report's curves."""
        from risksweep_orchestrator.analysis.curves import curves_of
        from risksweep_orchestrator.report.risk_figure import risk_figure

        return risk_figure(curves_of(self._tables.manifest, self._tables.curves, x))
