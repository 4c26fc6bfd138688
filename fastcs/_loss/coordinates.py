"""Coordinates in which the rows are well scaled: theta = T phi, and a row x becomes T^T x.

Every bound on a change in the logits is (longest row) x (length of the step), which is useless if one column is a
million times another. T's columns are orthogonal, so |theta|^2 = sum metric_j phi_j^2.
"""

import math

import numpy as np

from fastcs._loss.enclosure import Enclosure
from fastcs._loss.history import BLOCK, History
from fastcs._math.linalg import combine, copy, dot, fill, orthogonalise
from fastcs._math.triangular import unwhiten, whiten
from fastcs._numba import Matrix, State, Tensor, Vector, inline, interpret, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, largest, load, maximum, row, splat, store, zeros

PLAIN_LOGITS = 64.0  # while no parameter of the usual scale can give a larger logit, the user's coordinates will do


class Coordinates(State):
    """The user's own coordinates. Those of any subclass depend on the rows alone, not on when they are updated."""

    history: History
    logits: int
    whitened: bool
    complete: bool  # False if there are directions that no row spans and nothing bounds; the metric then marks them
    version: int  # changes whenever T does
    radius: float  # the largest |T^T x|
    metric: Vector  # one per parameter
    blocks: Tensor  # the history in these coordinates, if whitened

    def __init__(self, history: History, logits: int) -> None:
        self.history, self.logits, self.complete = history, logits, True
        self.metric, self.blocks = zeros(logits * history.dim), np.zeros((0, history.dim, BLOCK))
        self.metric[: logits * history.dim] = 1

    @method
    def update(self) -> None:
        """Catch up with the history."""
        self.radius = self.history.longest

    @method
    def reset(self) -> None:
        """Follow a history that has been emptied. The new `version` makes solvers forget too."""
        self.version += 1

    @method
    def direction(self, out: Vector, x: Vector) -> bool:
        """Convert a direction. Returns False if the set is unbounded that way for want of rows that span it."""
        copy(out, x)
        return True

    @method
    def parameter(self, theta: Vector, phi: Vector) -> None:
        copy(theta, phi)

    @method
    def transform(self, out: Matrix, columns: Matrix, start: int, stop: int) -> float:
        """If whitened, convert a range of rows held as columns. Returns the largest squared norm among them."""
        return 0.0


@inline
def covariates(coordinates: Coordinates, block: int) -> Matrix:
    return row(coordinates.blocks, block) if coordinates.whitened else row(coordinates.history.blocks, block)


class WhitenedCoordinates(Coordinates):
    """Coordinates in which the rows' `Enclosure` is the unit ball. The enclosure starts with radius 1/scale."""

    scale: float
    converted: int  # rows in `blocks`
    work: int  # the count for `poll`
    enclosure: Enclosure
    basis: Matrix  # T^T
    spare: Matrix
    given: Matrix  # one direction as a column,
    image: Matrix  # and converted
    x: Vector
    z: Vector

    def __init__(self, history: History, logits: int, scale: float) -> None:
        super().__init__(history, logits)
        dim = history.dim
        self.scale, self.x, self.z = scale, zeros(dim), zeros(dim)
        self.given, self.image = zeros(2, dim, 1)
        self.enclosure, self.basis, self.spare = Enclosure(history, 1 / scale), zeros(dim, dim), zeros(dim, dim)

    def grow(self) -> None:
        self.converted = 0
        self.blocks = np.zeros((2 * len(self.history.blocks), self.history.dim, BLOCK))

    def export(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in super().export().items() if name not in ("blocks", "converted")}

    @method
    def update(self) -> None:
        history = self.history
        if history.longest < PLAIN_LOGITS / self.scale:
            self.radius = history.longest
            return
        self.enclosure.update()
        if self.version != 1 + self.enclosure.stretches:
            self.rebase()
            self.version = 1 + self.enclosure.stretches
        if len(self.blocks) * BLOCK < history.size:
            interpret(self, "grow")
        while self.converted < history.size:
            block, start = divmod(self.converted, BLOCK)
            stop = min(BLOCK, history.size - block * BLOCK)
            square = self.transform(row(self.blocks, block), row(history.blocks, block), start, stop)
            self.radius = max(self.radius, math.sqrt(square))
            self.converted += stop - start

    @method
    def reset(self) -> None:
        self.enclosure.reset()
        self.version = self.enclosure.stretches = self.version + 1
        self.whitened, self.complete = False, True
        for j in range(self.logits * self.history.dim):
            self.metric[j] = 1.0

    @method
    def rebase(self) -> None:
        dim, basis = self.history.dim, self.basis
        self.whitened, self.complete, self.converted, self.radius = True, True, 0, 0.0
        for i in range(dim):
            self.work = poll(self.work + dim * dim)
            fill(row(basis, i), 0.0)
            basis[i, i] = 1.0
            unwhiten(row(basis, i), self.enclosure.factor, row(basis, i))
            self.complete &= self.enclosure.factor[i, i] != 0
        if self.scale < math.inf:
            orthogonalise(basis, self.spare)
        for i in range(dim):
            square = dot(row(basis, i), row(basis, i))
            for k in range(self.logits):
                self.metric[k * dim + i] = square if self.scale < math.inf else 1.0 * (square == 0)

    @method
    def transform(self, out: Matrix, columns: Matrix, start: int, stop: int) -> float:
        basis, longest = self.basis, splat(0.0)
        for s in range(start - start % WIDTH, stop, WIDTH):
            square, self.work = splat(0.0), poll(self.work + WIDTH * basis.size)
            for i in range(0, len(basis) - 3, 4):  # four at a time, so that no sum waits
                a = b = c = d = splat(0.0)
                for j in range(len(basis) if self.scale < math.inf else i + 4):  # with no scale, T is triangular
                    x = load(columns, j, s)
                    a, b = a + basis[i, j] * x, b + basis[i + 1, j] * x
                    c, d = c + basis[i + 2, j] * x, d + basis[i + 3, j] * x
                store(out, i, s, a)
                store(out, i + 1, s, b)
                store(out, i + 2, s, c)
                store(out, i + 3, s, d)
                square = square + a * a + b * b + c * c + d * d
            for i in range(len(basis) - len(basis) % 4, len(basis)):
                entry = splat(0.0)
                for j in range(len(basis)):
                    entry += basis[i, j] * load(columns, j, s)
                store(out, i, s, entry)
                square += entry * entry
            longest = maximum(longest, square)
        return largest(longest)

    @method
    def direction(self, out: Vector, x: Vector) -> bool:
        """A direction is rounded just as a row is. In a long set, any difference would be worth a great deal."""
        copy(out, x)
        dim, spanned = self.history.dim, True
        for k in range(self.logits * self.whitened):
            for j in range(dim):
                self.x[j] = self.given[j, 0] = x[k * dim + j]
            self.transform(self.image, self.given, 0, 1)
            for i in range(dim):
                out[k * dim + i] = self.image[i, 0]
            spanned &= self.complete or whiten(self.z, self.enclosure.factor, self.x)
        return spanned

    @method
    def parameter(self, theta: Vector, phi: Vector) -> None:
        copy(theta, phi)
        dim = self.history.dim
        for k in range(self.logits * self.whitened):
            self.work = poll(self.work + dim * dim)
            fill(self.z, 0.0)
            for i in range(dim):
                combine(self.z, 1.0, self.z, phi[k * dim + i], row(self.basis, i))
            for j in range(dim):
                theta[k * dim + j] = self.z[j]
