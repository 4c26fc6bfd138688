"""The least-squares fit of the working rows, and the default rule's ellipsoid around it."""

import math

from fastcs._math.sums import value
from fastcs._math.tolerances import RANK_TOLERANCE
from fastcs._math.triangular import whiten
from fastcs._numba import Schema, State, Vector, inline, kernel
from fastcs.components.observation import Observation
from fastcs.families._forecasters.gaussian import FlatPrior, flat_step
from fastcs.families._forecasters.spread import Spread, inflation, note, refresh


class Ellipsoid(State):
    """Its rows are scaled so that the model gives them one variance. Vectors have room for dim + 1 entries."""

    forecaster: FlatPrior
    known: bool  # whether that variance is known to be at most 1. If not, there is a `spread`,
    least: float  # and it is taken to be at least this
    spread: Spread
    size: float  # the sum of the squared responses

    def __init__(self, dim: int, known: bool, least: float) -> None:
        self.forecaster, self.known, self.least = FlatPrior(dim), known, least
        if not known:
            self.spread = Spread(self.forecaster.fit, dim)

    def schema(self) -> Schema:
        spread = {} if self.known else {"spread/": self.spread}
        return self.scalars(response_squares="size") | {"forecaster/": self.forecaster, **spread}


@inline
def prepare(ellipsoid: Ellipsoid) -> None:
    """Do the work that may be interrupted, before any part takes in a row."""
    if not ellipsoid.known:
        refresh(ellipsoid.spread)


@inline
def include(ellipsoid: Ellipsoid, x: Vector, y: float) -> tuple[float, float]:
    """Take in a row. Returns its squared recursive residual, and 1 less the leverage that it now has."""
    residual, cosine = flat_step(ellipsoid.forecaster, Observation(x, y, 1.0, 0.0))
    ellipsoid.size += y * y
    square, kept = residual**2, cosine**2
    if not ellipsoid.known:
        note(ellipsoid.spread, x, 1.0, square, kept)
    return square, kept


@kernel
def locate(ellipsoid: Ellipsoid, out: Vector, x: Vector) -> tuple[bool, float]:
    """Put x in the coordinates that make the ellipsoid a ball. Returns whether the rows span it, and x.estimate."""
    factor = ellipsoid.forecaster.fit.factor
    spanned = whiten(out, factor, x)
    fitted, out[len(factor)] = 0.0 - out[len(factor)], 0.0  # the responses' column has collected -x.estimate
    return spanned, fitted


@inline
def mean_square(ellipsoid: Ellipsoid) -> float:
    """The variance that the residuals show."""
    forecaster = ellipsoid.forecaster
    return max(value(forecaster.fit.squares) / max(forecaster.rows - forecaster.rank, 1), ellipsoid.least)


@kernel
def extent(ellipsoid: Ellipsoid, confidence: float) -> tuple[float, float]:
    """The ball's radius, and the rows' variance. Both are infinite until the residuals have shown some noise."""
    forecaster, variance, factor = ellipsoid.forecaster, 1.0, 1.0
    squares, spare = value(forecaster.fit.squares), forecaster.rows - forecaster.rank
    if not ellipsoid.known:
        variance = mean_square(ellipsoid)
        if spare == 0 or variance * spare <= RANK_TOLERANCE**2 * ellipsoid.size + 1e-280:
            return math.inf, math.inf
        factor = variance * inflation(ellipsoid.spread, variance, variance)
    forecaster.precision = 1 / variance
    forecaster.settle(forecaster.rows, confidence)
    return math.sqrt(factor * max(2 * forecaster.absolute - squares / variance, 2 * confidence)), variance
