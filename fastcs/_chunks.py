"""Long work in pieces, between which Python has control."""

import time
from collections.abc import Iterator


def chunks(total: int, start: int = 0) -> Iterator[slice]:
    """Slices of a range, sized so that the caller spends about 0.1 s on each, even with a slow plug-in."""
    size = 1
    while start < total:
        began = time.perf_counter()
        yield slice(start, min(start + size, total))
        start += size
        size = max(1, min(8 * size, int(size * 0.1 / max(time.perf_counter() - began, 1e-6))))
