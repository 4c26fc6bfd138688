"""Confidence sequences and policies from inside your own `@njit` code, through a handle.

The functions also work from plain Python. They run the same compiled code as the object's methods, and give the same
answers and warnings. Arrays may have any real dtype and any layout. A multinomial parameter or direction is flat.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcs._numba.handle import Opaque, call, dense, embeddable
from fastcs._ports.faults import accepted
from fastcs._ports.learner import LearnerPort
from fastcs.policies.base import Policy
from fastcs.sequence import ConfidenceSequence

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
]


class Handle(Opaque):
    """What `handle` returns. Compiled code may take it as an argument, store it and return it."""

    def __init__(self, owner: ConfidenceSequence | Policy) -> None:
        if not isinstance(owner, ConfidenceSequence | Policy):
            raise TypeError(f"owner must be a ConfidenceSequence or one of fastcs's policies, not {owner!r}")
        for verb in {"update", "select", "interval", "maximize", "contains"} & set(dir(owner)):
            if not getattr(owner, verb).__module__.startswith("fastcs."):
                raise TypeError(f"{type(owner).__name__} has its own {verb} in Python, which a handle would bypass")
        super().__init__(LearnerPort(owner))
        self._owner = owner

    @property
    def owner(self) -> ConfidenceSequence | Policy:
        """The sequence or policy itself, which the handle keeps alive."""
        return self._owner


def handle(owner: ConfidenceSequence | Policy) -> Handle:
    """A handle to a sequence or a policy: not a copy, so changes through either show in both. Call it from Python."""
    return Handle(owner)


@embeddable
def update(handle: Handle, X: ArrayLike, y: ArrayLike) -> None:
    """Take in one row and its outcome, or a matrix of rows and a vector of outcomes. A bad row changes nothing."""
    _update(handle, dense("X", X), dense("y", y))


@embeddable
def _update(handle: Handle, X: Any, y: Any) -> None:
    if X.ndim == 2:
        accepted("X", call(handle, "extend", (X, y)))
    else:
        accepted("X", call(handle, "update", (X, y)))


@embeddable
def n(handle: Handle) -> int:
    """The number of rows seen."""
    return call(handle, "rows", ())


@embeddable
def select(policy: Handle, arms: ArrayLike) -> int:
    """The index of the row of `arms` to play."""
    return accepted("arms", call(policy, "select", (dense("arms", arms),)))


@embeddable
def select_ball(policy: Handle) -> NDArray[np.float64]:
    """The vector to play from the unit ball."""
    out = np.empty(call(policy, "dim", ()))
    call(policy, "select_vector", (True, out))
    return out


@embeddable
def select_sphere(policy: Handle) -> NDArray[np.float64]:
    """The vector to play from the unit sphere."""
    out = np.empty(call(policy, "dim", ()))
    call(policy, "select_vector", (False, out))
    return out


@embeddable
def estimate(handle: Handle) -> NDArray[np.float64]:
    """The sequence's estimate. Here and below, a policy's handle stands for its sequence `cs`, if it has one."""
    out = np.empty(call(handle, "parameters", ()))
    call(handle, "estimate", (out,))
    return out


@embeddable
def interval(handle: Handle, x: ArrayLike) -> tuple[Any, Any]:
    """The range of x.theta over the set: two numbers for a vector, and two arrays for a matrix of directions."""
    return _interval(handle, dense("x", x))


@embeddable
def _interval(handle: Handle, x: Any) -> tuple[Any, Any]:
    if x.ndim == 2:
        low, high = np.empty(len(x)), np.empty(len(x))
        call(handle, "intervals", (x, low, high))
        return low, high
    return call(handle, "interval", (x,))


@embeddable
def maximize(handle: Handle, x: ArrayLike) -> tuple[float, NDArray[np.float64]]:
    """The largest x.theta over the set, and a parameter in it that attains that. If it is inf: the estimate."""
    out = np.empty(call(handle, "parameters", ()))
    return call(handle, "maximize", (dense("x", x), out)), out


@embeddable
def contains(handle: Handle, theta: ArrayLike) -> bool:
    """Whether a parameter is in the set now."""
    return call(handle, "contains", (dense("theta", theta),))
