"""The policies, arms and data that are timed. Unless stated, S = 5 and theta = 4 (1, ..., 1)/sqrt(d)."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastcs import ConfidenceSequence, Environment, Gaussian, Logistic, Multinomial, Poisson, arms, policies
from fastcs.families import Family
from fastcs.policies import baselines

ARMS, NORM_BOUND = 20, 5.0
FAMILIES = {"logistic": Logistic(), "poisson": Poisson(), "gaussian": Gaussian(1.0), "multinomial": Multinomial(4)}
REWARDS = np.linspace(0, 1, 4)


def _default(family: Family, dim: int, norm_bound: float, **options: Any) -> policies.Policy:
    return policies.Optimistic(ConfidenceSequence(family, dim=dim, norm_bound=norm_bound), **options)


def _over(family: str, make: Callable[..., Any], **options: Any) -> tuple[Family, Callable[..., Any]]:
    return FAMILIES[family], functools.partial(make, family=FAMILIES[family], **options)


BASELINES = {name: getattr(baselines, name) for name in baselines.__all__}
BASELINES["RSGLinCB-theory"] = functools.partial(policies.RSGLinCB, constants="theory")
POLICIES: dict[str, tuple[Family, Callable[..., Any]]] = {
    "Guarded": (Logistic(), policies.Guarded),
    "Guarded-poisson": _over("poisson", policies.Guarded),
    "Guarded-gaussian": _over("gaussian", policies.Guarded),
    "Guarded-multinomial": _over("multinomial", policies.Guarded, rewards=REWARDS),
    "default": _over("logistic", _default),
    "default-poisson": _over("poisson", _default),
    "default-gaussian": _over("gaussian", _default),
    "default-multinomial": _over("multinomial", _default, rewards=REWARDS),
    "default-outer": _over("logistic", _default, exact=False),
    "OFULogPlus": (Logistic(), policies.OFULogPlus),
    "OFULogPlus-loose": (Logistic(), functools.partial(policies.OFULogPlus, tol=1e-2)),
    "OFUGLB": (Logistic(), policies.OFUGLB),
    "OFUGLB-poisson": _over("poisson", policies.OFUGLB),
    "OFUL": (Gaussian(1.0), policies.OFUL),
    "OFULog": (Logistic(), policies.OFULog),
    "OFULogR": (Logistic(), policies.OFULogR),
    "AdaOFUECOLog": (Logistic(), policies.AdaOFUECOLog),
    **{name: (Logistic(), make) for name, make in BASELINES.items()},
    "Thompson": (Logistic(), policies.Thompson),
    "Greedy": (Logistic(), policies.Greedy),
    "Uniform": (Logistic(), policies.Uniform),
    "MNLUCBPlus": _over("multinomial", policies.MNLUCBPlus, rewards=REWARDS),
    "MNLUCB": _over("multinomial", policies.MNLUCB, rewards=REWARDS),
    "MLogB": _over("multinomial", policies.MLogB, rewards=REWARDS),
    "Thompson-multinomial": _over("multinomial", policies.Thompson, rewards=REWARDS),
}


def policy(name: str, dim: int, norm_bound: float | None = NORM_BOUND) -> policies.Policy:
    return POLICIES[name][1](dim=dim, norm_bound=norm_bound)


def truth(family: Family, dim: int, norm: float = NORM_BOUND - 1) -> np.ndarray:
    shape = family.shape(dim)
    theta = np.ones(dim) if len(shape) == 1 else np.random.default_rng(0).standard_normal(shape)
    return norm * theta / np.linalg.norm(theta)


def environment(family: Family, dim: int, offered: Any = None) -> Environment:
    rewards = REWARDS if isinstance(family, Multinomial) else None
    return Environment(family, truth(family, dim), offered or arms.Fresh(ARMS), rewards=rewards)


def outcomes(family: Family, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An outcome for each row of a stack of any shape."""
    z = X @ truth(family, X.shape[-1]).T
    if isinstance(family, Multinomial):
        below = np.exp(z).cumsum(-1)
        return (below > rng.random((*z.shape[:-1], 1)) * (1 + below[..., -1:])).sum(-1).astype(float)
    if isinstance(family, Gaussian):
        return z + rng.standard_normal(z.shape)
    return (rng.poisson(np.exp(z)) if isinstance(family, Poisson) else rng.random(z.shape) < special.expit(z)) * 1.0


def rows(family: Family, count: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = uniform(rng, count, 1, dim)[:, 0]
    return X, outcomes(family, X, rng)


# Each kind of arms is a function of (rng, rounds, count, dim), and gives an array of that shape within the unit ball.


def _norms(A: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...j,...j->...", A, A))[..., None]


def _clipped(A: np.ndarray) -> np.ndarray:
    A /= np.maximum(_norms(A), 1)
    return A


def uniform(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    A = rng.standard_normal((rounds, count, dim))
    A *= rng.random((rounds, count, 1)) ** (1 / dim) / _norms(A)
    return A


def duplicated(rng: np.random.Generator, rounds: int, count: int, dim: int, apart: float = 0.0) -> np.ndarray:
    """Fresh arms, each beside its copy, which lies `apart` from it in a random direction."""
    A = np.repeat(uniform(rng, rounds, count // 2, dim) * (1 - apart), 2, axis=1)
    if apart:
        shift = rng.standard_normal(A[:, 1::2].shape)
        A[:, 1::2] += apart * shift / _norms(shift)
    return A


def jittered(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """Fixed arms, with new normal noise of 0.01 on every entry in each round."""
    centres = uniform(rng, 1, count, dim)
    return _clipped(rng.normal(centres, 0.01, (rounds, count, dim)))


def rare_feature(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """Fresh arms whose first feature is an indicator, set in one arm of 10^4. All are scaled to make room for it."""
    A = np.empty((rounds, count, dim))
    A[..., 0], A[..., 1:] = rng.random((rounds, count)) < 1e-4, uniform(rng, rounds, count, dim - 1)
    A /= np.sqrt(2)
    return A


def with_intercept(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    A = np.ones((rounds, count, dim))
    A[..., 1:] = uniform(rng, rounds, count, dim - 1)
    A /= np.sqrt(2)
    return A


def correlated(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """Normal features, with a correlation of 0.95 between neighbours."""
    covariance = 0.95 ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim))) / (4 * dim)
    return _clipped(rng.standard_normal((rounds, count, dim)) @ np.linalg.cholesky(covariance).T)


def one_hot(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """One feature set in each arm, the jth with a chance in proportion to 1/j, at a size uniform between 1/2 and 1."""
    chances = 1 / np.arange(1, dim + 1)
    hot = rng.choice(dim, (rounds, count, 1), p=chances / chances.sum())
    return (hot == np.arange(dim)) * rng.uniform(0.5, 1, hot.shape)


def heavy_tailed(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """Multivariate t with 2 degrees of freedom, at a typical norm of 0.05, cut off at 1."""
    scales = 0.05 / np.sqrt(dim * rng.exponential(size=(rounds, count, 1)))
    return _clipped(rng.standard_normal((rounds, count, dim)) * scales)


def nearly_tied(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """All of a round's arms within 0.001 of one fresh point."""
    return 0.999 * uniform(rng, rounds, 1, dim) + 0.001 * uniform(rng, rounds, count, dim)


def real_table(rng: np.random.Generator, rounds: int, count: int, dim: int) -> np.ndarray:
    """Rows of the RAND Health Insurance Experiment, standardised. Past its 10 columns come products of 2, then of 3."""
    from sklearn.preprocessing import PolynomialFeatures, scale
    from statsmodels.datasets import randhie

    table = PolynomialFeatures(3, include_bias=False).fit_transform(scale(randhie.load().data.to_numpy()))
    table = scale(table[:, :dim])
    return (table / _norms(table).max())[rng.integers(len(table), size=(rounds, count))]


GIVEN_CLIFFS = {
    "duplicates": duplicated,
    "1e-7-apart": functools.partial(duplicated, apart=1e-7),
    "jitter": jittered,
    "rare-one-hot": rare_feature,
}


def cliff(name: str, rounds: int, dim: int = 5) -> tuple[Environment, float, int]:
    """A logistic environment on which exact optimism is hard, its norm bound, and its number of arms."""
    rng, family = np.random.default_rng(2), Logistic()
    if name == "1000-arms":
        return environment(family, dim, arms.Fresh(1000)), NORM_BOUND, 1000
    if name == "separable":
        return Environment(family, truth(family, dim, 19), arms.Fresh(ARMS)), 20.0, ARMS
    if name == "clicks":  # the best of 20 arms pays about 1% of the time, and a random one 0.5%
        theta = np.sqrt(2) * np.append(-5.4, truth(family, dim - 1, 1.0))
        return Environment(family, theta, arms.Given(with_intercept(rng, rounds, ARMS, dim))), 9.0, ARMS
    return environment(family, dim, arms.Given(GIVEN_CLIFFS[name](rng, rounds, ARMS, dim))), NORM_BOUND, ARMS
