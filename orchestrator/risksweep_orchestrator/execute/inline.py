"""Make calls one after another, in this process."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from risksweep_orchestrator.execute.calls import Call, slot

Tag = TypeVar("Tag")


class Inline:
    def map(
        self, calls: Iterable[tuple[Tag, Call]], idle: Callable[[], None]
    ) -> Generator[tuple[Tag, Any], None, None]:
        """Yield each call's tag with its result, or with the exception that it raised."""
        with slot():
            for tag, (function, arguments) in calls:
                try:
                    outcome = function(*arguments)
                except Exception as error:
                    outcome = error
                yield tag, outcome
