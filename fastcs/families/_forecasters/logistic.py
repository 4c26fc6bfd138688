"""Assumed-density filtering for binary outcomes."""

import math

import numpy as np

from fastcs._math.elementary import exp
from fastcs._math.linalg import copy
from fastcs._numba import Indices, Schema, Tensor, Vector, inline, kernel
from fastcs._numba.lanes import WIDTH, load, row, total, zeros
from fastcs.families._forecasters.belief import Beliefs, project, revise
from fastcs.families._forecasters.filter import Filter

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(WIDTH)
_WEIGHTS = _MASSES / _MASSES.sum()
# mu(z) is within 1e-8 of sum share Phi(slope z), which a normal distribution of any width integrates exactly.
_SHARES = np.array(
    [0.003246343, 0.051517477, 0.195077913, 0.315569824, 0.274149576, 0.131076881, 0.027912418, 0.001449568]
)
_SLOPES = np.array(
    [1.365340806, 1.059523971, 0.830791314, 0.650732167, 0.508135425, 0.396313345, 0.308904252, 0.238212616]
)


@inline
def _narrow(m: float, v: float) -> tuple[float, float, float]:
    """E mu(z) for z ~ N(m, v), and its first two derivatives in m, by Gauss-Hermite quadrature."""
    p = 1.0 / (1.0 + exp(-m - math.sqrt(v) * load(_NODES, 0)))
    weighted = load(_WEIGHTS, 0) * p
    slope = weighted * (1.0 - p)
    return total(weighted), total(slope), total(slope * (1.0 - 2.0 * p))


@kernel
def _wide(m: float, v: float) -> tuple[float, float, float]:
    """The same for m <= 0, where mu is too steep on the scale of v for quadrature."""
    m = max(m, -30 * math.sqrt(v + _SLOPES[-1] ** -2))  # further out, every term would underflow
    p = first = second = 0.0
    for k in range(len(_SHARES)):
        scale = 1 / math.sqrt(v + 1 / (_SLOPES[k] * _SLOPES[k]))
        t = m * scale
        slope = _SHARES[k] * math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
        p += _SHARES[k] * math.erfc(-t / math.sqrt(2)) / 2
        first += slope * scale
        second -= slope * t * scale * scale
    return p, first, second


@kernel
def _match(beliefs: Beliefs, b: int, x: Vector, site: Vector) -> float:
    """Take a site out of a belief, and put back the normal factor that gives the same mean and variance as its outcome.

    Returns the loss of the forecast made without it.
    """
    offset, y, precision, pull = site[0], site[1], site[2], site[3]
    mean, variance = project(beliefs, b, x)
    rest = 1 - variance * precision
    if rest < 1e-6:  # the site is all that is known along x, and taking it out would leave rounding error
        return math.inf
    v = variance / rest
    back = v * (precision * mean - pull)
    m = mean + back + offset
    # Working from the less likely outcome keeps relative accuracy far into both tails.
    sign, rare = (-1.0, 1 - y) if m > 0 else (1.0, y)
    p, first, second = _narrow(sign * m, v) if v <= 1 else _wide(sign * m, v)
    # With Z(m) the chance of the outcome, the posterior has mean m + v (log Z)' and variance v + v^2 (log Z)''.
    hit, miss = 1 / p, 1 / (1 - p)
    weight = rare * hit - (1 - rare) * miss
    slope = sign * first * weight
    bend = min(second * weight - rare * (first * hit) ** 2 - (1 - rare) * (first * miss) ** 2, 0.0)
    shift, ratio = back + v * slope, max(1 + v * bend, 1e-4)
    revise(beliefs, b, variance, shift, ratio / rest)
    site[2] = -bend / ratio
    site[3] = site[2] * (mean + shift) + slope
    return -(rare * math.log(p) if rare > 0 else 0.0) - ((1 - rare) * math.log(1 - p) if rare < 1 else 0.0)


class LogisticFilter(Filter):
    """The first outcomes meet a wide belief, and are matched badly: under a loose bound that widens the set for good.

    So they are kept, and for a while each new outcome has two of them matched again (expectation propagation).
    """

    kept: Tensor  # for each belief, the directions of its first outcomes
    sites: Tensor  # their offsets and outcomes, and their factors' precisions and pulls; the last site is scratch
    seen: Indices  # each belief's outcomes so far
    turn: Indices  # the site that it last matched again

    def __init__(self, dim: int, logits: int, scale: float | None) -> None:
        super().__init__(dim, logits, scale)
        count, room = len(self.spreads), min(8 * logits * dim, 1024)
        self.kept, self.sites = zeros(count, room, logits * dim), np.zeros((count, room + 1, 4))
        self.seen, self.turn = np.zeros(count, np.int64), np.zeros(count, np.int64)

    def schema(self) -> Schema:
        sites = {"site_rows": self.kept[:, :, : self.logits * len(self.pseudo)], "sites": self.sites}
        return super().schema() | sites | {"steps": self.seen, "last_site": self.turn}


@kernel
def binary_step(state: LogisticFilter, b: int, x: Vector, offset: float, y: float) -> float:
    """Forecast an outcome with the logit offset + x.theta, learn from it, and return the forecast's loss."""
    seen, room = state.seen[b], state.kept.shape[1]
    site = row(state.sites, b, min(seen, room))
    site[0], site[1], site[2], site[3] = offset, y, 0.0, 0.0
    loss = _match(state.beliefs, b, x, site)
    if seen < room:
        copy(row(state.kept, b, seen), x)
    for _ in range(2 if seen < 4 * room else 0):
        state.turn[b] = turn = state.turn[b] + 1 if state.turn[b] < min(seen, room - 1) else 0
        _match(state.beliefs, b, row(state.kept, b, turn), row(state.sites, b, turn))
    state.seen[b] = seen + 1
    return loss
