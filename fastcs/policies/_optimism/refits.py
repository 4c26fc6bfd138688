"""Keeps an optimistic agent's bounds current as rows arrive, and decides when to fit again."""

import math
from collections.abc import Callable

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK, LikelihoodStream
from fastcs._loss.row import row_loss
from fastcs._math.linalg import copy, dot, gather, trace
from fastcs._numba import Vector, inline, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import zeros
from fastcs._sets.certificate_cache import CertificateCache
from fastcs._sets.level_set import LevelSet
from fastcs._sets.minorant import Minorant
from fastcs._sets.region import Region
from fastcs._sets.screen import Screen
from fastcs._solvers.prover import confined
from fastcs._solvers.solver import COARSE, Solver
from fastcs.policies._optimism.agents import RecordAgent, fitted_radius


class Upkeep(RecordAgent):
    """If not `exact`, only the screen's outer ellipsoid is wanted, and no Taylor models are made."""

    exact: bool
    set: LevelSet
    solver: Solver
    screen: Screen
    minorant: Minorant
    kept: CertificateCache
    seen: int  # observations that the screen has taken in,
    anchored: int  # how many there were at its anchor,
    drift: float  # and its decrement then
    centred: int  # stored rows when the Taylor models were centred
    current: bool  # whether `radius` has already done the next selection's catching up
    torn: bool  # set during work that an exception would leave half done
    arm: Vector

    def __init__(
        self, record: LikelihoodStream, new_region: Callable[[], Region], radius_scale: float, exact: bool
    ) -> None:
        super().__init__(record, new_region, radius_scale)
        self.exact, self.set, self.arm = exact, LevelSet(record, exact, exact), zeros(record.dim)
        self.solver = self.set.solver
        self.use_screen(Screen(self.solver))

    def use_screen(self, screen: Screen) -> None:
        """Call this before any row."""
        self.screen, self.minorant, self.kept = screen, Minorant(screen), CertificateCache(screen)

    @method
    def catch_up(self) -> None:
        """Take in the rows since the last decision, and bracket the floor and the level."""
        record, solver, screen = self.record, self.solver, self.screen
        history, current, self.current = record.history, self.current, False
        if current and self.seen == record.n:
            solver.coordinates.update()  # its copy of the rows is not saved
            return
        if (
            self.torn
        ):  # as after a change of coordinates, nothing that the solver, the screen or `kept` holds is used again
            solver.version = -1
        self.torn = True
        self.set.settle(record.confidence)
        intact = solver.prepare() and (self.seen == record.n or history.place(self.seen) >= 0)
        if self.set.ridged:
            refit_ridge(self)
        if not intact or record.n - self.seen > history.size:
            self.kept.clear()
            intact = False
        for observation in range(self.seen if intact else record.n, record.n):
            self.work = poll(self.work + self.effort + self.kept.directions.filled * self.dim)
            block, s = divmod(history.place(observation), BLOCK)
            y, terms = history.blocks[block, self.dim, s], self.row.terms
            gather(self.arm, covariates(solver.coordinates, block), self.dim, s)
            loss = row_loss(self.row, screen.model.point, self.arm, y)
            screen.add(self.arm, loss, terms[1, 0], terms[2, 0])
            if self.kept.directions.filled:
                self.kept.add(self.arm, y)
        self.seen, age = record.n, record.n - self.anchored
        # While the data are separated the screen says nothing, and only a refit can show that they no longer are.
        lifetime = max(history.size / 4, min(record.n / 8, 256)) if confined(solver) else history.size / 64
        if not intact or age > lifetime:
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
        self.known_floor, self.torn = max(self.known_floor, solver.floor_low), False

    @method
    def radius(self) -> float:
        """To 0.1%, or for the outer ellipsoid, as well as the screen knows it. A selection must come next."""
        self.catch_up()
        self.current, solver = True, self.solver
        relative = self.record.threshold.absolute == -math.inf and not self.set.ridged
        if relative or (self.exact and solver.floor_high - solver.floor_low > 2e-3 * radius(solver)):
            return fitted_radius(self)
        return radius(solver) + self.exact * (solver.floor_high - solver.floor_low) / 2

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
            if self.set.ridged:
                self.set.ridge.centre(self.set.ridge.inner)
            self.centred = solver.rows

    @method
    def tighten(self, gap: float) -> None:
        """Narrow the brackets on the floor and the level."""
        gap /= max(self.radius_scale * (1 + self.record.threshold.widening), 1.0)
        refit(self, self.solver, gap)
        if self.set.ridged:
            refit(self, self.set.ridge, gap)
        self.set.bracket(self.radius_scale)
        self.known_floor = max(self.known_floor, self.solver.floor_low)


@inline
def radius(solver: Solver) -> float:
    return solver.level_high - solver.floor_high


@kernel
def refit(agent: Upkeep, solver: Solver, gap: float) -> None:
    if solver.floor_high - solver.floor_low > gap:
        copy(solver.model.point, solver.inner)
        solver.tier = COARSE
        agent.unsettled += not solver.minimise(gap, False)


@kernel
def refit_ridge(agent: Upkeep) -> None:
    ridge = agent.set.ridge
    ridge.prepare()
    refit(agent, ridge, 0.1)
    if not ridge.centred:
        ridge.centre(ridge.inner)
    agent.known_ridge = ridge.floor_low
