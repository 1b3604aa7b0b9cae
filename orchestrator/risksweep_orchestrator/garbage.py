"""Sparing Python's collector of cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For code that makes many lasting objects, which would be scanned again and again.

    Loading torch and matplotlib does, and so does listing 100,000 findings.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 100_000))  # zero turns it off
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
