"""The self-normalised ellipsoid of OFUL (Abbasi-Yadkori, Pal and Szepesvari)."""

import math
from dataclasses import dataclass

from fastcs._math.sums import value
from fastcs._numba import kernel, method
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import check_scale
from fastcs.rules.ellipsoid import Ellipsoid, EllipsoidRule, known_sigma


@kernel
def radius(log_det: float, sigma: float, ridge: float, S: float, A: float) -> float:
    """The bound on |theta - estimate| in the norm of G + ridge I, with log_det = log det(I + G/ridge)."""
    return sigma * math.sqrt(log_det + 2 * A) + math.sqrt(ridge) * S


@dataclass(frozen=True)
class OFUL(EllipsoidRule):
    """An ellipsoid about the ridge estimate, in the norm of G + ridge I, with G = sum x x^T.

    Its radius is sigma sqrt(log det(I + G/ridge) + 2 log(1/delta)) + sqrt(ridge) norm_bound. For a known sigma.

    Parameters
    ----------
    ridge : float
        The penalty of the estimate.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2, norm_bound=3, rule=OFUL())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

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
