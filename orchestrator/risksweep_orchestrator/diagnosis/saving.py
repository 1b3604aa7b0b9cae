"""Put a drafted spec in its output folder, with all that a later run of it needs."""

import hashlib
import io
import json
import shlex
import textwrap
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

from risksweep_orchestrator.datasets.sheet import Column
from risksweep_orchestrator.diagnosis.draft import Document, Draft
from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.files import atomic
from risksweep_orchestrator.store.folder import RUNS, Folder
from risksweep_orchestrator.store.places import bucket_url
from risksweep_workers.settings import Attachment

SPEC = "spec.yaml"
# The sections in order, each with the comment that stands above it.
COMMENTS = {
    "name": "",
    "data": "Each seed splits the rows afresh, unless they are in time order or have a test file. "
    "Real labels are standardised, so risks have no units.",
    "loss": "The verdict is about the mean of this loss on test rows, unless a `score` is given.",
    "grid": "The gain from 2n is forecast from n/4, n/2 and n. Other doublings are run.",
    "where": "Leave the operating point along one axis at a time.",
    "algorithms": "Each job chooses among the values under `tune` on a fifth of its own rows.",
    "decompose": "",
    "report": "`verdict` is the operating point. To move it, change `grid` and `where` to match.",
}


class Saved(NamedTuple):
    source: Path | Document  # the file, unless the spec holds objects that no file can
    folder: Path
    notes: list[str]


def save(draft: Draft, out: Path | None) -> Saved:
    document, notes = dict(draft.document), list(draft.notes)
    place = out or RUNS / document["name"]
    if bucket_url(place):
        raise InputError("diagnose leaves a spec for you to edit, so --out must be a local folder")
    folder = Folder(place)
    folder.earlier_manifest()
    path = folder.path / SPEC
    with folder.locked():
        if isinstance(rows := document["data"].get("frame"), Attachment):
            kept = {key: value for key, value in document["data"].items() if key != "frame"}
            document["data"] = {"kind": "file", "path": _stored(rows.content, folder)} | kept
        written = json.loads(json.dumps(document, default=str))
        text = _commented(written, draft.notes, place).encode()
        if path.exists() and path.read_bytes() != text:  # it may hold the user's edits
            names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
            earlier = path.rename(next(name for name in names if not name.exists()))
            notes.append(f"the earlier {SPEC} is kept as {earlier.name}")
        with atomic(path) as file:
            file.write(text)
    notes.append(f"the spec is {place / SPEC}")
    if written == document:
        return Saved(place / SPEC, place, notes)
    notes.append("it shows an object as <name>; to run it again, put the object in a file")
    return Saved(draft.document, place, notes)


def _stored(columns: dict[str, Column], folder: Folder) -> str:
    """Copy rows that came from Python. The name follows the content, so no older copy is lost."""
    content = io.BytesIO()
    pq.write_table(pa.table({name: _arrow(column) for name, column in columns.items()}), content)
    name = f"rows-{hashlib.sha256(content.getbuffer()).hexdigest()[:8]}.parquet"
    with atomic(folder.path / name) as file:
        file.write(content.getbuffer())
    return name


def _arrow(column: Column) -> Any:
    if isinstance(column, pa.Array):
        return column
    flat, width = pa.array(column.ravel()), column.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _commented(document: Document, notes: list[str], place: Path) -> str:
    yaml, body = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump({key: document[key] for key in COMMENTS if key in document} | document, body)
    command = ["risksweep", "run", str(place / SPEC), "--out", str(place)]
    lines = [
        _comment("Would more data, a larger model or longer training help most?"),
        _comment("After an edit, this computes only what is new and gives the verdict:"),
        textwrap.indent(shlex.join(command), "#   ") + "\n",
        *(_comment(f"Note: {note}.") for note in notes),
    ]
    for line in body.getvalue().splitlines(keepends=True):
        if (key := line.partition(":")[0]) in COMMENTS:
            lines.append("\n" + _comment(COMMENTS[key]))
        lines.append(line)
    return "".join(lines)


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 98))
