"""The Python face of the guard."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._learner import Updatable
from fastcs._numba import State
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import multiplier, payoffs
from fastcs.policies.base import Policy
from fastcs.policies.custom import PythonPolicy, adapt
from fastcs.policies.guarded.agent import Guard
from fastcs.policies.laplace import BayesUCB
from fastcs.policies.per_action import PerAction
from fastcs.sequence import ConfidenceSequence


class Guarded(Policy):
    """Plays what another policy proposes, for as long as a certified bound on the regret stays within a budget.

    Each round is charged the most that its arm's mean reward can fall short of the best arm's, by a confidence
    sequence. It earns `budget` times the width of its arm's interval. A proposal that the account cannot pay for gives
    way to the optimistic arm. So, whatever the proposer does, with probability 1 - delta

        regret <= regret_bound <= budget * (sum of the selected arms' widths),

    and with a `norm_bound` that sum grows like the root of the horizon. docs/guarded.md has the proof.

    Parameters
    ----------
    dim : int
        The number of columns.
    norm_bound : float, optional
        A known bound on the true parameter's Euclidean norm. Without one the first intervals are infinite, and so is
        `regret_bound` for the Gaussian and Poisson families.
    delta : float
        The chance that the regret ever exceeds `regret_bound`.
    family : Family
        That of the outcomes.
    rewards : (classes,) array or dict, optional
        What each class pays, for the multinomial family only.
    proposer : Policy, Jitted, or an object with `select(arms)` and `update(x, y)`, optional
        By default, `BayesUCB` with the same arguments. It is not copied, and is given every row, also those of the
        rounds in which it was overruled.
    budget : float
        At least 1. The smaller it is, the stronger the guarantee, and the more often a good proposer is overruled.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee and `regret_bound`; to explore less and keep
        them, give it to the proposer instead.

    Examples
    --------
    >>> policy = fastcs.policies.Guarded(dim=2, norm_bound=3)
    >>> offered, rng = np.eye(2), np.random.default_rng(0)
    >>> for _ in range(1000):
    ...     choice = policy.select(offered)
    ...     policy.update(offered[choice], rng.random() < [0.2, 0.8][choice])
    >>> policy.regret_bound < 500, policy.overruled
    (True, 0)

    A proposer that never learns is overruled.

    >>> class Stubborn:
    ...     def select(self, arms):
    ...         return 0
    ...
    ...     def update(self, x, y):
    ...         pass
    >>> policy = fastcs.policies.Guarded(dim=2, norm_bound=3, proposer=Stubborn(), budget=1)
    >>> for _ in range(1000):
    ...     choice = policy.select(offered)
    ...     policy.update(offered[choice], rng.random() < [0.2, 0.8][choice])
    >>> policy.overruled > 500
    True
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
        proposer: Any = None,
        budget: float = 32.0,
        radius_scale: float = 1.0,
    ) -> None:
        cs = ConfidenceSequence(family, dim=dim, delta=delta, norm_bound=norm_bound)
        if (budget := _checks.number("budget", budget, below=1e100)) < 1:
            raise ValueError(f"budget must be at least 1, not {budget}")
        if not (family.offers("sampler") or family.quadratic):
            raise ValueError(f"family must define sampler(), which gives the mean reward, and {family} does not")
        paid, radius_scale = payoffs(family, rewards), multiplier(radius_scale)
        model: dict[str, Any] = dict(dim=cs.dim, norm_bound=cs.norm_bound, delta=cs.delta, family=family, **paid)
        proposer = BayesUCB(**model, radius_scale=radius_scale) if proposer is None else _suitable(proposer, cs)
        self._agent: Guard
        agent = Guard(cs._stream, cs._new_region, family, proposer._agent, budget, radius_scale, **paid)
        Updatable.__init__(cs, family, cs._stream, proposer)  # all three share one lock and one list of column names
        super().__init__(family, agent, model | dict(proposer=proposer, budget=budget, radius_scale=radius_scale), cs)
        self._cs, self._proposer, self.proven = cs, proposer, radius_scale >= 1

    @property
    def regret_bound(self) -> float:
        """With probability 1 - delta, at all times: at least the regret of all the calls of `select` so far.

        A call's regret is the mean reward of the best arm offered, less that of the arm returned. It counts whether or
        not that arm is played, and whenever its outcome arrives. Rows given to `update` add nothing.

        Examples
        --------
        >>> policy = fastcs.policies.Guarded(dim=1, norm_bound=2, family=fastcs.Gaussian(1.0))
        >>> choice = policy.select([[1.0], [-1.0]])
        >>> round(policy.regret_bound, 6)
        4.0
        """
        return self._agent.account.charges

    @property
    def overruled(self) -> int:
        """The number of calls of `select` in which the account could not pay for the proposal."""
        return self._agent.account.overruled

    @property
    def cs(self) -> ConfidenceSequence:
        """The confidence sequence of all the rows, on which the charges rest."""
        return self._cs

    @property
    def proposer(self) -> Any:
        """The policy or the Python object that proposes, or a `Policy` that runs a `Jitted`."""
        return self._proposer._arguments["policy"] if isinstance(self._proposer, PythonPolicy) else self._proposer

    @property
    def n(self) -> int:
        return self._cs.n

    def scores(self, arms: ArrayLike) -> np.ndarray:
        """The proposer's scores. This and the next two need a proposer that has them, and change no later choice.

        Parameters
        ----------
        arms : (count, dim) array or table

        Returns
        -------
        (count,) array

        Examples
        --------
        >>> fastcs.policies.Guarded(dim=1, norm_bound=2).scores([[0.1], [0.9]]).round(1)
        array([0.2, 1.5])
        """
        return self._proposers("scores")(arms)

    def top(self, arms: ArrayLike, count: int) -> np.ndarray:
        """The arm that `select` would play, and then the others in the proposer's order.

        Parameters
        ----------
        arms : (arms, dim) array or table
        count : int
            How many to return. If there are fewer arms, all of them.

        Returns
        -------
        (count,) array of int

        Examples
        --------
        >>> fastcs.policies.Guarded(dim=1, norm_bound=2).top([[0.1], [0.9], [0.5]], 2)
        array([1, 2])
        """
        with self._lock:
            order = self._proposers("top")(arms, count)
            first = self._played(arms)[order[0]]
        return np.append(first, order[order != first])[:count]

    def probabilities(self, arms: ArrayLike, **options: Any) -> np.ndarray:
        """The chance that `select` plays each arm: the proposer's, but for what would be overruled.

        Parameters
        ----------
        arms : (count, dim) array or table
        **options
            For the proposer's `probabilities`, such as `draws`.

        Returns
        -------
        (count,) array

        Examples
        --------
        >>> fastcs.policies.Guarded(dim=1, norm_bound=2).probabilities([[0.1], [0.9]])
        array([0., 1.])
        """
        with self._lock:
            chances = self._proposers("probabilities")(arms, **options)
            return np.bincount(self._played(arms), chances, len(chances))

    def _proposers(self, name: str) -> Any:
        if not hasattr(self._proposer, name):
            raise TypeError(f"{name} needs a proposer that has it, such as BayesUCB or Thompson")
        return getattr(self._proposer, name)

    def _played(self, arms: ArrayLike) -> np.ndarray:
        """What the guard makes of each proposal. A refresh before its time could change later choices."""
        guard = copy.deepcopy(self) if self._agent.due() else self
        guard._offer(rows := self._rows(arms))
        guard._agent.preview(played := np.empty(len(rows), np.int64))
        return played

    def _watch(self, theta: np.ndarray) -> None:
        super()._watch(theta)
        self._agent.watch()

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        self._proposer._reseed(seed)

    def _shared(self) -> list[State]:
        made = [getattr(self._agent, name) for name in ("region", "sphere") if hasattr(self._agent, name)]
        return [self._proposer._agent, *made]


def _suitable(given: Any, cs: ConfidenceSequence) -> Policy:
    """A proposer as a `Policy` that can take the sequence's rows."""
    if isinstance(given, PerAction):
        raise TypeError(
            "proposer cannot be a PerAction, whose rows need an action: the guard has one model of all arms"
        )
    proposer = adapt("proposer", given, cs.family, cs.dim)
    (least, most, whole), agent = cs.family.outcomes, proposer._agent
    if proposer.dim != cs.dim:
        raise ValueError(f"proposer must have dim={cs.dim}, not {proposer.dim}")
    classes = {(family.logits, family.labels) for family in (proposer.family, cs.family)}
    if least < agent.lowest or most > agent.highest or agent.whole > whole or len(classes) > 1:
        raise ValueError(f"proposer is for the family {proposer.family}, and cannot take the outcomes of {cs.family}")
    return proposer
