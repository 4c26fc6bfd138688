"""The random numbers, the round loop's bookkeeping and the problem constants, written the obvious way."""

import copy

import numpy as np
from scipy.special import expit, softmax

MASK = 2**64 - 1


def uniform(seed, counter):
    """One number of a stream, in Python's integers."""
    outer, inner = map(int, seed.generate_state(2, np.uint64))
    x = (outer + counter * 0x9E3779B97F4A7C15) & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27 ^ inner) * 0x94D049BB133111EB & MASK
    x = (x ^ x >> 31) * 0xD6E8FEB86659FD93 & MASK
    return (((x ^ x >> 32) >> 12) + 0.5) / 2**52


def ball(rng, count, dim):
    """Uniform points of the unit ball, by the textbook method."""
    points = rng.standard_normal((count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * rng.random((count, 1)) ** (1 / dim)


def chances(z):
    return softmax(np.append(0.0, z))


def mean(family, z, rewards=None):
    if family == "multinomial":
        return chances(z) @ rewards
    return {"logistic": expit, "poisson": np.exp, "gaussian": float}[family](z)


def slope(family, z):
    if family == "multinomial":
        p = chances(z)[1:]
        return np.linalg.eigvalsh(np.diag(p) - np.outer(p, p))[0]
    return {"logistic": expit(z) * expit(-z), "poisson": np.exp(z), "gaussian": 1.0}[family]


def account(family, theta, arm_sets, choices, rewards=None):
    """Cumulative regret, kappa_star and kappa_X of a recorded run."""
    gaps, best_slopes, slopes = [], [], []
    for arms, choice in zip(arm_sets, choices, strict=True):
        means = [mean(family, theta @ x, rewards) for x in arms]
        gaps.append(max(means) - means[choice])
        best_slopes.append(slope(family, theta @ arms[np.argmax(means)]))
        slopes += [slope(family, theta @ x) for x in arms]
    return np.cumsum(gaps), 1 / np.mean(best_slopes), 1 / min(slopes)


def delivered(played, batch, delay):
    """How many outcomes a policy has seen once it has played so many rounds."""
    return max(played // batch * batch - delay, 0)


def blocks(context, actions):
    """The arms of a table's row, for one model of all actions."""
    return np.kron(np.eye(actions), context)


def replayed(policy, offered, choices, outcomes, kept, update):
    """A deterministic policy's choice in each row. Only a copy chooses, and it is dropped unless it gets to learn."""
    found = []
    for arms, logged, y, keep in zip(offered, choices, outcomes, kept, strict=True):
        trial = copy.deepcopy(policy)
        found.append(choice := trial.select(arms))
        if keep and choice == logged:
            update(policy := trial, arms, choice, y)
    return found


def lower_bound(rewards, weights, largest, delta):
    """The bound of docs/replay.md after the last row, for rewards in [0, 1]."""
    total, squares, earned, seen, scale = 0.0, 0.0, 0.5, 1.0, largest or 1
    for r, w in zip(rewards, weights, strict=True):
        guess = earned / seen
        z = guess + w * (r - guess) if largest else w * r
        total, squares, earned, seen = total + z, squares + ((z - guess) / scale) ** 2, earned + w * r, seen + w
    margins = [(np.log(j * (j + 1) / delta) - (np.log1p(-(2.0**-j)) + 2.0**-j) * squares) * 2**j for j in range(1, 41)]
    return min(max((total - scale * min(margins)) / len(rewards), 0), 1)
