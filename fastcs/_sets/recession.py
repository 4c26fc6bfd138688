"""Which directions separated data leave unbounded.

The set's recession cone is the polar of the cone of all gradients that single rows' losses can have. So x.theta is
bounded exactly when x is a non-negative combination of those. Lawson and Hanson's active-set method decides that.
"""

import math

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK, block_offsets
from fastcs._loss.scan import Scan, poll_block
from fastcs._math.linalg import combine, copy, dot, fill
from fastcs._math.tolerances import FLATNESS, SUM_ROUNDING, TINY
from fastcs._math.triangular import insert, unwhiten
from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros

_NEAR = 0.05  # a cosine that makes good progress


class Cone(State):
    scan: Scan
    active: int
    generators: Matrix  # unit vectors
    weights: Vector
    fitted: Vector
    residual: Vector
    probe: Vector
    factor: Matrix
    entry: Vector

    def __init__(self, scan: Scan) -> None:
        size = scan.link.logits * scan.coordinates.history.dim
        self.scan, self.generators, self.factor = scan, zeros(size + 1, size), zeros(size + 2, size + 2)
        self.residual, self.probe = zeros(2, size)
        self.weights, self.fitted, self.entry = zeros(3, size + 2)

    @method
    def unbounded(self, x: Vector) -> bool:
        """Whether x.theta is unbounded above, for x in the solver's coordinates. If in doubt, yes.

        An x that is bounded only within the tolerance is moved onto the cone.
        """
        size, self.active = len(self.generators) - 1, 0
        for _ in range(50 + 10 * size):
            copy(self.residual, x)
            for i in range(self.active):
                combine(self.residual, 1.0, self.residual, -self.weights[i], row(self.generators, i))
            left = math.sqrt(dot(self.residual, self.residual) / dot(x, x)) if dot(x, x) > 0 else 0.0
            if left <= FLATNESS:
                combine(x, 1.0, x, -1.0, self.residual)
                return False
            if self.active == size or self.steepest() <= FLATNESS + SUM_ROUNDING / left:
                return True
            self.weights[self.active] = 0.0
            self.active += 1
            while not self.refit(x):
                pass
        return True

    @method
    def steepest(self) -> float:
        """Put a generator near in angle to the residual after the active ones, and return its cosine.

        It is the nearest, unless an early one is near enough: most directions are bounded by the first few rows.
        """
        scan, history, length = self.scan, self.scan.coordinates.history, 1e13
        dim, K, out, best = history.dim, len(scan.z), row(self.generators, self.active), 0.0
        # So far along the residual, each row's gradient has reached the edge of its range.
        combine(self.probe, length / math.sqrt(dot(self.residual, self.residual)), self.residual, 0.0, self.residual)
        for block in range((history.size + BLOCK - 1) // BLOCK):
            X, rows = covariates(scan.coordinates, block), min(BLOCK, history.size - block * BLOCK)
            poll_block(scan, 8 * len(out))
            scan.block(self.probe, block, rows)
            for s in range(rows):
                rise = force = square = 0.0
                for k in range(K):
                    rise += scan.terms[1 + k, s] * (scan.z[k, s] - block_offsets(history, block)[s])
                    force += scan.terms[1 + k, s] ** 2
                for j in range(dim * (rise > 0)):
                    square += X[j, s] ** 2
                norm = math.sqrt(force * square)
                if norm > 0 and rise > best * norm:
                    best = rise / norm
                    for k in range(K):
                        for j in range(dim):
                            out[k * dim + j] = scan.terms[1 + k, s] * X[j, s] / norm
            if best > _NEAR * length:
                break
        return best / length

    @method
    def refit(self, x: Vector) -> bool:
        """Move the weights towards their least-squares values. If one reaches 0, drop it and return False."""
        R, active, weights, fitted = self.factor, self.active, self.weights, self.fitted
        for i in range(len(R)):
            fill(row(R, i), 0.0)
        for j in range(len(self.generators) - 1):
            self.scan.work = poll(self.scan.work + 100 + 2 * (active + 1) * R.shape[1])
            fill(self.entry, 0.0)
            for i in range(active):
                self.entry[i] = self.generators[i, j]
            self.entry[active] = x[j]
            insert(R, self.entry)
        fill(fitted, 0.0)
        for i in range(active):
            fitted[i] = R[i, active]
        unwhiten(fitted, R, fitted)
        share, blocking = 1.0, -1
        for i in range(active):
            if fitted[i] <= 0 and weights[i] <= share * (weights[i] - fitted[i]):
                share, blocking = weights[i] / max(weights[i] - fitted[i], TINY), i
        for i in range(active):  # rounding must not leave one below 0
            weights[i] = max((1 - share) * weights[i] + share * fitted[i], 0.0)
        if blocking >= 0:
            self.active -= 1
            weights[blocking] = weights[self.active]
            copy(row(self.generators, blocking), row(self.generators, self.active))
        return blocking < 0
