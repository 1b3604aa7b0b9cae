"""Where a sweep may be kept: in a folder, or under a prefix in an S3 bucket."""

import re
from pathlib import Path

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.folder import Folder


def bucket_url(place: Path) -> str | None:
    """The s3:// address that was given as `place`, whose two slashes have become one."""
    scheme, *rest = place.parts or ("",)
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9+]+:", scheme):
        return None
    if scheme != "s3:":
        raise InputError(
            f"{scheme}// is no place for a sweep; give a folder, or s3://BUCKET/PREFIX"
        )
    if len(rest) < 2 or ".." in rest or not re.fullmatch(r"[\w.-]+", rest[0]) or "?" in str(place):
        raise InputError(
            "an S3 address must read s3://BUCKET/PREFIX. Give credentials, region and endpoint "
            "as for the AWS command line, such as in AWS_REGION and AWS_ENDPOINT_URL"
        )
    return f"s3://{'/'.join(rest)}"


def open_folder(place: Path) -> Folder:
    if url := bucket_url(place):
        from risksweep_orchestrator.store.bucket import BucketFolder

        return BucketFolder(url)
    return Folder(place)
