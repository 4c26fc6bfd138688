"""What self-concordance, |psi'''| <= psi'', says about a loss far from where it was measured.

Let a step D change no logit by more than U, and let H be the Hessian at its start. Then the loss rises above its
tangent by between stiffness(-U) and stiffness(U) times D^T H D / 2. docs/proofs.md has the proofs.
"""

import math

from fastcs._numba import inline
from fastcs._numba.lanes import Lanes, first, where


@inline
def stiffness(U: float) -> float:
    """2 (e^U - U - 1)/U^2, or for small U, where that cancels, a bound on its outer side."""
    if abs(U) < 0.5:
        return 1 + U * (1 / 3 + U * (1 / 12 + U * (1 / 55 if U > 0 else 1 / 60)))
    return 2 * (math.exp(min(U, 700.0)) - U - 1) / (U * U) if U < 700 else math.inf


@inline
def near_descent(a: Lanes, rho: Lanes) -> Lanes:
    """How far a function can fall from a point where, in the inverse Hessian, its gradient has norm a and no row a
    norm above rho."""
    s = a * rho
    return where(s < 1.0, a * a / 2 * (1.0 + s * (1.0 + 2.0 * s) / 3), math.inf)


@inline
def descent(a: float, rho: float, far: float) -> float:
    """`near_descent`, knowing too that no logit can change by more than `far`."""
    return 0.0 if a == 0 else min(first(near_descent(a, rho)), a * a / 2 * (1 + far / 2))


@inline
def aimed_descent(a: float, rho: float, far: float, stride: float) -> float:
    """`descent`, knowing too that the Newton step changes no logit by more than `stride`.

    That is tighter if the gradient points away from the flattest direction, which is the one that sets rho.
    """
    s = (a * rho + stride) / 2
    return min(descent(a, rho, far), a * a / (2 * (1 - s)) if s < 1 else math.inf)


@inline
def extent(a: float, rho: float, far: float, rise: float) -> float:
    """With a, rho and far as for `descent`: the most that a logit can change while the function rises by `rise`."""
    rise = max(rise, 0.0)
    if a * rho < 1:  # stiffness(-U) >= 2/(2 + U) turns the question into a quadratic
        half = a + rise * rho / 2
        far = min(far, rho * (half + math.sqrt(half * half + 2 * rise * (1 - a * rho))) / (1 - a * rho))
    return far
