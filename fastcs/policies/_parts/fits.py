"""The fit to all rows, and when to repeat it."""

import math

import numpy as np

from fastcs._loss.coordinates import Coordinates
from fastcs._loss.history import LikelihoodStream
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._math.linalg import copy, fill
from fastcs._math.tolerances import FIT_GAP
from fastcs._math.triangular import insert
from fastcs._numba import Matrix, State, Vector, inline, kernel, method
from fastcs._numba.lanes import zeros
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.problem import EXACT
from fastcs._solvers.solver import UNSETTLED, Solver
from fastcs.components.threshold import Threshold
from fastcs.families import Family

GROWTH = 1 / 16  # refitting whenever the rows have grown by this share costs 17 fits a row, however many there are


class Mode(State):
    """Keeps rows, and minimises their loss plus penalty |theta|^2 / 2 within a ball, by exact passes."""

    record: LikelihoodStream
    likelihood: Likelihood
    solver: Solver
    scan: Scan
    model: Quadratic  # at the minimiser, without the penalty

    def __init__(self, family: Family, dim: int, norm_bound: float, cut: bool, norm_limit: float = 1.0) -> None:
        self.record = record = LikelihoodStream(family.loss(), Threshold(), dim, family.outcomes)
        record.norm_limit = norm_limit
        self.likelihood = Likelihood(record, norm_bound if cut else math.inf, norm_bound, False)
        self.solver = Solver(self.likelihood)
        self.scan = Scan(Coordinates(record.history, family.logits), record.link)
        self.model = Quadratic(family.logits * dim)

    @method
    def fit(self, penalty: float) -> bool:
        """Returns whether it converged."""
        self.likelihood.penalty = penalty
        settled = minimise(self.solver, FIT_GAP, True)
        self.likelihood.coordinates.parameter(self.model.point, self.solver.inner)
        self.scan.measure(self.model, 0, self.likelihood.rows)
        return settled


@kernel
def minimise(solver: Solver, gap: float, polish: bool) -> bool:
    """Refit to all the rows. Returns whether it converged."""
    solver.update()
    if solver.minimise(solver.inner, EXACT, gap, polish) != UNSETTLED:
        return True
    fill(solver.model.point, 0.0)  # at the last minimiser, a new row's loss can overflow or have no curvature left
    return solver.minimise(solver.model.point, EXACT, gap, polish) != UNSETTLED


class Schedule(State):
    """Rare switching: a refit is due once n has grown by GROWTH, or det(G + I / norm_bound^2) has doubled.

    The determinant catches a direction that is new, or rare, long after n has become large.
    """

    seen: int  # the rows that it knows of
    fitted: int  # how many there were at the last refit
    factor: Matrix
    pivots: Vector  # the factor's diagonal then
    entry: Vector

    def __init__(self, dim: int, norm_bound: float) -> None:
        self.seen, self.factor, (self.pivots, self.entry) = -1, zeros(dim, dim), zeros(2, dim)
        np.fill_diagonal(self.factor, 1 / norm_bound)

    @method
    def due(self, x: Vector) -> bool:
        """Take in a row."""
        copy(self.entry, x)
        insert(self.factor, self.entry)
        self.seen += 1
        ratio = 1.0
        for k in range(len(self.factor)):
            if self.factor[k, k] != self.pivots[k]:
                ratio *= self.factor[k, k] / self.pivots[k]
        return grown(self.seen, self.fitted) or ratio * ratio >= 2


@inline
def grown(n: int, fitted: int) -> bool:
    return n >= (1 + GROWTH) * fitted


@inline
def unmark(schedule: Schedule) -> None:
    """Note the start of a refit, which stays due if it raises."""
    schedule.seen = -1


@kernel
def mark(schedule: Schedule, n: int) -> None:
    """Note a refit to n rows."""
    schedule.seen = schedule.fitted = n
    for k in range(len(schedule.factor)):
        schedule.pivots[k] = schedule.factor[k, k]
