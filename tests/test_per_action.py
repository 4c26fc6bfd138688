"""`PerAction`, against a list of separate policies."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numba import njit

import fastcs
from fastcs import arms, jit, policies
from fastcs.policies import PerAction
from fastcs.simulation.environment import Seeds
from tests.test_interrupts import at_poll
from tests.test_laplace import KINDS, build, each_kind, each_name, rounds, twin_of, world
from tests.test_schema import assert_same, reopened

pytestmark = pytest.mark.filterwarnings("error")


def play(policy, kind, count, start=0):
    choices = []
    for offered, outcomes in rounds(kind, policy.dim, count, start):
        choices.append(action := policy.select(offered[: policy.actions]))
        policy.update(offered[action], outcomes[action], action=action)
    return choices


@each_kind
@pytest.mark.parametrize("shared", [True, False])
def test_it_plays_as_a_list_of_twins(kind, shared):
    policy = PerAction(build("BayesUCB", kind, dim=9), actions=4)
    twins, shift = [twin_of("BayesUCB", kind, dim=9) for _ in range(4)], 0.5 * (kind == "multinomial")
    for t, (offered, outcomes) in enumerate(rounds(kind, 9, 70)):
        if t in (20, 21, 40, 41, 42):
            assert policy.add_action() == len(twins)
            twins.append(twin_of("BayesUCB", kind, dim=9))
        rows = np.tile(offered[0], (len(twins), 1)) if shared else offered[: len(twins)]
        context = rows[0] if shared else rows
        expected = [twin.indices(x[None])[0] + shift for twin, x in zip(twins, rows, strict=True)]
        np.testing.assert_allclose(scores := policy.scores(context), expected, rtol=1e-6, atol=1e-6)
        assert policy.top(context, 2)[0] == policy.probabilities(context).argmax() == scores.argmax()
        action = policy.select(context)
        assert action == scores.argmax()
        policy.update(context, outcomes[action], action=action)
        twins[action].update(rows[action], outcomes[action])
    assert policy.n == 70


@each_name
@each_kind
def test_copies_continue_exactly(name, kind, tmp_path):
    policy = PerAction(build(name, kind, dim=3), actions=2)
    policy.reseed(3)
    play(policy, kind, 20), policy.add_action(), play(policy, kind, 20, 20), policy.select(np.ones(3))
    policy.save(tmp_path / "policy.npz")
    copies = [pickle.loads(pickle.dumps(policy)), fastcs.load(tmp_path / "policy.npz"), reopened(policy)]
    found = [(one.add_action(), play(one, kind, 30, 40)) for one in (policy, *copies)]
    assert found == found[:1] * 4
    for other in copies:
        assert_same(other, policy)


def test_the_saved_keys():
    policy = PerAction(policies.Thompson(dim=2), actions=2)
    model = policies.Thompson(dim=2)._contents().lasting.keys() - {"columns"}
    own = "columns n queued chosen answered queue random/outer_key random/inner_key random/counter"
    assert policy._contents().lasting.keys() == {*own.split(), *(f"action/{i}/{key}" for i in (0, 1) for key in model)}


def test_repr_rebuilds_it_and_the_template_is_left_alone():
    template = policies.Thompson(dim=3, seed=4)
    policy = PerAction(template, actions=3)
    again = eval(repr(policy), vars(fastcs) | vars(policies))
    assert play(again, "logistic", 40) == play(policy, "logistic", 40) and template.n == 0


def test_each_action_starts_from_the_rows_of_the_template():
    template = policies.BayesUCB(dim=2, norm_bound=3)
    template.update(np.eye(2), [0, 1])
    policy, expected = PerAction(template, actions=2), template.scores([[1, 2]])[0]
    template.update(np.eye(2), [1, 1])
    policy.add_action()
    assert list(policy.scores([1, 2])) == [expected] * 3


def test_each_action_and_each_seed_has_its_own_draws():
    first, again, other = (PerAction(policies.Thompson(dim=2, seed=seed), actions=4) for seed in (1, 1, 2))
    np.testing.assert_allclose(first.probabilities([1, 1], draws=4000), 0.25, atol=0.03)
    assert list(first.scores([1, 1])) == list(again.scores([1, 1])) != list(other.scores([1, 1]))
    first.reseed(2)
    assert list(first.scores([1, 1])) == list(other.scores([1, 1]))


def test_a_first_batch_spreads_over_the_actions():
    policy = PerAction(policies.BayesUCB(dim=3), actions=5)
    chosen = [policy.select(x) for x in np.random.default_rng(0).normal(5, 1, (1000, 3))]
    assert np.bincount(chosen, minlength=5).min() > 150


def test_every_form_of_update_gives_the_same_state():
    rng = np.random.default_rng(0)
    X, y, actions = rng.normal(size=(100, 2)), rng.integers(2, size=100), rng.integers(3, size=100)
    single, whole, table = (PerAction(policies.BayesUCB(dim=2), actions=3) for _ in range(3))
    for x, outcome, action in zip(X, y, actions, strict=True):
        single.update(x, outcome, action=action)
    whole.update(X, y, action=actions)
    assert_same(whole, single)
    frame = pd.DataFrame(X, columns=["a", "b"])
    table.update(frame[:50], y[:50], action=pd.Series(actions[:50]))
    table.update(frame[50:][["b", "a"]], y[50:], action=list(actions[50:]))
    assert list(table.scores({"b": 2, "a": 1})) == list(whole.scores([1, 2]))
    for policy, action in (whole, 1), (single, [1] * 100):
        policy.update(X, y, action=action)
    assert_same(whole, single)


def test_outcomes_may_be_labels():
    template = policies.BayesUCB(dim=1, family=fastcs.Multinomial(["no", "yes"]), rewards=dict(no=0, yes=5))
    policy = PerAction(template, actions=2)
    for _ in range(30):
        policy.update(np.ones(1), "yes", action=1), policy.update([1], "no", action=0)
    assert policy.scores([1])[0] < 1 < 4 < policy.scores([1])[1]


def test_bad_input_is_refused_and_changes_nothing():
    policy, clean = (PerAction(policies.BayesUCB(dim=2), actions=3) for _ in range(2))
    x, X = np.ones(2), np.ones((4, 2))
    for call, message in [
        *((lambda a=a: policy.update(x, 1, action=a), "action must be") for a in (-1, 3, 0.5, np.nan, 10**30)),
        (lambda: policy.update(X, [1] * 4, action=[0, 1, 5, 0]), "row 2"),
        (lambda: policy.update(X, [1] * 4, action=[0, 1]), "action must have one entry for each of the 4"),
        (lambda: policy.update(X, [1, 1, 1, 2], action=0), "row 3"),
        (lambda: policy.update(x, 2.0, action=0), "outcomes"),
        (lambda: policy.update(X, pd.Series([1] * 4), action=pd.Series([0] * 4, index=[3, 2, 1, 0])), "order"),
        (lambda: policy.select(X), "context must have shape"),
        (lambda: policy.scores(np.ones(3)), "context must have shape"),
        (lambda: policy.select(np.array([1, np.nan])), "NaN"),
        (lambda: PerAction(policies.Greedy(dim=2), actions=0), "actions"),
        (lambda: PerAction(policies.Greedy(dim=500), actions=10**4), "10000 actions would need"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_same(policy, clean)
    for template in policies.Uniform(dim=2), policies.BayesUCB, policy:
        with pytest.raises(TypeError, match="must be BayesUCB, Thompson or Greedy"):
            PerAction(template, actions=2)
    with pytest.raises(TypeError, match="context"):
        policy.select(arms.Ball())


@pytest.mark.parametrize("name", ["BayesUCB", "Thompson"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "poisson"])
@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (7, 12)])
def test_a_python_loop_equals_simulate(name, kind, batch, delay):
    policy, env = PerAction(build(name, kind, dim=3), actions=5), world(kind, 3, arms.Fresh(5))
    result = fastcs.simulate(policy, env, horizon=100, batch=batch, delay=delay, record=True)
    policy._reseed(Seeds.of(0, 0).policy)
    choices, played = result.choices[0], []
    for t, choice in enumerate(choices):
        assert policy.select(env.arms_at(t)) == choice, f"round {t}"
        played.append(env.arms_at(t)[choice])
        if (t + 1) % batch == 0 and (due := t + 1 - delay) > policy.n:
            late = slice(policy.n, due)
            policy.update(played[late], result.outcomes[0, late], action=choices[late])


@pytest.mark.parametrize("count", [1, 4])
def test_a_simulation_needs_an_arm_for_each_action(count):
    policy = PerAction(policies.BayesUCB(dim=3), actions=5)
    with pytest.raises(ValueError, match="each action"):
        fastcs.simulate(policy, world("logistic", 3, arms.Fresh(count)), horizon=5)
    with pytest.raises(ValueError, match="finite"):
        fastcs.simulate(policy, world("logistic", 3, arms.Ball()), horizon=5)


def test_it_learns_raw_columns():
    rng, policy = np.random.default_rng(0), PerAction(policies.BayesUCB(dim=3), actions=3)
    labels = rng.integers(3, size=1000)
    X = (4 * np.eye(3)[labels] + rng.normal(size=(1000, 3))) * [1e-3, 1, 1e5] + [0, 100, 1.7e9]
    earned = []
    for x, label in zip(X, labels, strict=True):
        action = policy.select(x)
        earned.append(action == label)
        policy.update(x, earned[-1], action=action)
    assert np.mean(earned[500:]) > 0.93


def test_row_options_reach_the_actions_model():
    X, successes, trials = np.array([[1.0, 0], [1, 1], [0, 1]]), [3, 0, 40], [10, 0, 50]
    template = policies.BayesUCB(dim=2, norm_bound=3)
    policy = PerAction(template, actions=2)
    policy.update(X, successes, action=[1, 0, 1], trials=trials, offset=0.5)
    expected = [template.scores([[1, 2]])[0]]
    template.update(X, successes, trials=trials, offset=0.5)
    assert list(policy.scores([1, 2])) == [*expected, template.scores([[1, 2]])[0]] and policy.n == 2


@njit
def compiled_play(handle, X, outcomes):
    choices = np.empty(len(X), np.int64)
    for t in range(len(X)):
        choices[t] = action = jit.select(handle, X[t : t + 1])
        jit.update_action(handle, X[t], outcomes[t, action], action)
    return choices


def test_a_compiled_loop_makes_the_choices_of_a_python_loop():
    rng = np.random.default_rng(0)
    X, outcomes = rng.normal(size=(80, 3)), rng.integers(2, size=(80, 20))
    policy, other = (PerAction(policies.Thompson(dim=3), actions=19) for _ in range(2))
    handle = jit.handle(other)
    policy.add_action(), other.add_action()
    for t, action in enumerate(compiled_play(handle, X, outcomes)):
        assert policy.select(X[t]) == action
        policy.update(X[t], outcomes[t, action], action=action)
    for call, error, message in [
        (lambda: jit.update(handle, X[0], 1), TypeError, "update_action"),
        (lambda: jit.update_action(handle, X[:2], [1, 1], [0, 20]), ValueError, "from 0 to 19, but is 20 in row 1"),
        (lambda: jit.update_action(handle, X[:2], [1, 1], 0), ValueError, "one entry for each row"),
        (lambda: jit.update_action(handle, X[:2], [1, 2], [0, 0]), ValueError, "row 1"),
        (lambda: jit.select(handle, X[:2]), ValueError, "each action"),
        (lambda: jit.update_action(jit.handle(policies.Greedy(dim=3)), X[0], 1, 0), TypeError, "PerAction"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_same(other, policy)


@each_kind
def test_it_plays_the_same_however_often_it_is_interrupted(kind):
    policy, calm = (PerAction(build("BayesUCB", kind, dim=3), actions=3) for _ in range(2))
    for t, (offered, outcomes) in enumerate(rounds(kind, 3, 100)):
        at_poll(t % 11, policy.scores, offered[0])
        action = calm.select(offered[0])
        assert policy.select(offered[0]) == action
        calm.update(offered[0], outcomes[action], action=action)
        update = functools.partial(policy.update, offered[0], outcomes[action], action=action)
        if at_poll(t % 7, update) and policy.n == t:
            update()
    assert list(policy.scores(offered[0])) == list(calm.scores(offered[0]))
    assert_same(policy, calm)
