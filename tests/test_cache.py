"""The compile cache, tried on tiny kernels: what it tells apart, and that any fault in it is only a miss."""

import ctypes
import os
import pty
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from fastcs import _chunks
from fastcs._numba import cache
from fastcs._numba.compiler import Routine
from tests.test_process import PACKAGE, launch

TINY = {
    "tiny_constant": "VALUE = 1\n",
    "tiny": "from fastcs import tiny_constant\n@kernel\ndef value() -> int:\n    return tiny_constant.VALUE\n",
    "tiny_other": "@kernel\ndef value() -> int:\n    return 7\n",
}
IMPORT = "from fastcs import tiny, tiny_constant, tiny_other\n"
EDIT = "open(tiny_constant.__file__, 'a').write('VALUE = 2\\n')\n"
USE = "answer = tiny.value(), tiny_other.value()\n"
BOTH = ["fastcs.tiny", "fastcs.tiny_other"]


@pytest.fixture
def site(tmp_path):
    """A folder with a copy of the package, which has two more kernels and an empty cache."""
    copy = shutil.copytree(PACKAGE, tmp_path / "fastcs", ignore=shutil.ignore_patterns("*.nb[ic]", "fastcs-compiled"))
    for name, code in TINY.items():
        (copy / f"{name}.py").write_text("from fastcs._numba import kernel\n" + code)
    return tmp_path


def test_each_process_runs_the_code_that_it_imported_and_an_edit_recompiles_only_what_imports_it(site):
    assert launch(IMPORT + EDIT + USE, site) == [[1, 7], BOTH]
    assert launch(IMPORT + USE, site) == [[2, 7], ["fastcs.tiny"]]
    assert launch(IMPORT + EDIT.replace("2", "3") + USE, site) == [[2, 7], []]


def test_reloaded_code_is_not_kept_under_the_stamp_of_the_original(site):
    original = (path := site / "fastcs" / "tiny_constant.py").read_text()
    assert launch(IMPORT + EDIT + "import importlib; importlib.reload(tiny_constant)\n" + USE, site)[0] == [2, 7]
    path.write_text(original)
    assert launch(IMPORT + USE, site)[0] == [1, 7]


HASHES = """
import numba, types
from fastcs._saving import objects
from fastcs import jit
from fastcs._numba import handle
{edit}
answer = objects.sources(), handle._handle_type(jit.Handle, handle.Port).name
"""


def test_saved_files_and_handles_are_stamped_with_the_code_that_was_imported(site):
    before, _ = launch(HASHES.format(edit=""), site)
    assert launch(HASHES.format(edit="open(handle.__file__, 'a').write('# edited')"), site)[0] == before
    assert not set(launch(HASHES.format(edit=""), site)[0]) & set(before)


def test_processors_and_settings_have_entries_of_their_own(site):
    ways = [
        {"NUMBA_BOUNDSCHECK": "0"},
        {"NUMBA_BOUNDSCHECK": "1"},
        {"NUMBA_BOUNDSCHECK": "0", "NUMBA_CPU_NAME": "generic"},
    ]
    for way in ways:
        assert launch(IMPORT + USE, site, **way) == [[1, 7], BOTH]
    assert launch(IMPORT + USE, site, **ways[0]) == [[1, 7], []]


# Permissions do not stop root, so a hook refuses every change below the working directory.
READ_ONLY = """
import os, sys

def refuse(event, args, os=os):
    changing = event in ("os.mkdir", "os.utime", "os.rename", "os.remove") or (event == "open" and args[2] & 3)
    if changing and not isinstance(args[0], int) and os.path.abspath(args[0]).startswith(os.getcwd() + "/fastcs"):
        raise PermissionError(args[0])

sys.addaudithook(refuse)
"""


def test_a_read_only_cache_is_used_and_what_it_lacks_goes_in_the_users_own(site):
    home = {"HOME": str(site / "home"), "XDG_CACHE_HOME": str(site / "home")}
    assert launch(IMPORT + "answer = tiny.value()", site, **home) == [1, ["fastcs.tiny"]]
    assert launch(READ_ONLY + IMPORT + USE, site, **home) == [[1, 7], ["fastcs.tiny_other"]]
    assert launch(READ_ONLY + IMPORT + USE, site, **home) == [[1, 7], []]
    assert len(list((site / "home").rglob("*.nbc"))) == 2  # the kernel, and its wrapper


def errors(code, site, terminal):
    """The lines that a new process writes on its standard error."""
    reader, writer = pty.openpty() if terminal else os.pipe()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(site / "cache")}
    with open(reader, "rb", buffering=0) as shown, open(writer, "wb", buffering=0) as stream:
        subprocess.run([sys.executable, "-c", code], cwd=site, env=environment, stderr=stream, check=True)
        stream.write(b"end\n")
        return list(iter(lambda: shown.readline().decode().strip(), "end"))


WORKER = """
import multiprocessing
worker = multiprocessing.get_context("fork").Process(target=tiny.value)
worker.start(), worker.join()
assert worker.exitcode == 0
"""


def test_a_terminal_alone_is_told_of_compiling_and_only_once(site):
    for code, terminal in (USE, False), (WORKER, True):
        assert errors(IMPORT + code, site, terminal) == []
        shutil.rmtree(site / "cache")
    (line,) = errors(IMPORT + USE, site, terminal=True)
    assert "is compiling" in line and errors(IMPORT + USE, site, terminal=True) == []


def one() -> int:
    return 1


def two() -> int:
    return 2


def three() -> int:
    return 3


def adopt(monkeypatch, *functions):
    """Have functions taken for the package's own."""
    for function in functions:
        monkeypatch.setattr(function, "__module__", "fastcs._chunks")
        monkeypatch.setattr(function, "__code__", function.__code__.replace(co_filename=_chunks.__file__))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache in this process, which takes the functions above for the package's own."""
    numba.config.reload_config()  # or the compiler might, and undo the next line
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    adopt(monkeypatch, one, two, three)
    return tmp_path / "fastcs-compiled"


def run(function):
    """A function's value, and whether it came from the cache. It is called with no wrapper, so it has one entry."""
    routine, value = Routine(function), ctypes.c_int64()
    with numba.core.event.install_recorder("numba:compile") as recorder:
        call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(routine.address())
    assert call(ctypes.byref(value), None) == 0
    return value.value, not recorder.buffer


DAMAGE = {
    "empty": lambda data, other: b"",
    "cut short": lambda data, other: data[:-100],
    "one bit": lambda data, other: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    "another's": lambda data, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    assert [run(one), run(two), run(one)] == [(1, False), (2, False), (1, True)]
    entry, other = sorted(folder.iterdir())
    entry.write_bytes(DAMAGE[damage](entry.read_bytes(), other.read_bytes()))
    assert [run(one), run(one)] == [(1, False), (1, True)]


def test_an_entry_that_cannot_be_read_or_replaced_is_a_miss(folder):
    run(one)
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert run(one) == (1, False) and list(folder.iterdir()) == [entry]


@pytest.mark.parametrize("lost", [0, 1], ids=["wrapper", "function"])
def test_a_function_and_its_wrapper_need_not_come_from_one_process(site, lost):
    launch(IMPORT + USE, site)
    for entry in (site / "fastcs").rglob("*.nbc"):
        if entry.stem.endswith("wrapper") != lost:
            entry.unlink()
    assert launch(IMPORT + "answer = tiny_other.value(), tiny.value()", site) == [[7, 1], BOTH * lost]


def test_a_write_that_fails_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        found = run(one)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == (1, False) and not list(folder.iterdir())


def test_entries_are_as_readable_as_any_new_file(folder):
    run(one)
    (entry,), usual = folder.iterdir(), Path(folder.parent, "usual")
    usual.touch()
    assert entry.stat().st_mode == usual.stat().st_mode


def test_a_full_cache_drops_what_was_used_longest_ago(folder, monkeypatch):
    run(one), run(two)
    for age, entry in enumerate(sorted(folder.iterdir())):
        os.utime(entry, (age, age))
    monkeypatch.setattr(cache, "CAPACITY", 2.5 * entry.stat().st_size)
    assert [run(one), run(three)] == [(1, True), (3, False)]
    assert sorted(entry.name.partition("-")[0] for entry in folder.iterdir()) == ["one", "three"]


def test_code_that_only_bears_a_modules_name_is_not_kept(folder):
    exec("def four() -> int:\n    return 4", names := {"__name__": "fastcs._chunks"})
    assert run(names["four"]) == (4, False) and not folder.exists()


def test_a_whole_entry_that_does_not_load_is_a_miss(folder):
    run(one)
    (entry,) = folder.iterdir()
    cache._write(entry.name, b"not a pickle")
    assert [run(one), run(one)] == [(1, False), (1, True)]
