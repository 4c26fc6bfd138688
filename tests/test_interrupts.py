"""Ctrl-C, a lack of memory or a fork, at any moment, leaves an object whole and unlocked."""

import contextlib
import copy
import itertools
import os
import signal
import sys
import threading
from concurrent.futures import CancelledError

import numba
import numpy as np
import pytest

import fastcs
from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, arms, jit, kernels, policies
from fastcs._loss.history import History
from fastcs._numba import interrupts
from fastcs.components.agent import Agent
from fastcs.simulation.run import Plan, Run
from tests.cases import fitted, sample, unit_ball
from tests.test_policies_contract import CASES

# Some balls are too small on purpose, so that they move the estimate.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::fastcs.ModelWarning")


@contextlib.contextmanager
def polling(hook, budget=0):
    """Have compiled code call a hook in place of `check`; by default, at every poll."""
    usual = interrupts.BUDGET.value
    interrupts.BUDGET.value, interrupts.HOOK.value = budget, hook
    try:
        yield
    finally:
        interrupts.BUDGET.value, interrupts.HOOK.value = usual, interrupts.check


def fuse(k):
    """A function that raises KeyboardInterrupt after k calls."""
    calls = itertools.count()

    def burn():
        if next(calls) == k:
            raise KeyboardInterrupt

    return burn


def at_poll(k, call, *args):
    """Interrupt a call at its poll number k. Returns whether it got that far."""
    try:
        with polling(fuse(k)):
            call(*args)
    except KeyboardInterrupt:
        return True
    return False


def in_python(k, call, *args):
    """As `at_poll`, for the places where Python handles signals: on entering a function, and after a built-in one."""
    burn = fuse(k)
    try:
        sys.setprofile(lambda frame, event, arg: burn() if event in ("call", "c_return") else None)
        call(*args)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def moments():
    """Each of the first few, and then ever fewer."""
    k = 0
    while True:
        yield k
        k += 1 + k // 12


def assert_free(owner):
    assert owner._lock.depth == owner._lock.owner[0] == 0


def assert_same_state(one, other, rtol=0.0):
    mine, theirs = one._contents().lasting, other._contents().lasting
    assert mine.keys() == theirs.keys()
    for name in mine.keys() - {"columns"}:
        np.testing.assert_allclose(mine[name], theirs[name], rtol=rtol, atol=rtol, err_msg=name)


QUERIES = {
    "interval": lambda cs: cs.interval(),
    "estimate": lambda cs: (cs.estimate, cs.separated),
    "compiled": lambda cs: jit.interval(jit.handle(cs), np.eye(cs._size)),
}
SETS = [(Logistic(), None), (Logistic(), 50.0), (Poisson(), 3.0), (Multinomial(3), None), (Gaussian(1.0), 0.5)]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(("family", "S"), SETS, ids=repr)
def test_an_interrupted_query_changes_no_later_answer(family, S, query):
    """The second batch moves the anchor, and its long rows change the coordinates."""
    X, y, _ = sample(family, 700, norm=1.1)
    X[400:, 0] *= 1 if S else 3

    def make():
        cs = fitted(family, X[:400], y[:400], norm_bound=S)
        cs.interval()
        cs.update(X[400:], y[400:])
        return cs

    ask = QUERIES[query]
    expected = ask(make())
    for k in moments():
        if not at_poll(k, ask, cs := make()):
            break
        assert_free(cs)
        np.testing.assert_equal(ask(cs), expected)
    assert k > 2


def test_separation_is_still_found_after_an_interrupt():
    X = unit_ball(np.random.default_rng(0), 40, 2)
    for k in itertools.count():
        cs = fitted(Logistic(), X, X[:, 0] > 0)
        if not at_poll(k, lambda cs=cs: cs.separated):
            break
        assert cs.separated
    assert k > 10


@pytest.mark.parametrize("interrupt", [at_poll, in_python])
@pytest.mark.parametrize("family", [Logistic(), Gaussian(1.0)], ids=repr)
def test_an_interrupted_track_has_taken_whole_rows(family, interrupt):
    X, y, _ = sample(family, 300, norm=1.1)
    whole = fitted(family, X, y, norm_bound=0.5)
    expected, taken = whole.interval(), set()
    for k in moments():
        cs = ConfidenceSequence(family, dim=3, norm_bound=0.5)
        if not interrupt(k, lambda cs=cs: cs.track(X, y, every=150)):
            break
        assert_free(cs)
        taken.add(cs.n)
        cs.update(X[cs.n :], y[cs.n :])
        assert_same_state(cs, whole)
        np.testing.assert_equal(cs.interval(), expected)
    assert len(taken) > 1


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_a_policy_that_is_often_interrupted_plays_as_one_that_is_not(case):
    """The ball is small, and for the same reason the ridge, so that steps meet their constraints."""
    settings = dict(radius_scale=0.3, norm_bound=2.0) | (dict(ridge=0.05) if case.cls is policies.AdaOFUECOLog else {})
    policy, calm, rng = case.build(**settings), case.build(**settings), np.random.default_rng(0)
    for t, (x, y) in enumerate(zip(*case.rows(60 if case.cls is policies.OFULog else 330), strict=True)):
        offered, k = unit_ball(rng, 5, 3), int(2 ** rng.uniform(0, 6)) - 1
        if not at_poll(k, policy.select, offered):
            calm.select(offered)  # some policies draw random numbers
        assert policy.select(offered) == calm.select(offered)
        calm.update(x, y)
        if at_poll(k, policy.update, x, y) and policy.n == t:
            policy.update(x, y)
        assert policy.n == t + 1
        assert_free(policy)
    assert policy.select(offered) == calm.select(offered)
    if case.cls is policies.Guarded:  # after an interrupted refresh it fits again, and prices by another ellipsoid
        assert policy.regret_bound == pytest.approx(calm.regret_bound, rel=0.05)
        assert policy._agent.account.bounded == calm._agent.account.bounded
        assert_same_state(policy.proposer, calm.proposer, 1e-6)
        policy, calm = policy.cs, calm.cs
    assert_same_state(policy, calm, 1e-6)


def test_an_interrupted_choice_from_the_sphere():
    X, y, _ = sample(Logistic(), 300)
    expected = policies.Optimistic(fitted(Logistic(), X, y)).select(arms.Sphere())
    for k in moments():
        policy = policies.Optimistic(fitted(Logistic(), X, y))
        if not at_poll(k, policy.select, arms.Sphere()):
            break
        np.testing.assert_allclose(policy.select(arms.Sphere()), expected, atol=1e-2)
    assert k > 10


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_a_lack_of_memory_changes_nothing(case, monkeypatch):
    def fail(*args):
        raise MemoryError

    def fail_late(agent, make_room=Agent.make_room):
        make_room(agent)
        raise MemoryError

    policy, calm, rng = case.build(), case.build(), np.random.default_rng(0)
    for x, y in zip(*case.rows(70), strict=True):
        try:
            with monkeypatch.context() as patch:
                patch.setattr(History, "grow", fail)
                policy.update(x, y)
        except MemoryError:
            assert_same_state(policy, calm)
            policy.update(x, y)
        calm.update(x, y)
    offered = unit_ball(rng, 100, 3)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Agent, "make_room", fail_late)
        policy.select(offered)
    assert policy.select(offered) == calm.select(offered)
    assert policy._agent.export().keys() == calm._agent.export().keys()
    assert all(value.shape == calm._agent.export()[name].shape for name, value in policy._agent.export().items())
    assert_same_state(policy, calm)


@pytest.mark.parametrize("interrupt", [at_poll, in_python])
def test_a_workspace_answers_for_the_next_table(interrupt):
    first, second = (sample(Logistic(), 80, seed=seed)[:2] for seed in range(2))
    expected = kernels.mle(kernels.Workspace(Logistic(), dim=3), *second)
    for k in moments():
        work = kernels.Workspace(Logistic(), dim=3)
        kernels.mle(work, *first)
        if not interrupt(k, kernels.mle, work, *second):
            break
        np.testing.assert_equal(kernels.mle(work, *second), expected)
    assert k > 80


def test_the_lock_is_free_wherever_python_is_interrupted():
    cs = fitted(Logistic(), *sample(Logistic(), 50)[:2])
    expected = cs.interval([1.0, 0, 0])
    for k in itertools.count():
        if not in_python(k, cs.interval, [1.0, 0, 0]):
            break
        assert_free(cs)
        assert cs.interval([1.0, 0, 0]) == expected
    assert k > 5


def test_an_array_and_its_address_change_together():
    history = History(2)
    for k in itertools.count():
        finished = not in_python(k, setattr, history, "blocks", np.zeros((k + 2, 4, 64)))
        assert history._words[7:9].tolist() == [history.blocks.ctypes.data, len(history.blocks)]
        if finished:
            break
    assert k > 2


def test_a_thread_stops_within_a_batch():
    environment = fastcs.Environment(Logistic(), [1.0, 2.0], arms.Fresh(5))
    run = Run.start(Plan(environment, 1000, 0, 1000, 0, 1, False), policies.Uniform(dim=2), 0)
    stopped = threading.Event()
    stopped.set()
    with interrupts.until(stopped), polling(interrupts.check, 50_000), pytest.raises(CancelledError):
        run.loop.advance(1000)
    assert 0 < run.policy.n < 1000
    interrupts.check()  # the request ends with its block


@pytest.fixture
def alarm():
    """Sets a handler, and a timer of 50 ms of CPU time for its signal."""

    def start(handler):
        signal.signal(signal.SIGVTALRM, handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

    if sys.platform == "win32":
        pytest.skip("there are no timers")
    usual = signal.getsignal(signal.SIGVTALRM)
    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, usual)


def test_a_signal_stops_a_compiled_loop_and_its_handler_may_save_but_not_query(alarm):
    @numba.njit
    def feed(handle, x, rows):
        for _ in range(rows):
            jit.update(handle, x, 1.0)

    def handler(*args):
        saved.append(copy.deepcopy(cs))
        with pytest.raises(RuntimeError, match="signal handler"):
            cs.interval()
        raise KeyboardInterrupt

    cs, saved = ConfidenceSequence(Gaussian(1.0), dim=2), []
    feed(handle := jit.handle(cs), np.ones(2), 1)
    copy.deepcopy(cs)
    with pytest.raises(KeyboardInterrupt):
        alarm(handler)
        feed(handle, np.ones(2), 10**9)
    assert_free(cs)
    assert 1 < cs.n < 10**9
    assert_same_state(cs, saved[0])


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_refuses_only_what_another_thread_was_using():
    busy, idle = (fitted(Gaussian(1.0), *sample(Gaussian(1.0), 10)[:2]) for _ in range(2))
    expected, held, done = idle.interval(), threading.Event(), threading.Event()

    def hold():
        with busy._lock:
            held.set()
            done.wait()

    (thread := threading.Thread(target=hold)).start()
    held.wait()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            with pytest.raises(RuntimeError, match="forked"):
                busy.update(np.ones(3), 1.0)
            np.testing.assert_equal(idle.interval(), expected)
            os._exit(0)
        finally:
            os._exit(1)
    done.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_equal(busy.interval(), expected)
