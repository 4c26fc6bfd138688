"""Exact passes over the history."""

from fastcs._loss.coordinates import Coordinates, covariates
from fastcs._loss.history import BLOCK, block_offsets
from fastcs._loss.quadratic import Quadratic
from fastcs._math.elementary import compensated
from fastcs._math.linalg import add_products, fill, project
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, row, splat, store, total, zeros
from fastcs.components.loss import Loss


class Scan(State):
    coordinates: Coordinates
    link: Loss
    z: Matrix  # one block's logits
    terms: Matrix  # and what the link makes of them
    scaled: Matrix
    sums: Tensor  # for each pair of logits, the lower triangle of its block of the Hessian, then a row of gradient
    work: int  # the count for `poll`

    def __init__(self, coordinates: Coordinates, link: Loss) -> None:
        self.coordinates, self.link = coordinates, link
        dim, K = coordinates.history.dim, link.logits
        pairs = K * (K + 1) // 2
        self.z, self.terms = zeros(K, BLOCK), zeros(max(1 + K + pairs, 6), BLOCK)
        self.scaled, self.sums = zeros(dim + 1, BLOCK), zeros(pairs, dim + 2, dim)

    @method
    def block(self, point: Vector, block: int, length: int) -> float:
        """Fill in `z` and `terms` for the first rows of a block, and return their loss."""
        history = self.coordinates.history
        dim = history.dim
        for k in range(len(self.z)):
            project(row(self.z, k), covariates(self.coordinates, block), point, k * dim, dim, length)
        for s in range(0, length * history.shifted, WIDTH):  # only families with one logit have offsets
            store(self.z, 0, s, load(self.z, 0, s) + load(block_offsets(history, block), s))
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
        dim, K, terms, scaled, sums = self.coordinates.history.dim, len(self.z), self.terms, self.scaled, self.sums
        for pair in range(len(sums)):
            for i in range(dim + 2):
                fill(row(sums, pair, i), 0.0)
        value = lost = 0.0
        for block in range(start // BLOCK, (stop + BLOCK - 1) // BLOCK):
            length, X = min(BLOCK, stop - block * BLOCK), covariates(self.coordinates, block)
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
