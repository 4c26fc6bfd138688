"""Users' policies and arm sets for the tests, at module level so that they pickle."""

import numpy as np
from numba import njit

from fastcs.policies import Jitted


class Spy:
    """Plays the arms in turn, and tells `log` all that it sees. Copies share the log."""

    def __init__(self, log):
        self.note, self.round = log.append, 0

    def select(self, arms):
        self.note(("select", arms))
        self.round += 1
        return self.round % len(arms)

    def update(self, x, y):
        self.note(("update", x, y))


class Leader:
    """Plays the best arm for the sum of y x so far, or with chance `epsilon` any arm."""

    def __init__(self, dim, epsilon=0.0):
        self.sums, self.epsilon, self.tools = np.zeros(dim), epsilon, {"rng": np.random.default_rng()}

    def select(self, arms):
        rng = self.tools["rng"]
        return rng.integers(len(arms)) if rng.random() < self.epsilon else np.argmax(arms @ self.sums)

    def update(self, x, y):
        self.sums += y * x


@njit
def leader_select(state, arms, rng):
    sums, epsilon, _ = state
    return int(rng.random() * len(arms)) if rng.random() < epsilon[0, 0] else np.argmax(arms @ sums)


@njit
def leader_update(state, x, y):
    sums, _, seen = state
    sums += y * x
    seen[0] += 1


def jitted_leader(dim, epsilon=0.0):
    return Jitted(leader_select, leader_update, (np.zeros(dim), np.full((1, 1), epsilon), np.zeros(1, np.int64)))


def growing_arms(round, rng):
    """From 1 to 19 arms in the square of side 1."""
    arms = np.empty((1 + round % 19, 2))
    for i in range(len(arms)):
        arms[i, 0], arms[i, 1] = rng.random() - 0.5, rng.random() - 0.5
    return arms


jitted_arms = njit(growing_arms)
