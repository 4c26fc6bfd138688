"""The package's methods are compiled when first called, which is safe wherever that call comes from."""

import collections
import contextlib
import gc
import multiprocessing
import signal
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError

from fastcs._numba import State, interpret, method, methods, timing
from fastcs._numba.lock import Mutex, locked
from fastcs._numba.state import _table
from tests.test_cache import adopt, folder, site  # noqa: F401 (fixtures)
from tests.test_process import launch


@pytest.fixture
def define(folder, monkeypatch):  # noqa: F811
    """Defines a class as another process would, over one cache that starts empty."""
    Mutex().acquire(), Mutex().release()

    def define(own=True):
        class Counter(State):
            __qualname__ = "Counter"  # so that the cache refers to it by name
            count: int
            mutex: Mutex

            def refuse(self):
                raise KeyError("refused")

            @method
            def inner(self, more: int) -> int:
                return self.count + more

            @method
            def outer(self) -> None:
                self.count += 1
                self.count = self.inner(1)

            @method
            def faulty(self) -> None:
                self.absent()

            @method
            def refusing(self) -> None:
                interpret(self, "refuse")

            @method
            def guarded(self, faulty: bool) -> None:
                if faulty:
                    locked(self.mutex, self.faulty)
                locked(self.mutex, self.refusing)

        names = "inner", "outer", "faulty", "refusing", "guarded"
        adopt(monkeypatch, *(getattr(Counter, name).function for name in names if own))
        monkeypatch.setitem(globals(), "Counter", Counter)
        return Counter()

    return define


@contextlib.contextmanager
def on_compiling(action):
    """Call an action with the name of each function, as its compilation starts."""

    class Listener(event.Listener):
        def on_start(self, started):
            action(started.data["dispatcher"].py_func.__name__)

        def on_end(self, ended):
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def test_only_what_is_called_is_compiled_and_only_once(define):
    compiled = []
    with on_compiling(compiled.append):
        counter = define()
        assert compiled == []
        counter.outer(), counter.outer()
        assert counter.inner(5) == 9
        define().outer()
    assert compiled == ["outer", "inner"] and gc.isenabled()


def test_compiling_stops_the_clock_of_the_thread_that_waits(define, monkeypatch):
    counter, compiled = define(), []
    monkeypatch.setattr(timing, "_WAITED", collections.defaultdict(float))
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: len(compiled)))
    with on_compiling(compiled.append), ThreadPoolExecutor(1) as pool:
        pool.submit(timing.clock).result()
        counter.outer()
        assert (timing.clock(), pool.submit(timing.clock).result()) == (0, 2)


def test_a_users_class_shows_its_errors_when_its_first_object_is_made(define):
    with pytest.raises(TypingError, match="absent"):
        define(own=False)


def test_threads_may_make_the_first_call_together(define):
    cls, compiled = type(define()), []
    counters = [cls() for _ in range(4)]
    with on_compiling(compiled.append), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda call: call(), [counter.outer for counter in counters]))
    assert compiled == ["outer", "inner"] and [counter.count for counter in counters] == [2] * 4


def test_a_caller_may_hold_the_gil(define):
    counter = define()
    numba.njit(lambda counter: counter.outer())(counter)
    assert counter.count == 2


def test_a_caller_may_hold_the_compilers_lock(define):
    counter = define()
    with global_compiler_lock:
        counter.outer()
    assert counter.count == 2


def test_ctrl_c_while_compiling_waits_until_the_call_may_be_interrupted(define):
    counter, main = define(), threading.main_thread().ident
    outer, before = counter.outer, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with on_compiling(lambda name: signal.pthread_kill(main, signal.SIGINT)), pytest.raises(KeyboardInterrupt):
            outer()
    finally:
        signal.signal(signal.SIGINT, before)
    assert counter.count == 2


@pytest.mark.parametrize(("faulty", "error"), [(True, TypingError), (False, KeyError)])
def test_an_error_in_compiling_or_before_a_first_call_arrives_whole_and_frees_the_mutex(define, faulty, error):
    class Fresh(Mutex):
        pass

    counter = define()
    counter.mutex = Fresh()
    _table(Fresh)[-1] = 0  # as if `release` had never been called
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(methods._EMPTY, _table(Fresh)[-1:].ctypes.data, Mutex.release)
        with pytest.raises(error, match=r"absent|refused"):
            counter.guarded(faulty)
    assert counter.mutex.depth == 0 and _table(Fresh)[-1] and gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_another_thread_compiles_can_compile(define):
    counter, started = define(), threading.Event()
    child = multiprocessing.get_context("fork").Process(target=lambda: counter.outer(), daemon=True)
    with on_compiling(lambda name: started.set()), ThreadPoolExecutor(1) as pool:
        other = pool.submit(lambda: counter.inner(3))
        assert started.wait(60)
        child.start()
    child.join(60)
    assert (other.result(), child.exitcode) == (3, 0)


LATE = """
from fastcs._numba import State, method
class Late(State):
    @method
    def inner(self) -> int:
        return 1
    @method
    def outer(self, deep: bool) -> int:
        return self.inner() if deep else 0
"""
AT_EXIT = """
import os, sys
from fastcs.late import Late
class Last:
    def __del__(self, call=Late().outer, finalizing=sys.is_finalizing, mark=os.mkdir):
        try:
            call(True)
        finally:
            finalizing() and mark("ended")
answer, sys.last = 0, Last()
"""


def test_a_first_call_while_python_exits_does_not_hang(site):  # noqa: F811
    (site / "fastcs" / "late.py").write_text(LATE)
    launch(AT_EXIT, site)
    assert (site / "ended").exists()
