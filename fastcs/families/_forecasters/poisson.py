"""Counts, forecast as Poisson with a log-normal mean.

That forecast has no closed form, so it is charged the variational bound on its loss, which errs upwards for any normal
distribution put in the posterior's place. The best such distribution is also the next belief.
"""

import math

from fastcs._math.tolerances import TINY_ROOT
from fastcs._numba import Schema, inline, kernel, method
from fastcs.components.observation import Observation
from fastcs.families._forecasters.belief import project, revise
from fastcs.families._forecasters.filter import Filter, filter_row, mixture_loss
from fastcs.families._forecasters.spread import Spread, count_inflation, note, refresh

LEAST_COUNT = 1e-30  # a mean of counts below this is too near 0 to measure the logit from


@kernel
def _posterior(m: float, v: float, count: float, unit: float) -> tuple[float, float, float]:
    """For a count with mean unit e^z and z ~ N(m, v), the best normal distribution's (t, t - m, s).

    Under it E e^z = e^t and z has variance v/(1 + s). They solve t - m = v count - s + v/(2 + 2s), s = v unit e^t.
    """
    t, gap = m, 0.0  # both are kept, since either can be lost in the other's rounding
    s = v * unit * math.exp(min(t, 100.0))
    if s + v * (count + 1) > 0.5:  # Newton's method needs a start above the root, and near it
        c = m + v * count + math.log(v * unit)
        t = math.log(max(1.0, (c - 1 + math.sqrt((c + 1) ** 2 + 2 * v)) / 2) / (v * unit))
        t = min(t, m + v * (count + 0.5))
        gap, s = t - m, v * unit * math.exp(t)
    for _ in range(50):
        half = v / (2 + 2 * s)
        step = (v * count - s + half - gap) / (1 + s + half * s / (1 + s))
        t, gap = t + step, gap + step
        if abs(step) < 1e-3 and step * step * step * step * (1 + s) < 1e-9 * v:  # what is left costs under 1e-9 nats
            return t, gap, s * (1 + step)
        s = v * unit * math.exp(min(t, 100.0))
    return t, gap, s


@inline
def _exposure(seen: Observation) -> float:
    return max(seen.weight * math.exp(seen.offset), TINY_ROOT) if seen.offset else max(seen.weight, TINY_ROOT)


class PoissonFilter(Filter):
    SPREADS = (1.5, 6.0)  # log counts span far less than logits can

    options = "weights", "offset"
    weight: float  # 1/dispersion
    exposure: float  # the sum of weight e^offset
    events: float
    unknown: bool  # whether the dispersion is, and so whether there is a `spread`
    spread: Spread
    pearson: float  # the sum of the squared Pearson residuals
    gain: float  # half the log-determinant of the first belief's information, over its prior's

    def __init__(self, dim: int, dispersion: float | None, scale: float | None) -> None:
        super().__init__(dim, 1, scale)
        self.weight, self.unknown = 1 / (dispersion or 1.0), dispersion is None
        if self.unknown:
            self.spread = Spread(self.beliefs, dim)

    def schema(self) -> Schema:
        spread = self.scalars(pearson="pearson", gain="gain") | {"spread/": self.spread} if self.unknown else {}
        return super().schema() | self.scalars(exposure="exposure", events="events") | spread

    @method
    def centre(self, seen: Observation) -> float:
        return math.log((self.events + 1) / (self.exposure + _exposure(seen)))

    @method
    def observe(self, seen: Observation) -> None:
        if self.unknown:
            refresh(self.spread)
        filter_row(self, seen)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = mixture_loss(self) + confidence, confidence
        if self.unknown:
            self.relative += self.gain
            mean = self.events / max(n, 1)  # counts may vary by as much as this
            self.widening = count_inflation(self.spread, self.pearson, max(n - self.rank, 0), mean) - 1

    @method
    def step(self, b: int, seen: Observation) -> float:
        x, y, weight = seen.x, seen.y, seen.weight * self.weight
        m, variance = project(self.beliefs, b, x)
        v, count, unit = max(variance, 1e-100), y * weight, y + 1.0 * (y <= LEAST_COUNT)
        # Measuring the logit from log y keeps the loss of a large count free of cancellation.
        t, gap, s = _posterior(m + seen.offset - math.log(unit), v, count, max(unit * weight, TINY_ROOT))
        ratio = 1 / (1 + s)
        shift = gap - v * ratio / 2
        revise(self.beliefs, b, variance, shift, ratio)
        gain = math.log1p(s) / 2
        if b == 0:
            self.gain += gain
            self.exposure, self.events = self.exposure + _exposure(seen), self.events + seen.weight * y
        if self.unknown and b == len(self.spreads) - 1:
            # The residual that would have moved a linear fit as far: y less a wild first forecast would be far larger.
            pearson = shift * shift / (v * s * ratio) if s > 0 else 0.0
            self.pearson += pearson
            note(self.spread, x, s / v, pearson, ratio)
        expected = count * (math.expm1(t) - t + v * ratio / 2) if y > LEAST_COUNT else weight * math.exp(t)
        return expected + gain + (shift * shift / v - s * ratio) / 2
