"""A list of affine functions, searched for the highest at a point."""

import math

import numpy as np

from fastcs._math.linalg import dot, fill
from fastcs._numba import Matrix, State, Vector, inline, kernel
from fastcs._numba.lanes import WIDTH, iota, largest, load, maximum, splat, where, zeros

_STRIDE = 4 * WIDTH


class Envelope(State):
    """Entry s is heights[s] + columns[:, s] . x. An empty one has the height -inf."""

    columns: Matrix
    heights: Vector
    filled: int  # all entries from here on are empty

    def __init__(self, dim: int, size: int) -> None:
        size = -(-size // _STRIDE) * _STRIDE + WIDTH  # rows a power of two apart would contend for the same cache lines
        self.columns, self.heights = zeros(dim, size), zeros(size)
        self.heights -= math.inf


@inline
def clear(envelope: Envelope) -> None:
    if envelope.filled:
        fill(envelope.heights, -math.inf)
    envelope.filled = 0


@inline
def enter(envelope: Envelope, slot: int, slope: Vector, height: float) -> None:
    for j in range(len(envelope.columns)):
        envelope.columns[j, slot] = slope[j]
    envelope.heights[slot], envelope.filled = height, max(envelope.filled, slot + 1)


@kernel
def highest(envelope: Envelope, x: Vector) -> tuple[int, float]:
    """The highest entry at x and its value, or (-1, -inf) if there are none."""
    columns, heights, top, place = envelope.columns, envelope.heights, splat(-math.inf), splat(-1.0)
    for s in range(0, envelope.filled, _STRIDE):
        a, b = load(heights, s), load(heights, s + WIDTH)
        c, d = load(heights, s + 2 * WIDTH), load(heights, s + 3 * WIDTH)
        for j in range(len(columns)):
            entry = splat(x[np.uint64(j)])
            a, b = a + entry * load(columns, j, s), b + entry * load(columns, j, s + WIDTH)
            c, d = c + entry * load(columns, j, s + 2 * WIDTH), d + entry * load(columns, j, s + 3 * WIDTH)
        a = maximum(maximum(a, b), maximum(c, d))
        top, place = maximum(a, top), where(a > top, float(s), place)
    slot, result = -1, -math.inf
    if largest(top) > result:  # it is one of the four that shared a lane
        first = int(largest(where(top >= largest(top), place + iota(), -1.0)))
        for s in range(first, first + _STRIDE, WIDTH):
            value = heights[s]
            for j in range(len(columns)):
                value += x[j] * columns[j, s]
            slot, result = (s, value) if value > result else (slot, result)
    return slot, result


@inline
def enter_point(envelope: Envelope, slot: int, point: Vector) -> None:
    enter(envelope, slot, point, -dot(point, point) / 2)


@inline
def nearest(envelope: Envelope, x: Vector) -> tuple[int, float]:
    """In an envelope of points, the nearest and roughly its distance, or (-1, inf)."""
    slot, value = highest(envelope, x)
    return slot, math.sqrt(abs(dot(x, x) - 2 * value))
