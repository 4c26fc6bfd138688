"""Outcomes in [0, 1] with mean 1 / (1 + exp(-x.theta))."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import WIDTH, load, maximum, store, where
from fastcs.engine.elementary import exp, log1p
from fastcs.engine.interfaces import Link, Sampler
from fastcs.families.base import Family


@dataclass(frozen=True)
class Logistic(Family):
    """Binary outcomes. The sets stay valid for any outcome in [0, 1] with the same mean."""

    @property
    def curvature(self) -> float:
        return 0.25

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return 0.0, 1.0, False

    def link(self) -> Link:
        link = _Link()
        link.logits, link.spread = 1, 1.0
        return link

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        return _Sampler()


class _Link(Link):
    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        for s in range(0, length, WIDTH):
            logit, outcome, times = load(z, 0, s), load(y, s), load(count, s)
            # Working from the less likely outcome keeps relative accuracy far into both tails.
            odds = exp(-abs(logit))
            rare = odds / (1.0 + odds)
            store(out, 0, s, times * (maximum(logit, 0.0) - outcome * logit + log1p(odds)))
            store(out, 1, s, times * where(logit > 0.0, (1.0 - outcome) - rare, rare - outcome))
            store(out, 2, s, times * rare * (1.0 - rare))

    @method
    def higher(self, z: Matrix, length: int, out: Matrix) -> None:
        for s in range(0, length, WIDTH):
            mean = 1.0 / (1.0 + exp(-load(z, 0, s)))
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
