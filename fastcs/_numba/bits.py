"""Integer arithmetic across lanes: the hash behind the package's random numbers."""

from typing import Any

from llvmlite import ir

from fastcs._numba.lanes import LANES, REALS, WIDTH, WORDS, broadcast, primitive

_STRIDE = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: it makes neighbouring counters differ in many bits
_MULTIPLIERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93


@primitive(LANES)
def hashed(context: Any, builder: Any, sig: Any, outer: Any, inner: Any, counter: Any) -> Any:
    """hashed(outer, inner, counter): for the counters from WIDTH * counter on, odd multiples of 2^-53 in (0, 1).

    Three rounds of shift and multiply mix each counter. Half of the key enters after the first, so that no stream is
    a shifted copy of another.
    """

    def every(value: int) -> Any:
        return WORDS([value] * WIDTH)

    def fold(x: Any, shift: int) -> Any:
        return builder.xor(x, builder.lshr(x, every(shift)))

    start = builder.add(outer, builder.mul(counter, ir.IntType(64)(WIDTH * _STRIDE % 2**64)))
    x = builder.add(broadcast(builder, start), WORDS([lane * _STRIDE % 2**64 for lane in range(WIDTH)]))
    x = builder.mul(fold(x, 30), every(_MULTIPLIERS[0]))
    x = builder.mul(builder.xor(fold(x, 27), broadcast(builder, inner)), every(_MULTIPLIERS[1]))
    x = builder.mul(fold(x, 31), every(_MULTIPLIERS[2]))
    one_to_two = builder.or_(builder.lshr(fold(x, 32), every(12)), every(1023 << 52))
    return builder.fsub(builder.bitcast(one_to_two, REALS), REALS([1 - 2.0**-53] * WIDTH))
