"""The wrapper that lets any expert or convex learner follow a target that moves."""

import math
from collections.abc import Callable
from copy import deepcopy
from inspect import signature
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_count, as_finite, as_numbers
from ..core.errors import InputError
from ..core.jit import calls_python
from ..core.learner import ROUNDING, FeedbackSource, Learner, allocate_actions
from ..core.play import play, streams_as_compiled
from ..core.posteriors import Discrete
from ..core.vectors import assign, dot
from .rate_priors import Improper, second_order_bound
from .restarts import CompiledCopies, PythonCopies, Restarts, birth_mass, lives

_INHERITED = (
    "comparator_set",
    "concepts",
    "domain",
    "feedback_name",
    "feedback_range",
    "fills_domain",
    "may_fail",
    "range_remedy",
)
_MOST_BLOCKS = 256
"""Each block of a sequence's certificate replays a copy, which takes about a millisecond."""


class _Recording(NamedTuple):
    """A `FeedbackSource` that also writes each round's feedback and loss into a table."""

    source: FeedbackSource
    table: Floats

    def rounds(self) -> int:
        return self.source.rounds()

    def respond(self, t: int, action: Floats, feedback: Floats) -> None:
        self.source.respond(t, action, feedback)
        assign(self.table[t][:-1], feedback)
        self.table[t, -1] = dot(action, feedback)


class Adaptive(Learner):
    """Exponential Weights over restarted copies of a learner, to follow a target that moves.

    `make()` returns a new expert or convex learner, and is called once. About log₂ t copies of it run
    side by side, so a round costs that many of its rounds.

    `regret` and `bound` take any interval of rounds, `start` to `stop` as in a slice, and either one
    comparator or a comparator for each round. On an interval I the certificate is the sum of the
    learner's own on at most log₂|I| + 1 stretches, plus order √(|I|·ln t) times the largest regret to
    a copy. These need the feedback of every round; `history=False` saves that memory, and leaves only
    a fixed comparator over the whole run.

    >>> import expweights as ew
    >>> best = np.eye(3)[np.repeat([0, 1, 2], 300)]
    >>> run = ew.play(Adaptive(lambda: ew.Squint(3)), 1 - best)
    >>> round(run.regret(best)), round(run.bound(best))
    (24, 285)
    >>> run.learner.regret(best[300], 300, 600) <= run.learner.bound(best[300], 300, 600)
    True
    """

    takes_sequences = True
    concepts: Any = None
    """The class of a combinatorial learner, which reads losses and comparators given by name."""

    def __init__(self, make: Callable[[], Any], history: bool = True) -> None:
        self._new = new = _new_learner(make)
        action = as_finite(new.predict(), "Your learner's action", (None,))
        for name in _INHERITED if isinstance(new, Learner) else ("domain",):
            if hasattr(new, name):
                setattr(self, name, getattr(new, name))
        copies = CompiledCopies.of(new) if _stacks(new) else PythonCopies.of(new, len(action))
        self._restarts = Restarts.of(copies, action)
        super().__init__(self._restarts, len(action))
        # A row for each round, with room to spare: the feedback, and then the loss.
        self._history = np.zeros((0, self.dimension + 1)) if history else None
        self._recorded = 0

    @property
    def posterior(self) -> Discrete:
        """The weights of the copies alive, on their actions. The first copy is the oldest."""
        with self.lock:
            self.predict()
            restarts = self._restarts
            alive = restarts.alive()
            return Discrete(restarts.weights[1 : alive + 1], restarts.actions[:alive].copy())

    def as_rows(self, rows: ArrayLike) -> Floats:
        return super().as_rows(rows) if self.concepts is None else self._new.as_rows(rows)

    def update(self, feedback: ArrayLike) -> None:
        if self.concepts is not None:
            feedback = self.concepts.as_vector(feedback, self.feedback_name)
        with self.__lock__:
            action, records = self.predict(), self._next_rows(1)
            super().update(feedback)
            if records is not None:
                records[0, :-1] = row = self._stream[0]
                records[0, -1] = action.dot(row)
                self._recorded += 1

    def advance(self, rows: ArrayLike, keep_actions: bool) -> Floats | None:
        table = self.as_rows(rows)
        with self.lock:
            records = self._next_rows(len(table))
            actions = super().advance(table, keep_actions or records is not None)
            if records is not None and actions is not None:
                records[:, :-1], records[:, -1] = table, np.vecdot(actions, table)
                self._recorded += len(table)
        return actions if keep_actions else None

    def follow(self, source: FeedbackSource, actions: Floats) -> None:
        with self.lock:
            records = self._next_rows(source.rounds())
            super().follow(source if records is None else _Recording(source, records), actions)
            self._recorded += 0 if records is None else len(records)

    def changes_only_its_game(self) -> bool:
        return False

    def _next_rows(self, more: int) -> Floats | None:
        """Return the rows of the history that the next rounds are to fill."""
        if self._history is None:
            return None
        used = self._recorded
        if used + more > len(self._history):
            try:
                grown = allocate_actions(max(used + more, 2 * used), self.dimension + 1)
            except InputError:
                raise InputError(
                    "The history no longer fits in memory; pass history=False."
                ) from None
            grown[:used], self._history = self._history[:used], grown
        return self._history[used : used + more]

    def __getstate__(self) -> dict[str, Any]:
        kept = None if self._history is None else self._history[: self._recorded]
        return super().__getstate__() | {"_history": kept}

    def as_comparator(self, comparator: ArrayLike) -> Floats:
        return self._as_points(comparator, self.rounds)

    def _as_points(self, comparator: ArrayLike, rounds: int) -> Floats:
        """Return one checked point, or one for each of so many rounds."""
        check = self._new.as_comparator if isinstance(self._new, Learner) else super().as_comparator
        if self.concepts is not None and any(hasattr(comparator, x) for x in ("keys", "columns")):
            return check(comparator)  # It is by name. A sequence must be a plain array.
        points = as_numbers(comparator, "the comparator")
        if points.ndim < 2:
            return check(points)
        points = as_finite(points, "A comparator for each round", (rounds, self.dimension))
        for t in _switches(points)[:-1]:
            check(points[t])
        return points

    def regret(self, comparator: ArrayLike, start: int = 0, stop: int | None = None) -> float:
        """Return the loss of the rounds from `start` to `stop`, less the comparator's."""
        start, stop = self._interval(start, stop)
        points = self._as_points(comparator, stop - start)
        if points.ndim == 1 and stop - start == self.rounds:
            return super().regret(points)
        rows = self._rounds(start, stop)
        return float((rows[:, -1] - np.vecdot(rows[:, :-1], points)).sum())

    def bound(self, comparator: ArrayLike, start: int = 0, stop: int | None = None) -> float:
        """Return the certificate for `regret` with the same arguments.

        A sequence is cut where it switches. If it moves all the time it is cut into equal blocks, and
        each round pays its gradient's length times its distance from its block's mean.
        """
        start, stop = self._interval(start, stop)
        points = self._as_points(comparator, stop - start)
        if start == stop:
            return 0.0
        if not isinstance(self._new, Learner):
            return math.inf
        if points.ndim == 2:
            bound = self._sequence_bound(points, start)
        elif stop - start == self.rounds:
            variance = self._restarts.variances[1]
            bound = self._restarts.copies.first(self._new).bound(points)
            bound += self._copy_bound(0, stop, variance)
        else:
            bound = self._interval_bound(points, start, stop)
        # Clipping costs at most the growth of the unit.
        bound += float(self._restarts.totals.unit)
        return bound + ROUNDING * (bound + abs(float(self.game.totals.loss)))

    def _interval(self, start: int, stop: int | None) -> tuple[int, int]:
        stop = self.rounds if stop is None else as_count(stop, "stop", 0, self.rounds)
        return as_count(start, "start", 0, stop), stop

    def _rounds(self, start: int, stop: int) -> Floats:
        if self._history is None or self._recorded != self.rounds:
            raise InputError(
                "An interval or a sequence needs the history, which history=False and a state file "
                "leave out. A fixed comparator over the whole run needs none."
            )
        return self._history[start:stop]

    def _copy_bound(self, birth: int, end: int, variance: float) -> float:
        """Bound the clipped regret to a copy over its first rounds, given their variance in units."""
        totals = self._restarts.totals
        # The improper prior's mass grows with the unit, as it does with the rounds.
        growth = math.log1p(totals.log_growth / (0.5 + math.log(self.rounds + 1)))
        divergence = np.array([growth - math.log(birth_mass(birth))])
        theorem = second_order_bound(Improper(), np.array([variance]), divergence, self.rounds)
        return float(totals.unit) * min(theorem, end - birth)

    def _interval_bound(self, point: Floats, start: int, stop: int) -> float:
        bound, unit = 0.0, max(float(self._restarts.totals.unit), 1e-300)
        for birth, end in lives(start, stop):
            rows, learner = self._rounds(birth, end), deepcopy(self._new)
            actions = play(learner, rows[:, :-1]).actions
            assert actions is not None
            regrets = (
                np.minimum(np.abs(rows[:, -1] - np.vecdot(rows[:, :-1], actions)), unit) / unit
            )
            bound += learner.bound(point) + self._copy_bound(birth, end, float(regrets @ regrets))
        return bound

    def _sequence_bound(self, points: Floats, start: int) -> float:
        """Return the least certificate among some ways to cut the rounds into blocks."""
        switches, least = _switches(points), math.inf
        if len(switches) <= _MOST_BLOCKS + 1:
            least = self._blocks_bound(points, start, switches)
        length, rises, last = 1 << (start + len(points)).bit_length(), 0, math.inf
        while rises < 2 and length >= max(len(points) / min(len(switches), _MOST_BLOCKS), 1):
            # Blocks that start at multiples of their length are each one copy's first rounds.
            cuts = np.unique([0, *range(-start % length, len(points), length), len(points)])
            bound = self._blocks_bound(points, start, cuts)
            rises = rises + 1 if bound > last else 0
            length, last, least = length // 2, bound, min(bound, least)
        return least

    def _blocks_bound(self, points: Floats, start: int, cuts: Any) -> float:
        bound = 0.0
        for first, end in pairwise(map(int, cuts)):
            block, rows = points[first:end], self._rounds(start + first, start + end)[:, :-1]
            centre = block[0] + (block - block[0]).mean(axis=0)
            moves = [
                np.linalg.norm(rows, order, axis=1) * np.linalg.norm(block - centre, dual, axis=1)
                for order, dual in ((2, 2), (np.inf, 1))
            ]
            bound += float(np.minimum(*moves).sum())
            bound += self._interval_bound(centre, start + first, start + end)
        return bound


def _switches(points: Floats) -> Any:
    """Return the first round of each stretch in which the points stay the same, and then the end."""
    is_first = np.append(True, (points[1:] != points[:-1]).any(axis=1))[: len(points)]
    return np.append(np.flatnonzero(is_first), len(points))


def _new_learner(make: Callable[[], Any]) -> Any:
    example = "as lambda: ew.Squint(5)"
    if not callable(make):
        raise InputError(
            f"Adaptive takes a function that makes a learner, {example}, not {make!r}."
        )
    try:
        signature(make).bind()
    except TypeError:
        raise InputError(f"Adaptive calls make() with no arguments; write it {example}.") from None
    except ValueError:  # It has no signature to check.
        pass
    learner = make()
    if isinstance(learner, type) or not all(hasattr(learner, x) for x in ("predict", "update")):
        raise InputError(f"make() gave {learner!r}, which is no learner with predict and update.")
    if not getattr(learner, "takes_gradients", True):
        raise InputError(
            f"Adaptive weights its copies by their losses or gradients, which {learner!r} is not told."
        )
    if isinstance(learner, Learner) and learner.rounds:
        raise InputError("make() must give a new learner; this one has already been updated.")
    return deepcopy(learner)


def _stacks(learner: Any) -> bool:
    """Tell whether all of a learner's state is in a kernel of fixed size."""
    return (
        streams_as_compiled(learner)
        and learner.changes_only_its_game()
        and not calls_python(learner.game)
    )
