"""Every rule's level, written slowly from its formula. Losses here are full negative log-likelihoods."""

import numpy as np
from scipy import integrate, linalg, optimize, special, stats

GRID = np.linspace(-14, 14, 5601)  # standard deviations


def log_det(X, weight):
    return np.linalg.slogdet(np.eye(X.shape[1]) + weight * X.T @ X)[1]


def r2cs_logistic(n, d, S, delta):
    return 10 * d * np.log(S * n / (4 * d) + np.e) + 2 * ((np.e - 2) + S) * np.log(1 / delta)


def r2cs_multinomial(n, d, classes, S, delta):
    first = 5 * d * classes * np.log(np.e + S * n / (d * classes))
    return first + 2 * (np.e - 2 + np.sqrt(6 * (classes - 1)) * S) * np.log(1 / delta)


def ofuglb(p, S, lipschitz, delta):
    return np.log(1 / delta) + p * np.log(max(np.e, 2 * np.e * S * lipschitz / p))


def gaussian_lipschitz(X, y, S, sigma):
    G = X.T @ X
    return (S * min(np.trace(G), np.linalg.norm(G, 1)) + np.linalg.norm(y @ X)) / sigma**2


def poisson_lipschitz(X, y, S, dispersion):
    norms = np.linalg.norm(X, axis=1)
    return (norms @ np.exp(S * norms) + np.linalg.norm(y @ X)) / dispersion


def ewa_ellipsoid(X, g, S, delta):
    """The squared radius in the norm of G + I/g^2, for sigma = 1."""
    return log_det(X, g**2) + S**2 / g**2 + 2 * np.log(1 / delta)


def vaw_ellipsoid(X, y, g, S, delta):
    return np.max(y**2) * log_det(X, g**2) + S**2 / g**2 + 2 * np.log(1 / delta)


def oful(X, sigma, ridge, S, delta):
    """The radius in the norm of G + ridge I."""
    return sigma * np.sqrt(log_det(X, 1 / ridge) + 2 * np.log(1 / delta)) + np.sqrt(ridge) * S


def normal_prior_loss(X, y, sigma, scale):
    return -stats.multivariate_normal(np.zeros(len(y)), sigma**2 * np.eye(len(y)) + scale**2 * X @ X.T).logpdf(y)


def flat_prior_loss(X, y, sigma=None):
    """With every scale of the openers summed, and an unknown sigma integrated numerically."""
    openers, errors, variances = [], [], []
    for t, x in enumerate(X):
        if np.linalg.matrix_rank(X[: t + 1]) > len(openers):
            openers.append(y[t] - (y[:t].mean() if t else 0.0))
        else:
            weights = x @ np.linalg.pinv(X[:t], 1e-10)
            errors.append(y[t] - weights @ y[:t])
            variances.append(1 + weights @ weights)
    k = np.arange(120)

    def log_density(s):
        result = stats.norm.logpdf(errors, 0, s * np.sqrt(variances)).sum()
        for group in filter(None, (openers[:1], openers[1:])):
            fits = stats.norm.logpdf(np.array(group)[:, None], 0, s * 2.0**k).sum(0)
            result += special.logsumexp(fits, b=1 / ((k + 1) * (k + 2)))
        return result

    if sigma is not None:
        return -log_density(sigma)
    t = np.log(np.mean(np.square(errors) / variances)) / 2 + np.linspace(-2, 2, 201)
    return -special.logsumexp([log_density(np.exp(s)) for s in t], b=(t[1] - t[0]) / (2 + abs(t)) ** 2)


def binary_update(m, v, y):
    """For a logit N(m, v): the forecast's loss, and the posterior's mean and variance."""
    z, result = m + np.sqrt(v) * GRID, np.zeros(3)
    for share, sign in (y, 1), (1 - y, -1):
        mass = special.expit(sign * z) * special.softmax(-(GRID**2) / 2)
        mean = np.average(z, weights=mass)
        result += share * np.array([-np.log(mass.sum()), mean, np.average((z - mean) ** 2, weights=mass)])
    return result


def poisson_loss(count, log_mean):
    return np.exp(log_mean) - count * log_mean + special.gammaln(count + 1)


def lognormal_loss(m, v, count):
    """The loss of the Poisson forecast whose log mean is N(m, v)."""
    return -np.log(
        integrate.trapezoid(np.exp(-poisson_loss(count, m + np.sqrt(v) * GRID)) * stats.norm.pdf(GRID), GRID)
    )


def count_update(m, v, y, dispersion):
    """As `binary_update`, from the normal distribution with the least variational bound on the loss."""
    count = y / dispersion

    def moments(log_rate):
        variance = 1 / (1 / v + np.exp(log_rate))
        return log_rate + np.log(dispersion) - variance / 2, variance

    log_rate = optimize.brentq(lambda r: (moments(r)[0] - m) / v - count + np.exp(r), -200, 50, xtol=1e-14)
    mean, variance = moments(log_rate)
    divergence = ((mean - m) ** 2 / v + variance / v - 1 - np.log(variance / v)) / 2
    return poisson_loss(count, log_rate) + count * variance / 2 + divergence, mean, variance


class Belief:
    """A normal distribution in natural parameters, flat wherever its precision is singular."""

    def __init__(self, precision):
        self.precision, self.pull = precision, np.zeros(len(precision))
        self.sites, self.turn = [], 0

    def mean(self):
        return np.linalg.pinv(self.precision, 1e-11) @ self.pull

    def add(self, u, precision, pull):
        self.precision, self.pull = self.precision + precision * np.outer(u, u), self.pull + pull * u

    def learn(self, u, update, *outcome, offset=0.0):
        """Returns the forecast's loss, and the precision and pull that the outcome added."""
        m, v = u @ self.mean(), u @ np.linalg.pinv(self.precision, 1e-11) @ u
        loss, mean, variance = update(m + offset, v, *outcome)
        factor = np.array([1 / variance - 1 / v, (mean - offset) / variance - m / v])
        self.add(u, *factor)
        return loss, factor

    def learn_binary(self, u, y, offset=0.0):
        """Learn an outcome; then, early on, unlearn and relearn two of the first."""
        loss, factor = self.learn(u, binary_update, y, offset=offset)
        self.sites.append([u, y, offset, factor])
        first = self.sites[: 8 * len(u)]
        for _ in range(2 * (len(self.sites) <= 32 * len(u))):
            self.turn = (self.turn + 1) % len(first)
            direction, outcome, shift, factor = first[self.turn]
            self.add(direction, *-factor)
            first[self.turn][3] = self.learn(direction, binary_update, outcome, offset=shift)[1]
        return loss


def filter_loss(X, y, scale=None, classes=None, dispersion=None):
    """Mixture's loss: for counts if a dispersion is given, or else classes if they are, or else binary outcomes."""
    d, K = X.shape[1], (classes or 2) - 1
    spreads = (1.5, 6.0) if dispersion else (1.5, 6.0, 24.0)
    losses = []
    for spread in spreads[-1:] if scale else spreads:
        prior = np.eye(d) / scale**2 if scale else np.zeros((d, d))
        belief, loss = Belief(np.kron(np.eye(K), prior)), 0.0
        for t, x in enumerate(X):
            covariance = np.linalg.pinv(prior, 1e-11)
            if not np.allclose(prior @ covariance @ x, x) or x @ covariance @ x > 2 * spread**2:
                prior = prior + np.outer(x, x) / spread**2
                centre = np.log((y[:t].sum() + 1) / (t + 1)) if dispersion else 0.0
                for unit in np.eye(K):
                    belief.add(np.kron(unit, x), 1 / spread**2, centre / spread**2)
            if dispersion:
                loss += belief.learn(x, count_update, y[t], dispersion)[0]
            elif not classes:
                loss += belief.learn_binary(x, y[t])
            else:
                for k in range(K, max(int(y[t]), 1) - 1, -1):
                    z = np.append(0.0, belief.mean().reshape(K, d) @ x)
                    slopes = np.concatenate([-special.softmax(z[:k]), [1.0], np.zeros(K - k)])
                    offset = z[k] - special.logsumexp(z[:k]) - slopes @ z
                    loss += belief.learn_binary(np.kron(slopes[1:], x), float(y[t] == k), offset)
        losses.append(loss)
    return -special.logsumexp(-np.array(losses), b=1 / len(losses))


def inflation(X, residuals, curvatures, leverages, information, dispersion, unit):
    """From each row's residual and leverage before it was learnt. An infinite leverage leaves no residual."""
    squares = residuals**2 / np.maximum(1, (1 + leverages) / 2)
    charges = 16 * dispersion * curvatures * np.where(leverages > 0.1, np.minimum(leverages, 1) ** 2, 0)
    span = linalg.orth(X.T)
    largest = [
        linalg.eigh(span.T @ (X.T * w) @ X @ span, span.T @ information @ span)[0][-1] for w in (squares, charges)
    ]
    freedom = squares.sum() ** 2 / (squares**2).sum()
    return max(1, np.hypot(*largest) / unit) * (1 + 4 / (freedom - 0.75)) ** 2


def gaussian_inflation(X, y):
    residuals, leverages = np.zeros(len(y)), np.full(len(y), np.inf)
    for t in range(1, len(y)):
        if np.linalg.matrix_rank(X[: t + 1]) == np.linalg.matrix_rank(X[:t]):
            weights = X[t] @ np.linalg.pinv(X[:t], 1e-10)
            residuals[t], leverages[t] = y[t] - weights @ y[:t], weights @ weights
    variance = np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2) / np.isfinite(leverages).sum()
    return inflation(X, residuals, 1.0, leverages, X.T @ X, variance, variance)


def poisson_inflation(X, y, scale):
    """For a prior N(0, scale^2 I) so narrow that it takes in no pseudo-observation."""
    belief, steps = Belief(np.eye(X.shape[1]) / scale**2), []
    for x, count in zip(X, y, strict=True):
        before, variance = x @ belief.mean(), x @ np.linalg.solve(belief.precision, x)
        curvature = belief.learn(x, count_update, count, 1.0)[1][0]
        steps.append([(x @ belief.mean() - before) * (1 / variance + curvature), curvature, curvature * variance])
    (e, w, h), spare = np.transpose(steps), max(len(y) - X.shape[1], 0)
    dispersion = max(1, (np.sum(e**2 / (w * (1 + h))) + y.mean() / 2.0**spare) / max(spare, 1))
    return inflation(X, e, w, h, belief.precision, dispersion, 1.0)
