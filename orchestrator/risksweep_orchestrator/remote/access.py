"""What any connection to a cluster needs: an address that answers, and the code to send."""

import importlib
import socket
from typing import Any
from urllib.parse import urlsplit

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.usercode.origins import OURS

CONNECT_SECONDS = 5


def require_answer(address: str, remedy: str) -> None:
    """Fail within seconds. Ray would keep trying a dead address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        if not parts.hostname or not port:
            raise ValueError
        socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()
    except ValueError:
        raise InputError(f"--address {address} has no valid host and port; {remedy}") from None
    except OSError as error:
        problem = f"does not answer ({error.strerror or error})"
        raise InputError(f"--address {address} {problem}; {remedy}") from None


def packages() -> dict[str, Any]:
    """A runtime environment in which every node runs this copy of risksweep."""
    folders = [importlib.import_module(name).__path__[0] for name in OURS]
    return {"py_modules": folders, "excludes": ["__pycache__"]}
