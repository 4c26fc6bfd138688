"""Tables on which the solver's steps settle long before its proof does."""

import numpy as np
import pytest

from fastcs import Logistic
from tests.cases import assert_matches_twin, fitted, outcomes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def customers(seed, dropped):
    """Age, income, a Unix time and two categoricals. The outcome is rare, so that some categories never have it."""
    rng = np.random.default_rng(seed)
    n = rng.integers(100, 501)
    age, income, time = rng.integers(18, 80, n), rng.lognormal(10.8, 0.7, n), 1.7e9 + rng.uniform(0, 3e7, n)
    shares = [1 / np.arange(1, levels + 1) ** 2 for levels in (5, 12)]
    categories = [rng.multinomial(1, share / share.sum(), n)[:, dropped:] for share in shares]
    X = np.column_stack([np.ones(n), age, income, time, *categories])
    return X, outcomes(rng, Logistic(), X[:, :3], [-4.4, 0.02, 1e-5])


@pytest.mark.parametrize("dropped", [0, 1])
def test_rare_categories_beside_a_unix_time_converge_under_a_loose_ball(dropped):
    for seed in range(8):
        assert np.isfinite(fitted(Logistic(), *customers(seed, dropped), norm_bound=1000).interval()).all()


def test_their_bounds_are_right():
    X, y = customers(0, 1)
    assert_matches_twin(fitted(Logistic(), X, y, norm_bound=1000), X, y, np.eye(X.shape[1])[[1, 4]])
