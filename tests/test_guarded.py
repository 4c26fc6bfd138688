"""The guard: its intervals hold the set's, its account equals a slow one, and hostile proposers do bounded harm."""

import copy
import pickle

import numba
import numpy as np
import pytest
from scipy import special

import fastcs
from fastcs import arms, jit, policies
from fastcs.simulation.run import Plan, Run
from tests.cases import outcomes
from tests.twins.guarded import Ledger

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

THETA, REWARDS = np.array([0.6, -1.2, 1.5]), np.array([1.0, -2.0, 4.0])
FAMILIES = {
    "logistic": fastcs.Logistic(),
    "poisson": fastcs.Poisson(),
    "gaussian": fastcs.Gaussian(0.5),
    "unknown-sigma": fastcs.Gaussian(),
    "multinomial": fastcs.Multinomial(3),
}
each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def environment(family, offered=None):
    family = fastcs.Gaussian(0.5) if family == fastcs.Gaussian() else family
    theta, rewards = (np.outer([0.3, 0.9], THETA), REWARDS) if family.logits > 1 else (THETA, None)
    return fastcs.Environment(family, theta, offered or arms.Fresh(5), rewards=rewards)


def guarded(family, **options):
    return policies.Guarded(dim=3, family=family, rewards=environment(family).rewards, **dict(norm_bound=2.5) | options)


def link(family):
    return {fastcs.Logistic: special.expit, fastcs.Poisson: np.exp}.get(type(family), lambda z: z)


def means(family, theta, X):
    if family.logits == 1:
        return link(family)(X @ theta)
    return special.softmax(np.pad(X @ theta.T, ((0, 0), (1, 0))), axis=1) @ REWARDS


def outcome(env, x, rng):
    return env.family.sampler(env.rewards).draw(np.atleast_1d(env.theta @ x), *rng.random(2))


def intervals(policy, count):
    """Those of the last arms offered, and the function that takes their ends to mean rewards."""
    bounds, family = policy._agent.bounds, policy.family
    mean = link(family) if family.logits == 1 else lambda v: np.clip(REWARDS[0] + np.ptp(REWARDS) * v, -2, 4)
    return bounds.low[:count].copy(), bounds.high[:count].copy(), mean


class Worst:
    """Knows the truth, and proposes the worst arm."""

    def __init__(self, env):
        self.family, self.theta, self.rows = env.family, env.theta, 0

    def select(self, offered):
        if isinstance(offered, arms.ArmSet):
            return -self.theta / np.linalg.norm(self.theta)
        self.last = int(np.argmin(means(self.family, self.theta, offered)))
        return self.last

    def update(self, x, y):
        self.rows += 1


@numba.njit
def sabotage(state, offered, rng):
    """Play well for `state[0]` rounds, which saves up, and then as badly as possible."""
    values = offered[:, 0] * THETA[0] + offered[:, 1] * THETA[1] + offered[:, 2] * THETA[2]
    return np.argmax(values) if state[0] > 0 else np.argmin(values)


@numba.njit
def count_down(state, x, y):
    state[0] -= 1


def saboteur(wait=0):
    return policies.Jitted(sabotage, count_down, np.array([wait]))


DESIGNS = {"plain": np.eye(3), "badly scaled": np.diag([300, 1, 0.01]), "dependent": np.eye(3)[:, [0, 1, 1]]}


@each_family
@pytest.mark.parametrize("norm_bound", [2.5, None])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_intervals_hold_those_of_the_set_at_the_last_refresh(family, norm_bound, design):
    env, rng, finite = environment(family), np.random.default_rng(0), 0
    policy = guarded(family, norm_bound=norm_bound, proposer=Worst(env))
    for rows in 0, 1, 2, 5, 30, 100, 600, 3000:
        X = rng.uniform(-0.57, 0.57, (rows + 9, 3)) @ DESIGNS[design]
        X[-1] = 0
        policy.update(X[:rows], [outcome(env, x, rng) for x in X[:rows] / [DESIGNS[design].max(), 1, 1]])
        policy.select(offered := X[rows:])
        low, high, mean = intervals(policy, 9)
        assert policy._agent.refreshed == policy.n
        finite += np.isfinite(high).all()
        if family.logits == 1:
            least, most = policy.cs.interval(offered)
            slack = 2e-6 * np.nan_to_num(most - least, posinf=0)
            assert (low <= least + slack).all() and (high >= most - slack).all()
            continue
        for x in offered:
            for weights in rng.standard_normal((6, 2)):
                values = means(family, policy.cs.maximize(np.outer(weights, x))[1], offered)
                assert (mean(low) <= values + 1e-9).all() and (values <= mean(high) + 1e-9).all()
    assert finite >= (8 if norm_bound else 3)
    assert np.max(mean(high) - mean(low)) < 0.8 * np.ptp(REWARDS if family.logits > 1 else mean(np.array([-2, 2])))


@pytest.mark.parametrize("dim", [4, 7, 9, 16])
def test_the_squares_are_norms_in_the_inverse_hessian(dim):
    rng = np.random.default_rng(dim)
    X = rng.standard_normal((2011, dim)) * np.geomspace(0.1, 100, dim)
    policy = policies.Guarded(dim=dim, proposer=policies.Uniform(dim=dim))
    policy.update(rows := X[:2000], rng.random(2000) < 0.4)
    policy.select(offered := X[2000:])
    screen, anchor = policy._agent.bounds.refits.screen, np.zeros(16)
    screen.likelihood.coordinates.parameter(anchor[: len(screen.centre)], screen.model.point)
    chances = special.expit(rows @ anchor[:dim])
    expected = np.sum(offered.T * np.linalg.solve((rows.T * chances * (1 - chances)) @ rows, offered.T), axis=0)
    np.testing.assert_allclose(policy._agent.bounds.squares[:11], expected, rtol=1e-9)


@each_family
@pytest.mark.parametrize("norm_bound", [2.5, None])
@pytest.mark.parametrize("batch", [1, 40])
def test_the_account_equals_a_slow_one(family, norm_bound, batch):
    env, rng, waiting = environment(family), np.random.default_rng(1), []
    policy, ledger = guarded(family, norm_bound=norm_bound, proposer=Worst(env), budget=1.01), None
    for t in range(800):
        offered = env.arms_at(t)[: 1 + t % 7]
        choice = policy.select(offered)
        low, high, mean = intervals(policy, len(offered))
        ledger = ledger or Ledger(1.01, mean)
        with np.errstate(over="ignore", invalid="ignore"):
            assert choice == ledger.select(low, high, policy._agent.bounds.squares[: len(low)], policy.proposer.last)
        waiting.append(offered[choice] if t % 5 else offered[0])  # some rows were never selected
        while t % batch == 0 and waiting:
            policy.update(x := waiting.pop(), outcome(env, x, rng))
    np.testing.assert_allclose([policy.regret_bound, policy.overruled], ledger.totals(), rtol=1e-9)
    assert policy.proposer.rows == policy.n and bool(ledger.unbounded) == (norm_bound is None)
    assert policy.overruled > 0 or family.logits > 1


def curves(policy, env, marks, batch=1, delay=0, run=0):
    """The regret and its bound at each mark, in a run that must be covered."""
    played, found = Run.start(Plan(env, marks[-1], 0, batch, delay, 1, False), policy, run), []
    for mark in marks:
        played.loop.advance(mark)
        found.append((played.loop.regret, played.policy.regret_bound))
    assert played.loop.covered
    return np.transpose(found)


ARM_SETS = {"fresh": arms.Fresh(5), "one-hot": arms.Fixed(np.eye(3))}


@each_family
@pytest.mark.parametrize("offered", ARM_SETS.values(), ids=ARM_SETS)
@pytest.mark.parametrize(
    ("options", "feedback"),
    [({}, {}), ({}, dict(batch=100, delay=50)), (dict(norm_bound=None), {})],
    ids=["at once", "late", "no norm bound"],
)
def test_a_hostile_proposer_costs_the_root_of_the_horizon(family, offered, options, feedback):
    """Over 4 times the rounds, a root doubles, and with a logarithm grows a little more. Unguarded, it is 4."""
    policy = guarded(family, proposer=saboteur(), budget=1.5, delta=1e-3, **options)
    marks = [*range(1, 100), 1000, 60_000, 240_000]
    regret, bound = curves(policy, environment(family, offered), marks, **feedback)
    ceiling = regret if "norm_bound" in options and family.outcomes[1] > 2 else bound  # where the bound is infinite
    assert (regret <= bound).all() and ceiling[-1] < 2.5 * ceiling[-2]


def test_savings_buy_a_late_saboteur_no_more_than_the_root():
    env, found = environment(fastcs.Logistic(), ARM_SETS["one-hot"]), []
    for horizon in 200_000, 800_000:
        policy = guarded(env.family, proposer=saboteur(horizon // 2), budget=1.5)
        regret, bound = curves(policy, env, [horizon // 2, horizon])
        assert (regret <= bound).all() and regret[1] > 3 * regret[0]
        found.append(regret[1])
    assert found[1] < 2.5 * found[0]


@pytest.mark.parametrize("name", ["logistic", "poisson", "gaussian"])
@pytest.mark.parametrize("norm_bound", [2.5, None])
def test_a_hostile_proposer_on_the_ball(name, norm_bound):
    env = environment(FAMILIES[name], arms.Ball())
    policy = guarded(env.family, norm_bound=norm_bound, proposer=Worst(env), budget=1.5, delta=1e-3)
    start = 32_000 if (name, norm_bound) == ("poisson", None) else 4000  # once the enormous intervals are long past
    regret, bound = curves(policy, env, [*range(1, 100), start, 4 * start])
    assert (regret <= bound).all() and regret[-1] < 2.5 * regret[-2]


@pytest.mark.parametrize("name", ["logistic", "gaussian"])
def test_no_arm_of_the_sphere_has_a_higher_bound_than_the_peak(name):
    env, rng = environment(FAMILIES[name]), np.random.default_rng(2)
    policy, units = guarded(env.family, norm_bound=20), rng.standard_normal((5000, 3))
    for rows in 2, 50, 2000:
        X = rng.uniform(-0.57, 0.57, (rows, 3)) * [1, 1, 0.2]
        policy.update(X, [outcome(env, x, rng) for x in X])
        policy.select(arms.Sphere())
        policy.select(units / np.linalg.norm(units, axis=1, keepdims=True))
        assert 0.99 * policy._agent.peak < intervals(policy, 5000)[1].max() <= policy._agent.peak


@each_family
def test_the_bound_holds_in_every_covered_run_of_the_default(family):
    """At a delta so large that some runs are not covered."""
    env, covered = environment(family), 0
    for run in range(12):
        played = Run.start(Plan(env, 300, 0, 1 + run % 3, run % 2, 1, False), guarded(family, delta=0.9), run)
        for t in range(1, 301):
            played.loop.advance(t)
            assert played.loop.regret <= played.policy.regret_bound or not played.loop.covered
        covered += played.loop.covered
    assert covered >= 2


def test_a_good_proposer_is_left_alone():
    env, proposer = environment(fastcs.Logistic()), policies.Thompson(dim=3, norm_bound=2.5)
    results = fastcs.compare({"in": guarded(env.family, proposer=proposer), "out": proposer}, env, horizon=2000, runs=2)
    np.testing.assert_array_equal(results["in"].regret, results["out"].regret)
    assert proposer.n == 0


def test_the_bound_stops_growing_once_the_best_arm_is_known():
    policy = guarded(fastcs.Logistic())
    policy.update(np.eye(3).repeat(500, axis=0), np.concatenate([np.arange(500) < k for k in (350, 150, 150)]))
    assert [policy.select(np.eye(3)) for _ in range(5)] == [0] * 5 and policy.regret_bound == 0


@pytest.mark.parametrize(("name", "first"), [("logistic", 1), ("multinomial", 6), ("poisson", np.inf)])
def test_without_a_norm_bound_the_first_round_costs_the_range_of_the_rewards(name, first):
    policy = guarded(FAMILIES[name], norm_bound=None)
    policy.select(np.eye(3))
    assert policy.regret_bound == pytest.approx(first)


def test_a_mean_that_overflows_gives_an_infinite_bound():
    policy = guarded(fastcs.Poisson(), norm_bound=1e4, proposer=saboteur())
    policy.select(np.eye(3))
    assert policy.regret_bound == np.inf and policy._agent.account.balance == 0


def play(
    policy, start, stop, select=lambda policy, X: policy.select(X), update=lambda policy, *row: policy.update(*row)
):
    env, choices = environment(fastcs.Gaussian(0.5)), []
    for t in range(start, stop):
        choices.append(select(policy, offered := env.arms_at(t)))
        update(policy, offered[choices[-1]], outcome(env, offered[choices[-1]], np.random.default_rng(t)))
    return choices


@pytest.mark.parametrize(
    "proposer", [saboteur, lambda: Worst(environment(fastcs.Gaussian(0.5)))], ids=["njit", "Python"]
)
def test_copies_and_handles_go_on_alike_with_a_plug_in(proposer, tmp_path):
    policy = guarded(fastcs.Gaussian(0.5), proposer=proposer(), budget=1.2)
    play(policy, 0, 100)
    twin, handle = copy.deepcopy(policy), jit.handle(pickle.loads(pickle.dumps(policy)))
    assert play(policy, 100, 200) == play(twin, 100, 200) == play(handle, 100, 200, jit.select, jit.update)
    assert policy.regret_bound == twin.regret_bound == handle.owner.regret_bound and policy.overruled > 20
    assert jit.interval(handle, [1, 0, 0]) == policy.cs.interval([1, 0, 0])
    with pytest.raises(TypeError, match="pickle"):
        policy.save(tmp_path / "policy.npz")


def test_another_release_reads_the_account():
    policy = guarded(fastcs.Gaussian(0.5), proposer=policies.Uniform(dim=3, family=fastcs.Gaussian(0.5)), budget=1)
    play(policy, 0, 200)
    rebuild, (*arguments, _) = policy.__reduce_ex__(4)
    other = rebuild(*copy.deepcopy(arguments), "another release")
    assert (other.regret_bound, other.overruled, other.n) == (policy.regret_bound, policy.overruled, 200)
    assert other._agent.account.balance == policy._agent.account.balance and policy.overruled > 0


def test_a_proposer_that_raises_leaves_the_account_and_the_set_alone():
    proposer = Worst(environment(fastcs.Logistic()))
    policy, proposer.rows, proposer.theta = guarded(fastcs.Logistic(), proposer=proposer), None, np.zeros(2)
    with pytest.raises(TypeError):
        policy.update([1, 0, 0], 1)
    with pytest.raises(ValueError):
        policy.select(np.eye(3))
    assert (policy.n, policy.regret_bound) == (0, 0)


def test_weights_and_offsets_reach_the_set_and_the_proposer_or_are_refused():
    inner, plain = (fastcs.ConfidenceSequence(fastcs.Logistic(), dim=3, norm_bound=2.5) for _ in range(2))
    policy = guarded(fastcs.Logistic(), proposer=policies.Optimistic(inner))
    for learner in policy, plain:
        learner.update(np.tile(np.eye(3), (400, 1)), [7, 3, 3] * 400, trials=10, offset=[0.1, 0, -0.1] * 400)
    assert policy.cs.interval([1, 0, 0]) == inner.interval([1, 0, 0]) == plain.interval([1, 0, 0])
    assert policy.select(np.eye(3)) == 0 and policy.regret_bound == 0
    policy = guarded(fastcs.Logistic(), proposer=saboteur())
    with pytest.raises(ValueError, match="weights"):
        policy.update([1, 0, 0], 0.5, weights=2)
    assert policy.n == 0


def test_it_takes_on_the_proposers_limits_and_column_names():
    policy = guarded(fastcs.Logistic(), proposer=policies.OFULogPlus(dim=3, norm_bound=3))
    with pytest.raises(ValueError, match="norm"):
        policy.select(2 * np.eye(3))
    policy.update({"a": [1], "b": [0], "c": [0]}, [1])
    assert policy.proposer.columns == policy.cs.columns == ["a", "b", "c"] and policy.proposer.n == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: dict(budget=0.9), "budget must be at least 1"),
        (lambda: dict(budget=np.nan), "budget"),
        (lambda: dict(proposer=policies.Thompson), "proposer must be an object"),
        (lambda: dict(proposer=policies.PerAction(policies.Greedy(dim=3), actions=2)), "cannot be a PerAction"),
        (lambda: dict(proposer=policies.Uniform(dim=2)), "proposer must have dim=3"),
        (lambda: dict(proposer=policies.Uniform(dim=3)), "cannot take the outcomes"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        guarded(fastcs.Poisson(), **options())


@pytest.mark.parametrize("family", [fastcs.Logistic(), fastcs.Gaussian(1.0)], ids=str)
def test_serving_allows_for_the_guard_and_changes_no_choice(family):
    rng, offered, theta = np.random.default_rng(0), np.eye(3), np.array([-2.0, 0.0, 2.0])
    wild = policies.Thompson(dim=3, norm_bound=3, family=family, radius_scale=1e5)
    policy = policies.Guarded(dim=3, norm_bound=3, family=family, proposer=wild, budget=1)
    unasked, moved = copy.deepcopy(policy), 0
    for t in range(400):
        chances, slate = policy.probabilities(offered, draws=20), policy.top(offered, 3)
        moved += not np.array_equal(chances, wild.probabilities(offered, draws=20))
        np.testing.assert_array_equal(policy.scores(offered), wild.scores(offered))
        choice = 2
        if t % 3:  # so that some queries are followed by a row, and not by a choice
            choice = policy.select(offered)
            assert choice == unasked.select(offered) == slate[0] and chances[choice] > 0
        assert chances.sum() == pytest.approx(1) and sorted(slate) == [0, 1, 2]
        y = outcomes(rng, family, offered, theta)[choice]
        policy.update(offered[choice], y)
        unasked.update(offered[choice], y)
    assert policy.regret_bound == unasked.regret_bound and policy.overruled > 20 and moved > 20
    with pytest.raises(TypeError, match="needs a proposer that has it"):
        policies.Guarded(dim=3, norm_bound=3, proposer=policies.Uniform(dim=3)).scores(offered)
