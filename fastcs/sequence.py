"""Confidence sequences."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._chunks import chunks
from fastcs._learner import FLOAT, Rows, Updatable
from fastcs._math.tolerances import FINEST, TOLERANCE
from fastcs._queries import p_values, prediction
from fastcs._queries.batch import Batch, read_options
from fastcs._queries.queries import Queries
from fastcs._queries.summary import summarise
from fastcs._saving.objects import Contents
from fastcs._sets.region import Region
from fastcs.families import Family
from fastcs.rules import RULES, Mixture, Rule

_LEVEL_TOLERANCE = 1e-8  # a level that is read out, and so compared with others, comes from a closer fit
Query = TypeVar("Query", bound=Callable[..., Any])


def _query(answer: Query) -> Query:
    """Run a method under the lock, and then warn its caller of any doubts."""

    @functools.wraps(answer)
    def ask(self: "ConfidenceSequence", *args: Any, **options: Any) -> Any:
        with self._lock:
            result = answer(self, *args, **options)
            self._queries.review(True)
            return result

    return cast(Query, ask)


class ConfidenceSequence(Updatable):
    """Sets that, with probability at least 1 - delta, hold the true parameter of a GLM after every row.

    The set is {theta: loss(theta) <= level}, cut by the ball of radius `norm_bound` if one is given (except under the
    three ellipsoid rules). The covariates may be chosen adaptively, and you may look or stop whenever you like.

    A parameter or a direction has shape (dim,), or (classes - 1, dim) for the multinomial family.

    Parameters
    ----------
    family : Family
        The distribution of an outcome, such as `Logistic()`.
    dim : int
        The number of columns, with the intercept's if there is one.
    delta : float
        The chance that the set ever excludes the true parameter.
    norm_bound : float, optional
        A known bound on the true parameter's Euclidean norm.
    rule : Rule, optional
        What sets the level; by default, `rules.Mixture()`.

    Examples
    --------
    The methods' examples start from this `cs`.

    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
    >>> cs.update([[1, 0], [0, 1]] * 100, [1, 2] * 100)
    >>> cs.estimate
    array([1., 2.])
    """

    _keeps_working = False

    def __init__(
        self,
        family: Family,
        *,
        dim: int,
        delta: float = 0.05,
        norm_bound: float | None = None,
        rule: Rule | None = None,
    ) -> None:
        rule = Mixture() if rule is None else rule
        _checks.instance("family", family, Family, "a family such as Logistic()")
        _checks.instance("rule", rule, Rule, "a rule such as rules.Mixture()")
        dim, self._delta = _checks.dimension(dim, family.logits), _checks.delta(delta)
        self._norm_bound = None if norm_bound is None else _checks.scale("norm_bound", norm_bound)
        if not rule.applies_to(family):
            usable = ", ".join(other.__name__ for other in RULES if other.applies_to(family))
            raise ValueError(f"rule {type(rule).__name__} does not apply to {family}; these do: {usable}")
        if rule.needs_norm_bound and norm_bound is None:
            raise ValueError(f"rule {type(rule).__name__} needs a norm_bound; the default rule, Mixture, does not")
        self._stream, self._new_region = rule._confidence_set(family, dim, self._norm_bound)
        self._stream.confidence = self._confidence = -math.log(self._delta)
        super().__init__(family, self._stream)
        self._rule, self._shape, self._size = rule, family.shape(dim), dim * family.logits

    def _settings(self) -> dict[str, Any]:
        return dict(family=self.family, dim=self.dim, delta=self.delta, norm_bound=self.norm_bound, rule=self.rule)

    def _restore(self, contents: Contents) -> None:
        super()._restore(contents)
        if self.n:  # a policy may have been saved between settling the threshold and reading it
            self._stream.threshold.settle(self.n, self._confidence)

    @property
    def delta(self) -> float:
        """The chance that the set ever excludes the true parameter."""
        return self._delta

    @property
    def norm_bound(self) -> float | None:
        """The bound on the parameter's norm, if one was given."""
        return self._norm_bound

    @property
    def rule(self) -> Rule:
        """What sets the level."""
        return self._rule

    @property
    @_query
    def estimate(self) -> np.ndarray:
        """A minimiser of `loss`, in the ball if that cuts the set; of several, the least after scaling the columns.

        On separated data there is none, and this is a finite point within 1e-6 of the infimum.
        """
        self._queries.estimate((theta := np.empty(self._shape)).ravel())
        return theta

    @property
    @_query
    def level(self) -> float:
        """The largest loss in the set."""
        return self._fit(_LEVEL_TOLERANCE).level + self._stream.constant

    @property
    @_query
    def radius(self) -> float:
        """level - loss(estimate), in nats."""
        return self._fit(_LEVEL_TOLERANCE).level - self._region.floor

    @property
    def inflation(self) -> float:
        """About how many times the squared widths have grown to allow for an unknown spread; 1 where they do not."""
        with self._lock:
            self._stream.threshold.settle(self.n, self._confidence)
            return 1 + self._stream.threshold.widening

    @property
    @_query
    def separated(self) -> bool:
        """Whether the loss has no minimiser, because some direction fits ever better the further it goes."""
        return self._queries.estimate(np.empty(self._size))

    @property
    def contradicted(self) -> bool:
        """Whether the forecasts beat every parameter by log(1/delta): evidence against the model or the norm bound."""
        with self._lock:
            return self._fit().contradicted

    def loss(self, theta: ArrayLike) -> float:
        """The negative log-likelihood of the rows so far; under an ellipsoid rule, with its ridge penalty.

        Parameters
        ----------
        theta : array of a parameter's shape

        Returns
        -------
        float

        Examples
        --------
        >>> round(cs.loss([0, 2]) - cs.loss([1, 2]), 6)
        50.0
        """
        with self._lock:
            self._stream.threshold.settle(self.n, self._confidence)
            self._queries.take(self._point("theta", theta))
            return self._region.loss(self._queries.point) + self._stream.constant

    @_query
    def contains(self, theta: ArrayLike) -> bool:
        """Whether a parameter is in the set now.

        Parameters
        ----------
        theta : array of a parameter's shape

        Returns
        -------
        bool

        Examples
        --------
        >>> cs.contains([1, 2]), cs.contains([0, 0])
        (True, False)
        """
        return self._queries.contains(self._point("theta", theta))

    @_query
    def interval(self, x: ArrayLike | None = None) -> tuple[Any, Any]:
        """The range of x.theta over the set.

        Parameters
        ----------
        x : array of a parameter's shape, or a stack of them, optional
            The directions; by default, each coefficient.

        Returns
        -------
        low, high : float, or arrays of the stack's shape

        Examples
        --------
        >>> np.round(cs.interval([1, 0]), 1)
        array([0.6, 1.4])
        """
        values, stack = self._directions("x", x, self._columns)
        if not stack:
            return self._queries.interval(values)
        low, high = np.empty(stack), np.empty(stack)
        self._queries.intervals(values.reshape(-1, self._size), low.ravel(), high.ravel())
        return low, high

    @_query
    def maximize(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        """The largest x.theta over the set, and a parameter in it that attains that. If it is inf: the estimate.

        Parameters
        ----------
        x : array of a parameter's shape

        Returns
        -------
        value : float
        theta : array of a parameter's shape

        Examples
        --------
        >>> cs.maximize([1, 0])[1].round(1)
        array([1.4, 2. ])
        """
        theta = np.empty(self._shape)
        return self._queries.maximize(self._point("x", x), theta.ravel()), theta

    @_query
    def p_value(self, theta: ArrayLike, *, equals: float | None = None) -> float:
        """The least delta at which the set excludes a parameter now. It is valid at any stopping time.

        Parameters
        ----------
        theta : array of a parameter's shape
        equals : float, optional
            With it, the first argument is a direction x, and the hypothesis is x.theta = equals.

        Returns
        -------
        float

        Examples
        --------
        >>> cs.p_value([1, 2]), cs.p_value([1, -1], equals=0) < 0.05
        (1.0, True)
        """
        self._queries.take(self._point("theta", theta))
        region, point = self._fit(), self._queries.point
        if equals is None:
            result = p_values.of_point(region, point)
        else:
            result = p_values.of_plane(region, point, _checks.number("equals", equals, -math.inf))
        self._fit()  # doubts are judged at the sequence's own delta
        return result

    def track(
        self,
        X: Rows,
        y: ArrayLike,
        directions: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        every: int = 1,
        tol: float = 1e-3,
        intersect: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`update` with X and y, and give the bounds along the way.

        Parameters
        ----------
        X, y, weights, offset, trials, exposure
            As for `update`.
        directions : stack of arrays of a parameter's shape, optional
            By default, each coefficient.
        every : int
            The rows between looks.
        tol : float
            Bounds err outwards by at most this share of their distance from the estimate. Each look goes on from the
            last, so within that margin they depend on the earlier looks.
        intersect : bool
            Whether each bound is the tightest of this call's so far, which is just as valid.

        Returns
        -------
        low, high : (looks, directions) arrays

        Examples
        --------
        >>> low, high = cs.track([[1, 0], [0, 1]] * 15, [1, 2] * 15, every=10)
        >>> low.shape
        (3, 2)
        """
        every, tol = _checks.count("every", every), _checks.number("tol", tol, FINEST, 1)
        with self._lock:
            region, batch, contradicted = self._region, self._batch(X, y, weights, offset, trials, exposure), False
            values, looks = self._directions("directions", directions, batch.columns)[0], batch.size // every
            stack = _checks.finite("directions", values.reshape(-1, self._size))
            _checks.fits(f"{looks} looks at {len(stack)} directions", 16 * looks * len(stack))
            low, high = np.empty((2, looks, len(stack)))
            self._columns[:] = batch.columns
            region.start_tracking(stack)
            for part in chunks(looks, most=max(1, batch.height // every)):
                start, stop = part.start * every, part.stop * every
                last = max(start, stop - batch.height)  # one look may span many blocks
                self._extend(batch, start, last)
                contradicted |= region.track(*batch[last:stop], stack, tol, low[part], high[part])
            self._extend(batch, looks * every, batch.size)
            if batch.size % every or not looks:  # doubts are judged from a fit to all the rows
                self._fit(tol)
            self._queries.warn(contradicted)
        return (np.maximum.accumulate(low), np.minimum.accumulate(high)) if intersect else (low, high)

    @_query
    def predict(
        self,
        X: Rows,
        *,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> tuple[Any, Any, Any]:
        """The mean outcome of each row at the estimate, and bounds on it that hold for all rows together.

        Parameters
        ----------
        X, offset, trials, exposure
            As for `update`.

        Returns
        -------
        mean, low, high : (rows,) arrays, or floats for one row
            For the multinomial family they are the chances of the classes, along one more axis.

        Examples
        --------
        >>> np.round(cs.predict([1, 1]), 1)
        array([3. , 2.4, 3.6])
        """
        batch = Batch(X, self.dim, self._columns, **read_options(None, offset, trials, exposure))
        found = prediction.predict(self._queries, self.family, batch)
        return tuple(found[:, 0] if batch.single else found)

    @_query
    def table(self) -> dict[str, Any]:
        """The coefficients and their bounds, ready for a DataFrame.

        Returns
        -------
        dict
            The columns "name", "estimate", "lower" and "upper".

        Examples
        --------
        >>> cs.table()["estimate"]
        array([1., 2.])
        """
        low, high, estimate = np.empty((3, self._size))
        self._queries.intervals(np.eye(self._size), low, high)
        self._queries.estimate(estimate)
        names = self.columns or [f"x{j}" for j in range(self.dim)]
        if len(self._shape) == 2:
            classes = self._labels[1:] or range(1, self._shape[0] + 1)
            names = [f"class {label}: {name}" for label in classes for name in names]
        return {"name": names, "estimate": estimate, "lower": low, "upper": high}

    def summary(self) -> str:
        """`table`, as text.

        Returns
        -------
        str

        Examples
        --------
        >>> cs.summary().splitlines()[1].split()
        ['estimate', 'lower', 'upper']
        """
        with self._lock:
            title = f"{self.family}, {type(self.rule).__name__} rule, n = {self.n}, delta = {self.delta:g}"
            pointer = " For one effect, EffectSequence is tighter." if len(self._shape) == 1 else ""
            return summarise(title, self.table(), "The bounds hold jointly." + pointer)

    @functools.cached_property
    def _region(self) -> Region:
        return self._new_region()

    @functools.cached_property
    def _queries(self) -> Queries:
        return Queries(self._region, self.family)

    def _fit(self, tol: float = TOLERANCE) -> Region:
        self._region.fit(self._confidence, tol)
        return self._region

    def _directions(self, name: str, x: Any, columns: list[str]) -> tuple[np.ndarray, tuple[int, ...]]:
        """All the entries of a stack of directions as one vector, and the stack's shape. None is all coefficients."""
        if x is None:
            return np.eye(self._size).ravel(), self._shape
        values = x if type(x) is np.ndarray and x.dtype is FLOAT else _checks.array(name, x, columns)
        if values.ndim <= 1 and values.size == self._size:
            return values.ravel(), ()
        if values.shape[-len(self._shape) :] != self._shape:
            raise ValueError(f"{name} must have shape {self._shape}, not {values.shape}")
        return values.ravel(), values.shape[: -len(self._shape)]

    def _point(self, name: str, x: Any) -> np.ndarray:
        """One parameter or direction, flat."""
        values, stack = self._directions(name, x, self._columns)
        if stack:
            raise ValueError(f"{name} must be one array of shape {self._shape}")
        return values
