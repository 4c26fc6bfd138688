"""The package's imports point one way, the compile cache sees them all, and one file has Numba's private ones."""

import ast
import re
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import fastcs
from fastcs import _sources

PACKAGE = Path(fastcs.__file__).parent
LAYERS = [
    "__main__ cli",
    "__init__ compilation plot jit kernels",
    "simulation",
    "policies",
    "arms",
    "effect _effect",
    "sequence _learner _queries",
    "rules",
    "families",
    "_sets",
    "_solvers",
    "_loss",
    "components",
    "_math",
    "storage _saving _persistent",
    "_numba",
    "_checks _chunks _io _sources",
]


def imported(path):
    """The files that one file imports names from, even inside its functions."""
    for node in NODES[path]:
        if isinstance(node, ast.Import) and any(alias.name.partition(".")[0] == "fastcs" for alias in node.names):
            yield PACKAGE / "__init__.py"
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.partition(".")[0] == "fastcs":
            source = PACKAGE.parent.joinpath(*node.module.split("."))
            for alias in node.names:
                stem = source / alias.name
                files = stem.with_suffix(".py"), stem / "__init__.py", source.with_suffix(".py"), source / "__init__.py"
                yield next(file for file in files if file in FILES)


def module(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def depth(path):
    name = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    return [name in layer.split() for layer in LAYERS].index(True)


FILES = set(PACKAGE.rglob("*.py"))
NODES = {path: list(ast.walk(ast.parse(path.read_text("utf-8")))) for path in FILES}
IMPORTS = {path: set(imported(path)) for path in FILES}


def test_no_file_imports_from_a_higher_layer():
    assert not [(path, other) for path in FILES for other in IMPORTS[path] if depth(other) < depth(path)]


def test_the_imports_have_no_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == FILES


def test_imports_are_absolute():
    assert not [path for path in FILES for node in NODES[path] if isinstance(node, ast.ImportFrom) and node.level]


def test_the_stamp_sees_every_file_and_every_import():
    assert _sources.MODULES == {module(path): path.read_bytes() for path in FILES}
    missed = {path: set(map(module, IMPORTS[path])) - _sources.imports(module(path)) for path in FILES}
    assert not {path: modules for path, modules in missed.items() if modules}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("from fastcs import a", "a"),
        ("from fastcs.a import x as y", "a"),
        ("from fastcs.a import *", "a"),
        ("from fastcs.b import x", "b"),
        ("from fastcs.b.c.d import x", "b.c.d"),
        ("from fastcs.b import c", "b.c b.c.d"),
        ("from fastcs.b.c import (\n    x,  # a remark\n    d,\n)", "b.c b.c.d"),
        ("def f():\n    from fastcs.a import x", "a"),
        ("import fastcs.a", "a b b.c b.c.d user"),
        ("import fastcs_other\nfrom fastcs_other import a", ""),
    ],
)
def test_the_forms_of_import_that_the_stamp_follows(monkeypatch, code, expected):
    modules = dict.fromkeys(["fastcs.a", "fastcs.b", "fastcs.b.c", "fastcs.b.c.d"], b"")
    monkeypatch.setattr(_sources, "MODULES", modules | {"fastcs": b"", "fastcs.user": code.encode()})
    found = _sources.imports.__wrapped__("fastcs.user")
    assert found - {"fastcs"} == {f"fastcs.{name}" for name in expected.split()}


PRIVATE = re.compile(
    r"\b(from|import) numba\.(?!extending\b|types\b)\w+|\bnumba\.(core|misc)\b|from numba import .*\b(core|misc)\b"
    r"|\b(_nrt|_numba_type_|_getvalue|targetoptions|call_conv|fndesc|magic_tuple)\b"
)


def test_one_file_holds_what_is_private_to_numba():
    found = {module(path): [use[0] for use in PRIVATE.finditer(path.read_text("utf-8"))] for path in FILES}
    assert found.pop("fastcs._numba.internals")
    assert {name: uses for name, uses in found.items() if uses} == {}


def test_only_the_solver_writes_a_bracket():
    """Its brackets are `floor`, `level` and `value`, and their witnesses `inner` and `best`."""
    bracket = re.compile(r"(\b(floor|level|value)\.(low|high)|solver\.(inner|best|bounded)(\[.*\])?)$")
    writers = set()
    for path in FILES:
        for node in NODES[path]:
            assigned = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
            filled = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("copy", "fill", "combine")
            if (assigned or filled) and bracket.search(ast.unparse(node.args[0] if filled else node)):
                writers.add(module(path))
    assert writers == {"fastcs._solvers.solver"}


def test_no_class_is_more_than_five_levels_deep():
    modules = map(import_module, _sources.MODULES.keys() - {"fastcs.__main__"})
    classes = {value for one in modules for value in vars(one).values() if isinstance(value, type)}
    ours = {cls: [base for base in cls.__mro__ if base.__module__.startswith("fastcs.")] for cls in classes}
    assert max(map(len, ours.values())) <= 5, max(ours.values(), key=len)
