"""The port behind `kernels.Workspace`."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Vector, interpret, method
from fastcs._numba.lanes import row
from fastcs._ports.faults import batch_fault
from fastcs._ports.queries import Queries
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import Rule
from fastcs.sequence import ConfidenceSequence

CONVERGED, SEPARATED, UNBOUNDED, UNSETTLED = range(4)


class _Height(Threshold):
    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = -math.inf, confidence


@dataclass(frozen=True)
class _GivenRadius(Rule):
    """The set's radius is whatever confidence it is fitted at."""

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        return _Height()


class TablePort(Queries):
    """A sequence that follows whichever table it is shown. A table that extends the last one is not fitted afresh."""

    seen: Matrix  # the stream's rows, each with its outcome
    wanted: int
    doubtful: bool  # the fit of these rows did not converge
    renewing: bool  # an exception may have left parts of two sequences attached

    def __init__(self, family: Family, dim: int, norm_bound: float | None) -> None:
        self.attach(ConfidenceSequence(family, dim=dim, norm_bound=norm_bound, rule=_GivenRadius()))
        self.mutex, self.seen = self.cs._lock, np.zeros((0, self.cs.dim + 1))

    def renew(self) -> None:
        self.attach(ConfidenceSequence(**self.cs._settings()))

    def grow(self) -> None:
        self.seen = np.pad(self.seen, [(0, max(self.wanted - len(self.seen), len(self.seen))), (0, 0)])

    @method
    def follow(self, X: Matrix, y: Vector, radius: float) -> int:
        """Fit a table, or return its first `fault`."""
        fault = batch_fault(self.stream, X, y)
        if fault:
            return fault
        dim, same = self.stream.dim, self.stream.n <= len(X) and not self.renewing
        for i in range(self.stream.n * same):
            same &= self.seen[i, dim] == y[i]
            for j in range(dim):
                same &= self.seen[i, j] == X[i, j]
        self.doubtful &= same and self.stream.n == len(X)
        if not same:
            self.renewing = True
            interpret(self, "renew")
            self.renewing = False
        if len(X) > len(self.seen):
            self.wanted = len(X)
            interpret(self, "grow")
        for i in range(self.stream.n, len(X)):
            self.seen[i, dim] = y[i]
            for j in range(dim):
                self.seen[i, j] = X[i, j]
            self.stream.update(row(X, i), y[i])
        self.fit(radius, 0.0)
        self.doubtful |= self.region.unsettled > 0
        self.region.unsettled = 0
        return 0

    @method
    def least(self, X: Matrix, y: Vector, out: Vector) -> tuple[float, int]:
        fault = self.follow(X, y, 1.0)
        if fault:
            return math.nan, fault
        self.copy_estimate(1.0, out)
        status = UNSETTLED if self.doubtful else SEPARATED if self.region.separated else CONVERGED
        return self.region.floor + self.stream.offset, status

    @method
    def furthest(self, X: Matrix, y: Vector, radius: float, x: Vector, out: Vector) -> tuple[float, int]:
        self.check_point(x)
        if not 0 < radius < LARGEST_ENTRY:
            raise ValueError("radius must be positive, and below 1e100")
        fault = self.follow(X, y, radius)
        if fault:
            return math.nan, fault
        value = self.reach(radius, x, out)
        unsettled, self.region.unsettled = self.doubtful or self.region.unsettled > 0, 0
        return value, UNSETTLED if unsettled else UNBOUNDED if value == math.inf else CONVERGED
