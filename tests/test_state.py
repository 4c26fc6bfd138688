"""Aligned arrays, the addresses that states hold, and the checks that keep kernels from misreading them."""

import os
import pickle

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError

from fastcs._loss.quadratic import Quadratic
from fastcs._numba import Indices, State, Vector, kernel, method
from fastcs._numba.lanes import address, aligned, load, total


@pytest.mark.parametrize("shape", [(0,), (1,), (3, 8), (2, 0, 8), (300, 128)])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_aligned_zeros(shape, dtype):
    for array in [aligned(shape, dtype) for _ in range(20)]:
        assert array.shape == shape and array.dtype == dtype and array.flags.carray and not array.any()
        assert address(array) == array.ctypes.data and address(array) % 64 == 0
        assert address(array[1:]) == array[1:].ctypes.data


@pytest.mark.parametrize("value", [[0.0], np.float64(1), np.zeros((1, 8)), np.zeros(8, np.float32), np.zeros(16)[::2]])
def test_a_field_refuses_what_kernels_could_not_read(value):
    with pytest.raises(TypeError, match=r"Quadratic\.point"):
        Quadratic(2).point = value


class Part(State):
    size: int


class Parent(State):
    part: Part
    count: int
    note: str

    def plain(self):
        pass

    @method
    def scaled(self, x: Vector, part: "Part") -> float:
        return x[0] * part.size


class Middle(Parent):
    pass


def test_a_field_takes_only_states_of_its_class():
    class Special(Part):
        pass

    state = Middle()
    state.part = part = Special()
    words = state._words.tolist()
    for wrong in Parent(), None, 3:
        with pytest.raises(TypeError, match=rf"Middle\.part must be a Part, not a {type(wrong).__name__}"):
            state.part = wrong
    assert state.part is part and state._words.tolist() == words


def define(body, bases="Middle"):
    exec(f"class Child({bases}):\n    " + body.replace("\n", "\n    "), globals(), names := {})
    return names["Child"]


CONFLICTS = {
    "@method\ndef scaled(self, x: Indices, part: Part) -> float: ...": "signature of Parent.scaled",
    "@method\ndef scaled(self, x: Vector, part: 'Child') -> float: ...": "signature of Parent.scaled",
    "@method\ndef scaled(self, x: Vector, part: Part) -> int: ...": "signature of Parent.scaled",
    "@method\ndef scaled(self, x: Vector) -> float: ...": "signature of Parent.scaled",
    "@method\ndef scaled(self, part: Part, x: Vector) -> float: ...": "signature of Parent.scaled",
    "def scaled(self, x: Vector, part: Part) -> float: ...": "scaled must be a compiled method in both",
    "scaled: float": "scaled must be a compiled method in both",
    "@method\ndef plain(self) -> None: ...": "plain must be a compiled method in both",
    "@method\ndef note(self) -> None: ...": "type of the field Parent.note",
    "count: float": "type of the field Parent.count",
    "count: str": "type of the field Parent.count",
    "note: Indices": "type of the field Parent.note",
    "part: Parent": "type of the field Parent.part",
}


@pytest.mark.parametrize("body", CONFLICTS)
def test_a_class_that_would_mislead_its_parents_kernels_is_refused(body):
    with pytest.raises(TypeError, match=f"in the state Child, .*{CONFLICTS[body]}"):
        define(body)


def test_a_state_has_one_base():
    with pytest.raises(TypeError, match="only one base class"):
        define("pass", "Middle, Part")


def test_an_override_may_spell_the_same_types_differently():
    class Child(Middle):
        part: "Part"
        note: bytes
        codes: Indices

        @method
        def scaled(self, values: "Vector", by: Part) -> float:
            return values[0] + by.size

    part = Part()
    part.size = 3
    assert [cls().scaled(np.full(1, 2.0), part) for cls in (Middle, Child)] == [6, 5]


def test_a_kernel_cannot_allocate():
    @kernel
    def allocating(size: int) -> float:
        return np.zeros(size)[0]

    with pytest.raises(NumbaError, match=r"No implementation .*zeros"):
        allocating(1)


@kernel
def element(x: Vector, i: int) -> float:
    return x[i]


@kernel
def lanes_total(x: Vector, i: int) -> float:
    return total(load(x, i))


def test_a_users_function_may_call_a_kernel_and_be_pickled_with_it():
    @kernel
    def doubled(x: float) -> float:
        return 2 * x

    caller = numba.njit(lambda x: doubled(x) + 1)
    assert caller(1) == doubled(1.5) == 3
    copy = pickle.loads(numba.core.serialize.dumps(caller.py_func))
    assert numba.njit(copy)(2) == 5


class Reader(State):
    @method
    def linked(self, x: Vector, i: int) -> float:
        return element(x, i)


def test_indices_are_checked_just_when_the_environment_asks():
    """`make boundscheck` does ask. Each read is one place past the end of a view, and so still in its array."""
    x = np.ones(16)[:8]
    for read, last, value in (element, 7, 1), (Reader().linked, 7, 1), (lanes_total, 0, 8):
        assert read(x, last) == value
        if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
            with pytest.raises(IndexError):
                read(x, last + 1)
        else:
            assert read(x, last + 1) == value
