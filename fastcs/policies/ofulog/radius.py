"""The ridge lam and the radius gamma, from which both sets are built."""

import math

from fastcs._numba import kernel


@kernel
def ridge(n: int, d: int) -> float:
    return d * math.log(2 + n)


@kernel
def gamma(n: int, d: int, S: float, A: float) -> float:
    """The bound on the gradient of Z at the true parameter, in the inverse Hessian there, for A = log(1/delta)."""
    lam = ridge(n, d)
    return math.sqrt(lam) * (S + 0.5) + d / math.sqrt(lam) * (math.log(4 + 4 * n / (d * lam)) + A)
