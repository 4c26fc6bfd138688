"""The random numbers, the round loop's bookkeeping and the problem constants, written the obvious way."""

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
