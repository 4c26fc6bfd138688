"""Replaying logs: the loop against a twin, the estimate against the simulator, and the interval's coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastcs
from fastcs import Environment, arms, policies, replay
from fastcs.simulation.offline.bounds import lower_bounds
from tests.plugins import Leader, jitted_leader
from tests.saved.make import named
from tests.twins import simulation as twin

pytestmark = pytest.mark.filterwarnings("error")
THETA, ARMS = np.array([2.0, -1.0]), np.array([[0.9, 0.0], [0.0, 0.9], [-0.3, -0.6]])


def logged(seed, rows, chances=None, fresh=True):
    """Three arms a row, the choices, the outcomes, and the chances of the choices."""
    rng = np.random.default_rng(seed)
    offered = rng.uniform(-0.7, 0.7, (rows, 3, 2)) if fresh else np.broadcast_to(ARMS, (rows, 3, 2))
    choices = rng.choice(3, rows, p=chances)
    outcomes = rng.random(rows) < expit(offered[np.arange(rows), choices] @ THETA)
    return offered, choices, outcomes, None if chances is None else np.array(chances)[choices]


def learn(policy, offered, choice, y):
    policy.update(offered[choice], y)


@pytest.mark.parametrize(
    "make",
    [
        *(pytest.param(lambda cls=cls: named(cls), id=cls.__name__) for cls in policies.NAMED),
        pytest.param(lambda: policies.Guarded(dim=2, norm_bound=4, budget=1, proposer=Leader(2)), id="overruled"),
    ],
)
def test_rows_that_are_passed_over_leave_no_trace(make):
    offered, choices, outcomes, _ = logged(0, 90)
    value, again = (replay(policy := make(), offered, choices, outcomes, seed=seed) for seed in (0, 1))
    assert policy.n == 0 and value.matched == value.learned == np.sum(value.choices == choices) > 15
    if policy._streams:
        assert np.array_equal(value.choices, replay(policy, offered, choices, outcomes).choices)
    else:
        expected = twin.replayed(policy, offered, choices, outcomes, [True] * 90, learn)
        assert value.choices.tolist() == again.choices.tolist() == expected


def test_a_model_for_each_action_takes_contexts():
    offered, choices, outcomes, _ = logged(1, 150)
    policy, contexts = policies.PerAction(policies.BayesUCB(dim=2), actions=3), offered[:, 0]
    expected = twin.replayed(
        policy, contexts, choices, outcomes, [True] * 150, lambda policy, x, i, y: policy.update(x, y, action=i)
    )
    for form in contexts, pd.DataFrame(contexts), contexts[:, None].repeat(3, axis=1):
        assert replay(policy, form, choices, outcomes).choices.tolist() == expected


def test_logs_and_plug_ins_in_any_form():
    offered, choices, outcomes, _ = logged(2, 200, fresh=False)
    expected = replay(Leader(2), offered, choices, outcomes)
    assert expected.estimate == pytest.approx(outcomes[expected.choices == choices].mean())
    for form in ARMS, ARMS.tolist(), list(offered), arms.Given(offered), arms.Fixed(ARMS):
        assert repr(replay(jitted_leader(2), form, pd.Series(choices), outcomes.tolist())) == repr(expected)


def test_named_columns_are_matched():
    offered, choices, outcomes, _ = logged(2, 50)
    policy = policies.Greedy(dim=2)
    policy.update(pd.DataFrame(np.eye(2), columns=["a", "b"]), [1, 0])
    swapped = [pd.DataFrame(rows[:, ::-1], columns=["b", "a"]) for rows in offered]
    assert np.array_equal(*(replay(policy, form, choices, outcomes).choices for form in (offered, swapped)))


@pytest.mark.parametrize("chances", [None, [0.2, 0.7, 0.1]])
def test_the_interval_is_its_formula_and_a_longer_log_extends_it(chances):
    offered, choices, outcomes, p = logged(3, 3000, chances)
    policy, options = policies.Thompson(dim=2), dict(bounds=(-1, 3), delta=0.1)
    value = replay(policy, offered, choices, outcomes, propensities=p, **options)
    weights, largest = (value.choices == choices) / (1 / 3 if p is None else p), 3 if p is None else None
    low, high = (twin.lower_bound(r / 4, weights, largest, 0.05) for r in (outcomes + 1, 3 - outcomes))
    np.testing.assert_allclose(value.interval, [4 * low - 1, 3 - 4 * high], rtol=1e-9)
    short = replay(policy, offered[:999], choices[:999], outcomes[:999], propensities=chances and p[:999], **options)
    assert tuple(np.array(value.track())[:, 998]) == short.interval


@pytest.mark.parametrize(("chances", "rows"), [(None, 600), ([0.1, 0.8, 0.1], 2000)], ids=["uniform", "skewed"])
def test_bias_and_coverage_against_the_simulator(chances, rows):
    """Both logs teach the policy about 200 rounds. The skewed one favours the worst arm."""
    policy, means, estimates, misses = policies.BayesUCB(dim=2, norm_bound=5), expit(ARMS @ THETA), [], 0
    online = fastcs.simulate(policy, Environment(fastcs.Logistic(), THETA, arms.Fixed(ARMS)), horizon=200, runs=300)
    truth = means.max() - online.mean[-1] / 200
    for seed in range(300):
        _, choices, outcomes, p = logged(seed, rows, chances, fresh=False)
        value = replay(policy, ARMS, choices, outcomes, propensities=p, seed=seed)
        (low, high), running = value.track(), np.cumsum(means[value.choices]) / np.arange(1, rows + 1)
        misses += np.any((running < low) | (high < running)) or not low[-1] <= truth <= high[-1]
        estimates.append(value.estimate)
    error = np.hypot(np.std(estimates) / 300**0.5, online.standard_error[-1] / 200)
    assert abs(np.mean(estimates) - truth) < 3 * error < 0.01
    assert misses <= 15 and high[-1] - low[-1] < 0.5 and 150 < value.learned < 250


def test_without_thinning_every_match_is_learned_from():
    offered, choices, outcomes, p = logged(4, 150, [0.6, 0.3, 0.1])
    thinned, whole = (
        replay(policies.Greedy(dim=2), offered, choices, outcomes, propensities=p, thin=thin) for thin in (True, False)
    )
    assert thinned.learned < thinned.matched / 2 and whole.learned == whole.matched
    assert whole.choices.tolist() == twin.replayed(policies.Greedy(dim=2), offered, choices, outcomes, p > 0, learn)


@pytest.mark.parametrize(("chance", "largest"), [(0.5, 2), (0.02, 50), (1.0, None), (0.02, None)])
@pytest.mark.parametrize("mean", [0.01, 0.5, 0.99, np.linspace(1, 0, 2000)], ids=["rare", "even", "usual", "drifting"])
def test_the_bound_holds_at_all_times_even_at_a_large_delta(chance, largest, mean):
    rng, looks = np.random.default_rng(0), np.arange(10, 2001, 10)
    running, misses = np.cumsum(np.broadcast_to(mean, 2000))[looks - 1] / looks, 0
    for _ in range(100):
        weights = (rng.random(2000) < chance) / chance
        misses += np.any(lower_bounds(1.0 * (rng.random(2000) < mean), weights, largest, 0.3, looks) > running)
    assert misses <= 30


def test_arms_that_the_log_never_plays_widen_the_interval():
    offered, choices, outcomes, p = logged(5, 2000, [0, 0.5, 0.5], fresh=False)
    value = replay(Leader(2), offered, choices, outcomes, propensities=p)
    assert value.matched == 0 and np.isnan(value.estimate) and value.interval == (0, 1)
    with pytest.warns(fastcs.ModelWarning, match="not uniform"):
        replay(Leader(2), offered, 0 * choices, outcomes)


def test_a_vanishing_propensity_gives_no_false_precision():
    value = replay(Leader(2), ARMS, [0] * 50, [1, 0] * 25, propensities=[5e-324, 1e-200] + [1] * 48)
    assert value.interval == (0, 1) and value.estimate == pytest.approx(1)


def test_rewards_of_other_families():
    offered, choices, outcomes, _ = logged(6, 900)
    for family, ends in (fastcs.Gaussian(), (-np.inf, np.inf)), (fastcs.Poisson(), (0, np.inf)):
        assert replay(policies.Uniform(dim=2, family=family), offered, choices, outcomes).interval == ends
    policy = policies.Uniform(dim=2, family=fastcs.Multinomial(["no", "yes", "maybe"]))
    value = replay(policy, offered, choices, np.where(outcomes, "yes", "no"), rewards=dict(no=2, yes=7, maybe=3))
    plain = replay(policies.Uniform(dim=2), offered, choices, outcomes)
    np.testing.assert_allclose([value.estimate, *value.interval], 2 + 5 * np.array([plain.estimate, *plain.interval]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"propensities": [0.5, 1, p]}, f"is {p} in row 2") for p in (0, -0.1, 1.0000001, np.inf)),
        *(({"propensities": [0.5, p, 1]}, "propensities .* missing in row 1") for p in (None, np.nan, pd.NA)),
        ({"propensities": np.ma.array([1, 1, 1], mask=[0, 1, 0])}, "missing in row 1"),
        ({"propensities": np.full((3, 3), 1 / 3)}, "one entry for each of the 3 choices"),
        *(({"choices": [0, i, 1]}, "choices .* in row 1") for i in (3, -1, 0.5, None)),
        ({"offered": [ARMS, ARMS[:1], ARMS]}, "choices .* is 1 in row 1"),
        ({"choices": []}, "one entry for each row"),
        *(({"outcomes": [0, 1, y]}, "outcomes .* in row 2") for y in (2, None)),
        ({"bounds": (0, 0.5)}, "within the bounds .* in row 1"),
        ({"bounds": (1, 0)}, "in that order"),
        ({"offered": [ARMS] * 2}, "2 rows of the log, but there are 3"),
        ({"offered": np.eye(3)}, "dim=2"),
        ({"offered": 2 * ARMS}, "norm 1.8"),
        ({"offered": arms.Fresh(3)}, "must list the logged arms"),
        ({"choices": pd.Series([0, 1, 2]), "outcomes": pd.Series([0, 1, 1], [2, 1, 0])}, "different orders"),
    ],
)
def test_a_bad_log_is_refused_by_row_and_changes_nothing(change, message):
    policy = policies.OFUGLB(dim=2, norm_bound=3)
    with pytest.raises((ValueError, TypeError), match=message):
        replay(policy, **dict(offered=ARMS, choices=[0, 1, 2], outcomes=[0, 1, 1]) | change)
    assert policy.n == 0
