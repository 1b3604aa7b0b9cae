"""Open a tracking store and an experiment in it, safely beside other sweeps that do the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from risksweep_orchestrator.tracking.location import database, database_uri, is_database

ARTIFACTS = "mlflow-artifacts"  # the folder beside a SQLite database
LOCK_SECONDS = 60


@contextmanager
def connected(uri: str) -> Iterator[MlflowClient]:
    """Open a client. On SQLite, no other sweep gets this far until the block ends."""
    path = database(uri)
    if path is None:
        yield _client(uri)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS):
        if not path.exists():
            _create(path.resolve())
        yield _client(uri)


def experiment_id(client: MlflowClient, name: str) -> str:
    """Find or create the experiment of this name."""
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "active":
        return str(found.experiment_id)
    if found:
        # A deleted experiment keeps its name. To restore it for good would bring back every run
        # that was ever deleted or replaced there, so it only steps aside.
        client.restore_experiment(found.experiment_id)
        client.rename_experiment(found.experiment_id, f"{name} (deleted, {found.experiment_id})")
        client.delete_experiment(found.experiment_id)

    # MLflow would put a database's artifacts under the current folder. A server knows its own.
    path = database(client.tracking_uri)
    artifacts = (path.parent / ARTIFACTS).as_uri() if path else None
    try:
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, artifacts, kind)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return experiment_id(client, name)  # another sweep was quicker


def _client(uri: str) -> MlflowClient:
    if is_database(uri):
        # MLflow would keep trying a database that it cannot open, for nearly two minutes.
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    return MlflowClient(uri)


def _create(path: Path) -> None:
    """Migrate under another name: a database whose migrations were cut short is unusable."""
    unfinished = path.with_name(f".{path.name}.unfinished")
    for leftover in (unfinished, Path(f"{unfinished}-journal")):
        leftover.unlink(missing_ok=True)
    _client(database_uri(unfinished))
    unfinished.replace(path)
