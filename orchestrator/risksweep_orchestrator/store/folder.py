"""Where things are in an output folder, and who may write there."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from ruamel.yaml import YAML

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.files import UNFINISHED, atomic, read_parquet, write_parquet
from risksweep_orchestrator.store.manifest import Manifest

RUNS = Path("runs")


class Folder:
    def __init__(self, path: Path) -> None:
        self.shown: Path | str = path  # as the user gave it, for messages
        self.path = path.expanduser().absolute()
        # The record.
        self.plan = self.path / "plan.parquet"
        self.part_folder = self.path / "parts"
        # Derived from it.
        self.spec = self.path / "resolved.yaml"
        self.results = self.path / "results.parquet"
        self.curves = self.path / "curves.parquet"
        self.findings = self.path / "findings.json"
        self.fits = self.path / "fits.parquet"
        self.report = self.path / "report.html"
        self.figures = self.path / "figures"

    def parts(self) -> tuple[Path, ...]:
        """The stored parts, oldest first."""
        return tuple(sorted(self.part_folder.glob("[0-9]*.parquet")))

    def derived(self) -> list[Path]:
        """The files that a finished run or `report` has written."""
        found = {*self.path.glob("[!.]*"), *self.figures.glob("[!.]*")} - {self.plan, self.spec}
        return sorted(path for path in found if path.is_file())

    def name_of(self, path: Path) -> str:
        """One of the folder's files, as the user knows it."""
        inside = path.is_relative_to(self.path)
        return str(Path(self.shown, path.relative_to(self.path)) if inside else path)

    @property
    def address(self) -> str:
        """The folder as the user knows it, from any current folder."""
        shown = self.shown
        return shown if isinstance(shown, str) else str(shown.expanduser().absolute())

    def publish(self, paths: Iterable[Path]) -> None:
        """Make files that were written here part of the record. On a disk they already are."""

    def read(self, path: Path, remedy: str, columns: list[str] | None = None) -> pa.Table:
        return read_parquet(path, remedy, columns, self.name_of(path))

    def manifest(self) -> Manifest:
        if not self.plan.is_file():
            raise InputError(f"{self.shown} holds no sweep; give the folder that `run` wrote")
        return Manifest.from_table(self.read(self.plan, "delete it and run the spec again"))

    def earlier_manifest(self) -> Manifest | None:
        """Check that a run may use this folder, and return what an earlier run left there."""
        if self.plan.exists():
            return self.manifest()
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.shown} is a file; choose a folder with --out")
        taken = [
            p
            for p in (
                self.spec,
                self.results,
                self.curves,
                self.findings,
                self.report,
                self.figures,
            )
            if self._holds(p)
        ]
        parts = self.parts()
        if taken and not parts:
            raise InputError(
                f"{self.shown} is not a sweep's folder, and a run would overwrite its "
                f"{taken[0].name}; choose another with --out"
            )
        return None

    def _holds(self, path: Path) -> bool:
        return path.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock if this process dies."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            problem = "is in use by another run; wait for it, or choose another with --out"
            raise InputError(f"{self.shown} {problem}") from None
        except OSError as error:
            raise InputError(f"cannot write in {self.shown}: {error.strerror}") from None
        try:
            for leftover in self.part_folder.glob(UNFINISHED + "*"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def begin(self, manifest: Manifest) -> None:
        """Make this the folder's latest spec."""
        table = manifest.to_table()
        write_parquet(self.plan, table.schema, [table])
        with atomic(self.spec) as file:
            file.write(resolved_spec(manifest).encode())
        self.publish([self.plan, self.spec])


def resolved_spec(manifest: Manifest) -> str:
    """The spec with its overrides applied, under a comment that lists library versions."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump(manifest.spec, text)
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return f"# {versions}\n{text.getvalue()}"
