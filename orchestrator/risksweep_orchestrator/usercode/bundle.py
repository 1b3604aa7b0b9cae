"""A Python file and the user's modules that it imports, as source text that can run anywhere.

They run inside a package of their own, whose name is a hash of them, and only their own import
statements lead there. So a `random.py` beside the user's file shadows nothing for anyone else, and
an edited file is a new package, with nothing stale in it.
"""

import ast
import builtins
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from risksweep_orchestrator.usercode.origins import OURS, is_library, is_library_file
from risksweep_workers.custom.code import seeded


class Source(NamedTuple):
    path: str  # for messages and `__file__`; no digest holds it
    text: bytes
    is_package: bool


@dataclass(frozen=True, eq=False)
class Bundle:
    sources: dict[str, Source]  # by module name
    module: str
    attribute: str

    @cached_property
    def package(self) -> str:
        return f"_risksweep_{_hashed(sorted(self.sources.items()))}"

    @property
    def digest(self) -> str:
        """Without paths, or the name of the package's own folder, so that it may be moved."""
        top = self.module.partition(".")[0]

        def within(name: str) -> str:
            inside = self.sources[top].is_package and name.partition(".")[0] == top
            return name.removeprefix(top) if inside else name

        texts = [(within(name), s.text.replace(b"\r\n", b"\n")) for name, s in self.sources.items()]
        return _hashed((sorted(texts), within(self.module), self.attribute))

    def place(self, filename: str) -> str | None:
        ours = any(source.path == filename for source in self.sources.values())
        return Path(filename).name if ours else None

    def load(self) -> Any:
        return attrgetter(self.attribute)(self.imported())

    def imported(self) -> ModuleType:
        name = f"{self.package}.{self.module}"
        if name in sys.modules:
            return sys.modules[name]
        if self.package not in sys.modules:
            # It stays, since a function may import a sibling long after this returns.
            sys.meta_path.insert(0, self)
        return importlib.import_module(name)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != self.package or (inner and inner not in self.sources):
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=not inner or self.sources[inner].is_package)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if not (source := self.sources.get(module.__name__.partition(".")[2])):
            return
        own = vars(builtins) | {"__import__": self._import}
        vars(module).update(__file__=source.path, __builtins__=own)
        compiled = compile(source.text, source.path, "exec", dont_inherit=True)
        # Numbers that it draws as it loads must be the same in every process.
        generator = np.random.default_rng(list(Path(source.path).stem.encode()))
        with seeded(generator), torch.inference_mode(False):
            exec(compiled, vars(module))

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and top in self.sources:
            module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
            return module if fromlist else sys.modules[f"{self.package}.{top}"]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if not level and not is_library(module):
            raise ImportError(f"{top} can neither be hashed nor sent; put it beside this file")
        return module


def _hashed(content: object) -> str:
    return hashlib.blake2b(ascii(content).encode(), digest_size=16).hexdigest()


def from_file(path: Path, attribute: str) -> Bundle:
    """A file inside a package is a module of that package, so that relative imports work."""
    parts, root = [path.stem.replace(".", "_")], path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        parts, root = [root.name, *parts], root.parent
    module = ".".join(parts).removesuffix(".__init__")
    known = {module: Source(str(path), path.read_bytes(), path.stem == "__init__")}
    return Bundle(_gather(module, [root, path.parent], known), module, attribute)


def from_module(module: str, attribute: str, folder: Path) -> Bundle | None:
    """None unless it is the user's: in this folder, or on Python's path and not installed."""
    sources = _gather(module, [folder], {})
    return Bundle(sources, module, attribute) if module in sources else None


def is_users(module: str) -> bool:
    """Whether an import of this name would give one of the user's modules."""
    top = module.partition(".")[0]
    return not top or _find(top, [], {}) is not None


def _gather(module: str, folders: list[Path], known: dict[str, Source]) -> dict[str, Source]:
    """Follow every import statement, even one in a function that has yet to run."""
    sources: dict[str, Source] = {}
    waiting, seen = [module], set()
    while waiting:
        parts = waiting.pop().split(".")
        for name in (".".join(parts[:end]) for end in range(1, len(parts) + 1)):
            if name not in seen:
                seen.add(name)
                if source := known.get(name) or _find(name, folders, sources):
                    sources[name] = source
                    waiting += _imports(name, source)
    return sources


def _find(name: str, folders: list[Path], sources: dict[str, Source]) -> Source | None:
    """In Python's order: a package, a module, and only last a folder with no `__init__.py`."""
    parent, _, last = name.rpartition(".")
    if parent:
        inside = parent in sources and sources[parent].is_package
        folders = [Path(sources[parent].path).parent] if inside else []
    elif name in OURS or name in sys.builtin_module_names or name == "__main__":
        return None
    paths = [path for at in folders for path in (at / last / "__init__.py", at / f"{last}.py")]
    bare = [at / last for at in folders]
    if not parent and not any(path.is_file() for path in paths) and (spec := _on_path(name)):
        if spec.origin:
            theirs = spec.has_location and not is_library_file(Path(spec.origin))
            paths, bare = [Path(spec.origin)] * theirs, []
        else:
            bare += map(Path, spec.submodule_search_locations or ())
            bare *= not any(map(is_library_file, bare))
    if path := next((path for path in paths if path.is_file()), None):
        return Source(str(path), path.read_bytes(), path.name == "__init__.py")
    folder = next((at for at in bare if at.is_dir()), None)
    return Source(str(folder / "__init__.py"), b"", True) if folder else None


def _on_path(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except ImportError, ValueError:
        return None


def _imports(name: str, source: Source) -> Iterator[str]:
    """The modules that it may import. A syntax error shows when the module runs."""
    try:
        tree = ast.parse(source.text)
    except SyntaxError, ValueError:
        return
    package = name.split(".")[: None if source.is_package else -1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)
