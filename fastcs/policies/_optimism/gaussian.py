"""Optimism over a Gaussian set, where the ellipsoid gives each arm's value outright unless the ball cuts it."""

import math
from collections.abc import Callable

from fastcs._loss.gaussian import GaussianStream
from fastcs._math.linalg import dot, fill, gather, poll_arms
from fastcs._math.tolerances import LARGEST_ENTRY, LAST_DIGITS, ROUNDING, TOLERANCE
from fastcs._numba import Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, minimum, splat, sqrt, store, zeros
from fastcs._sets.cut import outer_radius
from fastcs._sets.gaussian import GaussianRegion, spans
from fastcs._sets.region import Region
from fastcs.components.agent import best, first_copy
from fastcs.policies._optimism.agents import SetAgent, steer
from fastcs.policies._optimism.sphere import GaussianSphereSearch


class GaussianOptimist(SetAgent):
    exact: bool
    tol: float
    ellipsoid: GaussianRegion
    arm: Vector
    solved: Vector  # per arm
    multiplier: float  # of the last surrogate that bounded this round's arms, or 0

    def __init__(
        self, moments: GaussianStream, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(moments, 1, new_region, radius_scale)
        self.make_region()
        assert isinstance(self.region, GaussianRegion)
        self.exact, self.tol, self.ellipsoid = exact, tol, self.region
        self.arm = zeros(moments.dim)

    def make_room(self) -> None:
        super().make_room()
        self.solved = zeros(len(self.scores))

    def make_sphere(self) -> None:
        self.sphere, self.has_sphere = GaussianSphereSearch(self.ellipsoid), True

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.fit(TOLERANCE)
        steer(self, out, self.exact)

    @method
    def select(self) -> int:
        self.fit(TOLERANCE)
        region, high, count, dim, ball = self.ellipsoid, self.scores, self.count, self.dim, self.stream.ball
        regular = region.rank == dim and region.radius < math.inf
        work = 0
        for s in range(0, count, WIDTH):
            work = poll_arms(work, dim)
            (centre, width), plain = spans(region.top, region.lanes, self.columns, s), splat(0.0)
            for i in range(dim):
                plain += load(self.columns, i, s) * load(self.columns, i, s)
            bound = centre + region.radius * width if regular else splat(math.inf)
            store(high, s, minimum(ball * sqrt(plain), bound) if self.exact and ball < math.inf else bound)
        leader, value = best(high, count, -1)
        if regular and (ball == math.inf or not self.exact):
            return leader
        if ball == math.inf and region.radius == math.inf:  # every arm is unbounded: prefer one that no row spans
            region.radius = region.inset = LARGEST_ENTRY
        fill(self.solved, 0.0)
        self.multiplier, visits = 0.0, 0
        while not self.solved[leader]:
            work = poll(work + count + 4 * dim * dim)
            gather(self.arm, self.columns, dim, leader)
            exact = region.uncut_support(self.arm, region.reached)
            if math.isnan(exact):
                visits += 1
                if self.narrow(leader, visits <= count):
                    break
            else:
                high[leader], self.solved[leader] = exact, 1.0
                if exact >= value - ROUNDING * abs(value) or exact == math.inf:
                    break
            leader, value = best(high, count, -1)
        self.unsettled += region.unsettled
        region.unsettled = 0
        return first_copy(self.columns, dim, leader)

    @method
    def narrow(self, leader: int, hasty: bool) -> bool:
        """Narrow the bracket of `arm`, which the ball cuts, and return whether it wins. Each step bounds all arms.

        A `hasty` search ends as soon as the arm loses the lead.
        """
        region, high = self.ellipsoid, self.scores
        region.use_cut()
        cut = region.cut
        # The search's tolerance is a share of the value's distance from the estimate, and ours is absolute.
        tol = max(self.tol / max(1e3, high[leader] - dot(self.arm, region.estimate)), LAST_DIGITS)
        ended = cut.begin(self.arm, region.radius, tol, self.multiplier)
        while True:
            if not ended:
                ended = cut.narrow(region.radius, tol)
                for s in range(0, self.count * (cut.multiplier != self.multiplier), WIDTH):
                    self.work = poll_arms(self.work, self.dim)
                    centre, width = spans(cut.surrogate, region.lanes, self.columns, s)
                    store(high, s, minimum(centre + outer_radius(cut, region.radius) * width, load(high, s)))
                self.multiplier = cut.multiplier
            high[leader], self.solved[leader] = min(high[leader], cut.high), ended
            rival = best(high, self.count, leader)[1]
            if rival - cut.low <= cut.wanted < math.inf:
                return True
            if ended or (hasty and high[leader] < rival):
                self.unsettled += ended and not cut.high - cut.low <= cut.wanted
                return False
