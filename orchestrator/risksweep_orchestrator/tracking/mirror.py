"""One sweep's runs in MLflow. Any step may be cut short, and the next mirror puts it right."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.mlflow_tags import (
    MLFLOW_PARENT_RUN_ID,
    MLFLOW_RUN_NOTE,
    MLFLOW_SOURCE_NAME,
    MLFLOW_SOURCE_TYPE,
)

from risksweep_orchestrator.store.files import read_parquet
from risksweep_orchestrator.store.folder import Folder, resolved_spec
from risksweep_orchestrator.tracking import tags
from risksweep_orchestrator.tracking.connection import connected, experiment_id
from risksweep_orchestrator.tracking.protocol import progress_metrics
from risksweep_orchestrator.tracking.records import Record, curve_records, job_records

REMEDY = "`risksweep report` writes it again"


class Mirror:
    def __init__(self, folder: Folder, uri: str, source: str) -> None:
        """Open the sweep's parent run. `source` is the folder as the user knows it."""
        self.folder, self.manifest = folder, folder.manifest()
        with connected(uri) as self.client:
            self.experiment = experiment_id(self.client, self.manifest.name)
            parent = self._open_parent(source)
        self.parent_id: str = parent.info.run_id
        self.artifacts = get_artifact_repository(parent.info.artifact_uri, tracking_uri=uri)
        self.artifacts.log_artifact(str(folder.spec))

    def log_progress(self, metrics: dict[str, float]) -> None:
        # All at step 0, where the newest is the run's value, whatever an earlier run logged.
        now = _now()
        batch = [Metric(key, value, now, 0) for key, value in metrics.items()]
        self.client.log_batch(self.parent_id, batch, synchronous=True)

    def replace_children(self, check: Callable[[], None]) -> list[str]:
        """Leave one run for each record, and return any warnings. `check` raises to stop early."""
        records, warnings = curve_records(self.manifest, self._curves)
        if self.manifest.run_per_job:
            records += job_records(self.manifest, read_parquet(self.folder.results, REMEDY))
        missing = {record.digest: record for record in records}
        for run in self._search(f"tags.`{tags.KIND}` != 'sweep'"):
            check()
            # A run is filled in several commits, so only a finished one is known to be whole.
            whole = run.info.status == "FINISHED"
            ours = run.data.tags.get(MLFLOW_PARENT_RUN_ID) == self.parent_id
            if not (whole and ours and missing.pop(run.data.tags.get(tags.DIGEST, ""), None)):
                self.client.delete_run(run.info.run_id)
        # The UI lists the newest first, so this puts the curves on top, in the spec's order.
        for record in reversed(missing.values()):
            check()
            self._create_child(record)
        return warnings

    def upload_tables(self) -> None:
        for path in (self.folder.results, self.folder.curves, self.folder.findings):
            self.artifacts.log_artifact(str(path))

    def upload_report(self) -> None:
        figures = self.folder.figures
        if self.artifacts.list_artifacts(figures.name):
            self.artifacts.delete_artifacts(figures.name)  # they may be those of another spec
        if figures.is_dir():
            self.artifacts.log_artifacts(str(figures), figures.name)
        if self.folder.report.is_file():
            self.artifacts.log_artifact(str(self.folder.report))

    def finish(self) -> list[str]:
        """Close the parent run with the counts of the whole sweep, and return any warnings."""
        seeds = {label: len(a.seed_array()) for label, a in self.manifest.algorithms.items()}
        jobs = sum(seeds[label] for label in self._curves["algorithm"].to_pylist())
        stored, diverged, failed = (
            int(self._curves[name].to_numpy().sum()) for name in ("seeds", "diverged", "failed")
        )
        self.log_progress(progress_metrics(stored / jobs, jobs - stored, diverged, failed))
        self.close("FINISHED" if stored == jobs else "KILLED")
        unfinished = f"only {stored:,} of {jobs:,} jobs are stored; run the spec again to finish"
        return [] if stored == jobs else [unfinished]

    def close(self, status: str) -> None:
        self.client.set_terminated(self.parent_id, status)

    @cached_property
    def _curves(self) -> pa.Table:
        return read_parquet(self.folder.curves, REMEDY)

    def _open_parent(self, source: str) -> Run:
        """The parent outlives reruns, as do links to it. So it has tags, which can change."""
        described = {
            tags.SWEEP: self.manifest.id,
            tags.KIND: "sweep",
            tags.UPDATED: datetime.now(UTC).isoformat(timespec="milliseconds"),
            MLFLOW_SOURCE_TYPE: "LOCAL",
            MLFLOW_SOURCE_NAME: source,
            MLFLOW_RUN_NOTE: f"```yaml\n{resolved_spec(self.manifest)}```",
        }
        found = self._search(f"tags.`{tags.KIND}` = 'sweep'")
        if not found:
            return self.client.create_run(self.experiment, None, described, self.manifest.name)
        *duplicates, oldest = found
        for run in duplicates:
            self.client.delete_run(run.info.run_id)
        self.client.update_run(oldest.info.run_id, "RUNNING")
        batch = [RunTag(key, value) for key, value in described.items()]
        self.client.log_batch(oldest.info.run_id, tags=batch, synchronous=True)
        return oldest

    def _create_child(self, record: Record) -> None:
        now = _now()
        identity = {
            tags.SWEEP: self.manifest.id,
            tags.DIGEST: record.digest,
            MLFLOW_PARENT_RUN_ID: self.parent_id,
        }
        run = self.client.create_run(self.experiment, now, record.tags | identity, record.name)
        metrics = [
            Metric(key, value, now, step)
            for key, series in record.metrics.items()
            for step, value in series
        ]
        params = [Param(key, value) for key, value in record.params.items()]
        self.client.log_batch(run.info.run_id, metrics, params, synchronous=True)
        self.client.set_terminated(run.info.run_id)

    def _search(self, condition: str) -> list[Run]:
        """This sweep's runs, newest first. Pages are offsets, so all are read before any change."""
        query = f"tags.`{tags.SWEEP}` = '{self.manifest.id}' AND {condition}"
        page = self.client.search_runs([self.experiment], query)
        runs = list(page)
        while page.token:
            page = self.client.search_runs([self.experiment], query, page_token=page.token)
            runs += page
        return runs


def _now() -> int:
    return time.time_ns() // 1_000_000
