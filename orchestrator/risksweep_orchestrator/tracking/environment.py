"""The environment of each process that imports MLflow, which reads most of it at the import."""

import os

# MLflow's own limits let a dead server hold up each call for minutes. A retry could also create
# a run twice, whereas `sync` resumes safely. The user's environment may override these.
PATIENCE = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "PGCONNECT_TIMEOUT": "10",
}
FIXED = {
    # Nothing leaves the machine unasked.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # The UI needs none of the server's background workers.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_TRUNCATE_LONG_VALUES": "true",
    # The cores are the sweep's.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def environment(uri: str) -> dict[str, str]:
    """The URI travels here, since every user of a machine can read a command line."""
    where = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_BACKEND_STORE_URI": uri}
    return PATIENCE | dict(os.environ) | FIXED | where
