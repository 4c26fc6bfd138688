"""A bandit problem: a family, its true parameter, and an arm set."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._saving.objects import Portable
from fastcs.arms import ArmSet, Custom, Fixed
from fastcs.arms.base import Source
from fastcs.arms.contexts import Contexts
from fastcs.arms.draws import Draw, draw, specimen
from fastcs.arms.infinite import Infinite
from fastcs.arms.labelled import Labelled
from fastcs.components.agent import Agent
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import payoffs
from fastcs.simulation.oracle import LabelOracle, Oracle, SoftmaxOracle

# The independent random streams of a seed and a run. Every published result rests on their numbers.
ARMS, NOISE, POLICY, THETA, REPLAYED_POLICY, THINNING = range(6)


def stream(seed: int, run: int, purpose: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(run, purpose))


class Seeds(NamedTuple):
    """The streams that every run uses."""

    arms: np.random.SeedSequence
    noise: np.random.SeedSequence
    policy: np.random.SeedSequence

    @classmethod
    def of(cls, seed: int, run: int) -> "Seeds":
        return cls(*(stream(seed, run, purpose) for purpose in (ARMS, NOISE, POLICY)))


class Environment(Portable):
    """A bandit problem: playing the arm x gives an outcome from `family` with the linear predictor x.theta.

    Parameters
    ----------
    family : Family
        That of the outcomes. A Gaussian one needs its `sigma`.
    theta : (dim,) array, (classes - 1, dim) for the multinomial family, or function
        The true parameter. A function of a NumPy `Generator` draws one for each run, and all policies share it.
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

    _function: Draw | None = None  # if it draws theta, `_theta` only shows the shape

    def __init__(
        self,
        family: Family,
        theta: ArrayLike | Draw | None,
        arms: ArmSet | Callable[[int, Any], Any],
        *,
        rewards: ArrayLike | None = None,
    ) -> None:
        _checks.instance("family", family, Family, "a family such as Logistic()")
        if isinstance(arms, Labelled):
            if theta is not None or family != Logistic() or rewards is not None:
                raise ValueError("the arms of a table have no theta, family or rewards: use Environment.from_table")
            self._family: Family = family
            self._theta, self._rewards = np.zeros(0), None
            self._arms: ArmSet = arms
            return
        if callable(theta):
            self._function, theta = theta, specimen("theta", theta)
        values = np.atleast_1d(_checks.finite("theta", theta)).copy()
        if not values.size or values.shape != family.shape(values.shape[-1]):
            wanted = f"({family.logits}, dim)" if len(family.shape(1)) > 1 else "(dim,)"
            raise ValueError(f"theta must have shape {wanted} for {family}, not {values.shape}")
        self._family, self._theta = family, _representable(values)
        self._arms = arms if isinstance(arms, ArmSet) else Custom(arms)
        self._arms.check(_checks.dimension(self.dim, family.logits))
        self._rewards = np.array(paid["rewards"]) if (paid := payoffs(family, rewards)) else None
        if paid and isinstance(arms, Infinite):
            raise ValueError(f"arms must be a finite set for {family}, whose best arm in {arms} has no closed form")
        family.sampler(self._rewards)  # a family that cannot be sampled is refused here

    @classmethod
    def from_table(cls, X: Any, labels: Any, *, rescale: bool = False) -> "Environment":
        """A classification table as a bandit: an action for each label, and a reward of 1 for the row's own.

        Each run meets the rows once, in an order of its own. Regret counts the mistakes. A `PerAction` policy gets the
        row as its context. Any other has `dim` = columns x labels, and an action's arm holds the row in that action's
        block of columns.

        Parameters
        ----------
        X : (rows, columns) array or table
            Numbers, none of them missing.
        labels : (rows,) list, array or series; or the name of a column of X
            Of any kind. The actions are numbered in their sorted order, which `labels` of the environment lists.
        rescale : bool
            Standardise the columns, put an intercept before them, and divide all by the largest norm of a row.

        Returns
        -------
        Environment
            It has no theta.

        Examples
        --------
        >>> table = fastcs.Environment.from_table([[1, 0], [0, 1], [1, 1]], ["dog", "cat", "eel"])
        >>> table.labels, table.context_dim, table.dim
        (['cat', 'dog', 'eel'], 2, 6)
        """
        return cls(Logistic(), None, Labelled(X, labels, rescale))

    @property
    def family(self) -> Family:
        return self._family

    @property
    def theta(self) -> np.ndarray:
        if self._function is not None:
            raise ValueError("theta is drawn for each run: use theta_at(seed=..., run=...)")
        if isinstance(self.arms, Labelled):
            raise ValueError("an environment from a table has no theta")
        return self._theta.copy()

    @property
    def arms(self) -> ArmSet:
        return self._arms

    @property
    def rewards(self) -> np.ndarray | None:
        return None if self._rewards is None else self._rewards.copy()

    @property
    def dim(self) -> int:
        return self.arms.width * self.arms.actions if isinstance(self.arms, Labelled) else self._theta.shape[-1]

    @property
    def labels(self) -> list[Any] | None:
        """For a table, each action's label."""
        return self.arms.labels.tolist() if isinstance(self.arms, Labelled) else None

    @property
    def context_dim(self) -> int:
        """The `dim` of a `PerAction` policy: for a table, its columns and any intercept."""
        return self.arms.width if isinstance(self.arms, Labelled) else self.dim

    def instance(self, *, seed: int = 0, run: int = 0) -> "Environment":
        """The problem of one run: an environment with the theta, and the fixed arms, that are drawn for it.

        Parameters
        ----------
        seed : int
            The one given to `simulate` or `compare`.
        run : int
            Counted from 0.

        Returns
        -------
        Environment
            This one, if it draws neither.

        Examples
        --------
        >>> env.instance(seed=7, run=1) is env
        True
        """
        seed, run = _checks.seed(seed), _checks.count("run", run, 0)
        if not self._varies:
            return self
        instance = object.__new__(type(self))  # the constructor's checks would cost as much as a short run
        vars(instance).update(vars(self), _function=None)
        try:
            if self._function is not None:
                instance._theta = _representable(np.atleast_1d(draw("theta", self._function, stream(seed, run, THETA))))
                if instance._theta.shape != self._theta.shape:
                    raise ValueError(f"theta must always have shape {self._theta.shape}, not {instance._theta.shape}")
            if isinstance(self.arms, Fixed) and self.arms.function is not None:
                instance._arms = self.arms.drawn(stream(seed, run, ARMS))
        except Exception as error:
            error.add_note(f"This was in the draw for run {run}, with seed={seed}.")
            raise
        return instance

    def theta_at(self, *, seed: int = 0, run: int = 0) -> np.ndarray:
        """The true parameter of a run.

        Parameters
        ----------
        seed, run : int
            As for `instance`.

        Returns
        -------
        array

        Examples
        --------
        >>> drawn = fastcs.Environment(fastcs.Logistic(), lambda rng: rng.standard_normal(5), fastcs.arms.Fresh(20))
        >>> drawn.theta_at(seed=0, run=3).shape
        (5,)
        """
        return self.instance(seed=seed, run=run).theta

    def rows_at(self, *, seed: int = 0, run: int = 0) -> np.ndarray:
        """For a table, the row that a run meets in each round.

        Parameters
        ----------
        seed, run : int
            As for `instance`.

        Returns
        -------
        (rows,) array of int

        Examples
        --------
        >>> sorted(fastcs.Environment.from_table([[1], [2], [3]], [0, 1, 0]).rows_at(run=5).tolist())
        [0, 1, 2]
        """
        if not isinstance(source := self._source(seed, run), Contexts):
            raise ValueError("only an environment from a table has rows")
        return source.order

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
        self._source(seed, run).fill(viewer, round)
        return viewer.columns[:, : viewer.count].T.copy()

    @property
    def _varies(self) -> bool:
        """Whether runs have different instances."""
        return self._function is not None or (isinstance(self.arms, Fixed) and self.arms.function is not None)

    def _settings(self) -> dict[str, Any]:
        theta = self._theta.copy() if self._function is None else self._function
        return dict(family=self.family, theta=theta if self._theta.size else None, arms=self.arms, rewards=self.rewards)

    def _source(self, seed: int, run: int) -> Source:
        return self.arms.source(stream(_checks.seed(seed), _checks.count("run", run, 0), ARMS))

    def _oracle(self, source: Source) -> Oracle:
        """That of an instance."""
        if isinstance(source, Contexts):
            return LabelOracle(source)
        sampler, theta = self.family.sampler(self._rewards), np.atleast_2d(self._theta)
        return Oracle(sampler, theta) if self._rewards is None else SoftmaxOracle(sampler, theta, self._rewards)

    def __repr__(self) -> str:
        if isinstance(self.arms, Labelled):
            return f"Environment.from_table({self.arms})"
        theta = np.array2string(self._theta, separator=", ") if self._function is None else "<drawn for each run>"
        rewards = "" if self._rewards is None else f", rewards={self._rewards.tolist()}"
        return f"Environment({self.family}, {theta}, {self.arms}{rewards})"


def _representable(theta: np.ndarray) -> np.ndarray:
    if np.abs(theta).max(initial=0.0) > LARGEST_ENTRY:
        raise ValueError(f"theta must have entries of at most {LARGEST_ENTRY:g} in size")
    return theta
