"""Arithmetic to a few units in the last place: long sums, and exp and log across lanes, which the C library lacks."""

import math

from fastcs._numba import inline
from fastcs._numba.lanes import Lanes, exponent, maximum, minimum, power_of_two, rint, where

# log 2 in two parts, the first short enough that its product with an exponent is exact.
_LOG2_HEAD, _LOG2_TAIL = 6.93147180369123816490e-01, 1.90821492927058770002e-10
EXP_LIMIT = 600.0  # exp clamps its argument here, which leaves room to multiply and add without overflow


@inline
def compensated(rounded: float, lost: float, term: float) -> tuple[float, float]:
    """Add a term to the sum rounded + lost, whose error then does not grow with the number of terms."""
    after = rounded + term
    taken = after - rounded
    return after, lost + ((rounded - (after - taken)) + (term - taken))


@inline
def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """(2^k, e^r - 1) for x = k log 2 + r. With |r| <= 0.35 the series' remainder is below 1e-17."""
    x = minimum(maximum(x, -EXP_LIMIT), EXP_LIMIT)
    k = rint(x * (1 / math.log(2)))
    r = x - k * _LOG2_HEAD - k * _LOG2_TAIL
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return power_of_two(k), r + r2 * (low + r4 * (middle + r4 * high))


@inline
def exp(x: Lanes) -> Lanes:
    scale, rest = _reduced(x)
    return scale + scale * rest


@inline
def expm1(x: Lanes) -> Lanes:
    scale, rest = _reduced(x)
    return (scale - 1.0) + scale * rest


@inline
def _log_ratio(s: Lanes) -> Lanes:
    """log((1 + s)/(1 - s)), for |s| <= 0.172."""
    q = s * s
    q2 = q * q
    q4 = q2 * q2
    low = (2 / 3 + q * (2 / 5)) + q2 * (2 / 7 + q * (2 / 9))
    high = (2 / 11 + q * (2 / 13)) + q2 * (2 / 15 + q * (2 / 17))
    return s * (2.0 + q * (low + q4 * (high + q4 * (2 / 19))))


@inline
def log(x: Lanes) -> Lanes:
    """For x from 1e-300 to 1e300."""
    k = exponent(x * math.sqrt(2))
    m = x * power_of_two(-k)
    return k * _LOG2_HEAD + (k * _LOG2_TAIL + _log_ratio((m - 1.0) / (m + 1.0)))


@inline
def log1p(x: Lanes) -> Lanes:
    """For x from 0 to 1."""
    upper = x > math.sqrt(2) - 1
    return where(upper, math.log(2), 0.0) + _log_ratio(where(upper, x - 1.0, x) / (x + where(upper, 3.0, 2.0)))
