"""Arm sets, outcomes, regret and the problem constants, as a policy that reports all it sees finds them."""

import numpy as np
import pytest
from scipy import optimize, stats

import fastcs
from fastcs import Environment, arms
from tests.plugins import Leader, Spy
from tests.twins import simulation as twin

THETA = np.array([1.5, -0.5, 1.0])
CLASSES = np.array([[1.0, -2.0, 0.5], [0.0, 1.0, 2.0], [-1.5, 0.0, 1.0]])
REWARDS = np.array([0.2, 1.0, -0.5, 2.0])
FAMILIES = {
    "logistic": fastcs.Logistic(),
    "poisson": fastcs.Poisson(),
    "gaussian": fastcs.Gaussian(2.0),
    "multinomial": fastcs.Multinomial(4),
}
ROWS = np.random.default_rng(0).uniform(-1, 1, (120, 11, 3))
ARM_SETS = [
    arms.Fresh(11),
    arms.Fixed(ROWS[0]),
    arms.Given(ROWS),
    arms.Given([rows[: 11 - t % 11] for t, rows in enumerate(ROWS)]),
]


def environment(family, arm_set):
    if family == "multinomial":
        return Environment(FAMILIES[family], CLASSES, arm_set, rewards=REWARDS)
    return Environment(FAMILIES[family], THETA, arm_set)


@pytest.mark.parametrize("arm_set", ARM_SETS, ids=["fresh", "fixed", "given", "ragged"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_agrees_with_its_twin(family, arm_set):
    env, log = environment(family, arm_set), []
    result = fastcs.simulate(Spy(log), env, horizon=120, runs=2, seed=3, record=True)
    offers, updates = log[240::2], log[241::2]
    offered = [env.arms_at(t, seed=3, run=1) for t in range(120)]
    for t, ((_, seen), (_, x, y)) in enumerate(zip(offers, updates, strict=True)):
        assert np.array_equal(seen, offered[t])
        assert np.array_equal(x, seen[result.choices[1, t]]) and y == result.outcomes[1, t]
    regret, kappa_star, kappa_X = twin.account(family, env.theta, offered, result.choices[1], REWARDS)
    np.testing.assert_allclose(result.regret[1], regret, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose([result.kappa_star[1], result.kappa_X[1]], [kappa_star, kappa_X], rtol=1e-9)
    assert result.kappa_star[1] <= result.kappa_X[1] <= result.kappa[1]
    if family != "multinomial":
        reach = np.linalg.norm(THETA) * np.linalg.norm(np.vstack(offered), axis=1).max()
        assert result.kappa[1] == pytest.approx(1 / twin.slope(family, -reach))


@pytest.mark.parametrize("classes", [2, 3, 5, 7])
@pytest.mark.parametrize("norm", [0.1, 1.5, 2.0, 2.5, 3.0, 8.0])
def test_multinomial_kappa_matches_a_search_from_many_starts(classes, norm):
    theta = norm * np.eye(classes - 1, 1)
    env = Environment(fastcs.Multinomial(classes), theta, arms.Fixed([[1.0]]), rewards=range(classes))
    starts = np.random.default_rng(0).standard_normal((8, classes - 1))
    searches = [
        optimize.minimize(lambda z: np.log(twin.slope("multinomial", norm * z / np.linalg.norm(z))), start).fun
        for start in starts
    ]
    assert fastcs.simulate(Spy([]), env, horizon=1).kappa[0] == pytest.approx(np.exp(-min(searches)), rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_best_arm_has_no_regret_at_all(family):
    assert not fastcs.simulate(Leader(3), environment(family, arms.Fresh(1)), horizon=500).regret.any()


def test_listed_arms_come_back_as_given():
    fixed, given, ragged = (environment("logistic", arm_set) for arm_set in ARM_SETS[1:])
    assert np.array_equal(fixed.arms_at(10**9), ROWS[0])
    assert np.array_equal(given.arms_at(119), ROWS[119])
    assert np.array_equal(ragged.arms_at(14), ROWS[14, :8])


def test_fresh_arms_are_new_in_each_round_run_and_seed():
    env = environment("logistic", arms.Fresh(9))
    places = [(t, seed, run) for t in (0, 1, 2, 10**6) for seed in (0, 1) for run in (0, 1)]
    entries = np.ravel([env.arms_at(t, seed=seed, run=run) for t, seed, run in places])
    assert len(np.unique(entries)) == entries.size


@pytest.mark.parametrize("family", FAMILIES)
def test_outcomes_follow_the_family(family):
    x = np.array([0.9, 0.1, 0.3])
    y = fastcs.simulate(Leader(3), environment(family, arms.Fixed([x])), horizon=10_000, record=True).outcomes[0]
    z = THETA @ x
    if family == "gaussian":
        assert stats.kstest(y, stats.norm(z, 2.0).cdf).pvalue > 1e-3
    else:
        laws = {"logistic": twin.chances([z]), "multinomial": twin.chances(CLASSES @ x)}
        law = laws.get(family, np.append(stats.poisson.pmf(range(12), np.exp(z)), stats.poisson.sf(11, np.exp(z))))
        assert stats.chisquare(np.bincount(np.minimum(y, 12).astype(int)), law * len(y)).pvalue > 1e-3
    assert stats.pearsonr(y[1:], y[:-1]).pvalue > 1e-3


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (1, 3), (7, 0), (7, 3), (3, 7), (10**9, 0), (1, 10**9)])
def test_feedback_arrives_in_order_when_it_is_due(batch, delay):
    log, env = [], environment("gaussian", arms.Fresh(4))
    result = fastcs.simulate(Spy(log), env, horizon=50, batch=batch, delay=delay, record=True)
    played = seen = 0
    for kind, *rest in log:
        if kind == "select":
            assert seen == twin.delivered(played, batch, delay)
            played += 1
        else:
            assert np.array_equal(rest[0], env.arms_at(seen)[result.choices[0, seen]])
            assert rest[1] == result.outcomes[0, seen]
            seen += 1
    assert (played, seen) == (50, twin.delivered(50, batch, delay))


def test_inputs_are_copied():
    theta, rows = THETA.copy(), ROWS[0].copy()
    env = Environment(fastcs.Logistic(), theta, arms.Fixed(rows))
    theta[:], rows[:], env.theta[:] = 0, 0, 0
    assert np.array_equal(env.theta, THETA) and np.array_equal(env.arms_at(0), ROWS[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: arms.Fresh(0), "count"),
        (lambda: arms.Fixed(np.empty((0, 3))), "arms must have shape"),
        (lambda: arms.Fixed([[1.0, np.nan]]), r"finite.*\[0, 1\]"),
        (lambda: arms.Given(ROWS[0]), "rounds, arms, dim"),
        (lambda: arms.Given([]), "rounds, arms, dim"),
        (lambda: arms.Given([ROWS[0], ROWS[1, :, :2]]), "one dim"),
        (lambda: arms.Given([ROWS[0], ROWS[1, :0]]), r"arms\[1\]"),
        (lambda: environment("logistic", ROWS[0]), r"arms\.Fixed"),
        (lambda: environment("logistic", arms.Ball), "Ball"),
        (lambda: environment("logistic", arms.Fixed(np.eye(2))), "dim=3"),
        (lambda: environment("logistic", arms.Fresh(10**12)), "GB"),
        (lambda: environment("multinomial", arms.Ball()), "finite set"),
        (lambda: environment("logistic", arms.Ball()).arms_at(0), "infinite"),
        (lambda: environment("logistic", ARM_SETS[2]).arms_at(120), "round"),
        (lambda: Environment("logistic", THETA, arms.Fresh(2)), "family"),
        (lambda: Environment(fastcs.Gaussian(), THETA, arms.Fresh(2)), "sigma"),
        (lambda: Environment(fastcs.Logistic(), CLASSES, arms.Fresh(2)), "theta must have shape"),
        (lambda: Environment(fastcs.Logistic(), [], arms.Fresh(2)), "theta must have shape"),
        (lambda: Environment(fastcs.Logistic(), [np.inf], arms.Fresh(2)), "theta must be finite"),
        (lambda: Environment(fastcs.Logistic(), THETA, arms.Fresh(2), rewards=[0, 1]), "rewards"),
        (lambda: Environment(fastcs.Multinomial(4), CLASSES, arms.Fresh(2)), "rewards"),
        (lambda: fastcs.simulate(Spy([]), Environment(fastcs.Poisson(), [900], arms.Fresh(9)), horizon=9), "theta"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
