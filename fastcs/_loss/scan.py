"""Exact passes over the history."""

import math

from fastcs._loss.coordinates import Coordinates, covariates
from fastcs._loss.history import BLOCK, block_offsets
from fastcs._loss.quadratic import Quadratic
from fastcs._math.elementary import compensated
from fastcs._math.linalg import add_products, combine, copy, dot, fill, project
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, flat, largest, load, maximum, prefetch, row, splat, store, total, zeros
from fastcs.components.loss import Loss

_SLIGHT = 0.4  # a bound on a change in the logits that is not worth a pass to improve


class Scan(State):
    coordinates: Coordinates
    link: Loss
    z: Matrix  # one block's logits
    terms: Matrix  # and what the link makes of them
    scaled: Matrix
    sums: Tensor  # for each pair of logits, the lower triangle of its block of the Hessian, then a row of gradient
    slopes: Tensor  # for each logit, the gradient as sums in lanes
    single: Matrix  # one row's outcome and weight,
    curvature: Vector  # and its second derivatives for one logit, times its covariates
    work: int  # the count for `poll`

    def __init__(self, coordinates: Coordinates, link: Loss) -> None:
        self.coordinates, self.link = coordinates, link
        dim, K = coordinates.history.dim, link.logits
        pairs = K * (K + 1) // 2
        self.z, self.terms = zeros(K, BLOCK), zeros(max(1 + K + pairs, 6), BLOCK)
        self.scaled, self.sums = zeros(dim + 1, BLOCK), zeros(pairs, dim + 2, dim)
        self.slopes, self.single, self.curvature = zeros(K, dim + 3, WIDTH), zeros(2, WIDTH), zeros(K * dim)

    @method
    def block(self, point: Vector, block: int, length: int) -> float:
        """Fill in `z` and `terms` for the first rows of a block, and return their loss."""
        history = self.coordinates.history
        dim, rows = history.dim, row(history.blocks, block)
        for k in range(len(self.z)):
            project(row(self.z, k), covariates(self.coordinates, block), point, k * dim, dim, length)
        for s in range(0, length * history.shifted, WIDTH):  # only families with one logit have offsets
            store(self.z, 0, s, load(self.z, 0, s) + load(block_offsets(history, block), s))
        self.link.terms(self.z, row(rows, dim), row(rows, dim + 1), length, self.terms)
        sums = splat(0.0)
        for s in range(0, length, WIDTH):
            sums += load(self.terms, 0, s)
        return total(sums)

    @method
    def higher(self, block: int) -> None:
        """After `block` for a whole one: add the higher derivatives to `terms`."""
        history = self.coordinates.history
        self.link.higher(
            row(history.blocks, block, history.dim), row(history.blocks, block, history.dim + 1), self.terms
        )

    @method
    def loss(self, point: Vector) -> float:
        """That of all the rows."""
        size, value, lost = self.coordinates.history.size, 0.0, 0.0
        for start in range(0, size, BLOCK):
            poll_block(self, len(point))
            value, lost = compensated(value, lost, self.block(point, start // BLOCK, min(BLOCK, size - start)))
        return value + lost

    @method
    def measure(self, model: Quadratic, start: int, stop: int) -> None:
        """Make the model exact for a range of stored rows, which starts a block and ends one or the history."""
        model.value, model.error, model.slope_error, model.drift, model.keep = 0.0, 0.0, 0.0, 0.0, False
        copy(model.origin, model.point)
        fill(model.gradient, 0.0)
        fill(flat(model.hessian, 0), 0.0)
        self.add_blocks(model, start, stop)

    @method
    def add(self, model: Quadratic, start: int) -> None:
        """Add the stored rows from any one on."""
        size, value = self.coordinates.history.size, 0.0
        whole = min((start + BLOCK - 1) // BLOCK * BLOCK, size)
        for place in range(start, whole):
            value += _add_row(self, model, place // BLOCK, place % BLOCK)
        model.value += value
        if whole < size:
            self.add_blocks(model, whole, size)

    @method
    def add_blocks(self, model: Quadratic, start: int, stop: int) -> None:
        """Add a range such as `measure` takes."""
        dim, K, terms, scaled, sums = self.coordinates.history.dim, len(self.z), self.terms, self.scaled, self.sums
        fill(flat(sums, 0), 0.0)
        value = lost = 0.0
        for first in range(start, stop, BLOCK):
            length, X, pair = min(BLOCK, stop - first), covariates(self.coordinates, first // BLOCK), 0
            value, lost = compensated(value, lost, self.block(model.point, first // BLOCK, length))
            for k in range(K):
                for other in range(k + 1):
                    poll_block(self, dim * dim // 2)
                    for s in range(0, length, WIDTH):
                        weight = load(terms, 1 + K + pair, s)
                        for j in range(dim):
                            store(scaled, j, s, weight * load(X, j, s))
                        store(scaled, dim, s, load(terms, 1 + k, s))
                    add_products(row(sums, pair), scaled, dim + (other == k), X, dim, length, True)
                    pair += 1
        model.value += value + lost
        H, pair = model.hessian, 0
        for k in range(0, K * dim, dim):
            for other in range(0, k + 1, dim):
                for i in range(dim):
                    model.gradient[k + i] += sums[pair, dim, i] if other == k else 0.0
                    for j in range(i + 1):
                        entry = H[k + i, other + j] + sums[pair, i, j]
                        H[k + i, other + j] = H[k + j, other + i] = H[other + j, k + i] = H[other + i, k + j] = entry
                pair += 1

    @method
    def slope(self, model: Quadratic, stop: int) -> None:
        """Make the value and gradient exact for the first rows, at a cost of dim a row, and keep the Hessian.

        The drift grows by the most that the move from the origin changes a row's logits, times the link's spread.
        """
        dim, K, z = self.coordinates.history.dim, len(self.z), self.z
        move, value, lost, squares = model.origin, 0.0, 0.0, splat(0.0)
        combine(move, 1.0, model.point, -1.0, move)
        longest = self.coordinates.radius * math.sqrt(dot(move, move))
        fill(flat(self.slopes, 0), 0.0)
        for start in range(0, stop, BLOCK):
            poll_block(self, 3 * len(move))
            length, X = min(BLOCK, stop - start), covariates(self.coordinates, start // BLOCK)
            if longest > _SLIGHT:
                for k in range(K):
                    project(row(z, k), X, move, k * dim, dim, length)
                for s in range(0, length, WIDTH):
                    square = splat(0.0)
                    for k in range(K):
                        square += load(z, k, s) * load(z, k, s)
                    squares = maximum(squares, square)
            value, lost = compensated(value, lost, self.block(model.point, start // BLOCK, length))
            for k in range(K):
                _add_slopes(row(self.slopes, k), X, dim, row(self.terms, 1 + k), length)
        model.value = value + lost
        model.drift += self.link.spread * (math.sqrt(largest(squares)) if longest > _SLIGHT else longest)
        copy(model.origin, model.point)
        for k in range(K):
            for j in range(dim):
                model.gradient[k * dim + j] = total(load(self.slopes, k, j, 0))


@inline
def _add_slopes(out: Matrix, X: Matrix, dim: int, v: Vector, length: int) -> None:
    """Add X[j] v to the lanes out[j], four at a time so that no sum waits. Meanwhile, fetch the next block."""
    for j in range(0, dim, 4):
        x0, x1, x2, x3 = (
            row(X, j),
            row(X, min(j + 1, dim - 1)),
            row(X, min(j + 2, dim - 1)),
            row(X, min(j + 3, dim - 1)),
        )
        a, b, c, d = load(out, j, 0), load(out, j + 1, 0), load(out, j + 2, 0), load(out, j + 3, 0)
        for s in range(0, length, WIDTH):
            entry, ahead = load(v, s), X.size + j * BLOCK + 4 * s
            a, b = a + entry * load(x0, s), b + entry * load(x1, s)
            c, d = c + entry * load(x2, s), d + entry * load(x3, s)
            prefetch(X, ahead)
            prefetch(X, ahead + 2 * WIDTH)
        store(out, j, 0, a)
        store(out, j + 1, 0, b)
        store(out, j + 2, 0, c)
        store(out, j + 3, 0, d)


@inline
def _add_row(scan: Scan, model: Quadratic, block: int, s: int) -> float:
    """Add one row to the gradient and the Hessian, and return its loss."""
    history, X, K, terms = scan.coordinates.history, covariates(scan.coordinates, block), len(scan.z), scan.terms
    dim, scan.work = history.dim, poll(scan.work + 100 + model.hessian.size)
    for k in range(K):
        z = block_offsets(history, block)[s]
        for j in range(dim):
            z += X[j, s] * model.point[k * dim + j]
        store(scan.z, k, 0, splat(z))
    for i in range(2):
        store(scan.single, i, 0, splat(history.blocks[block, dim + i, s]))
    scan.link.terms(scan.z, row(scan.single, 0), row(scan.single, 1), 1, terms)
    for k in range(K):
        for other in range(K):
            pair = max(k, other) * (max(k, other) + 1) // 2 + min(k, other)
            for j in range(dim):
                scan.curvature[other * dim + j] = terms[1 + K + pair, 0] * X[j, s]
        for i in range(dim):
            model.gradient[k * dim + i] += terms[1 + k, 0] * X[i, s]
            combine(row(model.hessian, k * dim + i), 1.0, row(model.hessian, k * dim + i), X[i, s], scan.curvature)
    return terms[0, 0]


@inline
def poll_block(scan: Scan, cost: int) -> None:
    """Poll before a block of a pass over the rows, given a row's work beyond its link's."""
    scan.work = poll(scan.work + BLOCK * (50 + cost))
