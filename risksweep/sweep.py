"""What `run` and `load` return."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from risksweep_orchestrator.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series

    from risksweep_orchestrator.analysis.tables import Tables
    from risksweep_workers.predictor import Predictor


class Sweep:
    """The stored jobs of a folder's latest spec."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r} in {self._tables.snapshot.folder.address}>"

    def _repr_html_(self) -> str:
        from risksweep_orchestrator.report.page import overview

        return overview(self._tables)

    @property
    def name(self) -> str:
        return self._tables.manifest.name

    @property
    def folder(self) -> Path:
        """For a sweep on S3, a local copy of its record, which lasts as long as this object."""
        return self._tables.snapshot.folder.path

    @cached_property
    def results(self) -> DataFrame:
        """A row per job."""
        import pyarrow as pa

        return pa.concat_tables(self._tables.result_slices()).to_pandas()

    @cached_property
    def curves(self) -> DataFrame:
        """A row per cell, summarising its seeds."""
        return self._tables.curves.to_pandas()

    @property
    def findings(self) -> list[dict[str, Any]]:
        """What the sweep found, most telling first, as in findings.json."""
        return [finding.to_json() for finding in self._tables.findings]

    @property
    def verdict(self) -> dict[str, Any] | None:
        """The first finding of kind `verdict`, which `diagnose` and `report.verdict` ask for."""
        return next((f.to_json() for f in self._tables.findings if f.kind == "verdict"), None)

    def plot(
        self,
        x: str | None = None,
        y: str = "risk",
        by: str | Sequence[str] | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the median of metric `y` against `x`, which defaults to the report's axis.

        The axes named in `by` give a panel's lines, and the others give panels. With `ax`, all
        lines go into those axes.
        """
        from risksweep_orchestrator.report.figures import plot

        return plot(self._tables, x, y, by, ax)

    def predictor(self, row: int | Series | Mapping[str, Any]) -> Predictor:
        """Fit a job again and return its function. `row` is a row of `results`, or its number."""
        from risksweep_orchestrator.execute.refit import refit, stored_cell

        job: Any = self.results.iloc[row] if isinstance(row, Integral) else row
        if not all(isinstance(job.get(key), str | Integral) for key in ("cell", "seed")):
            raise InputError("predictor takes one row of `results`, such as results.iloc[0]")
        return refit(stored_cell(self._tables.manifest, job["cell"]), int(job["seed"]))

    def to_csv(self, folder: str | PathLike[str] | None = None) -> list[Path]:
        """Write results.csv and curves.csv, by default into the sweep's folder."""
        from risksweep_orchestrator.analysis.export import write_csv

        return write_csv(self._tables, Path(folder or self.folder))
