"""Likelihood sets, solved slowly from their definition. Parameters are flat, and losses are full log-likelihoods."""

import functools

import numpy as np
from scipy import linalg, optimize, special

from tests.twins import rules

FAR = 1e9  # in logits: stands in for the ball where there is none, so that every barrier problem has a minimiser


class Logistic:
    """Each family works on logits z of shape (rows, logits). Its loss is `excess` plus `constant`."""

    logits = 1

    def excess(self, z, y):
        z = z[:, 0]
        return np.log1p(np.exp(-abs(z))) + np.where(z > 0, 1 - y, -y) * z

    def constant(self, y):
        return 0.0

    def derivatives(self, z, y):
        """The gradient in z, and for each row a matrix B whose B^T B is the Hessian."""
        up, down, y = special.expit(z), special.expit(-z), y[:, None]
        return (1 - y) * up - y * down, np.sqrt(up * down)[:, None]

    def cone(self, X, y):
        """A matrix C: the loss never rises along v just if C v <= 0."""
        return np.vstack([X[y < 1], -X[y > 0]])


class Poisson:
    logits = 1

    def __init__(self, dispersion=1.0):
        self.dispersion = dispersion

    def excess(self, z, y):
        t = np.minimum(z[:, 0] - np.log(np.where(y > 0, y, 1)), 600)
        return np.where(y > 0, y * (np.expm1(t) - t), np.exp(t)) / self.dispersion

    def constant(self, y):
        k = y[y > 0] / self.dispersion
        direct = special.gammaln(k + 1) - k * np.log(k) + k
        return np.where(k < 1e3, direct, np.log(2 * np.pi * k) / 2 + 1 / (12 * k) - 1 / (360 * k**3)).sum()

    def derivatives(self, z, y):
        return (np.exp(z) - y[:, None]) / self.dispersion, np.sqrt(np.exp(z) / self.dispersion)[:, None]

    def cone(self, X, y):
        return np.vstack([X, -X[y > 0]])


class Gaussian:
    logits = 1

    def __init__(self, sigma=1.0):
        self.sigma = sigma

    def excess(self, z, y):
        return ((z[:, 0] - y) / self.sigma) ** 2 / 2

    def constant(self, y):
        return len(y) * np.log(2 * np.pi * self.sigma**2) / 2

    def derivatives(self, z, y):
        return (z - y[:, None]) / self.sigma**2, np.full((len(y), 1, 1), 1 / self.sigma)

    def cone(self, X, y):
        return np.vstack([X, -X])


class Multinomial:
    def __init__(self, classes):
        self.logits, self.codes = classes - 1, np.eye(classes)[:, 1:]

    def excess(self, z, y):
        z = z @ self.codes.T
        return special.logsumexp(z - np.take_along_axis(z, y.astype(int)[:, None], 1), axis=1) if len(y) else y

    def constant(self, y):
        return 0.0

    def derivatives(self, z, y):
        p = special.softmax(z @ self.codes.T, axis=1)
        centred = np.einsum("nj,kjl->nkl", p, self.codes[:, None] - self.codes)  # each class's code less their mean
        return -centred[np.arange(len(y)), y.astype(int)], np.sqrt(p)[:, :, None] * centred

    def cone(self, X, y):
        gains = self.codes - self.codes[y.astype(int), None]
        return np.einsum("nkl,nd->nkld", gains, X).reshape(-1, self.logits * X.shape[1])


class Weighted:
    """A logistic or Poisson family whose rows have weights and offsets."""

    logits = 1

    def __init__(self, family, weights, offsets):
        self.family, self.weights, self.offsets, self.cone = family, weights, offsets[:, None], family.cone

    def excess(self, z, y):
        return self.weights * self.family.excess(z + self.offsets, y)

    def constant(self, y):
        return self.family.constant(self.weights * y)

    def derivatives(self, z, y):
        slopes, roots = self.family.derivatives(z + self.offsets, y)
        return self.weights[:, None] * slopes, np.sqrt(self.weights)[:, None, None] * roots


def product(A, B):
    """A @ B with extra digits. Whitening cancels large terms, and their rounding would tilt the flat directions."""
    return (A.astype(np.longdouble) @ B).astype(float)


def descend(value, derivatives, noise, point):
    """Damped Newton steps on a convex function. `derivatives` gives the gradient and a square root of the Hessian.

    They go on until the gain is lost in `noise`, the value's rounding error at a point. A small gain is not enough:
    on the tail of e^z each step moves z by one and gains next to nothing, however much lies beyond.
    """
    now = value(point)
    for _ in range(2000):
        (gradient, root), enough = derivatives(point), noise(point)
        R = np.linalg.qr(root, mode="r")
        half = linalg.solve_triangular(R, gradient, trans="T")
        step, gain, size = linalg.solve_triangular(R, half), half @ half, 1.0
        while not (new := value(point - size * step)) <= now - 0.1 * size * gain + enough:
            size /= 2
        point, now = point - size * step, new
        if size * gain <= enough:
            return point
    raise ArithmeticError("the twin did not converge")


class Problem:
    """A family's loss on some rows, plus penalty |theta|^2 / 2, within a ball or none."""

    def __init__(self, family, X, y, ball=None, penalty=0.0):
        self.family, self.X, self.y, self.ball = family, np.asarray(X, float), np.asarray(y, float), ball
        self.penalty, self.size, self.constant = penalty, family.logits * self.X.shape[1], family.constant(self.y)

    def loss(self, theta):
        return self.excess(np.ravel(theta)) + self.constant

    def excess(self, theta):
        with np.errstate(over="ignore"):
            return self.family.excess(self._logits(theta), self.y).sum() + self.penalty * (theta @ theta) / 2

    def derivatives(self, theta):
        """The gradient, and a matrix B whose B^T B is the Hessian."""
        slopes, roots = self.family.derivatives(self._logits(theta), self.y)
        root = (roots[..., None] * self.X[:, None, None]).reshape(-1, self.size)
        if self.penalty:
            root = np.vstack([root, np.sqrt(self.penalty) * np.eye(self.size)])
        return (slopes.T @ self.X).ravel() + self.penalty * theta, root

    def ridge(self, weight, start=None):
        """The minimiser of the loss plus weight |theta|^2 / 2, with no ball."""
        ridged, zero = Problem(self.family, self.X, self.y, None, self.penalty + weight), np.zeros(self.size)
        point = zero if start is None else min(zero, start, key=ridged.excess)
        # The answer is orthogonal to the null space, so a penalty there only stops rounding from pushing it along.
        null = np.linalg.qr(self._whitened[1]).Q.T / (self.ball or 1.0)

        def value(theta):
            return ridged.excess(theta) + np.sum((null @ theta) ** 2) / 2

        def derivatives(theta):
            gradient, root = ridged.derivatives(theta)
            return gradient + null @ theta @ null, np.vstack([root, null])

        return descend(value, derivatives, ridged.noise, point)

    def noise(self, theta):
        """The size of the rounding error in the loss."""
        slopes = self.family.derivatives(self._logits(theta), self.y)[0]
        moved = abs(slopes) * (abs(self.X) @ abs(theta).reshape(self.family.logits, -1).T)
        return 1e-15 * (1 + self.excess(theta) + np.linalg.norm(moved))

    @functools.cached_property
    def estimate(self):
        if self.ball is None:
            basis, _, whitened = self._whitened
            return basis @ whitened.estimate if whitened else np.zeros(self.size)
        least = 1e-14 / self.ball**2
        point = self.ridge(least)
        if np.linalg.norm(point) <= self.ball:
            return point

        path = {}

        def outside(log_weight):
            nonlocal point
            if log_weight not in path:
                path[log_weight] = point = self.ridge(np.exp(log_weight), point)
            return 1 - self.ball / np.linalg.norm(path[log_weight])

        high = np.log(2 * np.linalg.norm(self.derivatives(0 * point)[0]) / self.ball)
        while high > np.log(least) and outside(high - 3) < 0:
            high -= 3
        if high > np.log(least):
            point = path[optimize.brentq(outside, high - 3, high, xtol=1e-12)]
        point = point * min(1, self.ball / np.linalg.norm(point))
        # Where the loss is flat to rounding the path is ragged, and a point further inside may be better.
        other = min((p for p in path.values() if np.linalg.norm(p) <= self.ball), key=self.excess, default=point)
        return other if self.excess(other) < self.excess(point) - self.noise(point) else point

    @functools.cached_property
    def floor(self):
        return self.loss(self.estimate)

    def unbounded(self, x):
        """Whether x.theta grows without limit over every level set."""
        if self.ball is not None:
            return False
        basis, null, whitened = self._whitened
        if np.linalg.norm(x @ null) > 1e-9 * np.linalg.norm(abs(x) @ abs(null)) + 1e-13 * np.linalg.norm(x @ basis):
            return True
        if not whitened or self.penalty or not (gain := product(x, basis)).any():
            return False
        C = self.family.cone(whitened.X, self.y)
        C = C[C.any(axis=1)]
        C /= np.linalg.norm(C, axis=1, keepdims=True)
        for rows in C[:: 1 + len(C) // 300], C:  # a few rows usually settle it
            if -optimize.linprog(-gain / np.linalg.norm(gain), rows, np.zeros(len(rows)), bounds=(-1, 1)).fun <= 1e-7:
                return False
        return True

    def support(self, x, level):
        """max x.theta over the set, and a point that attains it (None if it is infinite)."""
        return self.reach(x, level - self.floor)

    def interval(self, x, level):
        return -self.support(-np.asarray(x), level)[0], self.support(x, level)[0]

    def reach(self, x, radius):
        """`support`, at the level floor + radius."""
        x = np.ravel(x).astype(float)
        if not x.any():
            return 0.0, self.estimate
        if self.ball is None:
            if radius == np.inf or self.unbounded(x):
                return np.inf, None
            basis, _, whitened = self._whitened
            far, ball = whitened.ball, 30 * (whitened.ball / FAR + np.linalg.norm(whitened.estimate))
            while True:  # the least ball that does not bind, since drifting far along a flat direction costs digits
                value, point = whitened._reach(product(x, basis), radius, ball)
                if np.linalg.norm(point) < 0.9 * ball or ball > 1e6 * far:
                    return value, basis @ point
                ball *= 100
        return self._reach(x, radius, self.ball)

    def _reach(self, x, radius, S):
        level, point = self._least + radius, S * x / np.linalg.norm(x)
        if not self.excess(point) <= level:
            point = self._stationary(x, level, S) if len(self.y) > 30 else None
            point = self._barrier(x, level, S) if point is None else point
        return x @ point, point

    def _logits(self, theta):
        return self.X @ theta.reshape(self.family.logits, -1).T

    @functools.cached_property
    def _least(self):
        return self.excess(self.estimate)

    @functools.cached_property
    def _hessian(self):
        root = self.derivatives(self.estimate)[1]
        return root.T @ root

    @functools.cached_property
    def _whitened(self):
        """Bases of the directions that move the logits and that do not, and the problem in the first basis."""
        dim, blocks = self.X.shape[1], np.eye(self.family.logits)
        far = FAR * max(1.0, abs(self.y).max(initial=0), getattr(self.family, "sigma", 0))
        if self.penalty:
            return np.eye(self.size), np.zeros((self.size, 0)), Problem(self.family, self.X, self.y, far, self.penalty)
        lengths = np.linalg.norm(self.X, axis=0)
        lengths[lengths == 0] = 1
        _, sizes, V = np.linalg.svd(np.vstack([self.X / lengths, np.zeros((dim, dim))]), full_matrices=False)
        rank, V = np.count_nonzero(sizes > 1e-13), np.where(abs(V) > 1e-15, V, 0).T / lengths[:, None]
        basis = V[:, :rank] / sizes[:rank] * np.sqrt(len(self.y))
        whitened = Problem(self.family, product(self.X, basis), self.y, far) if rank else None
        return np.kron(blocks, basis), np.kron(blocks, V[:, rank:]), whitened

    def _barrier(self, x, level, S):
        """The end of the central path: a point of the set within 1e-9 of its width of the maximum, or rounding."""
        radius, shrink = level - self._least, 0.5
        while self.excess(point := (1 - shrink) * self.estimate) > level - radius / 2:
            shrink /= 2

        def slacks(theta):
            return level - self.excess(theta), (S - np.linalg.norm(theta)) * (S + np.linalg.norm(theta))

        def value(theta):
            below, inside = slacks(theta)
            return -t * (x @ (theta - start)) - np.log(below) - np.log(inside) if min(below, inside) > 0 else np.inf

        def derivatives(theta):
            (below, inside), (gradient, root) = slacks(theta), self.derivatives(theta)
            rows = [root / np.sqrt(below), gradient / below, np.sqrt(2 / inside) * np.eye(len(x)), 2 * theta / inside]
            return gradient / below + 2 * theta / inside - t * x, np.vstack(rows)

        def blur(theta):
            return self.noise(theta) / below + 1e-15 * (S * S / inside + t * (abs(x) @ abs(theta)))

        t = 1 / (S * np.linalg.norm(x))  # any harder push could jam the point against a curved wall, far from the path
        last = point
        while True:
            below, inside = slacks(start := point)
            if 1e-10 * t * (x @ (point - self.estimate)) > 1 or blur(point) > 0.01:
                return point
            t *= 5
            guess = min(point, point + (point - last) / 5, key=value)  # near its end the path is linear in 1 / t
            last, point = point, descend(value, derivatives, lambda theta: 10 * blur(theta), guess)

    def _stationary(self, x, level, S):
        """Newton's method on the optimality conditions, which saves passes over many rows. None unless they hold."""
        toward = np.linalg.lstsq(self._hessian, x)[0]
        if not x @ toward > 0 or level <= self._least:
            return None
        scale = np.sqrt(2 * (level - self._least) / (x @ toward))
        for active in 1, 2:  # the loss alone, or the ball too
            point, weights = self.estimate + scale * toward, np.array([1 / scale, 0.0])
            for _ in range(12):
                wild = not abs(point).max() < 9 * S or weights[0] <= 0
                if wild or not (gap := self.excess(point) - level) < 1e3 * (level - self._least):
                    break
                (gradient, root), p = self.derivatives(point), len(x)
                normals, gaps = np.array([gradient, point])[:active], [gap, (point @ point - S**2) / 2]
                curvature = weights[0] * root.T @ root + weights[1] * np.eye(p)
                system = np.block([[curvature, normals.T], [normals, np.zeros((active, active))]])
                try:
                    solution = np.linalg.solve(system, np.append(x, np.negative(gaps[:active])))
                except np.linalg.LinAlgError:
                    break
                point, weights[:active], step = point + solution[:p], solution[p:], solution[:p]
                settled = abs(step @ curvature @ step) < 1e-13 * (x @ (point - self.estimate))
                if settled and abs(gap) < 1e-10 * (level - self._least) + 1e-14 * level:
                    if weights.min() >= 0 and np.linalg.norm(point) <= S * (1 + 1e-12):
                        return point
                    break
        return None


def published_ofulog_plus(arms, X, y, S, delta=0.05):
    """One round of OFULog+ as published: SLSQP for the estimate, and again for each arm. Returns the arm's index."""
    problem, zero = Problem(Logistic(), X, y), np.zeros(arms.shape[1])

    def gradient(theta):
        return (special.expit(X @ theta) - y) @ X

    def solve(objective, slope, start, *constraints):
        ball = dict(type="ineq", fun=lambda theta: S**2 - theta @ theta, jac=lambda theta: -2 * theta)
        return optimize.minimize(objective, start, jac=slope, method="SLSQP", constraints=[ball, *constraints])

    fit = solve(problem.excess, gradient, zero)
    level = fit.fun + rules.r2cs_logistic(len(y), len(zero), S, delta)
    inside = dict(type="ineq", fun=lambda theta: level - problem.excess(theta), jac=lambda theta: -gradient(theta))
    return int(np.argmin([solve(lambda theta, x=x: -x @ theta, lambda _, x=x: -x, fit.x, inside).fun for x in arms]))


def run_published_ofulog_plus(arms, theta, S, delta=0.05, seed=0):
    """Play arms of shape (rounds, arms, dim) by the published method. Returns the choices and the outcomes."""
    rounds, uniforms = len(arms), np.random.default_rng(seed).random(len(arms))
    X, y, choices = np.zeros((rounds, len(theta))), np.zeros(rounds), np.zeros(rounds, int)
    for t in range(rounds):
        choices[t] = published_ofulog_plus(arms[t], X[:t], y[:t], S, delta)
        X[t] = arms[t, choices[t]]
        y[t] = uniforms[t] < special.expit(X[t] @ theta)
    return choices, y
