"""Real outcomes with mean x.theta."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs import _checks
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import WIDTH, load, store
from fastcs.components.loss import Loss, Sampler
from fastcs.families.base import Family


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal noise with standard deviation `sigma`; None means that it is unknown."""

    sigma: float | None = None

    def __post_init__(self) -> None:
        if self.sigma is not None:
            object.__setattr__(self, "sigma", _checks.number("sigma", self.sigma, 1e-50, 1e50))

    @property
    def curvature(self) -> float | None:
        return None if self.sigma is None else self.sigma**-2

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return -LARGEST_ENTRY, LARGEST_ENTRY, False

    def _known_sigma(self) -> float:
        if self.sigma is None:
            raise ValueError("family must have a known noise level here: pass Gaussian(sigma=...)")
        return self.sigma

    def loss(self) -> Loss:
        link = _Loss()
        link.logits, link.spread, link.precision = 1, 0.0, self._known_sigma() ** -2
        return link

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        sampler = _Sampler()
        sampler.sigma = self._known_sigma()
        return sampler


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
    def constant(self, y: float) -> float:
        return math.log(2 * math.pi / self.precision) / 2


class _Sampler(Sampler):
    sigma: float

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        return z[0] + self.sigma * math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * v)
