"""Bayesian forecasts of real outcomes, whose total loss has a closed form."""

from fastcs._numba import Vector, method
from fastcs.engine.interfaces import Threshold
from fastcs.forecasters.regression import Regression, regress
from fastcs.forecasters.tally import value


class NormalPrior(Threshold):
    """Known sigma, and the prior N(0, scale^2 I)."""

    fit: Regression
    variance: float

    def __init__(self, dim: int, sigma: float, scale: float) -> None:
        self.fit, self.variance = Regression(dim, (sigma / scale) ** 2), sigma**2

    @method
    def observe(self, x: Vector, y: float) -> None:
        regress(self.fit, x, y)

    @method
    def settle(self, n: int, confidence: float) -> None:
        loss = (value(self.fit.squares) / self.variance + value(self.fit.log_det)) / 2
        self.absolute, self.relative = loss + confidence, confidence
