"""Calls from compiled code back into Python, for users' own functions."""

import ctypes
import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from .routines import inline

R = TypeVar("R")

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double)
_latest = threading.local()


class Callback:
    """A Python function of two floats, which a kernel holds and calls with `call_back`.

    The function returns a number, never NaN. What it raises reaches the caller of compiled code.
    """

    def __init__(self, function: Callable[[float, float], float]) -> None:
        def guarded(first: float, second: float) -> float:
            try:
                return float(function(first, second))
            except BaseException as failure:  # An exception cannot cross compiled code.
                _latest.failure = failure
                return math.nan

        self.function = function
        self._pointer = _PROTOTYPE(guarded)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value or 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, (self.function,)


class _CallbackError(ArithmeticError):
    pass


@inline
def call_back(callback: Callback, first: float, second: float) -> float:
    value = _invoke(callback, first, second)
    if value != value:
        raise _CallbackError("A function called from compiled code returned NaN.")
    return value


def reraising(compiled: Callable[[], R]) -> R:
    """Run compiled code, and raise whatever one of its callbacks raised."""
    try:
        return compiled()
    except _CallbackError as stopped:
        raise vars(_latest).pop("failure", stopped) from None


def _invoke(callback: Callback, first: float, second: float) -> float:
    return float(callback.function(float(first), float(second)))


@type_callable(_invoke)  # type: ignore[untyped-decorator]
def _type_invoke(context: Any) -> Any:
    return lambda address, first, second: types.float64(types.int64, types.float64, types.float64)


@lower_builtin(_invoke, types.int64, types.float64, types.float64)  # type: ignore[untyped-decorator]
def _lower_invoke(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
    return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), args[1:])
