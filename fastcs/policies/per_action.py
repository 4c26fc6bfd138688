"""A model for each action."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._chunks import chunks
from fastcs._io.tables import read
from fastcs._learner import FLOAT, Rows
from fastcs._math.random import Random
from fastcs._numba import kernel
from fastcs._numba.compiler import AnyVector, bind
from fastcs._numba.lock import Mutex, locked
from fastcs.arms.base import ArmSet
from fastcs.policies._parts.actions import Actions
from fastcs.policies.scoring import Scoring

MAX_ACTIONS = 100_000


@kernel
def _update_action(mutex: Mutex, agent: Actions, x: AnyVector, y: float, action: int) -> bool:
    return locked(mutex, agent.update_action, x, y, action)


class PerAction(Scoring):
    """Keeps a model for each action, and plays the action whose model gives its context the best score.

    Time and memory are linear in the number of actions. `scores`, `top` and `probabilities` take a context as `select`
    does, and have an entry for each action. In a simulation, each round's arms are the actions' contexts.

    Parameters
    ----------
    policy : BayesUCB, Thompson or Greedy
        Each action starts from a copy of it, with any rows that it has seen.
    actions : int
        How many there are. They are numbered from 0.

    Examples
    --------
    >>> policy = PerAction(fastcs.policies.BayesUCB(dim=2), actions=3)
    >>> for context in [[1, 0], [0, 1]] * 50:
    ...     action = policy.select(context)
    ...     policy.update(context, action == 2 * context[0], action=action)
    >>> policy.select([1, 0]), policy.select([0, 1])
    (2, 0)
    """

    _agent: Actions

    def __init__(self, policy: Scoring, *, actions: int) -> None:
        if not isinstance(policy, Scoring) or isinstance(policy, PerAction):
            raise TypeError(
                f"policy must be BayesUCB, Thompson or Greedy, which score one action alone, not {policy!r}"
            )
        if type(policy).select is not Scoring.select or type(policy).update is not Scoring.update:
            raise TypeError(f"policy has its own select or update in Python, which PerAction would bypass: {policy!r}")
        actions, self._template = _checks.count("actions", actions, 1, MAX_ACTIONS), copy.deepcopy(policy)
        super().__init__(policy.family, Actions(self._template._agent), {"policy": self._template})
        self._columns[:] = policy._columns
        self._update_action = bind(_update_action, self._lock, self._agent)
        fields = [x for part in policy._agent.parts().values() for x in vars(part).values()]
        self._model_bytes = sum(x.nbytes for x in fields if isinstance(x, np.ndarray))
        self._check_room(actions)
        for _ in range(actions):
            self.add_action()

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self._agent.actions

    def add_action(self) -> int:
        """Add an action, whose model starts as the others did.

        Returns
        -------
        int
            Its number.

        Examples
        --------
        >>> policy.add_action(), policy.actions
        (3, 4)
        """
        with self._lock:
            self._check_room(self.actions + 1)
            self._agent.append(copy.deepcopy(self._template)._agent)
            return self.actions - 1

    def select(self, context: Any) -> int:  # type: ignore[override]
        """The action to play. Ties go to the lowest number.

        Parameters
        ----------
        context : (dim,) or (actions, dim)
            One vector for all actions, or one row for each.

        Returns
        -------
        int

        Examples
        --------
        >>> policy.select([[1, 0], [0, 1], [1, 0]])
        2
        """
        if type(context) is np.ndarray and context.dtype is FLOAT and context.shape == self._agent.shape:
            return self._choose(context[None])
        with self._lock:
            return self._choose(self._rows(context))

    def update(  # type: ignore[override]
        self,
        context: Rows,
        y: ArrayLike,
        *,
        action: ArrayLike,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> None:
        """Take in one context with its action and outcome, or many. A bad row changes nothing.

        Parameters
        ----------
        context : (dim,) or (rows, dim)
            With a single outcome, it may also be the (actions, dim) matrix that `select` was given.
        y : a number or a label, or (rows,)
        action : int or (rows,)
            The action that was played.
        weights, offset, trials, exposure : float or (rows,), optional
            As for `ConfidenceSequence.update`.

        Examples
        --------
        >>> policy.update([[1, 0], [0, 1]], [1, 0], action=[2, 1])
        >>> policy.n
        102
        """
        row = type(context) is np.ndarray and context.dtype is FLOAT and context.ndim == 1 and not self._labels
        number = isinstance(y, float) or (isinstance(y, int) and abs(y) < 2**53)
        plain = (
            isinstance(action, int) and 0 <= action < MAX_ACTIONS and weights is offset is trials is exposure is None
        )
        if row and number and plain and self._update_action(context, y, action):
            return
        with self._lock:
            played = read("action", action)
            actions = np.array(played.values, float).ravel()
            self._agent.check(actions)
            if np.ndim(y) == 0 and len(actions) == 1 and np.shape(context) == (self.actions, self.dim):
                context = context if self.actions == 1 else self._rows(context)[int(actions[0])]
            batch = self._batch(context, y, weights, offset, trials, exposure, action=played)
            self._columns[:], actions = batch.columns, np.resize(actions, batch.size)
            for part in chunks(batch.size, 0, 32, batch.height):
                self._agent.extend_actions(*batch[part], actions[part])

    def _rows(self, arms: Any) -> np.ndarray:
        if isinstance(arms, ArmSet | type):
            raise TypeError(f"context must be a vector, or a matrix with a row for each action, not {arms}")
        rows = np.atleast_2d(given := _checks.finite("context", arms, self._columns))
        if rows.shape not in ((1, self.dim), (self.actions, self.dim)):
            wanted = f"(dim={self.dim},) or (actions={self.actions}, dim={self.dim})"
            raise ValueError(f"context must have shape {wanted}, not {given.shape}")
        return np.broadcast_to(rows, (self.actions, self.dim)).copy()

    def _check_room(self, actions: int) -> None:
        _checks.fits(f"{_checks.count('actions', actions, 1, MAX_ACTIONS)} actions", actions * self._model_bytes)

    def _in_rewards(self, scores: np.ndarray) -> np.ndarray:
        return self._template._in_rewards(scores)

    @property
    def _streams(self) -> list[Random]:  # type: ignore[override]
        return self._agent.streams

    def _watch(self, theta: np.ndarray) -> None:
        self._agent.start_queue()

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        self._agent.restart(seed)

    def _settings(self) -> dict[str, Any]:
        return self._arguments | {"actions": self.actions}
