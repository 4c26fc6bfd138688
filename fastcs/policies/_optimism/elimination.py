"""The arms that the screen cannot separate: refine their brackets until one clears the rest."""

import math
from collections.abc import Callable

import numpy as np

from fastcs._loss.history import LikelihoodStream
from fastcs._math.envelope import highest
from fastcs._math.linalg import copy, dot, dots, gather, poll_arms
from fastcs._numba import Indices, Matrix, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, largest, load, maximum, row, store, zeros
from fastcs._sets.region import Region
from fastcs._solvers.prover import ceilings, corner
from fastcs._solvers.solver import COARSE
from fastcs.components.agent import best
from fastcs.policies._optimism.refits import Upkeep, radius

_HEAT = 256  # arms at a time, since each solve ends in a pass over them
_TIER, _MULTIPLIER, _GUESS, _DEBT = range(4)  # rows of `notes`; an arm guessed to lose is first put to the planes
_UNSTARTED, _STARTED = -2, -1  # the tiers of an arm that has had no solve, without and with a starting point


class Contest(Upkeep):
    """Arms meet in heats. Place 0 holds the screen's leader, and then the winner so far."""

    slack: float  # the part of the tolerance that is for the brackets,
    leeway: float  # and the part for arms dropped as near-copies of others
    refined: bool  # whether this round has needed the solver,
    pressure: float  # and the recent share of rounds that did
    entered: int
    beaten: float  # the highest upper bound among the losers of earlier heats
    places: Indices  # per entrant from here on
    entrants: Matrix
    lows: Vector
    highs: Vector
    trials: Matrix
    notes: Matrix
    other: Vector
    bounds: Vector

    def __init__(
        self, record: LikelihoodStream, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(record, new_region, radius_scale, exact)
        self.leeway, self.other = max(tol / 10, min(tol, 1e-6) / 2), zeros(record.dim)
        self.slack, self.places = tol - self.leeway, np.zeros(_HEAT, np.int64)
        self.entrants, self.trials = zeros(record.dim, _HEAT + WIDTH), zeros(_HEAT, record.dim)
        (self.lows, self.highs), self.notes, self.bounds = zeros(2, _HEAT), zeros(4, _HEAT), zeros(WIDTH)

    @method
    def resolve(self, arms: Matrix, leader: int, low: float) -> int:
        """The arm to play, given each one's upper bound in `scores` and a lower bound for the leader."""
        solver, high, notes, following = self.solver, self.scores, self.notes, 0
        if solver.floor_high - solver.floor_low > 0.2 * radius(solver):
            self.tighten(0.02 * radius(solver))
        self.beaten, winner, debt = -math.inf, leader, 0.0
        while following < self.count:
            self.entered = 0
            self.enter(arms, winner)
            self.lows[0], notes[_DEBT, 0] = max(self.lows[0], low), debt
            while following < self.count and self.entered < _HEAT:
                if high[following] > self.lows[0] and following != leader:
                    self.enter(arms, following)
                following += 1
            i = self.race()
            winner, low, debt = self.places[i], self.lows[i], notes[_DEBT, i]
            high[winner], self.beaten = self.highs[i], max(self.beaten, best(self.highs, self.entered, i)[1])
        return winner

    @method
    def enter(self, arms: Matrix, place: int) -> None:
        i, low = self.entered, 0.0
        for j in range(self.dim):
            self.entrants[j, i] = arms[j, place]
            low += arms[j, place] * self.solver.inner[j]
        self.places[i], self.lows[i], self.highs[i], self.entered = place, low, self.scores[place], i + 1
        self.notes[_TIER, i], self.notes[_GUESS, i], self.notes[_DEBT, i] = _UNSTARTED, math.inf, 0.0

    @method
    def recall(self) -> None:
        """Lower the bounds without solving. Then solve the likeliest winner, whose value the others must reach."""
        solver, kept, x, high, notes = self.solver, self.kept, self.arm, self.highs, self.notes
        if 1.2 < self.screen.extent < math.inf:
            self.minorant.tighten(high, self.entrants, self.entered)
        bar = best(self.lows, self.entered, -1)[1]
        favourite, hope = -1, bar
        for i in range(self.entered * (kept.directions.filled > 0)):
            if high[i] > bar:
                solver.work = poll_arms(solver.work, self.dim)
                gather(x, self.entrants, self.dim, i)
                slot = kept.nearest(x)
                if kept.cosine > 0.7:
                    high[i] = min(high[i], kept.bound(x, slot))
                    notes[_TIER, i], notes[_MULTIPLIER, i] = _STARTED, kept.details[slot, 0]
                    notes[_GUESS, i] = kept.estimate
                    kept.start(row(self.trials, i), slot)
                elif solver.round():
                    corner(solver, self.other, x)
                    if highest(kept.planes.envelope, self.other)[1] > solver.level_high:
                        notes[_GUESS, i] = -math.inf
                if min(notes[_GUESS, i], high[i]) > hope:
                    favourite, hope = i, min(notes[_GUESS, i], high[i])
        threat = best(high, self.entered, favourite)[1]
        if favourite >= 0 and self.lows[favourite] + self.slack < threat:
            self.refine(favourite, self.slack, bar, threat - self.slack)

    @method
    def race(self) -> int:
        """Refine the wider bracket of the leader and its closest rival, until the leader is certain."""
        count, low, high, recalled = self.entered, self.lows, self.highs, False
        for _ in range(100 * count):
            self.work = poll(self.work + 4 * count + self.dim * self.dim)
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
        self.unsettled += 1
        return leader

    @method
    def dominates(self, i: int, j: int, leeway: float) -> bool:
        """Drop arm j if it cannot beat arm i by much anywhere in the set. That settles arms too alike to bracket."""
        X, debts, solver = self.entrants, row(self.notes, _DEBT), self.solver
        if self.lows[j] > self.lows[i] + 0.01 or (j == 0 and self.beaten > -math.inf):
            return False
        for k in range(self.dim):
            self.other[k] = X[k, j] - X[k, i]
        excess = self.screen.outer(self.other) if dot(self.other, self.other) > 0 else 0.0
        if solver.ball < math.inf and excess > 0 and self.screen.extent > 1:
            corner(solver, self.arm, self.other)
            excess = min(excess, dot(self.arm, self.other))
        if not excess + debts[j] <= leeway:
            return False
        debts[i] = max(debts[i], debts[j] + excess)
        self.highs[j] = -math.inf
        return True

    @method
    def refine(self, i: int, slack: float, below: float, above: float) -> None:
        """Narrow an arm's bracket by a good part, or until it lies under `below` or over `above`."""
        solver, x, low, high, notes = self.solver, self.arm, self.lows, self.highs, self.notes
        gather(x, self.entrants, self.dim, i)
        gap, width = min(high[i] - low[i], 1e300), min(high[i] - dot(x, solver.inner), 1e300)
        needed, wanted = 0.05 * radius(solver) * min(gap / width, 1.0), max(0.7 * gap, slack)
        if solver.level_high - solver.level_low > needed:
            self.tighten(needed / 4)
        below = below if below < high[i] else -math.inf  # or the solve would end before it had made progress
        self.refined = True
        self.set.begin(x)
        solver.low, solver.high, solver.certified = low[i], min(solver.high, high[i]), False
        if notes[_TIER, i] == _UNSTARTED:
            self.screen.aim(x)
        else:
            copy(solver.model.point, row(self.trials, i))
            solver.tier, solver.multiplier = max(int(notes[_TIER, i]), COARSE), notes[_MULTIPLIER, i]
        if notes[_GUESS, i] < below and solver.round() and not solver.central():
            notes[_GUESS, i], bound = math.inf, self.kept.planes.bound(x, below, solver.level_high, solver.ball)
            if bound < below:
                high[i] = bound
                return
        if solver.high > solver.low and not solver.maximise(x, 0.0, wanted, below, above):
            self.unsettled += 1
            solver.high, solver.certified = solver.low, False
        stuck = solver.high - solver.low > wanted and below < solver.high and solver.low < above
        if stuck and solver.level_high - solver.level_low <= 16 * solver.rounding:  # as narrow as rounding allows
            solver.high = solver.low
        if solver.high < high[i] - slack / 10 or high[i] > solver.low + slack:  # else keep the screen's order of ties
            high[i] = solver.high
        low[i] = solver.low
        follow(self, i)
        self.share(slack)
        if self.pressure > 0.7 and solver.certified and solver.high > solver.low:
            self.kept.keep(x)

    @method
    def share(self, slack: float) -> None:
        """A solve's point of the set is a lower bound for every arm, and its certificate an upper bound."""
        solver, low, high = self.solver, self.lows, self.highs
        for s in range(0, self.entered, WIDTH):
            store(low, s, maximum(dots(solver.best, self.entrants, s), load(low, s)))
            if solver.certified and largest(load(high, s)) > solver.low:
                solver.work = poll_arms(solver.work, self.dim)
                store(self.bounds, 0, ceilings(solver, self.entrants, s))
                for i in range(s, min(s + WIDTH, self.entered)):
                    bound = self.bounds[i - s]
                    if bound < high[i] - slack / 10:
                        if bound - low[i] < (high[i] - low[i]) / 3:  # a near arm
                            follow(self, i)
                        high[i] = bound


@inline
def follow(contest: Contest, i: int) -> None:
    """Let an arm's next solve start where the last one ended."""
    copy(row(contest.trials, i), contest.solver.trial)
    contest.notes[_GUESS, i] = math.inf
    contest.notes[_TIER, i], contest.notes[_MULTIPLIER, i] = contest.solver.tier, contest.solver.multiplier
