"""The normal prior of the Laplace posterior. docs/policies.md gives the formulas."""

import math

import numpy as np

from fastcs._loss.row import logit
from fastcs._math.linalg import fill, gather, poll_arms
from fastcs._numba import Matrix, Schema, State, Vector, inline, method
from fastcs._numba.lanes import WIDTH, iota, largest, load, maximum, minimum, row, splat, store, total, where, zeros
from fastcs.policies._parts.cholesky import variances

_TINY = 1e-100  # the least spread of a column, and the least strength


class Prior(State):
    """N(0, scale^2 I). A refit calls `propose`, fits with the proposal, and calls `accept` if it is not interrupted.

    The proposed precision is diag(diagonal) + pulls^T pulls, in units of the noise's variance.
    """

    dim: int
    usual: float  # 1/scale^2
    diagonal: Vector
    pulls: Matrix  # one row for each logit

    def __init__(self, dim: int, logits: int, scale: float) -> None:
        self.dim, self.usual = dim, scale**-2
        self.diagonal, self.pulls = zeros(logits * dim), zeros(logits, logits * dim)

    def first_pivot(self) -> float:
        """The diagonal of the factor before any row."""
        return math.sqrt(self.usual)

    @method
    def propose(self, mean: Vector, factor: Matrix, noise: float) -> None:
        """From the posterior as it stands."""
        for i in range(len(factor)):
            self.diagonal[i] = max(self.usual * noise, _TINY)

    @method
    def accept(self) -> None:
        """Note that the posterior now has the proposed prior."""

    @method
    def preview(self, factor: Matrix, columns: Matrix, count: int) -> bool:
        """Give a factor the prior of the columns that these arms are the first to use, and say if there are any.

        A count of 0 takes that back.
        """
        return False

    @method
    def include(self, factor: Matrix, columns: Matrix, count: int) -> bool:
        """Take in some arms for good. Returns whether the posterior needs a refit for it."""
        return False


class ScaledPrior(Prior):
    """A prior that takes each column's scale from the arms offered, and its strength from the outcomes.

    A column that has only ever been 0 is tied to no other, so its pivot can be set when it is first used.
    """

    unit: float  # the square of a predictor's natural size
    strength: float  # the precision of a coefficient times its column's spread
    proposed: float
    arms: float  # how many it has taken in
    calls: int  # of `include`, since the last refit
    lowest: Vector  # of each column,
    highest: Vector
    sums: Vector
    spreads: Vector  # and the spread that the posterior has for it; 0 while it is unused
    unused: int  # how many are
    stale: bool  # whether a spread has since halved or doubled
    survey: Matrix
    probe: Matrix
    spare: Matrix

    def __init__(self, dim: int, logits: int, unit: float) -> None:
        super().__init__(dim, logits, 1.0)
        self.unit, self.usual, self.unused = unit, math.sqrt(dim) / unit, dim
        self.strength = self.usual
        self.lowest, self.highest, self.sums, self.spreads = zeros(4, dim)
        self.lowest[:dim], self.highest[:dim], self.survey = np.inf, -np.inf, zeros(3, dim)
        self.probe, self.spare = zeros(2, logits * dim, WIDTH)

    def first_pivot(self) -> float:
        return 1.0

    def schema(self) -> Schema:
        vectors = {name: getattr(self, name)[: self.dim] for name in ("lowest", "highest", "sums", "spreads")}
        return self.scalars(strength="strength", arms="arms", calls="calls", unused="unused", stale="stale") | vectors

    @method
    def propose(self, mean: Vector, factor: Matrix, noise: float) -> None:
        """The strength takes one step of MacKay's iteration for the largest marginal likelihood."""
        dim, size, probe = self.dim, len(factor), self.probe
        learnt, square, work = 0.0, 0.0, 0
        for s in range(0, size, WIDTH):
            work = poll_arms(work, size)
            for i in range(size):
                spread = self.spreads[i % dim] if s <= i < s + WIDTH else 0.0
                store(probe, i, 0, where(abs(iota() + (s - i)) < 0.5, spread, 0.0))
                learnt, square = learnt + (spread > 0), square + (spread * mean[i]) ** 2
            learnt -= total(minimum(self.strength * variances(factor, probe, 0, self.spare), 1.0))
        self.proposed = max((learnt + 2) / (square / noise + 2 / self.usual), _TINY * self.usual)
        share = 1 / max(self.arms, 1.0)
        for k in range(len(self.pulls)):
            # The last term keeps a good arm from dragging down the untried ones, where no column is an intercept.
            level = 4 * self.unit + (share * logit(mean, self.sums, k, dim)) ** 2 / noise + 16 / self.proposed
            pull = share / math.sqrt(level)
            fill(row(self.pulls, k), 0.0)
            for j in range(dim):
                spread = _spread(self.lowest[j], self.highest[j], self.arms)
                self.diagonal[k * dim + j] = self.proposed * spread * spread if spread > 0 else 1.0
                self.pulls[k, k * dim + j] = pull * self.sums[j]

    @method
    def accept(self) -> None:
        self.strength, self.calls, self.stale = self.proposed, 0, False
        for j in range(self.dim):
            self.spreads[j] = _spread(self.lowest[j], self.highest[j], self.arms)

    @method
    def preview(self, factor: Matrix, columns: Matrix, count: int) -> bool:
        found = False
        for j in range(self.dim if self.unused else 0):
            if self.spreads[j] == 0:
                low, high = self.lowest[j], self.highest[j]
                for i in range(count):
                    low, high = min(low, columns[j, i]), max(high, columns[j, i])
                _set_pivots(self, factor, j, _spread(low, high, self.arms + count))
                found |= low != 0 or high != 0
        return found

    @method
    def include(self, factor: Matrix, columns: Matrix, count: int) -> bool:
        self.arms, self.calls, lowest, highest = self.arms + count, self.calls + 1, self.lowest, self.highest
        lows, highs, sums = _survey(self, columns, count)
        for s in range(0, self.dim, WIDTH):
            store(self.sums, s, load(self.sums, s) + load(sums, s))
            low, high = minimum(load(lowest, s), load(lows, s)), maximum(load(highest, s), load(highs, s))
            wider = where(high - low > load(highest, s) - load(lowest, s), 1.0, 0.0)
            store(lowest, s, low)
            store(highest, s, high)
            if largest(where(low < high, wider, abs(low))) > 0:  # no other column's spread has changed
                for j in range(s, min(s + WIDTH, self.dim)):
                    _follow(self, factor, j)
        return self.stale and self.calls >= least_wait(len(factor))


@inline
def least_wait(size: int) -> int:
    """The fewest rows between refits, which keeps a factorisation's size^3 to size^2 a row."""
    return 1 + size // 8


@inline
def _spread(low: float, high: float, arms: float) -> float:
    """A quarter of a column's range. One that has been constant is ever more surely an intercept."""
    if low < high:
        return max((high - low) / 4, _TINY)
    return max(abs(low) / math.sqrt(4 * arms), _TINY) if low == high and low != 0 else 0.0


@inline
def _survey(prior: ScaledPrior, columns: Matrix, count: int) -> tuple[Vector, Vector, Vector]:
    """Each column's least and greatest value among some arms, and its sum."""
    lows, highs, sums = row(prior.survey, 0), row(prior.survey, 1), row(prior.survey, 2)
    if count == 1:
        gather(sums, columns, prior.dim, 0)
        return sums, sums, sums
    for j in range(prior.dim):
        low, high, added = splat(math.inf), splat(-math.inf), splat(0.0)
        for s in range(0, count, WIDTH):
            x, real = load(columns, j, s), iota() < count - s
            low, high = minimum(low, where(real, x, math.inf)), maximum(high, where(real, x, -math.inf))
            added += where(real, x, 0.0)
        lows[j], highs[j], sums[j] = -largest(-low), largest(high), total(added)
    return lows, highs, sums


@inline
def _follow(prior: ScaledPrior, factor: Matrix, j: int) -> None:
    """Note a column's first use, or that its spread is far from the posterior's."""
    spread = _spread(prior.lowest[j], prior.highest[j], prior.arms)
    if prior.spreads[j] == 0:
        prior.spreads[j], prior.unused = spread, prior.unused - (spread > 0)
        _set_pivots(prior, factor, j, spread)
    prior.stale |= not prior.spreads[j] / 2 <= spread <= 2 * prior.spreads[j]


@inline
def _set_pivots(prior: ScaledPrior, factor: Matrix, j: int, spread: float) -> None:
    for i in range(j, len(factor), prior.dim):
        factor[i, i] = math.sqrt(prior.strength) * spread if spread > 0 else 1.0
