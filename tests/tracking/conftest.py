import shutil

import pytest
from mlflow import MlflowClient

from risksweep_orchestrator.tracking.location import resolve


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to create its tables, so it does that once."""
    path = tmp_path_factory.mktemp("mlflow") / "empty.db"
    MlflowClient(f"sqlite:///{path}")
    return path


@pytest.fixture
def uri(empty_database, tmp_path):
    return resolve(str(shutil.copy(empty_database, tmp_path / "mlflow.db")))


@pytest.fixture
def client(uri):
    return MlflowClient(uri)
