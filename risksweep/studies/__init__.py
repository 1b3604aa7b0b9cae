"""The built-in studies: each is a spec in this folder, whose first line says what it shows."""

from pathlib import Path

from risksweep_orchestrator.errors import InputError, suggestion


def studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def summary(study: Path) -> str:
    return study.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def locate(spec: Path) -> Path:
    """Return the file that `spec` names: the user's own if there is one, else a study's."""
    name, known = str(spec), studies()
    if name in known and not spec.is_file():
        return known[name]
    if not spec.expanduser().exists():
        raise InputError(f"{spec}: no such file, nor such a study; {suggestion(name, known)}")
    return spec.expanduser()
