"""Running a peer under Ray Tune, on a private Ray that contacts nothing."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.workload import Measurement, Workload
from risksweep_orchestrator.execute.local_ray import local_ray

ENVIRONMENT = {
    # MLflow reads these at import. Without them it sends telemetry and fetches a catalogue.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    # Tune must never start a Ray of its own, which would listen on every interface.
    "TUNE_DISABLE_AUTO_INIT": "1",
    # MLflow is the record, so Tune is spared its CSV, JSON and TensorBoard files for each trial.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


def measure(peer: str, workload: Workload, cores: int) -> Measurement:
    # A new process has imported neither Ray nor MLflow, so both see our settings.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, peer, workload, cores).result()


def _measure(peer: str, workload: Workload, cores: int) -> Measurement:
    os.dup2(2, 1)  # whatever Tune prints, standard output is for the table
    os.environ.update(ENVIRONMENT)
    with TemporaryDirectory() as folder, local_ray(cores):
        from benchmarks.peers.tune_trials import run_trials

        return run_trials(peer, workload, cores, Path(folder))
