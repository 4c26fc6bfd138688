"""The self-normalised ellipsoid of OFUL (Abbasi-Yadkori, Pal and Szepesvari)."""

import math
from dataclasses import dataclass

from fastcs._math.sums import value
from fastcs._numba import kernel, method
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import check_scale, known_sigma
from fastcs.rules.ellipsoid import Ellipsoid, EllipsoidRule


@kernel
def radius(log_det: float, sigma: float, ridge: float, S: float, A: float) -> float:
    """The bound on |theta - estimate| in the norm of G + ridge I, with log_det = log det(I + G/ridge)."""
    return sigma * math.sqrt(log_det + 2 * A) + math.sqrt(ridge) * S


@dataclass(frozen=True)
class OFUL(EllipsoidRule):
    """The ellipsoid in the norm of G + ridge I, where G is the sum of x x^T."""

    ridge: float = 1.0

    def __post_init__(self) -> None:
        check_scale(self, "ridge")

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        sigma = known_sigma(family)
        return _OFUL(dim, sigma, norm_bound, self.ridge / sigma**2)


class _OFUL(Ellipsoid):
    @method
    def settle(self, n: int, confidence: float) -> None:
        width = radius(value(self.fit.log_det), self.sigma, self.penalty * self.sigma**2, self.norm_bound, confidence)
        self.relative = (width / self.sigma) ** 2 / 2
