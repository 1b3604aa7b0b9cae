"""Turn a file, a dict or a `--set` option into plain data."""

import json
import warnings
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from risksweep_orchestrator.errors import InputError, SpecError, shown
from risksweep_workers.settings import Attachment

MAX_BYTES = 128 * 1024
MAX_DEPTH = 16
MAX_IN_FILE = 10_000  # values, with every alias written out
MAX_FROM_PYTHON = 100_000
TEXT_PER_VALUE = 100  # characters, so that aliases of one long text count too

NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()  # comes with text pasted from a page
# From Python, these keys of `data` may hold rows. Those are kept as they are, and never copied.
ROWS = ("frame", "x", "y", "dataset", "test_frame", "test_x", "test_y", "test_dataset")
ROWS_OR_NAMES = (*ROWS, "group", "time")
ATTACHED = "\0attached"  # marks an attachment's place while the rest is copied
USE_RANGES = "write long lists as ranges"
TAG = "tag:yaml.org,2002:"


def read_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES // 1024} KiB; {USE_RANGES}")
    return plain(_parse(content))


def check_size(value: object, where: str = "") -> None:
    """Refuse Python data that is too large to copy. Parts may be shared, or hold themselves."""
    waiting, seen = [(value, where, 0)], 0
    while waiting:
        value, where, depth = waiting.pop()
        if where.startswith("data.") and where.removeprefix("data.") in ROWS_OR_NAMES:
            continue
        if not isinstance(value, Mapping | list | tuple):
            continue
        if depth >= MAX_DEPTH:
            raise SpecError(where, f"is nested more than {MAX_DEPTH} deep")
        if (seen := seen + len(value)) > MAX_FROM_PYTHON:
            raise InputError(f"has over {MAX_FROM_PYTHON:,} values; {USE_RANGES}")
        if isinstance(value, Mapping):
            waiting += [(v, f"{where}.{k}".lstrip("."), depth + 1) for k, v in value.items()]
        else:
            waiting += [(item, where, depth + 1) for item in value]


def plain(value: object) -> Any:
    """Copy Python data as dicts, lists and scalars. Arrays, tuples and ranges become lists.

    Attachments stay, and the rows in a spec's `data` become attachments.
    """
    attachments: list[Attachment] = []
    if isinstance(value, Mapping) and isinstance(data := value.get("data"), Mapping):
        value = {**value, "data": {key: _held(key, item) for key, item in data.items()}}

    def restore(mapping: dict[str, Any]) -> object:
        return attachments[mapping[ATTACHED]] if attachments and ATTACHED in mapping else mapping

    def convert(item: Any) -> object:
        if isinstance(item, Attachment):
            attachments.append(item)
            return {ATTACHED: len(attachments) - 1}
        if isinstance(item, PathLike):
            return fspath(item)
        if isinstance(item, range) and item[MAX_FROM_PYTHON:]:
            raise ValueError(f"{item} has over {MAX_FROM_PYTHON:,} values")
        if isinstance(item, range):
            return list(item)
        if isinstance(item, Mapping):
            return dict(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(f"{shown(item)} is not a number, text, a list or a mapping")

    try:
        return json.loads(json.dumps(value, default=convert), object_hook=restore)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(str(error)) from None


def assignment(text: str) -> tuple[str, Any]:
    """Split KEY=VALUE, reading the value as YAML."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise SpecError(f"--set {text}", "write KEY=VALUE, as in --set grid.seeds=4")
    if key == "name" or value in (",", "|"):  # a decimal mark or a delimiter, which is no YAML
        return key, value
    try:
        return key, _parse(value)
    except InputError as error:
        raise SpecError(f"--set {key}", str(error)) from None


def override(document: dict[str, Any], path: str, value: object) -> None:
    """Set a dotted key. An algorithm's label may itself hold dots."""
    rest, here = path, document
    while rest not in here and "." in rest:
        known = [key for key in here if rest.startswith(key + ".")]
        key = max(known, key=len, default=rest.partition(".")[0])
        rest, here = rest[len(key) + 1 :], here.setdefault(key, {})
        if not isinstance(here, dict):
            raise SpecError(f"--set {path}", f"{key} has no keys inside it; set {key} as a whole")
    if path == "data":
        here |= plain({path: value})
    else:
        here[rest] = plain(_held(rest, value) if path == f"data.{rest}" else value)


def _held(key: str, value: object) -> object:
    if key not in ROWS_OR_NAMES or isinstance(value, str | int | float | Attachment | None):
        return value
    return Attachment(f"<{type(value).__name__}>", "", value)


class _Composer(Composer):
    """Gives up early, as reading all of the largest file could take several seconds."""

    seen = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.seen += 1
        if self.seen > MAX_IN_FILE:
            raise ValueError(f"has over {MAX_IN_FILE:,} values; {USE_RANGES}")
        return super().compose_node(parent, index)


def _parse(content: bytes | str) -> Any:
    """Read YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer, yaml.max_depth = _Composer, MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore"):  # of legal YAML, such as a reused anchor
            root = yaml.compose(content)
            if root is None:
                return None
            _prepare(root)
            return yaml.constructor.construct_document(root)
    except ReaderError as error:
        raise InputError(f"byte {error.position} is not UTF-8 text; save it as UTF-8") from None
    except MarkedYAMLError as error:
        pasted = NO_BREAK_SPACE in (content.encode() if isinstance(content, str) else content)
        hint = "; the file holds a no-break space, which YAML does not take for a space"
        raise InputError(_explain(error) + hint * pasted) from None
    except (YAMLError, ValueError) as error:
        raise InputError(str(error)) from None
    except TypeError, LookupError, AssertionError:  # ruamel's, for a tag on the wrong value
        raise InputError("a value does not suit its !!tag; remove the tag") from None


def _prepare(root: Node) -> None:
    """Bound the work that aliases can cause, and keep keys, names and dates as they were typed."""
    waiting, seen = [root], 1
    while waiting:
        node = waiting.pop()
        children: list[Node] = []
        if isinstance(node, SequenceNode):
            children = node.value
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise ValueError(f"line {key.start_mark.line + 1}: a key must be plain text")
                if key.tag != TAG + "merge":
                    key.tag = TAG + "str"
                if key.value == "name" and isinstance(value, ScalarNode):
                    value.tag = TAG + "str"
                children += [key, value]
        else:
            seen += len(node.value) // TEXT_PER_VALUE
            if node.tag == TAG + "timestamp":
                node.tag = TAG + "str"
        seen += len(children)
        if seen > MAX_IN_FILE:
            raise ValueError(f"its aliases expand to over {MAX_IN_FILE:,} values; use fewer")
        waiting += children


def _explain(error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    problem = str(error.problem or error.context)
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value")[0] + "; keep one, or give a list of values"
    elif "'\\t'" in problem:
        problem = "found a tab; YAML is indented with spaces"
    elif "depth" in problem:
        problem = f"is nested more than {MAX_DEPTH} deep"
    elif error.context and error.context_mark and error.problem:
        problem += f", {error.context} from line {error.context_mark.line + 1}"
    return f"line {mark.line + 1}: {problem}" if mark else problem
