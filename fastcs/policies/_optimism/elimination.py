"""The arms that the screen cannot separate: refine their brackets until one clears the rest."""

import math

import numpy as np

from fastcs._math.envelope import highest
from fastcs._math.linalg import copy, dot, dots, gather, poll_arms
from fastcs._math.tolerances import TINY, TOLERANCE
from fastcs._numba import Indices, Matrix, State, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, largest, load, maximum, row, store, zeros
from fastcs._solvers.certificate import ceilings
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.problem import COARSE, SLOPE, corner
from fastcs._solvers.solver import CONVERGED, LIMITED, UNSETTLED, Solver, radius, start_at, width
from fastcs.components.agent import best, first_copy
from fastcs.policies._optimism.refits import Refits

_GROUP = 256  # arms at a time, since each solve ends in a pass over them
_UNSTARTED = -1  # the source of an arm that has no starting point


class Elimination(State):
    """Arms are compared in groups. Place 0 of each holds the screen's leader, and then the winner so far."""

    refits: Refits
    likelihood: Likelihood
    solver: Solver
    slack: float  # the part of the tolerance that is for the brackets,
    leeway: float  # and the part for arms dropped as near copies of others
    refined: bool  # whether this round has needed the solver,
    pressure: float  # and the recent share of rounds that did
    beaten: float  # the highest upper bound among the losers of earlier groups
    entered: int
    places: Indices  # each arm of the group: its place among those offered,
    arms: Matrix  # the arm itself, as a column,
    lows: Vector  # its bracket,
    highs: Vector
    starts: Matrix  # where its next solve starts,
    sources: Indices
    multipliers: Vector
    guesses: Vector  # its likely value; one likely to lose is first put to the cutting planes
    debts: Vector  # and the leeway spent on arms dropped in its favour
    x: Vector
    other: Vector
    bounds: Vector
    work: int

    def __init__(self, refits: Refits, tol: float) -> None:
        self.refits, self.likelihood, self.solver = refits, refits.set.likelihood, refits.set.solver
        self.leeway, dim = max(tol / 10, min(tol, TOLERANCE) / 2), self.likelihood.size
        self.slack, (self.places, self.sources) = tol - self.leeway, np.zeros((2, _GROUP), np.int64)
        self.lows, self.highs, self.multipliers, self.guesses, self.debts = zeros(5, _GROUP)
        self.arms, self.starts = zeros(dim, _GROUP + WIDTH), zeros(_GROUP, dim)
        (self.x, self.other), self.bounds = zeros(2, dim), zeros(WIDTH)

    @method
    def choose(self, arms: Matrix, high: Vector, count: int, leader: int) -> int:
        """The arm to play, given an upper bound for each and the one for which that is highest."""
        solver, self.refined = self.solver, False
        gather(self.x, arms, len(arms), leader)
        low, threat = dot(self.x, solver.inner), best(high, count, leader)[1]
        if low < threat or solver.floor.high > solver.level.low:  # else the inner point is in the set, and decides
            low = self.refits.screen.lower(self.x)
        if not low + self.slack >= threat:
            leader = first_copy(arms, len(arms), self.resolve(arms, high, count, leader, low))
        self.pressure += 0.02 * (self.refined - self.pressure)
        if self.pressure < 0.5:
            self.refits.certificates.clear()
        return leader

    @method
    def resolve(self, arms: Matrix, high: Vector, count: int, leader: int, low: float) -> int:
        solver, following = self.solver, 0
        if width(solver.floor) > 0.2 * radius(solver):
            self.refits.tighten(0.02 * radius(solver))
        self.beaten, winner, debt = -math.inf, leader, 0.0
        while following < count:
            self.entered = 0
            self.enter(arms, winner, high[winner])
            self.lows[0], self.debts[0] = max(self.lows[0], low), debt
            while following < count and self.entered < _GROUP:
                if high[following] > self.lows[0] and following != leader:
                    self.enter(arms, following, high[following])
                following += 1
            i = self.race()
            winner, low, debt = self.places[i], self.lows[i], self.debts[i]
            high[winner], self.beaten = self.highs[i], max(self.beaten, best(self.highs, self.entered, i)[1])
        return winner

    @method
    def enter(self, arms: Matrix, place: int, high: float) -> None:
        i, low = self.entered, 0.0
        for j in range(len(arms)):
            self.arms[j, i] = arms[j, place]
            low += arms[j, place] * self.solver.inner[j]
        self.places[i], self.lows[i], self.highs[i], self.entered = place, low, high, i + 1
        self.sources[i], self.guesses[i], self.debts[i] = _UNSTARTED, math.inf, 0.0

    @method
    def race(self) -> int:
        """Refine the wider bracket of the leader and its closest rival, until the leader is certain."""
        count, low, high, recalled = self.entered, self.lows, self.highs, False
        for _ in range(100 * count):
            self.work = poll(self.work + 4 * count + len(self.arms) ** 2)
            leader = best(high, count, -1)[0]
            rival, threat = best(high, count, leader)
            scale = max(1.0, abs(low[leader]) / 100)
            slack, leeway = scale * self.slack, scale * self.leeway
            if low[leader] + slack >= max(threat, self.beaten):
                return leader
            if low[leader] + slack >= threat:  # only the earlier losers are left, and the last winner did clear them
                if low[0] + slack >= high[leader]:
                    return 0
                self.refine(leader, slack, low[0] + slack, self.beaten - slack)
            elif self.dominates(leader, rival, leeway) or self.dominates(rival, leader, leeway):
                continue
            elif not recalled:
                recalled = True
                self.recall()
            elif high[leader] - low[leader] >= high[rival] - low[rival]:
                self.refine(leader, slack, best(low, count, leader)[1], threat - slack)
            else:
                self.refine(rival, slack, best(low, count, rival)[1] + slack, high[leader])
        self.refits.unsettled += 1
        return leader

    @method
    def dominates(self, i: int, j: int, leeway: float) -> bool:
        """Drop arm j if it cannot beat arm i by much anywhere in the set. That settles arms too alike to bracket."""
        screen, difference, debts = self.refits.screen, self.other, self.debts
        if self.lows[j] > self.lows[i] + 0.01 or (j == 0 and self.beaten > -math.inf):
            return False
        for k in range(len(self.arms)):
            difference[k] = self.arms[k, j] - self.arms[k, i]
        excess = screen.outer(difference) if dot(difference, difference) > 0 else 0.0
        if self.likelihood.ball < math.inf and excess > 0 and screen.extent > 1:
            corner(self.likelihood, self.x, difference)
            excess = min(excess, dot(self.x, difference))
        if not excess + debts[j] <= leeway:
            return False
        debts[i], self.highs[j] = max(debts[i], debts[j] + excess), -math.inf
        return True

    @method
    def recall(self) -> None:
        """Lower the bounds without solving. Then solve the likeliest winner, whose value the others must reach."""
        cache, x, high, guesses = self.refits.certificates, self.x, self.highs, self.guesses
        if 1.2 < self.refits.screen.extent < math.inf:
            self.refits.minorant.tighten(high, self.arms, self.entered)
        bar = best(self.lows, self.entered, -1)[1]
        favourite, hope = -1, bar
        for i in range(self.entered * (cache.directions.filled > 0)):
            if high[i] > bar:
                self.work = poll_arms(self.work, len(self.arms))
                gather(x, self.arms, len(self.arms), i)
                slot = cache.nearest(x)
                if cache.cosine > 0.7:
                    high[i] = min(high[i], cache.bound(x, slot))
                    self.sources[i], self.multipliers[i], guesses[i] = COARSE, cache.multipliers[slot], cache.estimate
                    cache.start(row(self.starts, i), slot)
                elif self.likelihood.round():
                    corner(self.likelihood, self.other, x)
                    if highest(cache.planes.envelope, self.other)[1] > self.solver.level.high:
                        guesses[i] = -math.inf
                if min(guesses[i], high[i]) > hope:
                    favourite, hope = i, min(guesses[i], high[i])
        threat = best(high, self.entered, favourite)[1]
        if favourite >= 0 and self.lows[favourite] + self.slack < threat:
            self.refine(favourite, self.slack, bar, threat - self.slack)

    @method
    def refine(self, i: int, slack: float, below: float, above: float) -> None:
        """Narrow an arm's bracket by a good part, or until it lies under `below` or over `above`."""
        refits, solver, value, x, low, high = self.refits, self.solver, self.solver.value, self.x, self.lows, self.highs
        gather(x, self.arms, len(self.arms), i)
        gap, reach = min(high[i] - low[i], 1 / TINY), min(high[i] - dot(x, solver.inner), 1 / TINY)
        needed = 0.05 * radius(solver) * min(gap / reach, 1.0)
        if width(solver.level) > needed:
            refits.tighten(needed / 4)
        below = below if below < high[i] else -math.inf  # or the solve would end before it had made progress
        self.refined = True
        solver.begin(x, low[i], high[i])
        if self.sources[i] == _UNSTARTED:
            refits.screen.aim(x)
        else:
            start_at(solver, row(self.starts, i), self.sources[i], self.multipliers[i])
            if self.sources[i] == SLOPE:
                refits.screen.lend()
        if self.guesses[i] < below and self.likelihood.round() and not self.likelihood.central(solver.model.point):
            bound = refits.certificates.planes.bound(x, below, solver.level.high, self.likelihood.ball)
            self.guesses[i] = math.inf
            if bound < below:
                high[i] = bound
                return
        status = solver.maximise(x, 0.0, max(0.7 * gap, slack), below, above) if width(value) > 0 else CONVERGED
        refits.unsettled += status == UNSETTLED
        # A bracket that can be narrowed no further counts by its lower end, so that the race ends.
        ended = status == UNSETTLED or (status == LIMITED and width(solver.level) <= 16 * solver.model.rounding)
        top, low[i] = value.low if ended else value.high, value.low
        if top < high[i] - slack / 10 or high[i] > value.low + slack:  # else keep the screen's order of ties
            high[i] = top
        _follow(self, i)
        certified = solver.certificate.valid and status != UNSETTLED
        self.share(slack, certified)
        if self.pressure > 0.7 and certified and top > value.low:
            refits.certificates.keep(x)

    @method
    def share(self, slack: float, certified: bool) -> None:
        """A solve's point of the set is a lower bound for every arm, and its certificate an upper bound."""
        solver, low, high = self.solver, self.lows, self.highs
        for s in range(0, self.entered, WIDTH):
            store(low, s, maximum(dots(solver.best, self.arms, s), load(low, s)))
            if certified and largest(load(high, s)) > solver.value.low:
                self.work = poll_arms(self.work, len(self.arms))
                store(self.bounds, 0, ceilings(solver.certificate, solver.level.high, self.arms, s))
                for i in range(s, min(s + WIDTH, self.entered)):
                    bound = self.bounds[i - s]
                    if bound < high[i] - slack / 10:
                        if bound - low[i] < (high[i] - low[i]) / 3:  # a near arm
                            _follow(self, i)
                        high[i] = bound


@inline
def _follow(group: Elimination, i: int) -> None:
    """Let an arm's next solve start where the last one ended."""
    solver = group.solver
    copy(row(group.starts, i), solver.step.trial)
    group.sources[i] = SLOPE if solver.model.keep and solver.model.source == SLOPE else solver.search.source
    group.multipliers[i], group.guesses[i] = solver.step.multiplier, math.inf
