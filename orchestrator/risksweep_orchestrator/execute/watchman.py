"""Clear up after a driver that is killed outright."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def if_killed(script: str, *arguments: str) -> Iterator[None]:
    """Run a shell script, with `arguments` from $0 on, if this process dies inside the block.

    The shell waits on a pipe, which the system closes when this process ends.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _; {script}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchman:
        try:
            yield
        finally:
            watchman.kill()
