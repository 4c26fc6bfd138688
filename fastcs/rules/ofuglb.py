"""The likelihood-ratio set of OFUGLB (Lee, Yun and Jun), from a uniform prior on the ball."""

from dataclasses import dataclass

from fastcs.components.lipschitz import radius as radius  # each rule has its formula in its own module
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import Rule


@dataclass(frozen=True)
class OFUGLB(Rule):
    """The p parameters in the ball of radius S whose loss is within a radius of the least.

    That is log(1/delta) + p log max(e, 2 e S Lip/p), where Lip is the family's bound on the loss's gradient.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, norm_bound=3, rule=OFUGLB())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    needs_norm_bound = True

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return family.offers("lipschitz")

    def needs_unit_rows(self, family: Family) -> bool:
        return family.lipschitz_needs_unit_rows

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        assert norm_bound is not None
        return family.lipschitz(dim, norm_bound)
