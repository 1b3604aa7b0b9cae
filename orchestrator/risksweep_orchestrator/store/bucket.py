"""A sweep on S3. The bucket holds the record, and a temporary folder holds a working copy."""

import os
import re
import shutil
import socket
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pyarrow import fs

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.folder import Folder

# S3 has no locks. A run keeps a small object fresh instead, and others respect it until it ages.
LEASE = ".lock-"
RENEW_SECONDS, LEASE_SECONDS = 10, 60
TRANSFERS = 16  # at once


class BucketFolder(Folder):
    def __init__(self, url: str) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="risksweep-")))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        self.shown, self._prefix = url, url.removeprefix("s3://")
        with self._explaining("read"):
            self._s3 = _connect(self._prefix.partition("/")[0])
        self._pull()

    def name_of(self, path: Path) -> str:
        return f"s3://{self._key(path)}"

    def publish(self, paths: Iterable[Path]) -> None:
        """An object appears whole or not at all."""
        with self._explaining("write", " Rows stored so far are safe."):
            _each(self._upload, list(paths))

    def _holds(self, path: Path) -> bool:
        with self._explaining("read"):
            return bool(self._s3.get_file_info(self._key(path)).type != fs.FileType.NotFound)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Write a lease, then look for others. Of two runs that race, one must see both."""
        lease = f"{self._prefix}/{LEASE}{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex}"
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(RENEW_SECONDS):
                with suppress(OSError):  # the next part will report an outage
                    self._s3.open_output_stream(lease).close()

        renewing = threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            with self._explaining("write"):
                self._s3.open_output_stream(lease).close()
                self._check_alone(lease)
            self._pull()
            yield
        finally:
            ended.set()
            renewing.join()
            with suppress(OSError):
                self._s3.delete_file(lease)

    def _check_alone(self, ours: str) -> None:
        leases = {i.path: i for i in self._list(self.path) if i.base_name.startswith(LEASE)}
        now = leases.pop(ours).mtime  # by the server's clock, as the others are
        for key, lease in leases.items():
            host, process, _ = lease.base_name.removeprefix(LEASE).rsplit("-", 2)
            dead = host == socket.gethostname() and not psutil.pid_exists(int(process))
            if not dead and (now - lease.mtime).total_seconds() < LEASE_SECONDS:
                raise InputError(
                    f"{self.shown} is in use by another run, on {host}; wait for it, or choose "
                    f"another with --out. A run that was killed frees it within {LEASE_SECONDS} s"
                )
            with suppress(FileNotFoundError):
                self._s3.delete_file(key)

    def _pull(self) -> None:
        """Bring the copy of the record up to date. Parts never change, so each comes once."""
        with self._explaining("read"):
            names = {found.base_name for found in self._list(self.part_folder) if found.is_file}
            parts = {self.part_folder / n for n in names if re.fullmatch(r"\d.*\.parquet", n)}
            self.part_folder.mkdir(exist_ok=True)
            others = filter(self._holds, (self.plan, self.fits))
            _each(self._download, [*others, *parts.difference(self.parts())])

    def _list(self, folder: Path) -> list[fs.FileInfo]:
        return list(self._s3.get_file_info(fs.FileSelector(self._key(folder), True)))

    def _key(self, path: Path) -> str:
        return "/".join([self._prefix, *path.relative_to(self.path).parts])

    def _upload(self, path: Path) -> None:
        # One call, since Ctrl-C between opening and closing would store an object cut short.
        fs.copy_files(str(path), self._key(path), fs.LocalFileSystem(), self._s3)

    def _download(self, path: Path) -> None:
        fs.copy_files(self._key(path), str(path), self._s3, fs.LocalFileSystem())

    @contextmanager
    def _explaining(self, verb: str, comfort: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot {verb} {self.shown}: {' '.join(str(error).split()).rstrip('.')}.{comfort} "
                "Check the bucket's name, your AWS credentials, AWS_REGION and AWS_ENDPOINT_URL"
            ) from None


def _connect(bucket: str) -> fs.S3FileSystem:
    """Credentials come from the AWS SDK's usual chain, and so are never ours to store or show."""
    variable = os.environ.get
    endpoint = variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
    region = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    # Only AWS knows a bucket's region, and another server's bucket is none of its business.
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    retries = fs.AwsStandardS3RetryStrategy(max_attempts=4)
    return fs.S3FileSystem(region=region, endpoint_override=endpoint, retry_strategy=retries)


def _each(transfer: Callable[[Path], None], paths: list[Path]) -> None:
    with ThreadPoolExecutor(TRANSFERS) as threads:
        list(threads.map(transfer, paths))
