"""Exact passes over the history."""

import numpy as np

from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, row, splat, store, total, zeros
from fastcs.engine.elementary import compensated
from fastcs.engine.frame import Frame, covariates
from fastcs.engine.history import BLOCK
from fastcs.engine.interfaces import Link
from fastcs.engine.linalg import add_products, fill
from fastcs.engine.prover import Quadratic


@inline
def project(out: Vector, columns: Matrix, point: Vector, offset: int, dim: int, length: int) -> None:
    """out[s] = point[offset : offset + dim] . columns[:dim, s]."""
    whole = length & -(4 * WIDTH)
    for s in range(0, whole, 4 * WIDTH):
        a = b = c = d = splat(0.0)
        for j in range(dim):
            entry = splat(point[np.uint64(offset + j)])
            a, b = a + entry * load(columns, j, s), b + entry * load(columns, j, s + WIDTH)
            c, d = c + entry * load(columns, j, s + 2 * WIDTH), d + entry * load(columns, j, s + 3 * WIDTH)
        store(out, s, a)
        store(out, s + WIDTH, b)
        store(out, s + 2 * WIDTH, c)
        store(out, s + 3 * WIDTH, d)
    for s in range(whole, length, WIDTH):
        sums = splat(0.0)
        for j in range(dim):
            sums += point[offset + j] * load(columns, j, s)
        store(out, s, sums)


class Scan(State):
    frame: Frame
    link: Link
    z: Matrix  # one block's logits
    terms: Matrix  # and what the link makes of them
    scaled: Matrix
    sums: Tensor  # for each pair of logits, the lower triangle of its block of the Hessian, then a row of gradient
    work: int  # the count for `poll`

    def __init__(self, frame: Frame, link: Link) -> None:
        self.frame, self.link = frame, link
        dim, K = frame.history.dim, link.logits
        pairs = K * (K + 1) // 2
        self.z, self.terms = zeros(K, BLOCK), zeros(max(1 + K + pairs, 6), BLOCK)
        self.scaled, self.sums = zeros(dim + 1, BLOCK), zeros(pairs, dim + 2, dim)

    @method
    def block(self, point: Vector, block: int, length: int) -> float:
        """Fill in `z` and `terms` for the first rows of a block, and return their loss."""
        history = self.frame.history
        dim = history.dim
        for k in range(len(self.z)):
            project(row(self.z, k), covariates(self.frame, block), point, k * dim, dim, length)
        self.link.terms(
            self.z, row(history.blocks, block, dim), row(history.blocks, block, dim + 1), length, self.terms
        )
        sums = splat(0.0)
        for s in range(0, length, WIDTH):
            sums += load(self.terms, 0, s)
        return total(sums)

    @method
    def higher(self, block: int) -> None:
        """After `block` for a whole one: add the higher derivatives to `terms`."""
        history = self.frame.history
        self.link.higher(
            row(history.blocks, block, history.dim), row(history.blocks, block, history.dim + 1), self.terms
        )

    @method
    def loss(self, point: Vector) -> float:
        """That of all the rows."""
        size, value, lost = self.frame.history.size, 0.0, 0.0
        for start in range(0, size, BLOCK):
            poll_block(self, len(point))
            value, lost = compensated(value, lost, self.block(point, start // BLOCK, min(BLOCK, size - start)))
        return value + lost

    @method
    def measure(self, model: Quadratic, start: int, stop: int) -> None:
        """Make the model exact for a range of stored rows, which starts a block and ends one or the history."""
        dim, K, terms, scaled, sums = self.frame.history.dim, len(self.z), self.terms, self.scaled, self.sums
        for pair in range(len(sums)):
            for i in range(dim + 2):
                fill(row(sums, pair, i), 0.0)
        value = lost = 0.0
        for block in range(start // BLOCK, (stop + BLOCK - 1) // BLOCK):
            length, X = min(BLOCK, stop - block * BLOCK), covariates(self.frame, block)
            value, lost = compensated(value, lost, self.block(model.point, block, length))
            pair = 0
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
        model.value, model.error, model.slope_error = value + lost, 0.0, 0.0
        H, pair = model.hessian, 0
        for k in range(0, K * dim, dim):
            for other in range(0, k + 1, dim):
                for i in range(dim):
                    model.gradient[k + i] = sums[pair, dim, i]  # the last pair of each k, the diagonal one, stands
                    for j in range(i + 1):
                        entry = sums[pair, i, j]
                        H[k + i, other + j] = H[k + j, other + i] = H[other + j, k + i] = H[other + i, k + j] = entry
                pair += 1


@inline
def poll_block(scan: Scan, cost: int) -> None:
    """Poll before a block of a pass over the rows, given a row's work beyond its link's."""
    scan.work = poll(scan.work + BLOCK * (50 + cost))
