"""Users' own policies and arm sets, in plain Python and under @njit."""

import pickle
import random
import threading

import numpy as np
import pytest
from numba import njit

import fastcs
from fastcs import Environment, arms, policies
from tests.plugins import Leader, Spy, growing_arms, jitted_arms, jitted_leader

THETA = np.array([2.0, -1.0])
ENV = Environment(fastcs.Logistic(), THETA, arms.Fresh(20))


class Scripted:
    def __init__(self, answer):
        self.answer = answer

    def select(self, arms):
        return self.answer(arms)

    def update(self, x, y):
        pass


@pytest.mark.parametrize("arm_set", [arms.Fresh(20), growing_arms, jitted_arms], ids=["fresh", "python", "njit"])
def test_python_and_compiled_policies_play_alike_and_stay_unchanged(arm_set):
    field = {"python": Leader(2), "njit": jitted_leader(2)}
    results = fastcs.compare(field, Environment(fastcs.Logistic(), THETA, arm_set), horizon=300, runs=2, record=True)
    assert np.array_equal(results["python"].choices, results["njit"].choices)
    assert np.array_equal(results["python"].outcomes, results["njit"].outcomes)
    assert results["njit"].choices.max() > 8
    assert not field["python"].sums.any() and not field["njit"].state[0].any()


@pytest.mark.parametrize("function", [growing_arms, jitted_arms], ids=["python", "njit"])
def test_own_arms_depend_on_the_seed_run_and_round(function):
    env, log = Environment(fastcs.Logistic(), THETA, function), []
    fastcs.simulate(Spy(log), env, horizon=40, runs=2, seed=5)
    offered = [entry[1] for entry in log[::2]]
    assert all(np.array_equal(seen, env.arms_at(t % 40, seed=5, run=t // 40)) for t, seen in enumerate(offered))
    assert len(np.unique(np.vstack(offered))) == np.vstack(offered).size


class Dice:
    def __init__(self, rng):
        self.rng = rng

    def select(self, arms):
        return int(self.rng.random() * len(arms))

    def update(self, x, y):
        pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: Leader(2, 1.0),
        lambda: jitted_leader(2, 1.0),
        lambda: Dice(random.Random()),
        lambda: Dice(np.random.RandomState()),
    ],
    ids=["generator", "njit", "random", "legacy"],
)
def test_a_policy_draws_its_own_numbers_in_each_run(make):
    first, second = (fastcs.simulate(make(), ENV, horizon=50, runs=2, record=True, workers=n).choices for n in (1, 2))
    assert np.array_equal(first, second)
    assert (first[0] != first[1]).mean() > 0.8


def test_a_compiled_policy_may_keep_one_array():
    @njit
    def select(seen, arms, rng):
        return seen[0] % (len(arms) + 1)

    @njit
    def update(seen, x, y):
        seen[0] += 1

    policy = policies.Jitted(select, update, np.zeros(1, np.int64))
    assert fastcs.simulate(policy, ENV, horizon=20, record=True).choices[0].tolist() == list(range(20))
    with pytest.raises(ValueError, match="index of one of the arms"):
        fastcs.simulate(policy, ENV, horizon=21)


def test_a_python_policy_may_report_its_set():
    class Shrinking(Leader):
        size = 10.0

        def update(self, x, y):
            self.size -= 1

        def covers(self, theta):
            return np.linalg.norm(theta) <= self.size or self.size == 1

        def radius(self):
            return self.size

    short, long = (fastcs.simulate(Shrinking(2), ENV, horizon=horizon) for horizon in (7, 9))
    assert short.radius[0].tolist() == [9, 8, 7, 6, 5, 4, 3]
    assert short.covered[0] and not long.covered[0]


@pytest.mark.parametrize("arm_set", [arms.Ball(), arms.Sphere()], ids=repr)
def test_a_python_policy_picks_a_vector_from_an_infinite_set(arm_set):
    env = Environment(fastcs.Gaussian(1.0), THETA, arm_set)
    result = fastcs.simulate(Scripted(lambda arms: [0.6, -0.8]), env, horizon=10, record=True)
    assert result.choices.tolist() == [[[0.6, -0.8]] * 10]
    np.testing.assert_allclose(result.regret[0], (5**0.5 - 2) * result.rounds)
    with pytest.raises(ValueError, match="must return a vector"):
        fastcs.simulate(Scripted(lambda arms: [1.0, 1.0]), env, horizon=10)
    with pytest.raises(ValueError, match="needs a finite arm set"):
        fastcs.simulate(jitted_leader(2), env, horizon=10)


@pytest.mark.parametrize("choice", [-1, 20, 1.0, None, 10**30])
def test_a_choice_that_is_no_arm_is_refused(choice):
    with pytest.raises(ValueError, match="index from 0 to 19"):
        fastcs.simulate(Scripted(lambda arms: choice), ENV, horizon=5)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_plug_ins_exception_reaches_the_caller(workers):
    with pytest.raises(ZeroDivisionError):
        fastcs.simulate(Scripted(lambda arms: 1 // 0), ENV, horizon=5, runs=3, workers=workers)


@pytest.mark.parametrize("rows", [np.zeros((0, 2)), np.zeros((2, 3)), np.zeros(2), [[np.nan, 0]], [[1e200, 0]]])
def test_bad_arms_are_refused_in_the_round_they_come(rows):
    env = Environment(fastcs.Logistic(), THETA, lambda round, rng: rows if round == 3 else [[1, 0]])
    with pytest.raises(ValueError, match="arms of round 3"):
        fastcs.simulate(Leader(2), env, horizon=5)


def test_bad_compiled_arms_are_refused():
    env = Environment(fastcs.Logistic(), THETA, njit(lambda round, rng: np.ones((2 + round, 4), np.int32).T))
    with pytest.raises(ValueError, match="round 1 have 3 numbers each"):
        fastcs.simulate(Leader(2), env, horizon=5)


def test_a_subclass_plays_its_own_methods_and_keeps_its_rows():
    class Last(policies.OFULogPlus):
        def select(self, arms):
            return min(self.n, len(arms) - 1)

    policy = Last(dim=2, norm_bound=5)
    policy.update(np.eye(2), [0, 1])
    assert fastcs.simulate(policy, ENV, horizon=3, runs=2, record=True).choices.tolist() == [[2, 3, 4]] * 2


def test_what_is_no_policy_is_refused():
    for wrong in (Leader, None, "OFULog+"):
        with pytest.raises(TypeError, match="select"):
            fastcs.simulate(wrong, ENV, horizon=5)
    with pytest.raises(TypeError, match="its own copy"):
        fastcs.simulate(Scripted(threading.Lock()), ENV, horizon=5)
    with pytest.raises(TypeError, match="select must be an @njit"):
        policies.Jitted(len, len)
    with pytest.raises(TypeError, match="state must be"):
        policies.Jitted(jitted_arms, jitted_arms, np.zeros(2, np.float32))


def test_a_compiled_policy_pickles():
    policy = jitted_leader(2, 0.3)
    results = fastcs.compare({"first": policy, "second": pickle.loads(pickle.dumps(policy))}, ENV, horizon=100)
    assert np.array_equal(results["first"].regret, results["second"].regret)


def test_labelled_classes_reach_a_plug_in_as_labels_and_must_agree():
    family = fastcs.Multinomial([2, 0, 1])
    env = fastcs.Environment(family, [[-30.0], [-30.0]], arms.Fixed([[1.0]]), rewards=[0, 1, 2])

    class FirstClassOnly:
        def select(self, offered):
            return 0

        def update(self, x, y):
            assert y == 2

    assert fastcs.simulate(FirstClassOnly(), env, horizon=5).rounds[-1] == 5
    with pytest.raises(ValueError, match="cannot take the outcomes"):
        fastcs.simulate(policies.Uniform(dim=1, family=fastcs.Multinomial([0, 1, 2])), env, horizon=5)
