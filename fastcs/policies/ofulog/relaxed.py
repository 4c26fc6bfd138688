"""OFULog-r, whose set is a level set of Z."""

import math
from dataclasses import dataclass

from fastcs._math.linalg import add_outer, combine, dot, form
from fastcs._math.tolerances import NORM_ROUNDING
from fastcs._numba import Matrix, Schema, Vector, method
from fastcs._numba.lanes import zeros
from fastcs._sets.level_set import LevelSet
from fastcs._sets.screen import Screen
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Logistic
from fastcs.policies._optimism.likelihood import LikelihoodOptimist
from fastcs.policies._parts.arguments import common
from fastcs.policies.ofulog.radius import gamma, ridge
from fastcs.policies.optimistic import Optimistic
from fastcs.rules.base import Rule
from fastcs.sequence import ConfidenceSequence


class OFULogR(Optimistic):
    """OFULog-r (Abeille, Faury and Calauzenes): exact optimism over a convex relaxation of `OFULog`'s set.

    The set is Z(theta) - min Z <= (gamma + gamma^2 / sqrt(lam))^2, where Z is the loss plus lam |theta|^2 / 2;
    docs/baselines.md gives lam and gamma. Assumes |x| <= 1. It is fast while the set holds the whole ball, and again
    once the set is small. In between, rounds scan the rows.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance that the set ever excludes the true parameter.
    tol : float
        How far the optimistic value of the arm played may fall short of the best.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.OFULogR(dim=2, norm_bound=3)
    >>> policy.select([[0.5, 0], [0, 1]])  # at first, the longest arm
    1
    """

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float = 0.05, tol: float = 1e-6, radius_scale: float = 1.0
    ) -> None:
        common(Logistic(), dim, norm_bound, delta)
        cs = ConfidenceSequence(Logistic(), dim=dim, delta=delta, norm_bound=norm_bound, rule=_Relaxed())
        super().__init__(cs, tol=tol, radius_scale=radius_scale)
        self._own_sequence()
        assert isinstance(self._agent, LikelihoodOptimist) and isinstance(cs._stream.threshold, _Threshold)
        self._agent.refits.use_screen(_Screen(self._agent.refits.set, cs._stream.threshold))


@dataclass(frozen=True)
class _Relaxed(Rule):
    needs_norm_bound = True

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return isinstance(family, Logistic)

    def needs_unit_rows(self, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        assert norm_bound is not None
        state = _Threshold()
        state.dim, state.norm_bound, state.absolute = dim, norm_bound, -math.inf
        state.gram, state.slope = zeros(dim, dim), zeros(dim)
        state.settle(0, 1.0)
        return state


class _Threshold(Threshold):
    dim: int
    norm_bound: float
    gram: Matrix
    slope: Vector  # the loss's gradient at 0

    def schema(self) -> Schema:
        return {"gram": self.gram[:, : self.dim], "gradient": self.slope[: self.dim]}

    @method
    def observe(self, seen: Observation) -> None:
        add_outer(self.gram, 1.0, seen.x)
        combine(self.slope, 1.0, self.slope, 0.5 - seen.y, seen.x)

    @method
    def settle(self, n: int, confidence: float) -> None:
        gam = gamma(n, self.dim, self.norm_bound, confidence)
        self.penalty = self.ridge = ridge(n, self.dim)
        self.ridged, self.relative = (gam + gam * gam / math.sqrt(self.ridge)) ** 2, confidence


class _Screen(Screen):
    """The set is too wide for an inner ellipsoid to help, but for a long time it holds each arm's best of the ball."""

    sums: _Threshold

    def __init__(self, level_set: LevelSet, sums: _Threshold) -> None:
        super().__init__(level_set)
        self.sums = sums

    @method
    def lower(self, x: Vector) -> float:
        """A row's loss is (1/2 - y) z + log(2 cosh(z/2)). Jensen's inequality in z^2 bounds the sum."""
        likelihood, S, n, length = self.likelihood, self.likelihood.ball, self.likelihood.stream.n, math.sqrt(dot(x, x))
        z = S / length * math.sqrt(abs(form(self.sums.gram, x)) / max(n, 1))
        top = n * (z / 2 + math.log1p(math.exp(-z))) + likelihood.penalty * S * S / 2
        top = top * (1 + NORM_ROUNDING) + S / length * dot(self.sums.slope, x)
        return S * length if top <= self.solver.level.low and not likelihood.coordinates.whitened else -math.inf
