"""Logged data, read and checked row by row."""

from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._io.entries import Classes
from fastcs._io.tables import check_order, densified, read
from fastcs.arms import ArmSet, Fixed, Given
from fastcs.arms.base import Source
from fastcs.arms.contexts import Contexts
from fastcs.arms.listed import Listed
from fastcs.families import Family
from fastcs.policies.per_action import PerAction


class Log:
    """The arguments of `replay`, as arrays with an entry for each row. A float64 array of arms is not copied."""

    def __init__(
        self, policy: Any, family: Family, offered: Any, choices: Any, outcomes: Any, propensities: Any
    ) -> None:
        self._indexes: dict[str, Any] = {}
        self.size: int | None = None
        chosen = self._column("choices", choices)
        self.size = len(chosen)
        self._read_arms(policy, offered)
        whole = (chosen >= 0) & (chosen < self.counts) & (chosen == np.floor(chosen))
        require("choices", chosen, whole, "the index of one of the row's arms, counted from 0")
        self.choices = chosen.astype(np.int64)

        self.outcomes = y = self._column("outcomes", outcomes, family.labels or ())
        lowest, highest, discrete = family.outcomes
        possible = (lowest <= y) & (y <= highest) & np.isfinite(y) & ((y == np.floor(y)) | (not discrete))
        require("outcomes", y, possible, f"possible under {family}")

        self.uniform = propensities is None and bool(np.ptp(self.counts) == 0)
        p = 1 / self.counts if propensities is None else self._column("propensities", propensities)
        require("propensities", p, (p > 0) & (p <= 1), "above 0 and at most 1")
        self.propensities = p
        check_order(self._indexes)

    def source(self) -> Source:
        if self._actions:
            return Contexts(self.arms.rows, np.arange(len(self.choices), dtype=np.int64), self._actions)
        return self.arms.source(np.random.SeedSequence(0))

    def _column(self, name: str, value: Any, classes: Classes = None) -> np.ndarray:
        values, _, self._indexes[name] = read(name, value, classes)
        if name == "propensities" and values.ndim == 0:
            return np.full(len(self.choices), values)
        column = values.ndim and values.size and values.shape[1:] in ((), (1,))
        if not column or self.size not in (None, len(values)):
            rows = "row of the log" if self.size is None else f"of the {self.size} choices"
            raise ValueError(f"{name} must have one entry for each {rows}, not shape {values.shape}")
        return densified(name, values).ravel()

    def _read_arms(self, policy: Any, offered: Any) -> None:
        self._actions, known = 0, getattr(policy, "_columns", ())
        if isinstance(offered, ArmSet):
            if not isinstance(offered, Listed) or not offered.rows.size:
                raise TypeError(f"offered must list the logged arms, as arms.Given does, and not be {offered}")
            self.arms = offered
        elif isinstance(offered, list | tuple) and offered and np.ndim(offered[0]) == 2:
            self.arms = Given([_checks.array("offered", rows, known) for rows in offered] if known else offered)
        else:
            table = read("offered", offered).matched("offered", known)
            values = _checks.finite("offered", table.values)
            if values.ndim not in (2, 3) or not values.size:
                raise ValueError(f"offered must have shape (rows, arms, dim), not {values.shape}")
            if values.ndim == 2 and isinstance(policy, PerAction):
                self._actions, self._indexes["offered"], values = policy.actions, table.row_index, values[:, None]
            rows = values.reshape(-1, values.shape[-1])
            self.arms = Fixed(rows) if values.ndim == 2 else Listed(rows, np.full(len(values), values.shape[1]))
        counts = np.diff(self.arms.starts)
        if not isinstance(self.arms, Fixed) and len(counts) != self.size:
            raise ValueError(f"offered has {len(counts)} rows of the log, but there are {self.size} choices")
        self.counts = np.broadcast_to(self._actions or counts, self.size or 0)
        if isinstance(policy, PerAction):
            wanted = f"{policy.actions} arms, one for each action"
            require("offered", self.counts, self.counts == policy.actions, wanted)


def require(name: str, values: np.ndarray, good: np.ndarray, wanted: str) -> None:
    """Refuse the first row that is not good."""
    if not good.all():
        value = float(values[row := int(good.argmin())])
        found = "missing" if np.isnan(value) else repr(value).removesuffix(".0")
        raise ValueError(f"{name} must be {wanted}, but is {found} in row {row}")
