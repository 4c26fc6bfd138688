"""The baseline that learns nothing."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.linalg import combine, dot
from fastcs._math.random import Random, normals
from fastcs._numba import Schema, Vector, method
from fastcs._numba.lanes import zeros
from fastcs.components.agent import Agent, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import unbounded
from fastcs.policies.base import Policy


class Uniform(Policy):
    """Plays an arm at random.

    Parameters
    ----------
    dim : int
        Covariates per arm.
    norm_bound, delta
        Not used. Every named policy takes them.
    family : Family
        That of the outcomes, which are checked and counted.
    seed : int
        Of the draws.

    Examples
    --------
    >>> Uniform(dim=2).select([[1, 0], [0, 1]]) in (0, 1)
    True
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        seed: int = 0,
    ) -> None:
        settings = unbounded(family, dim, norm_bound, delta)
        settings |= dict(family=family, seed=_checks.seed(seed))
        super().__init__(family, _Agent(family, settings["dim"], settings["seed"]), settings)

    def probabilities(self, arms: ArrayLike) -> np.ndarray:
        """The chance that `select` plays each arm. Identical arms give theirs to the first.

        Parameters
        ----------
        arms : (count, dim) array or table

        Returns
        -------
        (count,) array

        Examples
        --------
        >>> Uniform(dim=1).probabilities([[1], [2], [1], [3]])
        array([0.5 , 0.25, 0.  , 0.25])
        """
        with self._lock:
            self._offer(rows := self._rows(arms))
        return to_first_copies(rows, np.ones(len(rows))) / len(rows)


def to_first_copies(rows: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Give the chances of identical rows to the first of them."""
    _, firsts, kinds = np.unique(rows + 0.0, axis=0, return_index=True, return_inverse=True)
    return np.bincount(firsts[kinds.ravel()], chances, len(rows))


class _Agent(Agent):
    options = "weights", "offset"
    rng: Random
    arm: Vector

    def __init__(self, family: Family, dim: int, seed: int) -> None:
        super().__init__(dim, family.outcomes, logits=family.logits)
        self.rng, self.arm = Random(np.random.SeedSequence(seed)), zeros(dim)

    def schema(self) -> Schema:
        return super().schema() | {"random/": self.rng}

    @method
    def observe(self, seen: Observation) -> None:
        self.n += 1

    @method
    def select(self) -> int:
        return first_copy(self.columns, self.dim, min(int(self.rng.random() * self.count), self.count - 1))

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        normals(self.rng, self.arm, self.dim)
        length = self.rng.random() ** (1 / self.dim) if solid else 1.0
        combine(out, length / math.sqrt(dot(self.arm, self.arm)), self.arm, 0.0, self.arm)
