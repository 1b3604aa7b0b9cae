"""Code that has no file of the user's: a live object, or a name in an installed package."""

import hashlib
import importlib
import importlib.util
import io
import pickle
import sys
from annotationlib import Format, ForwardRef, get_annotations
from dataclasses import dataclass
from functools import _lru_cache_wrapper, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import cloudpickle

from risksweep_orchestrator.usercode.fingerprint import Fingerprint, UnstableError
from risksweep_orchestrator.usercode.origins import is_library


@dataclass(frozen=True)
class Parcel:
    """An object, pickled with the classes, functions and modules of the user's that it needs."""

    payload: bytes
    files: frozenset[str]

    def load(self) -> Any:
        return _unpickled(self.payload)

    def place(self, filename: str) -> str | None:
        return Path(filename).name if filename in self.files else None


_unpickled = lru_cache(maxsize=64)(pickle.loads)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A cached function would go by name, which only its own process knows.
        if isinstance(value, _lru_cache_wrapper) and not is_library(
            sys.modules.get(value.__module__)
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        # Annotations may use names that only a type checker knows, so they travel as text.
        if isinstance(value, ForwardRef):
            return ForwardRef, (value.__forward_arg__,)
        try:
            return super().reducer_override(value)
        except NameError:
            annotate = value.__annotate__
            value.__annotations__ = get_annotations(value, format=Format.STRING)
            try:
                return super().reducer_override(value)
            finally:
                value.__annotate__ = annotate


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class Live:
    """An object of this process, which is a `Parcel` in any other.

    Here it is used as it is: unpickling a class where it was made would rewrite its methods.
    """

    def __init__(self, value: object) -> None:
        self.value, found = value, Fingerprint(value)
        self.digest = found.digest
        registered = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in found.modules if module.__name__ not in registered]
        try:
            for module in added:
                cloudpickle.register_pickle_by_value(module)
            _Pickler(payload := io.BytesIO()).dump(value)
            self.parcel = Parcel(payload.getvalue(), frozenset(found.files))
        except Exception as error:
            raise UnstableError(f"it cannot be pickled ({error})") from None
        finally:
            for module in added:
                if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.unregister_pickle_by_value(module)

    def __reduce__(self) -> tuple[type[Parcel], tuple[bytes, frozenset[str]]]:
        return Parcel, (self.parcel.payload, self.parcel.files)

    def load(self) -> Any:
        return self.value

    def place(self, filename: str) -> str | None:
        return self.parcel.place(filename)


@dataclass(frozen=True)
class Installed:
    """A name in a package that workers have installed too."""

    module: str
    attribute: str

    @property
    def digest(self) -> str:
        """Of the package's whole source, which may change while its version does not."""
        spec = importlib.util.find_spec(self.module.partition(".")[0])
        assert spec
        folders = map(Path, spec.submodule_search_locations or ())
        paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
        digest = hashlib.blake2b(digest_size=16)
        for path in paths or [Path(spec.origin or "")] * spec.has_location:
            digest.update(path.read_bytes())
        return f"{digest.hexdigest()}.{self.module}:{self.attribute}"

    def imported(self) -> Any:
        return importlib.import_module(self.module)

    def load(self) -> Any:
        return attrgetter(self.attribute)(self.imported())

    def place(self, filename: str) -> str | None:
        path = Path(filename)
        return path.name if self.module.partition(".")[0] in (*path.parts, path.stem) else None
