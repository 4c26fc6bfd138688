"""Confidence sequences for effects that are named in advance."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._effect import directions
from fastcs._effect.ellipsoid import Ellipsoid
from fastcs._effect.learner import EffectLearner
from fastcs._effect.slabs import Slabs
from fastcs._effect.working import Curved, Linear, Working
from fastcs._learner import Rows, Updatable
from fastcs._queries.batch import Batch
from fastcs._queries.p_values import least_delta
from fastcs._queries.summary import summarise
from fastcs.families import Family


def _parts(family: Family, dim: int) -> tuple[Working, Ellipsoid]:
    if family.quadratic:
        return Linear(family.curvature or 1.0), Ellipsoid(dim, known=family.curvature is not None, least=0.0)
    return Curved(family.loss(), dim), Ellipsoid(dim, known=False, least=1.0)


class EffectSequence(Updatable):
    """Intervals that, with probability at least 1 - delta, hold the effect ``direction . theta`` after every row.

    The other coefficients cost almost no width. The covariates may depend on past outcomes, and you may look or stop
    whenever you like. The guarantee is exact for ``Gaussian(sigma)``; otherwise it holds in the limit of many rows,
    and needs only the model's mean to be right. No rows are stored.

    Parameters
    ----------
    family : Family
        ``Gaussian``, ``Logistic``, ``Poisson``, or another family with one linear predictor.
    dim : int
        The number of columns.
    direction : str, dict, array of shape (dim,), or a list of these
        A column's name, weights for some named columns, or a weight for each column. Names are looked up in the first
        table. The intervals for a list hold together, and each answer is then an array with an entry for each.
    delta : float, default 0.05
        The chance that any interval ever misses.
    planned_rows : int, default 10000
        The number of rows at which the intervals should be tightest. They are valid before and after it.

    Examples
    --------
    >>> import fastcs
    >>> effect = fastcs.EffectSequence(fastcs.Gaussian(1.0), dim=2, direction=[0, 1], planned_rows=1000)
    >>> effect.update([[1, 0], [1, 1]] * 500, [0.0, 0.5] * 500)
    >>> print("%.1f to %.1f" % effect.interval())
    0.3 to 0.7
    """

    _keeps_working = False

    def __init__(
        self, family: Family, *, dim: int, direction: Any, delta: float = 0.05, planned_rows: int = 10_000
    ) -> None:
        _checks.instance("family", family, Family, "a family such as Logistic()")
        dim, self._delta = _checks.dimension(dim), _checks.delta(delta)
        if family.shape(dim) != (dim,):
            raise ValueError(f"family must have one coefficient for each column: for {family}, use ConfidenceSequence")
        self._planned_rows = _checks.count("planned_rows", planned_rows)
        self._directions, self._several = directions.parse(direction, dim)
        slabs = Slabs(len(self._directions), dim, self._planned_rows)
        self._state = EffectLearner(dim, family.outcomes, *_parts(family, dim), slabs)
        super().__init__(family, self._state)
        self._state.confidence, self._shortcut = -math.log(self._delta), self._update_one
        if any(isinstance(c, dict) for c in self._directions):
            self._update_one = lambda x, y: False  # a bare row must not get in before the names are looked up
        else:
            slabs.aim(np.array(self._directions))

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("family", "dim", "direction", "delta", "planned_rows")}

    @property
    def direction(self) -> Any:
        """The direction, or the list of them: each a list of numbers, or a dict of weights by column name."""
        return copy.deepcopy(self._directions if self._several else self._directions[0])

    @property
    def delta(self) -> float:
        """The chance that any interval ever misses."""
        return self._delta

    @property
    def planned_rows(self) -> int:
        """The number of rows at which the intervals are tightest."""
        return self._planned_rows

    @property
    def estimate(self) -> Any:
        """The estimated effect, or NaN while the rows do not determine it.

        It is the least-squares estimate for the Gaussian family. For others it approaches the most likely value.
        """
        with self._lock:
            return self._shaped(self._state.slabs.estimate.copy())

    def interval(self) -> tuple[Any, Any]:
        """The bounds on the effect now.

        Returns
        -------
        low, high : float, or arrays of shape (directions,)
            They are infinite while the rows say too little about the effect, or about the noise.

        Examples
        --------
        >>> np.round(effect.interval(), 1)
        array([0.3, 0.7])
        """
        with self._lock:
            ends = [self._state.interval(self._state.confidence, i) for i in range(len(self._directions))]
        low, high = np.transpose(ends)
        return self._shaped(low), self._shaped(high)

    def p_value(self, *, equals: float = 0.0) -> Any:
        """The least delta at which the interval excludes a value now. It is valid at any stopping time.

        Parameters
        ----------
        equals : float, default 0
            The effect under the null hypothesis.

        Returns
        -------
        float, or array of shape (directions,)
            With several directions, each is already adjusted for their number.

        Examples
        --------
        >>> effect.p_value(equals=0.5)
        1.0
        """
        equals = _checks.number("equals", equals, -math.inf)

        def of_direction(i: int) -> float:
            def margin(confidence: float) -> float:
                low, high = self._state.interval(confidence, i)
                return min(equals - low, high - equals)

            return least_delta(margin)

        with self._lock:
            return self._shaped(np.array([of_direction(i) for i in range(len(self._directions))]))

    def track(
        self,
        X: Rows,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        every: int = 1,
        intersect: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`update` with X and y, and give the bounds along the way.

        Parameters
        ----------
        X, y, weights, offset, trials, exposure
            As for `update`.
        every : int, default 1
            The number of these rows from one look to the next. Any left over are taken in too.
        intersect : bool, default False
            Give the tightest bounds of this call so far, which are just as valid.

        Returns
        -------
        low, high : arrays of shape (looks,), or (looks, directions)

        Examples
        --------
        >>> effect.track([[1, 0], [1, 1]] * 15, [0.0, 0.5] * 15, every=10)[0].shape
        (3,)
        """
        every, count = _checks.count("every", every), len(self._directions)
        with self._lock:
            batch = self._batch(X, y, weights, offset, trials, exposure)
            looks = batch.size // every
            _checks.fits(f"{looks} looks at {count} directions", 16 * looks * count)
            low, high = np.empty((2, looks, count))
            self._columns[:] = batch.columns
            for start in range(0, batch.size, batch.height):
                self._state.track(*batch[start : start + batch.height], start, every, low, high)
        if intersect:
            low, high = np.maximum.accumulate(low), np.minimum.accumulate(high)
        return (low, high) if self._several else (low[:, 0], high[:, 0])

    def table(self) -> dict[str, Any]:
        """The effects, their bounds and the p-values for no effect, ready for a DataFrame.

        Returns
        -------
        dict
            The columns "name", "estimate", "lower", "upper" and "p_value".

        Examples
        --------
        >>> effect.table()["name"]
        ['x1']
        """
        with self._lock:
            estimate, low, high, p = np.reshape([self.estimate, *self.interval(), self.p_value()], (4, -1))
            columns = self.columns or [f"x{j}" for j in range(self.dim)]
        names = [directions.label(c, columns) for c in self._directions]
        return {"name": names, "estimate": estimate, "lower": low, "upper": high, "p_value": p}

    def summary(self) -> str:
        """`table`, as text.

        Returns
        -------
        str

        Examples
        --------
        >>> effect.summary().splitlines()[1].split()
        ['estimate', 'lower', 'upper', 'p-value']
        """
        with self._lock:
            title = f"{self.family}, n = {self.n} of {self.planned_rows} planned, delta = {self.delta:g}"
            return summarise(title, self.table())

    def _batch(self, X: Rows, y: Any, *options: Any, **others: Any) -> Batch:
        batch = super()._batch(X, y, *options, **others)
        if self._update_one is not self._shortcut and (batch.size or batch.columns):
            self._state.slabs.aim(directions.resolve(self._directions, batch.columns))
            if self._columns:  # the call that brought the names went through, so their order is final
                self._update_one = self._shortcut
        return batch

    def _aimed(self) -> EffectLearner:
        """The state, for callers that bring rows without names."""
        if not (self._columns or self._update_one is self._shortcut):
            raise ValueError("direction names columns that no table has shown yet: update with one, or give a vector")
        return self._state

    def _shaped(self, values: np.ndarray) -> Any:
        return values if self._several else values.item()
