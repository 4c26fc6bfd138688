"""The parts put together: rows are linearised, fitted and weighed, and each interval comes from two constraints."""

import math

from fastcs._effect.ellipsoid import Ellipsoid, extent, include, mean_square, prepare
from fastcs._effect.slabs import Slabs, boundary, cut, noise, weigh
from fastcs._effect.working import Working
from fastcs._numba import Matrix, Schema, Vector, method
from fastcs._numba.lanes import row, zeros
from fastcs.components.learner import Learner, take
from fastcs.components.observation import Observation
from fastcs.components.options import options_of

_ELLIPSOID_SHARE = 0.1  # of delta; the slabs split the rest


class EffectLearner(Learner):
    options = "weights", "offset"
    confidence: float  # log(1/delta)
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

    def schema(self) -> Schema:
        return super().schema() | {"linear/": self.working, "ellipsoid/": self.ellipsoid, "slabs/": self.slabs}

    @method
    def observe(self, seen: Observation) -> None:
        prepare(self.ellipsoid)
        precision, response = self.working.linearise(seen, mean_square(self.ellipsoid))
        if precision > 0:
            root, x = math.sqrt(precision), self.scaled
            for j in range(self.dim):
                x[j] = root * seen.x[j]
            square, kept = include(self.ellipsoid, x, root * response)
            weigh(self.slabs, self.ellipsoid, x, root * response, square, kept)
        self.n += 1

    @method
    def interval(self, confidence: float, i: int) -> tuple[float, float]:
        """The bounds of one direction. Those of all hold together at confidence = log(1/delta)."""
        radius, variance = extent(self.ellipsoid, confidence + self.ellipsoid_cost)
        bound = boundary(self.slabs, i, confidence + self.slab_cost)
        return cut(self.slabs, i, bound if self.ellipsoid.known else bound * noise(self.slabs, i, variance), radius)

    @method
    def track(self, X: Matrix, y: Vector, options: Matrix, done: int, every: int, low: Matrix, high: Matrix) -> None:
        """Take in checked rows that follow `done` others, and fill in the bounds after each `every` of them all."""
        look, waited = done // every, done % every
        for t in range(len(X)):
            take(self, row(X, t), y[t], options_of(options, t))
            waited += 1
            if waited == every:
                for i in range(low.shape[1]):
                    low[look, i], high[look, i] = self.interval(self.confidence, i)
                look, waited = look + 1, 0
