"""How far the residuals' spread exceeds the model's, in the worst direction. docs/rules.md has the formula.

It is the sandwich estimate of the score's variance, measured against the information. The eigenvalues are refreshed
after the same rows whoever asks, so the result depends on the rows alone.
"""

import math

import numpy as np

from fastcs._math.linalg import combine, top_singular_square
from fastcs._math.regression import RunningFit
from fastcs._math.tolerances import TINY_ROOT
from fastcs._math.triangular import insert_rows
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros

_PRIOR_VARIANCE = 16.0  # in units of the mean, for a row whose direction is too new to have shown its own
_NEW = 0.1  # a row of less leverage is charged none of it
_FEW_LARGE = 4.0  # allows for a variance that rests on a few large residuals,
_ONE_LARGE = 0.75  # and most of all for one that rests on a single one
_BATCH = 32  # rows that enter a factor together
_WAIT = 6, 24  # the least and most rows for each column between eigenvalues, which cost dim^3
_MOST = 1e30  # stands in for an inflation that overflows


class Scatter(State):
    """A sum of multiples of x x^T, and an upper bound on its largest eigenvalue against a fit's information."""

    fit: RunningFit
    growth: float  # the eigenvalue is found again once the rows have grown by this share,
    wait: int  # and by this many
    factor: Matrix  # the sum is factor^T factor, plus that of the first `waiting` rows of `batch`
    batch: Matrix
    waiting: int
    largest: float
    due: int
    column: Vector
    work: Matrix
    spare: Matrix

    def __init__(self, fit: RunningFit, dim: int, growth: float) -> None:
        self.fit, self.growth = fit, growth
        self.due = self.wait = dim * int(np.clip(dim - 14, *_WAIT))
        self.factor, self.batch, self.column = zeros(dim, dim), zeros(_BATCH, dim), zeros(_BATCH)
        self.work, self.spare = zeros(2, dim + dim % 2, dim)

    def schema(self) -> Schema:
        dim = len(self.factor)
        scalars = self.scalars(waiting="waiting", largest="largest", due="due")
        return scalars | {"factor": self.factor[:, :dim], "batch": self.batch[:, :dim]}


@inline
def _add(scatter: Scatter, x: Vector, weight: float, ratio: float, share: float) -> None:
    """Add ratio weight x x^T for a row that has added weight x x^T to H, where it now has the leverage `share`."""
    if ratio > 0:
        combine(row(scatter.batch, scatter.waiting), math.sqrt(ratio * weight), x, 0.0, x)
        scatter.waiting += 1
        scatter.largest += max(ratio - scatter.largest, 0.0) * share  # since weight x x^T <= share H
    if scatter.waiting == _BATCH:
        _flush(scatter)


@inline
def _flush(scatter: Scatter) -> None:
    insert_rows(scatter.factor, scatter.batch, scatter.waiting, scatter.column)
    scatter.waiting = 0


@kernel
def _measure(scatter: Scatter, n: int) -> None:
    dim, work = len(scatter.factor), 0
    _flush(scatter)
    for i in range(dim):
        work = poll(work + dim * dim)
        scatter.fit.whiten(row(scatter.work, i), row(scatter.factor, i))
    scatter.largest = top_singular_square(scatter.work, dim, scatter.spare)
    scatter.due = n + max(scatter.wait, int(scatter.growth * n))


class Spread(State):
    seen: Scatter  # of the squared residuals
    unseen: Scatter  # of the rows in new directions
    rows: int
    squares: float  # the sum of the squared residuals e^2
    concentration: float  # sum e^4 / (sum e^2)^2

    def __init__(self, fit: RunningFit, dim: int) -> None:
        self.seen, self.unseen = Scatter(fit, dim, 1 / 256), Scatter(fit, dim, 1 / 8)

    def schema(self) -> Schema:
        scalars = self.scalars(count="rows", squares="squares", concentration="concentration")
        return scalars | {"residuals/": self.seen, "new_rows/": self.unseen}

    def assume(self, root: np.ndarray, rows: int) -> None:
        """Start from rows that had just the model's variance, and left the fit with the covariance root root^T."""
        scales = np.maximum(np.linalg.norm(root, axis=1), TINY_ROOT)
        factor = np.linalg.qr(np.linalg.pinv(root / scales[:, None], rcond=0) / scales, mode="r")
        self.seen.factor[: len(factor), : len(root)], self.seen.largest, self.rows = factor, 1.0, rows


@inline
def refresh(spread: Spread) -> None:
    """Find the eigenvalues that are due. It may be interrupted, so it is no part of taking in a row."""
    if spread.rows >= spread.seen.due:
        _measure(spread.seen, spread.rows)
    if spread.rows >= spread.unseen.due:
        _measure(spread.unseen, spread.rows)


@kernel
def note(spread: Spread, x: Vector, weight: float, pearson: float, kept: float) -> None:
    """Take in a row that has just added weight x x^T to the fit's information. Call `refresh` before the fit learns it.

    With e its residual and h its leverage before that, kept = 1/(1 + h) and pearson = kept e^2 / weight.
    """
    spread.rows += 1
    ratio, share = pearson / max(kept, 0.5), 1 - kept
    leverage = share / max(kept, share)  # at most 1
    _add(spread.seen, x, weight, ratio, share)
    _add(spread.unseen, x, weight, leverage * leverage if leverage > _NEW else 0.0, share)
    spread.squares += ratio * weight
    if spread.squares > 0:  # fourth powers themselves could overflow
        part = ratio * weight / spread.squares
        spread.concentration = spread.concentration * (1 - part) ** 2 + part * part


@inline
def inflation(spread: Spread, dispersion: float, unit: float) -> float:
    """The factor for the radius, given the mean squared Pearson residual and what the model takes that to be."""
    refresh(spread)
    seen, unseen = spread.seen.largest / unit, _PRIOR_VARIANCE * spread.unseen.largest * (dispersion / unit)
    excess = math.sqrt(seen * seen + unseen * unseen)  # so that the charge fades once the residuals can speak
    allowance = 1 + _FEW_LARGE * spread.concentration / (1 - _ONE_LARGE * spread.concentration)
    result = (1.0 if excess < 1 else excess) * allowance * allowance
    return result if result < _MOST else _MOST


@inline
def count_inflation(spread: Spread, pearson: float, spare: int, doubt: float) -> float:
    """`inflation` for a family whose own dispersion is 1. Until there are rows to spare, it may reach `doubt`."""
    doubt = doubt * 0.5**spare if spare < 100 else 0.0
    return inflation(spread, max((pearson + doubt) / max(spare, 1), 1.0), 1.0)
