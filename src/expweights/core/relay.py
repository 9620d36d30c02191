"""Let a kernel call a user's Python function of vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Floats, as_finite, as_floats
from .jit import Callback, call_back


@dataclass(frozen=True, eq=False)
class _Courier:
    function: Callable[[Floats], Any]
    name: str
    given: Floats
    result: Floats
    finite: bool

    def __call__(self, _first: float, _second: float) -> float:
        checked = as_finite if self.finite else as_floats
        self.result[:] = checked(self.function(self.given.copy()), self.name, self.result.shape)
        return 0.0


class Relay(NamedTuple):
    """Write the argument into `given`, `call()`, and read `result`."""

    given: Floats
    result: Floats
    callback: Callback

    @classmethod
    def of(
        cls,
        function: Callable[[Floats], Any],
        name: str,
        takes: int,
        gives: int,
        finite: bool = True,
    ) -> Self:
        """Relay to a function of `takes` numbers. `name` says what its `gives` numbers are."""
        given, result = np.zeros(takes), np.zeros(gives)
        return cls(given, result, Callback(_Courier(function, name, given, result, finite)))

    def call(self) -> None:
        call_back(self.callback, 0.0, 0.0)


def differences(function: Callable[[Floats], Any], point: Floats, step: float) -> Floats:
    """Return a function's derivative along each axis, by central differences of fourth order."""
    slopes = []
    for shift in step * np.eye(len(point)):
        near, far = (
            np.subtract(function(point + n * shift), function(point - n * shift)) for n in (1, 2)
        )
        slopes.append((8.0 * near - far) / (12.0 * step))
    return np.array(slopes, dtype=np.float64)
