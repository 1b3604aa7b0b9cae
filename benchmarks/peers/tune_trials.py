"""A Tune trial per job, on reused actors, with the MLflow callback on SQLite.

This imports Ray and MLflow. Only `tune` may import it, once it has kept both off the network.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import MlflowClient
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback

from benchmarks.peers import load
from benchmarks.workload import Measurement, Workload


class Job(tune.Trainable):
    """A class, because a function would cost each trial a thread and a second round trip."""

    def setup(self, config: dict[str, int], peer: str, workload: Workload) -> None:  # type: ignore[override]
        self.risks, self.workload = load(peer), workload

    def reset_config(self, new_config: dict[str, int]) -> bool:
        self.config = new_config
        return True

    def step(self) -> dict[str, Any]:
        cell = self.workload.cells[self.config["cell"]]
        risk = self.risks(self.workload, [cell], [self.config["seed"]]).item()
        return {"risk": risk, "done": True}


class Clock(tune.Callback):
    """Notes when each trial ends, and on which actor."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.actors: list[int] = []

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.times.append(time.perf_counter())
        self.actors.append(trial.last_result["pid"])

    def steady(self, cores: int) -> tuple[int, float]:
        """Jobs and seconds from when every actor has ended a trial until the first runs out."""
        warm = max(self.actors.index(actor) for actor in set(self.actors))
        # The bounds matter only in a smoke test, which may have no steady stretch.
        first = min(warm, len(self.times) // 2)
        last = max(len(self.times) - cores, first + 1)
        return last - first, self.times[last] - self.times[first]


def run_trials(peer: str, workload: Workload, cores: int, folder: Path) -> Measurement:
    uri, clock = f"sqlite:///{folder / 'mlflow.db'}", Clock()
    # Left to the callback, the experiment would keep its artifacts in the current folder.
    MlflowClient(uri).create_experiment(peer, artifact_location=str(folder / "artifacts"))
    results = tune.Tuner(
        tune.with_parameters(Job, peer=peer, workload=workload),
        param_space={
            "cell": tune.grid_search(range(len(workload.cells))),
            "seed": tune.grid_search(range(workload.seeds)),
        },
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(folder / "trials"),
            callbacks=[MLflowLoggerCallback(uri, experiment_name=peer), clock],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]

    risks = np.full((workload.seeds, len(workload.cells)), np.nan)
    for result in results:  # type: ignore[attr-defined]
        risks[result.config["seed"], result.config["cell"]] = result.metrics["risk"]
    return Measurement(risks, *clock.steady(cores))
