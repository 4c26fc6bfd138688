"""The level that a bound on the loss's gradient gives (OFUGLB, by Lee, Yun and Jun)."""

import math

from fastcs._numba import kernel, method
from fastcs.components.threshold import Threshold


@kernel
def radius(p: int, S: float, log_lipschitz: float, A: float) -> float:
    """A + p log max(e, 2 e S Lip/p), for p parameters and a loss that is Lip-Lipschitz on the ball."""
    return A + p * (1 + max(0.0, math.log(2 * S / p) + log_lipschitz))


class Lipschitz(Threshold):
    """The state of `rules.OFUGLB`. A family supplies `log_lipschitz`, and `observe` if that depends on the rows.

    Parameters
    ----------
    size : int
        The number of parameters.
    norm_bound : float
        The ball's radius.

    Examples
    --------
    >>> import fastcs
    >>> round(fastcs.Logistic().lipschitz(3, 2.0).log_lipschitz(5), 4)
    2.3026
    """

    size: int
    norm_bound: float

    def __init__(self, size: int, norm_bound: float) -> None:
        self.size, self.norm_bound, self.absolute = size, norm_bound, -math.inf

    @method
    def log_lipschitz(self, n: int) -> float:
        """The logarithm of a bound on the loss's gradient within the ball. The Poisson bound itself could overflow."""
        return math.inf

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.relative = radius(self.size, self.norm_bound, self.log_lipschitz(n), confidence)
