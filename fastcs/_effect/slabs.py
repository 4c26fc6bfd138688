"""For each direction c, a weighted sum of the rows that confines the parameter to a slab nearly across c."""

import math

import numpy as np

from fastcs._effect.ellipsoid import Ellipsoid, locate
from fastcs._math.linalg import combine, dot
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel
from fastcs._numba.lanes import row, zeros

_ROWS_PER_RHO = 8.5  # the boundary is then tightest at the planned rows, for delta near 0.05
_STEERING = 2.0
_MARGIN = 1.5  # times the relative standard error of the variance, since skewed outcomes often hide part of it
_UNSEEN = 16.0  # the heaviest row is charged this many variances that it may not yet have shown


class Slabs(State):
    """With weights q fixed before each outcome, a = sum q x and b = sum q y. Then b - a.theta is a martingale."""

    rho: float
    c: Matrix  # the directions, each divided by its `scale` so that no square overflows or vanishes
    scale: Vector
    a: Matrix
    b: Vector
    clock: Vector  # the rows since c was spanned
    model: Vector  # sum q^2
    seen: Vector  # sum q^2 e^2
    concentration: Vector  # sum q^4 e^4 / seen^2
    heaviest: Vector  # max q^2
    white_c: Matrix  # c and a in the ellipsoid's coordinates
    white_a: Matrix
    estimate: Vector  # c.estimate, or NaN while c is not spanned
    gap: Vector  # b - a.estimate
    white_x: Vector
    rest: Vector  # scratch

    def __init__(self, count: int, dim: int, planned_rows: int) -> None:
        self.dim, self.rho = dim, planned_rows / _ROWS_PER_RHO
        self.c, self.a, self.white_c, self.white_a = zeros(4, count, dim + 1)
        self.scale, self.b, self.clock, self.gap = np.zeros((4, count))
        self.model, self.seen, self.concentration, self.heaviest = np.zeros((4, count))
        self.estimate = np.full(count, math.nan)
        self.white_x, self.rest = zeros(2, dim + 1)

    def schema(self) -> Schema:
        vectors = dict(directions=self.c, a=self.a, whitened_directions=self.white_c, whitened_a=self.white_a)
        sums = dict(count=self.clock, weight_squares=self.model, residual_squares=self.seen, heaviest=self.heaviest)
        rest = dict(
            scales=self.scale, b=self.b, concentration=self.concentration, estimates=self.estimate, gaps=self.gap
        )
        return {**{key: x[:, : self.dim] for key, x in vectors.items()}, **sums, **rest}

    def aim(self, directions: np.ndarray) -> None:
        """Set the directions, none of them zero, before the first row."""
        self.scale[:] = abs(directions).max(axis=1)
        self.c[:, : directions.shape[1]] = directions / self.scale[:, None]


@inline
def weigh(slabs: Slabs, ellipsoid: Ellipsoid, x: Vector, y: float, square: float, kept: float) -> None:
    """Take in a row that the ellipsoid has just included, with what that returned."""
    white_x = slabs.white_x
    _, fitted = locate(ellipsoid, white_x, x)
    gain = _STEERING / math.sqrt(math.sqrt(dot(white_x, white_x) + 1e-30))
    for i in range(len(slabs.c)):
        a, white_c, white_a = row(slabs.a, i), row(slabs.white_c, i), row(slabs.white_a, i)
        spanned, estimate = locate(ellipsoid, white_c, row(slabs.c, i))
        if not spanned:
            slabs.estimate[i] = math.nan
            continue
        _, reached = locate(ellipsoid, white_a, a)
        slabs.clock[i] += 1
        inverse = 1 / math.sqrt(dot(white_c, white_c))
        along = dot(white_x, white_c) * inverse
        astray = dot(white_x, white_a) - along * (dot(white_a, white_c) * inverse)
        q = kept * (math.sqrt(slabs.clock[i]) * along - gain * astray)  # the second term steers a back towards c
        combine(a, 1.0, a, q, x)
        combine(white_a, 1.0, white_a, q, white_x)
        slabs.b[i] += q * y
        slabs.model[i] += q * q
        slabs.seen[i] += q * q * square
        if slabs.seen[i] > 0:
            part = q * q * square / slabs.seen[i]
            slabs.concentration[i] = slabs.concentration[i] * (1 - part) ** 2 + part * part
        slabs.heaviest[i] = max(slabs.heaviest[i], q * q)
        slabs.estimate[i], slabs.gap[i] = estimate * slabs.scale[i], slabs.b[i] - reached - q * fitted


@inline
def boundary(slabs: Slabs, i: int, confidence: float) -> float:
    """Robbins' normal mixture bound on |b - a.theta|, for rows with a variance of 1."""
    return math.sqrt((slabs.model[i] + slabs.rho) * (math.log(1 + slabs.model[i] / slabs.rho) + 2 * confidence))


@inline
def noise(slabs: Slabs, i: int, variance: float) -> float:
    """The standard deviation to allow the rows that carry weight, given the variance of all rows."""
    if slabs.model[i] == 0:
        return math.inf
    seen, unseen = max(slabs.seen[i] / slabs.model[i] / variance, 1.0), _UNSEEN * slabs.heaviest[i] / slabs.model[i]
    margin = 1 + _MARGIN * math.sqrt(slabs.concentration[i])
    return math.sqrt(variance * math.sqrt(seen * seen + unseen * unseen)) * margin


@kernel
def cut(slabs: Slabs, i: int, bound: float, radius: float) -> tuple[float, float]:
    """The range of c.theta over the part of the ball in which |b - a.theta| <= bound.

    The slab is stretched if need be to reach the ball's centre, so the range holds the estimate and is never empty.
    """
    white_c, white_a, estimate, scale = row(slabs.white_c, i), row(slabs.white_a, i), slabs.estimate[i], slabs.scale[i]
    if math.isnan(estimate) or radius == math.inf:
        return -math.inf, math.inf
    length, size = math.sqrt(dot(white_c, white_c)), math.sqrt(dot(white_a, white_a))
    if size == 0:
        return estimate - scale * radius * length, estimate + scale * radius * length
    inverse = 1 / size
    along = dot(white_c, white_a) * inverse
    combine(slabs.rest, 1.0, white_c, -along * inverse, white_a)
    across, free = math.sqrt(dot(slabs.rest, slabs.rest)), radius * along / length
    first, last = min((slabs.gap[i] - bound) * inverse, 0.0), max((slabs.gap[i] + bound) * inverse, 0.0)
    down, up = min(max(-free, first), last), min(max(free, first), last)  # each end's coordinate along a
    low = along * down - across * math.sqrt(max((radius - down) * (radius + down), 0.0))
    high = along * up + across * math.sqrt(max((radius - up) * (radius + up), 0.0))
    return estimate + scale * low, estimate + scale * high
