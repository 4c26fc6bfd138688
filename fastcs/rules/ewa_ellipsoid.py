"""The ellipsoid that the regret of exponential weights gives (Clerico, Flynn, Kotlowski and Neu)."""

from dataclasses import dataclass

from fastcs._math.sums import value
from fastcs._numba import kernel, method
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import check_scale
from fastcs.rules.ellipsoid import Ellipsoid, EllipsoidRule, known_sigma


@kernel
def squared_radius(log_det: float, g: float, S: float, A: float) -> float:
    """The bound on |theta - estimate|^2 in the norm of G + I/g^2, for sigma = 1 and log_det = log det(I + g^2 G)."""
    return log_det + (S / g) ** 2 + 2 * A


@dataclass(frozen=True)
class EWAEllipsoid(EllipsoidRule):
    """An ellipsoid about the ridge estimate, in the norm of G/sigma^2 + I/g^2, with G = sum x x^T.

    Its squared radius is log det(I + g^2 G/sigma^2) + (norm_bound/g)^2 + 2 log(1/delta). For a known sigma.

    Parameters
    ----------
    prior_scale : float
        The prior's standard deviation g, for each coefficient.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2, norm_bound=3, rule=EWAEllipsoid())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    prior_scale: float = 1.0

    def __post_init__(self) -> None:
        check_scale(self, "prior_scale")

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        return _EWAEllipsoid(dim, known_sigma(family), norm_bound, self.prior_scale**-2)


class _EWAEllipsoid(Ellipsoid):
    @method
    def settle(self, n: int, confidence: float) -> None:
        self.relative = squared_radius(value(self.fit.log_det), self.penalty**-0.5, self.norm_bound, confidence) / 2
