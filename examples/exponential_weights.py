"""Exponential weights as a rule, compiled. Run it with `python examples/exponential_weights.py`.

With a normal prior and noise with sigma = 1, the weights are the normal posterior. The model is one array: the
posterior's covariance, with its mean as a last row.
"""

import numpy as np
from numba import njit

import fastcs


@njit
def predict(model, x):
    covariance, mean = model[:-1], model[-1]
    return mean @ x, 1 + x @ covariance @ x


@njit
def update(model, x, y):
    expected, variance = predict(model, x)
    gain = model[:-1] @ x
    for j in range(len(x)):
        model[-1, j] += gain[j] * (y - expected) / variance
        for i in range(len(x)):
            model[i, j] -= gain[i] * gain[j] / variance


def rule(dim, prior_scale=1.0):
    return fastcs.rules.Forecaster(prior_scale**2 * np.eye(dim + 1, dim), predict=predict, update=update)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    cs = fastcs.ConfidenceSequence(fastcs.Gaussian(sigma=1.0), dim=3, rule=rule(3))
    cs.update(X, X @ [1.0, -0.5, 0.0] + rng.normal(size=2000))
    print(cs.summary())
