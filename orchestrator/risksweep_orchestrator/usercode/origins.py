"""Telling the user's modules, which travel and are hashed, from libraries, which do neither."""

import sys
import sysconfig
from pathlib import Path
from types import ModuleType

OURS = ("risksweep", "risksweep_orchestrator", "risksweep_workers")
STANDARD = Path(sysconfig.get_path("stdlib"))
INSTALLED = {"site-packages", "dist-packages"}


def is_library_file(path: Path) -> bool:
    """Python's own or installed. An editable install is neither, as its source keeps changing."""
    compiled = path.suffix in (".so", ".pyd")
    return compiled or STANDARD in path.parents or bool(INSTALLED.intersection(path.parts))


def is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    top = module.__name__.partition(".")[0]
    if top in OURS or top in sys.builtin_module_names:
        return True
    found = vars(module)
    place = found.get("__file__") or next(iter(found.get("__path__", ())), "")
    if Path(place).is_absolute():  # some of torch's modules give a made-up file, with no folder
        return is_library_file(Path(place))
    parent = sys.modules.get(top)
    return top in sys.stdlib_module_names if parent in (None, module) else is_library(parent)
