"""Copy a submitted sweep's record to this machine. Only the parts that it lacks are fetched."""

import base64
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.remote import export
from risksweep_orchestrator.remote.jobs import Jobs, Submission, new_id
from risksweep_orchestrator.store.files import atomic
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.store.places import bucket_url, open_folder

# The name comes from another machine, so it is checked before it becomes a path.
_FILE = re.compile(rf"^{export.FILE}((?:plan|fits|\d[\w-]*)\.parquet) (\S*)$", re.MULTILINE)


def collect(jobs: Jobs, sweep: Submission, folder: Folder) -> None:
    """`folder` must be locked. It takes the sweep's latest spec, and keeps any rows of its own."""
    held = {part.name for part in folder.parts()}
    on_s3 = bucket_url(Path(sweep.out))
    with tempfile.TemporaryDirectory(prefix="risksweep-") as scratch:
        theirs = Folder(Path(scratch))
        theirs.shown = sweep.out
        places = {theirs.plan.name: theirs.plan, folder.fits.name: folder.fits}
        for name, content in _from_s3(sweep, held) if on_s3 else _from_head(jobs, sweep, held):
            with atomic(places.get(name, folder.part_folder / name)) as file:
                file.write(content)
        folder.publish(p for p in (folder.fits, *folder.parts()) if _is_new(p, held))
        folder.begin(theirs.manifest())


def _is_new(path: Path, held: set[str]) -> bool:
    return path.name not in held and path.exists()


def _from_s3(sweep: Submission, held: set[str]) -> Iterator[tuple[str, bytes]]:
    source = open_folder(Path(sweep.out))
    source.manifest()
    for path in (source.plan, source.fits, *source.parts()):
        if _is_new(path, held):
            yield path.name, path.read_bytes()


def _from_head(jobs: Jobs, sweep: Submission, held: set[str]) -> Iterator[tuple[str, bytes]]:
    held, left = set(held), True
    while left:
        log = _export(jobs, sweep, held)
        for found in _FILE.finditer(log):
            held.add(found[1])
            yield found[1], base64.b64decode(found[2])
        left = f"\n{export.LEFT}0\n" not in log


def _export(jobs: Jobs, sweep: Submission, held: set[str]) -> str:
    job = new_id("collect")
    with tempfile.TemporaryDirectory(prefix="risksweep-") as staging:
        script = Path(shutil.copy(export.__file__, staging))
        Path(staging, export.HELD).write_text("\n".join(held))
        jobs.client.submit_job(
            submission_id=job,
            entrypoint=shlex.join([sweep.python, script.name, sweep.out]),
            runtime_env={"working_dir": staging},
        )
    succeeded, log = jobs.wait(job), str(jobs.client.get_job_logs(job))
    jobs.client.delete_job(job)
    if not succeeded or f"\n{export.LEFT}" not in log:
        cause = (log.strip().splitlines() or ["its job did not start"])[-1][:300]
        raise InputError(f"cannot collect {sweep.id}: {cause}")
    return log
