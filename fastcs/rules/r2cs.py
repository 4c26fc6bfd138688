"""Regret-to-confidence-set conversion (Lee, Yun and Jun)."""

import math
from dataclasses import dataclass

from fastcs._numba import Schema, kernel, method
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Logistic, Multinomial
from fastcs.rules.base import Rule


@kernel
def logistic_radius(n: float, d: int, S: float, A: float) -> float:
    """beta_n(delta)^2 of the poster's Theorem 1, with A = log(1/delta)."""
    return 10 * d * math.log(S * n / (4 * d) + math.e) + 2 * (math.e - 2 + S) * A


@kernel
def multinomial_radius(n: int, d: int, K: int, S: float, A: float) -> float:
    """For K + 1 classes. The constants are recalled, not checked against the paper; it exceeds OFUGLB's radius."""
    size = d * (K + 1)
    return 5 * size * math.log(math.e + S * n / size) + 2 * (math.e - 2 + math.sqrt(6 * K) * S) * A


@dataclass(frozen=True)
class R2CS(Rule):
    """The parameters in the ball of radius S whose loss is within a fixed radius of the least. Assumes |x| <= 1.

    For the logistic family that is 10 dim log(S n/(4 dim) + e) + 2 (e - 2 + S) log(1/delta). The only other family
    that its paper covers is the multinomial.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, norm_bound=3, rule=R2CS())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    needs_norm_bound = True

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return isinstance(family, Logistic | Multinomial)

    def needs_unit_rows(self, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        assert norm_bound is not None
        state = _R2CS()
        state.dim, state.norm_bound, state.absolute = dim, norm_bound, -math.inf
        state.logits, state.multinomial = family.logits, isinstance(family, Multinomial)
        return state


class _R2CS(Threshold):
    options = ("whole weights",)  # its proof needs |x.theta| <= S, which an offset would break
    dim: int
    logits: int
    multinomial: bool
    norm_bound: float
    repeats: float  # the weights, less 1 for each row

    def schema(self) -> Schema:
        return self.scalars(repeats="repeats")

    @method
    def observe(self, seen: Observation) -> None:
        self.repeats += seen.weight - 1

    @method
    def settle(self, n: int, confidence: float) -> None:
        if self.multinomial:
            self.relative = multinomial_radius(n, self.dim, self.logits, self.norm_bound, confidence)
        else:
            self.relative = logistic_radius(n + self.repeats, self.dim, self.norm_bound, confidence)
