"""Long work in pieces, between which Python has control."""

import time
from collections.abc import Iterator


def chunks(total: int, start: int = 0, size: int = 1, most: int = 2**62) -> Iterator[slice]:
    """Slices of a range, sized so that the caller spends about 0.1 s on each, even with a slow plug-in.

    The first has this `size`, and none is longer than `most`.
    """
    while start < total:
        began = time.perf_counter()
        yield slice(start, start := min(start + min(size, most), total))
        if start < total:
            size = max(1, min(8 * size, most, int(size * 0.1 / max(time.perf_counter() - began, 1e-6))))
