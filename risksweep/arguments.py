"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from risksweep_orchestrator.options import Device, Executor

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML file, or a built-in study.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's output folder.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder, or s3://BUCKET/PREFIX.  [default: runs/<name>]"),
]
ExecutorOption = Annotated[
    Executor, typer.Option(help="auto uses one core, forks or Ray, as the work repays.")
]
Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="Join this Ray cluster, or auto, from one of its nodes."
    ),
]
DeviceOption = Annotated[Device, typer.Option(help="auto uses the cores and any GPUs together.")]
BatchTimeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Halve a batch that takes longer, and fail a lone job."),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in grid.seeds=4."),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(metavar="URI", help="[default: $MLFLOW_TRACKING_URI, else runs/mlflow.db]"),
]
NoTracking = Annotated[bool, typer.Option("--no-tracking", help="Leave MLflow out.")]
