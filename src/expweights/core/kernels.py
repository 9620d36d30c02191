"""Kernels: the state of a compiled algorithm, and the tools that copy and walk it.

A *kernel* is a NamedTuple with ordinary methods, changed in place. Its fields are C-ordered
arrays, `Scalars`, other kernels, `Stack`s of kernels, and constants (numbers, booleans, None or a
`Callback`). No two fields share memory.

A field named `scratch` is working memory: it carries nothing from one call to the next, so the
members of a stack share it and it is never saved.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats

K = TypeVar("K")
R = TypeVar("R")
SCRATCH = "scratch"
_LINE = 64


class Scalars:
    """Named numbers that a kernel changes in place. Subclasses declare floats with defaults.

    >>> class Totals(Scalars):
    ...     rounds: float = 0.0
    ...     rate: float = 0.5
    >>> totals = Totals(rate=0.1)
    >>> totals.rounds += 1
    >>> totals
    Totals(rounds=1.0, rate=0.1)
    """

    defaults: ClassVar[dict[str, float]] = {}
    values: Floats

    def __init_subclass__(cls) -> None:
        declared = {name: value for name, value in vars(cls).items() if isinstance(value, float)}
        cls.defaults = cls.defaults | declared
        for position, name in enumerate(cls.defaults):
            setattr(cls, name, _entry(position))

    def __init__(self, **initial: float) -> None:
        self.values = np.array(list((self.defaults | initial).values()), dtype=np.float64)

    @classmethod
    def over(cls, values: Floats) -> Self:
        """View an array whose last axis runs over the names."""
        view = cls.__new__(cls)
        view.values = values
        return view

    def __repr__(self) -> str:
        entries = ", ".join(f"{name}={getattr(self, name)}" for name in self.defaults)
        return f"{type(self).__name__}({entries})"


def _entry(position: int) -> property:
    def get(self: Scalars) -> Any:
        return self.values[..., position][()]

    def put(self: Scalars, value: float) -> None:
        self.values[..., position] = value

    return property(get, put)


class Stack(Generic[K]):
    """Independent copies of a kernel. `stack[i]` is a view of one, at no cost in compiled code.

    `members` is a kernel whose arrays and scalars have an extra leading axis, so NumPy can work on
    all the copies at once.
    """

    def __init__(self, members: K, count: int) -> None:
        self.members, self.count = members, count

    @classmethod
    def of(cls, kernel: K, count: int) -> "Stack[K]":
        return cls(map_state(lambda array: aligned(array, count), kernel), count)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> K:
        return map_state(lambda array: array[index], self.members)


def aligned(array: NDArray[Any], *copies: int) -> NDArray[Any]:
    """Copy an array into cache lines of its own: a vector access is slow if it spans two.

    `copies` are the lengths of new leading axes, along which the array is repeated.
    """
    size = math.prod(copies) * array.nbytes
    memory = np.empty(size + 3 * _LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _LINE
    result = memory[start : start + size].view(array.dtype).reshape(*copies, *array.shape)
    result[...] = array
    return result


Change = Callable[[NDArray[Any]], NDArray[Any]]


def map_state(change: Change, kernel: K, change_scratch: Change | None = None) -> K:
    """Rebuild a kernel around `change(array)` for each array of its state."""
    if isinstance(kernel, np.ndarray):
        return cast(K, change(kernel))
    if isinstance(kernel, Scalars):
        return cast(K, kernel.over(change(kernel.values)))
    if isinstance(kernel, Stack):
        return cast(K, Stack(map_state(change, kernel.members, change_scratch), kernel.count))
    if not isinstance(kernel, tuple):
        return kernel
    parts = []
    for name, part in fields(kernel):
        if name != SCRATCH:
            part = map_state(change, part, change_scratch)
        elif change_scratch is not None:
            part = map_state(change_scratch, part, change_scratch)
        parts.append(part)
    return cast(K, getattr(kernel, "_make", tuple)(parts))


def fields(kernel: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of a NamedTuple, or the positions and values of a plain one."""
    names = getattr(kernel, "_fields", None) or map(str, range(len(kernel)))
    return zip(names, kernel, strict=True)


def state_of(
    kernel: object, path: str = "", label: Callable[[object, str], str] = lambda _, name: name
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield a view of each piece of a kernel's state, with its dotted path of field names.

    `label(owner, name)` may give a field another name in the paths.
    """
    if isinstance(kernel, np.ndarray):
        yield path, kernel
    elif isinstance(kernel, Scalars):
        for position, name in enumerate(kernel.defaults):
            yield f"{path}.{label(kernel, name)}", kernel.values[..., position]
    elif isinstance(kernel, Stack):
        yield from state_of(kernel.members, path, label)
    elif isinstance(kernel, tuple):
        for name, part in fields(kernel):
            if name != SCRATCH:
                step = label(kernel, name)
                yield from state_of(part, f"{path}.{step}" if path else step, label)


def copy_state(source: K, target: K) -> None:
    """Write one kernel's state into another. Where the target is longer, the rest stays."""
    for (_, old), (_, new) in zip(state_of(source), state_of(target), strict=True):
        new[tuple(slice(length) for length in old.shape)] = old


def writable(attributes: dict[str, Any], kernel: object) -> dict[str, Any]:
    """Return an unpickled object's attributes, copied if its kernel came back read-only.

    joblib and Dask may map arrays so, and compiled code would crash on writing to them.
    """
    is_writable = all(piece.flags.writeable for _, piece in state_of(kernel))
    return attributes if is_writable else deepcopy(attributes)


def with_own_scratch(kernel: K) -> K:
    """Return a kernel over the same state, for another thread to work on other members of."""
    return map_state(lambda array: array, kernel, aligned)


def rolling_back(step: Callable[[], R], kernel: object) -> Callable[[], R]:
    """Wrap a call that changes a kernel, so that the kernel is as before if the call raises."""
    pieces = [(piece, np.empty_like(piece)) for _, piece in state_of(kernel)]

    def guarded() -> R:
        for piece, backup in pieces:
            backup[...] = piece
        try:
            return step()
        except BaseException:
            for piece, backup in pieces:
                piece[...] = backup
            raise

    return guarded
