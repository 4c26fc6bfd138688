"""Bayesian forecasts of real outcomes, whose total loss has a closed form."""

import math

from fastcs._math.elementary import exp
from fastcs._math.regression import Regression, regress
from fastcs._math.sums import value
from fastcs._numba import Schema, inline, kernel, method
from fastcs._numba.lanes import iota, largest, power_of_two, total
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.spread import Spread, inflation, note, refresh


class NormalPrior(Threshold):
    """Known sigma, and the prior N(0, scale^2 I)."""

    options = "weights", "offset"
    fit: Regression
    variance: float

    def __init__(self, dim: int, sigma: float, scale: float) -> None:
        self.fit, self.variance = Regression(dim, (sigma / scale) ** 2), sigma**2

    def schema(self) -> Schema:
        return {"fit/": self.fit}

    @method
    def observe(self, seen: Observation) -> None:
        regress(self.fit, seen.x, seen.y - seen.offset, seen.weight)

    @method
    def settle(self, n: int, confidence: float) -> None:
        loss = (value(self.fit.squares) / self.variance + value(self.fit.log_det)) / 2
        self.absolute, self.relative = loss + confidence, confidence


@kernel
def _unknown_scale(squares: float, count: int) -> float:
    """A bound on the loss of `count` numbers forecast as N(0, 4^k), where k >= 0 has the prior 1/((k + 1)(k + 2)).

    Only the terms near the best k are summed, and leaving out the rest can only raise the loss.
    """
    if count <= 0:
        return 0.0
    k = iota() + min(max(math.floor(math.log2(max(squares / count, 1.0)) / 2) - 2, 0), 500)
    fits = -count * math.log(2) * k - squares / 2 * power_of_two(-2.0 * k)
    best = largest(fits)
    return -best - math.log(total(exp(fits - best) / ((k + 1.0) * (k + 2.0))))


class FlatPrior(Threshold):
    """Known sigma and no bound. A row in the span of the earlier ones gets the forecast of a flat prior.

    That forecast does not exist for the other rows, the openers, of which there are at most dim. They are forecast by
    the mean outcome so far, with errors on an unknown scale. The first has a scale to itself, to absorb an offset.
    """

    options = "weights", "offset"
    fit: Regression
    precision: float  # 1/sigma^2
    rows: int
    rank: int
    first: float  # the first opener's squared error
    later: float  # the sum of the others'
    mean: float  # of the outcomes, each times the root of its weight
    scatter: float  # their sum of squares about it

    def __init__(self, dim: int, precision: float = 0.0) -> None:
        self.fit, self.precision = Regression(dim, 0.0), precision

    def schema(self) -> Schema:
        errors = self.scalars(rank="rank", first_error="first", later_errors="later")
        return errors | self.scalars(count="rows", mean="mean", scatter="scatter") | {"fit/": self.fit}

    @method
    def observe(self, seen: Observation) -> None:
        flat_step(self, seen)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = _flat_loss(self, self.precision) + confidence, confidence


@inline
def flat_step(state: FlatPrior, seen: Observation) -> tuple[float, float]:
    """Returns what `regress` does."""
    y = math.sqrt(seen.weight) * (seen.y - seen.offset)
    error = y - state.mean
    residual, cosine = regress(state.fit, seen.x, seen.y - seen.offset, seen.weight)
    if cosine == 0:
        if state.rank == 0:
            state.first = error * error
        else:
            state.later += error * error
        state.rank += 1
    state.rows += 1
    state.mean += error / state.rows
    state.scatter += error * (y - state.mean)
    return residual, cosine


@kernel
def _flat_loss(state: FlatPrior, precision: float) -> float:
    first = _unknown_scale(state.first * precision, min(state.rank, 1))
    later = _unknown_scale(state.later * precision, state.rank - 1)
    return (value(state.fit.squares) * precision + value(state.fit.log_det)) / 2 + first + later


class UnknownSigma(FlatPrior):
    """The same forecasts, mixed over t = log sigma with the density 1/(2 + |t|)^2.

    The loss, constants included, is the variational bound from t ~ N(centre, variance), which errs upwards.
    """

    spread: Spread
    previous: float  # the last outcome that was not an opener's
    varied: bool  # whether two such have differed; until then the residuals may all be 0 by a tie

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.spread = Spread(self.fit, dim)

    def schema(self) -> Schema:
        return super().schema() | self.scalars(tied_outcome="previous", varied="varied") | {"spread/": self.spread}

    @method
    def observe(self, seen: Observation) -> None:
        refresh(self.spread)
        residual, cosine = flat_step(self, seen)
        note(self.spread, seen.x, seen.weight, residual**2, cosine**2)
        if cosine > 0:
            y = seen.y - seen.offset
            self.varied, self.previous = self.varied or (self.rows > self.rank + 1 and y != self.previous), y

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative, self.widening = math.inf, confidence, math.inf
        spare = n - self.rank
        if spare > 0 and self.scatter > 0:  # otherwise nothing has shown the size of the noise
            rounding = 1e-30 * (self.scatter + n * self.mean**2) + 1e-280
            precision, variance = spare / (value(self.fit.squares) + rounding), 0.5 / spare
            centre = variance - math.log(precision) / 2  # so that E 1/sigma^2 = precision
            prior = 2 * math.log(2 + math.sqrt(centre**2 + variance))
            entropy = math.log(2 * math.pi * math.e * variance) / 2
            constants = n * (centre + math.log(2 * math.pi) / 2)
            self.absolute = _flat_loss(self, precision) + constants + prior - entropy + confidence
            if self.varied:
                self.widening = inflation(self.spread, 1 / precision, 1 / precision) - 1
