"""What the driver and its mirror process say to each other, as a line of JSON each time."""

from enum import StrEnum

# How long the mirror process may take to close the parent run, once nobody waits for its work.
GRACE_SECONDS = 3
# MLflow and its plug-ins may print too, so the one reply is marked.
REPLY = "risksweep-reply: "


class Command(StrEnum):
    begin = "begin"  # with the folder, and its path as the user knows it
    progress = "progress"  # with the metrics to log
    tables = "tables"  # the tables are written
    report = "report"  # so is the report, which is the last of the files
    failed = "failed"  # the driver met an error
    killed = "killed"  # never sent: it is what the end of the input means


def progress_metrics(share: float, left: int, diverged: int, failed: int) -> dict[str, float]:
    """The prefix keeps these in a section of their own, apart from the curves' charts."""
    metrics = {"percent": 100 * share, "jobs_left": left, "diverged": diverged, "failed": failed}
    return {f"progress/{name}": float(value) for name, value in metrics.items()}
