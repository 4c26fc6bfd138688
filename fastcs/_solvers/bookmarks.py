"""Where solves ended, so that after more rows they can go on from there without a pass over the old ones.

A model of the loss at a fixed point takes in a new row exactly, and its Hessian only grows, so its inverse still
serves. The bracket that it gives opens with the cube of the step to the new solution, so the passes that close it again
fall on a geometric schedule.
"""

import numpy as np

from fastcs._math.linalg import copy
from fastcs._numba import Indices, Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.lanes import flat, padded, row, zeros
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.problem import COARSE
from fastcs._solvers.solver import Solver, prove_bounded, start_at

_MEMORY = 2**27  # bytes, for all the slots together
_STALE = 1.5  # once the rows have grown by this factor, a fresh start is the better one


class Bookmarks(State):
    likelihood: Likelihood
    solver: Solver
    rows: Indices  # those that each slot covers, or 0 if it is empty
    numbers: Matrix
    vectors: Tensor  # the point and the gradient
    hessians: Tensor  # and the Hessian and the remainder, flattened
    inverses: Matrix

    def __init__(self, likelihood: Likelihood, solver: Solver, wanted: int) -> None:
        area = likelihood.size * padded(likelihood.size)
        slots = min(wanted, max(1, _MEMORY // (32 * area)))
        self.likelihood, self.solver, self.rows = likelihood, solver, np.zeros(slots, np.int64)
        self.numbers, self.vectors = np.zeros((slots, 11)), zeros(slots, 2, likelihood.size)
        self.hessians, self.inverses = zeros(slots, 2, area), zeros(slots, 2 * area)

    @method
    def keep(self, slot: int) -> None:
        """Note the solver's last iteration, if that gave a certificate and the stored rows can no longer change."""
        likelihood, model, step = self.likelihood, self.solver.model, self.solver.step
        if slot >= len(self.rows):
            return
        self.rows[slot] = (
            likelihood.rows if self.solver.certificate.valid and not likelihood.stream.history.merging else 0
        )
        if self.rows[slot]:
            own = row(self.numbers, slot)
            own[0], own[1], own[2], own[3] = likelihood.version, likelihood.penalty, step.multiplier, step.shift
            own[4], own[5], own[6], own[7] = model.value, model.error, model.slope_error, model.rounding
            own[8], own[9], own[10] = model.drift, model.source, self.solver.bounded
            _exchange(self, slot, True)

    @method
    def recall(self, slot: int) -> bool:
        """In place of `aim` or `start_at`: give the solver a slot's model, brought up to date, if there is one."""
        likelihood, solver, model = self.likelihood, self.solver, self.solver.model
        if slot >= len(self.rows) or not likelihood.rows < _STALE * self.rows[slot]:
            return False
        own = row(self.numbers, slot)
        if own[0] != likelihood.version or own[1] != likelihood.penalty:
            return False
        start_at(solver, row(self.vectors, slot, 0), COARSE, own[2])
        solver.step.shift, model.value, model.error, model.slope_error = own[3], own[4], own[5], own[6]
        model.rounding, model.drift, model.source = own[7], own[8], int(own[9])
        prove_bounded(solver, own[10] > 0)  # more rows cannot undo that
        _exchange(self, slot, False)
        copy(model.origin, model.point)
        likelihood.extend(model, self.rows[slot])
        solver.search.recalled = True
        return True


@inline
def _exchange(bookmarks: Bookmarks, slot: int, keeping: bool) -> None:
    """Copy the solver's arrays into a slot, or back."""
    model, inverse = bookmarks.solver.model, bookmarks.solver.step.inverse
    _move(row(bookmarks.vectors, slot, 0), model.point, keeping)
    _move(row(bookmarks.vectors, slot, 1), model.gradient, keeping)
    _move(row(bookmarks.hessians, slot, 0), flat(model.hessian, 0), keeping)
    _move(row(bookmarks.inverses, slot), flat(inverse, 0), keeping)
    if model.error > 0:
        _move(row(bookmarks.hessians, slot, 1), flat(model.remainder, 0), keeping)


@inline
def _move(stored: Vector, live: Vector, keeping: bool) -> None:
    copy(stored if keeping else live, live if keeping else stored)
