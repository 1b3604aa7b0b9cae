"""The MLflow mirror of an output folder."""
