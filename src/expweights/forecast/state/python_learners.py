"""Users' own learners, saved as data and restored into new ones that their rule makes.

Nothing in a file names a class. An object's attributes are set on the object that stands in its place
in the new learner, and a function is the one that the new learner has there.
"""

import inspect
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.jit import Callback, calls_python
from ...core.kernels import state_of
from ...core.learner import Learner
from ...experts.adaptive import Adaptive
from ...experts.iprod import IProd
from ...experts.python_learners import PythonLearner, PythonLearnerPool
from .kernels import restore_kernel, saved_fields
from .learner_migrations import migrated
from .values import NUMBER_KINDS, DamageError, require, shaped

_SEQUENCES = {"list": list, "tuple": tuple, "deque": deque}
_PLAIN = (type(None), str, int, float, date, np.number, np.bool)


def describe_learners(pool: PythonLearnerPool) -> list[dict[str, Any]]:
    """Describe each group's learner, having made sure that it can be restored."""
    saved = []
    for member in pool.members:
        try:
            learner = _Describer()(member.learner, "learner")
            if member.learner is not None:
                _Restorer()(learner, pool.make(len(member.experts)), "learner")
        except (DamageError, RecursionError) as error:
            raise InputError(
                f"Your rule cannot be saved, because of {error}. Its attributes may be numbers, "
                "strings, arrays, lists, tuples, dicts, and objects that its constructor makes."
            ) from error
        names = ("experts", "action", "is_provisional")
        saved.append(
            {name: getattr(member, name) for name in names}
            | {"recent": list(member.recent), "learner": learner}
        )
    return saved


def restore_learners(pool: PythonLearnerPool, saved: list[dict[str, Any]], kernel: object) -> None:
    """Restore the saved learners of a kernel that has just been restored."""
    for path, piece in saved_fields(kernel).items():
        if path.endswith("seat.guest"):
            require(np.isin(piece, np.arange(-1, len(saved))).all(), path)
    pool.members = []
    for entry in saved:
        member = PythonLearner(pool.make)
        count, room = len(entry["experts"]), len(pool.exchange.values)
        member.experts = shaped(entry["experts"], (count,), np.int64, "a learner's experts")
        require(count <= room and np.isin(member.experts, np.arange(room)).all(), "an expert")
        member.action = shaped(entry["action"], (count,), np.float64, "a learner's action")
        member.recent.extend(shaped(r, (len(r),), np.float64, "a round") for r in entry["recent"])
        member.is_provisional = bool(entry["is_provisional"])
        if count:
            try:
                member.learner = _Restorer()(entry["learner"], pool.make(count), "learner")
            except DamageError as error:
                raise InputError(
                    f"This rule's learner differs from the saved one in {error}. Pass the rule "
                    "that the state was saved with."
                ) from error
        pool.members.append(member)


class _Describer:
    """Gives a tree of [kind, content]. What is met again is ["same", its number in order]."""

    def __init__(self) -> None:
        self._met: dict[int, tuple[int, Any]] = {}
        self._views: dict[int, list[np.ndarray[Any, Any]]] = {}

    def __call__(self, value: Any, path: str) -> list[Any]:
        if isinstance(value, _PLAIN):
            return ["value", value]
        if id(value) in self._met:
            return ["same", self._met[id(value)][0]]
        described = self._describe(value, path)
        self._met[id(value)] = len(self._met), value
        return described

    def _describe(self, value: Any, path: str) -> list[Any]:
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in NUMBER_KINDS:
            views = self._views.setdefault(id(value if value.base is None else value.base), [])
            require(
                not any(np.shares_memory(value, other) for other in views[-64:]),
                f"{path}, which is a view of another of its arrays",
            )
            views.append(value)
            return ["array", value]
        if kind in _SEQUENCES.values():
            items = [self(item, f"{path}[{at}]") for at, item in enumerate(value)]
            return [kind.__name__, items, *([value.maxlen] if kind is deque else [])]
        if kind is set:
            return ["set", value]
        if kind is dict:
            return ["dict", {key: self(item, f"{path}[{key!r}]") for key, item in value.items()}]
        if kind is np.random.Generator:
            return ["generator", value.bit_generator.state]
        if inspect.isroutine(value) or isinstance(value, type | np.ufunc):
            # What such a function learns, it keeps where no attribute shows it.
            require(not path.endswith((".predict", ".update")), f"{path}, which is a closure")
            return ["function", getattr(value, "__name__", "")]
        if isinstance(value, Adaptive):
            require(not calls_python(value.game), f"{path}, whose copies run in Python")
        if isinstance(value, Learner):
            members = [describe_learners(pool) for pool in _pools(value.game)]
            own = self._attributes(value, path) if _is_subclassed(value) else {}
            return ["kernel", saved_fields(value.game), members, own]
        # Only an object written in Python keeps everything in its attributes.
        is_plain = kind is SimpleNamespace or id(kind.__new__) == id(object.__new__)
        require(is_plain and kind.__module__ != "builtins", f"{path}, which is a {kind.__name__}")
        return ["object", self._attributes(value, path)]

    def _attributes(self, owner: object, path: str) -> dict[str, Any]:
        return {name: self(value, f"{path}.{name}") for name, value in _attributes(owner).items()}


class _Restorer:
    def __init__(self) -> None:
        self._met: list[Any] = []
        self._filled: set[int] = set()

    def __call__(self, saved: list[Any], new: Any, path: str) -> Any:
        """Return the saved value. `new` is what a new learner has in its place, or None."""
        if saved[0] == "value":
            return saved[1]
        if saved[0] == "same":
            return self._met[saved[1]]
        self._met.append(restored := self._restore(saved, new, path))
        return restored

    def _restore(self, saved: list[Any], new: Any, path: str) -> Any:
        kind, *content = saved
        if kind in ("array", "set"):
            return content[0].copy()
        if kind in _SEQUENCES:
            others = iter(new if isinstance(new, list | tuple | deque) else ())
            items = [self(item, next(others, None), f"an item of {path}") for item in content[0]]
            return _SEQUENCES[kind](items, *content[1:])
        if kind == "dict":
            given = new if isinstance(new, dict) else {}
            return {k: self(item, given.get(k), f"{path}[{k!r}]") for k, item in content[0].items()}
        absent = f"{path}, which a new learner does not have"
        if kind == "function":
            require(callable(new) and getattr(new, "__name__", "") == content[0], absent)
            return new
        require(id(new) not in self._filled, f"{path}, which a new learner shares with another")
        self._filled.add(id(new))
        if kind == "generator":
            require(isinstance(new, np.random.Generator), absent)
            new.bit_generator.state = content[0]
            return new
        require(
            not isinstance(new, _PLAIN) and isinstance(new, Learner) == (kind != "object"), absent
        )
        require(
            not (inspect.isroutine(new) or inspect.isclass(new) or inspect.ismodule(new)), absent
        )
        if kind == "kernel":
            _restore_learner(new, *content[:2])
        before = _attributes(new)
        if kind == "object" and (unsaved := before.keys() - content[-1].keys()):
            raise DamageError(f"{path}.{min(unsaved)}, which only a new learner has")
        for name, item in content[-1].items():
            require(name in before or not name.startswith("__"), absent)
            object.__setattr__(new, name, self(item, before.get(name), f"{path}.{name}"))
        return new


def _restore_learner(learner: Learner, fields: dict[str, Any], members: list[Any]) -> None:
    if isinstance(learner, IProd) and "kernel.weigher.integers" in fields:
        learner.resize(len(fields["kernel.weigher.integers"]) - 2)
    fields = migrated(learner, fields)
    restore_kernel(learner.game, fields)
    for pool, saved in zip(_pools(learner.game), members, strict=True):
        restore_learners(pool, saved, learner.game)


def _pools(kernel: object) -> Iterator[PythonLearnerPool]:
    if isinstance(kernel, Callback) and isinstance(kernel.function, PythonLearnerPool):
        yield kernel.function
    elif isinstance(kernel, tuple):
        for part in kernel:
            yield from _pools(part)


def _is_subclassed(learner: Learner) -> bool:
    return not type(learner).__module__.startswith("expweights.")


def _attributes(owner: object) -> dict[str, Any]:
    """Return an object's own attributes, slots included, less any that our learners keep."""
    found = dict(getattr(owner, "__dict__", {}))
    for kind in type(owner).__mro__:
        for name, slot in vars(kind).items():
            if inspect.ismemberdescriptor(slot) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = getattr(owner, name)
    if not isinstance(owner, Learner):
        return found
    kernel = {id(piece) for _, piece in state_of(owner.game)}
    return {
        name: value
        for name, value in found.items()
        if not (
            name in ("_stream", "curvature_sink")
            or hasattr(value, "_fields")
            or id(value) in kernel
        )
    }
