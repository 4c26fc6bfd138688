"""Policies from their formulas in the manual. Each has `update(x, y)`, and `indices(arms)` to rank by."""

import itertools

import numpy as np
from scipy import optimize
from scipy.special import expit, softmax

from tests.twins import rules, sets
from tests.twins.simulation import uniform


def slope(z):
    return expit(z) * expit(-z)


def norms(arms, M):
    """Of each arm, in the inverse of M."""
    return np.sqrt(np.sum(arms.T * np.linalg.solve(M, arms.T), axis=0))


def expand(family, X, y, theta):
    """The gradient and Hessian of the loss."""
    gradient, root = sets.Problem(family, X, y).derivatives(theta)
    return gradient, root.T @ root


def argmin(objective, start, *ellipsoids):
    """Minimise a function that returns its value and gradient, where |theta - centre|_M <= 1 for each (centre, M)."""
    constraints = [
        dict(type="ineq", fun=lambda t, c=c, M=M: 1 - (t - c) @ M @ (t - c), jac=lambda t, c=c, M=M: 2 * M @ (c - t))
        for c, M in ellipsoids
    ]
    options = dict(ftol=1e-15, maxiter=500)
    return optimize.minimize(objective, start, jac=True, method="SLSQP", constraints=constraints, options=options).x


class Twin:
    def __init__(self, *, dim, norm_bound, delta=0.05, radius_scale=1.0, family=None, rewards=None, **rest):
        self.d, self.S, self.delta, self.scale, self.family = (
            dim,
            norm_bound,
            delta,
            radius_scale,
            family or sets.Logistic(),
        )
        self.K, self.p, self.rho = (
            self.family.logits,
            self.family.logits * dim,
            rewards and np.subtract(rewards, rewards[0]),
        )
        self.X, self.y, self.ball = np.zeros((0, dim)), np.zeros(0), (np.zeros(self.p), np.eye(self.p) / norm_bound**2)
        self.start(**rest)

    def start(self):
        pass

    def learn(self, x, y):
        pass

    def update(self, x, y):
        self.X, self.y = np.vstack([self.X, x]), np.append(self.y, y)
        self.learn(x, y)

    def minimiser(self, ball, penalty=0.0):
        return sets.Problem(self.family, self.X, self.y, ball, penalty).estimate if len(self.y) else np.zeros(self.p)

    def chances(self, theta, x):
        return softmax(np.append(0.0, theta.reshape(self.K, -1) @ x))

    def spread(self, M, x):
        """(I kron x^T) M^-1 (I kron x)."""
        lift = np.kron(np.eye(self.K), x)
        return lift @ np.linalg.solve(M, lift.T)

    def terms(self, theta, M, x):
        """The mean reward, its gradient's norm in the inverse of M, and the largest eigenvalue of `spread`."""
        p, C = self.chances(theta, x), self.spread(M, x)
        gradient = ((np.diag(p) - np.outer(p, p)) @ self.rho)[1:]
        return p @ self.rho, np.sqrt(gradient @ C @ gradient), np.linalg.eigvalsh(C)[-1]


class Uniform(Twin):
    def start(self, seed=0):
        self.draws = (uniform(np.random.SeedSequence(seed), 8 * t) for t in itertools.count())

    def indices(self, arms):
        return 1.0 * (np.arange(len(arms)) == int(next(self.draws) * len(arms)))


class Laplace(Twin):
    """The posterior N(mean, noise precision^-1). With no norm bound, `offered` holds every arm and row so far."""

    def __init__(self, *, norm_bound=None, unknown_sigma=False, **settings):
        self.bounded, self.unknown_sigma = norm_bound is not None, unknown_sigma
        super().__init__(norm_bound=norm_bound or 1.0, **settings)

    def start(self):
        self.quadratic, self.ridge = isinstance(self.family, sets.Gaussian), (self.p + 2) / self.S**2
        self.unit = self.family.sigma**2 if self.quadratic else 1.0
        self.strength = self.usual = np.sqrt(self.d) / self.unit
        self.mean, self.precision = np.zeros(self.p), (self.ridge if self.bounded else 1.0) * np.eye(self.p)
        self.offered, self.spreads, self.prior = np.zeros((0, self.d)), np.zeros(self.d), self.precision.copy()
        self.fitted, self.calls, self.due, self.stale, self.wait = 0, 0, False, False, 1 + self.p // 8

    def noise(self):
        n = len(self.y)
        if not (self.unknown_sigma and self.y.any()):
            return 1.0
        return (np.sum((self.y - self.X @ self.mean) ** 2) + self.mean @ self.prior @ self.mean) * (n + 2) / n**2

    def measured_spreads(self):
        width = np.ptp(self.offered, axis=0)
        return np.where(width > 0, width / 4, abs(self.offered[0]) / np.sqrt(4 * len(self.offered)))

    def offer(self, arms):
        """A refit that these arms call for waits until after the choice."""
        if self.due:
            self.refit()
        if not self.bounded:
            self.offered, self.calls = np.vstack([self.offered, arms]), self.calls + 1
            spreads = self.measured_spreads()
            for j in np.flatnonzero((self.spreads == 0) & (spreads > 0)):
                self.spreads[j], places = spreads[j], np.arange(j, self.p, self.d)
                self.precision[places, places] = self.prior[places, places] = self.strength * spreads[j] ** 2
            self.stale |= ((spreads > 2 * self.spreads) | (spreads < self.spreads / 2)).any()
            self.due = self.stale and self.calls >= self.wait

    def new_prior(self):
        noise = self.noise()
        if self.bounded:
            return self.ridge * noise * np.eye(self.p)
        old = np.tile(self.spreads, self.K)
        learnt = np.sum((old > 0) - np.minimum(self.strength * old**2 * np.diag(np.linalg.inv(self.precision)), 1))
        self.strength = (learnt + 2) / (np.sum((old * self.mean) ** 2) / noise + 2 / self.usual)
        self.spreads, centre = self.measured_spreads(), self.offered.mean(axis=0)
        levels = 4 * self.unit + (self.mean.reshape(self.K, -1) @ centre) ** 2 / noise + 16 / self.strength
        diagonal = np.where(self.spreads > 0, self.strength * self.spreads**2, 1.0)
        return np.diag(np.tile(diagonal, self.K)) + np.kron(np.diag(1 / levels), np.outer(centre, centre))

    def refit(self):
        self.prior, rows = self.new_prior(), sets.Problem(self.family, self.X, self.y)
        square = np.inf
        while square > 0.01:
            gradient, hessian = expand(self.family, self.X, self.y, self.mean) if len(self.y) else (0, 0)
            self.precision, gradient = hessian + self.prior, gradient + self.prior @ self.mean
            step = np.linalg.solve(self.precision, gradient)
            square, share = step @ gradient, 1.0
            while square > 1e-9 and self.fall(rows, share * step) < share * square / 4:
                share /= 2
            self.mean = self.mean - share * step
        self.fitted, self.calls, self.due, self.stale = len(self.y), 0, False, False

    def fall(self, rows, step):
        before, after = (rows.loss(theta) + theta @ self.prior @ theta / 2 for theta in (self.mean, self.mean - step))
        return before - after

    def expansion_point(self, x, y):
        gradient = expand(self.family, [x], [y], self.mean)[0]
        line = np.linalg.solve(self.precision, gradient)
        if self.quadratic or gradient @ line <= abs(gradient.reshape(self.K, -1) @ x).max() / (x @ x) / 16:
            return self.mean
        line /= abs(line.reshape(self.K, -1) @ x).max()

        def beyond(t):
            return t * line @ self.precision @ line >= expand(self.family, [x], [y], self.mean - t * line)[0] @ line

        return self.mean - (next(k for k in itertools.count(1) if beyond(k / 16)) - 0.5) / 16 * line

    def update(self, x, y):
        self.offer([x])
        point = self.expansion_point(x, y)
        gradient, self.curvature = expand(self.family, [x], [y], point)
        self.precision = self.precision + self.curvature
        self.mean = self.mean - np.linalg.solve(self.precision, gradient + self.curvature @ (self.mean - point))
        super().update(x, y)
        if self.due or len(self.y) - self.fitted >= max(self.fitted / 4, self.wait):
            self.refit()

    def means(self, arms, theta):
        return arms @ theta if self.rho is None else np.array([self.chances(theta, x) @ self.rho for x in arms])


class Greedy(Laplace):
    def indices(self, arms):
        self.offer(arms)
        rank = np.linalg.matrix_rank(self.X) if len(self.y) else 0
        new = [np.linalg.matrix_rank(np.vstack([self.X, x])) > rank for x in arms]
        return 1.0 * (np.arange(len(arms)) == np.argmax(new)) if any(new) else self.means(arms, self.mean)


class Thompson(Laplace):
    def start(self, seed=0):
        super().start()
        self.draws = (uniform(np.random.SeedSequence(seed), t) for t in itertools.count())

    def draw(self):
        u = np.array([next(self.draws) for _ in range(16 * -(-self.p // 8))]).reshape(-1, 2, 8)
        z = (np.sqrt(-2 * np.log(u[:, 0])) * np.cos(2 * np.pi * (u[:, 1] - 0.5))).ravel()[: self.p]
        return self.mean + np.sqrt(self.scale * self.noise()) * np.linalg.solve(np.linalg.cholesky(self.precision).T, z)

    def indices(self, arms):
        self.offer(arms)
        return self.means(arms, self.draw())


class BayesUCB(Laplace):
    information = 0.0

    def update(self, x, y):
        super().update(x, y)
        blocks = self.curvature.reshape(self.K, self.d, self.K, self.d)
        self.information += np.mean(np.diag(np.linalg.cholesky(x @ (blocks @ x) / (x @ x) ** 2)) ** 2)

    def indices(self, arms, pending=()):
        self.offer(arms)
        M = self.precision + sum(expand(self.family, [x], [0], self.mean)[1] for x in pending)
        if self.rho is None:
            slopes, deviations = 1.0, norms(arms, M)
        else:
            chances = np.array([self.chances(self.mean, x) for x in arms])
            slopes = np.linalg.norm((chances * (self.rho - (chances @ self.rho)[:, None]))[:, 1:], axis=1)
            deviations = np.array([self.terms(self.mean, M, x)[1] for x in arms]) / slopes
        square = self.scale * self.noise() * np.log(np.e + self.information * deviations**2 / self.p)
        return self.means(arms, self.mean) + 1.4 * slopes * deviations * np.sqrt(square)


class OFULogR(Twin):
    def constants(self):
        t = len(self.y)
        lam = self.d * np.log(2 + t)
        logarithm = np.log(4 / self.delta * (1 + t / (self.d * lam)))
        return lam, np.sqrt(lam) * (self.S + 0.5) + self.d / np.sqrt(lam) * logarithm

    def indices(self, arms):
        lam, gam = self.constants()
        Z = sets.Problem(self.family, self.X, self.y, self.S, lam)
        level = Z.loss(self.minimiser(None, lam)) + (gam + gam**2 / np.sqrt(lam)) ** 2
        return np.array([Z.reach(x, self.scale * (level - Z.floor))[0] for x in arms])


class OFULog(OFULogR):
    """For dim = 2: the set's boundary is found along many rays, so that these maxima are global ones."""

    def excess(self, thetas):
        """|F(theta) - F(c)|^2 in the inverse of H(theta) + lam I, less the squared radius, for each row."""
        (lam, gam), X = self.constants(), self.X
        F = expit(thetas @ X.T) @ X + lam * thetas - self.y @ X
        H = np.einsum("tn,ni,nj->tij", slope(thetas @ X.T), X, X, optimize=True) + lam * np.eye(self.d)
        return np.einsum("ti,ti->t", F, np.linalg.solve(H, F[..., None])[..., 0]) - self.scale * gam**2

    def boundary(self, rays=720):
        centre, angles = self.minimiser(self.S, self.constants()[0]), np.arange(rays) * 2 * np.pi / rays
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        near, far = 0 * angles, np.sqrt((rays @ centre) ** 2 + self.S**2 - centre @ centre) - rays @ centre
        for _ in range(20):
            inside = self.excess(centre + (middle := (near + far) / 2)[:, None] * rays) <= 0
            near, far = np.where(inside, middle, near), np.where(inside, far, middle)
        return centre + near[:, None] * rays

    def indices(self, arms):
        return (arms @ self.boundary().T).max(axis=1)


class AdaOFUECOLog(Twin):
    def start(self, ridge=None):
        self.lam = ridge or (1 + self.S) / np.log(2)
        self.theta, self.W, self.E, self.D = np.zeros(self.d), self.lam * np.eye(self.d), 0.0, 2 * self.S
        self.convex, self.side, self.fitted, self.cut = [self.ball], Twin(dim=self.d, norm_bound=self.S), 0, 0

    def step(self, x, labels):
        def objective(theta):
            z, pull = x @ theta, self.W @ (theta - self.theta) / (2 + self.D)
            value = sum(np.logaddexp(0, z) - y * z for y in labels) + pull @ (theta - self.theta)
            return value, sum(expit(z) - y for y in labels) * x + 2 * pull

        theta, (centre, M) = argmin(objective, self.theta, *self.convex), self.convex[-1]
        self.cut += len(self.convex) > 1 and (theta - centre) @ M @ (theta - centre) > 1 - 1e-6
        return theta

    def learn(self, x, y):
        bar = x @ self.step(x, [0, 1])
        if all(slope(bar) <= 2 * slope(x @ self.step(x, [label])) for label in (0, 1)):
            self.theta = self.step(x, [y])
            new = x @ self.theta
            self.W = self.W + slope(new) * np.outer(x, x)
            self.E += np.logaddexp(0, bar) - np.logaddexp(0, new) - y * (bar - new)
            return
        side, S = self.side, self.S
        side.update(x, y)
        if 16 * (n := len(side.y)) >= 17 * self.fitted:
            centre, b = side.minimiser(S, 1 / S**2), rules.ofuglb(self.d, S, (1 + S / 2) * n, self.delta)
            M = (expand(self.family, side.X, side.y, centre)[1] / (1 + S) + np.eye(self.d) / S**2) / (2 * b + 1)
            self.convex, self.fitted = [self.ball, (centre, M)], n
            self.D = 2 * min(S, np.sqrt(np.trace(np.linalg.inv(M))))

    def square(self):
        S, lam = self.S, self.lam
        u = 2 * np.log(2 * np.sqrt(1 + (len(self.y) + 1) / (4 * lam)) / self.delta)
        noise = (1 + S) ** 2 * (np.sqrt(lam) / 2 + u / np.sqrt(lam))
        return self.scale * (2 * lam * S**2 + noise + 2 * (1 + S) * max(self.E, 0))

    def indices(self, arms):
        return arms @ self.theta + np.sqrt(self.square()) * norms(arms, self.W)


class Switching(Twin):
    def start(self):
        self.fitted, self.volume = 0, -np.inf
        self.learn(None, None)

    def learn(self, x, y):
        n, volume = len(self.y), np.linalg.slogdet(self.X.T @ self.X + np.eye(self.d) / self.S**2)[1]
        if 16 * n >= 17 * self.fitted or volume >= self.volume + np.log(2):
            self.fitted, self.volume, self.G = n, volume, self.X.T @ self.X
            self.refit(n)

    def constants(self):
        """kappa, and R Lmax."""
        e, K = np.exp(self.S), self.K
        return e * (1 + K * e) ** 2, np.linalg.norm(self.rho) * min(0.5, e / (1 + e + (K - 1) / e))


class MNLUCBPlus(Switching):
    def refit(self, n):
        self.lam, self.theta = self.K / (4 * self.S**2), self.minimiser(self.S)
        self.H = expand(self.family, self.X, self.y, self.theta)[1] + self.lam * np.eye(self.p)
        b = self.scale * rules.r2cs_multinomial(n, self.d, self.K + 1, self.S, self.delta)
        self.gam = np.sqrt((2 + 2 * np.sqrt(2) * self.S) * b + 4 * self.lam * self.S**2)

    def indices(self, arms):
        (kappa, steep), gam = self.constants(), self.gam
        mean, first, top = np.transpose([self.terms(self.theta, self.H, x) for x in arms])
        plain = steep * np.sqrt(kappa) * gam * norms(arms, kappa * self.lam * np.eye(self.d) + self.G)
        return mean + np.minimum(plain, gam * first + np.ptp(self.rho) * gam**2 * top / 4)


class MNLUCB(Switching):
    def start(self, horizon=10_000):
        self.lam = self.p * np.log(horizon)
        super().start()

    def refit(self, n):
        lam, K, d = self.lam, self.K, self.d
        logarithms = np.log(1 + n / (d * lam)) + 2 * np.log(2 / self.delta)
        self.b = np.sqrt(lam) * self.S + np.sqrt(lam / K) / 2 + K**1.5 * d / np.sqrt(lam) * logarithms
        self.theta = self.minimiser(self.S, lam)

    def indices(self, arms):
        kappa, steep = self.constants()
        width = 2 * steep * np.sqrt(self.scale * kappa * (1 + 2 * self.S)) * self.b
        means = [self.chances(self.theta, x) @ self.rho for x in arms]
        return means + width * norms(arms, kappa * self.lam * np.eye(self.d) + self.G)


class MLogB(Twin):
    def start(self, ridge=1.0):
        self.lam, self.theta, self.W = ridge, np.zeros(self.p), ridge * np.eye(self.p)

    def learn(self, x, y):
        eta, (gradient, hessian) = np.log(self.K + 1) / 2 + self.S + 1, expand(self.family, [x], [y], self.theta)
        H = self.W + eta * hessian
        free = self.theta - eta * np.linalg.solve(H, gradient)
        self.theta = argmin(
            lambda theta: ((theta - free) @ H @ (theta - free) / 2, H @ (theta - free)), free, self.ball
        )
        self.W = self.W + expand(self.family, [x], [y], self.theta)[1]

    def indices(self, arms):
        growth = np.sqrt(self.p) * np.log(self.K + 1) * np.log((len(self.y) + 1) / self.delta)
        b = np.sqrt(self.scale) * (np.sqrt(self.lam) * self.S + growth)
        mean, first, top = np.transpose([self.terms(self.theta, self.W, x) for x in arms])
        return mean + b * first + 3 * np.linalg.norm(self.rho) * b**2 * top


class Optimistic(Switching):
    """For the multinomial family. `level(twin)` is the rule's level for the twin's rows."""

    def start(self, level):
        self.level = level
        super().start()

    def refit(self, n):
        S, anchor, codes = self.S, self.minimiser(self.S), np.eye(self.K + 1)[:, 1:]
        floor, (gradient, H) = (
            sets.Problem(self.family, self.X, self.y).loss(anchor),
            expand(self.family, self.X, self.y, anchor),
        )
        height = self.scale * (self.level(self) - floor)
        nu = 2 * height / S**2
        nu *= max(nu / (nu + np.trace(H) / self.p), 1e-4)
        self.M, gradient, rise = (
            H + nu * np.eye(self.p),
            gradient + nu * anchor,
            height + nu * (S**2 - anchor @ anchor) / 2,
        )
        pairs = np.array(
            [np.kron(a - b, x) for a, b in itertools.combinations(codes, 2) for x in [np.zeros(self.d), *self.X]]
        )
        a, rho = norms(gradient[None], self.M)[0], norms(pairs, self.M).max()
        U = 2 * S * np.sqrt(min(self.K, 2)) * np.linalg.norm(self.X, axis=1).max(initial=0)
        if a * rho < 1:  # a step of length t in M rises by at least t^2 / (2 + rho t) - a t
            U = min(U, rho * np.roots([1 - a * rho, -2 * a - rise * rho, -2 * rise]).max())
        for _ in range(2):
            soft = U**2 / (2 * (np.exp(-U) + U - 1)) if U >= 0.1 else 1 / (1 - U / 3)
            self.r = np.sqrt(soft * (soft * a**2 + 2 * rise))
            U = min(U, rho * (soft * a + self.r))
        self.centre = anchor - soft * np.linalg.solve(self.M, gradient)

    def index(self, x):
        p, (mean, first, _) = self.chances(self.centre, x), self.terms(self.centre, self.M, x)
        offsets = (np.eye(self.K + 1) - p)[:, 1:]
        u = self.r * np.sqrt(np.einsum("ki,ij,kj->k", offsets, self.spread(self.M, x), offsets))
        w = p * (np.exp(u) - 1 - u) * np.array(list(itertools.product([0, 1], repeat=self.K + 1)))
        return mean + np.max((self.r * first + w @ (self.rho - mean)) / (1 + w.sum(axis=1)))

    def indices(self, arms):
        return np.array([self.index(x) for x in arms])
