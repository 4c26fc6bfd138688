"""What a query means, whether Python or compiled code asks it: its accuracy, membership, and which estimate."""

import numpy as np

from fastcs._math.linalg import in_ball
from fastcs._math.tolerances import LARGEST_ENTRY, ROUNDING
from fastcs._math.triangular import insert, unwhiten
from fastcs._numba import Vector, kernel
from fastcs._numba.lanes import zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs._sets.region import Region

TOLERANCE = 1e-6  # how far a bound may err outwards, relative to its distance from x.estimate


@kernel
def pad(out: Vector, x: Vector) -> bool:
    """Copy a flat parameter or direction into a padded one. Returns whether all its entries are acceptable."""
    acceptable = True
    for j in range(len(x)):
        out[j] = x[j]
        acceptable &= abs(x[j]) < LARGEST_ENTRY
    return acceptable


@kernel
def ends(region: Region, x: Vector) -> tuple[float, float]:
    """The range of x.theta over a fitted region."""
    return 0.0 - region.bound(x, -1.0, TOLERANCE), region.bound(x, 1.0, TOLERANCE)


@kernel
def in_set(theta: Vector, region: Region) -> bool:
    """For a padded parameter and a fitted region."""
    return in_ball(theta, region.stream.ball) and region.loss(theta) <= region.level + ROUNDING * abs(region.level)


def _padded(A: np.ndarray) -> np.ndarray:
    result = zeros(*A.shape)
    result[:, : A.shape[1]] = A
    return result


def _back_substitute(R: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Solve R X = B for a triangular R, with zeros at missing pivots."""
    factor, columns = _padded(R), _padded(B.T)
    for column in columns:
        unwhiten(column, factor, column)
    return columns[:, : len(R)].T


def _least_squares(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """The X that minimises |A X - B|. It goes row by row, since Ctrl-C would have to wait for LAPACK."""
    size, width = A.shape[1], A.shape[1] + B.shape[1]
    factor = zeros(width, width)
    for row in _padded(np.hstack([A, B])):
        insert(factor, row)
    return _back_substitute(factor[:size, :size], factor[:size, size:width])


def least_norm(theta: np.ndarray, region: Region) -> np.ndarray:
    """Of the parameters with the same logits as theta, the least once each column is scaled to unit length.

    If that one leaves the ball, the least without scaling.
    """
    dim = theta.shape[-1]
    if isinstance(region, GaussianRegion):
        if region.rank == dim:
            return theta
        R = region.top[:, :dim]
    else:
        assert isinstance(region, LikelihoodRegion)
        if not region.flat and region.stream.n:
            return theta
        region.span.update()
        R = region.span.factor[:, :dim]
    missing = np.diag(R) == 0
    if not missing.any():
        return theta
    null = np.eye(dim)[:, missing] - _back_substitute(R, R[:, missing])
    lengths = np.linalg.norm(R, axis=0)
    if isinstance(region, LikelihoodRegion):
        X, _, counts = region.span.history.rows()
        lengths = np.sqrt(counts @ X**2)
    for scale in (np.where(lengths > 0, lengths, 1.0)[:, None], np.ones((dim, 1))):
        basis = null / np.linalg.norm(scale * null, axis=0)
        result = theta - (basis @ _least_squares(scale * basis, scale * np.atleast_2d(theta).T)).T
        if np.linalg.norm(result) <= region.stream.ball:
            return result.reshape(theta.shape)
    return theta
