"""Print part of a sweep's record, on a cluster's head. It is sent there alone, as a script.

A job's log is the one thing that Ray Jobs hands back, so the files travel in it, a line each.
"""

import base64
import sys
from pathlib import Path

FILE, LEFT = "risksweep-file ", "risksweep-left "
BYTES_AT_ONCE = 32 * 2**20
HELD = "held.txt"  # the parts that the collector has already


def export(folder: Path, held: set[str]) -> None:
    plan, fits = folder / "plan.parquet", folder / "fits.parquet"
    if not plan.is_file():
        sys.exit(f"{folder} holds no sweep yet")
    parts = sorted(folder.glob("parts/[0-9]*.parquet"), reverse=True)
    wanted, room = [part for part in parts if part.name not in held], BYTES_AT_ONCE
    _show(plan)
    if fits.is_file():  # only a run can write it, as it takes fitting jobs again
        _show(fits)
    while wanted and room > 0:
        room -= _show(wanted.pop())
    print(f"{LEFT}{len(wanted)}")


def _show(path: Path) -> int:
    content = path.read_bytes()
    print(f"{FILE}{path.name} {base64.b64encode(content).decode()}")
    return len(content)


if __name__ == "__main__":
    export(Path.home() / Path(sys.argv[1]).expanduser(), set(Path(HELD).read_text().split()))
