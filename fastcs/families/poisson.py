"""Counts with mean exp(x.theta)."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs import _checks
from fastcs._math.elementary import exp, expm1, log
from fastcs._math.linalg import combine, copy, dot
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Schema, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, load, minimum, row, store, where, zeros
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler
from fastcs.components.observation import Observation
from fastcs.components.score import TINY, Score
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.poisson import LEAST_COUNT, PoissonFilter
from fastcs.families.base import ALARM, Family

_LARGEST_COUNT = 1e15  # a double holds every whole number up to here


@dataclass(frozen=True)
class Poisson(Family):
    """Counts with the mean mu = e^z and the loss (mu - y z)/phi at z = x.theta: y/phi is treated as Poisson.

    Parameters
    ----------
    dispersion : float, optional
        phi, at least 1. None means unknown: the default rule then widens its set by what the residuals show, and all
        else takes it to be 1. A stated phi is valid if log E exp(t y) <= mu (exp(phi t) - 1)/phi for all t, as for
        Poisson clusters of at most phi events. For negative-binomial counts it is only approximate.

    Examples
    --------
    >>> Poisson().phi, Poisson(dispersion=2).phi
    (1.0, 2.0)
    """

    options = "weights", "offset", "exposure"
    dispersion: float | None = None

    def __post_init__(self) -> None:
        if self.dispersion is not None:
            object.__setattr__(self, "dispersion", _checks.number("dispersion", self.dispersion))
        if self.phi < 1:
            raise ValueError(f"dispersion must be at least 1, not {self.dispersion}")

    @property
    def phi(self) -> float:
        """The dispersion in the likelihood."""
        return self.dispersion or 1.0

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return 0.0, _LARGEST_COUNT, True

    def loss(self) -> Loss:
        link = _Loss(1.0)
        link.weight = 1 / self.phi
        return link

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        sampler = _Sampler()
        sampler.size = size = math.floor(self.phi)
        sampler.larger = self.phi - size
        return sampler

    def mean(self, z: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(z)

    def forecaster(self, dim: int, scale: float | None) -> Threshold:
        return PoissonFilter(dim, self.dispersion, scale)

    def score(self) -> Score:
        score = _Score(f"a mean of at least 0, or a mean and a variance of at least {self.phi:g} times it")
        score.dispersion = self.phi
        return score

    def lipschitz(self, dim: int, norm_bound: float) -> Lipschitz:
        state = _Lipschitz(dim, norm_bound)
        state.log_means, state.moment, state.weight = -math.inf, zeros(dim), 1 / self.phi
        return state

    def _overdispersion(self, region: LikelihoodRegion, spare: int) -> str | None:
        X, y, counts = (history := region.span.history).rows()
        if counts.sum() != history.n:  # a stored row no longer tells a weight from repeats
            return None
        logits = np.clip(X @ region.estimate[: X.shape[1]] + np.resize(history.stored_offsets(), len(X)), -200, 200)
        y, mean = y / self.phi, np.exp(logits) / self.phi
        # (y - mean)^2 - y has mean 0 and variance 2 mean^2 for Poisson counts. The weights keep rare counts, whose
        # residuals are heavy-tailed, from raising false alarms.
        weight = 1 / np.maximum(mean, 1)
        excess, variance = counts @ (weight * ((y - mean) ** 2 - y)), 2 * counts @ (weight * mean) ** 2
        if excess > ALARM * math.sqrt(variance) + ALARM**2:
            found = self.phi * (counts @ ((y - mean) ** 2 / mean)) / spare
            return (
                f"the counts are overdispersed, so the bounds are too narrow: Pearson residuals suggest "
                f"Poisson(dispersion={found:.2g}) or more. Poisson() with the default rule allows for any dispersion"
            )
        return None

    def _noise(self, region: LikelihoodRegion) -> float:
        return math.sqrt(region.stream.travel) / 2


@kernel
def stirling(y: float) -> float:
    """log y! - y log y + y: the negative log-likelihood of a count under the mean y."""
    if y < 30:
        return math.lgamma(y + 1) - y * math.log(y) + y if y > 0 else 0.0
    q = 1 / (y * y)  # the direct form cancels
    return math.log(2 * math.pi * y) / 2 + (1 / 12 - q * (1 / 360 - q * (1 / 1260 - q / 1680))) / y


class _Loss(Loss):
    weight: float

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        for s in range(0, length, WIDTH):
            outcome, times = load(y, s), load(count, s) * self.weight
            # Measuring the logit from log y keeps the loss of a large count free of cancellation.
            unit = where(outcome > LEAST_COUNT, outcome, 1.0)
            t = minimum(load(z, 0, s) - log(unit), 200.0)
            mean = unit * exp(t)
            residual = where(outcome > LEAST_COUNT, unit * expm1(t), mean)
            store(out, 0, s, times * (residual - outcome * t))
            store(out, 1, s, times * residual)
            store(out, 2, s, times * mean)

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        for order in range(3, 6):
            copy(row(out, order), row(out, 2))

    @method
    def constant(self, y: float, weight: float) -> float:
        return stirling(y * weight * self.weight)


@kernel
def _count(mean: float, u: float) -> float:
    """A Poisson count by inversion, taking the counts in order of distance from a start near the mode."""
    if not mean < 1e12:
        raise ValueError("theta gives an arm a Poisson mean above 1e12")
    up = down = math.floor(mean) if mean > 30 else 0.0
    above = below = math.exp(up * math.log1p((mean - up) / up) - (mean - up) - stirling(up) if up else -mean)
    u -= above
    while u > 0 and above > 1e-30:
        if down > 0:
            below *= down / mean
            down -= 1
            u -= below
            if u <= 0:
                return down
        up += 1
        above *= mean / up
        u -= above
    return up


class _Sampler(Sampler):
    """Events come in clusters of `size`, but for the share `larger` that come in clusters of one more.

    The variance is then size + larger times the mean.
    """

    size: float
    larger: float

    @method
    def reward(self, z: Vector) -> float:
        return math.exp(z[0])

    @method
    def slope(self, z: Vector) -> float:
        return math.exp(z[0])

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        mean, size = math.exp(z[0]), self.size
        count = size * _count((1 - self.larger) * mean / size, u)
        return count + (size + 1) * _count(self.larger * mean / (size + 1), v) if self.larger else count


@kernel
def _log_ratio(a: float, b: float, difference: float) -> float:
    """log(a/b), accurate when a is near b."""
    return math.log1p(difference / b) if a > b / 2 else math.log(a / b)


class _Score(Score):
    dispersion: float

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not (1 <= len(forecast) <= 2 and 0 <= forecast[0] <= LARGEST_ENTRY):
            return math.nan
        count, mean = y / self.dispersion, max(forecast[0] / self.dispersion, TINY)
        excess = (forecast[1] / self.dispersion - forecast[0]) / self.dispersion if len(forecast) == 2 else 0.0
        if not -1e-9 * mean <= excess < math.inf:
            return math.nan
        result = count * _log_ratio(count, mean, count - mean) if count > 0 else 0.0
        if excess <= 1e-12 * mean:
            return result - (count - mean)
        shape = max(mean * mean / excess, TINY)
        result += stirling(shape) - stirling(shape + count) + math.log1p(count / shape)
        return result - (shape + count) * _log_ratio(shape + count, shape + mean, count - mean)


class _Lipschitz(Lipschitz):
    options = "weights", "offset"
    log_means: float  # log sum |x| exp(S |x|)
    moment: Vector  # sum y x
    weight: float  # 1/dispersion

    def schema(self) -> Schema:
        return self.scalars(log_means="log_means") | {"moment": self.moment[: self.size]}

    @method
    def observe(self, seen: Observation) -> None:
        norm = math.sqrt(dot(seen.x, seen.x))
        largest = math.log(seen.weight) + math.log(norm) + self.norm_bound * norm + seen.offset
        self.log_means = np.logaddexp(self.log_means, largest)
        combine(self.moment, 1.0, self.moment, seen.weight * seen.y, seen.x)

    @method
    def log_lipschitz(self, n: int) -> float:
        return math.log(self.weight) + np.logaddexp(self.log_means, math.log(dot(self.moment, self.moment)) / 2)
