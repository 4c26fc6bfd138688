"""Counts, forecast as Poisson with a log-normal mean.

That forecast has no closed form, so it is charged the variational bound on its loss, which errs upwards for any normal
distribution put in the posterior's place. The best such distribution is also the next belief.
"""

import math

from fastcs._numba import Vector, kernel, method
from fastcs.forecasters.belief import project, revise
from fastcs.forecasters.filter import Filter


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


class PoissonFilter(Filter):
    SPREADS = (1.5, 6.0)  # log counts span far less than logits can

    lasting = (*Filter.lasting, "rows", "events")
    weight: float  # 1/dispersion
    rows: int
    events: float

    def __init__(self, dim: int, dispersion: float, scale: float | None) -> None:
        super().__init__(dim, 1, scale)
        self.weight = 1 / dispersion

    @method
    def centre(self) -> float:
        return math.log((self.events + 1) / (self.rows + 1))

    @method
    def step(self, b: int, x: Vector, y: float) -> float:
        m, variance = project(self.beliefs, b, x)
        v, count, unit = max(variance, 1e-100), y * self.weight, max(y, 1.0)
        # Measuring the logit from log y keeps the loss of a large count free of cancellation.
        t, gap, s = _posterior(m - math.log(unit), v, count, unit * self.weight)
        ratio = 1 / (1 + s)
        shift = gap - v * ratio / 2
        revise(self.beliefs, b, variance, shift, ratio)
        if b == 0:
            self.rows, self.events = self.rows + 1, self.events + y
        expected = count * (math.expm1(t) - t + v * ratio / 2) if y > 0 else self.weight * math.exp(t)
        return expected + (shift * shift / v + math.log1p(s) - s * ratio) / 2
