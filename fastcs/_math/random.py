"""Counter-based random numbers: each is a hash of a key and its position, so any part of a stream is at hand."""

import math

import numpy as np

from fastcs._math.elementary import log
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.bits import hashed
from fastcs._numba.lanes import WIDTH, Lanes, first, iota, load, maximum, minimum, splat, sqrt, store, where

_RUN = 16  # numbers that are sorted by insertion; a power of two


class Random(State):
    """A stream of random numbers. Its methods are named after those of NumPy's `Generator`.

    Parameters
    ----------
    seed : numpy.random.SeedSequence
        In a policy's state, each run of a simulation replaces it.

    Examples
    --------
    >>> import numpy as np
    >>> 0 < Random(np.random.SeedSequence(0)).random() < 1
    True
    """

    outer: int  # the two halves of the key
    inner: int
    counter: int  # lanes' worth drawn so far

    def __init__(self, seed: np.random.SeedSequence) -> None:
        self.restart(seed)

    def restart(self, seed: np.random.SeedSequence) -> None:
        self.outer, self.inner = seed.generate_state(2, np.uint64).view(np.int64)
        self.counter = 0

    def schema(self) -> Schema:
        return self.scalars(outer_key="outer", inner_key="inner", counter="counter")

    @method
    def random(self) -> float:
        """A uniform number in (0, 1)."""
        return first(uniforms(self))

    @method
    def standard_normal(self) -> float:
        return math.sqrt(-2 * math.log(self.random())) * math.cos(2 * math.pi * self.random())


@inline
def uniforms(rng: Random) -> Lanes:
    """Independent uniform numbers in (0, 1)."""
    rng.counter += 1
    return hashed(rng.outer, rng.inner, rng.counter - 1)


@inline
def circle(u: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of 2 pi (u - 1/2): Taylor series at a quarter of the angle, which is then doubled twice."""
    a = (u - 0.5) * (math.pi / 2)
    q = a * a
    q2 = q * q
    low = (1.0 - q * (1 / 6)) + q2 * (1 / 120 - q * (1 / 5040))
    high = (1 / 362880 - q * (1 / 39916800)) + q2 * (1 / 6227020800 - q * (1 / 1307674368000))
    sine = a * (low + q2 * q2 * high)
    low = (1.0 - q * (1 / 2)) + q2 * (1 / 24 - q * (1 / 720))
    high = (1 / 40320 - q * (1 / 3628800)) + q2 * (1 / 479001600 - q * (1 / 87178291200) + q2 * (1 / 20922789888000))
    cosine, sine = 1.0 - 2.0 * sine * sine, 2.0 * sine * (low + q2 * q2 * high)
    return 1.0 - 2.0 * sine * sine, 2.0 * sine * cosine


@kernel
def normals(rng: Random, out: Vector, size: int) -> None:
    """Fill the first `size` entries of a padded vector with standard normal numbers, and its padding with zeros."""
    for j in range(0, len(out), WIDTH):
        radius = sqrt(-2.0 * log(uniforms(rng)))
        store(out, j, where(iota() < size - j, radius * circle(uniforms(rng))[0], 0.0))


@kernel
def _merge_runs(out: Matrix, count: int, s: int) -> None:
    """Sort the first entries of each of the columns from s on, given sorted runs, by Batcher's odd-even merges."""
    run = _RUN
    while run < count:
        gap = run
        while gap:
            for start in range(gap & (run - 1), count - gap, 2 * gap):
                if start ^ (start + gap) < 2 * run:  # both lie in one pair of runs
                    for i in range(start, min(start + gap, count - gap)):
                        a, b = load(out, i, s), load(out, i + gap, s)
                        store(out, i, s, minimum(a, b))
                        store(out, i + gap, s, maximum(a, b))
            gap //= 2
        run *= 2


@kernel
def ball(rng: Random, out: Matrix, count: int) -> None:
    """Fill at least `count` columns with independent uniform points of the unit ball, taking no logarithm.

    In 2m dimensions, the squared radii of the m pairs of coordinates are the spacings of m sorted uniform numbers. In
    2m + 1, the last coordinate is 2t - 1 for the median t of 2m + 1 of them; the m below t are uniform on (0, t), so
    4 (1 - t) times their spacings fill the section, whose squared radius is 4 t (1 - t).
    """
    dim = len(out)
    pairs, odd = dim // 2, dim % 2
    for s in range(0, count, WIDTH):
        drawn = dim if odd else pairs
        for i in range(drawn):  # an insertion sort of each run, which keeps its least pairs + odd in order
            u, start = uniforms(rng), i & -_RUN
            for j in range(start, min(i, start + pairs + odd)):
                held = load(out, j, s)
                store(out, j, s, minimum(held, u))
                u = maximum(held, u)
            store(out, i, s, u)
        if drawn > _RUN:
            _merge_runs(out, drawn, s)
        scale = splat(1.0)
        if odd:
            median = load(out, pairs, s)
            scale = 4.0 * (1.0 - median)
            store(out, dim - 1, s, 2.0 * median - 1.0)
        for i in range(pairs - 1, -1, -1):  # downwards, so that the numbers still needed are not yet overwritten
            spacing = load(out, i, s) - (load(out, i - 1, s) if i else splat(0.0))
            radius = sqrt(scale * spacing)
            cosine, sine = circle(uniforms(rng))
            store(out, 2 * i, s, radius * cosine)
            store(out, 2 * i + 1, s, radius * sine)
