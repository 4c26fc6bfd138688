"""P-values: the search for the confidence, log(1/delta), at which a set first takes in a hypothesis."""

import math
from collections.abc import Callable

import numpy as np

from fastcs._math.linalg import in_ball
from fastcs._math.tolerances import SUM_ROUNDING, TOLERANCE
from fastcs._sets.region import Region

_LEAST, _MOST = 1e-6, 745.0  # exp(-745) is the least positive double
_ACCURACY = 1e-9


def of_point(region: Region, theta: np.ndarray) -> float:
    """For a padded parameter and a fitted region, which is left fitted at some other confidence."""
    loss, fit = region.loss(theta), region.fit
    if not (loss < math.inf and in_ball(theta, region.stream.ball)):
        return 0.0

    def margin(confidence: float) -> float:
        fit(confidence, TOLERANCE)
        return region.level - loss

    # Most rules' levels are linear in the confidence, and the rest nearly so: the secant method needs a step or a few.
    last, before = region.stream.confidence, region.level - loss
    confidence = min(max(last - before, _LEAST), _MOST)
    for _ in range(8):
        value = margin(confidence)
        if confidence == (_LEAST if value >= 0 else _MOST):
            return float(value >= 0)
        slope = (value - before) / (confidence - last) if confidence != last else 0.0
        if not 0 < slope < math.inf:
            break
        if abs(value) <= _ACCURACY * min(slope, 1.0) + SUM_ROUNDING * abs(loss):
            return math.exp(-confidence)
        last, before, confidence = confidence, value, min(max(confidence - value / slope, _LEAST), _MOST)
    return least_delta(margin)


def of_plane(region: Region, x: np.ndarray, value: float) -> float:
    """As `of_point`, for x.theta = value."""
    sign = math.copysign(1.0, value - x @ region.estimate)

    def margin(confidence: float) -> float:
        region.fit(confidence, TOLERANCE)
        return region.bound(x, sign, TOLERANCE / 10) - sign * value

    return least_delta(margin)


def least_delta(margin: Callable[[float], float]) -> float:
    """For a rising margin, which may be infinite. It goes outwards from the usual levels, where solves are easiest."""
    from scipy.optimize import brentq  # slow to import

    inner, outer = 1.0, 4.0
    while margin(inner) >= 0:
        if inner < 2 * _LEAST:
            return 1.0
        inner, outer = inner / 100, inner
    while margin(outer) < 0:
        if outer >= _MOST:
            return 0.0
        inner, outer = outer, 4 * outer
    return math.exp(-brentq(lambda confidence: math.atan(margin(confidence)), inner, outer, xtol=_ACCURACY))
