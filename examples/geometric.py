"""A new family: geometric counts with a log link."""

import math
from dataclasses import dataclass

from fastcs.components import Sampler, ScalarLoss, Vector, method
from fastcs.families import Family


@dataclass(frozen=True)
class Geometric(Family):
    """Counts with mean mu = exp(x.theta), and P(y) = mu^y / (1 + mu)^(y + 1)."""

    outcomes = (0.0, 1e15, True)  # the least, the greatest, and whether they are whole

    def loss(self):
        return GeometricLoss(spread=1.0)

    def sampler(self, rewards=None):
        return GeometricSampler()


class GeometricLoss(ScalarLoss):
    @method
    def at(self, z: float, y: float) -> tuple[float, float, float]:
        odds = math.exp(-abs(z))  # which cannot overflow
        rare, common = odds / (1 + odds), 1 / (1 + odds)
        value = (y + 1) * math.log1p(odds) + (z if z > 0 else -y * z)
        slope = common - y * rare if z > 0 else rare - y * common
        return value, slope, (y + 1) * rare * common


class GeometricSampler(Sampler):
    @method
    def reward(self, z: Vector) -> float:
        return math.exp(z[0])

    @method
    def slope(self, z: Vector) -> float:
        return math.exp(z[0])

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        return -math.log(u) // math.log1p(math.exp(-z[0]))
