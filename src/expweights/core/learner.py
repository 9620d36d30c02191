"""The calls that every learner answers, and the one loop behind both streaming and `play`."""

import math
import numbers
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Final, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .arrays import LARGEST_VALUE, Floats, as_finite, as_floats, require_within
from .errors import InputError
from .jit import bind, calls_python, inline
from .jit.lanes import anywhere, inside, lanes, muladd, total
from .kernels import Scalars, rolling_back, writable
from .sources import CurvatureSink, NoCurvature
from .vectors import assign

ROUNDING = 1e-12
"""The relative allowance in a certificate that some runs attain exactly."""

MOST_KEPT = 4_000_000_000
"""The most numbers that a run keeps as its actions: 32 GB."""

_ARRAY: Final = np.ndarray  # Looking it up would slow each streamed round.


class Kernel(Protocol):
    """A learner's compiled part. See `core.kernels` for what it may hold."""

    def act(self, action: Floats) -> None:
        """Write the next action. This is called once before each `learn`."""

    def learn(self, action: Floats, feedback: Floats) -> None:
        """Learn from the feedback on that action."""


class FeedbackSource(Protocol):
    """Where the rounds' feedback comes from. It is a kernel too."""

    def rounds(self) -> int: ...

    def respond(self, t: int, action: Floats, feedback: Floats) -> None:
        """Write the feedback on round t's action."""


class Rows(NamedTuple):
    """Feedback fixed in advance, a row a round."""

    rows: Floats

    def rounds(self) -> int:
        return len(self.rows)

    def respond(self, t: int, action: Floats, feedback: Floats) -> None:
        assign(feedback, self.rows[t])


class GameTotals(Scalars):
    rounds: float = 0.0
    loss: float = 0.0  # Σ ⟨action, feedback⟩
    has_acted: float = 0.0


class Game(NamedTuple):
    """A kernel with its next action, and the sums that regret is measured from."""

    kernel: Kernel
    action: Floats
    summed_feedback: Floats  # Empty if the feedback is no gradient.
    totals: GameTotals
    scratch: Floats  # This round's feedback.

    def record(self, feedback: Floats) -> None:
        loss = 0.0
        for k in lanes(self.summed_feedback.size):
            loss = muladd(self.action[k], feedback[k], loss)
            self.summed_feedback[k] += feedback[k]
        self.totals.loss += total(loss)
        self.totals.rounds += 1.0


@inline
def _advance(game: Game, source: FeedbackSource, actions: Floats) -> None:
    """Play all of a source's rounds, then act for the next. Fill `actions` unless it is empty."""
    for t in range(source.rounds() + 1):
        if t > 0 or not game.totals.has_acted:
            game.kernel.act(game.action)
            game.totals.has_acted = 1.0
        if t < source.rounds():
            if len(actions):
                assign(actions[t], game.action)
            source.respond(t, game.action, game.scratch)
            game.record(game.scratch)
            game.kernel.learn(game.action, game.scratch)


def _advance_if_within(game: Game, source: Rows, actions: Floats, low: float, high: float) -> bool:
    """Like `_advance`, but do nothing and return False if any feedback is outside [low, high]."""
    for t in range(source.rounds()):
        row = source.rows[t]
        for k in lanes(row.size):
            if anywhere(inside(k) & ((row[k] < low) | (row[k] > high) | (row[k] != row[k]))):
                return False
    _advance(game, source, actions)
    return True


def allocate_actions(rounds: int, dimension: int) -> Floats:
    if rounds * dimension <= MOST_KEPT:
        with suppress(MemoryError):
            return np.empty((rounds, dimension))
    raise InputError(
        f"Keeping {rounds:,} actions of {dimension:,} numbers takes "
        f"{8e-9 * rounds * dimension:,.0f} GB; pass keep_actions=False."
    )


class Learner:
    """An online learner: it acts, learns from feedback, and gives a proven bound on its regret.

    A subclass passes its kernel to this constructor and supplies `bound`. Learners can be pickled
    and copied. Input that is refused leaves the learner as it was. Threads that update one learner
    take turns.
    """

    __slots__ = ("__dict__", "__lock__", "__weakref__")  # A lock is no part of what is saved.

    feedback_name = "feedback"
    feedback_range = (-LARGEST_VALUE, LARGEST_VALUE)
    range_remedy = ""
    may_fail = False
    """Set this where the kernel can raise, so that a failed call is rolled back."""
    curvature_sink: CurvatureSink = NoCurvature()
    takes_gradients = True
    takes_sequences = False
    """Set this where a comparator may be a point for each round."""

    def __init__(self, kernel: Kernel, dimension: int, outcome_size: int | None = None) -> None:
        """Give `outcome_size` if the feedback is an outcome of that length, and not a gradient."""
        self.dimension, self.__lock__ = dimension, threading.RLock()
        if outcome_size is not None:
            self.takes_gradients = False
        action, feedback = np.zeros(dimension), np.zeros(outcome_size or dimension)
        summed = np.zeros(0 if outcome_size else dimension)
        self.game = Game(kernel, action, summed, GameTotals(), feedback)
        self.may_fail = self.may_fail or calls_python(kernel)

    @property
    def rounds(self) -> int:
        """The number of updates so far."""
        return int(self.game.totals.rounds)

    @property
    def lock(self) -> threading.RLock:
        """Held by every call that runs the kernel. Hold it yourself to make several calls as one."""
        return self.__lock__

    def predict(self) -> Floats:
        """Return this round's action."""
        self.__lock__.acquire()  # This and `release` take half as long as `with`.
        try:
            return self._action.copy()
        finally:
            self.__lock__.release()

    def update(self, feedback: ArrayLike) -> None:
        """Learn from the feedback on this round's action."""
        self.__lock__.acquire()
        try:
            row, view, step = self._stream
            if type(feedback) is not _ARRAY:
                feedback = self._as_row(feedback)
            try:
                view[:] = feedback  # This checks shape and type too, in half of NumPy's time.
            except ValueError:
                row[:] = self._as_row(feedback)
            if not step():
                require_within(row, self.feedback_name, *self.feedback_range, self.range_remedy)
        finally:
            self.__lock__.release()

    def _as_row(self, feedback: ArrayLike) -> Floats:
        size = self.game.scratch.size
        if size == 1 and isinstance(feedback, numbers.Real):
            feedback = [feedback]
        return as_floats(feedback, self.feedback_name, (size,))

    def regret(self, comparator: ArrayLike) -> float:
        """Return the loss so far, less that of a comparator who always played the same."""
        point = self.as_comparator(comparator)
        return float(self.game.totals.loss - point @ self.game.summed_feedback)

    def bound(self, comparator: ArrayLike) -> float:
        """Return the certificate: a proven limit on `regret(comparator)`, or else infinity."""
        self.as_comparator(comparator)
        return math.inf

    def curvature(self, comparator: ArrayLike) -> float:
        """Return the part of `bound` that a loss as curved as the learner assumes would cancel."""
        return 0.0

    def as_comparator(self, comparator: ArrayLike) -> Floats:
        """Return a comparator as an array, refusing one that the certificate does not cover."""
        return as_finite(comparator, "the comparator", (self.dimension,))

    def as_rows(self, rows: ArrayLike) -> Floats:
        """Return feedback as a table with a row for each round."""
        return as_floats(rows, self.feedback_name, (None, self.game.scratch.size))

    def advance(self, rows: ArrayLike, keep_actions: bool) -> Floats | None:
        """Do what `predict` and `update` would for each row, and return the actions if kept."""
        table = self.as_rows(rows)
        actions = allocate_actions(len(table) if keep_actions else 0, self.dimension)
        with self.__lock__:
            self.make_room(len(table))
            if not self._bind_rows(table, actions)():
                require_within(table, self.feedback_name, *self.feedback_range, self.range_remedy)
        return actions if keep_actions else None

    def changes_only_its_game(self) -> bool:
        """Tell whether all that it learns is in `game`, whose arrays keep their sizes."""
        return True

    def make_room(self, more: int) -> None:
        """Allocate for `more` further rounds. Only a kernel that grows with the rounds needs to."""

    def follow(self, source: FeedbackSource, actions: Floats) -> None:
        """Play a source's rounds, and fill `actions` unless it is empty."""
        with self.__lock__:
            self.make_room(source.rounds())
            bind(_advance, self.game, source, actions)()

    def _bind_rows(self, rows: Floats, actions: Floats | None = None) -> Callable[[], bool]:
        actions = np.empty((0, self.dimension)) if actions is None else actions
        step = bind(_advance_if_within, self.game, Rows(rows), actions, *self.feedback_range)
        return rolling_back(step, self.game) if self.may_fail else step

    @cached_property
    def _action(self) -> Floats:
        with self.__lock__:
            self._bind_rows(np.empty((0, self.dimension)))()
        return self.game.action

    @cached_property
    def _stream(self) -> tuple[Floats, Any, Callable[[], bool]]:
        rows = np.empty((1, self.game.scratch.size))
        return rows[0], rows[0].data, self._bind_rows(rows)

    def replace_kernel(self, kernel: Kernel) -> None:
        """Continue with another kernel, such as a larger copy."""
        self.game = self.game._replace(kernel=kernel)
        vars(self).pop("_stream", None)

    def __getstate__(self) -> dict[str, Any]:
        # Bound calls hold addresses, so a copy makes its own.
        return {
            name: part for name, part in vars(self).items() if name not in ("_action", "_stream")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state, state["game"]))
        self.__lock__ = threading.RLock()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.dimension} dimensions, after {self.rounds} rounds>"
