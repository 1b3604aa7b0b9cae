"""Where the mirror is: a tracking URI, and how to speak of it without its credentials."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.store.folder import RUNS

DEFAULT = RUNS / "mlflow.db"
SUFFIXES = (".db", ".sqlite", ".sqlite3")
REMEDY = "give --tracking-uri a file such as runs/mlflow.db, or a server's http:// address"
HIDDEN = "***"

# A question mark starts the options only if what follows is not the rest of a path.
_SQLITE = re.compile(r"sqlite(?:\+pysqlite)?:///(?P<path>.*?)(?P<options>\?[^/?]*=[^/]*)?", re.S)
_DATABASE_SERVER = re.compile(r"(postgresql|mysql|mssql)(\+\w+)?://")
# The user ends at the last @ before the options: a password that nobody escaped may hold anything.
_CREDENTIALS = re.compile(
    r"(?P<scheme>[\w+.-]+:/+)?(?P<user>((?!\?\w+=).)*@)?(?P<place>[^?]*)(\?.*)?", re.S
)


def resolve(uri: str | None) -> str:
    """Choose among the flag, the environment and the default, and make the choice absolute."""
    given = uri or os.environ.get("MLFLOW_TRACKING_URI") or str(DEFAULT)
    try:
        return _absolute(given)
    except ValueError as error:
        origin = "MLFLOW_TRACKING_URI" if not uri and given != str(DEFAULT) else "the tracking URI"
        raise InputError(f"{origin} {redacted(given)} {error}; {REMEDY}") from None


def database(uri: str) -> Path | None:
    """The file behind a SQLite URI."""
    found = _SQLITE.fullmatch(uri)
    return Path(unquote(found["path"])) if found else None


def database_uri(path: Path) -> str:
    return "sqlite:///" + quote(str(path), safe="/ ")


def is_database(uri: str) -> bool:
    """Whether MLflow's client opens it directly, with no MLflow server between."""
    return bool(_SQLITE.fullmatch(uri) or _DATABASE_SERVER.match(uri))


def public(uri: str) -> str:
    """A server's address, without user, password or options."""
    return _CREDENTIALS.sub(r"\g<scheme>\g<place>", uri, count=1)


def redacted(uri: str) -> str:
    """The URI as messages may show it."""
    return uri if database(uri) or uri.startswith("/") else public(uri)


def scrubbed(text: str, uri: str) -> str:
    """Hide the URI's credentials in someone else's message, in whichever form it quotes them."""
    found = _CREDENTIALS.fullmatch(uri)
    if not found or database(uri):
        return text
    user = (found["user"] or "").removesuffix("@")
    secrets = {user, user.partition(":")[2], *re.findall(r"=([^&]+)", uri[found.end("place") :])}
    for secret in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def _absolute(uri: str) -> str:
    if found := _SQLITE.fullmatch(uri):
        return _file(unquote(found["path"])) + (found["options"] or "")
    if uri.startswith(("http://", "https://")):
        return _server(uri)
    if _DATABASE_SERVER.match(uri) or uri == "databricks" or uri.startswith("databricks://"):
        return uri
    if re.match(r"(?!file:)[\w+.-]+:/", uri):
        raise ValueError("is not a kind of address that MLflow can track to")
    if uri.startswith("file:") or not uri.endswith(SUFFIXES):
        raise ValueError("would be a folder of runs, which MLflow no longer supports")
    return _file(uri)


def _file(name: str) -> str:
    if name in ("", ":memory:"):
        raise ValueError("is a database in memory, which would vanish with the run")
    path = Path(name).expanduser().absolute()
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises where it may not look)
        raise ValueError("is a folder")
    return database_uri(path)


def _server(uri: str) -> str:
    try:
        parts = urlsplit(uri)
        if parts.hostname and parts.port != 0:
            return uri.rstrip("/")
    except ValueError:  # its message may quote a password
        pass
    raise ValueError("has no valid host and port (percent-encode any / ? or # in a password)")
