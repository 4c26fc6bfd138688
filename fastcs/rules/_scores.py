"""Checks and scores of users' forecasts. A forecast is a distribution's parameters, so no constant can be dropped."""

import math

from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import State, Vector, kernel, method
from fastcs.families import Family, Gaussian, Logistic, Multinomial, Poisson
from fastcs.families.poisson import stirling

_TINY = 1e-100  # chances and means are raised to this, so that one overconfident forecast does not cost infinity


class Score(State):
    expects: str  # what a forecast must be, for error messages

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        """-log q(y) in the units of the family's loss, or NaN whatever y is if the forecast is no distribution."""
        return math.nan


def score(family: Family) -> Score:
    state: Score
    if isinstance(family, Logistic):
        state = _Chance()
        state.expects = "one probability"
    elif isinstance(family, Multinomial):
        state = _Chances()
        state.classes, state.expects = family.classes, f"{family.classes} probabilities that sum to 1, class 0 first"
    elif isinstance(family, Poisson):
        state = _NegativeBinomial()
        state.dispersion = family.phi
        state.expects = f"a mean of at least 0, or a mean and a variance of at least {family.phi:g} times it"
    else:
        assert isinstance(family, Gaussian)
        state = _Normal()
        state.variance = (family.sigma or 0.0) ** 2
        state.expects = ("a mean, or " if family.sigma else "") + "a mean and a positive variance"
    return state


class _Chance(Score):
    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not (len(forecast) == 1 and 0 <= forecast[0] <= 1):
            return math.nan
        return -y * math.log(max(forecast[0], _TINY)) - (1 - y) * math.log(max(1 - forecast[0], _TINY))


class _Chances(Score):
    classes: int

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        mass = 0.0
        for k in range(len(forecast)):
            mass += forecast[k] if forecast[k] >= 0 else math.nan
        if not (len(forecast) == self.classes and abs(mass - 1) <= 1e-5):
            return math.nan
        return -math.log(max(forecast[int(y)] / mass, _TINY))


class _Normal(Score):
    variance: float  # the noise's; 0 if it is unknown

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not 1 <= len(forecast) <= 2:
            return math.nan
        mean, variance = forecast[0], forecast[1] if len(forecast) == 2 else self.variance
        if not (abs(mean) <= LARGEST_ENTRY and 0 < variance < math.inf):
            return math.nan
        variance = max(variance, _TINY)
        unit = self.variance if self.variance > 0 else 1 / (2 * math.pi)
        return ((y - mean) ** 2 / variance + math.log(variance) - math.log(unit)) / 2


@kernel
def _log_ratio(a: float, b: float, difference: float) -> float:
    """log(a/b), accurate when a is near b."""
    return math.log1p(difference / b) if a > b / 2 else math.log(a / b)


class _NegativeBinomial(Score):
    dispersion: float

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not (1 <= len(forecast) <= 2 and 0 <= forecast[0] <= LARGEST_ENTRY):
            return math.nan
        count, mean = y / self.dispersion, max(forecast[0] / self.dispersion, _TINY)
        excess = (forecast[1] / self.dispersion - forecast[0]) / self.dispersion if len(forecast) == 2 else 0.0
        if not -1e-9 * mean <= excess < math.inf:
            return math.nan
        result = count * _log_ratio(count, mean, count - mean) if count > 0 else 0.0
        if excess <= 1e-12 * mean:
            return result - (count - mean)
        shape = max(mean * mean / excess, _TINY)
        result += stirling(shape) - stirling(shape + count) + math.log1p(count / shape)
        return result - (shape + count) * _log_ratio(shape + count, shape + mean, count - mean)
