"""Handles to sequences and policies, from users' compiled code."""

import copy
import gc
import pickle
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
from numba import njit, prange
from numba.core.errors import TypingError
from numba.experimental import jitclass
from numba.typed import List

import fastcs
from fastcs import ConfidenceSequence, Gaussian, Logistic, Poisson, arms, jit, kernels, policies
from tests.cases import FAMILIES, fitted, sample, unit_ball

update = njit(lambda handle, X, y: jit.update(handle, X, y), nogil=True)
select = njit(lambda handle, A: jit.select(handle, A))
interval = njit(lambda handle, x: jit.interval(handle, x))


@njit
def ask(handle, x, theta):
    return jit.n(handle), jit.estimate(handle), jit.maximize(handle, x), jit.contains(handle, theta)


@njit(nogil=True)
def play(handle, A, outcomes):
    choices = np.empty(len(A), np.int64)
    for t in range(len(A)):
        choices[t] = i = jit.select(handle, A[t])
        jit.update(handle, A[t, i], outcomes[t, i])
    return choices


def default(dim=3):
    return policies.Optimistic(ConfidenceSequence(Logistic(), dim=dim, norm_bound=3))


def bandit(rounds, seed=0):
    rng = np.random.default_rng(seed)
    A = unit_ball(rng, rounds, 6, 3)
    return A, 1.0 * (rng.random((rounds, 6)) < 1 / (1 + np.exp(-A @ [1.0, -1.0, 0.5])))


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize(("rows", "norm_bound"), [(0, None), (2, None), (2, 3), (400, None), (400, 3)])
@pytest.mark.parametrize("compiled", [True, False])
def test_queries_give_the_methods_answers_to_the_last_bit(family, rows, norm_bound, compiled):
    X, y, theta = sample(family, rows)
    cs, handle = (
        fitted(family, X, y, norm_bound=norm_bound),
        jit.handle(fitted(family, X[:0], y[:0], norm_bound=norm_bound)),
    )
    take, bounds, questions = (f if compiled else f.py_func for f in (update, interval, ask))
    take(handle, X[1:1], y[1:1])
    for i in range(min(rows, 1)):
        take(handle, X[i], y[i])
    take(handle, X[1:], y[1:])
    x = np.cos(np.arange(theta.size))
    for point in (theta, 9 * theta):
        value, best = cs.maximize(x)
        expected = rows, cs.estimate.ravel(), (value, best.ravel()), cs.contains(point)
        np.testing.assert_equal(questions(handle, x, point.ravel()), expected)
    assert bounds(handle, x) == cs.interval(x)
    np.testing.assert_equal(bounds(handle, np.eye(theta.size)), [np.ravel(end) for end in cs.interval()])


@pytest.mark.parametrize("cls", [None, *policies.NAMED], ids=lambda cls: getattr(cls, "__name__", "default"))
def test_a_compiled_loop_makes_the_choices_of_a_python_loop(cls):
    rewards = {"rewards": [0.0, 1.0, 0.5]} if cls and cls.__name__.startswith(("MNL", "MLog")) else {}
    policy = cls(dim=3, norm_bound=3, **rewards) if cls else default()
    A, outcomes = bandit(60)
    handle = jit.handle(copy.deepcopy(policy))
    for t, choice in enumerate(play(handle, A, outcomes)):
        assert policy.select(A[t]) == choice
        policy.update(A[t, choice], outcomes[t, choice])
    assert jit.n(handle) == handle.owner.n == 60


def test_a_compiled_loop_replays_simulate_and_can_ask_the_policys_sequence():
    A, policy = bandit(3000)[0], default()
    env = fastcs.Environment(Logistic(), [1.0, -1.0, 0.5], arms.Given(A))
    result, handle = fastcs.simulate(policy, env, horizon=len(A), record=True), jit.handle(policy)
    assert np.array_equal(play(handle, A, np.repeat(result.outcomes.T, 6, axis=1)), result.choices[0])
    assert interval(handle, A[0, 0]) == policy.cs.interval(A[0, 0])


def test_the_ball_and_the_sphere():
    policy = default()
    policy.update(*sample(Logistic(), 300)[:2])
    other = copy.deepcopy(policy)
    found = njit(lambda handle: (jit.select_ball(handle), jit.select_sphere(handle)))(jit.handle(policy))
    np.testing.assert_equal(found, (other.select(arms.Ball()), other.select(arms.Sphere())))


def test_any_layout_and_dtype_gives_the_result_of_a_float64_copy():
    X, y, _ = sample(Logistic(), 50)
    X, frozen = X.astype(np.float32), X.astype(np.float32).astype(float)
    frozen.flags.writeable = False
    expected = fitted(Logistic(), X, y).interval(X[0])
    for rows, outcomes in [
        (np.asfortranarray(X), y > 0),
        (frozen, y),
        (np.repeat(frozen, 2, 1)[:, ::2], y.astype(int)),
    ]:
        handle = jit.handle(ConfidenceSequence(Logistic(), dim=3))
        update(handle, rows, outcomes)
        assert interval(handle, rows[0]) == expected == jit.interval(handle, rows[0].tolist())


GOOD = np.full((4, 3), 0.1)


def spoiled(value):
    return np.where(np.arange(4)[:, None] == 2, value, GOOD)


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (update, (spoiled(np.nan), np.ones(4)), "X has a missing value.* row 2: column 0 is nan"),
        (update, (spoiled(0.9), np.ones(4)), r"X has a row of norm 1.558\d+ \(row 2\).*at most 1:"),
        (update, (GOOD, np.array([0, 1, 1, 7.0])), "y has 7 in row 3.*numbers from 0 to 1"),
        (update, (GOOD, np.ones(3)), "one outcome for each of the 4 rows"),
        (update, (GOOD, np.ones(0)), "one outcome for each of the 4 rows"),
        (update, (np.zeros((4, 2)), np.ones(4)), "rows of dim=3 numbers"),
        (update, (GOOD[0], np.nan), "y has nan in row 0"),
        (update, (np.zeros(40), 1.0), "rows of dim=3 numbers"),
        (select, (spoiled(np.inf),), "arms has a missing value, a NaN or an infinity in row 2"),
        (select, (GOOD[:0],), "at least 1"),
        (select, (np.zeros((4, 9)),), "at least 1, dim"),
        (interval, (np.zeros(40),), "x must be flat, with 3 numbers, not 40"),
        (interval, (spoiled(np.nan),), "x must be finite, but has nan in row 2"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(function, args, message):
    policy = policies.OFULogPlus(dim=3, norm_bound=3)
    handle, before = jit.handle(policy), pickle.dumps(policy.cs)
    for way in (function, function.py_func):
        with pytest.raises(ValueError, match=message):
            way(handle, *args)
    assert pickle.dumps(policy.cs) == before
    assert handle._port.mutex.depth == 0


@pytest.mark.parametrize("value", [np.nan, 0.9, 1e200])
def test_methods_and_handles_refuse_in_the_same_words(value):
    policy = policies.OFULogPlus(dim=3, norm_bound=3)
    for method, function, args in [
        (policy.update, update, (spoiled(value), np.ones(4))),
        (policy.update, update, (GOOD[0], -value)),
        (policy.select, select, (spoiled(value),)),
        (policy.cs.interval, interval, (spoiled(value * np.inf),)),
    ]:
        with pytest.raises(ValueError) as ours:
            method(*args)
        with pytest.raises(ValueError) as theirs:
            function(jit.handle(policy), *args)
        assert str(ours.value) == str(theirs.value) == str(pickle.loads(pickle.dumps(ours.value)))


def test_warnings_point_at_the_callers_line():
    X, y, _ = sample(Gaussian(3.0), 500)
    with pytest.warns(fastcs.ModelWarning) as caught:
        fitted(Gaussian(1.0), X, y).interval(X[0])
        jit.interval(jit.handle(fitted(Gaussian(1.0), X, y)), X[0])
        interval(jit.handle(fitted(Gaussian(1.0), X, y)), X[0])
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_compiled_code_can_catch_a_refusal():
    @njit
    def forgiving(handle, X):
        for x in X:
            try:
                jit.update(handle, x, 1)
            except Exception:
                continue
        return jit.n(handle)

    assert forgiving(jit.handle(default()), spoiled(np.nan)) == 3


def test_the_wrong_kind_of_argument_is_refused():
    cs = ConfidenceSequence(Logistic(), dim=3)
    handle = jit.handle(cs)
    with pytest.raises(TypeError, match="handle of a policy"):
        select(handle, GOOD)
    with pytest.raises(TypeError, match="no confidence sequence"):
        interval(jit.handle(policies.Uniform(dim=3, norm_bound=1)), GOOD[0])
    for way, error in [(update, TypingError), (jit.update, TypeError)]:
        with pytest.raises(error, match=r"must be a jit\.handle"):
            way(kernels.Workspace(Logistic(), dim=3), GOOD[0], 1.0)
        with pytest.raises(error, match="y must be a vector"):
            way(handle, GOOD, 1.0)
    with pytest.raises(TypeError, match=r"must be a jit\.handle"):
        jit.n(cs)
    with pytest.raises(TypeError, match="no names"):
        jit.update(handle, pd.DataFrame(GOOD), np.ones(4))
    with pytest.raises(TypingError, match="as an argument"):
        njit(lambda: jit.n(handle))()
    with pytest.raises(TypeError, match="owner must be"):
        jit.handle(handle)
    with pytest.raises(TypeError, match="object that owns it"):
        pickle.dumps(handle)

    class Mine(policies.Optimistic):
        def select(self, arms):
            return 0

    with pytest.raises(TypeError, match="bypass"):
        jit.handle(Mine(cs))


def test_doubts_are_warned_of_and_a_raised_warning_frees_the_lock():
    policy = default()
    handle = jit.handle(policy)
    policy._agent.unsettled = policy.cs._region.unsettled = 1
    with pytest.warns(RuntimeWarning, match="choice may not be exact"):
        select(handle, GOOD)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="wider than needed"):
        interval(handle, GOOD[0])
    assert handle._port.mutex.depth == 0
    X, y, _ = sample(Gaussian(3.0), 500)
    with pytest.warns(fastcs.ModelWarning, match="residuals suggest"):
        interval(jit.handle(fitted(Gaussian(1.0), X, y)), X[0])
    X, y, _ = sample(Poisson(), 3000, norm=3.0)
    with pytest.warns(fastcs.ModelWarning, match="contradict"):
        interval(jit.handle(fitted(Logistic(), X, y > 1, norm_bound=0.1)), X[0])


def test_compiled_code_that_stores_a_handle_keeps_it_alive_and_then_lets_go():
    @njit
    def keep(handle):
        return List([handle])

    handle = jit.handle(default())
    owner, kept = weakref.ref(handle.owner), keep(handle)
    assert kept[0] is handle
    del handle
    gc.collect()
    njit(lambda kept, A, outcomes: play(kept[0], A, outcomes))(kept, *bandit(500))
    assert owner().n == 500
    del kept
    gc.collect()
    assert owner() is None


def test_a_handle_in_a_jitclass_even_before_it_is_assigned():
    handle = jit.handle(default())

    @jitclass([("handle", numba.typeof(handle))])
    class Holder:
        def __init__(self):
            pass

        def rows(self):
            return jit.n(self.handle)

    holder = Holder()
    assert holder.handle is None
    with pytest.raises(ValueError, match="never assigned"):
        holder.rows()
    holder.handle = handle
    assert holder.rows() == 0


def test_threads_in_python_and_in_compiled_code_take_turns():
    policy, (A, outcomes) = default(), bandit(4000)
    holding_the_gil = njit(play.py_func)
    holding_the_gil(jit.handle(default()), A[:1], outcomes[:1])

    def in_python():
        for t in range(len(A)):
            policy.cs.update(A[t, 0], outcomes[t, 0])
            if t % 200 == 0:
                assert np.isfinite(copy.deepcopy(policy).cs.interval()).all()

    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(in_python) for _ in range(2)]  # under way as the first handle is made
        jobs += [pool.submit(loop, jit.handle(policy), A, outcomes) for loop in (play, play, holding_the_gil)]
        for job in jobs:
            job.result()
    assert policy.n == policy.cs._stream.history.rows()[2].sum() == 5 * len(A)


def test_prange_over_one_handle():
    @njit(parallel=True)
    def feed(handle, X, y):
        for i in prange(len(X)):
            jit.update(handle, X[i], y[i])

    X, y, _ = sample(Logistic(), 20_000)
    handle = jit.handle(ConfidenceSequence(Logistic(), dim=3))
    feed(handle, X, y)
    assert jit.n(handle) == len(X)
    np.testing.assert_allclose(jit.estimate(handle), fitted(Logistic(), X, y).estimate, rtol=1e-8)
