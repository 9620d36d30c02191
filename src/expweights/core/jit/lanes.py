"""Loops that work on eight numbers at a time, written as NumPy code.

    weighted = 0.0
    for k in lanes(weights.size):
        weighted += weights[k] * where(x[k] > 0.0, x[k], 0.0)
    return total(weighted)

In plain Python `k` is one slice over everything. Compiled, it steps through eight entries at a
time and each operation is one vector instruction. A compiler's own vectoriser leaves a loop of ten
scalar, and gives up on `exp`. Past the end of an array, loads give 0 and stores do nothing, so keep
those lanes out of a sum or a maximum with `inside(k)`, or by multiplying by something loaded.

`places[k]`, of an array of integers, is an index too: `x[places[k]]` reads or writes eight scattered
entries. The places must differ.

Every function here also takes plain floats. The compiler reorders no operations and fuses only
`muladd`, so a function gives the same bits wherever it is inlined.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Lanes: TypeAlias = Any
"""A float, or several side by side."""


def lanes(length: int) -> Iterator[slice]:
    """Yield indices that between them cover `range(length)` of a one-dimensional float array."""
    if length:
        yield slice(length)


def lanes_between(first: int, stop: int) -> Iterator[slice]:
    """Like `lanes`, for `range(first, stop)`. Both are multiples of eight, so nothing is masked."""
    if first < stop:
        yield slice(first, stop)


def inside(k: slice) -> Lanes:
    """Tell which lanes of an index lie before the end."""
    return np.ones(k.stop - (k.start or 0), dtype=bool)


def prefetch(array: Any, k: slice) -> None:
    """Hint that `array[k]` will soon be read. It is harmless past the end of the array."""


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    chosen: Lanes = np.where(condition, if_true, if_false)
    return chosen[()]


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger, or `b` if either is NaN."""
    return where(a > b, a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller, or `b` if either is NaN."""
    return where(a < b, a, b)


def muladd(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return a·b + c, in one instruction where the processor has it."""
    return a * b + c


def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


def nearest_integer(x: Lanes) -> Lanes:
    return np.rint(x)


def two_to_the(n: Lanes) -> Lanes:
    """Return 2ⁿ for a whole n from -1022 to 1023."""
    return np.exp2(n)


def binary_exponent(x: Lanes) -> Lanes:
    """Return ⌊log₂ x⌋ for a positive, normal x."""
    return np.frexp(x)[1] - 1.0


def total(x: Lanes) -> float:
    """Add the lanes up."""
    return np.sum(x)  # type: ignore[no-any-return]


def largest(x: Lanes) -> float:
    return np.max(x)  # type: ignore[no-any-return]


def smallest(x: Lanes) -> float:
    return np.min(x)  # type: ignore[no-any-return]


def anywhere(condition: Lanes) -> bool:
    return bool(np.any(condition))
