"""What a new process meets: the import, and a compile cache that is empty, contended, unwritable or out of date."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastcs
from fastcs import _sources

PACKAGE = Path(fastcs.__file__).parent
WATCH = """
import json
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    exec({code!r})
print(json.dumps([answer, sorted({{found.data["dispatcher"].py_func.__module__ for _, found in recorder.buffer}})]))
"""


def launch(code, folder=PACKAGE.parent, **variables):
    """Run code in a new process. Returns its `answer`, and the modules of the functions that it compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-c", WATCH.format(code=code)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


IMPORT = """
import logging, os, pickle, random, signal, sys, threading, warnings
import numba, numpy as np

def state():
    generators = random.getstate(), pickle.dumps(np.random.get_state())
    settings = np.geterr(), np.get_printoptions(), dict(os.environ), sys.getswitchinterval(), list(sys.path)
    handlers = list(warnings.filters), list(logging.root.handlers), signal.getsignal(signal.SIGINT), sys.excepthook
    flags = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    return generators, settings, handlers, flags, threading.active_count()

before, loaded = state(), set(sys.modules)
import fastcs, fastcs.jit, fastcs.kernels
answer = state() == before, sorted(set(sys.modules) - loaded)
"""


def test_the_import_compiles_nothing_changes_nothing_and_stays_light(tmp_path):
    (unchanged, modules), compiled = launch(IMPORT, NUMBA_CACHE_DIR=str(tmp_path))
    assert unchanged and not compiled and not list(tmp_path.iterdir()) and "fastcs.sequence" in modules
    heavy = {"matplotlib", "dask", "distributed", "pandas", "tqdm", "scipy.optimize", "scipy.stats", "scipy.special"}
    assert not heavy & set(modules)
    compiling = {name for name in _sources.MODULES if any("._numba" in other for other in _sources.imports(name))}
    assert compiling - {"fastcs.cli"} <= set(modules)  # one imported later might not be the code that was stamped


def test_the_import_says_that_it_cannot_do_without_the_compiler():
    with pytest.raises(AssertionError, match="ImportError: fastcs cannot run with NUMBA_DISABLE_JIT"):
        launch("import fastcs", NUMBA_DISABLE_JIT="1")


CHANGES = {
    "del core.dispatcher._DispatcherBase.get_call_template": "CPUDispatcher.get_call_template",
    "del core.options.DefaultOptions._nrt, core.cpu._options_mixin._nrt": "CPUTargetOptions._nrt",
    "sys.modules['numba.misc.appdirs'] = None": "numba.misc.appdirs.AppDirs",
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_import_says_what_has_changed_in_numba(change):
    with pytest.raises(AssertionError, match=f"ImportError: fastcs does not work with Numba .*{CHANGES[change]}"):
        launch(f"import sys\nfrom numba import core\n{change}\nimport fastcs")


GAUSSIAN = """
import fastcs
cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
cs.update([[1, 0], [0, 1], [1, 1]], [1, 2, 3])
answer = list(cs.interval([1, 0]))
"""


@pytest.fixture
def expected():
    exec(GAUSSIAN, names := {})
    return names["answer"]


def test_two_processes_fill_one_empty_cache_with_gaussian_code_alone_and_a_third_compiles_nothing(tmp_path, expected):
    with ThreadPoolExecutor() as pool:
        answers, compiled = zip(*pool.map(lambda _: launch(GAUSSIAN, NUMBA_CACHE_DIR=str(tmp_path)), "ab"), strict=True)
    modules = set().union(*compiled)
    assert answers == (expected, expected) and "fastcs._sets.gaussian" in modules
    assert not [name for name in modules if name.endswith(("multinomial", "logistic", "poisson", "likelihood"))]
    assert launch(GAUSSIAN, NUMBA_CACHE_DIR=str(tmp_path)) == [expected, []]


def test_it_runs_where_nothing_can_be_written(tmp_path, expected):
    """Permissions do not stop root, so a file stands wherever a cache directory would have to be made."""
    copy = shutil.copytree(PACKAGE, tmp_path / "fastcs", ignore=shutil.ignore_patterns("__pycache__"))
    for blocker in [tmp_path / "home", *(file.with_name("__pycache__") for file in copy.rglob("__init__.py"))]:
        blocker.touch()
    before, home = set(tmp_path.rglob("*")), str(tmp_path / "home")
    answer, compiled = launch(GAUSSIAN, tmp_path, HOME=home, XDG_CACHE_HOME=home)
    assert answer == expected and "fastcs._sets.gaussian" in compiled and set(tmp_path.rglob("*")) == before


USER = """
import numpy as np
from numba import njit
from fastcs import jit
from fastcs import kernels

@njit(cache=True, nogil=True)
def bounds(handle, X, y):
    jit.update(handle, X, y)
    return jit.interval(handle, X[0])

@njit(cache=True, nogil=True)
def fit(work, X, y):
    R = np.zeros((2, 2))
    for x in X:
        kernels.cholesky_update(R, x)
    return kernels.mle(work, X, y)[0][1], kernels.log_det(R)
"""
CALL = """
import numpy as np, fastcs, user
from fastcs import jit
from fastcs import kernels
X, y, family = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([1.0, 2, 3]), fastcs.Gaussian(1.0)
answer = user.bounds(jit.handle(fastcs.ConfidenceSequence(family, dim=2)), X, y)
answer += user.fit(kernels.Workspace(family, dim=2), X, y)
"""


def test_a_users_cached_function_is_reused_until_the_layouts_change(tmp_path, expected):
    ports = shutil.copytree(PACKAGE, tmp_path / "fastcs") / "_queries" / "table.py"
    (tmp_path / "user.py").write_text(USER)
    answer, compiled = launch(CALL, tmp_path)
    assert answer == pytest.approx([*expected, 2, 1.0986122886681098]) and "user" in compiled
    assert launch(CALL, tmp_path) == [answer, []]
    first = "    @method\n    def parameters("  # a method before it moves every other in the table
    source = ports.read_text()
    assert first in source
    ports.write_text(source.replace(first, "    @method\n    def added(self) -> int:\n        return 0\n\n" + first))
    again, compiled = launch(CALL, tmp_path)
    assert again == answer and "user" in compiled
