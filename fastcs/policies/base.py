"""What every policy provides."""

import warnings
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._learner import FLOAT, Updatable
from fastcs._math.random import Random
from fastcs._numba import kernel
from fastcs._numba.compiler import AnyMatrix, bind
from fastcs._numba.lanes import zeros
from fastcs._numba.lock import Mutex, locked
from fastcs.arms.base import ArmSet
from fastcs.arms.infinite import Infinite
from fastcs.components.agent import Agent
from fastcs.families import Family


@kernel
def _choose(mutex: Mutex, agent: Agent, arms: AnyMatrix) -> tuple[int, bool]:
    return locked(mutex, agent.choose, arms), agent.unsettled > 0


def warn_of_choice(agent: Agent) -> None:
    """Report the agent's unsettled choices once, at the line that called this function's caller."""
    agent.unsettled = 0
    warnings.warn("a solve did not converge, so this choice may not be exact", RuntimeWarning, 3)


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
        self._agent, self._choose, self._arguments = agent, bind(_choose, self._lock, agent), settings

    @overload
    def select(self, arms: Infinite) -> np.ndarray: ...
    @overload
    def select(self, arms: ArrayLike) -> int: ...
    def select(self, arms: Any) -> Any:
        """The index of the row of `arms` to play; identical arms go to the lowest index.

        Given `arms.Ball()` or `arms.Sphere()`, the vector to play.
        """
        plain = type(arms) is np.ndarray and arms.dtype is FLOAT and arms.ndim == 2
        choice, doubtful = self._choose(arms) if plain else (-1, False)
        if choice >= 0 and not doubtful:
            return choice
        with self._lock:
            choice = self._select_any(arms) if choice < 0 else choice
            if self._agent.unsettled:
                warn_of_choice(self._agent)
            return choice

    def _select_any(self, arms: Any) -> int | np.ndarray:
        if isinstance(arms, Infinite):
            vector = zeros(self.dim)
            self._agent.select_vector(arms.solid, vector)
            return vector[: self.dim]
        if isinstance(arms, ArmSet | type):
            raise TypeError(f"arms must be a matrix with one arm a row, arms.Ball() or arms.Sphere(), not {arms}")
        rows = _checks.array("arms", arms, self._columns)
        if rows.ndim != 2 or rows.shape[1] != self.dim or not len(rows):
            raise ValueError(f"arms must have shape (at least 1, dim={self.dim}), not {rows.shape}")
        self._check_rows("arms", rows)
        return self._agent.choose(rows)

    def _watch(self, theta: np.ndarray) -> None:
        """Make `Agent.covers` test this parameter from now on."""
        self._agent.truth[: theta.size] = theta.ravel()

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        """Restart the policy's own random numbers, if it draws any."""
        for i, rng in enumerate(part for part in self._agent.parts().values() if isinstance(part, Random)):
            rng.restart(seed.spawn(1)[0] if i else seed)

    def _settings(self) -> dict[str, Any]:
        return self._arguments
