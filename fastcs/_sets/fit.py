"""The least loss of the stored rows, found by a route that depends on the rows alone."""

import math

from fastcs._loss.history import BLOCK
from fastcs._math.linalg import copy, fill
from fastcs._math.tolerances import FIT_GAP
from fastcs._numba import State, Vector, method
from fastcs._numba.lanes import zeros
from fastcs._solvers.bookmarks import Bookmarks
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.problem import COARSE, EXACT
from fastcs._solvers.solver import UNSETTLED, Solver, confined

_DEAR = 25.0  # the cost of a model, in passes over the rows


class Fit(State):
    """The fit starts from an anchor: a rough minimiser over the first 2^k blocks, for the largest k that there are.

    The Taylor models are centred there. While rows are still merging there is no fixed prefix, and it starts from 0.
    """

    likelihood: Likelihood
    solver: Solver
    rows: int  # those that the anchor was fitted to
    reach: float  # the likelihood's, rounded up, when it was
    far: float
    anchor: Vector
    n: int  # the rows and tolerance of the last fit
    tol: float
    settled: bool
    bookmark: Bookmarks  # where `follow` last ended

    def __init__(self, likelihood: Likelihood, solver: Solver) -> None:
        self.likelihood, self.solver, self.anchor, self.n = likelihood, solver, zeros(len(solver.inner)), -1

    @method
    def run(self, gap: float) -> bool:
        """Returns whether it had anything to do. A gap of 0 asks for all possible accuracy."""
        n = self.likelihood.stream.history.n
        if self.n == n and self.tol == gap:
            return False
        self.catch_up()
        self.settled = self.restart(gap)
        self.n, self.tol = n, gap
        return True

    @method
    def follow(self, gap: float) -> None:
        """As `run`, but go on from where the last such call ended."""
        solver = self.solver
        self.catch_up()
        solver.restart(self.anchor)  # this forgets other queries, and the floor of the anchor's rows
        if self.bookmark.recall(0):
            self.settled = solver.minimise(solver.model.point, COARSE, max(gap, FIT_GAP), False) != UNSETTLED
        else:
            self.settled = self.restart(gap)
        if self.settled:
            self.bookmark.keep(0)

    @method
    def catch_up(self) -> None:
        """Take in the new rows, and move the anchor if it is due."""
        likelihood, solver, history = self.likelihood, self.solver, self.likelihood.stream.history
        self.n = -1  # until a fit is done, as `rows` is until the anchor is
        kept, rows = solver.update(), 0 if history.merging else BLOCK
        while 0 < 2 * rows <= history.size:
            rows *= 2
        # The anchor is found with these bounds rounded up, so that few later rows can change it.
        reach, far, rough = likelihood.reach, likelihood.far, math.ldexp(1.0, math.frexp(likelihood.reach)[1])
        rough_far = math.ldexp(1.0, math.frexp(far)[1]) if likelihood.ball < math.inf else 0.0
        if rows != self.rows or rough != self.reach or rough_far != self.far or not kept:
            self.rows, likelihood.centred = -1, False
            self.reach, self.far = likelihood.reach, likelihood.far = rough, rough_far
            fill(self.anchor, 0.0)
            for shift in (12, 8, 4, 0):  # most iterations then fall on short prefixes
                if rows >> shift >= BLOCK * (4 if shift else 1):
                    likelihood.rows = rows >> shift
                    self.restart(1e-2)
                    if confined(solver) or not shift:
                        copy(self.anchor, solver.inner)
            self.rows, likelihood.rows, likelihood.reach, likelihood.far = rows, history.size, reach, far
            if rows:
                likelihood.centre(self.anchor)

    @method
    def restart(self, gap: float) -> bool:
        # For the estimate alone, a few passes cost far less than a model of high order in many dimensions.
        source = EXACT if gap == 0 and self.likelihood.modelled and self.likelihood.fine.cost > _DEAR else COARSE
        self.solver.restart(self.anchor)
        return self.solver.minimise(self.anchor, source, max(gap, FIT_GAP), gap == 0) != UNSETTLED
