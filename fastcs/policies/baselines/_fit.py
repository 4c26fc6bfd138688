"""The maximum-likelihood estimate with a ridge, at a cost that is linear in the rows.

It is the mode of the Laplace posterior, which takes a step for each row and reads all the rows on a geometric schedule.
"""

import math

from fastcs._numba import Schema, inline
from fastcs.families import Family
from fastcs.policies._parts.posterior import Posterior


def ridge_fit(family: Family, dim: int, ridge: float) -> Posterior:
    """Its `mean` follows the minimiser of the loss plus ridge |theta|^2 / 2, and its `factor` the Hessian there."""
    return Posterior(family, dim, math.sqrt((dim + 2) / ridge))


def fit_schema(fit: Posterior) -> Schema:
    return fit.scalars(fit_rows="n") | {"fit/": fit}


@inline
def catch_up(fit: Posterior) -> bool:
    """Refit if that is due, as it still is after an attempt that raised. Returns False if it did not converge."""
    return not fit.due or fit.refit()
