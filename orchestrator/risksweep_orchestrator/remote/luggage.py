"""Which files travel with a submitted spec.

Only what the spec names, or the user asks for: no list of forbidden names could be sure to keep
every secret in a folder at home.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.spec import reading
from risksweep_orchestrator.spec.document import as_mapping

MOST_BYTES = 95 * 2**20  # Ray Jobs refuses a request of 100 MiB
_CODE = re.compile(r"(?P<file>.+\.py):\w+|(?P<module>\w+(\.\w+)*):\w+")
_SECRET = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519).*|.*\.(pem|key|p12|pfx|env)|.*(credential|secret|password).*"
    r"|(.*[_.-])?(token|keys?)(\..*)?",
    re.IGNORECASE,
)
# A folder with one of these holds an environment, a sweep or MLflow's store.
_NOT_INPUT = ("pyvenv.cfg", "conda-meta", "plan.parquet", "mlflow.db")


def as_written(spec: Path, overrides: Iterable[str]) -> dict[str, Any]:
    """The spec with its overrides, before any of its paths has been resolved on this machine."""
    document = as_mapping(reading.read_file(spec))
    for key, value in map(reading.assignment, overrides):
        reading.override(document, key, value)
    return document


def luggage(spec: Path, document: Mapping[str, Any], extra: Iterable[Path]) -> list[Path]:
    """The spec, the files that it names and the `extra` ones, relative to the spec's folder.

    Code may import its neighbours, so with any of it go all the folder's .py files.
    """
    home, files = spec.parent, {Path(spec.name)}
    for text in _texts(document):
        code = _CODE.fullmatch(text)
        name = text
        if code:
            name = code["file"] or code["module"].replace(".", "/") + ".py"
            package = name.removesuffix(".py") + "/__init__.py"
            name = package if code["module"] and _is_file(home / package) else name
        # An absolute path is taken to be one on the cluster's head.
        if Path(name).suffix and not Path(name).is_absolute() and _is_file(home / name):
            files.add(_admitted(home, home / name))
            if code:
                files.update(p.relative_to(home) for p in _walk(home) if p.suffix == ".py")
    for path in extra:
        if not path.exists():
            raise InputError(f"--include {path}: no such file or folder")
        files.update(_admitted(home, p) for p in (_walk(path) if path.is_dir() else [path]))

    sizes = {file: (home / file).stat().st_size for file in files}
    if (total := sum(sizes.values())) > MOST_BYTES:
        largest = max(sizes, key=lambda file: sizes[file])
        raise InputError(
            f"the spec's files come to {total / 2**20:,.0f} MiB, and at most "
            f"{MOST_BYTES // 2**20} MiB can be sent; copy {largest} to the cluster's head, "
            "and name it by its absolute path there"
        )
    return sorted(files)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (`Path.is_file` raises on a text that is too long)


def _admitted(home: Path, path: Path) -> Path:
    relative = Path(os.path.relpath(path, home))
    if relative.parts[0] == "..":
        problem = "is outside the spec's folder"
    elif any(map(_is_private, relative.parts)):
        problem = "is hidden, or is named like a credential"
    else:
        return relative
    raise InputError(
        f"{path} {problem}, so it is not sent; move or rename it, or copy it to the cluster's "
        "head and name it by its absolute path there"
    )


def _is_private(name: str) -> bool:
    return name.startswith(".") or bool(_SECRET.fullmatch(name))


def _walk(folder: Path) -> Iterator[Path]:
    """The ordinary files below a folder. A link could lead anywhere, so none is followed."""
    for path in folder.iterdir():
        if path.is_symlink() or _is_private(path.name) or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any((path / sign).exists() for sign in _NOT_INPUT):
            yield from _walk(path)
