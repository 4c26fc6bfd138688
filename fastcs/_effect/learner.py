"""The parts put together: rows are linearised, fitted and weighed, and each interval comes from two constraints."""

import math

from fastcs._effect.ellipsoid import Ellipsoid, extent, include, mean_square, prepare
from fastcs._effect.slabs import Slabs, boundary, cut, noise, weigh
from fastcs._effect.working import Working
from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import row, zeros
from fastcs.components.learner import Learner
from fastcs.components.observation import Observation

_ELLIPSOID_SHARE = 0.1  # of delta; the slabs split the rest


class EffectLearner(Learner):
    working: Working
    ellipsoid: Ellipsoid
    slabs: Slabs
    ellipsoid_cost: float  # what each share of delta adds to log(1/delta)
    slab_cost: float
    scaled: Vector  # scratch

    def __init__(
        self, dim: int, outcomes: tuple[float, float, bool], working: Working, ellipsoid: Ellipsoid, slabs: Slabs
    ) -> None:
        super().__init__(dim, outcomes)
        self.working, self.ellipsoid, self.slabs, self.scaled = working, ellipsoid, slabs, zeros(dim + 1)
        self.ellipsoid_cost = -math.log(_ELLIPSOID_SHARE)
        self.slab_cost = math.log(len(slabs.c) / (1 - _ELLIPSOID_SHARE))
        self.effort *= len(slabs.c)

    @method
    def observe(self, seen: Observation) -> None:
        self.take(seen, 1.0, 0.0)

    @method
    def take(self, seen: Observation, weight: float, offset: float) -> None:
        """Observe the mean of `weight` outcomes whose predictor is x.theta + offset. A weight of 0 drops the row."""
        if weight == 0:
            return
        prepare(self.ellipsoid)
        precision, response = self.working.linearise(seen, weight, offset, mean_square(self.ellipsoid))
        if precision > 0:
            root, x = math.sqrt(precision), self.scaled
            for j in range(self.dim):
                x[j] = root * seen.x[j]
            square, kept = include(self.ellipsoid, x, root * response)
            weigh(self.slabs, self.ellipsoid, x, root * response, square, kept)
        self.n += 1

    @method
    def intervals(self, confidence: float, low: Vector, high: Vector) -> None:
        """The bounds of every direction, which hold together at confidence = log(1/delta)."""
        slabs = self.slabs
        radius, variance = extent(self.ellipsoid, confidence + self.ellipsoid_cost)
        for i in range(len(low)):
            bound = boundary(slabs, i, confidence + self.slab_cost)
            if not self.ellipsoid.known:
                bound *= noise(slabs, i, variance)
            low[i], high[i] = cut(slabs, i, bound, radius)

    @method
    def track(self, X: Matrix, y: Vector, done: int, every: int, confidence: float, low: Matrix, high: Matrix) -> None:
        """Take in checked rows that follow `done` others, and fill in the bounds after each `every` of them all."""
        look, waited = done // every, done % every
        for t in range(len(X)):
            self.update(row(X, t), y[t])
            waited += 1
            if waited == every:
                self.intervals(confidence, row(low, look), row(high, look))
                look, waited = look + 1, 0
