"""The three invariants, on generated hard input: never too narrow, exact decisions, and one answer."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcs import Logistic, Multinomial, Poisson, policies, rules
from tests.cases import SCALAR, Case, assert_exact, assert_matches_twin, cases, fitted, sample, twin
from tests.twins import sets

# The generated outcomes need not respect the norm bound.
pytestmark = pytest.mark.filterwarnings("error", "ignore::fastcs.ModelWarning")


def directions(cs, rows):
    """A coefficient, and a new row's logit."""
    shape = cs.family.shape(cs.dim)
    return np.array([np.eye(np.prod(shape))[-1].reshape(shape), np.broadcast_to(rows[0], shape)])


# Logits of millions, where the loss is nearly piecewise linear, and a start far up an exponential.
HARD = [
    Case((Multinomial(3), rules.OFUGLB()), 11, 11, 50.0, 0.5, {"dependent", "scaled", "rare"}, 3237655835),
    Case((Multinomial(3), rules.OFUGLB()), 12, 30, 50.0, 0.05, {"large", "scaled", "offset"}, 188850806),
    Case((Poisson(), rules.OFUGLB()), 22, 29, 50.0, 0.05, {"steep", "scaled", "offset"}, 637781132),
    Case((Poisson(), rules.Mixture()), 30, 21, 50.0, 0.5, {"repeated", "scaled", "offset"}, 1766322037),
    Case((Logistic(), rules.Mixture()), 19, 17, 5.0, 1e-12, {"repeated", "scaled", "offset"}, 280508210),
    Case((Poisson(), rules.Mixture()), 29, 300, None, 0.05, {"sparse", "scaled", "rare"}, 4013564701),
]


@pytest.mark.parametrize("case", HARD, ids=lambda case: str(case.seed))
def test_cases_that_defeat_plain_newton_steps(case):
    test_never_too_narrow.hypothesis.inner_test(case)


@given(cases())
def test_never_too_narrow(case):
    cs, X, y, more = case.build()
    cs.update(X, y)
    assert_matches_twin(cs, X, y, directions(cs, more))


@given(cases(SCALAR), st.integers(0, 40))
def test_exact_decisions(case, played):
    cs, X, y, more = case.build()
    policy, start = policies.Optimistic(cs), max(case.n - played, 0)
    policy.update(X[:start], y[:start])
    for i in range(start, case.n):
        policy.select(more)
        policy.update(X[i], y[i])
    assert_exact(policy, *twin(cs, X, y), more[:4], policy.select(more[:4]))


@given(cases(), st.lists(st.tuples(st.floats(0, 1), st.sampled_from(["ask", "track", "pickle", "test"])), max_size=5))
def test_one_answer(case, pauses):
    cs, X, y, more = case.build()
    direct, probes = copy.deepcopy(cs), directions(cs, more)
    direct.update(X, y)
    for share, action in sorted(pauses):
        part = slice(cs.n, round(share * case.n))
        if action == "track":
            cs.track(X[part], y[part], probes, every=1 + case.n // 10)
            continue
        cs.update(X[part], y[part])
        if action == "ask":
            cs.interval(probes)
        elif action == "test":
            cs.p_value(probes[0], equals=1.0)
        else:
            cs = pickle.loads(pickle.dumps(cs))
    for i in range(cs.n, case.n):
        cs.update(X[i], y[i])
    np.testing.assert_array_equal(cs.estimate, direct.estimate)
    np.testing.assert_array_equal(cs.interval(probes), np.flip(direct.interval(probes[::-1]), axis=1))
    assert cs.level == direct.level


@given(cases(SCALAR), st.integers(1, 60))
def test_one_sequence_of_choices(case, every):
    cs, X, y, more = case.build()
    plain = policies.Optimistic(cs)
    disturbed, start = copy.deepcopy(plain), max(case.n - 120, 0)
    for policy in plain, disturbed:
        policy.update(X[:start], y[:start])
    for i in range(start, case.n):
        if i % (5 * every) == 0:
            disturbed = pickle.loads(pickle.dumps(disturbed))
        if i % every == 0:
            disturbed.cs.p_value(more[0], equals=1.0)
        assert plain.select(more) == disturbed.select(more)
        np.testing.assert_array_equal(plain._agent.scores[:8], disturbed._agent.scores[:8])
        for policy in plain, disturbed:
            policy.update(X[i], y[i])


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Multinomial(3)], ids=str)
def test_one_answer_when_a_longer_row_follows_a_query(family):
    for seed in range(30):
        X, y, _ = sample(family, 600, seed=seed)
        X[580] *= 10
        asked = fitted(family, X[:520], y[:520], norm_bound=3.0)
        asked.interval()
        asked.update(X[520:], y[520:])
        np.testing.assert_array_equal(asked.interval(), fitted(family, X, y, norm_bound=3.0).interval())


@pytest.mark.parametrize("tiny", [1e-5, 1e-6, 1e-7, 1e-8, 1e-9])
@pytest.mark.parametrize("seed", range(8))
def test_never_too_narrow_when_the_set_ends_millions_of_logits_away(tiny, seed):
    """Only the first rows' tiny entries stop the second coefficient. Scaled up, they make an ordinary problem."""
    rng = np.random.default_rng(seed)
    X, y = np.column_stack([np.ones(100), rng.random(100)]), 1.0 * (rng.random(100) < 0.5)
    cs = fitted(Logistic(), np.vstack([X * [1, tiny], [[0, 1]] * 19]), [*y, *[1] * 19])
    with warnings.catch_warnings(action="error" if tiny > 1e-9 else "ignore", category=RuntimeWarning):
        tracked, asked, level = cs.track([0, 1], 1, [1, 0])[0].item(), cs.interval([1, 0])[0], cs.level
    problem = sets.Problem(sets.Logistic(), X, y)
    value, point = problem.reach(np.array([-1.0, 0]), level - problem.floor)
    assert point[1] > 0.01, "the last rows then add nothing to the loss"
    assert max(tracked, asked) <= -value + 1e-9
    assert tiny < 1e-6 or asked == pytest.approx(-value, abs=1e-5)
