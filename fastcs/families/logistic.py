"""Outcomes in [0, 1] with mean 1 / (1 + exp(-x.theta))."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs._math.elementary import exp, log1p
from fastcs._numba import Matrix, Schema, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, load, maximum, store, where
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler
from fastcs.components.observation import Observation
from fastcs.components.score import TINY, Score
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.binomial import BinomialFilter
from fastcs.families.base import Family


@dataclass(frozen=True)
class Logistic(Family):
    """Binary outcomes, with the loss log(1 + e^z) - y z at z = x.theta.

    The sets stay valid for any outcome in [0, 1] with the mean 1 / (1 + e^-z). Once a row has several trials, or
    a weight above 1, the default rule widens its set by what the residuals show.

    Examples
    --------
    >>> Logistic().outcomes
    (0.0, 1.0, False)
    """

    options = "weights", "offset", "trials"
    lipschitz_needs_unit_rows = True

    @property
    def discrete(self) -> bool:
        return True  # it accepts fractions, but draws none

    @property
    def curvature(self) -> float:
        return 0.25

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return 0.0, 1.0, False

    def loss(self) -> Loss:
        return _Loss(1.0)

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        return _Sampler()

    def mean(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -z))

    def forecaster(self, dim: int, scale: float | None) -> Threshold:
        return BinomialFilter(dim, scale)

    def score(self) -> Score:
        return _Score("one probability")

    def lipschitz(self, dim: int, norm_bound: float) -> Lipschitz:
        return _Lipschitz(dim, norm_bound)


class _Loss(Loss):
    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        # Working from the less likely outcome keeps relative accuracy far into both tails.
        for s in range(0, length, WIDTH):  # a pass of its own lets the processor overlap more rows
            store(out, 0, s, exp(-abs(load(z, 0, s))))
        for s in range(0, length, WIDTH):
            logit, outcome, times, odds = load(z, 0, s), load(y, s), load(count, s), load(out, 0, s)
            rare = odds / (1.0 + odds)
            store(out, 0, s, times * (maximum(logit, 0.0) - outcome * logit + log1p(odds)))
            store(out, 1, s, times * where(logit > 0.0, (1.0 - outcome) - rare, rare - outcome))
            store(out, 2, s, times * rare * (1.0 - rare))

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        for s in range(0, len(y), WIDTH):
            mean = load(y, s) + load(out, 1, s) / maximum(load(count, s), 1e-300)
            variance, skew, second = mean * (1.0 - mean), 1.0 - 2.0 * mean, load(out, 2, s)
            store(out, 3, s, second * skew)
            store(out, 4, s, second * (1.0 - 6.0 * variance))
            store(out, 5, s, second * skew * (1.0 - 12.0 * variance))


class _Sampler(Sampler):
    @method
    def reward(self, z: Vector) -> float:
        return 1 / (1 + math.exp(-z[0]))

    @method
    def slope(self, z: Vector) -> float:
        odds = math.exp(-abs(z[0]))
        return odds / (1 + odds) ** 2

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        return 1.0 if u < self.reward(z) else 0.0


class _Score(Score):
    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not (len(forecast) == 1 and 0 <= forecast[0] <= 1):
            return math.nan
        return -y * math.log(max(forecast[0], TINY)) - (1 - y) * math.log(max(1 - forecast[0], TINY))


@kernel
def logistic_log_lipschitz(n: float, S: float) -> float:
    return math.log((1 + S / 2) * n)


class _Lipschitz(Lipschitz):
    options = "whole weights", "offset"  # a row's gradient is at most 1 whatever its offset
    repeats: float  # the weights, less 1 for each row

    def schema(self) -> Schema:
        return self.scalars(repeats="repeats")

    @method
    def observe(self, seen: Observation) -> None:
        self.repeats += seen.weight - 1

    @method
    def log_lipschitz(self, n: int) -> float:
        return logistic_log_lipschitz(n + self.repeats, self.norm_bound)
