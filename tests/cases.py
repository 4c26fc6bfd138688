"""Data for the tests of sequences and policies, and the comparison of a sequence with its twin."""

import copy
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import special

from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, rules
from fastcs._numba.lanes import zeros
from tests.twins import sets

FAMILIES = [Logistic(), Poisson(), Gaussian(0.7), Gaussian(), Multinomial(3)]
SCALAR = FAMILIES[:-1]
BUILT_IN = [rules.Mixture(), rules.R2CS(), rules.OFUGLB(), rules.EWA(2.0)]
BUILT_IN += [rules.EWAEllipsoid(2.0), rules.VAW(2.0), rules.OFUL(0.5)]
PAIRS = [(family, rule) for family in FAMILIES for rule in BUILT_IN if rule.applies_to(family)]


def pad(x):
    """A flat copy, as kernels need it."""
    result = zeros(np.size(x))
    result[: np.size(x)] = np.ravel(x)
    return result


def unit_ball(rng, *shape):
    points = rng.normal(size=shape)
    return points / np.linalg.norm(points, axis=-1, keepdims=True) * rng.random((*shape[:-1], 1)) ** (1 / shape[-1])


def parameter(rng, family, dim, norm):
    theta = rng.normal(size=family.shape(dim))
    return norm * theta / np.linalg.norm(theta)


def outcomes(rng, family, X, theta):
    z = X @ np.transpose(theta)
    if isinstance(family, Logistic):
        return 1.0 * (rng.random(len(X)) < special.expit(z))
    if isinstance(family, Poisson):
        return family.phi * rng.poisson(np.exp(z) / family.phi)
    if isinstance(family, Gaussian):
        return rng.normal(z, family.sigma or 1.3)
    return 1.0 * np.argmax(np.pad(z, [(0, 0), (1, 0)]) + rng.gumbel(size=(len(X), family.classes)), axis=1)


def sample(family, n, dim=3, norm=2.0, seed=0):
    """Rows in the unit ball, their outcomes, and the parameter behind them."""
    rng = np.random.default_rng(seed)
    X, theta = unit_ball(rng, n, dim), parameter(rng, family, dim, norm)
    return X, outcomes(rng, family, X, theta), theta


def fitted(family, X, y, **options):
    cs = ConfidenceSequence(family, dim=np.shape(X)[1], **options)
    cs.update(X, y)
    return cs


def twin_family(family):
    if isinstance(family, Gaussian):
        return sets.Gaussian(family.sigma or 1.0)
    if isinstance(family, Poisson):
        return sets.Poisson(family.phi)
    return sets.Logistic() if isinstance(family, Logistic) else sets.Multinomial(family.classes)


def twin(cs, X, y, level=None):
    """The twin's problem for a sequence that has seen these rows, and the radius that the sequence's level gives it."""
    family, rule, level = twin_family(cs.family), cs.rule, cs.level if level is None else level
    if isinstance(rule, rules.OFUL | rules.VAW | rules.EWAEllipsoid):
        penalty = rule.ridge / family.sigma**2 if isinstance(rule, rules.OFUL) else rule.prior_scale**-2
        problem = sets.Problem(family, X, y, None, penalty)
    else:
        if cs.family == Gaussian() and level < np.inf:  # the largest sigma in the set makes the two losses meet there
            family.sigma = np.exp(level / len(y)) / np.sqrt(2 * np.pi * np.e)
        problem = sets.Problem(family, X, y, cs.norm_bound)
    return problem, level - problem.floor


def assert_bound(found, x, problem, radius, tol=1e-6, low=-np.inf, estimate=None):
    """An upper bound on x.theta errs outwards, by at most tol of its distance from the estimate, up to rounding.

    A lower bound, if given, errs inwards.
    """
    x = np.ravel(x)
    value, point = problem.reach(x, radius)
    if value == np.inf:
        assert found == np.inf
        return
    width = abs(value - x @ np.ravel(problem.estimate if estimate is None else estimate))
    blur = (problem.noise(point) + 1e-15 * abs(problem.constant)) / radius
    rounding = width * (1e-9 + 1e3 * blur) + 1e-12 * (abs(x) @ abs(point))
    assert found >= value - rounding, f"too narrow by {(value - found) / width:.3g} of the width"
    assert low <= value + rounding, f"the lower bound is too high by {(low - value) / width:.3g} of the width"
    if tol < np.inf:
        assert found <= value + tol * width + rounding, f"too wide by {(found - value) / width:.3g} of the width"


def assert_matches_twin(cs, X, y, directions):
    problem, radius = twin(cs, X, y)
    assert np.isfinite(cs.estimate).all()
    assert np.linalg.norm(cs.estimate) <= (problem.ball or np.inf) * (1 + 1e-12)
    assert problem.loss(cs.estimate) <= problem.floor + 1e-6 + 1e3 * problem.noise(problem.estimate)
    for x, low, high in zip(directions, *cs.interval(directions), strict=True):
        assert_bound(high, x, problem, radius, estimate=cs.estimate)
        assert_bound(-low, -x, problem, radius, estimate=cs.estimate)


def assert_exact(policy, problem, radius, offered, choice):
    """The choice was the best. And with arms rescaled to tie, whichever is raised by twice the tolerance wins."""
    settings = policy._settings()
    values = np.array([problem.reach(x, radius * settings["radius_scale"])[0] for x in offered])
    if values.max() == np.inf:
        assert values[choice] == np.inf
        return
    tol = settings["tol"] * max(1, abs(values.max()) / 100)
    assert values[choice] >= values.max() - tol
    rivals = np.argsort(-values)[:3]
    rivals = rivals[values[rivals] * values.max() > 0]
    common = min(values[rivals], key=abs, default=0.0)
    for winner in range(len(rivals)):
        wanted = common - (common > 0) * 2 * tol + 2 * tol * (np.arange(len(rivals)) == winner)
        if abs(common) > 4 * tol:
            assert copy.deepcopy(policy).select(offered[rivals] * (wanted / values[rivals])[:, None]) == winner


TRAITS = ["scaled", "offset", "repeated", "rare", "large", "steep", "sparse", "dependent", "growing"]


class Case(NamedTuple):
    pair: tuple
    dim: int
    n: int
    S: float | None
    delta: float
    traits: set
    seed: int

    def build(self):
        """An empty sequence, its rows and outcomes, and eight more rows of the same kind."""
        (family, rule), dim, traits = self.pair, self.dim, self.traits
        rng, n = np.random.default_rng(self.seed), self.n + 8
        X = rng.normal(size=(n, dim))
        if "sparse" in traits:
            X = 1.0 * (rng.random((n, dim)) < 10 ** rng.uniform(-2, 0, dim))
        if "growing" in traits:
            X *= np.linspace(0.1, 1, n)[:, None]
        if "repeated" in traits:
            X = X[rng.integers(min(n, rng.choice([2, 10, 300])), size=n)]
        theta = parameter(rng, family, dim, 20.0 if "steep" in traits and family != Poisson() else 1.0)
        if "rare" in traits or "large" in traits:
            X[:, 0], theta[..., 0] = 1, -4.6 if "rare" in traits else rng.uniform(3, 18)
        y = outcomes(rng, family, X, theta)
        if "offset" in traits:
            X[:, 0] = 1
            X[:, 1:] += 10 ** rng.uniform(0, 4, dim - 1)
        if "dependent" in traits:
            X[:, -1] = X[:, 0] - X[:, dim // 2]
        if "scaled" in traits:
            X *= 10 ** rng.uniform(-6, 6, dim)
        if rule.needs_unit_rows(family):
            X /= max(np.linalg.norm(X, axis=1).max(), 1e-9)
        cs = ConfidenceSequence(family, dim=dim, norm_bound=self.S, delta=self.delta, rule=rule)
        return cs, X[:-8], y[:-8], X[-8:]


@st.composite
def cases(draw, families=FAMILIES):
    """Hard input, for any rule that applies."""
    pairs = [pair for pair in PAIRS if pair[0] in families]
    pair = draw(st.sampled_from(pairs + [pair for pair in pairs if pair[0] in (Logistic(), Poisson())]))
    bounds = [0.01, 0.5, 5.0, 50.0] + [None] * (0 if pair[1].needs_norm_bound else 4)
    return Case(
        pair,
        draw(st.integers(1, 5) | st.integers(1, 30 // pair[0].logits)),
        draw(st.integers(0, 40) | st.sampled_from([100, 300, 700, 1500])),
        draw(st.sampled_from(bounds)),
        draw(st.sampled_from([0.05, 0.5, 1e-12])),
        draw(st.sets(st.sampled_from(TRAITS), max_size=3)),
        draw(st.integers(0, 2**32)),
    )
