"""What a fit says about its own data: noise beyond the family's, and sorted rows."""

import inspect
import math
import warnings

import numpy as np

from fastcs._numba import inline
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs._sets.region import Region
from fastcs.components.stream import Stream
from fastcs.families import Family, Poisson

_ALARM = 5.0  # standard errors
RECHECK = 1.1  # a test that takes a pass over the rows is repeated once they have grown by this factor
CONTRADICTED = (
    "the data contradict the model: the rows may be sorted by their outcome, norm_bound may be too small, or the "
    "family may be wrong. The set is kept from collapsing, but its guarantee may not hold"
)
UNSETTLED = "a solve did not converge: the bounds are still valid, but may be wider than needed"
SORTED = "the rows seem to be sorted by their outcome, which voids the guarantee: give them in the order they arose"


class ModelWarning(UserWarning):
    """The data do not look like the model, so its sets may be too narrow.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=fastcs.ModelWarning):  # raise it instead
    ...     bounds = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2).interval()
    """


def warn(message: str, category: type[Warning] = ModelWarning) -> None:
    """Warn at the line that called the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fastcs."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@inline
def one_way(stream: Stream) -> bool:
    return stream.n >= 30 and min(stream.rises, stream.falls) == 0 and stream.rises + stream.falls >= 3


def overdispersion(family: Family, region: Region) -> str | None:
    """A message, if the residuals of a fitted region are clearly larger than the family allows."""
    spare = region.stream.n - region.stream.dim
    if spare < 2 or region.stream.threshold.widening:  # a widened set has allowed for them
        return None
    if isinstance(region, GaussianRegion) and (moments := region.moments).variance and not moments.threshold.penalty:
        ratio = moments.factor[-1, moments.dim] ** 2 / moments.variance / spare
        if ratio ** (1 / 3) - 1 > _ALARM * math.sqrt(2 / (9 * spare)):  # Wilson and Hilferty's cube root of chi-square
            found = math.sqrt(ratio * moments.variance)
            return (
                f"the residuals suggest sigma = {found:.2g}, so the bounds are too narrow: raise it, or use sigma=None"
            )
    if isinstance(region, LikelihoodRegion) and isinstance(family, Poisson):
        X, y, counts = region.span.history.rows()
        logits = np.clip(X @ region.estimate[: X.shape[1]], -200, 200)
        y, mean = y / family.phi, np.exp(logits) / family.phi
        # (y - mean)^2 - y has mean 0 and variance 2 mean^2 for Poisson counts. The weights keep rare counts, whose
        # residuals are heavy-tailed, from raising false alarms.
        weight = 1 / np.maximum(mean, 1)
        excess, variance = counts @ (weight * ((y - mean) ** 2 - y)), 2 * counts @ (weight * mean) ** 2
        if excess > _ALARM * math.sqrt(variance) + _ALARM**2:
            found = family.phi * (counts @ ((y - mean) ** 2 / mean)) / spare
            return (
                f"the counts are overdispersed, so the bounds are too narrow: Pearson residuals suggest "
                f"Poisson(dispersion={found:.2g}) or more"
            )
    return None


def is_sorted(family: Family, region: Region) -> bool:
    """Whether real or count outcomes only ever move one way, in steps too small for the noise to have allowed that.

    A Bayesian forecaster's total loss does not depend on the order, so it cannot notice this itself.
    """
    stream = region.stream
    if not one_way(stream):
        return False
    if isinstance(region, GaussianRegion):
        noise = abs(region.moments.factor[-1, stream.dim]) / math.sqrt(stream.n)
    else:
        noise = math.sqrt(stream.travel) / 2 if isinstance(family, Poisson) else 0.0
    return stream.travel / stream.n < 0.5 * noise
