"""What a checkpoint notices about a plug-in."""

import json
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest

import fastcs
from fastcs.simulation.fingerprint import fingerprint
from tests.saved.others import field

START = """
import abc, array, collections, dataclasses, decimal, enum, functools, itertools, logging, random, re, sys, threading
import numba, numpy as np
def long():
    values = np.zeros(6000)
    values[3000] = V
    return values
"""
CLASS = "class A:\n    {}\nf = A()"

# Each defines a plug-in `f` that depends on the number V, which stands in its source or in nothing but its data.
DATA = [
    "long()",
    "long().tolist()",
    "[(x,) for x in long().tolist() * 2][::-1]",
    "str(long().tolist())",
    "np.zeros(2, ['i4', 'u1'][V - 1])",
    "np.ma.array([1, 2, 3], mask=np.arange(3) == V)",
    "np.array([(1, V)], np.dtype('u1, f8', align=True))",
    "np.array(['a', V], object)",
    "{1: V, '1': 0}",
    "{'a.0': V, 'a': [0]}",
    "dict.fromkeys('abc'[V:] + 'abc'[:V])",
    "{'a', 'b', 'c', 'd', frozenset('abc'), frozenset('xyz'), ('e', V)}",
    "collections.deque(long().tolist())",
    "collections.defaultdict(list, a=[V])",
    "collections.namedtuple('Pair', 'a b')(0, V)",
    "array.array('d', long())",
    "bytearray(long().tobytes())",
    "decimal.Decimal(V)",
    "re.compile(300 * 'a' + str(V))",
    "enum.Enum('Kind', {'a': V}).a",
    "np.random.default_rng(V)",
    "np.random.RandomState(V)",
    "random.Random(V)",
    "[np.sin, np.cos][V - 1]",
    "functools.partial(np.add, long())",
    "long().dot",
    "functools.reduce(lambda rest, _: [rest], range(3000), V)",
    "[threading.Lock(), logging.getLogger('a'), sys.__stderr__, np.random.rand, random.random, V]",
    "__import__('pandas').DataFrame({'x': long(), 's': 'a'})",
    "__import__('pandas').DataFrame({'s': long().astype(str)}, dtype='category')",
    "__import__('pandas').DataFrame({'s': long().astype(str)})",
    "__import__('pandas').Series(0, long())",
    "__import__('scipy.sparse').sparse.csr_array(long()[None])",
    "__import__('scipy.stats').stats.norm(V)",
]
OPTIONAL = {
    "polars": ["m.DataFrame({'x': long()})", "m.Series(long().astype(str), dtype=m.Categorical)"],
    "pyarrow": ["m.table({'x': long()})", "m.array(long())"],
}
PLUG_INS = [
    *(f"f = (lambda data: lambda: data)({data})" for data in DATA),
    "data = long()\ndef f(): return [data for _ in 'ab']",
    "def helper(): return V\ndef f(): return helper() or f()",
    "data = [V]\n@functools.cache\ndef helper(): return data\ndef f(): return helper()",
    "data = long()\n@numba.njit\ndef helper(): return data\n@numba.njit\ndef f(): return helper()",
    "@numba.vectorize\ndef helper(x): return x * V\ndef f(): return helper(1)",
    "@np.errstate(all='ignore')\ndef f(): return V",
    "f = np.vectorize(lambda x: V)",
    "def f(data=[V]): pass",
    "def f(): return f.data\nf.data = [V]",
    "config.scale, config.unread = [V], iter(x for x in ())\ndef f(): return config.scale",
    "config.scale = [V]\ndef f(): return getattr(config, 'scale')",
    "config.scale = [V]\ndef f():\n    from config import scale",
    "config.scale = [V]\ndef f():\n    import config, scipy, absent",
    CLASS.format("__slots__ = 'a', 'b'") + "\nf.a = long()",
    CLASS.format("data = long()"),
    CLASS.format("@property\n    def a(self): return V"),
    CLASS.format("@staticmethod\n    def a(): return V"),
    CLASS.format("@functools.cached_property\n    def a(self): return V"),
    CLASS.format("def __call__(self): return V") + ".__call__",
    "class B(abc.ABC):\n    def a(self): return V\nclass A(B):\n    def a(self): return super().a()\nf = A()",
    "@dataclasses.dataclass(slots=True)\nclass A:\n    a: list = dataclasses.field(default_factory=list)\nf = A([V])",
    "class A(float): pass\nf = A(0)\nf.data = V",
    "class A: pass\nf = {A() for _ in range(9)}\nfor i, a in enumerate(f): a.name, a.others = i * V, f - {a}",
]


def made(source, value, **names):
    """The plug-in's fingerprint, as if from a script beside a module `config`."""
    names["config"] = sys.modules["config"] = types.ModuleType("config")
    names["__name__"] = "__main__"
    try:
        exec(START.replace("= V", f"= {value}") + source.replace("V", str(value)), names)
        return fingerprint({"f": names["f"]})
    finally:
        del sys.modules["config"]


@pytest.mark.parametrize("source", PLUG_INS)
def test_any_change_to_a_plug_in_shows(source):
    assert made(source, 1) == made(source, 1) != made(source, 2)


@pytest.mark.parametrize(("library", "data"), [(name, data) for name in OPTIONAL for data in OPTIONAL[name]])
def test_any_change_to_a_table_shows(library, data):
    source, module = f"f = {data}", pytest.importorskip(library)
    assert made(source, 1, m=module) == made(source, 1, m=module) != made(source, 2, m=module)


def test_a_table_counts_by_its_values_and_not_its_layout():
    pa = pytest.importorskip("pyarrow")
    pieces = pa.table({"x": pa.chunked_array([[0, 1], [2]])})[1:]
    assert fingerprint({"f": pieces}) == fingerprint({"f": pa.table({"x": [1, 2]})})


def test_another_process_finds_the_same():
    script = "import json, tests.test_fingerprint as t; print(json.dumps([t.made(x, 1) for x in t.PLUG_INS]))"
    options = {"cwd": Path(__file__).parent.parent, "env": os.environ | {"PYTHONHASHSEED": "7"}, "check": True}
    found = json.loads(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, **options).stdout)
    assert [source for source, there in zip(PLUG_INS, found, strict=True) if made(source, 1) != there] == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("rows = (x for x in [1])\ndef f(): return next(rows)", "f.global rows, a generator"),
        ("import io\nf = [io.BufferedReader(io.BytesIO())]", "f.0, a BufferedReader"),
        ("import ctypes\nf = ctypes.pointer(ctypes.c_int(1))", "cannot tell whether f,"),
        ("f = np.frompyfunc(lambda x: x, 1, 1)", "f, a ufunc"),
        ("def f(): return globals()['data']", "it calls globals"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(source, message):
    with pytest.raises(TypeError, match=message):
        made(source, 1)


def test_an_installed_plug_in_is_read_like_any_other(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed_arms.py").write_text("SCALE = 1\ndef offer(round, rng): return [[SCALE]]")
    monkeypatch.syspath_prepend(folder)
    arm_set = fastcs.arms.Custom(__import__("installed_arms").offer)
    assert fingerprint({"arms": arm_set})["arms.function.global SCALE"] == "1"


def test_a_policy_that_has_seen_no_rows_counts_by_its_settings_alone():
    found = fingerprint(field())
    assert {path for path, text in found.items() if "hash" in text} == {"taught.rows seen", "taught.cs.rows seen"}
