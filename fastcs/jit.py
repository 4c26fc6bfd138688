"""Confidence sequences and policies from inside your own `@njit` code, through a handle.

The functions also work from plain Python. They run the same compiled code as the object's methods, and give the same
answers and warnings. Arrays may have any real dtype and any layout. A multinomial parameter or direction is flat.

The examples use `h = jit.handle(cs)`, with the `cs` of `ConfidenceSequence`'s example.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcs._numba.handle import Opaque, call, dense, embeddable
from fastcs._port import Owner, Parts
from fastcs._queries.embedded import option_table

__all__ = [
    "Handle",
    "contains",
    "estimate",
    "handle",
    "interval",
    "maximize",
    "n",
    "select",
    "select_ball",
    "select_sphere",
    "update",
    "update_action",
]


class Handle(Opaque):
    """What `handle` returns. Compiled code may take it as an argument, store it and return it.

    Parameters
    ----------
    owner : ConfidenceSequence, EffectSequence or Policy
        What the functions of this module then act on.

    Examples
    --------
    >>> h.owner is cs
    True
    """

    def __init__(self, owner: Owner) -> None:
        if not isinstance(owner, Owner):
            raise TypeError(
                f"owner must be a ConfidenceSequence, an EffectSequence or one of fastcs's policies, not {owner!r}"
            )
        for verb in {"update", "select", "interval", "maximize", "contains"} & set(dir(owner)):
            if not getattr(owner, verb).__module__.startswith("fastcs."):
                raise TypeError(f"{type(owner).__name__} has its own {verb} in Python, which a handle would bypass")
        super().__init__(Parts(owner))
        self._owner = owner

    @property
    def owner(self) -> Owner:
        """The sequence or policy itself, which the handle keeps alive."""
        return self._owner


def handle(owner: Owner) -> Handle:
    """A handle to a sequence or a policy: not a copy, so changes through either show in both. Call it from Python.

    Parameters
    ----------
    owner : ConfidenceSequence, EffectSequence or Policy

    Returns
    -------
    Handle

    Examples
    --------
    >>> import numba
    >>> numba.njit(lambda h: jit.n(h))(jit.handle(cs))
    200
    """
    return Handle(owner)


@embeddable
def update(
    handle: Handle,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> None:
    """Take in one row and its outcome, or a matrix of rows and a vector of outcomes. A bad row changes nothing.

    Parameters
    ----------
    handle : Handle
    X : (dim,) or (rows, dim) array
    y : float or (rows,) array
    weights, offset, trials, exposure : float or (rows,) array, optional
        As for `ConfidenceSequence.update`.

    Examples
    --------
    >>> jit.update(h, [1, 0], 0.5)
    """
    if weights is None and offset is None and trials is None and exposure is None:
        _update(handle, dense("X", X), dense("y", y))
    else:
        rows, outcomes = np.atleast_2d(np.asarray(dense("X", X))), np.atleast_1d(np.asarray(dense("y", y)))
        call(handle, "take", (rows, outcomes, option_table(outcomes, weights, offset, trials, exposure)))


@embeddable
def _update(handle: Handle, X: Any, y: Any) -> None:
    if X.ndim == 2:
        call(handle, "extend", (X, y))
    else:
        call(handle, "update", (X, y))


@embeddable
def update_action(
    policy: Handle,
    context: ArrayLike,
    y: ArrayLike,
    action: ArrayLike,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> None:
    """As `update`, for a `PerAction` policy.

    Parameters
    ----------
    policy : Handle
    context : (dim,) or (rows, dim) array
    y, action : a number or (rows,) array
    weights, offset, trials, exposure : float or (rows,) array, optional

    Examples
    --------
    >>> policy = jit.handle(fastcs.policies.PerAction(fastcs.policies.BayesUCB(dim=2), actions=3))
    >>> jit.update_action(policy, [1, 0], 0, 0)
    >>> jit.select(policy, [[1, 0]])
    1
    """
    rows, outcomes = np.atleast_2d(np.asarray(dense("context", context))), np.atleast_1d(np.asarray(dense("y", y)))
    actions = np.atleast_1d(np.asarray(dense("action", action)))
    call(policy, "take_actions", (rows, outcomes, option_table(outcomes, weights, offset, trials, exposure), actions))


@embeddable
def n(handle: Handle) -> int:
    """The number of rows seen.

    Parameters
    ----------
    handle : Handle

    Returns
    -------
    int

    Examples
    --------
    >>> jit.n(h)
    200
    """
    return call(handle, "rows", ())


@embeddable
def select(policy: Handle, arms: ArrayLike) -> int:
    """The index of the row of `arms` to play.

    Parameters
    ----------
    policy : Handle
    arms : (count, dim) array
        For `PerAction`, one row for all actions or one for each.

    Returns
    -------
    int

    Examples
    --------
    >>> policy = jit.handle(fastcs.policies.Optimistic(cs))
    >>> jit.select(policy, np.eye(2))
    1
    """
    return call(policy, "select", (dense("arms", arms),))


@embeddable
def select_ball(policy: Handle) -> NDArray[np.float64]:
    """The vector to play from the unit ball.

    Parameters
    ----------
    policy : Handle

    Returns
    -------
    (dim,) array

    Examples
    --------
    >>> policy = jit.handle(fastcs.policies.Optimistic(cs))
    >>> jit.select_ball(policy).round(1)
    array([0.4, 0.9])
    """
    out = np.empty(call(policy, "dim", ()))
    call(policy, "select_vector", (True, out))
    return out


@embeddable
def select_sphere(policy: Handle) -> NDArray[np.float64]:
    """The vector to play from the unit sphere.

    Parameters
    ----------
    policy : Handle

    Returns
    -------
    (dim,) array

    Examples
    --------
    >>> policy = jit.handle(fastcs.policies.Optimistic(cs))
    >>> jit.select_sphere(policy).round(1)
    array([0.4, 0.9])
    """
    out = np.empty(call(policy, "dim", ()))
    call(policy, "select_vector", (False, out))
    return out


@embeddable
def estimate(handle: Handle) -> NDArray[np.float64]:
    """The sequence's estimate. Here and below, a policy's handle stands for its sequence `cs`, if it has one.

    Parameters
    ----------
    handle : Handle

    Returns
    -------
    (parameters,) array
        For an `EffectSequence`, the estimate of each direction.

    Examples
    --------
    >>> jit.estimate(h)
    array([1., 2.])
    """
    out = np.empty(call(handle, "parameters", ()))
    call(handle, "estimate", (out,))
    return out


@embeddable
def interval(handle: Handle, x: ArrayLike = 0) -> tuple[Any, Any]:
    """The range of x.theta over the set.

    Parameters
    ----------
    handle : Handle
    x : (parameters,) or (count, parameters) array
        For an `EffectSequence`, the place of a direction in its list: by default, the first.

    Returns
    -------
    low, high : float or (count,) array

    Examples
    --------
    >>> jit.interval(h, [1, 0]) == cs.interval([1, 0])
    True
    """
    return _interval(handle, np.asarray(dense("x", x)))


@embeddable
def _interval(handle: Handle, x: Any) -> tuple[Any, Any]:
    if x.ndim == 2:
        low, high = np.empty(len(x)), np.empty(len(x))
        call(handle, "intervals", (x, low, high))
        return low, high
    if x.ndim == 0:
        return call(handle, "effect", (x.item(),))
    return call(handle, "interval", (x,))


@embeddable
def maximize(handle: Handle, x: ArrayLike) -> tuple[float, NDArray[np.float64]]:
    """The largest x.theta over the set, and a parameter in it that attains that. If it is inf: the estimate.

    Parameters
    ----------
    handle : Handle
    x : (parameters,) array

    Returns
    -------
    value : float
    theta : (parameters,) array

    Examples
    --------
    >>> jit.maximize(h, [1, 0])[0] == cs.interval([1, 0])[1]
    True
    """
    out = np.empty(call(handle, "parameters", ()))
    return call(handle, "maximize", (dense("x", x), out)), out


@embeddable
def contains(handle: Handle, theta: ArrayLike) -> bool:
    """Whether a parameter is in the set now.

    Parameters
    ----------
    handle : Handle
    theta : (parameters,) array

    Returns
    -------
    bool

    Examples
    --------
    >>> jit.contains(h, [1, 2])
    True
    """
    return call(handle, "contains", (dense("theta", theta),))
