"""Aligned arrays, and the addresses that states hold."""

import numpy as np
import pytest

from fastcs._numba.lanes import address, aligned
from fastcs.engine.prover import Quadratic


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
