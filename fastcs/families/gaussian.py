"""Real outcomes with mean x.theta."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fastcs import _checks
from fastcs._loss.gaussian import GaussianStream
from fastcs._math.linalg import add_outer, combine
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Schema, Vector, method
from fastcs._numba.lanes import WIDTH, largest, load, splat, store, zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler
from fastcs.components.observation import Observation
from fastcs.components.score import TINY, Score
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.gaussian import FlatPrior, NormalPrior, UnknownSigma
from fastcs.families.base import ALARM, ConfidenceSet, Family


@dataclass(frozen=True)
class Gaussian(Family):
    """Real outcomes with normal noise, and the loss (y - x.theta)^2 / (2 sigma^2).

    Parameters
    ----------
    sigma : float, optional
        The noise's standard deviation. None means that it is unknown.

    Examples
    --------
    >>> Gaussian(sigma=2).curvature
    0.25
    """

    sigma: float | None = None

    quadratic = True
    options = "weights", "offset"

    def __post_init__(self) -> None:
        if self.sigma is not None:
            object.__setattr__(self, "sigma", _checks.number("sigma", self.sigma, 1e-50, 1e50))

    @property
    def curvature(self) -> float | None:
        return None if self.sigma is None else self.sigma**-2

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return -LARGEST_ENTRY, LARGEST_ENTRY, False

    def mean(self, z: np.ndarray) -> np.ndarray:
        return z

    def _known_sigma(self) -> float:
        if self.sigma is None:
            raise ValueError("family must have a known noise level here: pass Gaussian(sigma=...)")
        return self.sigma

    def loss(self) -> Loss:
        link = _Loss(0.0)
        link.precision = self._known_sigma() ** -2
        return link

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        sampler = _Sampler()
        sampler.sigma = self._known_sigma()
        return sampler

    def offers(self, part: str) -> bool:
        return super().offers(part) and (self.sigma is not None or part not in ("loss", "sampler", "lipschitz"))

    def forecaster(self, dim: int, scale: float | None) -> Threshold:
        if self.sigma is None:
            return UnknownSigma(dim)
        return FlatPrior(dim, self.sigma**-2) if scale is None else NormalPrior(dim, self.sigma, scale)

    def score(self) -> Score:
        score = _Score(("a mean, or " if self.sigma else "") + "a mean and a positive variance")
        score.variance = (self.sigma or 0.0) ** 2
        return score

    def lipschitz(self, dim: int, norm_bound: float) -> Lipschitz:
        state = _Lipschitz(dim, norm_bound)
        state.gram, state.moment, state.weight = zeros(dim, dim), zeros(dim), self._known_sigma() ** -2
        return state

    def _confidence_set(self, threshold: Threshold, dim: int) -> ConfidenceSet:
        stream = GaussianStream(self.sigma, threshold, dim, self.outcomes)
        return stream, functools.partial(GaussianRegion, stream)

    def _overdispersion(self, region: GaussianRegion, spare: int) -> str | None:
        if self.sigma is None or region.stream.threshold.penalty:
            return None
        found = self._noise(region) * math.sqrt(region.stream.n / spare)
        # Wilson and Hilferty's cube root of chi-square
        if (found / self.sigma) ** (2 / 3) - 1 <= ALARM * math.sqrt(2 / (9 * spare)):
            return None
        return f"the residuals suggest sigma = {found:.2g}, so the bounds are too narrow: raise it, or use sigma=None"

    def _noise(self, region: GaussianRegion) -> float:
        return abs(region.moments.factor[-1, region.stream.dim]) / math.sqrt(region.stream.n)


class _Loss(Loss):
    precision: float

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        for s in range(0, length, WIDTH):
            error, weight = load(z, 0, s) - load(y, s), load(count, s) * self.precision
            store(out, 0, s, 0.5 * weight * error * error)
            store(out, 1, s, weight * error)
            store(out, 2, s, weight)

    @method
    def constant(self, y: float, weight: float) -> float:
        return math.log(2 * math.pi / (weight * self.precision)) / 2


class _Sampler(Sampler):
    sigma: float

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        return z[0] + self.sigma * math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * v)


class _Score(Score):
    variance: float  # the noise's; 0 if it is unknown

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        if not 1 <= len(forecast) <= 2:
            return math.nan
        mean, variance = forecast[0], forecast[1] if len(forecast) == 2 else self.variance
        if not (abs(mean) <= LARGEST_ENTRY and 0 < variance < math.inf):
            return math.nan
        variance = max(variance, TINY)
        unit = self.variance if self.variance > 0 else 1 / (2 * math.pi)
        return ((y - mean) ** 2 / variance + math.log(variance) - math.log(unit)) / 2


class _Lipschitz(Lipschitz):
    options = "weights", "offset"
    gram: Matrix
    moment: Vector  # sum y x
    weight: float  # 1/sigma^2

    def schema(self) -> Schema:
        return {"gram": self.gram[:, : self.size], "moment": self.moment[: self.size]}

    @method
    def observe(self, seen: Observation) -> None:
        add_outer(self.gram, seen.weight, seen.x)
        combine(self.moment, 1.0, self.moment, seen.weight * (seen.y - seen.offset), seen.x)

    @method
    def log_lipschitz(self, n: int) -> float:
        # The trace and the largest absolute column sum each bound G's largest eigenvalue, at no more than d^2.
        gram, trace, column, moment = self.gram, 0.0, 0.0, 0.0
        for j in range(0, gram.shape[1], WIDTH):
            sums = splat(0.0)
            for i in range(len(gram)):
                sums += abs(load(gram, i, j))
            column = max(column, largest(sums))
        for i in range(len(gram)):
            trace += gram[i, i]
            moment = math.hypot(moment, self.moment[i])
        return math.log(self.weight) + math.log(self.norm_bound * min(trace, column) + moment)
