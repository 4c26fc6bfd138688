"""Keeps the bounds on a likelihood set current as rows arrive, and decides when to fit again."""

import math

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK, LikelihoodStream, block_offsets
from fastcs._loss.row import Row, row_loss
from fastcs._math.linalg import gather
from fastcs._numba import State, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import zeros
from fastcs._sets.certificate_cache import CertificateCache
from fastcs._sets.level_set import LevelSet
from fastcs._sets.minorant import Minorant
from fastcs._sets.screen import Screen
from fastcs._solvers.problem import COARSE
from fastcs._solvers.solver import UNSETTLED, Solver, confined, radius, width
from fastcs.components.observation import Observation
from fastcs.policies._optimism.peaks import SLOTS, Peaks, add_row, forget


class Refits(State):
    """If not `exact`, only the screen's outer ellipsoid is wanted, and no Taylor models are made."""

    exact: bool
    radius_scale: float
    set: LevelSet
    screen: Screen
    minorant: Minorant
    certificates: CertificateCache
    peaks: Peaks
    seen: int  # observations that the screen has taken in,
    anchored: int  # how many there were at its anchor,
    drift: float  # its decrement then,
    scanned: int  # and the rows that had been scanned
    centred: int  # stored rows when the Taylor models were centred
    torn: bool  # set during work that an exception would leave half done
    unsettled: int  # counts solves that did not converge
    row: Row
    x: Vector
    work: int

    def __init__(self, stream: LikelihoodStream, radius_scale: float, exact: bool) -> None:
        self.exact, self.radius_scale, self.set = exact, radius_scale, LevelSet(stream, exact, exact)
        self.row, self.x, self.peaks = Row(stream.link, stream.dim), zeros(stream.dim), Peaks(self.set.likelihood)
        self.use_screen(Screen(self.set))

    def use_screen(self, screen: Screen) -> None:
        """Call this before any row."""
        self.screen, self.minorant, self.certificates = screen, Minorant(screen), CertificateCache(screen)

    @method
    def catch_up(self) -> None:
        """Take in the rows since the last call, and bracket the floor and the level."""
        stream, solver, screen, history = self.set.stream, self.set.solver, self.screen, self.set.stream.history
        if self.torn:  # as after a change of coordinates, the solver and both caches start afresh
            self.set.likelihood.version = -1
        self.torn = True
        self.set.settle(stream.confidence)
        intact = solver.update() and stream.n - self.seen <= history.size
        intact = intact and (self.seen == stream.n or history.place(self.seen) >= 0)
        if self.set.ridged:
            self.set.ridge.update()
            _refit(self, self.set.ridge, 0.1)
            if not self.set.penalised.centred:
                self.set.penalised.centre(self.set.ridge.inner)
        if intact:
            _absorb(self)
        else:
            self.certificates.clear()
            forget(self.peaks)
        self.seen, age = stream.n, stream.n - self.anchored
        # While the data are separated the screen says nothing, and only a refit can show that they no longer are.
        lifetime = max(history.size / 4, min(stream.n / 8, 256)) if confined(solver) else history.size / 64
        # A nearer anchor tightens the screen, which pays once the solves have cost many times what a refit does.
        spent = self.set.likelihood.scanned - self.scanned > 20 * max(stream.dim, 16) * history.size
        if not intact or age > lifetime or (spent and screen.decrement**2 * screen.leverage > 0.02):
            self.anchor(False)
        elif screen.growth > 0.002 * stream.dim:
            screen.refresh()
        screen.floor()
        self.set.bracket(self.radius_scale)
        if screen.decrement > self.drift + 0.7 * math.sqrt(radius(solver)) and age > history.size / 64:
            self.anchor(True)
            self.set.bracket(self.radius_scale)
        screen.enclose()
        self.torn = False

    @method
    def anchor(self, drifted: bool) -> None:
        """Refit, and start the screen again there; and the Taylor models too, if their centre is old."""
        likelihood, screen = self.set.likelihood, self.screen
        _refit(self, self.set.solver, 1e-2)
        self.set.bracket(self.radius_scale)
        screen.anchor(self.exact)
        self.minorant.restart()
        screen.floor()
        self.anchored, self.drift, self.scanned = self.seen, screen.decrement, likelihood.scanned
        if drifted or not likelihood.centred or likelihood.rows >= 2 * self.centred:
            likelihood.centre(screen.model.point)
            if self.set.ridged:
                self.set.penalised.centre(self.set.ridge.inner)
            self.centred = likelihood.rows

    @method
    def tighten(self, gap: float) -> None:
        """Narrow the brackets on the floor and the level."""
        gap /= max(self.radius_scale, 1.0)
        _refit(self, self.set.solver, gap)
        if self.set.ridged:
            _refit(self, self.set.ridge, gap)
        self.set.bracket(self.radius_scale)


@inline
def _absorb(refits: Refits) -> None:
    """Add the new rows to the screen, the cached certificates and the peaks."""
    stream, screen, certificates, x = refits.set.stream, refits.screen, refits.certificates, refits.x
    history, terms, models = stream.history, refits.row.terms, SLOTS * (refits.peaks.held != 0)
    cost = stream.effort + (certificates.directions.filled + models * stream.dim) * stream.dim
    for observation in range(refits.seen, stream.n):
        refits.work = poll(refits.work + cost)
        block, s = divmod(history.place(observation), BLOCK)
        y, offset = history.blocks[block, stream.dim, s], block_offsets(history, block)[s]
        seen = Observation(x, y, history.weight(observation), offset)
        gather(x, covariates(refits.set.likelihood.coordinates, block), stream.dim, s)
        loss = row_loss(refits.row, screen.model.point, seen)
        screen.add(x, loss, terms[1, 0], terms[2, 0])
        if certificates.directions.filled:
            certificates.add(seen)
        if models:
            add_row(refits.peaks, refits.row, seen)


@inline
def _refit(refits: Refits, solver: Solver, gap: float) -> None:
    if width(solver.floor) > gap:
        refits.unsettled += solver.minimise(solver.inner, COARSE, gap, False) == UNSETTLED
