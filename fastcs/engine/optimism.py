"""Optimism over a logistic or Poisson set: bracket every arm's value, and refine until one arm clears the rest."""

import math
from collections.abc import Callable

from fastcs._numba import Matrix, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, load, maximum, row, splat, store, zeros
from fastcs.engine.agents import RecordAgent, best, fitted_radius, gather, one_row, steer
from fastcs.engine.ascent import ACCURACY, Ascent
from fastcs.engine.frame import covariates
from fastcs.engine.history import BLOCK, Record
from fastcs.engine.interfaces import Region
from fastcs.engine.kept import Kept
from fastcs.engine.level_set import LevelSet
from fastcs.engine.linalg import copy, dot, fill
from fastcs.engine.minorant import Minorant
from fastcs.engine.newton import corner, trace
from fastcs.engine.scan import project
from fastcs.engine.screen import Screen
from fastcs.engine.solver import COARSE, Solver

_MODELS = 512
_TIER, _MULTIPLIER, _DEBT, _KEPT = range(4)  # rows of `notes`


class Optimist(RecordAgent):
    """Plays an arm whose optimistic value is within `tol` of the best, or if not `exact`, by the outer ellipsoid."""

    exact: bool
    tol: float
    set: LevelSet
    solver: Solver
    screen: Screen
    minorant: Minorant
    kept: Kept
    seen: int  # observations that the screen has taken in
    current: bool  # whether `radius` has already done the next selection's catching up
    anchored: int  # how many there were at its anchor,
    drift: float  # and its decrement then
    centred: int  # stored rows when the Taylor models were centred
    pressure: float  # the recent share of rounds that the screen could not decide
    arm: Vector
    other: Vector
    converted: Matrix  # per arm from here on
    lows: Vector
    trials: Matrix
    notes: Matrix

    def __init__(
        self, record: Record, new_region: Callable[[], Region], radius_scale: float, exact: bool, tol: float
    ) -> None:
        super().__init__(record, new_region, radius_scale)
        self.exact, self.tol, self.set = exact, tol, LevelSet(record, _MODELS * exact)
        self.solver, self.screen, self.kept = self.set.solver, Screen(self.set.solver), Kept(self.set.solver)
        self.minorant = Minorant(self.screen)
        self.arm, self.other = zeros(2, record.dim)

    def make_room(self) -> None:
        super().make_room()
        count = len(self.scores)
        self.converted, self.lows = zeros(self.dim, count), zeros(count)
        self.trials, self.notes = zeros(count, self.dim), zeros(4, count)

    @method
    def catch_up(self) -> None:
        """Take in the rows since the last decision, and bracket the floor and the level."""
        record, solver, screen, threshold = self.record, self.solver, self.screen, self.record.threshold
        history, current, self.current = record.history, self.current, False
        if current and self.seen == record.n:
            return
        threshold.settle(record.n, record.confidence)
        intact = solver.prepare() and (self.seen == record.n or history.place(self.seen) >= 0)
        if threshold.penalty > 0:
            solver.penalty = threshold.penalty
        if self.set.ridged:
            refit_ridge(self)
        if not intact or record.n - self.seen > history.size:
            self.kept.filled = self.kept.next = 0
            intact = False
        for observation in range(self.seen if intact else record.n, record.n):
            block, s = divmod(history.place(observation), BLOCK)
            X, y, logit = covariates(solver.frame, block), history.blocks[block, self.dim, s], 0.0
            for j in range(self.dim):
                self.arm[j] = X[j, s]
                logit += X[j, s] * screen.model.point[j]
            store(self.z, 0, 0, splat(logit))
            loss = one_row(self, y)
            screen.add(self.arm, loss, self.terms[1, 0], self.terms[2, 0])
            if self.kept.filled:
                self.kept.add(self.arm, y)
        self.seen, age = record.n, record.n - self.anchored
        if not intact or age > max(history.size / 4, min(record.n / 8, 256)) or not settled(solver):
            self.anchor(False)
        elif screen.growth > 0.002 * self.dim:
            screen.refresh()
        screen.floor()
        self.set.bracket(self.radius_scale)
        if screen.decrement > self.drift + 0.7 * math.sqrt(radius(solver)) and age > history.size / 64:
            self.anchor(True)
            screen.floor()
            self.set.bracket(self.radius_scale)
        screen.enclose()
        self.known_floor = max(self.known_floor, solver.floor_low)

    @method
    def radius(self) -> float:
        """To 0.1%, or for the outer ellipsoid, as well as the screen knows it. A selection must come next."""
        self.catch_up()
        self.current, solver = True, self.solver
        relative = self.record.threshold.absolute == -math.inf and not self.set.ridged
        if relative or (self.exact and solver.floor_high - solver.floor_low > 1e-3 * radius(solver)):
            return fitted_radius(self)
        return radius(solver)

    @method
    def anchor(self, drifted: bool) -> None:
        """Refit, and start the screen again there; and the Taylor models too, if their centre is old."""
        solver, screen = self.solver, self.screen
        refit(self, solver, 1e-2)
        self.set.bracket(self.radius_scale)
        multiplier = 0.0
        if solver.ball < math.inf:
            # The weight that balances ball against loss, fading as the set shrinks inside the ball. Exact decisions cut
            # by the ball later, and need just enough of it to make the Hessian invertible.
            multiplier = 2 * radius(solver) / solver.ball**2
            curvature = trace(solver.model.hessian) / dot(solver.metric, solver.metric) ** 0.5 / self.dim**0.5
            multiplier *= 1e-4 if self.exact else max(multiplier / (multiplier + curvature), 1e-4)
        screen.anchor(multiplier)
        self.minorant.restart()
        screen.floor()
        self.anchored, self.drift = self.record.n, screen.decrement
        if drifted or not solver.centred or solver.rows >= 2 * self.centred:
            solver.centre(screen.model.point)
            self.centred = solver.rows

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
        decided = low + self.tol / 2 >= best(high, count, leader)[1]
        self.pressure += 0.02 * (1 - decided - self.pressure)
        if self.pressure < 0.5:
            self.kept.filled = self.kept.next = 0
        return leader if decided else self.resolve(leader, low)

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
            # Half of the tolerance is for the brackets, and half for arms dropped as near-copies of others.
            slack = self.tol / 2 * max(1.0, abs(low[leader]) / 100)
            if low[leader] + slack >= threat:
                return first_copy(X, dim, leader)
            if self.dominates(leader, rival, slack) or self.dominates(rival, leader, slack):
                continue
            if high[leader] - low[leader] >= high[rival] - low[rival]:
                self.refine(leader, slack, best(low, count, leader)[1], threat - slack)
            else:
                self.refine(rival, slack, best(low, count, rival)[1] + slack, high[leader])
        self.unsettled += 1
        return first_copy(X, dim, leader)

    @method
    def dominates(self, i: int, j: int, slack: float) -> bool:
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
        if not excess + debts[j] <= slack:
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

    @method
    def tighten(self, gap: float) -> None:
        """Narrow the brackets on the floor and the level."""
        gap, self.solver.recurring = gap / max(self.radius_scale, 1.0), False
        refit(self, self.solver, gap)
        if self.set.ridged:
            refit(self, self.set.ridge, gap)
        self.set.bracket(self.radius_scale)
        self.known_floor = max(self.known_floor, self.solver.floor_low)


@inline
def arms(agent: Optimist) -> Matrix:
    """The arms in the frame's coordinates."""
    return agent.converted if agent.solver.frame.whitened else agent.columns


@inline
def radius(solver: Solver) -> float:
    return solver.level_high - solver.floor_high


@inline
def settled(solver: Solver) -> bool:
    """Whether the set is bounded within the span of the rows."""
    return solver.bounded or solver.ball < math.inf


@kernel
def refit(agent: Optimist, solver: Solver, gap: float) -> None:
    if solver.floor_high - solver.floor_low > gap:
        copy(solver.model.point, solver.inner)
        solver.tier = COARSE
        agent.unsettled += not solver.minimise(gap, False)


@kernel
def refit_ridge(agent: Optimist) -> None:
    ridge = agent.set.ridge
    ridge.prepare()
    ridge.penalty = agent.record.threshold.ridge
    refit(agent, ridge, 0.1)
    if not ridge.centred or agent.centred == ridge.rows - 1:
        ridge.centre(ridge.inner)
    agent.known_ridge = ridge.floor_low


@inline
def first_copy(arms: Matrix, dim: int, place: int) -> int:
    for i in range(place):
        j = 0
        while j < dim and arms[j, i] == arms[j, place]:
            j += 1
        if j == dim:
            return i
    return place
