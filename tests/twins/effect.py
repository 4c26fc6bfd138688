"""The method of docs/effect.md with dense matrices, stored rows and general solvers. Columns must be independent."""

import numpy as np
from scipy import optimize, special

from fastcs import Gaussian, Logistic


def _link(family):
    """The mean, its derivative, and its inverse."""
    if isinstance(family, Logistic):
        return special.expit, lambda z: special.expit(z) * special.expit(-z), special.logit
    return np.exp, np.exp, np.log


def _spans(rows, x):
    return np.linalg.matrix_rank(np.vstack([rows, x])) == np.linalg.matrix_rank(rows) if len(rows) else False


def _inverse(rows):
    root = np.linalg.pinv(rows)
    return root @ root.T


def _scaled(X, precisions, responses):
    return (X * np.sqrt(precisions)[:, None])[precisions > 0], (responses * np.sqrt(precisions))[precisions > 0]


def _mean_square(X, y):
    theta, _, rank, _ = np.linalg.lstsq(X, y)
    return np.sum((y - X @ theta) ** 2) / max(len(X) - rank, 1)


def working_rows(family, X, y, weights, offsets):
    """Each row's precision and response."""
    if isinstance(family, Gaussian):
        return weights / (family.sigma or 1) ** 2, y - offsets
    (mu, slope, inverse), dim = _link(family), X.shape[1]
    theta, H, pseudo = np.zeros(dim), np.zeros((dim, dim)), np.zeros((0, dim))
    fits, curvatures, pearson, result = [], [], 0.0, []
    nodes, masses = np.polynomial.hermite_e.hermegauss(3)
    for x, outcome, w, o in zip(X, y, weights / getattr(family, "phi", 1), offsets, strict=True):
        if not _spans(pseudo, x) or x @ _inverse(pseudo) @ x > 2:
            centre = np.average(fits, weights=curvatures) if fits else -o
            precision = max(np.mean(curvatures) if fits else 1, 1) / 9
            pseudo, H = np.vstack([pseudo, x]), H + precision * np.outer(x, x)
            theta = theta + np.linalg.pinv(H, 1e-12) @ x * precision * (centre - x @ theta)
        gain = np.linalg.pinv(H, 1e-12) @ x
        m, v, spare = x @ theta, x @ gain, max(len(fits) - np.linalg.matrix_rank(pseudo), 0)
        doubt = v * max(pearson / max(spare, 1) + w * slope(m + o) * 0.5**spare, 1)
        z = m + o + np.sqrt(min(doubt, 1)) * nodes
        mean, curvature = np.average(mu(z), weights=masses), np.average(slope(z), weights=masses)
        noise = max(_mean_square(*_scaled(X[: len(result)], *np.reshape(result, (-1, 2)).T)), 1)
        damping = max(1 - doubt**2, 0) ** 2 / (1 + 4 * doubt**2 * w * curvature / noise)
        result.append((w * curvature * damping, m + (outcome - mean) / curvature))
        count = 1 / (v * slope(m + o))
        z = inverse((count * mu(m + o) + w * outcome) / (count + w))
        theta, H = theta + gain * (z - o - m) / v, H + ((count + w) * slope(z) - 1 / v) * np.outer(x, x)
        pearson += ((z - o - m) / v) ** 2 * (v + 1 / (w * slope(z)))
        fits.append(z - o)
        curvatures.append(w * slope(z))
    return np.transpose(result)


def slab(X, y, c):
    """The weights q of scaled rows, and their recursive residuals."""
    q, residuals, clock = np.zeros(len(X)), np.zeros(len(X)), 0
    for t, x in enumerate(X):
        inverse = _inverse(X[: t + 1])
        leverage, a = x @ inverse @ x, q @ X
        if _spans(X[:t], x):
            residuals[t] = (y[t] - x @ np.linalg.lstsq(X[:t], y[:t])[0]) * np.sqrt(1 - leverage)
        if _spans(X[: t + 1], c):
            clock += 1
            astray = a - c * (a @ inverse @ c) / (c @ inverse @ c)
            q[t] = (1 - leverage) * x @ inverse @ (c * np.sqrt(clock / (c @ inverse @ c)) - 2 * astray / leverage**0.25)
    return q, residuals


def interval(family, X, y, weights, offsets, c, delta, planned, radius):
    """The estimate and the bounds, given the ellipsoid's radius and this direction's share of delta."""
    X, y = _scaled(X, *working_rows(family, X, y, weights, offsets))
    (q, residuals), theta, rho = slab(X, y, c), np.linalg.lstsq(X, y)[0], planned / 8.5
    bound = np.sqrt((q @ q + rho) * np.log((q @ q + rho) / (rho * delta**2)))
    if getattr(family, "sigma", None) is None:
        variance = max(_mean_square(X, y), 0 if isinstance(family, Gaussian) else 1)
        terms = (q * residuals) ** 2
        V = np.hypot(max(terms.sum(), variance * q @ q), 16 * variance * max(q**2))
        bound *= np.sqrt(V / (q @ q)) * (1 + 1.5 * np.linalg.norm(terms) / terms.sum())
    a, gap, inverse = q @ X, q @ (y - X @ theta), _inverse(X)

    def support(c):
        """By duality: split c into k a, which the slab bounds, and a rest, which the ellipsoid does."""

        def dual(k):
            ends = k * min(gap - bound, 0), k * max(gap + bound, 0)
            return max(ends) + radius * np.sqrt((c - k * a) @ inverse @ (c - k * a))

        reach = 2 * np.sqrt((c @ inverse @ c) / (a @ inverse @ a))
        found = optimize.minimize_scalar(dual, bounds=(-reach, reach), options={"xatol": 1e-14})
        return min(found.fun, dual(0))

    return c @ theta, c @ theta - support(-c), c @ theta + support(c)
