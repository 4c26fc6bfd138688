"""Policies on the Laplace approximation of the posterior: its upper bounds, draws from it, and its mode."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._numba import Schema, Vector, inline, method
from fastcs.components.agent import offer
from fastcs.components.observation import Observation
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import multiplier, payoffs, unbounded
from fastcs.policies._parts.indices import DrawIndex, Index, ModeIndex, UpperIndex
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.scoring import Scorer, Scoring


class BayesUCB(Scoring):
    """Plays the arm with the largest upper bound under the Laplace approximation of the posterior.

    If an arm's linear predictor has the mean m and the standard deviation s, its score is
    m + 1.4 s sqrt(log(e + W s^2 / p)), for p parameters and rows whose curvatures sum to W. Arms that still await their
    outcomes count as seen in s, so a batch spreads over the arms. It has no guarantee.

    Parameters
    ----------
    dim : int
        Covariates per arm.
    norm_bound : float, optional
        The prior is N(0, norm_bound^2 / (p + 2) I). Without it, the prior takes each column's scale from the arms
        offered and its strength from the outcomes, so the columns may have any units.
    delta : float
        Not used. Every named policy takes it.
    family : Family
        That of the outcomes. `Gaussian()` estimates sigma.
    rewards : (classes,) array or dict
        For the multinomial family alone: what each class pays.
    radius_scale : float
        The bonus grows as its root.

    Examples
    --------
    >>> policy = BayesUCB(dim=2)
    >>> policy.update([[1, 0]] * 20 + [[0, 1]] * 20, [0] * 20 + [1] * 20)
    >>> policy.select([[1, 0], [0, 1]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
        radius_scale: float = 1.0,
    ) -> None:
        settings = _settings(family, dim, norm_bound, delta, rewards) | dict(radius_scale=multiplier(radius_scale))
        super().__init__(family, _Agent(settings, UpperIndex, settings["radius_scale"]), settings)


class Thompson(Scoring):
    """Plays the best arm for a draw from the Laplace approximation of the posterior. It has no guarantee.

    Parameters
    ----------
    dim, norm_bound, delta, family, rewards
        As for `BayesUCB`, whose posterior it has.
    radius_scale : float
        Multiplies the covariance of the draws.
    seed : int
        Of the draws.

    Examples
    --------
    >>> policy = Thompson(dim=2, norm_bound=5)
    >>> policy.update([[1, 0]] * 20 + [[0, 1]] * 20, [0] * 20 + [1] * 20)
    >>> policy.select([[1, 0], [0, 1]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
        radius_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        settings = _settings(family, dim, norm_bound, delta, rewards)
        settings |= dict(radius_scale=multiplier(radius_scale), seed=_checks.seed(seed))
        super().__init__(family, _Agent(settings, DrawIndex, settings["radius_scale"], settings["seed"]), settings)


class Greedy(Scoring):
    """Plays the best arm for the mode of the posterior. It has no guarantee, and can settle on a bad arm.

    An arm outside the span of the rows so far scores infinity, since the data say nothing about it.

    Parameters
    ----------
    dim, norm_bound, delta, family, rewards
        As for `BayesUCB`, whose posterior it has.

    Examples
    --------
    >>> policy = Greedy(dim=2)
    >>> policy.update([1, 0], 1)
    >>> policy.select([[1, 0], [0, 1]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
    ) -> None:
        settings = _settings(family, dim, norm_bound, delta, rewards)
        super().__init__(family, _Agent(settings, ModeIndex), settings)


def _settings(family: Any, dim: Any, norm_bound: Any, delta: Any, rewards: Any) -> dict[str, Any]:
    return unbounded(family, dim, norm_bound, delta) | dict(family=family) | payoffs(family, rewards)


class _Agent(Scorer):
    options = "weights", "offset"
    posterior: Posterior
    index: Index

    def __init__(self, settings: dict[str, Any], index: type[Index], *arguments: Any) -> None:
        family, dim = settings["family"], settings["dim"]
        super().__init__(dim, family.outcomes, logits=family.logits)
        self.posterior = Posterior(family, dim, settings["norm_bound"])
        self.index = index(self.posterior, settings.get("rewards", ()), *arguments)

    def schema(self) -> Schema:
        return super().schema() | {"": self.index}

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        super().adopt(values)
        self.posterior.n = self.n

    @method
    def learn(self, seen: Observation) -> None:
        _catch_up(self)
        self.index.learn(seen)
        self.n += 1

    @method
    def settle(self) -> None:
        _catch_up(self)

    @method
    def score(self) -> None:
        _catch_up(self)
        self.index.score(self.scores, self.columns, self.count)

    @method
    def commit(self, choice: int) -> None:
        posterior = self.posterior
        self.index.offered(self.columns, self.count, choice)
        posterior.due |= posterior.prior.include(posterior.factor, self.columns, self.count)

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        if self.index.classes:
            raise ValueError("arms must be a finite set for the multinomial family")
        _catch_up(self)
        offer(self, 2)
        for j in range(self.dim):  # the ends of each column's range
            self.columns[j, 0], self.columns[j, 1] = -1.0, 1.0
        self.commit(-1)
        _catch_up(self)
        self.index.vector(out)


@inline
def _catch_up(agent: _Agent) -> None:
    if agent.posterior.due:
        agent.unsettled += not agent.posterior.refit()
        agent.index.catch_up()
