"""Optimism over a multinomial set: a certified outer ellipsoid, and a bound on each arm's mean reward over it."""

import math
from collections.abc import Callable, Sequence

from fastcs._loss.history import LikelihoodStream
from fastcs._math.elementary import exp
from fastcs._math.linalg import gather, in_ball
from fastcs._math.tolerances import FIT_GAP, LARGEST_ENTRY, SUM_ROUNDING, TOLERANCE
from fastcs._numba import Matrix, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, Lanes, largest, load, maximum, splat, sqrt, store, zeros
from fastcs._sets.level_set import LevelSet
from fastcs._sets.region import Region
from fastcs._sets.screen import Screen
from fastcs._solvers.solver import confined, radius
from fastcs.components.agent import best
from fastcs.components.observation import Observation
from fastcs.policies._optimism.agents import RunningLoss, SetAgent, observe_watched
from fastcs.policies._parts.fits import Schedule, mark, minimise, unmark
from fastcs.policies._parts.softmax import Softmax, covary, entry, first_order, mean_reward


class SoftmaxScreen(Screen):
    """With several logits, self-concordance is in terms of the range of their changes, class 0 included."""

    softmax: Softmax
    height: float  # the set's radius, as `enclose_afresh` found it

    def __init__(self, level_set: LevelSet, softmax: Softmax) -> None:
        super().__init__(level_set)
        self.softmax = softmax

    @method
    def largest_leverage(self, rows: Matrix, count: int) -> float:
        C, longest = self.softmax.covariance, splat(0.0)
        for s in range(0, count, WIDTH):
            covary(self.softmax, self.inverse, rows, s)
            for k in range(len(C)):
                for j in range(k):
                    longest = maximum(longest, load(C, k, k, 0) + load(C, j, j, 0) - 2.0 * load(C, k, j, 0))
        return largest(longest)


@kernel
def enclose_afresh(level_set: LevelSet, screen: SoftmaxScreen, radius_scale: float) -> bool:
    """Refit to all the rows, and find the outer ellipsoid. Returns whether the fits converged."""
    solver = level_set.solver
    level_set.settle(level_set.stream.confidence)
    settled = minimise(solver, 100 * FIT_GAP, confined(solver))
    if level_set.ridged:
        settled &= minimise(level_set.ridge, 100 * FIT_GAP, False)
    level_set.bracket(radius_scale)
    screen.height = radius(solver)
    screen.anchor(False)
    screen.floor()
    screen.enclose()
    return settled


class SoftmaxOptimist(SetAgent):
    """Plays from the set as it was at the last refit."""

    set: LevelSet
    screen: SoftmaxScreen
    softmax: Softmax
    schedule: Schedule
    running: RunningLoss  # the loss of `truth`
    holds: bool  # whether the set of the last refit holds `truth`
    height: float  # its radius
    arm: Vector  # in parameter space
    other: Vector
    converted: Matrix

    def __init__(
        self, stream: LikelihoodStream, new_region: Callable[[], Region], radius_scale: float, rewards: Sequence[float]
    ) -> None:
        super().__init__(stream, stream.link.logits, new_region, radius_scale)
        self.running = RunningLoss(stream)
        self.set, self.softmax = LevelSet(stream, False), Softmax(stream.dim, rewards)
        self.screen, self.schedule = SoftmaxScreen(self.set, self.softmax), Schedule(stream.dim, stream.ball)
        self.arm, self.other = zeros(2, stream.dim * stream.link.logits)

    def make_room(self) -> None:
        super().make_room()
        self.converted = zeros(self.dim, len(self.scores))

    def watch(self) -> None:
        self.running.start(self)
        if self.stream.n:
            self.fit(TOLERANCE)
        self.holds = not self.stream.n or self.running.value <= self.region.level

    @method
    def refit(self) -> None:
        solver, screen = self.set.solver, self.screen
        unmark(self.schedule)
        settled = enclose_afresh(self.set, screen, self.radius_scale)
        self.height, self.holds = screen.height, self.running.value <= solver.level.high
        self.unsettled += not settled and screen.radius < math.inf  # an infinite index rests on no fit
        mark(self.schedule, self.stream.n)

    @method
    def observe(self, seen: Observation) -> None:
        _catch_up(self)
        observe_watched(self, self.running, seen)
        if self.schedule.due(seen.x):
            self.refit()

    @method
    def select(self) -> int:
        _catch_up(self)
        screen, softmax, coordinates, arms = self.screen, self.softmax, self.set.likelihood.coordinates, self.columns
        for i in range(0 if coordinates.complete else self.count):
            gather(self.arm, arms, self.dim, i)
            if not coordinates.direction(self.other, self.arm):
                return i
        if coordinates.whitened:
            coordinates.transform(self.converted, arms, 0, self.count)
            arms = self.converted
        for s in range(0, self.count, WIDTH):
            covary(softmax, screen.inverse, arms, s)
            index = splat(0.0)
            if screen.radius < LARGEST_ENTRY:
                index = ceiling(softmax, mean_reward(softmax, screen.centre, arms, s), screen.radius)
            else:  # no arm is bounded yet: play the least known
                for k in range(len(softmax.covariance)):
                    index += load(softmax.covariance, k, k, 0)
            store(self.scores, s, index)
        return best(self.scores, self.count, -1)[0]

    @method
    def covers(self) -> bool:
        _catch_up(self)
        return self.holds and in_ball(self.truth, self.stream.ball)

    @method
    def radius(self) -> float:
        _catch_up(self)
        return self.height


@inline
def _catch_up(agent: SoftmaxOptimist) -> None:
    """Refit at the start, after a refit that raised, and after rows that went straight to the sequence."""
    if agent.schedule.seen != agent.stream.n:
        agent.refit()


@inline
def ceiling(softmax: Softmax, mean: Lanes, r: float) -> Lanes:
    """A bound on the mean reward over the ellipsoid, after `covary` and `mean_reward`. docs/policies.md has the proof.

    With p the chances, no logit strays further than u_k from the p-weighted mean of the changes. For any set A of
    classes let w_k = p_k (e^u_k - 1 - u_k). The mean then rises by at most the largest, over A, of

        (first-order term + sum_A w_k (rho_k - mean)) / (1 + sum_A w_k).
    """
    C, p, pulled = softmax.covariance, softmax.chances, softmax.pulled
    rise = gain = r * first_order(softmax, mean)
    shared, mass = splat(0.0), splat(1.0)
    for k in range(len(C)):
        sums = splat(0.0)
        for j in range(1, len(C)):
            sums += entry(C, k, j) * load(p, j, 0)
        store(pulled, k, 0, sums)
        shared += sums * load(p, k, 0)
    for place in range(len(C) - 1):  # the best A holds the best classes, and the worst class never gains
        k = softmax.order[place]
        square = load(C, k, k, 0) + shared
        u = r * sqrt(maximum(square - 2.0 * load(pulled, k, 0), 0.0) + SUM_ROUNDING * square)
        weight = maximum(load(softmax.share, 0) * exp(load(softmax.logits, k, 0) + u) - load(p, k, 0) * (1.0 + u), 0.0)
        gain += weight * (softmax.rewards[k] - mean)
        mass += weight
        rise = maximum(rise, gain / mass)
    return mean + rise
