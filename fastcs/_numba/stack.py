"""Scratch space for kernels that have no state and may not allocate."""

from typing import Any

from llvmlite import ir
from numba import types

from fastcs._numba.lanes import primitive, view


@primitive(types.float64[::1])
def on_stack(context: Any, builder: Any, sig: Any, size: Any) -> Any:
    """on_stack(size): a vector of rubbish that lasts until the kernel returns. For one row of a square matrix, once."""
    return view(context, builder, sig.return_type, builder.alloca(ir.DoubleType(), size), [size])
