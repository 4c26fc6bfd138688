"""Optimism over a likelihood set with one linear predictor: bracket every arm's value until one arm clears the rest."""

import math
from collections.abc import Callable

from fastcs._loss.history import LikelihoodStream
from fastcs._math.linalg import gather, in_ball
from fastcs._math.tolerances import LARGEST_ENTRY, TOLERANCE
from fastcs._numba import Matrix, Vector, inline, method
from fastcs._numba.lanes import zeros
from fastcs._sets.region import Region
from fastcs._solvers.solver import confined, radius, width
from fastcs.components.agent import best
from fastcs.components.observation import Observation
from fastcs.components.threshold import level, widened
from fastcs.policies._optimism.agents import RunningLoss, SetAgent, observe_watched, steer, watched_loss
from fastcs.policies._optimism.climber import Climber
from fastcs.policies._optimism.elimination import Elimination
from fastcs.policies._optimism.refits import Refits
from fastcs.policies._optimism.sphere import Ascent


class LikelihoodOptimist(SetAgent):
    """Plays an arm whose optimistic value is within `tol` of the best, or if not `exact`, by the outer ellipsoid."""

    refits: Refits
    elimination: Elimination
    current: bool  # whether `radius` has already done the next selection's catching up
    running: RunningLoss  # the loss of `truth`
    known_floor: float  # a lower bound on the least loss; an old one serves, because losses are not negative
    known_ridge: float  # and on the ridge fit's
    converted: Matrix
    arm: Vector
    direction: Vector

    def __init__(
        self, stream: LikelihoodStream, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(stream, 1, new_region, radius_scale)
        self.refits, self.running = Refits(stream, radius_scale, exact), RunningLoss(stream)
        self.elimination, (self.arm, self.direction) = Elimination(self.refits, tol), zeros(2, stream.dim)

    def make_room(self) -> None:
        super().make_room()
        self.converted = zeros(self.dim, len(self.scores))

    def make_sphere(self) -> None:
        refits = self.refits
        self.sphere, self.has_sphere = Ascent(refits.screen, Climber(refits) if refits.exact else None), True

    def watch(self) -> None:
        self.running.start(self)

    @method
    def observe(self, seen: Observation) -> None:
        observe_watched(self, self.running, seen)

    @method
    def select(self) -> int:
        _catch_up(self)
        refits, screen, coordinates = self.refits, self.refits.screen, self.refits.set.likelihood.coordinates
        choice = -1 if coordinates.complete and confined(refits.set.solver) else self.unbounded()
        if choice < 0:
            arms = self.converted if coordinates.whitened else self.columns
            if coordinates.whitened:
                coordinates.transform(arms, self.columns, 0, self.count)
            if not refits.exact and screen.radius == math.inf:  # every index is infinite: play the least known arm
                screen.radius = LARGEST_ENTRY
            screen.upper(self.scores, arms, self.count, refits.exact)
            choice = best(self.scores, self.count, -1)[0]
            if refits.exact:
                refits.torn = True
                choice = self.elimination.choose(arms, self.scores, self.count, choice)
        _finish(self)
        return choice

    @method
    def unbounded(self) -> int:
        """The first arm that no row spans, or else the first that separated data leave unbounded, or -1."""
        level_set = self.refits.set
        for separated in range(2):
            for i in range(self.count):
                gather(self.arm, self.columns, self.dim, i)
                if not level_set.likelihood.coordinates.direction(self.direction, self.arm):
                    return i
                if separated and self.refits.exact and level_set.unbounded(self.direction):
                    return i
            if confined(level_set.solver):
                break
        return -1

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        _catch_up(self)
        self.refits.torn = True
        steer(self, out, self.refits.exact)
        _finish(self)

    @method
    def covers(self) -> bool:
        stream = self.stream
        stream.threshold.settle(stream.n, stream.confidence)
        loss, scale = watched_loss(self, self.running), self.radius_scale
        margin = widened(stream.threshold, scale)
        inside = in_ball(self.truth, stream.ball)  # and then its loss bounds the floor from above
        if inside and loss > level(stream.threshold, scale, self.known_floor, loss, self.known_ridge, margin):
            self.fit(TOLERANCE)
            self.known_floor = self.region.floor - 1e-3  # far more than the fit's gap
            return loss <= self.region.level
        return inside

    @method
    def radius(self) -> float:
        """To 0.1%, or for the outer ellipsoid, as well as the screen knows it. A selection must come next."""
        _catch_up(self)
        self.current, solver, threshold = True, self.refits.set.solver, self.stream.threshold
        if threshold.absolute == -math.inf and threshold.ridge == 0:
            return self.radius_scale * threshold.relative
        if self.refits.exact and width(solver.floor) > 2e-3 * radius(solver):
            self.fit(1e-2)
            return self.region.level - self.region.floor
        return radius(solver) + self.refits.exact * width(solver.floor) / 2


@inline
def _catch_up(agent: LikelihoodOptimist) -> None:
    current, agent.current = agent.current, False
    if current and agent.refits.seen == agent.stream.n:
        agent.refits.set.likelihood.coordinates.update()  # its copy of the rows is not saved
    else:
        agent.refits.catch_up()


@inline
def _finish(agent: LikelihoodOptimist) -> None:
    """Take over what a selection has learnt."""
    refits = agent.refits
    agent.unsettled, refits.unsettled, refits.torn = agent.unsettled + refits.unsettled, 0, False
    agent.known_floor = max(agent.known_floor, refits.set.solver.floor.low)
    if refits.set.ridged:
        agent.known_ridge = refits.set.ridge.floor.low
