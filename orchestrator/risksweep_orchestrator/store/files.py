"""Files that are either whole or absent, and Parquet files that state their format."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.schema import FORMAT, FORMAT_KEY, METRICS

UNFINISHED = ".unfinished-"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write under a hidden name, and rename once the bytes are on disk."""
    temporary = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        path.parent.mkdir(exist_ok=True)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {path}: {cause}. Rows stored so far are safe") from None
    finally:
        if temporary.exists():
            temporary.unlink()


def write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    schema = schema.with_metadata((schema.metadata or {}) | {FORMAT_KEY: str(FORMAT)})
    # Measurements seldom repeat, so a dictionary of them would only cost time.
    repeating = [name for name in schema.names if name not in _MEASURED]
    with atomic(path) as file, pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        for table in tables:
            writer.write_table(table)


def read_parquet(
    path: Path, remedy: str, columns: list[str] | None = None, shown: str = ""
) -> pa.Table:
    """Read one of our files, leaving out any of `columns` that it lacks."""
    shown = shown or str(path)
    try:
        with pq.ParquetFile(path) as file:
            stated = int((file.schema_arrow.metadata or {})[FORMAT_KEY])
            if stated <= FORMAT:
                return file.read(columns, use_threads=False)
    except KeyError:
        raise InputError(f"{shown} was not written by risksweep; move it elsewhere") from None
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{shown} cannot be read ({error}); {remedy}") from None
    raise InputError(
        f"{shown} has format {stated}, and this release reads up to {FORMAT}; upgrade risksweep"
    )


_MEASURED = frozenset(METRICS) - {"bayes_risk"}
