"""Run a user's own expert learner, written in plain Python, wherever a weigher can go."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, as_distribution
from ..core.errors import InputError
from ..core.jit import Callback, call_back
from ..core.kernels import Scalars
from ..core.vectors import add_multiple, assign, scale
from .base import Comparators

MakeLearner = Callable[[int], Any]
"""From k to an object with `predict()` and `update(losses)`, for k losses in [0, 1]."""

REMEMBERED_ROUNDS = 256
_WEIGH, _ABSORB, _ADMIT = 0.0, 1.0, 2.0


class PythonLearner:
    """One user's learner, for the experts seen so far.

    Its number of experts is fixed, so a newcomer means a new learner, updated on the latest rounds.
    """

    def __init__(self, make: MakeLearner) -> None:
        self.make = make
        self.recent: deque[Floats] = deque(maxlen=REMEMBERED_ROUNDS)
        self.experts = np.zeros(0, dtype=np.int64)
        self.learner: Any = None
        self.action = np.zeros(0)  # The learner's own.
        self.is_provisional = True

    def rebuild(self, experts: np.ndarray[Any, Any]) -> None:
        self.experts = experts
        self.learner = self.make(len(experts))
        if not (hasattr(self.learner, "predict") and hasattr(self.learner, "update")):
            raise InputError(f"The rule gave {self.learner!r}, which lacks predict or update.")
        self._act()
        for regrets in self.recent:
            self._update(np.pad(regrets, (0, max(experts[-1] + 1 - len(regrets), 0))))

    def admit(self, seen: Floats) -> None:
        self.is_provisional = False
        if not np.array_equal(np.flatnonzero(seen), self.experts):
            self.rebuild(np.flatnonzero(seen))

    def weigh(self, weights: Floats) -> None:
        if self.is_provisional and len(self.experts) != len(weights):
            self.rebuild(np.arange(len(weights)))
        weights[:] = 1.0 / len(self.experts)
        weights[self.experts] = self.action

    def absorb(self, regrets: Floats) -> None:
        self._update(regrets)
        self.recent.append(regrets.copy())

    def _update(self, regrets: Floats) -> None:
        losses = np.clip((1.0 - regrets[self.experts]) / 2, 0.0, 1.0)
        self.learner.update(losses)
        self._act()

    def _act(self) -> None:
        self.action = as_distribution(
            self.learner.predict(), "Your learner's weights", len(self.experts)
        )


class _Exchange(NamedTuple):
    """Shared by a pool and its kernel. joblib keeps a tuple shared, but would copy a bare array."""

    values: Floats


class PythonLearnerPool:
    """The users' learners behind one kernel or stack of kernels, and the callback to them."""

    def __init__(self, make: MakeLearner) -> None:
        self.make = make
        self.members: list[PythonLearner] = []
        self.exchange = _Exchange(np.zeros(0))

    def weigher(self, experts: int) -> "PythonWeigher":
        self.exchange = _Exchange(np.zeros(experts))
        return PythonWeigher(np.zeros(experts), _Slot(), Callback(self), self.exchange)

    def __call__(self, request: float, number: float) -> float:
        if number < 0:
            number = len(self.members)
            self.members.append(PythonLearner(self.make))
        member = self.members[int(number)]
        (member.weigh, member.absorb, member.admit)[int(request)](self.exchange.values)
        return number


class _Slot(Scalars):
    index: float = -1.0  # Of this kernel's learner in the pool, or -1 before it has one.


class PythonWeigher(NamedTuple):
    """A `Weigher` that forwards each call to its learner in a `PythonLearnerPool`."""

    regrets: Floats
    slot: _Slot
    pool: Callback
    scratch: _Exchange

    def call(self, request: float) -> None:
        self.slot.index = call_back(self.pool, request, self.slot.index)

    def weigh(self, weights: Floats) -> None:
        self.call(_WEIGH)
        assign(weights, self.scratch.values)

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        assign(self.scratch.values, regrets, factor)
        add_multiple(self.regrets, factor, regrets)
        self.call(_ABSORB)

    def admit(self, seen: Floats) -> None:
        assign(self.scratch.values, seen)
        self.call(_ADMIT)

    def rescale(self, factor: float) -> None:
        scale(self.regrets, factor)

    def restart(self) -> float:
        self.rescale(0.0)
        return 0.0

    def bound(self, comparators: Comparators) -> Floats:
        # The learner is neither rescaled nor restarted, so its own theorem does not carry over.
        return np.full_like(comparators.divergence(), math.inf)

    def worst_case(self, comparators: Comparators, rounds: Floats, log_span: Floats) -> Floats:
        return self.bound(comparators)
