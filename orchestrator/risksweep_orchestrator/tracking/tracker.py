"""The driver's side of tracking. It never imports MLflow, and waits for it only at the end.

A child process does the work, so MLflow loads while the sweep runs, and loads with telemetry off
whatever the user's own process has imported or set.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.errors import TrackingError
from risksweep_orchestrator.progress import Progress
from risksweep_orchestrator.report.page import write_report
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.tracking.environment import environment
from risksweep_orchestrator.tracking.location import redacted, scrubbed
from risksweep_orchestrator.tracking.protocol import GRACE_SECONDS, REPLY, Command, progress_metrics

PROGRESS_INTERVAL = 2.0  # seconds


class Tracker:
    """Mirror a folder while its run goes on. Only `wait` blocks, or reports a fault.

    Entering only loads MLflow. Nothing is written before `begin`.
    """

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._begun = False
        self._progress_due = 0.0

    def __enter__(self) -> Self:
        # A file, unlike a pipe, cannot fill up and stall the child.
        self._output = tempfile.TemporaryFile("w+", errors="replace")
        reading, self._commands = os.pipe()
        os.set_blocking(self._commands, False)
        self.process = subprocess.Popen(
            # -P: a file of the user's in the current folder must not shadow a library.
            [sys.executable, "-P", "-m", f"{__package__}.process"],
            stdin=reading,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=environment(self.uri),
            start_new_session=True,  # out of reach of Ctrl-C, so that it can record one
        )
        os.close(reading)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self._send(Command.failed)
        os.close(self._commands)
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(GRACE_SECONDS if self._begun else 0)
        finally:
            self.process.kill()
            self.process.wait()
            self._output.close()

    def begin(self, folder: Folder) -> None:
        self._begun = True
        self._send(Command.begin, [str(folder.path), folder.address])

    def advanced(self, progress: Progress) -> None:
        if (now := time.monotonic()) >= self._progress_due:
            self._progress_due = now + PROGRESS_INTERVAL
            left, failed = progress.jobs - progress.done, progress.failures.total()
            metrics = progress_metrics(progress.share, left, progress.diverged, failed)
            self._send(Command.progress, metrics)

    def tables_written(self) -> None:
        self._send(Command.tables)

    def report_written(self) -> None:
        self._send(Command.report)

    def wait(self) -> list[str]:
        """After `report_written`, wait until the mirror is complete, and return any warnings."""
        status = self.process.wait()
        self._output.seek(0)
        _, marked, rest = self._output.read().rpartition(REPLY)
        reply = json.loads(rest.splitlines()[0]) if marked else {"error": _crash(status, rest)}
        if "error" in reply:
            cause = " ".join(scrubbed(reply["error"], self.uri).split())[:300].rstrip(".")
            raise TrackingError(f"cannot write to MLflow at {redacted(self.uri)}: {cause}")
        return list(reply["warnings"])

    def _send(self, command: Command, content: object = None) -> None:
        # A line this short is written whole or not at all, and a live child always drains the pipe.
        with suppress(OSError):
            os.write(self._commands, f"{json.dumps([command, content])}\n".encode())


def synchronise(tables: Tables, uri: str) -> list[str]:
    """Bring the mirror up to date with the stored rows, and return any warnings.

    The folder's own tables and report may be stale or absent, and it may be read-only or in use,
    so they are derived afresh elsewhere.
    """
    with tempfile.TemporaryDirectory(prefix="risksweep-") as scratch:
        folder = Folder(Path(scratch))
        folder.shown = tables.snapshot.folder.address
        folder.begin(tables.manifest)
        fresh = Tables(replace(tables.snapshot, folder=folder))
        with Tracker(uri) as tracker:
            tracker.begin(folder)
            fresh.write()
            tracker.tables_written()
            write_report(fresh)
            tracker.report_written()
            return tracker.wait()


def _crash(status: int, output: str) -> str:
    return ": ".join([f"its process ended with status {status}", *output.splitlines()[-1:]])
