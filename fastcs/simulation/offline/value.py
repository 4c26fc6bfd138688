"""What `replay` returns."""

import math

import numpy as np

from fastcs import _checks
from fastcs.simulation.offline.bounds import lower_bounds
from fastcs.simulation.offline.log import Log


class Replay:
    """A policy's mean reward on a log, as `replay` returns it.

    Parameters
    ----------
    log, rewards, choices, learned, bounds, delta
        What `replay` read and found. Only `replay` makes one.

    Attributes
    ----------
    estimate : float
        The mean reward of the matched rows, each weighted by 1 / its propensity; NaN if there are none.
    interval : (float, float)
        For the average over the log's rows of the mean reward of the policy's choice. See docs/replay.md.
    rows : int
        The length of the log.
    matched : int
        The rows in which the policy chose the logged arm.
    learned : int
        Those of them that it learned from. The estimate is of a run of this many rounds.
    choices : (rows,) array
        The arm that the policy chose in each row.

    Examples
    --------
    >>> import fastcs
    >>> value = fastcs.replay(fastcs.policies.Greedy(dim=2), [[1, 0], [0, 1]], [0, 1] * 500, [0, 1] * 500)
    >>> value.rows, round(value.estimate, 2)
    (1000, 1.0)
    """

    def __init__(
        self,
        log: Log,
        rewards: np.ndarray,
        choices: np.ndarray,
        learned: int,
        bounds: tuple[float, float],
        delta: float,
    ) -> None:
        matches = choices == log.choices
        self.rows, self.matched, self.learned, self.choices = len(choices), int(matches.sum()), learned, choices
        self._rewards, self._bounds, self._delta = rewards.copy(), bounds, delta
        with np.errstate(over="ignore"):
            self._weights = matches / log.propensities
        self._largest = float(log.counts[0]) if log.uniform else None
        self.estimate = math.nan
        if self.matched:
            chances = log.propensities[matches]
            self.estimate = float(np.average(rewards[matches], weights=chances.min() / chances))
        (low,), (high,) = self.track(every=self.rows)
        self.interval = float(low), float(high)

    def track(self, *, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The interval as it stood after every so many rows. With probability 1 - delta, all of them hold at once.

        Parameters
        ----------
        every : int

        Returns
        -------
        low, high : (rows // every,) arrays
            Each is for the average over the rows up to that point.

        Examples
        --------
        >>> value.track(every=100)[0].shape
        (10,)
        """
        every, (least, most) = _checks.count("every", every), self._bounds
        looks, span = np.arange(every, self.rows + 1, every), most - least
        if not 0 < span < math.inf:
            return np.full(len(looks), least), np.full(len(looks), most)
        above, below = (
            lower_bounds(distances / span, self._weights, self._largest, self._delta / 2, looks)
            for distances in (self._rewards - least, most - self._rewards)
        )
        return least + span * above, most - span * below

    def __repr__(self) -> str:
        low, high = self.interval
        interval = f"{100 * (1 - self._delta):.10g}% interval {low:.4g} to {high:.4g}"
        interval += "" if math.isfinite(high - low) else " (a finite one needs bounds=)"
        counts = f"{self.rows:,} rows, {self.matched:,} matched, {self.learned:,} learned from"
        return f"mean reward {self.estimate:.4g}, {interval}\n{counts}"
