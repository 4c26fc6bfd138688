"""A bandit problem: a family, its true parameter, and an arm set."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._saving.objects import Portable
from fastcs.arms import ArmSet, Custom
from fastcs.arms.infinite import Infinite
from fastcs.components.agent import Agent
from fastcs.components.learner import longest_row
from fastcs.families import Family
from fastcs.policies._parts.arguments import payoffs
from fastcs.policies.base import Policy
from fastcs.simulation.oracle import Oracle, SoftmaxOracle


class Seeds(NamedTuple):
    """The independent random streams of one run."""

    arms: np.random.SeedSequence
    noise: np.random.SeedSequence
    policy: np.random.SeedSequence

    @classmethod
    def of(cls, seed: int, run: int) -> "Seeds":
        return cls(*(np.random.SeedSequence(seed, spawn_key=(run, stream)) for stream in range(3)))


class Environment(Portable):
    """A bandit problem: playing the arm x gives an outcome from `family` with the linear predictor x.theta.

    Parameters
    ----------
    family : Family
        That of the outcomes. A Gaussian one needs its `sigma`.
    theta : (dim,) array, or (classes - 1, dim) for the multinomial family
        The true parameter.
    arms : ArmSet or function
        An arm set from `fastcs.arms`, or a function as `arms.Custom` describes.
    rewards : (classes,) array or dict, optional
        What each class pays, class 0 first or by label. The multinomial family needs it, and no other takes it.

    Examples
    --------
    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> env.dim
    2
    """

    def __init__(
        self,
        family: Family,
        theta: ArrayLike,
        arms: ArmSet | Callable[[int, Any], Any],
        *,
        rewards: ArrayLike | None = None,
    ) -> None:
        _checks.instance("family", family, Family, "a family such as Logistic()")
        values = np.atleast_1d(_checks.finite("theta", theta)).copy()
        if not values.size or values.shape != family.shape(values.shape[-1]):
            wanted = f"({family.logits}, dim)" if len(family.shape(1)) > 1 else "(dim,)"
            raise ValueError(f"theta must have shape {wanted} for {family}, not {values.shape}")
        if np.abs(values).max() > LARGEST_ENTRY:
            raise ValueError(f"theta must have entries of at most {LARGEST_ENTRY:g} in size")
        self._family, self._theta = family, values
        self._arms = arms if isinstance(arms, ArmSet) else Custom(arms)
        self._arms.check(_checks.dimension(self.dim, family.logits))
        self._rewards = np.array(paid["rewards"]) if (paid := payoffs(family, rewards)) else None
        if paid and isinstance(arms, Infinite):
            raise ValueError(f"arms must be a finite set for {family}, whose best arm in {arms} has no closed form")
        self._oracle()  # a family that cannot be sampled is refused here

    @property
    def family(self) -> Family:
        return self._family

    @property
    def theta(self) -> np.ndarray:
        return self._theta.copy()

    @property
    def arms(self) -> ArmSet:
        return self._arms

    @property
    def rewards(self) -> np.ndarray | None:
        return None if self._rewards is None else self._rewards.copy()

    @property
    def dim(self) -> int:
        return self._theta.shape[-1]

    def arms_at(self, round: int, *, seed: int = 0, run: int = 0) -> np.ndarray:
        """The arms that `simulate` offers in a round of a run.

        Parameters
        ----------
        round : int
            Counted from 0.
        seed : int
            The one given to `simulate` or `compare`.
        run : int
            Counted from 0.

        Returns
        -------
        (count, dim) array

        Examples
        --------
        >>> env.arms_at(999, seed=7, run=1).shape
        (20, 2)
        """
        if isinstance(self.arms, Infinite):
            raise ValueError(f"{self.arms} is infinite, so its arms cannot be listed")
        round = _checks.count("round", round, 0, self.arms.rounds - 1)
        viewer = Agent(self.dim, self.family.outcomes)
        self.arms.source(Seeds.of(_checks.seed(seed), _checks.count("run", run, 0)).arms).fill(viewer, round)
        return viewer.columns[:, : viewer.count].T.copy()

    def _settings(self) -> dict[str, Any]:
        return dict(family=self.family, theta=self.theta, arms=self.arms, rewards=self.rewards)

    def _oracle(self) -> Oracle:
        sampler, theta = self.family.sampler(self._rewards), np.atleast_2d(self._theta)
        return Oracle(sampler, theta) if self._rewards is None else SoftmaxOracle(sampler, theta, self._rewards)

    def _admit(self, name: str, policy: Policy) -> None:
        """Raise an error unless the policy accepts every arm and outcome that can arise here."""
        agent, (lowest, highest, _) = policy._agent, self.family.outcomes
        if policy.dim != self.dim:
            raise ValueError(f"{name} has dim={policy.dim}, but the environment has dim={self.dim}")
        if isinstance(self.arms, Infinite) and type(agent).select_vector is Agent.select_vector:
            raise ValueError(f"{name} needs a finite arm set, not {self.arms}")
        within = agent.lowest <= lowest and highest <= agent.highest and (self.family.discrete or not agent.whole)
        labels = {policy.family.labels, self.family.labels} - {None}
        if not within or policy.family.logits != self.family.logits or len(labels) > 1:
            raise ValueError(f"{name} is for {policy.family}, and cannot take the outcomes of {self.family}")
        if self.arms.longest > (limit := longest_row(agent)):
            remedy = "divide the arms by their largest norm, and multiply theta and norm_bound by it"
            raise ValueError(
                f"arms has a row of norm {self.arms.longest:.8g}, but {name} assumes at most "
                f"{min(agent.norm_limit, limit):g}: {remedy if agent.norm_limit < math.inf else 'rescale the columns'}"
            )

    def __repr__(self) -> str:
        rewards = "" if self._rewards is None else f", rewards={self._rewards.tolist()}"
        return f"Environment({self.family}, {np.array2string(self._theta, separator=', ')}, {self.arms}{rewards})"
