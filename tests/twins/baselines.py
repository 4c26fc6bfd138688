"""The baselines from their formulas in docs/baselines.md, with explicit matrices and an exact fit in every round."""

import numpy as np
from scipy import optimize, stats
from scipy.special import expit

from tests.twins import sets
from tests.twins.policies import Twin, norms, slope
from tests.twins.simulation import uniform


def project(point, M, S):
    """On the ball, in the norm of M."""
    if np.linalg.norm(point) <= S:
        return point

    def shrunk(nu):
        return np.linalg.solve(M + nu * np.eye(len(M)), M @ point)

    return shrunk(optimize.brentq(lambda nu: np.linalg.norm(shrunk(nu)) - S, 0, np.linalg.norm(M @ point) / S + 1))


def derivatives(family, z, y):
    """The loss's first and second, for vectors of linear predictors and outcomes."""
    first, root = family.derivatives(np.reshape(z, (-1, 1)), np.reshape(y, -1))
    return first[:, 0], root[:, 0, 0] ** 2


def curvatures(family, S):
    second = derivatives(family, np.linspace(-S, S, 101), np.zeros(101))[1]
    return second.min(), second.max()


def fit(family, X, y, ridge, start, linear=0.0, ball=np.inf):
    """The minimiser of the loss plus ridge |theta|^2 / 2 + linear.theta, and the Hessian there."""
    theta = start
    for _ in range(500):
        first, second = derivatives(family, X @ theta, y)
        H = (X.T * second) @ X + ridge * np.eye(len(theta))
        step = project(theta - np.linalg.solve(H, first @ X + ridge * theta + linear), H, ball) - theta
        size = np.linalg.norm(step)
        if size < 1e-9:
            return theta, H
        theta = theta + step * np.log1p(size) / size  # short enough to descend, since |x| <= 1
    raise ArithmeticError("the twin did not converge")


class Baseline(Twin):
    """It can also play, in `fastcs.simulate`."""

    drawn = 0

    def draws(self, count):
        """The next of the package's uniform numbers."""
        self.drawn += count
        return np.array([uniform(self.seed, t) for t in range(self.drawn - count, self.drawn)])

    def select(self, arms):
        return int(np.argmax(self.indices(arms)))

    def gram(self, ridge, weight=1.0):
        return ridge * np.eye(self.d) + weight * self.X.T @ self.X

    def indices(self, arms):
        return arms @ self.theta + np.sqrt(self.square()) * norms(arms, self.M)


class GLBOMD(Baseline):
    def start(self, ridge=None):
        R, self.L = 1.0 * (not isinstance(self.family, sets.Gaussian)), curvatures(self.family, self.S)[1]
        self.eta = 1 + R * self.S
        self.lam = ridge or max(14 * self.d * self.eta * R, 6 * self.eta * R * self.S * self.L) or 1 / self.S**2
        self.theta, self.M = np.zeros(self.d), self.lam * np.eye(self.d)

    def learn(self, x, y):
        first, second = derivatives(self.family, x @ self.theta, y)
        M = self.M + self.eta * second * np.outer(x, x)
        self.theta = project(self.theta - self.eta * np.linalg.solve(M, first * x), M, self.S)
        self.M = self.M + derivatives(self.family, x @ self.theta, y)[1] * np.outer(x, x)

    def square(self):
        growth = self.d * (6 * self.eta**2 + self.eta) * np.log(1 + self.L * (len(self.y) + 1) / self.lam)
        return self.scale * (4 * self.lam * self.S**2 + 2 * self.eta * np.log(1 / self.delta) + growth)


class OL2M(Baseline):
    def start(self):
        self.theta, self.M, self.beta = np.zeros(self.d), self.gram(self.d), 1 / (2 * (1 + np.exp(self.S)))

    def learn(self, x, y):
        self.M = self.gram(self.d, self.beta / 2)
        self.theta = project(self.theta - np.linalg.solve(self.M, (expit(x @ self.theta) - y) * x), self.M, self.S)

    def square(self):
        t, S = max(len(self.y), 2), self.S
        tau, log_det = np.log(2 * np.ceil(2 * np.log2(t)) * t**2 / self.delta), np.linalg.slogdet(self.M / self.d)[1]
        return self.scale * (8 * S + self.d * S**2 + (8 / self.beta + 16 * S / 3) * tau + 2 / self.beta * log_det)


class GLOC(Baseline):
    def start(self):
        gaussian = isinstance(self.family, sets.Gaussian)
        self.mean, self.m, self.r = (float, 1.0, self.family.sigma) if gaussian else (expit, slope(self.S), 0.5)
        self.theta, self.u, self.M, self.z = np.zeros(self.d), np.zeros(self.d), self.gram(self.d), np.zeros(0)
        self.B = 2 * self.m * self.S**2 * self.d

    def learn(self, x, y):
        self.M, self.z, gradient = self.gram(self.d), np.append(self.z, x @ self.u), (self.mean(x @ self.u) - y) * x
        self.B += gradient @ np.linalg.solve(self.M, gradient) / (2 * self.m)
        self.u = project(self.u - np.linalg.solve(self.M, gradient) / self.m, self.M, self.S)
        self.theta = np.linalg.solve(self.M, self.z @ self.X)

    def square(self):
        B, q, delta = self.B / self.m, (self.r / self.m) ** 2, self.delta
        alpha = 1 + 4 * B + 8 * q * np.log(2 / delta * np.sqrt(1 + 2 * B + 4 * q**2 / delta**2))
        return self.scale * max(alpha + self.d * self.S**2 - (self.z @ self.z - self.z @ self.X @ self.theta), 1)


class Fitted(Baseline):
    """`theta` is the fit with a ridge. A test may replace it."""

    def start(self, seed=0):
        self.seed = np.random.SeedSequence(seed)
        self.theta, self.H = np.zeros(self.d), self.ridge() * np.eye(self.d)

    def learn(self, x, y):
        self.theta, self.H = fit(self.family, self.X, self.y, self.ridge(), self.theta)


class GLMUCB(Fitted):
    def ridge(self):
        return self.d

    def bonus(self):
        noise = np.sqrt(2 * np.log(1 / self.delta) + np.linalg.slogdet(self.gram(self.d) / self.d)[1])
        return noise / slope(self.S) / 4 + np.sqrt(self.d) * self.S

    def square(self):
        return 16 * self.scale * self.bonus() ** 2

    def indices(self, arms):
        return expit(arms @ self.theta) + np.sqrt(self.scale) * self.bonus() * norms(arms, self.gram(self.d))


class LogUCB1(GLMUCB):
    def ridge(self):
        return self.d * np.log(2 + len(self.y))

    def bonus(self):
        lam, S, d = self.ridge(), self.S, self.d
        u = np.log(
            stats.chi2.cdf(2 * lam, d) / stats.chi2.cdf(lam, d) / self.delta * np.linalg.det(self.H / lam) ** 0.5
        )
        gam = min(np.sqrt(lam) / 2 + 2 * u / np.sqrt(lam), 1 + u)
        return min(np.sqrt(1 + 2 * S) * gam, gam + gam**2 / np.sqrt(lam)) / np.sqrt(slope(S)) / 4 + np.sqrt(lam) * S


class RSGLinCB(Baseline):
    """`theta` is the fit to the warm-up."""

    def start(self, horizon=10_000, constants="experiments"):
        size, self.kappa, theory = self.d * np.log(horizon / self.delta), 1 / slope(self.S), constants == "theory"
        self.lam, self.share, self.ratio = (size, 1 / np.e, 2) if theory else (0.5, 1, 1.5)
        self.gamma, self.beta = np.sqrt(self.scale * size) * np.array([25 * self.S, 150] if theory else [self.S, 4])
        self.threshold = (1 / self.gamma**2 if theory else 100 / (self.scale * self.S**2 * self.d)) / self.kappa
        self.V = self.H = self.M = self.last = self.lam * np.eye(self.d)
        self.theta = self.played = np.zeros(self.d)
        self.warm, self.switches, self.eliminated = np.zeros(0, bool), 0, 0

    def square(self):
        return self.beta**2

    def indices(self, arms):
        widths = norms(arms, self.V)
        if widths.max() ** 2 >= self.threshold:
            return widths
        margins = self.gamma * np.sqrt(self.kappa) * widths
        alive = arms @ self.theta + margins >= np.max(arms @ self.theta - margins)
        self.eliminated += np.sum(~alive)
        return np.where(alive, arms @ self.played + self.beta * norms(arms, self.last), -np.inf)

    def learn(self, x, y):
        self.warm = warm = np.append(self.warm, norms(x[None], self.V) ** 2 >= self.threshold)
        if warm[-1]:
            self.V = self.V + np.outer(x, x)
            self.theta, self.H = fit(self.family, self.X[warm], self.y[warm], self.lam, self.theta)
        else:
            self.M = self.M + self.share * slope(x @ self.theta) * np.outer(x, x)
        if np.linalg.det(self.M) > self.ratio * np.linalg.det(self.last):
            self.last, self.switches = self.M, self.switches + 1
            self.played = fit(self.family, self.X[~warm], self.y[~warm], self.lam, self.played, ball=self.S)[0]


class EVILL(Fitted):
    def ridge(self):
        return 1.0

    def perturbation(self):
        u, v = self.draws(16).reshape(2, 8)[:, : self.d]
        return np.linalg.cholesky(self.H) @ (np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * (v - 0.5)))

    def indices(self, arms):
        self.W = np.sqrt(self.scale) * self.perturbation()
        self.played = fit(self.family, self.X, self.y, 1.0, self.theta, self.W)[0]
        return arms @ self.played


class SquareCB(Fitted):
    def ridge(self):
        return (self.d + 2) / self.S**2

    def probabilities(self, arms):
        means = arms @ self.theta if isinstance(self.family, sets.Gaussian) else expit(arms @ self.theta)
        chances = 1 / (len(arms) + 10 * np.sqrt(len(self.y) / self.scale) * (means.max() - means))
        chances[means.argmax()] = 1 - np.delete(chances, means.argmax()).sum()
        return chances

    def indices(self, arms):
        return 1.0 * (np.cumsum(self.probabilities(arms)) >= self.draws(8)[0])


class EMK(Baseline):
    """The set is where the loss of `problem`, less its constant, is at most `level`."""

    def start(self):
        self.theta, self.weights, self.level = np.zeros(self.d), np.zeros(0), np.log(1 / self.delta)
        self.neutral = {sets.Logistic: 0.5, sets.Poisson: 1.0, sets.Gaussian: 0.0}[type(self.family)]
        self.m, self.L = curvatures(self.family, self.S)

    def learn(self, x, y):
        V = np.eye(self.d) + self.m * self.X[:-1].T @ self.X[:-1]
        self.weights = np.append(self.weights, 1 / (1 + 2 * self.L * self.S**2 * x @ np.linalg.solve(V, x)))
        self.theta = fit(self.family, self.X, np.append(self.y[:-1], self.neutral), 2.0, self.theta, ball=self.S)[0]
        self.level += self.weights[-1] * self.family.excess(np.array([[x @ self.theta]]), np.array([y]))[0]

    def problem(self):
        return sets.Problem(sets.Weighted(self.family, self.weights, 0 * self.weights), self.X, self.y, self.S)

    def radius(self):
        problem = self.problem()
        return max(self.level - problem.excess(problem.estimate), np.log(1 / self.delta))
