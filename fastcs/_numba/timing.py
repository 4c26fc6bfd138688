"""A clock that stops while a thread waits for code to be compiled, so that a first run is timed like any other."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator

_WAITED: collections.defaultdict[int, float] = collections.defaultdict(float)  # seconds, by thread


def clock() -> float:
    """Seconds, from an arbitrary start. Only one thread's readings can be compared."""
    return time.perf_counter() - _WAITED[threading.get_ident()]


@contextlib.contextmanager
def stopped(thread: int) -> Iterator[None]:
    """Within this, that thread's clock stands still."""
    began = time.perf_counter()
    try:
        yield
    finally:
        _WAITED[thread] += time.perf_counter() - began
