"""A numerical check of a new loss."""

from collections.abc import Iterable

import numpy as np

from fastcs._numba.lanes import zeros
from fastcs.components.loss import Loss


def check_loss(loss: Loss, outcomes: Iterable[float]) -> None:
    """Test a loss against finite differences, and against what the solvers assume, for z from -10 to 10 and far out.

    It cannot tell whether the loss is a negative log-likelihood, and does not read `higher`.

    Parameters
    ----------
    loss : Loss
        With one linear predictor.
    outcomes : iterable of float
        The outcomes to try.

    Raises
    ------
    ValueError
        Naming the first condition that fails, and where.

    Examples
    --------
    >>> import fastcs
    >>> check_loss(fastcs.Poisson().loss(), [0, 1, 50])
    """
    if loss.logits != 1:
        raise ValueError(f"loss must have one linear predictor to be checked, not {loss.logits}")
    h, near, far = 1e-4 / max(loss.spread, 1), np.linspace(-10, 10, 64), np.repeat([-1e15, -1e3, 1e3, 1e15], 16)

    def terms(z: np.ndarray, y: float) -> np.ndarray:
        loss.terms(z[None], np.full(len(z), float(y)), np.ones(len(z)), len(z), out := zeros(3, len(z)))
        return out

    for y in outcomes:
        at, rates = terms(near, y), (terms(near + h, y) - terms(near - h, y)) / (2 * h)
        slack = 1e-5 * abs(rates) + 1e-6 * abs(at)
        turned = np.minimum.accumulate(rates[2] + slack[2]) < 0
        for claim, z, holds in [
            ("be finite, as must its derivatives", far, np.isfinite(terms(far, y)).all(axis=0)),
            ("not be negative", near, at[0] >= 0),
            ("have the first derivative that it states", near, abs(rates[0] - at[1]) <= slack[0]),
            ("have the second derivative that it states", near, abs(rates[1] - at[2]) <= slack[1]),
            ("be strictly convex", near, at[2] > 0),
            ("have |psi'''| <= spread psi''", near, abs(rates[2]) <= loss.spread * at[2] + slack[2]),
            ("have a psi'' that never rises after it has fallen", near, ~turned | (rates[2] <= slack[2])),
        ]:
            if not holds.all():
                raise ValueError(f"the loss must {claim}, but fails at z = {z[holds.argmin()]:.3g}, y = {y:g}")
