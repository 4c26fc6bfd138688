"""All of the package's Numba plumbing. Nothing outside this folder touches Numba's extension interface."""

from fastcs._numba.compiler import Indices, Matrix, Tensor, Vector, inline, kernel
from fastcs._numba.state import Schema, State, interpret, method

__all__ = ["Indices", "Matrix", "Schema", "State", "Tensor", "Vector", "inline", "interpret", "kernel", "method"]
