"""The families that a baseline serves, and the constants that its paper takes from them."""

from typing import Any

import numpy as np

from fastcs._numba.lanes import zeros
from fastcs.families import Family, Gaussian

LARGEST_BOUND = 100.0  # on the norm: the radii hold up to the fourth power of e^S


def served(policy: str, family: Any, *kinds: type[Family]) -> dict[str, Any]:
    """The setting `family`, which must be of one of these kinds. A Gaussian one needs its sigma."""
    if type(family) not in kinds or family == Gaussian():
        names = " or ".join("Gaussian(sigma)" if kind is Gaussian else f"{kind.__name__}()" for kind in kinds)
        raise ValueError(f"family must be {names} for {policy}, not {family}")
    return dict(family=family)


def curvatures(family: Family, norm_bound: float) -> tuple[float, float]:
    """The least and the greatest second derivative of a built-in loss, for linear predictors up to the norm bound."""
    if norm_bound > LARGEST_BOUND and not family.quadratic:
        raise ValueError(
            f"norm_bound must be at most {LARGEST_BOUND:g} for this policy, whose constants grow as its exponential, "
            f"not {norm_bound:g}"
        )
    z, terms, (y, weights) = zeros(1, 3), zeros(3, 3), zeros(2, 3)
    z[0, :3], weights[:3] = (-norm_bound, 0, norm_bound), 1
    family.loss().terms(z, y, weights, 3, terms)
    return float(np.min(terms[2, :3])), float(np.max(terms[2, :3]))
