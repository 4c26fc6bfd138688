"""An ellipsoid that holds every row, and so also their span."""

import math

from fastcs._loss.history import BLOCK, History
from fastcs._math.linalg import combine, dot, fill
from fastcs._math.triangular import insert, whiten
from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros

_STRETCH = 1.1


class Enclosure(State):
    """It starts as a ball of the given radius, and stretches just enough to reach each row that falls well outside it.

    So it changes only about dim x log(range of the data) times, and does not depend on the columns' units.
    """

    history: History
    radius: float
    seen: int
    stretches: int
    factor: Matrix  # the ellipsoid is factor^T (unit ball)
    x: Vector
    z: Vector

    def __init__(self, history: History, radius: float) -> None:
        self.history, self.factor = history, zeros(history.dim, history.dim)
        self.x, self.z = zeros(2, history.dim)
        self.radius = radius
        self.reset()

    @method
    def reset(self) -> None:
        """Start again from the ball. `stretches` goes on counting."""
        self.seen = 0
        for i in range(len(self.factor)):
            fill(row(self.factor, i), 0.0)
            self.factor[i, i] = self.radius

    @method
    def update(self) -> None:
        history, work = self.history, 0
        for i in range(self.seen, history.size):
            work = poll(work + 100 + 2 * history.dim * history.dim)
            for j in range(history.dim):
                self.x[j] = history.blocks[i // BLOCK, j, i % BLOCK]
            length = dot(self.z, self.z) if whiten(self.z, self.factor, self.x) else math.inf
            if length > _STRETCH**2:
                combine(self.x, math.sqrt(1 - 1 / length), self.x, 0.0, self.x)
                insert(self.factor, self.x)
                self.stretches += 1
            self.seen = i + 1
