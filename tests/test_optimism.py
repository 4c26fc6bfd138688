"""Recorded runs, replayed from Python and checked against the twin where the choice was hardest."""

import copy

import numpy as np
import pytest

import fastcs
from fastcs import ConfidenceSequence, Environment, Gaussian, Logistic, Poisson, arms, policies, rules
from fastcs.components.agent import Agent
from fastcs.simulation.environment import Seeds
from tests.cases import assert_exact, fitted, outcomes, sample, twin, unit_ball

pytestmark = pytest.mark.filterwarnings("error")
ROUNDS, COUNT, LOGISTIC = 3000, 6, Logistic()


def optimistic(family=LOGISTIC, S=5.0, rule=None, dim=3, **options):
    return policies.Optimistic(ConfidenceSequence(family, dim=dim, norm_bound=S, rule=rule), **options)


def plus(S=5.0, dim=3, **options):
    return policies.OFULogPlus(dim=dim, norm_bound=S, **options)


def offers(kind, dim):
    rng = np.random.default_rng(0)
    fresh = unit_ball(rng, ROUNDS, COUNT, dim)
    if kind == "duplicated":
        return np.concatenate([fresh[:, :3], fresh[:, :2], fresh[:, 2:3] * (1 - 1e-7)], axis=1)
    if kind in ("fixed", "jittered"):
        return 0.98 * fresh[0] + (0.01 if kind == "jittered" else 0) * fresh
    if kind == "nearly tied":
        return 0.999 * fresh[:, :1] + 0.001 * fresh
    if kind == "intercept":
        fresh[..., 0] = 1
        return fresh / np.sqrt(2)
    if kind == "one-hot":
        fresh[..., -1] = rng.random((ROUNDS, COUNT)) < 5e-4
        return fresh / np.sqrt(2)
    if kind == "unscaled":
        return fresh * np.geomspace(1, 1e5, dim)
    return fresh


def effort(policy):
    """How many models of the loss the policy has needed. It needs most for the closest calls."""
    return policy._agent.refits.set.likelihood.evaluations.sum() if hasattr(policy._agent, "refits") else 0


def replay(policy, offered, X, y, batch=1, delay=0):
    """Before each round's outcome: the policy, its choice, and the effort that it took."""
    policy, start = copy.deepcopy(policy), policy.n
    for t, available in enumerate(offered, start):
        before = effort(policy)
        yield policy, policy.select(available), effort(policy) - before
        if (t + 1) % batch == 0 and t + 1 - delay > policy.n:
            policy.update(X[policy.n : t + 1 - delay], y[policy.n : t + 1 - delay])


def check_run(policy, theta, kind="fresh", family=None, **feedback):
    """Check the hardest rounds, and a sample of those that needed no solve. Returns the size of that sample."""
    offered = offers(kind, policy.dim)
    environment = Environment(family or policy.family, theta, arms.Given(offered))
    result = fastcs.simulate(policy, environment, horizon=ROUNDS, runs=1, seed=0, record=True, points=1, **feedback)
    choices, y = result.choices[0], result.outcomes[0]
    X = offered[np.arange(ROUNDS), choices]
    replayed, efforts = np.transpose([rest for _, *rest in replay(policy, offered, X, y, **feedback)])
    np.testing.assert_array_equal(replayed, choices)
    assert not ((offered == X[:, None]).all(axis=2).argmax(axis=1) < choices).any(), "identical arms go to the first"
    checked, screened, rng = set(), set(), np.random.default_rng(0)
    for start, stop in (2, 9), (9, 60), (200, 1000), (2000, ROUNDS):
        checked.add(start + efforts[start:stop].argmax())
        screened.update(start + rng.permutation(np.flatnonzero(efforts[start:stop] == 0))[:2])
    for t, (now, choice, _) in enumerate(replay(policy, offered[: max(checked | screened) + 1], X, y, **feedback)):
        if t in checked | screened:
            assert_exact(now, *twin(now.cs, X[: now.n], y[: now.n]), offered[t], choice)
    return len(screened)


def diagonal(norm, dim=3):
    return np.full(dim, norm / np.sqrt(dim))


POLICIES = {
    "OFULog+": plus,
    "OFUGLB": lambda: policies.OFUGLB(dim=3, norm_bound=5.0),
    "OFUGLB, Poisson": lambda: policies.OFUGLB(dim=3, norm_bound=2.5, family=Poisson()),
    "OFUL": lambda: policies.OFUL(dim=3, norm_bound=5.0),
    "default": optimistic,
    "no bound": lambda: optimistic(S=None),
    "tight bound": lambda: optimistic(S=2.01),
    "EWA": lambda: optimistic(rule=rules.EWA(2.0)),
    "EWA, no bound": lambda: optimistic(S=None, rule=rules.EWA(2.0)),
    "Poisson": lambda: optimistic(Poisson()),
    "Poisson, no bound": lambda: optimistic(Poisson(), None),
    "Gaussian": lambda: optimistic(Gaussian(1.0), 2.1),
    "Gaussian, no bound": lambda: optimistic(Gaussian(1.0), None),
    "VAW": lambda: optimistic(Gaussian(1.0), rule=rules.VAW()),
    "tol": lambda: plus(tol=1e-2),
    "narrowed": lambda: plus(radius_scale=0.01),
    "narrowed EWA": lambda: optimistic(rule=rules.EWA(2.0), radius_scale=0.1),
    "widened": lambda: optimistic(radius_scale=4.0),
    "narrowed Gaussian": lambda: optimistic(Gaussian(1.0), 2.1, radius_scale=0.3),
}


@pytest.mark.parametrize("make", POLICIES.values(), ids=POLICIES)
def test_fresh_arms(make):
    assert check_run(make(), diagonal(2)) >= 4


@pytest.mark.parametrize("S", [None, 2.1])
def test_unknown_sigma(S):
    check_run(optimistic(Gaussian(), S), diagonal(2), family=Gaussian(1.0))


@pytest.mark.parametrize("make", [plus, optimistic])
@pytest.mark.parametrize(
    ("S", "theta", "kind"),
    [
        (20.0, diagonal(1), "fresh"),
        (20.0, diagonal(19), "fresh"),
        (9.0, [-7.5, 1, 1], "intercept"),
        *[(5.0, diagonal(4), kind) for kind in ("fixed", "duplicated", "jittered", "one-hot", "nearly tied")],
    ],
    ids=["loose bound", "nearly separable", "rare outcomes", "fixed", "duplicated", "jittered", "one-hot", "tied"],
)
def test_hard_problems(make, S, theta, kind):
    check_run(make(S=S), theta, kind)


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Gaussian(1.0)], ids=str)
@pytest.mark.parametrize(
    ("S", "kind"), [(None, "one-hot"), (None, "duplicated"), (None, "unscaled"), (2.0, "unscaled")]
)
def test_raw_arms(family, S, kind):
    check_run(optimistic(family, S), 1 / np.geomspace(1, 1e5 if kind == "unscaled" else 1, 3), kind)


@pytest.mark.parametrize("dim", [1, 9, 14])
def test_other_dimensions(dim):
    check_run(optimistic(dim=dim), diagonal(4, dim))


@pytest.mark.parametrize(("kind", "batch", "delay"), [("fresh", 300, 0), ("fixed", 300, 5), ("jittered", 7, 40)])
def test_batched_and_delayed_feedback(kind, batch, delay):
    check_run(plus(), diagonal(4), kind, batch=batch, delay=delay)


@pytest.mark.parametrize("make", [plus, optimistic])
def test_the_closest_call_near_round_one_million(make):
    rounds, window, policy = 10**6, 20000, make(dim=2)
    environment = Environment(Logistic(), diagonal(4, 2), arms.Fresh(20))
    result = fastcs.simulate(policy, environment, horizon=rounds, runs=1, seed=0, record=True, points=1)
    choices, y = result.choices[0], result.outcomes[0]
    X, late, start = np.empty((rounds, 2)), np.empty((window, 20, 2)), rounds - window
    viewer, fill = Agent(2, Logistic().outcomes), environment.arms.source(Seeds.of(0, 0).arms).fill
    for t, choice in enumerate(choices.tolist()):  # `arms_at` would take too long for so many rounds
        fill(viewer, t)
        X[t] = viewer.columns[:, choice]
        if t >= start:
            late[t - start] = viewer.columns[:, :20].T
    np.testing.assert_array_equal(late[-1], environment.arms_at(rounds - 1))
    policy.update(X[:start], y[:start])
    replayed, efforts = np.transpose([rest for _, *rest in replay(policy, late, X, y)])
    assert np.count_nonzero(replayed != choices[start:]) <= 1  # other anchors may settle a tie the other way
    t = start + 1 + efforts[1:].argmax()
    policy.update(X[start:t], y[start:t])
    problem, radius = twin(policy.cs, X[:t], y[:t])
    # No point of the set is further from the estimate than the corner of its bounding box.
    reach = np.hypot(*np.max(np.abs(policy.cs.interval() - problem.estimate), axis=0))
    offered, played = late[t - start], X[t]
    near = (offered - played) @ problem.estimate + reach * np.linalg.norm(offered - played, axis=1) >= 0
    assert near.sum() > 1
    assert_exact(policy, problem, radius, offered[near], near[: choices[t]].sum())


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Gaussian(1.0)], ids=str)
@pytest.mark.parametrize("S", [None, 2.1, 20.0])
def test_the_outer_ellipsoid_is_optimistic_and_closes_in(family, S):
    X, y, _ = sample(family, 20000)
    policy, offered = optimistic(family, S, exact=False), unit_ball(np.random.default_rng(1), 3, 3)
    for n in 0, 3, 30, 300, 330, 20000:
        policy.update(X[policy.n : n], y[policy.n : n])
        choice, (problem, radius) = policy.select(offered), twin(policy.cs, X[:n], y[:n])
        index, exact = policy._agent.scores[:3], np.array([problem.reach(x, radius)[0] for x in offered])
        if np.isfinite(exact).all():
            assert choice == index.argmax() and (index >= exact - 1e-9).all()
    assert (index - exact <= 0.01 + (S == 2.1) * 0.1).all()


def test_rows_given_to_the_sequence_reach_the_policy():
    X, y, _ = sample(Logistic(), 900)
    cs, offered = fitted(Logistic(), X[:400], y[:400], norm_bound=3.0), unit_ball(np.random.default_rng(1), 6, 3)
    policy = policies.Optimistic(cs)
    for n in 400, 410, 900:
        cs.update(X[cs.n : n], y[cs.n : n])
        assert policy.n == n
        assert_exact(policy, *twin(cs, X[:n], y[:n]), offered, policy.select(offered))


def test_the_ball_alone_decides_among_many_arms_before_any_row():
    offered = np.random.default_rng(0).random((5000, 2)) * 0.7
    policy = policies.OFULogPlus(dim=2, norm_bound=3)
    assert policy.select(offered) == np.linalg.norm(offered, axis=1).argmax()
    assert policy._agent.refits.set.likelihood.evaluations.sum() < 10


@pytest.mark.parametrize("make", [plus, optimistic])
@pytest.mark.parametrize("winner", [0, 254, 255, 256, 600, 999])
def test_the_best_of_a_thousand_arms_that_tie(make, winner):
    X, y, theta = sample(Logistic(), 500)
    policy = make()
    policy.update(X, y)
    offered = theta / 2 + unit_ball(np.random.default_rng(1), 1000, 3) / 2
    bounds = policy.cs.track(X[:1], y[:1], offered, tol=1e-9)[1][0]
    offered *= (0.5 + 2e-6 * (np.arange(1000) == winner))[:, None] / bounds[:, None]
    assert policy.select(offered) == winner


def test_nearly_tied_arms_share_their_solves():
    X, y, theta = sample(Logistic(), 500)
    policy, offered = plus(), theta / 3 + 1e-3 * unit_ball(np.random.default_rng(1), 200, 3)
    policy.update(X, y)
    values, before = policy.cs.track(X[:1], y[:1], offered, tol=1e-9)[1][0], effort(policy)
    assert values[policy.select(offered)] >= values.max() - 1e-6
    assert effort(policy) - before < 30


def test_a_feature_that_stays_separated_does_not_make_each_round_read_the_rows():
    rng, policy, theta = np.random.default_rng(0), optimistic(S=None), np.array([-20.0, 1, 1])
    offered = unit_ball(rng, ROUNDS, COUNT, 3)
    offered[..., 0] = (np.arange(ROUNDS) == 10)[:, None]
    X, y = np.empty((ROUNDS, 3)), np.empty(ROUNDS)
    for t in range(ROUNDS):
        X[t] = offered[t, policy.select(offered[t])]
        y[t] = outcomes(rng, Logistic(), X[t, None], theta)[0]
        policy.update(X[t], y[t])
    assert policy.cs.separated and policy._agent.refits.set.likelihood.scanned < 0.3 * ROUNDS**2
    assert_exact(policy, *twin(policy.cs, X, y), offered[0], policy.select(offered[0]))
