"""Every public name documents its arguments and has an example, and the examples run."""

import doctest
import importlib
import inspect
import re

import numpy as np
import pytest
from matplotlib import pyplot

import fastcs
from fastcs import _sources, arms, components, families, jit, kernels, plot, policies, rules

# The methods of these are for subclasses to define, and docs/extending.md describes them.
EXTENDED = components.State, families.Family, rules.Rule, arms.ArmSet


def ours(value):
    return callable(value) and str(getattr(value, "__module__", "")).startswith("fastcs.")


def public():
    """The classes and functions that the public modules export, and the methods that users call."""
    for module in fastcs, arms, components, families, jit, kernels, plot, policies, rules:
        own = [name for name, value in vars(module).items() if ours(value) and value.__module__ == module.__name__]
        for name in getattr(module, "__all__", own):
            if not name.startswith("_") and ours(value := getattr(module, name)):
                yield value
                if inspect.isclass(value) and not issubclass(value, EXTENDED):
                    yield from (one for name, one in inspect.getmembers(value, ours) if not name.startswith("_"))


def arguments(value):
    function = getattr(value, "py_func", value)
    if inspect.isclass(value):
        function = value.__new__ if issubclass(value, tuple) else value.__init__
    return set(inspect.signature(function).parameters) - {"self", "_cls"} if inspect.isfunction(function) else set()


def documented(value):
    """The names under the heading Parameters or Attributes, and those that a constructor's own docstring quotes."""
    text = inspect.cleandoc(value.__doc__ or "")
    constructor = inspect.isclass(value) and (text if issubclass(value, tuple) else value.__init__.__doc__)
    quoted = set(re.findall(r"`(\w+)`", constructor or ""))
    sections = re.findall(r"^(?:Parameters|Attributes)\n-+\n(.*?)(?=^\w+\n-+$|\Z)", text, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^(\S.*?)(?: :.*)?$", "".join(sections), re.MULTILINE)
    return {name.lstrip("*") for entry in entries for name in entry.split(", ")} | quoted


def case(value):
    return pytest.param(value, id=f"{value.__module__}.{value.__qualname__}")


@pytest.mark.parametrize("value", [case(value) for value in dict.fromkeys(public())])
def test_arguments_are_documented_and_there_is_an_example(value):
    assert arguments(value) - documented(value) == set()
    assert doctest.DocTestParser().get_examples(value.__doc__ or "")


def run(test, names):
    test.globs = names
    assert not doctest.DocTestRunner(verbose=False).run(test, clear_globs=False).failed


@pytest.mark.parametrize("name", sorted(name for name, code in _sources.MODULES.items() if b">>> " in code))
def test_examples_run(name, tmp_path, monkeypatch):
    """Each starts from `ConfidenceSequence`'s example, and a method's also from its class's."""
    monkeypatch.chdir(tmp_path)
    module, finder = importlib.import_module(name), doctest.DocTestFinder()
    tests = {test.name: test for test in finder.find(module) if test.examples}
    (start,) = doctest.DocTestFinder(recurse=False).find(fastcs.ConfidenceSequence)
    assert tests
    for test in tests.values():
        run(start, names := vars(module) | dict(np=np, fastcs=fastcs, jit=jit, kernels=kernels))
        names["h"] = jit.handle(names["cs"])
        if owner := tests.get(test.name.rpartition(".")[0]):
            run(owner, names)
        run(test, names)
    pyplot.close("all")
