"""The package's own forms of the built-in functions, against Python's."""

import itertools
import math
import os

import numpy as np
import pytest

from fastcs._numba import Indices, Matrix, kernel
from fastcs._numba.compiler import AnyMatrix
from tests.test_cache import adopt, folder  # noqa: F401 (a fixture)


@pytest.fixture
def own(folder, monkeypatch):  # noqa: F811
    return lambda function: adopt(monkeypatch, function) or kernel(function)


def loops(start: int, stop: int, step: int) -> int:
    code, steps = 0, range(start, stop, step)
    for i in steps:
        for j in steps:
            code += (i - 2 * j) ** 2 + i
    for place, i in enumerate(range(start, stop)):
        code += place * i
    for i in range(stop):
        stop, code = stop + 1, 2 * code + i
    return code


def test_ranges(own):
    compiled = own(loops)
    for case in itertools.product(range(-4, 5), range(-4, 5), [-3, -1, 1, 2, 8]):
        assert compiled(*case) == loops(*case)
    with pytest.raises(ValueError, match="must not be zero"):
        compiled(0, 1, 0)


def extremes(a: float, b: float, k: int) -> tuple[float, float, float, float, int, int]:
    return min(a, b), max(a, b), min(k, a, b), max(a, k, b), min(k, -1), max(k, 1)


def test_min_and_max(own):
    compiled, values = own(extremes), [-math.inf, -1.5, -0.0, 0.0, 2.5, math.nan]
    for case in itertools.product(values, values, [-2, 0, 3]):
        assert [repr(float(x)) for x in compiled(*case)] == [repr(float(x)) for x in extremes(*case)]


def elements(A: Matrix, B: AnyMatrix, k: Indices, i: int, j: int) -> float:
    A[i, j] += k[j] + len(A) * len(k) + len(A[i])
    A[0, -1] = k[0]
    k[i] = A[i, j] - 0.5
    return A[i, j] + A[-1][j] + B[j, i] + k[1:][-1]


def test_elements(own):
    compiled = own(elements)
    for i, j in itertools.product(range(-2, 2), range(-3, 3)):
        ours, theirs = ((np.arange(6.0).reshape(2, 3), np.arange(6.0).reshape(2, 3).T, np.arange(3)) for _ in "ab")
        assert compiled(*ours, i, j) == elements(*theirs, i, j)
        assert all(map(np.array_equal, ours, theirs))


def pick(A: Matrix, i: int, j: int) -> float:
    return A[i, j]


def test_an_index_is_checked_just_when_the_environment_asks(own):
    compiled, A = own(pick), np.arange(6.0).reshape(2, 3)
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        with pytest.raises(IndexError):
            compiled(A, 0, 3)
    else:
        assert compiled(A, 0, 3) == 3
