"""The mirror process, which takes commands on its standard input."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from risksweep_orchestrator.garbage import seldom_collected
from risksweep_orchestrator.tracking.protocol import GRACE_SECONDS, REPLY, Command


class AbandonedError(Exception):
    """The driver has gone, and nobody waits for the rest of the work."""


class Inbox:
    """Listen on a thread, so that the driver's end is noticed in the midst of any work."""

    def __init__(self) -> None:
        self.ending: Command | None = None
        self._queue: SimpleQueue[tuple[Command, Any]] = SimpleQueue()
        Thread(target=self._listen, daemon=True).start()

    def next(self) -> tuple[Command, Any]:
        """The next command, skipping any progress that is already out of date."""
        command, metrics = self._queue.get()
        while command is Command.progress and not self._queue.empty():
            command, metrics = self._queue.get()
        self.check()
        return command, metrics

    def check(self) -> None:
        if self.ending:
            raise AbandonedError

    def _listen(self) -> None:
        command = None
        for line in sys.stdin:
            command, metrics = json.loads(line)
            if command != Command.failed:
                self._queue.put((Command(command), metrics))
        self.ending = Command.failed if command == Command.failed else Command.killed
        self._queue.put((self.ending, None))
        signal.alarm(GRACE_SECONDS)  # ends this process even if a server hangs


def main() -> None:
    inbox = Inbox()
    with seldom_collected():
        from risksweep_orchestrator.store.folder import Folder
        from risksweep_orchestrator.tracking.location import is_database
        from risksweep_orchestrator.tracking.mirror import Mirror

        if is_database(uri := os.environ["MLFLOW_TRACKING_URI"]):
            import_module("mlflow.store.tracking.sqlalchemy_store")  # now, while the driver plans
        gc.freeze()

    mirror = None
    try:
        _, (path, source) = inbox.next()
        mirror = Mirror(Folder(Path(path)), uri, source)
        while (message := inbox.next())[0] is Command.progress:
            with suppress(Exception):  # the server may be back by the time that it matters
                mirror.log_progress(message[1])
        warnings = mirror.replace_children(inbox.check)
        mirror.upload_tables()
        while inbox.next()[0] is not Command.report:
            pass
        mirror.upload_report()
        _reply(warnings=warnings + mirror.finish())
    except Exception as error:
        _reply(error=_cause(error))
        if mirror:
            signal.alarm(GRACE_SECONDS)
            with suppress(Exception):
                mirror.close("KILLED" if inbox.ending is Command.killed else "FAILED")


def _reply(**content: object) -> None:
    print(f"{REPLY}{json.dumps(content)}", flush=True)


def _cause(error: BaseException) -> str:
    """The innermost error says "Connection refused" where the outermost fills a screen."""
    inner = error.__cause__ if error.__suppress_context__ else error.__context__
    return _cause(inner) if inner else str(error) or type(error).__name__


if __name__ == "__main__":
    main()
    os._exit(0)  # all is committed and the driver waits, so skip the interpreter's slow teardown
