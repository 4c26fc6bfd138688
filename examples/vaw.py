"""The Vovk-Azoury-Warmuth forecaster as a rule, in plain Python. Run it with `python examples/vaw.py`."""

import numpy as np

import fastcs


class VovkAzouryWarmuth:
    """Ridge regression that counts the new row, with outcome 0, before predicting it. For noise with sigma = 1."""

    def __init__(self, dim, prior_scale=1.0):
        self.precision = np.eye(dim) / prior_scale**2
        self.moment = np.zeros(dim)

    def predict(self, x):
        return x @ np.linalg.solve(self.precision + np.outer(x, x), self.moment)

    def update(self, x, y):
        self.precision += np.outer(x, x)
        self.moment += y * x


def rule(dim, prior_scale=1.0):
    return fastcs.rules.Forecaster(VovkAzouryWarmuth(dim, prior_scale))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    cs = fastcs.ConfidenceSequence(fastcs.Gaussian(sigma=1.0), dim=3, rule=rule(3))
    cs.update(X, X @ [1.0, -0.5, 0.0] + rng.normal(size=2000))
    print(cs.summary())
