"""The package's imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fastcs

PACKAGE = Path(fastcs.__file__).parent
LAYERS = [
    "__main__ cli _outputs",
    "__init__ compilation plot jit kernels _ports",
    "simulation",
    "policies",
    "arms",
    "sequence _learner _p_values _queries _diagnostics",
    "storage _persistent",
    "rules",
    "forecasters",
    "families",
    "engine",
    "_numba",
    "_checks _chunks _io",
]


def imported(path):
    """The files that one file imports names from, even inside its functions."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "fastcs":
            source = PACKAGE.parent.joinpath(*node.module.split("."))
            for alias in node.names:
                stem = source / alias.name
                files = stem.with_suffix(".py"), stem / "__init__.py", source.with_suffix(".py"), source / "__init__.py"
                yield next(file for file in files if file in FILES)


def depth(path):
    name = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    return [name in layer.split() for layer in LAYERS].index(True)


FILES = set(PACKAGE.rglob("*.py"))
IMPORTS = {path: set(imported(path)) for path in FILES}


def test_no_file_imports_from_a_higher_layer():
    assert not [(path, other) for path in FILES for other in IMPORTS[path] if depth(other) < depth(path)]


def test_the_imports_have_no_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == FILES
