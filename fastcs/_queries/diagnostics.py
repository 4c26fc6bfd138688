"""What a fit says about its own data: noise beyond the family's, and sorted rows."""

from fastcs._numba import inline, kernel
from fastcs._sets.region import Region
from fastcs.components.stream import Stream
from fastcs.families import Family

RECHECK = 1.1  # a test that takes a pass over the rows is repeated once they have grown by this factor
CONTRADICTED = (
    "the data contradict the model: the rows may be sorted by their outcome, norm_bound may be too small, or the "
    "family may be wrong. The set is kept from collapsing, but its guarantee may not hold"
)
UNSETTLED = "a solve did not converge: the bounds are still valid, but may be wider than needed"
SORTED = "the rows seem to be sorted by their outcome, which voids the guarantee: give them in the order they arose"


class ModelWarning(UserWarning):
    """The data do not look like the model, so its sets may be too narrow."""


@inline
def needs_review(region: Region, checked: int) -> bool:
    """Whether a doubt is known, or the rows have grown enough since the `checked` ones to look for others."""
    return region.unsettled > 0 or region.contradicted or region.stream.n > RECHECK * checked


@inline
def _one_way(stream: Stream) -> bool:
    return stream.n >= 30 and min(stream.rises, stream.falls) == 0 and stream.rises + stream.falls >= 3


@kernel
def may_warn(region: Region, checked: int) -> bool:
    """A quick test that spares most queries all the others."""
    return needs_review(region, checked) or _one_way(region.stream)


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
    return _one_way(stream) and stream.travel / stream.n < 0.5 * family._noise(region)
