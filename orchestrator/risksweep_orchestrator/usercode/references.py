"""From `file.py:name`, `module:name` or an object, to an attachment that holds the code."""

import importlib.util
import re
from collections import defaultdict, deque
from pathlib import Path

from risksweep_orchestrator.errors import SpecError, suggestion
from risksweep_orchestrator.usercode.bundle import Bundle, from_file, from_module
from risksweep_orchestrator.usercode.fingerprint import UnstableError
from risksweep_orchestrator.usercode.objects import Installed, Live
from risksweep_workers.custom.code import CodeError, blaming
from risksweep_workers.settings import Attachment

DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
FORMS = "write file.py:name or module:name"

# The latest objects that specs have held, by name, so that their jobs can be fitted again.
_objects: defaultdict[str, deque[object]] = defaultdict(lambda: deque(maxlen=16))


def names_code(value: object) -> bool:
    """No built-in name has any of these marks."""
    return isinstance(value, str) and bool(re.search(r":|\.py$|^<.+>$", value.strip()))


def from_text(text: str, folder: Path, where: str) -> Attachment:
    """Find the code and run its module. A file's path starts from `folder`."""
    text = text.strip()
    if text.startswith("<"):
        remedy = "run the spec from Python, or save the code and write file.py:name"
        raise SpecError(where, f"{text} was an object in a Python process; {remedy}")
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if not (place and re.fullmatch(DOTTED, attribute)):
        raise SpecError(where, f"{text} does not say which function to use; {FORMS}")
    try:
        content = _find(place, attribute, folder, where)
        code = Attachment(text, content.digest, content)
    except OSError as error:
        raise SpecError(where, f"cannot read {error.filename}: {error.strerror}") from None
    try:
        with blaming(code, "cannot be imported"):
            found = content.imported()
    except CodeError as error:
        raise SpecError(where, str(error)) from None
    for name in attribute.split("."):
        if not hasattr(found, name):
            own = [key for key in dir(found) if not key.startswith("_")]
            hint = suggestion(name, own) if own else "it defines nothing"
            raise SpecError(where, f"{place} has no {attribute}; {hint}")
        found = getattr(found, name)
    return code


def from_object(value: object, name: str, where: str) -> Attachment:
    try:
        content = Live(value)
    except UnstableError as error:
        remedy = "make that inside the function, or save the code and write file.py:name"
        raise SpecError(where, f"{name} cannot be hashed and sent, as {error}; {remedy}") from None
    if not any(value is known for known in _objects[name]):
        _objects[name].append(value)
    return Attachment(name, content.digest, content)


def objects_named(name: str) -> list[object]:
    return list(reversed(_objects.get(name, ())))


def absolute(code: Attachment, folder: Path) -> str:
    """A reference that means the same in any folder."""
    if isinstance(bundle := code.content, Bundle):
        path = Path(bundle.sources[bundle.module].path)
        if code.name.rpartition(":")[0].strip().endswith(".py") or folder.resolve() in path.parents:
            return f"{path}:{bundle.attribute}"
    return code.name


def _find(place: str, attribute: str, folder: Path, where: str) -> Bundle | Installed:
    if place.endswith(".py"):
        return from_file((folder / Path(place).expanduser()).resolve(), attribute)
    if not re.fullmatch(DOTTED, place):
        raise SpecError(where, f"{place} is neither a .py file nor a module; {FORMS}")
    if bundle := from_module(place, attribute, folder.resolve()):
        return bundle
    if place == "__main__":
        raise SpecError(where, "workers cannot import __main__; give the object itself")
    if not importlib.util.find_spec(place.partition(".")[0]):
        raise SpecError(where, f"there is no module {place} in {folder.resolve()}, or installed")
    return Installed(place, attribute)
