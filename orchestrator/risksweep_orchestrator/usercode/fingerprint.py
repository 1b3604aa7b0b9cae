"""A digest of all that a live object's behaviour depends on, and of nothing else.

A pickle will not do: it holds file names, line numbers and random class ids, and lists a set in
an order that changes with each process.
"""

import copyreg
import dis
import hashlib
import sys
from annotationlib import ForwardRef
from collections.abc import Iterator
from functools import _lru_cache_wrapper, cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch

from risksweep_orchestrator.usercode.bundle import is_users
from risksweep_orchestrator.usercode.origins import is_library

PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
# What Python notes about a class or a module, or caches on it.
BOOKKEEPING = {"__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__"}
BOOKKEEPING |= {"__weakref__", "_abc_impl", "__annotations__", "__warningregistry__"}
BOOKKEEPING |= {"__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"}
BOOKKEEPING |= {"__annotate__", "__annotate_func__", "__annotations_cache__"}
BOOKKEEPING |= {"__classdictcell__", "__conditional_annotations__", "__static_attributes__"}


class UnstableError(Exception):
    """The object uses something that has no stable digest."""


class Fingerprint:
    def __init__(self, root: object) -> None:
        self.modules: set[ModuleType] = set()  # the user's, which must travel by value
        self.files: set[str] = set()  # where the user's functions were written
        self._seen: dict[int, tuple[int, object]] = {}  # held, so that no id is used twice
        self._name = ""  # the last global met, for messages
        try:
            self.digest = self._of(root)
        except RecursionError:
            raise UnstableError(f"{self._name or 'it'} is nested too deeply") from None

    def _of(self, value: Any) -> str:
        digest = hashlib.blake2b(digest_size=16)
        if type(value) in PLAIN:
            text = hex(value) if type(value) is int else value
            digest.update(type(value).__name__.encode())
            digest.update(text if isinstance(text, bytes) else ascii(text).encode())
        elif id(value) in self._seen:
            digest.update(f"seen {self._seen[id(value)][0]}".encode())
        else:
            # Whether two equal constants are one object is an accident.
            if not isinstance(value, tuple | frozenset | slice | CodeType | np.generic | np.dtype):
                self._seen[id(value)] = len(self._seen), value
            for part in self._parts(value):
                digest.update(self._of(part).encode())
        return digest.hexdigest()

    def _parts(self, value: Any) -> Iterator[object]:
        kind = type(value)
        yield kind.__name__
        if kind in (tuple, list):
            yield from value
        elif kind in (dict, MappingProxyType):
            yield from value.items()
        elif kind in (set, frozenset):
            yield from sorted(map(self._apart, value))
        elif isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().view(-1)
            yield str(value.dtype), tuple(value.shape), value.requires_grad
            yield flat.view(torch.uint8).numpy().tobytes()
        elif kind is np.ndarray:
            yield str(value.dtype), value.shape
            yield value.tolist() if value.dtype.hasobject else value.tobytes()
        elif isinstance(value, ModuleType):
            yield value.__name__ if self._is_shared(value) else _attributes(value)
        elif isinstance(value, type):
            yield value.__qualname__
            if self._is_shared(sys.modules.get(value.__module__)):
                yield value.__module__
            else:
                yield kind, value.__bases__, _attributes(value)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, CodeType):
            yield tuple(_instructions(value)), value.co_names, value.co_exceptiontable
            yield value.co_varnames, value.co_freevars, value.co_cellvars
            yield value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        elif isinstance(value, staticmethod | classmethod | _lru_cache_wrapper):
            yield value.__wrapped__
        elif isinstance(value, ForwardRef):
            yield value.__forward_arg__
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif isinstance(value, cached_property):
            yield value.func
        else:
            yield from self._reduced(value)

    def _apart(self, member: object) -> str:
        """The digest of a set's member, which the order of the others must not change."""
        seen = dict(self._seen) if type(member) not in PLAIN else self._seen
        digest, self._seen = self._of(member), seen
        return digest

    def _is_shared(self, module: ModuleType | None) -> bool:
        """Whether it is a library, which workers have too."""
        if module is None or is_library(module):
            return module is not None
        self.modules.add(module)
        return False

    def _function(self, function: FunctionType) -> Iterator[object]:
        home = sys.modules.get(function.__globals__.get("__name__", ""))
        claimed = sys.modules.get(function.__module__)
        if is_library(home):
            yield function.__code__.co_qualname, home and home.__name__
            if self._is_shared(claimed) and "<locals>" not in function.__qualname__:
                return
        else:
            self._is_shared(claimed)
            self.files.add(function.__code__.co_filename)
            yield function.__code__
            for name in _globals_used(function.__code__):
                if name in function.__globals__ and name not in BOOKKEEPING:
                    self._name = name
                    yield name, function.__globals__[name]
        yield function.__defaults__, function.__kwdefaults__, vars(function)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._name = name
            try:
                yield cell.cell_contents
            except ValueError:  # a variable that is yet to be set
                yield None

    def _reduced(self, value: Any) -> Iterator[object]:
        """Any other object is what `pickle` would rebuild it from."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            what = f"{self._name}, which holds " * bool(self._name)
            raise UnstableError(f"it uses {what}a {type(value).__name__}") from None
        if isinstance(recipe, str):
            yield getattr(value, "__module__", None), recipe
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in recipe)


def _attributes(owner: object) -> list[tuple[str, object]]:
    return sorted(item for item in vars(owner).items() if item[0] not in BOOKKEEPING)


def _instructions(code: CodeType) -> Iterator[tuple[str, object]]:
    """With constants by value, and without the line number that a class's body stores."""
    steps = list(dis.get_instructions(code))
    for step, following in zip(steps, [*steps[1:], steps[0]], strict=True):
        if (following.opname, following.argval) != ("STORE_NAME", "__firstlineno__"):
            yield step.opname, step.argval if step.opcode in dis.hasconst else step.arg


def _globals_used(code: CodeType) -> list[str]:
    """Those of the code, and of the functions and classes inside it."""
    names = set()
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names.add(step.argval)
        elif step.opname == "IMPORT_NAME" and is_users(step.argval):
            raise UnstableError(f"{code.co_name} imports your module {step.argval} as it runs")
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(names.union(*map(_globals_used, inner)))
