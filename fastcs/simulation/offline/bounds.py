"""A confidence sequence for the running average of a policy's mean rewards, from importance-weighted ones in [0, 1]."""

import math

import numpy as np

_J, _POWERS = np.arange(1, 41), np.arange(2, 60)
_BETS, _COSTS = 0.5**_J, np.log(_J * (_J + 1))  # the j-th has the share 1 / (j (j + 1)) of delta
_PSI = np.sum(
    np.exp2(-np.minimum(np.outer(_J, _POWERS), 500)) / _POWERS, axis=1
)  # -log(1 - bet) - bet, without the cancellation


def lower_bounds(
    rewards: np.ndarray, weights: np.ndarray, largest: float | None, delta: float, looks: np.ndarray
) -> np.ndarray:
    """After each number of rows in `looks`. With probability 1 - delta, the bound holds after every number.

    If no weight can exceed `largest`, and their mean is exactly 1, the rewards are centred, which lowers the variance.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # a vast weight leaves the bound at 0
        weighted = weights * rewards
        guesses = np.append(0.5, (0.5 + np.cumsum(weighted[:-1])) / (1 + np.cumsum(weights[:-1])))  # from earlier rows
        surprises = weighted - (weights * guesses if largest else guesses)
        scale = largest or 1.0
        totals, squares = (np.cumsum(terms)[looks - 1] for terms in (guesses + surprises, (surprises / scale) ** 2))
        return np.clip(np.fmax((totals - scale * _margin(squares, delta)) / looks, 0.0), 0.0, 1.0)


def exceeds_one(weights: np.ndarray, delta: float) -> bool:
    """Whether the weights' means are shown to exceed 1. With true propensities, that has a chance of at most delta."""
    with np.errstate(over="ignore"):
        return bool(np.sum(weights - 1) > _margin(np.sum((weights - 1) ** 2), delta))


def _margin(squares: np.ndarray, delta: float) -> np.ndarray:
    least = np.full(np.shape(squares), np.inf)
    for bet, cost, psi in zip(_BETS, _COSTS - math.log(delta), _PSI, strict=True):
        least = np.minimum(least, (cost + psi * squares) / bet)
    return least
