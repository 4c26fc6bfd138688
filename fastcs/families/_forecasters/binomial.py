"""Forecasts for logistic rows, each the mean of any number of binary outcomes.

The likelihood of a heavy row is far narrower than the belief, which defeats quadrature. So a row whose weight is not 1
is charged the variational bound on its forecast's loss, as a count is. docs/rules.md has the argument.
"""

import math

import numpy as np

from fastcs._numba import Schema, inline, interpret, kernel, method
from fastcs.components.observation import Observation
from fastcs.families._forecasters.belief import project, revise
from fastcs.families._forecasters.filter import filter_row, mixture_loss
from fastcs.families._forecasters.logistic import LogisticFilter, binary_step
from fastcs.families._forecasters.spread import Spread, count_inflation, note, refresh


@inline
def _chances(t: float) -> tuple[float, float]:
    """mu(t) and mu(-t), each to full relative accuracy."""
    odds = math.exp(-abs(t))
    rare, common = odds / (1 + odds), 1 / (1 + odds)
    return (common, rare) if t > 0 else (rare, common)


@kernel
def _posterior(m: float, v: float, y: float, weight: float) -> tuple[float, float, float]:
    """For z ~ N(m, v): the shift in the mean and the information of the best normal posterior, and its bound.

    For z ~ N(a, s) and any c, E log(1 + e^z) <= c^2 s/2 + log(1 + e^t), where t = a + (1 - 2c) s/2. The best c is
    mu(t), which leaves one equation in t - m. The bound holds however roughly that is solved.
    """
    gap, low, high = 0.0, v * (weight * (y - 1) - 0.5), v * (weight * y + 0.5)
    for left in range(100, -1, -1):
        c, rest = _chances(m + gap)
        gain = v * weight * c * rest
        s = v / (1 + gain)
        shift = gap - (rest - c) * s / 2
        excess = shift - v * weight * (y * rest - (1 - y) * c)
        slope = 1 + gain + s * (c * rest + (rest - c) ** 2 * gain / (2 + 2 * gain))
        if not left or (excess * excess < 1e-6 * v * slope and abs(excess) < 1e-3 * slope):  # within about 1e-6 nats
            break
        low, high = (low, gap) if excess > 0 else (gap, high)
        step = -excess / slope
        gap += step if abs(step) < 0.1 else math.copysign(math.log1p(abs(step)), step)
        gap = gap if low < gap < high else (low + high) / 2
    t = m + gap
    fit = max(t, 0.0) - y * t + math.log1p(math.exp(-abs(t))) + (y * rest * rest + (1 - y) * c * c) * s / 2
    return shift, gain / v, weight * fit + (shift * shift / v + math.log1p(gain) - gain / (1 + gain)) / 2


class BinomialFilter(LogisticFilter):
    """The trials of one row need not be independent, so from the first weight above 1 the spread is unknown."""

    options = "weights", "offset"
    grouped: bool  # whether there has been such a weight, and so whether there is a `spread`
    heaviest: float
    spread: Spread
    pearson: float  # the sum of the squared Pearson residuals
    gain: float  # half the log-determinant of the first belief's information, over its prior's

    def __init__(self, dim: int, scale: float | None) -> None:
        super().__init__(dim, 1, scale)
        self.heaviest = 1.0

    def schema(self) -> Schema:
        own = self.scalars(grouped="grouped", heaviest="heaviest", pearson="pearson", gain="gain")
        return super().schema() | own | ({"spread/": self.spread} if self.grouped else {})

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        if values["grouped"]:
            self.spread = Spread(self.beliefs, len(self.pseudo))
        super().adopt(values)

    def group(self) -> None:
        """The earlier rows cannot vary by more than the model says."""
        spread, rows = Spread(self.beliefs, len(self.pseudo)), int(self.seen[0])
        if self.rank:
            spread.assume(self.beliefs.roots[-1, :, : self.rank], rows)
            prior = self.pseudo[np.diagonal(self.pseudo) != 0, : len(self.pseudo)] / self.spreads[0]
            self.gain = max(-np.linalg.slogdet(prior @ self.beliefs.roots[0, :, : self.rank])[1], 0.0)
        self.spread, self.pearson, self.grouped = spread, max(rows - self.rank, 0), True

    @method
    def observe(self, seen: Observation) -> None:
        if seen.weight > 1 and not self.grouped:
            interpret(self, "group")
        if self.grouped:
            self.refresh_spread()
        filter_row(self, seen)
        self.heaviest = max(self.heaviest, seen.weight)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = mixture_loss(self) + confidence, confidence
        if self.grouped:
            self.widen()

    @method
    def step(self, b: int, seen: Observation) -> float:
        if seen.weight != 1:
            return self.variational_step(b, seen)
        if self.grouped and (b == 0 or b == len(self.spreads) - 1):
            self.variational_step(b, seen)
        return binary_step(self, b, seen.x, seen.offset, seen.y)

    # The rest are methods of their own so that they are not compiled for unweighted rows.

    @method
    def refresh_spread(self) -> None:
        refresh(self.spread)

    @method
    def widen(self) -> None:
        """At worst, all the trials of a row are one trial."""
        self.relative += self.gain
        spare = max(self.spread.rows - self.rank, 0)
        self.widening = min(count_inflation(self.spread, self.pearson, spare, self.heaviest / 4), self.heaviest) - 1

    @method
    def variational_step(self, b: int, seen: Observation) -> float:
        """Note what a row says of the spread. Unless its weight is 1, also revise the belief by it."""
        m, variance = project(self.beliefs, b, seen.x)
        v = max(variance, 1e-100)
        shift, information, loss = _posterior(m + seen.offset, v, seen.y, seen.weight)
        ratio = 1 / (1 + v * information)
        self.gain += math.log1p(v * information) / 2 if self.grouped and b == 0 else 0.0
        if self.grouped and b == len(self.spreads) - 1:  # the residual that would have moved a linear fit as far
            pearson = (shift / v) ** 2 / (information * ratio) if information > 1e-100 else 0.0
            self.pearson += pearson
            note(self.spread, seen.x, information, pearson, ratio)
        if seen.weight != 1:
            revise(self.beliefs, b, variance, shift, ratio)
        return loss
