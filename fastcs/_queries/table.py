"""Fits of whichever table is shown, for `kernels.Workspace`."""

import math

import numpy as np

from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Vector, interpret, method
from fastcs._numba.handle import Port
from fastcs._numba.lanes import row
from fastcs._numba.lock import Mutex
from fastcs._queries.faults import RowChecks
from fastcs._queries.queries import Queries
from fastcs._sets.region import Region
from fastcs.components.threshold import Threshold
from fastcs.families import Family

CONVERGED, SEPARATED, UNBOUNDED, UNSETTLED = range(4)


class _Height(Threshold):
    """The set's radius is whatever confidence it is fitted at."""

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = -math.inf, confidence


class TableFit(Port):
    """A table that extends the last one is not fitted afresh."""

    region: Region
    queries: Queries
    checks: RowChecks
    seen: Matrix  # the stream's rows, each with its outcome
    wanted: int
    doubtful: bool  # the fit of these rows did not converge

    def __init__(self, family: Family, dim: int, ball: float) -> None:
        stream, region = family._confidence_set(_Height(), dim)
        stream.ball = ball
        self.mutex, self.region, self.seen = Mutex(), region(), np.zeros((0, dim + 1))
        self.queries, self.checks = Queries(self.region, family, 0.0), RowChecks(self.region.stream)

    def grow(self) -> None:
        self.seen = np.pad(self.seen, [(0, max(self.wanted - len(self.seen), len(self.seen))), (0, 0)])

    @method
    def parameters(self) -> int:
        return self.queries.size

    @method
    def follow(self, X: Matrix, y: Vector, radius: float) -> None:
        self.checks.batch(X, y, 0)
        region, stream = self.region, self.region.stream
        dim, same = stream.dim, stream.n <= len(X)
        for i in range(stream.n * same):
            same &= self.seen[i, dim] == y[i]
            for j in range(dim):
                same &= self.seen[i, j] == X[i, j]
        if not (same and stream.n == len(X)):
            self.doubtful, region.unsettled, self.queries.fitted = False, 0, -1
        if not same:
            stream.reset()
            region.reset()
        if len(X) > len(self.seen):
            self.wanted = len(X)
            interpret(self, "grow")
        for i in range(stream.n, len(X)):
            self.seen[i, dim] = y[i]
            for j in range(dim):
                self.seen[i, j] = X[i, j]
            stream.update(row(X, i), y[i])
        self.queries.confidence = radius
        region.fit(radius, 0.0)
        self.doubtful, region.unsettled = self.doubtful or region.unsettled > 0, 0

    @method
    def least(self, X: Matrix, y: Vector, out: Vector) -> tuple[float, int]:
        self.follow(X, y, 1.0)
        separated = self.queries.estimate(out)
        status = UNSETTLED if self.doubtful else SEPARATED if separated else CONVERGED
        return self.region.floor + self.region.stream.offset, status

    @method
    def furthest(self, X: Matrix, y: Vector, radius: float, x: Vector, out: Vector) -> tuple[float, int]:
        if not 0 < radius < LARGEST_ENTRY:
            raise ValueError("radius must be positive, and below 1e100")
        self.follow(X, y, radius)
        value = self.queries.maximize(x, out)
        unsettled, self.region.unsettled = self.doubtful or self.region.unsettled > 0, 0
        return value, UNSETTLED if unsettled else UNBOUNDED if value == math.inf else CONVERGED
