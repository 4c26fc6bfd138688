"""What a fit says about its own data: noise beyond the family's, and sorted rows."""

import inspect
import warnings

from fastcs._numba import inline
from fastcs._sets.region import Region
from fastcs.components.stream import Stream
from fastcs.families import Family

RECHECK = 1.1  # a test that takes a pass over the rows is repeated once they have grown by this factor
CONTRADICTED = (
    "the data contradict the model: the rows may be sorted by their outcome or depend on one another, norm_bound may "
    "be too small, or the family may be wrong. The set is kept from collapsing, but its guarantee may not hold"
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
    return family._overdispersion(region, spare)


def is_sorted(family: Family, region: Region) -> bool:
    """Whether real or count outcomes only ever move one way, in steps too small for the noise to have allowed that.

    A Bayesian forecaster's total loss does not depend on the order, so it cannot notice this itself.
    """
    stream = region.stream
    return one_way(stream) and stream.travel / stream.n < 0.5 * family._noise(region)
