"""Optimism over a Gaussian set, where the ellipsoid gives each arm's value outright unless the ball cuts it."""

import math
from collections.abc import Callable

from fastcs._numba import Vector, method
from fastcs._numba.lanes import WIDTH, load, minimum, splat, sqrt, store, zeros
from fastcs.engine.agents import SetAgent, best, gather, steer
from fastcs.engine.ascent import GaussianCompass
from fastcs.engine.gaussian import GaussianRegion, Moments, spans
from fastcs.engine.interfaces import Region
from fastcs.engine.linalg import fill


class GaussianOptimist(SetAgent):
    exact: bool
    tol: float
    ellipsoid: GaussianRegion
    arm: Vector
    solved: Vector  # per arm

    def __init__(
        self, moments: Moments, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(moments, 1, new_region, radius_scale)
        self.make_region()
        assert isinstance(self.region, GaussianRegion)
        self.exact, self.tol, self.ellipsoid = exact, tol, self.region
        self.arm = zeros(moments.dim)

    def make_room(self) -> None:
        super().make_room()
        self.solved = zeros(len(self.scores))

    def make_compass(self) -> None:
        self.compass, self.has_compass = GaussianCompass(self.ellipsoid), True

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.fit()
        steer(self, out, self.exact)

    @method
    def select(self) -> int:
        self.fit()
        region, high, count, dim, ball = self.ellipsoid, self.scores, self.count, self.dim, self.stream.ball
        regular = region.rank == dim and region.radius < math.inf
        for s in range(0, count, WIDTH):
            (centre, width), plain = spans(region, self.columns, s), splat(0.0)
            for i in range(dim):
                plain += load(self.columns, i, s) * load(self.columns, i, s)
            bound = centre + region.radius * width if regular else splat(math.inf)
            store(high, s, minimum(ball * sqrt(plain), bound) if self.exact and ball < math.inf else bound)
        leader, value = best(high, count, -1)
        if regular and (ball == math.inf or not self.exact):
            return leader
        if ball == math.inf and region.radius == math.inf:  # every arm is unbounded: prefer one that no row spans
            region.radius = 1e100
        fill(self.solved, 0.0)
        while not self.solved[leader]:
            gather(self.arm, self.columns, dim, leader)
            high[leader], self.solved[leader] = region.support(self.arm, 1e-3 * self.tol, region.reached), 1.0
            if high[leader] >= value - 1e-13 * abs(value) or high[leader] == math.inf:
                break
            leader, value = best(high, count, -1)
        self.unsettled += region.unsettled
        region.unsettled = 0
        return leader
