"""Optimism over a logistic or Poisson set: bracket every arm's value, and refine until one arm clears the rest."""

import math
from collections.abc import Callable

from fastcs._numba import Matrix, Vector, inline, method
from fastcs._numba.lanes import WIDTH, load, maximum, row, splat, store, zeros
from fastcs.engine.agents import best, first_copy, gather, steer
from fastcs.engine.ascent import ACCURACY, Ascent
from fastcs.engine.history import Record
from fastcs.engine.interfaces import Region
from fastcs.engine.linalg import copy, dot, fill
from fastcs.engine.newton import corner
from fastcs.engine.scan import project
from fastcs.engine.solver import COARSE
from fastcs.engine.upkeep import Upkeep, radius, settled

_TIER, _MULTIPLIER, _DEBT, _KEPT = range(4)  # rows of `notes`


class Optimist(Upkeep):
    """Plays an arm whose optimistic value is within `tol` of the best, or if not `exact`, by the outer ellipsoid."""

    slack: float  # the part of the tolerance that is for the brackets,
    leeway: float  # and the part for arms dropped as near-copies of others
    refined: bool  # whether this round has needed the solver,
    pressure: float  # and the recent share of rounds that did
    other: Vector
    converted: Matrix  # per arm from here on
    lows: Vector
    trials: Matrix
    notes: Matrix

    def __init__(
        self, record: Record, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(record, new_region, radius_scale, exact)
        self.leeway, self.other = max(tol / 10, min(tol, 1e-6) / 2), zeros(record.dim)
        self.slack = tol - self.leeway

    def make_room(self) -> None:
        super().make_room()
        count = len(self.scores)
        self.converted, self.lows = zeros(self.dim, count), zeros(count)
        self.trials, self.notes = zeros(count, self.dim), zeros(4, count)

    @method
    def select(self) -> int:
        self.catch_up()
        solver, screen, frame, count, high = self.solver, self.screen, self.solver.frame, self.count, self.scores
        endless = -1 if frame.complete and settled(solver) else self.unbounded()
        if endless >= 0:
            return endless
        if frame.whitened:
            frame.transform(self.converted, self.columns, 0, count)
        if not self.exact and screen.radius == math.inf:  # every index is infinite: play the least known arm
            screen.radius = 1e100
        screen.upper(high, arms(self), count, self.exact)
        leader = best(high, count, -1)[0]
        if not self.exact:
            return leader
        gather(self.arm, arms(self), self.dim, leader)
        low = screen.lower(self.arm)
        decided = low + self.slack >= best(high, count, leader)[1]
        self.refined = False
        choice = leader if decided else self.resolve(leader, low)
        self.pressure += 0.02 * (self.refined - self.pressure)
        if self.pressure < 0.5:
            self.kept.filled = self.kept.next = 0
        return choice

    @method
    def unbounded(self) -> int:
        """The first arm that no row spans, or else the first that separated data leave unbounded, or -1."""
        for separated in range(2):
            for i in range(self.count):
                gather(self.other, self.columns, self.dim, i)
                if not self.solver.frame.direction(self.arm, self.other):
                    return i
                if separated and self.exact and self.set.unbounded(self.arm):
                    return i
            if settled(self.solver):
                break
        return -1

    @method
    def resolve(self, leader: int, known: float) -> int:
        """Refine the wider bracket of the leader and its closest rival, until the leader is certain."""
        solver, kept, count, dim = self.solver, self.kept, self.count, self.dim
        X, low, high, notes = arms(self), self.lows, self.scores, self.notes
        if solver.floor_high - solver.floor_low > 0.2 * radius(solver):
            self.tighten(0.02 * radius(solver))
        if self.screen.extent > 1.5 and solver.ball < math.inf and not solver.frame.whitened:
            self.minorant.tighten(high, X, count)
        project(low, X, solver.inner, 0, dim, count)
        low[leader] = max(low[leader], known)
        fill(row(notes, _TIER), -1.0)
        fill(row(notes, _DEBT), 0.0)
        fill(row(notes, _KEPT), -1.0)
        known = best(low, count, -1)[1]
        for i in range(count * (kept.filled > 0)):
            if high[i] > known:
                gather(self.arm, X, dim, i)
                slot = kept.nearest(self.arm)
                if kept.cosine > 0.7:
                    high[i] = min(high[i], kept.bound(self.arm, slot))
                    notes[_KEPT, i], notes[_MULTIPLIER, i] = kept.cosine, kept.details[slot, 0]
                    kept.start(row(self.trials, i), slot)
        for _ in range(100 * count):
            leader = best(high, count, -1)[0]
            rival, threat = best(high, count, leader)
            scale = max(1.0, abs(low[leader]) / 100)
            slack, leeway = scale * self.slack, scale * self.leeway
            if low[leader] + slack >= threat:
                return first_copy(X, dim, leader)
            if self.dominates(leader, rival, leeway) or self.dominates(rival, leader, leeway):
                continue
            if high[leader] - low[leader] >= high[rival] - low[rival]:
                self.refine(leader, slack, best(low, count, leader)[1], threat - slack)
            else:
                self.refine(rival, slack, best(low, count, rival)[1] + slack, high[leader])
        self.unsettled += 1
        return first_copy(X, dim, leader)

    @method
    def dominates(self, i: int, j: int, leeway: float) -> bool:
        """Drop arm j if it cannot beat arm i by much anywhere in the set. That settles arms too alike to bracket."""
        X, debts, solver = arms(self), row(self.notes, _DEBT), self.solver
        if self.lows[j] > self.lows[i] + 0.01:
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
        self.scores[j] = -math.inf
        return True

    @method
    def refine(self, i: int, slack: float, below: float, above: float) -> None:
        """Narrow an arm's bracket by a good part, or until it lies under `below` or over `above`."""
        solver, kept, x, low, high, notes = self.solver, self.kept, self.arm, self.lows, self.scores, self.notes
        gather(x, arms(self), self.dim, i)
        gap, width = min(high[i] - low[i], 1e300), min(high[i] - dot(x, solver.inner), 1e300)
        needed = 0.05 * radius(solver) * min(gap / width, 1.0)
        if solver.level_high - solver.level_low > needed:
            self.tighten(needed / 4)
        below = below if below < high[i] else -math.inf  # or the solve would end before it had made progress
        self.refined = True
        self.set.begin(x)
        solver.low, solver.high = low[i], min(solver.high, high[i])
        copy(solver.best, solver.inner)
        solver.recurring = notes[_KEPT, i] > 0.9 or (self.dim <= 6 and self.screen.extent > 2)  # few directions in all
        if notes[_TIER, i] >= 0 or notes[_KEPT, i] > 0:
            copy(solver.model.point, row(self.trials, i))
            solver.tier, solver.multiplier = max(int(notes[_TIER, i]), COARSE), notes[_MULTIPLIER, i]
        else:
            self.screen.aim(x)
        if solver.high > solver.low and not solver.maximise(x, 0.0, max(0.7 * gap, slack), below, above):
            self.unsettled += 1
            solver.high = solver.low
        elif solver.high - solver.low > max(0.7 * gap, slack) and below < solver.high and solver.low < above:
            if solver.level_high - solver.level_low <= 16 * solver.rounding:  # as narrow as rounding allows
                solver.high = solver.low
        elif self.pressure > 0.7 and solver.certified and solver.high > solver.low:
            kept.keep(x)
        copy(row(self.trials, i), solver.trial)
        notes[_TIER, i], notes[_MULTIPLIER, i], low[i] = solver.tier, solver.multiplier, solver.low
        if solver.high < high[i] - slack / 10 or high[i] > low[i] + slack:  # else keep the screen's order among ties
            high[i] = solver.high
        for s in range(0, self.count, WIDTH):  # a point of the set is a lower bound for every arm
            value = splat(0.0)
            for j in range(self.dim):
                value += solver.best[j] * load(arms(self), j, s)
            store(low, s, maximum(value, load(low, s)))

    def make_compass(self) -> None:
        self.compass, self.has_compass = Ascent(self.set, self.screen), True

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.catch_up()
        if self.exact:
            self.tighten(0.1 * ACCURACY * radius(self.solver))
        steer(self, out, self.exact)


@inline
def arms(agent: Optimist) -> Matrix:
    """The arms in the frame's coordinates."""
    return agent.converted if agent.solver.frame.whitened else agent.columns
