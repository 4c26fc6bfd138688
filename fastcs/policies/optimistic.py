"""Optimism in the face of uncertainty, over any confidence sequence."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._loss.gaussian import GaussianStream
from fastcs._loss.history import LikelihoodStream
from fastcs._math.tolerances import FINEST
from fastcs._numba import Schema, State
from fastcs.families import Family, Gaussian, Logistic
from fastcs.policies._optimism.agents import SetAgent
from fastcs.policies._optimism.gaussian import GaussianOptimist
from fastcs.policies._optimism.likelihood import LikelihoodOptimist
from fastcs.policies._optimism.softmax import SoftmaxOptimist
from fastcs.policies._parts.arguments import multiplier, payoffs
from fastcs.policies.base import Policy
from fastcs.rules import OFUGLB as OFUGLBRule
from fastcs.rules import OFUL as OFULRule
from fastcs.rules import R2CS
from fastcs.sequence import ConfidenceSequence


class Optimistic(Policy):
    """Plays the arm with the largest x.theta over the set of `cs`, which it updates.

    For a multinomial sequence, the index is a bound on the mean reward over an outer ellipsoid, which is refitted
    rarely.

    Parameters
    ----------
    cs : ConfidenceSequence
        The sets to play from, with any rows that they have already seen.
    rewards : (classes,) array or dict, optional
        What each class pays, class 0 first or by label. The multinomial family needs it, and no other takes it.
    exact : bool
        If False, play from a certified outer ellipsoid of the set, at dim^2 an arm.
    tol : float
        The optimistic value of the arm played is certified to be within this of the best. Beyond values of 100, it
        is relative to a hundredth of the value.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.Optimistic(fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2))
    >>> policy.update([1, 0], 0.5)
    >>> policy.select([[1, 0], [0, 1]])  # nothing is known of the second arm yet
    1
    """

    def __init__(
        self,
        cs: ConfidenceSequence,
        *,
        rewards: ArrayLike | None = None,
        exact: bool = True,
        tol: float = 1e-6,
        radius_scale: float = 1.0,
    ) -> None:
        if not isinstance(cs, ConfidenceSequence):
            raise TypeError(f"cs must be a ConfidenceSequence, not {cs!r}")
        if not isinstance(exact, bool | np.bool_):
            raise TypeError(f"exact must be True or False, not {exact!r}")
        tol, radius_scale = _checks.number("tol", tol, FINEST), multiplier(radius_scale)
        paid = payoffs(cs.family, rewards)
        self._agent: SetAgent
        if isinstance(cs._stream, GaussianStream):
            agent: SetAgent = GaussianOptimist(cs._stream, cs._new_region, radius_scale, bool(exact), tol)
        else:
            assert isinstance(cs._stream, LikelihoodStream)
            if paid:
                agent = SoftmaxOptimist(cs._stream, cs._new_region, radius_scale, paid["rewards"])
            else:
                agent = LikelihoodOptimist(cs._stream, cs._new_region, radius_scale, bool(exact), tol)
        settings = dict(cs=cs, **paid, exact=bool(exact), tol=tol, radius_scale=radius_scale)
        super().__init__(cs.family, agent, settings, cs)
        self._cs, self.proven = cs, radius_scale >= 1

    @property
    def cs(self) -> ConfidenceSequence:
        """The confidence sequence that it plays from."""
        return self._cs

    @property
    def n(self) -> int:
        return self._cs.n

    def _watch(self, theta: np.ndarray) -> None:
        super()._watch(theta)
        self._agent.watch()

    def _own_sequence(self, **settings: Any) -> None:
        """For a policy that made its sequence from its own arguments: let those stand for it."""
        rest = {name: value for name, value in self._arguments.items() if name not in ("cs", "exact")}
        self._arguments = dict(dim=self.dim, norm_bound=self.cs.norm_bound, delta=self.cs.delta) | settings | rest

    def _schema(self) -> Schema:
        return super()._schema() | ({} if "cs" in self._settings() else {"sequence/": self._cs._stream})

    def _shared(self) -> list[State]:
        shared: list[State] = [
            getattr(self._agent, name) for name in ("region", "sphere") if hasattr(self._agent, name)
        ]
        return shared + list(self._cs._stream.parts().values()) if "cs" in self._settings() else shared


class OFULogPlus(Optimistic):
    """OFULog+ (Lee, Yun and Jun): optimism over the logistic R2CS set. Assumes |x| <= 1.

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
    >>> policy = fastcs.policies.OFULogPlus(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float = 0.05, tol: float = 1e-6, radius_scale: float = 1.0
    ) -> None:
        cs = ConfidenceSequence(Logistic(), dim=dim, delta=delta, norm_bound=norm_bound, rule=R2CS())
        super().__init__(cs, tol=tol, radius_scale=radius_scale)
        self._own_sequence()


class OFUGLB(Optimistic):
    """OFUGLB (Lee, Yun and Jun): optimism over the set of `rules.OFUGLB`. Logistic arms must have |x| <= 1.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance that the set ever excludes the true parameter.
    family : Family
        That of the outcomes. A Gaussian one needs its `sigma`.
    rewards : (classes,) array or dict, optional
        For the multinomial family, what each class pays: class 0 first, or by label.
    tol : float
        How far the optimistic value of the arm played may fall short of the best.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.OFUGLB(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
        tol: float = 1e-6,
        radius_scale: float = 1.0,
    ) -> None:
        cs = ConfidenceSequence(family, dim=dim, delta=delta, norm_bound=norm_bound, rule=OFUGLBRule())
        super().__init__(cs, rewards=rewards, tol=tol, radius_scale=radius_scale)
        self._own_sequence(family=family)


class OFUL(Optimistic):
    """OFUL (Abbasi-Yadkori, Pal and Szepesvari): optimism over the ellipsoid of `rules.OFUL`.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance that the set ever excludes the true parameter.
    sigma : float
        The noise's sub-Gaussian scale.
    ridge : float
        The penalty of the least-squares estimate, as for `rules.OFUL`.
    tol : float
        How far the optimistic value of the arm played may fall short of the best.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.OFUL(dim=2, norm_bound=3, sigma=0.5)
    >>> policy.update([[1, 0]] * 100, [2.0] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        sigma: float = 1.0,
        ridge: float = 1.0,
        tol: float = 1e-6,
        radius_scale: float = 1.0,
    ) -> None:
        family, rule = Gaussian(sigma), OFULRule(ridge)
        cs = ConfidenceSequence(family, dim=dim, delta=delta, norm_bound=norm_bound, rule=rule)
        super().__init__(cs, tol=tol, radius_scale=radius_scale)
        self._own_sequence(sigma=family.sigma, ridge=rule.ridge)
