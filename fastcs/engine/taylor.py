"""Taylor models of the loss, whose cost to evaluate does not depend on the number of rows.

A model of even order m about a centre has the terms of degree below m, and bounds the rest by its moments of degree m,
weighted by psi''. With D = point - centre, the Hessian's term of degree |a| is the sum of D^a / a! times

    moments[a, (i, j)] = sum over rows of psi^(|a| + 2) x^a x_i x_j,

and the gradient and value follow from it by Euler's theorem. Models take in whole blocks; `Scan` does the last rows.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastcs._numba import Indices, Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.lanes import WIDTH, flat, load, padded, row, splat, store, zeros
from fastcs.engine.frame import covariates
from fastcs.engine.history import BLOCK
from fastcs.engine.linalg import add_products, combine, copy, dot, fill
from fastcs.engine.newton import Quadratic
from fastcs.engine.scan import Scan

TILE = 4  # monomials are handled in fours; those of each degree are padded with zero terms
# Euler's theorem: what the Hessian's term of degree k - 1 is multiplied by, in the gradient and in the value.
TO_SLOPE, TO_VALUE = 1 / np.maximum([(k, k * (k + 1)) for k in range(5)], 1).T.copy()
_MEMORY = 2**24  # bytes for one set of models


class _Layout(NamedTuple):
    """Monomials stand by degree and then by last coordinate; pairs (i, j), with j <= i, by falling j."""

    parent: Indices  # monomial a is monomial parent[a] times coordinate factor[a],
    factor: Indices
    share: Vector  # and 1/a! is 1/parent[a]! times share[a]
    ends: Indices  # the first tile of each degree
    needed: Indices  # a moment appears under many (a, pair): it is summed in the one with a <= j, among a tile's first
    origins: Indices  # and copied from there to the others


@functools.cache
def _layout(dim: int, order: int) -> _Layout:
    monomials: list[tuple[int, ...] | None] = []
    ends = [0]
    for degree in range(order - 1):
        monomials += sorted(itertools.combinations_with_replacement(range(dim), degree), key=lambda a: a[::-1])
        monomials += [None] * (-len(monomials) % TILE)
        ends.append(len(monomials) // TILE)
    index = {a: place for place, a in enumerate(monomials)}
    parent, factor, share = zip(
        *((index[a[:-1]], a[-1], 1 / a.count(a[-1])) if a else (0, 0, 0.0) for a in monomials), strict=True
    )
    pairs = {pair: place for place, pair in enumerate((j, i) for j in range(dim)[::-1] for i in range(j, dim))}
    width = padded(len(pairs))
    origins = np.arange(len(monomials) * width).reshape(-1, width)
    for a, (pair, place) in itertools.product(filter(None, monomials), pairs.items()):
        whole = tuple(sorted(a + pair))
        origins[index[a], place] = index[whole[:-2]] * width + pairs[whole[-2], whole[-1]]
    free = dim - np.array(factor[::TILE])
    return _Layout._make(map(np.array, (parent, factor, share, ends, free * (free + 1) // 2, origins.ravel())))


@inline
def tails(m: int, U: float) -> tuple[float, float]:
    """For k = m and m - 1: the terms of e^U from degree k on add up to at most this many times the first of them."""
    tail = 1 / (1 - U / (m + 1))
    return tail, 1 + U * tail / m


class Taylor(State):
    """Models of one order, in slots."""

    scan: Scan
    order: int
    cost: float  # of taking in a row, in units of scanning one
    parent: Indices  # see `_Layout`
    factor: Indices
    share: Vector
    ends: Indices
    needed: Indices
    origins: Indices
    centres: Matrix
    places: Matrix  # the same, one a column
    blocks: Indices  # how many each model has taken in
    values: Vector
    gradients: Matrix
    moments: Tensor  # (slots x tiles, TILE, pairs)
    offset: Vector  # scratch from here on
    monomials: Vector
    sums: Matrix
    powers: Matrix
    tile: Matrix
    products: Matrix

    def __init__(self, scan: Scan, order: int, slots: int) -> None:
        dim = scan.frame.history.dim
        pairs = dim * (dim + 1) // 2
        self.scan, self.order = scan, order
        self.parent, self.factor, self.share, self.ends, self.needed, self.origins = _layout(dim, order)
        terms, tiles = len(self.parent), self.ends[-1]
        self.cost = 1 + (5 * terms + 6 * int(self.needed.sum())) / (70 + dim * (dim + 3))
        slots = max(1, min(slots, _MEMORY // (8 * terms * pairs)))
        self.centres, self.gradients, self.values = zeros(slots, dim), zeros(slots, dim), np.zeros(slots)
        self.blocks, self.moments = np.zeros(slots, np.int64), zeros(slots * tiles, TILE, pairs)
        self.offset, self.monomials, self.sums = zeros(dim), np.ones(terms), zeros(4, pairs)
        self.powers, self.tile, self.products = (
            zeros(self.ends[-2] * TILE, BLOCK),
            zeros(TILE, BLOCK),
            zeros(pairs, BLOCK),
        )
        self.powers[0], self.places = 1, zeros(dim, slots)

    def export(self) -> dict[str, np.ndarray]:
        """Without the layout, or the moments of the empty slots at the end."""
        fields = {name: value for name, value in super().export().items() if name not in _Layout._fields}
        return fields | {"moments": self.moments[: len(np.trim_zeros(self.blocks, "b")) * self.ends[-1]]}

    def restore(self, values: dict[str, np.ndarray]) -> None:
        moments = values.get("moments", self.moments[:0])
        self.moments[: len(moments)] = moments
        super().restore({name: value for name, value in values.items() if name != "moments"})

    @method
    def plant(self, slot: int, centre: Vector) -> None:
        """Start an empty model."""
        copy(row(self.centres, slot), centre)
        for j in range(len(self.places)):
            self.places[j, slot] = centre[j]
        self.blocks[slot] = 0

    @method
    def absorb(self, slot: int) -> None:
        """Take in the next block."""
        scan, block, tiles = self.scan, self.blocks[slot], self.ends[-1]
        dim, terms, X = scan.frame.history.dim, scan.terms, covariates(scan.frame, block)
        powers, tile, products = self.powers, self.tile, self.products
        if block == 0:
            self.values[slot] = 0.0
            fill(row(self.gradients, slot), 0.0)
            for a in range(slot * tiles * TILE, (slot + 1) * tiles * TILE):
                fill(row(self.moments, a // TILE, a % TILE), 0.0)
        self.values[slot] += scan.block(row(self.centres, slot), block, BLOCK)
        scan.link.higher(scan.z, BLOCK, terms)
        pair = 0
        for j in range(dim - 1, -1, -1):
            self.gradients[slot, j] += dot(row(terms, 1), row(X, j))
            for i in range(j, dim):
                for s in range(0, BLOCK, WIDTH):
                    store(products, pair, s, load(X, i, s) * load(X, j, s))
                pair += 1
        for degree in range(self.order - 1):
            last = degree == self.order - 2
            weight = row(terms, 2 if last else 2 + degree)
            for t in range(self.ends[degree], self.ends[degree + 1]):
                for a in range(t * TILE, (t + 1) * TILE):
                    parent, factor = self.parent[a], self.factor[a]
                    for s in range(0, BLOCK, WIDTH):
                        power = load(powers, parent, s) * load(X, factor, s) if a else splat(1.0)
                        store(tile, a - t * TILE, s, power * load(weight, s))
                        if not last:
                            store(powers, a, s, power)
                add_products(row(self.moments, slot * tiles + t), tile, TILE, products, self.needed[t], BLOCK, False)
        self.blocks[slot] += 1

    @method
    def catch_up(self, slot: int) -> None:
        """Take in every whole block."""
        whole = self.scan.frame.history.size // BLOCK
        if self.blocks[slot] < whole:
            for _ in range(self.blocks[slot], whole):
                self.absorb(slot)
            moments, origins = flat(self.moments, slot * self.ends[-1]), self.origins
            for k in range(len(origins)):
                moments[k] = moments[np.uint64(origins[k])]

    @method
    def measure(self, model: Quadratic, slot: int) -> None:
        """Fill in the model for the whole history. No logit may be `order` or more from its value at the centre."""
        frame = self.scan.frame
        dim, m, D, monomials, sums = frame.history.dim, self.order, self.offset, self.monomials, self.sums
        if (self.blocks[slot] + 1) * BLOCK <= frame.history.size:
            self.catch_up(slot)
        self.scan.measure(model, self.blocks[slot] * BLOCK, frame.history.size)
        combine(D, 1.0, model.point, -1.0, row(self.centres, slot))
        parent, factor, share, moments, first = self.parent, self.factor, self.share, self.moments, slot * self.ends[-1]
        for a in range(1, len(monomials)):
            monomials[a] = monomials[np.uint64(parent[a])] * D[np.uint64(factor[a])] * share[a]
        for j in range(0, sums.shape[1], WIDTH):
            second = slope = level = term = splat(0.0)
            for degree in range(m - 1):
                second += term
                slope += term * TO_SLOPE[degree]
                level += term * TO_VALUE[degree]
                t0 = t1 = t2 = t3 = splat(0.0)
                for t in range(self.ends[degree], self.ends[degree + 1]):
                    at = np.uint64(t * TILE)  # unsigned, so that Numba emits no wraparound
                    t0 += monomials[at] * load(moments, first + t, 0, j)
                    t1 += monomials[at + np.uint64(1)] * load(moments, first + t, 1, j)
                    t2 += monomials[at + np.uint64(2)] * load(moments, first + t, 2, j)
                    t3 += monomials[at + np.uint64(3)] * load(moments, first + t, 3, j)
                term = (t0 + t1) + (t2 + t3)
            store(sums, 0, j, second)
            store(sums, 1, j, slope)
            store(sums, 2, j, level)
            store(sums, 3, j, term)
        U = frame.radius * math.sqrt(dot(D, D))
        value_tail, slope_tail = tails(m, U)
        curve_tail = 1 + U * slope_tail / (m - 1)
        H, R, gradient = model.hessian, model.remainder, model.gradient
        combine(gradient, 1.0, gradient, 1.0, row(self.gradients, slot))
        value, moment, pair = dot(row(self.gradients, slot), D), 0.0, 0
        for j in range(dim - 1, -1, -1):
            pull = 0.0
            for i in range(j, dim):
                H[i, j] = H[j, i] = H[i, j] + sums[0, pair]
                R[i, j] = R[j, i] = curve_tail * sums[3, pair]
                both = D[i] * D[j] * (2.0 if j < i else 1.0)
                value += both * sums[2, pair]
                moment += both * sums[3, pair]
                pull += sums[1, pair] * D[i]
                gradient[i] += sums[1, pair] * D[j] if j < i else 0.0
                pair += 1
            gradient[j] += pull
        model.value += self.values[slot] + value
        model.error = value_tail * abs(moment) / (m * (m - 1)) + 1e-300
        model.slope_error = (slope_tail / (m - 1)) ** 2 * abs(moment) / curve_tail
