"""Arms that the user lists in advance."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._io.tables import match_all, read
from fastcs._numba import Indices, Matrix, method
from fastcs.arms.base import ArmSet, Source, offer_rows
from fastcs.arms.draws import Draw, draw, specimen
from fastcs.components.agent import Agent


def longest_norm(rows: np.ndarray) -> float:
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max(initial=0.0)))


class Listed(ArmSet):
    def __init__(self, rows: np.ndarray, counts: Any) -> None:
        self.rows, self.starts = rows, np.concatenate([[0], np.cumsum(counts)])

    @functools.cached_property
    def longest(self) -> float:
        return longest_norm(self.rows)

    def check(self, dim: int) -> None:
        if self.rows.shape[1] != dim:
            raise ValueError(f"arms have {self.rows.shape[1]} numbers each, but theta has dim={dim}")

    def source(self, seed: np.random.SeedSequence) -> Source:
        source = _Rows()
        source.rows, source.starts = self.rows, self.starts
        return source


class Fixed(Listed):
    """The same arms in every round.

    Parameters
    ----------
    arms : array_like of shape (arms, dim), or function
        One arm a row. A function of a NumPy `Generator` draws such a matrix for each run, and all policies share it.

    Examples
    --------
    >>> Fixed([[1, 0], [3, 4]]).longest
    5.0
    """

    function: Draw | None = None

    def __init__(self, arms: ArrayLike | Draw) -> None:
        if callable(arms):
            self.function, rows = arms, _matrix("arms", specimen("arms", arms))[:0]  # only their width is known
        else:
            rows = _matrix("arms", arms).copy()
        super().__init__(rows, [len(rows)])

    def drawn(self, seed: np.random.SeedSequence) -> "Fixed":
        """The arms of one run."""
        if self.function is None:
            return self
        arms = Fixed(draw("arms", self.function, seed))
        arms.check(self.rows.shape[1])
        return arms

    def source(self, seed: np.random.SeedSequence) -> Source:
        return Listed.source(self.drawn(seed), seed)

    def _settings(self) -> dict[str, Any]:
        return {"arms": self.rows if self.function is None else self.function}

    def __repr__(self) -> str:
        return f"Fixed(<{len(self.rows)} arms>)" if self.function is None else "Fixed(<drawn for each run>)"


class Given(Listed):
    """Each round's arms, listed in advance.

    Parameters
    ----------
    arms : array_like of shape (rounds, arms, dim), or list of matrices
        The matrices' heights may differ. The columns of tables are matched by name to those of the first.

    Examples
    --------
    >>> Given([[[1, 0]], [[1, 0], [0, 1]]]).rounds
    2
    """

    def __init__(self, arms: ArrayLike | Sequence[ArrayLike]) -> None:
        if isinstance(arms, list | tuple) and arms:
            tables = {(name := f"arms[{round}]"): read(name, rows) for round, rows in enumerate(arms)}
            sets = [_matrix(name, table.values) for name, table in zip(tables, match_all(tables), strict=True)]
            if len(widths := {rows.shape[1] for rows in sets}) > 1:
                raise ValueError(f"arms must have one dim in all rounds, not {sorted(widths)}")
            super().__init__(np.concatenate(sets), [len(rows) for rows in sets])
        else:
            stack = _checks.finite("arms", arms)
            if stack.ndim != 3 or not stack.size:
                raise ValueError(f"arms must have shape (rounds, arms, dim), none of them 0, not {stack.shape}")
            super().__init__(stack.reshape(-1, stack.shape[2]).copy(), np.full(len(stack), stack.shape[1]))

    @property
    def rounds(self) -> int:
        return len(self.starts) - 1

    def _settings(self) -> dict[str, Any]:
        if np.ptp(np.diff(self.starts)):
            return {"arms": np.split(self.rows, self.starts[1:-1])}
        return {"arms": self.rows.reshape(self.rounds, -1, self.rows.shape[1])}

    def __repr__(self) -> str:
        return f"Given(<{self.rounds} rounds>)"


def _matrix(name: str, arms: Any) -> np.ndarray:
    rows = _checks.finite(name, arms)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"{name} must have shape (arms, dim), neither of them 0, not {rows.shape}")
    return rows


class _Rows(Source):
    rows: Matrix
    starts: Indices  # of each round's rows, and the end of the last; a single set serves every round

    @method
    def fill(self, agent: Agent, round: int) -> None:
        i = min(round, len(self.starts) - 2)
        offer_rows(agent, self.rows, self.starts[i], self.starts[i + 1])
