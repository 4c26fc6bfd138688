"""Counts with mean exp(x.theta)."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs import _checks
from fastcs._math.elementary import exp, expm1, log
from fastcs._math.linalg import copy
from fastcs._numba import Matrix, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, load, maximum, minimum, row, store, where
from fastcs.components.loss import Loss, Sampler
from fastcs.families.base import Family

_LARGEST_COUNT = 1e15  # a double holds every whole number up to here


@dataclass(frozen=True)
class Poisson(Family):
    """Counts. With `dispersion` phi, y/phi is treated as Poisson with mean mu/phi.

    None means unknown: the default rule then widens its set by what the residuals show, and all else takes it to be 1.
    A stated phi is valid if log E exp(t y) <= mu (exp(phi t) - 1)/phi for all t, as for Poisson clusters of at most
    phi events. For negative-binomial counts it is only approximate.
    """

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
        link = _Loss()
        link.logits, link.spread, link.weight = 1, 1.0, 1 / self.phi
        return link

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        sampler = _Sampler()
        sampler.size = size = math.floor(self.phi)
        sampler.larger = self.phi - size
        return sampler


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
            unit = maximum(outcome, 1.0)
            t = minimum(load(z, 0, s) - log(unit), 200.0)
            mean = unit * exp(t)
            residual = where(outcome > 0.0, unit * expm1(t), mean)
            store(out, 0, s, times * (residual - outcome * t))
            store(out, 1, s, times * residual)
            store(out, 2, s, times * mean)

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        for order in range(3, 6):
            copy(row(out, order), row(out, 2))

    @method
    def constant(self, y: float) -> float:
        return stirling(y * self.weight)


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
