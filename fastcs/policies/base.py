"""What every policy provides."""

import functools
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._learner import FLOAT, Updatable
from fastcs._math.linalg import fill
from fastcs._math.random import Random
from fastcs._numba import State, Vector, interpret, kernel, method
from fastcs._numba.compiler import AnyMatrix, bind
from fastcs._numba.lanes import zeros
from fastcs._numba.lock import Mutex, locked
from fastcs._queries.diagnostics import warn
from fastcs._queries.faults import RowChecks
from fastcs.arms.base import ArmSet
from fastcs.arms.infinite import Infinite
from fastcs.components.agent import Agent, offer
from fastcs.components.learner import longest_row
from fastcs.families import Family


class Chooser(State):
    """An agent's choices with their errors and warnings, for `Policy.select` and `fastcs.jit`."""

    agent: Agent
    checks: RowChecks
    arm: Vector

    def __init__(self, agent: Agent, checks: RowChecks) -> None:
        self.agent, self.checks, self.arm = agent, checks, zeros(agent.dim)

    def warn(self) -> None:
        self.agent.unsettled = 0
        warn("a solve did not converge, so this choice may not be exact", RuntimeWarning)

    @method
    def select(self, arms: AnyMatrix) -> int:
        choice = self.agent.choose(arms)
        if choice < 0:
            self.checks.refuse_arms(arms)
        if self.agent.unsettled:
            interpret(self, "warn")
        return choice

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        fill(self.arm, 0.0)
        self.agent.select_vector(solid, self.arm)
        for j in range(len(out)):
            out[j] = self.arm[j]
        if self.agent.unsettled:
            interpret(self, "warn")


@kernel
def _choose(mutex: Mutex, chooser: Chooser, arms: AnyMatrix) -> int:
    return locked(mutex, chooser.select, arms)


class Policy(Updatable):
    """A bandit algorithm: `select` an arm, then `update` with it and its outcome, at once or later.

    To write one, see docs/extending.md.

    Parameters
    ----------
    family : Family
        That of the outcomes.
    agent : components.Agent
        The compiled state. Each run of a simulation reseeds every `components.Random` in it.
    settings : dict
        The subclass's own arguments, by name and already checked. Copies are built from them.
    partner : ConfidenceSequence, optional
        One that the agent updates. The two share a lock and their column names.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.policies.Uniform(dim=2).select([[1.0, 0.0]])
    0
    """

    proven: bool = False  # whether the published or stated guarantee holds as configured

    def __init__(
        self, family: Family, agent: Agent, settings: dict[str, Any], partner: Updatable | None = None
    ) -> None:
        super().__init__(family, agent, partner)
        self._agent, self._chooser, self._arguments = agent, Chooser(agent, self._checks), settings
        self._choose = bind(_choose, self._lock, self._chooser)

    @overload
    def select(self, arms: Infinite) -> np.ndarray: ...
    @overload
    def select(self, arms: ArrayLike) -> int: ...
    def select(self, arms: Any) -> Any:
        """The arm to play. Identical arms go to the lowest index.

        Parameters
        ----------
        arms : (count, dim) array or table, `arms.Ball()` or `arms.Sphere()`

        Returns
        -------
        int, or (dim,) array
            The index of a row; or for the ball or the sphere, the vector.

        Examples
        --------
        >>> fastcs.policies.Optimistic(cs).select([[1, 0], [0, 1]])
        1
        """
        if type(arms) is np.ndarray and arms.dtype is FLOAT and arms.ndim == 2:
            return self._choose(arms)
        with self._lock:
            if isinstance(arms, Infinite):
                self._chooser.select_vector(arms.solid, vector := np.empty(self.dim))
                return vector
            if isinstance(arms, ArmSet | type):
                raise TypeError(f"arms must be a matrix with one arm a row, arms.Ball() or arms.Sphere(), not {arms}")
            return self._choose(self._rows(arms))

    def reseed(self, seed: int) -> None:
        """Restart the policy's random numbers as `seed=` starts them, and keep all that it has learnt.

        Copies of one policy draw the same numbers: give each server's copy a seed of its own. A policy that draws
        nothing is unchanged.

        Parameters
        ----------
        seed : int

        Examples
        --------
        >>> one, other = fastcs.policies.Uniform(dim=9, seed=1), fastcs.policies.Uniform(dim=9, seed=7)
        >>> one.reseed(7)
        >>> one.select(np.eye(9)) == other.select(np.eye(9))
        True
        """
        sequence = np.random.SeedSequence(_checks.seed(seed))
        with self._lock:
            self._reseed(sequence)

    def _rows(self, arms: Any) -> np.ndarray:
        """A finite set of arms as a matrix."""
        if isinstance(arms, ArmSet | type):
            raise TypeError(f"arms must be a matrix with one arm a row here, not {arms}")
        rows = _checks.array("arms", arms, self._columns)
        if rows.ndim != 2:
            raise ValueError(f"arms must have shape (at least 1, dim={self.dim}), not {rows.shape}")
        return rows

    def _offer(self, rows: np.ndarray) -> None:
        """Check some arms and put them in the agent's columns, without a choice."""
        shaped = len(rows) and rows.shape[1] == self.dim
        if not shaped or not np.all(np.hypot.reduce(abs(rows), axis=1) <= longest_row(self._agent)):
            self._checks.refuse_arms(rows)
        offer(self._agent, len(rows))
        self._agent.columns[:, : len(rows)] = rows.T

    @functools.cached_property
    def _streams(self) -> list[Random]:
        """The sources of the policy's own random numbers."""
        return [part for part in self._agent.parts().values() if isinstance(part, Random)]

    def _watch(self, theta: np.ndarray) -> None:
        """Make `Agent.covers` test this parameter from now on."""
        self._agent.truth[: theta.size] = theta.ravel()

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        """Restart the policy's own random numbers, if it draws any."""
        for i, rng in enumerate(self._streams):
            rng.restart(seed.spawn(1)[0] if i else seed)

    def _settings(self) -> dict[str, Any]:
        return self._arguments
