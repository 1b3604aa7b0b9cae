"""Submit a sweep as a Ray job, and find, follow or stop it later from any machine."""

import logging
import os
import re
import secrets
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from risksweep_orchestrator.errors import InputError, suggestion
from risksweep_orchestrator.remote.access import packages, require_answer

POLL_SECONDS = 1.0
STOP_SECONDS = 60  # for a stopped driver to store its rows, before Ray kills it
REMEDY = (
    "give the address of the cluster's dashboard, such as http://127.0.0.1:8265 "
    "while `ray dashboard cluster.yaml` or an SSH tunnel is open"
)


class Submission(NamedTuple):
    id: str
    name: str  # the spec's
    out: str  # on the head, from its user's home folder; or on S3
    python: str  # the head's interpreter


@contextmanager
def connected(address: str) -> Iterator[Jobs]:
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address {address} is no http:// address; {REMEDY}")
    require_answer(address, REMEDY)
    with mock.patch.dict(os.environ, RAY_ENABLE_AUTO_CONNECT="0"):
        for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(variable, None)  # Ray would prefer these to the address given
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        for talker in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(talker).setLevel(logging.ERROR)
        try:
            yield Jobs(JobSubmissionClient(address))
        except AuthenticationError:
            raise InputError(
                f"{address} did not accept this machine's token; put the cluster's in "
                "~/.ray/auth_token, or in RAY_AUTH_TOKEN"
            ) from None
        except (OSError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise InputError(f"{address}: {cause}. A sweep under way is not affected") from None


class Jobs:
    def __init__(self, client: Any) -> None:
        self.client = client

    def submit(
        self,
        sweep: Submission,
        spec: Path,
        files: Iterable[Path],
        options: list[str],
        variables: Mapping[str, str],
    ) -> None:
        """Start `risksweep run` on the head, with these files from the spec's folder."""
        # Ray deletes the folder that it unpacks, so the run works from the home folder. The
        # files lie one level down, where none can shadow a library.
        run = shlex.join(["--address", "auto", f"--out={sweep.out}", *options])
        entrypoint = (
            f'spec="$PWD"/sweep/{shlex.quote(spec.name)} && cd && '
            f'exec {shlex.quote(sweep.python)} -P -m risksweep run "$spec" {run}'
        )
        variables = {**variables, "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}
        with tempfile.TemporaryDirectory(prefix="risksweep-") as staging:
            for file in files:
                (copy := Path(staging, "sweep", file)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(spec.parent / file, copy)
            self.client.submit_job(
                submission_id=sweep.id,
                entrypoint=entrypoint,
                runtime_env=packages() | {"working_dir": staging, "env_vars": variables},
                metadata={f"risksweep.{key}": value for key, value in sweep._asdict().items()},
            )

    def find(self, wanted: str | None) -> Submission:
        """The latest sweep that has this id or name, or the latest of all."""
        jobs = sorted(self.client.list_jobs(), key=lambda job: -(job.start_time or 0))
        sweeps = [
            Submission(*(job.metadata[f"risksweep.{key}"] for key in Submission._fields))
            for job in jobs
            if job.submission_id and "risksweep.id" in (job.metadata or {})
        ]
        if not sweeps:
            raise InputError("no sweep has been submitted to this cluster since it started")
        for sweep in sweeps:
            if wanted in (None, sweep.id, sweep.name):
                return sweep
        known = {key for sweep in sweeps for key in (sweep.id, sweep.name)}
        raise InputError(f"this cluster has no sweep {wanted!r}; {suggestion(str(wanted), known)}")

    def follow(self, job: str, show: Callable[[str], None]) -> int:
        """Show the driver's output until it ends, and return its exit status."""
        shown = 0
        while True:
            info = self.client.get_job_info(job)
            text = _drivers_lines(self.client.get_job_logs(job))
            if len(text) > shown:
                show(text[shown:])
                shown = len(text)
            if info.status.is_terminal():
                break
            time.sleep(POLL_SECONDS)
        if info.status == "STOPPED":
            return 130
        status = info.driver_exit_code
        if status not in (0, 1, 2, 130):  # the driver could not say why
            show(f"Ray reports: {(info.message or '').partition(', last available logs')[0]}\n")
            return 1
        return int(status)

    def stop(self, job: str) -> bool:
        """Wait until the driver has stored its rows and ended. Return whether it was running."""
        running = bool(self.client.stop_job(job))
        self.wait(job)
        return running

    def wait(self, job: str) -> bool:
        """Return whether it succeeded."""
        while not (status := self.client.get_job_status(job)).is_terminal():
            time.sleep(POLL_SECONDS / 4)
        return bool(status == "SUCCEEDED")


def new_id(name: str) -> str:
    """It names a log file and is part of a URL."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40].strip("-")
    return f"{plain or 'sweep'}-{secrets.token_hex(3)}"


def _drivers_lines(log: str) -> str:
    """Ray begins the log with lines of its own."""
    _, _, rest = log.partition("Running entrypoint for job ")
    return rest.partition("\n")[2]
