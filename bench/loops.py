"""Loops as another package would write them, on `fastcs.jit`."""

from numba import njit

from fastcs import jit


@njit
def play(policy, A, Y):
    """Play the arms A, where Y holds every arm's outcome in every round."""
    for t in range(len(A)):
        i = jit.select(policy, A[t])
        jit.update(policy, A[t, i], Y[t, i])


@njit
def update(cs, X, y):
    for t in range(len(X)):
        jit.update(cs, X[t], y[t])


@njit
def watch(cs, X, y, direction):
    """An interval after every row."""
    for t in range(len(X)):
        jit.update(cs, X[t], y[t])
        jit.interval(cs, direction)


@njit
def ever_misses(cs, theta, X, y, weights=None, offset=None):
    """Whether the set leaves out theta after any of the first 200 rows, or after every tenth from then on."""
    for t in range(len(X)):
        if weights is None:
            jit.update(cs, X[t], y[t])
        else:
            jit.update(cs, X[t], y[t], weights[t], offset[t])
        if (t < 200 or t % 10 == 9) and not jit.contains(cs, theta):
            return True
    return False
