"""The ellipsoid that the regret of the Vovk-Azoury-Warmuth forecaster gives (Clerico, Flynn, Kotlowski and Neu)."""

import math
from dataclasses import dataclass

from fastcs._math.regression import regress
from fastcs._math.sums import value
from fastcs._numba import Schema, kernel, method
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import check_scale
from fastcs.rules.ellipsoid import Ellipsoid, EllipsoidRule, known_sigma
from fastcs.rules.ewa_ellipsoid import squared_radius as ewa_squared_radius


@kernel
def squared_radius(log_det: float, peak: float, g: float, S: float, A: float) -> float:
    """As `ewa_ellipsoid.squared_radius`, with peak = max |y|."""
    return ewa_squared_radius(peak**2 * log_det, g, S, A)


@dataclass(frozen=True)
class VAW(EllipsoidRule):
    """`EWAEllipsoid` with its log-determinant multiplied by the largest (y/sigma)^2.

    Parameters
    ----------
    prior_scale : float
        The prior's standard deviation g, for each coefficient.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2, norm_bound=3, rule=VAW())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    prior_scale: float = 1.0

    def __post_init__(self) -> None:
        check_scale(self, "prior_scale")

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        return _VAW(dim, known_sigma(family), norm_bound, self.prior_scale**-2)


class _VAW(Ellipsoid):
    peak: float  # max |y|/sigma

    def schema(self) -> Schema:
        return super().schema() | self.scalars(peak="peak")

    @method
    def observe(self, seen: Observation) -> None:
        regress(self.fit, seen.x, seen.y - seen.offset, seen.weight)
        self.peak = max(self.peak, math.sqrt(seen.weight) * abs(seen.y - seen.offset) / self.sigma)

    @method
    def settle(self, n: int, confidence: float) -> None:
        log_det = value(self.fit.log_det)
        self.relative = squared_radius(log_det, self.peak, self.penalty**-0.5, self.norm_bound, confidence) / 2
