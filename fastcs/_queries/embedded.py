"""Row options as users' compiled code gives them."""

from typing import Any

import numpy as np

from fastcs._numba import Matrix
from fastcs._numba.handle import dense, embeddable
from fastcs.components.options import NEUTRAL


@embeddable
def option_table(y: Any, weights: Any, offset: Any, trials: Any, exposure: Any) -> Matrix:
    """The table of options for a vector of outcomes. Each is None, a number, or a vector."""
    plain = weights is None and offset is None and trials is None and exposure is None
    table = np.empty((0 if plain else y.size, len(NEUTRAL)))
    _fill(table, 0, weights)
    _fill(table, 1, offset)
    _fill(table, 2, trials)
    _fill(table, 3, exposure)
    return table


@embeddable
def _fill(table: Matrix, k: int, given: Any) -> None:
    if given is None:
        table[:, k] = NEUTRAL[k]
    else:
        values = np.asarray(dense("weights, offset, trials and exposure", given))
        if values.ndim > 1 or (values.ndim == 1 and values.size != len(table)):
            raise ValueError("weights, offset, trials and exposure must each be a number, or have one for each row")
        table[:, k] = values.ravel()
