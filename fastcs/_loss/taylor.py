"""Taylor models of the loss, whose cost to evaluate does not depend on the number of rows.

A model of even order m about a centre has the terms of degree below m, and bounds the rest by its moments of degree m,
weighted by psi''. With D = point - centre, the Hessian's term of degree |a| is the sum of D^a / a! times

    table[a, (i, j)] = sum over rows of psi^(|a| + 2) x^a x_i x_j,

and the gradient and value follow from it by Euler's theorem. Models take in whole blocks; `Scan` does the last rows.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan, poll_block
from fastcs._math.linalg import combine, copy, dot, fill
from fastcs._math.tolerances import TINY
from fastcs._numba import Indices, Matrix, State, Tensor, Vector, inline, interpret, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, add_tile, flat, load, padded, row, splat, store, zeros

TILE = 4  # monomials are handled in fours; those of each degree are padded with zero terms
# Euler's theorem: what the Hessian's term of degree k - 1 is multiplied by, in the gradient and in the value.
TO_SLOPE, TO_VALUE = 1 / np.maximum([(k, k * (k + 1)) for k in range(5)], 1).T.copy()
_TABLES = 8


class _Layout(NamedTuple):
    """Monomials stand by degree and then by last coordinate; pairs (i, j), with j <= i, by falling j."""

    parent: Indices  # monomial a is monomial parent[a] times coordinate factor[a],
    factor: Indices
    share: Vector  # and 1/a! is 1/parent[a]! times share[a]
    ends: Indices  # the first tile of each degree
    origins: Indices  # where each entry of a table stands among the moments of a group's first member


@functools.cache
def _layout(dim: int, order: int, members: int) -> _Layout:
    monomials: list[tuple[int, ...] | None] = []
    ends = [0]
    for degree in range(order):
        monomials += sorted(itertools.combinations_with_replacement(range(dim), degree), key=lambda a: a[::-1])
        monomials += [None] * (-len(monomials) % TILE)
        ends.append(len(monomials) // TILE)
    index = {a: place for place, a in enumerate(monomials)}
    parent, factor, share = zip(
        *((index[a[:-1]], a[-1], 1 / a.count(a[-1])) if a else (0, 0, 0.0) for a in monomials), strict=True
    )
    pairs = [(j, i) for j in range(dim)[::-1] for i in range(j, dim)]
    origins = np.zeros((ends[-2] * TILE, padded(len(pairs))), int)
    for (k, a), (place, pair) in itertools.product(enumerate(monomials[: len(origins)]), enumerate(pairs)):
        *rest, last = sorted((a or ()) + pair)
        origins[k, place] = (dim - 1 - last) * members * padded(len(monomials)) + index[tuple(rest)]
    return _Layout._make(map(np.array, (parent, factor, share, ends, origins.ravel())))


@inline
def tails(m: int, U: float) -> tuple[float, float]:
    """For k = m and m - 1: the terms of e^U from degree k on add up to at most this many times the first of them."""
    tail = 1 / (1 - U / (m + 1))
    return tail, 1 + U * tail / m


class Taylor(State):
    """Models of one order, in slots. The `members` slots of a group take in rows together, sharing their monomials."""

    scan: Scan
    order: int
    members: int
    cost: float  # of a group's taking in a row, in units of scanning one
    parent: Indices  # see `_Layout`
    factor: Indices
    share: Vector
    ends: Indices
    origins: Indices
    centres: Matrix
    values: Vector
    blocks: Indices  # how many each group has taken in,
    owed: Vector  # and the rows scanned for want of the rest
    moments: Tensor  # [group, (dim - 1 - j) members + member, a] is that of x^a x_j, if a has no coordinate after j
    tables: Tensor  # of the slots read last,
    gradients: Matrix  # their gradients at their centres,
    tabled: Indices  # and which they are, plus 1
    offset: Vector  # scratch from here on
    monomials: Vector
    sums: Matrix
    powers: Matrix
    derivatives: Tensor
    weighted: Matrix

    def __init__(self, scan: Scan, order: int, groups: int = 1, members: int = 1) -> None:
        dim, slots = scan.coordinates.history.dim, groups * members
        pairs, height, tables = dim * (dim + 1) // 2, dim * members + dim * members % 2, min(slots, _TABLES)
        self.scan, self.order, self.members = scan, order, members
        self.parent, self.factor, self.share, self.ends, self.origins = _layout(dim, order, members)
        terms, stored = len(self.parent), self.ends[-2] * TILE
        products = TILE * int((((dim - self.factor[::TILE]) * members + 1) // 2).sum())
        self.cost = members + (2 * terms + 1.3 * products + members * order * dim) / (70 + dim * (dim + 3))
        self.centres, self.values, self.moments = zeros(slots, dim), np.zeros(slots), zeros(1, height, terms)
        self.blocks, self.owed, self.tabled = np.zeros(groups, np.int64), np.zeros(groups), np.zeros(tables, np.int64)
        self.tables, self.gradients = zeros(tables, stored, pairs), zeros(tables, dim)
        self.offset, self.monomials, self.sums = zeros(dim), np.ones(stored), zeros(4, pairs)
        self.powers, self.weighted = zeros(stored + TILE, BLOCK), zeros(height, BLOCK)
        self.powers[0], self.derivatives = 1, zeros(members, order, BLOCK)

    def export(self) -> dict[str, np.ndarray]:
        """Just what cannot be made again."""
        return {name: getattr(self, name) for name in ("centres", "values", "blocks", "owed", "moments")}

    def grow(self) -> None:
        """Make room for the moments of more groups."""
        larger = zeros(min(2 * len(self.moments), len(self.blocks)), *self.moments.shape[1:])
        larger[: len(self.moments)] = self.moments
        self.moments = larger

    @method
    def plant(self, slot: int, centre: Vector) -> None:
        """Give a slot a centre, and empty its group."""
        copy(row(self.centres, slot), centre)
        self.blocks[slot // self.members], self.owed[slot // self.members] = 0, 0.0

    @method
    def move(self, source: int, slot: int) -> None:
        """Copy one model over another."""
        members = self.members
        self.tabulate(source)
        self.tabled[self.tabulate(slot)], self.values[slot] = 0, self.values[source]
        copy(row(self.centres, slot), row(self.centres, source))
        for k in range(0, self.scan.coordinates.history.dim * members, members):
            moments = row(self.moments, source // members, k + source % members)
            copy(row(self.moments, slot // members, k + slot % members), moments)

    @method
    def afford(self, group: int) -> bool:
        """Whether bringing a group up to date costs no more than the scans made for want of it, and one more.

        Each counts double, since a solve that needs one scan usually needs another.
        """
        self.owed[group] += 2 * self.scan.coordinates.history.size
        lag = self.scan.coordinates.history.size // BLOCK - self.blocks[group]
        if lag * BLOCK * self.cost > self.owed[group]:
            return False
        self.owed[group] = 0.0
        return True

    @method
    def absorb(self, group: int) -> None:
        """Take in the next block."""
        while group >= len(self.moments):
            interpret(self, "grow")
        scan, block, members, powers, weighted = self.scan, self.blocks[group], self.members, self.powers, self.weighted
        dim, X, moments = scan.coordinates.history.dim, covariates(scan.coordinates, block), row(self.moments, group)
        for k in range(len(moments) * (block == 0)):
            fill(row(moments, k), 0.0)
        for member in range(members):
            slot = group * members + member
            loss = scan.block(row(self.centres, slot), block, BLOCK)
            self.values[slot] = loss + (self.values[slot] if block else 0.0)
            scan.higher(block)
            for degree in range(self.order):
                copy(
                    row(self.derivatives, member, degree), row(scan.terms, degree + 1 if degree < self.order - 1 else 2)
                )
        for degree in range(self.order):
            for j in range(dim):
                for member in range(members):
                    out = row(weighted, (dim - 1 - j) * members + member)
                    multiply(out, row(self.derivatives, member, degree), row(X, j))
            for t in range(self.ends[degree], self.ends[degree + 1]):
                at = min(t, self.ends[-2]) * TILE  # those of the last degree are no one's parents
                for a in range(t * TILE, (t + 1) * TILE if t else 0):
                    multiply(row(powers, at + a - t * TILE), row(powers, self.parent[a]), row(X, self.factor[a]))
                b0, b1, b2, b3 = row(powers, at), row(powers, at + 1), row(powers, at + 2), row(powers, at + 3)
                for i in range(0, (dim - self.factor[t * TILE]) * members, 2):
                    add_tile(moments, i, t * TILE, BLOCK, row(weighted, i), row(weighted, i + 1), b0, b1, b2, b3)
        self.blocks[group] += 1

    @method
    def tabulate(self, slot: int) -> int:
        """Take in every whole block, of which there must be one, and return the place of the slot's table."""
        (group, member), tabled = divmod(slot, self.members), self.tabled
        if (self.blocks[group] + 1) * BLOCK <= self.scan.coordinates.history.size:
            for place in range(len(tabled)):
                tabled[place] *= (tabled[place] - 1) // self.members != group
            for _ in range(self.blocks[group], self.scan.coordinates.history.size // BLOCK):
                poll_block(self.scan, self.moments.shape[1] * self.moments.shape[2] // 4)
                self.absorb(group)
        self.scan.work = poll(self.scan.work + 1000 + 2 * len(self.origins))  # for the caller's reading of the table
        place, dim = slot % len(tabled), self.scan.coordinates.history.dim
        if tabled[place] != slot + 1:
            tabled[place], table, origins = slot + 1, flat(self.tables, place), self.origins
            moments = flat(row(self.moments, group), member)
            for k in range(len(origins)):
                table[k] = moments[np.uint64(origins[k])]
            for j in range(dim):
                self.gradients[place, j] = self.moments[group, (dim - 1 - j) * self.members + member, 0]
        return place

    @method
    def measure(self, model: Quadratic, slot: int) -> None:
        """Fill in the model for the whole history. No logit may be `order` or more from its value at the centre."""
        coordinates, place = self.scan.coordinates, self.tabulate(slot)
        dim, m, D, monomials, sums = coordinates.history.dim, self.order, self.offset, self.monomials, self.sums
        self.scan.measure(model, coordinates.history.size // BLOCK * BLOCK, coordinates.history.size)
        combine(D, 1.0, model.point, -1.0, row(self.centres, slot))
        parent, factor, share, table = self.parent, self.factor, self.share, row(self.tables, place)
        for a in range(1, len(monomials)):
            monomials[a] = monomials[np.uint64(parent[a])] * D[np.uint64(factor[a])] * share[a]
        for j in range(0, sums.shape[1], WIDTH):
            second = slope = level = term = splat(0.0)
            for degree in range(m - 1):
                second += term
                slope += term * TO_SLOPE[degree]
                level += term * TO_VALUE[degree]
                t0 = t1 = t2 = t3 = splat(0.0)
                for a in range(self.ends[degree] * TILE, self.ends[degree + 1] * TILE, TILE):
                    at = np.uint64(a)  # unsigned, so that Numba emits no wraparound
                    t0 += monomials[at] * load(table, a, j)
                    t1 += monomials[at + np.uint64(1)] * load(table, a + 1, j)
                    t2 += monomials[at + np.uint64(2)] * load(table, a + 2, j)
                    t3 += monomials[at + np.uint64(3)] * load(table, a + 3, j)
                term = (t0 + t1) + (t2 + t3)
            store(sums, 0, j, second)
            store(sums, 1, j, slope)
            store(sums, 2, j, level)
            store(sums, 3, j, term)
        U = coordinates.radius * math.sqrt(dot(D, D))
        value_tail, slope_tail = tails(m, U)
        curve_tail = 1 + U * slope_tail / (m - 1)
        H, R, gradient = model.hessian, model.remainder, model.gradient
        combine(gradient, 1.0, gradient, 1.0, row(self.gradients, place))
        value, moment, pair = dot(row(self.gradients, place), D), 0.0, 0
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
        model.error = value_tail * abs(moment) / (m * (m - 1)) + TINY
        model.slope_error = (slope_tail / (m - 1)) ** 2 * abs(moment) / curve_tail


@inline
def multiply(out: Vector, a: Vector, b: Vector) -> None:
    """One block's out = a b, written out, since the compiler unrolls nothing here."""
    for s in range(0, BLOCK, 4 * WIDTH):
        store(out, s, load(a, s) * load(b, s))
        store(out, s + WIDTH, load(a, s + WIDTH) * load(b, s + WIDTH))
        store(out, s + 2 * WIDTH, load(a, s + 2 * WIDTH) * load(b, s + 2 * WIDTH))
        store(out, s + 3 * WIDTH, load(a, s + 3 * WIDTH) * load(b, s + 3 * WIDTH))
