"""What the logistic, Poisson and multinomial forecasters share: a prior that takes its scale from the rows.

The prior is a set of pseudo-observations, "this row's logit is N(centre, spread^2)". A row joins them, before its
outcome is read, if they leave its logit a variance above 2 spread^2, or an infinite one. That involves the rows only
through their leverages, so the columns' units do not matter. A norm bound gives the prior a start; without one,
filters of several spreads run side by side and are averaged by Bayes' rule.
"""

import math
from typing import ClassVar

import numpy as np

from fastcs._math.linalg import add_multiple, copy, dot, fill
from fastcs._math.sums import Sum, add, value
from fastcs._math.triangular import insert, unwhiten, whiten
from fastcs._numba import Matrix, Schema, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, row, zeros
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.belief import Beliefs, project, revise

_LEVERAGE = 2.0  # above 1, so that each pseudo-observation triples a determinant and they stay few


class Filter(Threshold):
    SPREADS: ClassVar[tuple[float, ...]] = (1.5, 6.0, 24.0)

    logits: int
    spreads: Vector  # one for each belief
    beliefs: Beliefs
    lead: Sum  # the least of the beliefs' losses
    lags: Vector  # how far each is above it
    pseudo: Matrix  # a triangular factor of the pseudo-observations' rows
    rank: int
    short: float  # no row with a squared norm up to this has too much leverage
    work: Vector
    direction: Vector  # scratch, in parameter space

    def __init__(self, dim: int, logits: int, scale: float | None) -> None:
        """`scale` starts the prior at N(0, scale^2 I)."""
        self.logits, self.spreads = logits, np.array(self.SPREADS if scale is None else self.SPREADS[-1:])
        self.beliefs = Beliefs(len(self.spreads), logits * dim)
        self.lead, self.lags = Sum(), np.zeros(len(self.spreads))
        self.pseudo, self.work, self.direction = zeros(dim, dim), zeros(dim), zeros(logits * dim)
        self.short = -1.0
        if scale is not None:
            np.fill_diagonal(self.beliefs.roots[0], scale)
            np.fill_diagonal(self.pseudo, self.spreads[0] / scale)
            self.rank, self.short = dim, _LEVERAGE * self.pseudo[0, 0] ** 2

    def schema(self) -> Schema:
        prior = self.scalars(rank="rank") | {"prior_factor": self.pseudo[:, : len(self.pseudo)]}
        return prior | {"beliefs/": self.beliefs, "least_loss/": self.lead, "excess_losses": self.lags}

    @method
    def step(self, b: int, seen: Observation) -> float:
        """Forecast y from belief b and the rest of the row, then learn from it. Returns its loss, or a bound above."""
        return math.inf

    @method
    def centre(self, seen: Observation) -> float:
        """Without reading y, the x.theta expected of a row unlike any before."""
        return 0.0

    @method
    def observe(self, seen: Observation) -> None:
        filter_row(self, seen)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = mixture_loss(self) + confidence, confidence


@inline
def filter_row(state: Filter, seen: Observation) -> None:
    x = seen.x
    if dot(x, x) > state.short and not (
        whiten(state.work, state.pseudo, x) and dot(state.work, state.work) <= _LEVERAGE
    ):
        _extend_prior(state, x, state.centre(seen))
    lags, least = state.lags, math.inf
    for b in range(len(lags)):
        loss = state.step(b, seen)
        lags[b] += loss if abs(loss) < 1e250 else math.inf  # a belief that overflows loses all its weight
        least = min(least, lags[b])
    if least < math.inf:
        for b in range(len(lags)):
            lags[b] -= least
        add(state.lead, least)


@inline
def mixture_loss(state: Filter) -> float:
    loss, lags = value(state.lead), state.lags
    if len(lags) > 1 or lags[0] > 0:
        mass = 0.0
        for b in range(len(lags)):
            mass += math.exp(-lags[b])
        loss -= math.log(mass / len(lags))
    return loss


@kernel
def _extend_prior(state: Filter, x: Vector, centre: float) -> None:
    """Give each logit of each belief a pseudo-observation at x."""
    pseudo, u, beliefs, direction = state.pseudo, state.work, state.beliefs, state.direction
    dim, rank = len(pseudo), 0
    copy(u, x)
    insert(pseudo, u)
    for j in range(dim):
        rank += pseudo[j, j] != 0.0
    beliefs.width = (max((state.logits - 1) * dim + rank, 1) + WIDTH - 1) & -WIDTH
    whiten(u, pseudo, x)
    unwhiten(u, pseudo, u)  # for a new direction, x.u = 1 while u is orthogonal to every earlier row
    for k in range(state.logits):
        fill(direction, 0.0)
        for j in range(dim):
            direction[k * dim + j] = x[j]
        for b in range(len(state.spreads)):
            spread = state.spreads[b]
            m, v = project(beliefs, b, direction)
            if rank == state.rank:
                revise(beliefs, b, v, (centre - m) * (v / (v + spread**2)), spread**2 / (v + spread**2))
                continue
            for j in range(dim):  # the limit of that update from a flat prior along u; it takes up a column of the root
                line = row(beliefs.roots, b, k * dim + j)
                beliefs.means[b, k * dim + j] += u[j] * (centre - m)
                add_multiple(line, -u[j], beliefs.whitened[: beliefs.width])
                line[k * dim + state.rank] = u[j] * spread
    state.rank = rank
