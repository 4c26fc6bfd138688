"""Coordinates for the span of a few rows in many dimensions."""

import math

import numpy as np

from fastcs._loss.enclosure import Enclosure
from fastcs._loss.history import BLOCK, History
from fastcs._math.linalg import apply, fill, gather
from fastcs._math.orthonormal import split
from fastcs._math.triangular import whiten
from fastcs._numba import Indices, Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros


class Span(State):
    """A matrix B with `rank` rows. A row x becomes B x, and the parameters B^T phi reach all logits that any can."""

    rank: int

    @method
    def update(self) -> None:
        """Catch up with the history."""

    @method
    def reset(self) -> None:
        """Follow a history that has been emptied."""

    @method
    def reduce(self, out: Vector, x: Vector) -> None:
        """out = B x, for a stored row. It may overwrite x."""

    @method
    def direction(self, out: Vector, x: Vector) -> float:
        """`reduce` any x. Returns the length of its part outside the span, whose unit vector then replaces it.

        That is inf if there is such a part and nothing bounds it.
        """
        return 0.0

    @method
    def parameter(self, theta: Vector, phi: Vector) -> None:
        """theta = B^T phi."""


class OrthonormalSpan(Span):
    """It keeps norms, and so the ball."""

    history: History
    seen: int
    basis: Matrix  # B, with room for a row for each stored one
    coefficients: Vector

    def __init__(self, history: History, room: int) -> None:
        self.history, self.basis, self.coefficients = history, zeros(room, history.dim), zeros(room)

    @method
    def update(self) -> None:
        history, work = self.history, 0
        for i in range(self.seen, history.size):
            work, x = poll(work + 8 * self.basis.size), row(self.basis, self.rank)
            gather(x, row(history.blocks, i // BLOCK), history.dim, i % BLOCK)
            self.rank, self.seen = self.rank + (split(self.coefficients, self.basis, self.rank, x) > 0), i + 1

    @method
    def reset(self) -> None:
        self.rank = self.seen = 0

    @method
    def reduce(self, out: Vector, x: Vector) -> None:
        self.direction(out, x)

    @method
    def direction(self, out: Vector, x: Vector) -> float:
        return split(out, self.basis, self.rank, x)

    @method
    def parameter(self, theta: Vector, phi: Vector) -> None:
        apply(theta, self.basis[: self.rank], phi)


class PivotSpan(Span):
    """It keeps the columns that earlier ones do not explain. With no ball their units must not matter, and do not."""

    enclosure: Enclosure  # of radius 0; its owner resets it
    columns: Indices
    white: Vector

    def __init__(self, enclosure: Enclosure) -> None:
        dim = enclosure.history.dim
        self.enclosure, self.columns, self.white = enclosure, np.zeros(dim, np.int64), zeros(dim)

    @method
    def update(self) -> None:
        self.enclosure.update()
        self.rank = 0
        for j in range(len(self.columns)):
            self.columns[self.rank] = j
            self.rank += self.enclosure.factor[j, j] != 0

    @method
    def reduce(self, out: Vector, x: Vector) -> None:
        fill(out, 0.0)
        for i in range(self.rank):
            out[i] = x[self.columns[i]]

    @method
    def direction(self, out: Vector, x: Vector) -> float:
        self.reduce(out, x)
        spanned = whiten(self.white, self.enclosure.factor, x)
        fill(x, 0.0)
        return 0.0 if spanned else math.inf

    @method
    def parameter(self, theta: Vector, phi: Vector) -> None:
        fill(theta, 0.0)
        for i in range(self.rank):
            theta[self.columns[i]] = phi[i]
