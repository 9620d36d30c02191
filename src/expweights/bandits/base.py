"""What the bandits share: one number of feedback, a stated range for it, and two kinds of regret."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LARGEST_VALUE, Floats, as_finite, as_floats, require_within
from ..core.errors import InputError
from ..core.jit import bind
from ..core.jit.lanes import nearest_integer
from ..core.kernels import Scalars, rolling_back
from ..core.learner import Game, Learner, allocate_actions
from ..core.vectors import add_multiple, assign, dot
from .action_sets import ActionSet, Placement

_GRID = 2.0**32
_SLACK = 1e-6  # Of the range: a loss that was scaled to fit may overshoot by rounding.

_Stream = tuple[Floats, Any, Callable[[], int]]
"""The next action, a buffer for its loss, and the bound call that learns from that loss."""


class Strategy(Protocol):
    """A bandit algorithm, on its action set's points and losses in [-1, 1]. It is a kernel."""

    def act(self, point: Floats) -> int:
        """Write a random point, and return its index if the actions are finitely many."""

    def learn(self, point: Floats, loss: float, estimate: Floats) -> float:
        """Write ĝ and return ĉ, such that ĉ + ⟨u, ĝ⟩ is unbiased for the loss of any point u."""

    def bound(self) -> float:
        """Return the limit on expected regret, after a round or more. This is never compiled."""


class LossRange(NamedTuple):
    """The losses that are accepted, and the map that takes them into [-1, 1]."""

    low: float
    high: float
    middle: float
    unit: float

    @classmethod
    def of(cls, limits: ArrayLike, shifts: bool) -> Self:
        """Centre the range if `shifts`, which says that the algorithm models a constant loss."""
        low, high = as_finite(limits, "loss_range", (2,)).tolist()
        if not high - low >= 1.0 / LARGEST_VALUE:
            raise InputError(f"loss_range must be (low, high) with low < high, not {low, high}.")
        middle = 0.5 * (low + high) if shifts else 0.0
        return cls(low, high, middle, max(high - middle, middle - low))

    def holds(self, loss: Any) -> Any:
        slack = _SLACK * (self.high - self.low)
        return (loss >= self.low - slack) & (loss <= self.high + slack)

    def standardise(self, loss: float) -> float:
        # ⟨w, g⟩ differs in its last bits with the order of summation, and a random walk magnifies
        # that. On a grid, a user's loop and `play` learn from the same number.
        rounded: float = nearest_integer((loss - self.middle) / self.unit * _GRID) / _GRID
        return min(max(rounded, -1.0), 1.0)


class PlayerTotals(Scalars):
    index: float = -1.0
    streamed_excess: float = 0.0  # Σ (loss - ĉ) over the rounds whose loss vector was never seen.


class Player(NamedTuple):
    """A strategy in the user's coordinates and units."""

    strategy: Strategy
    placement: Placement
    losses: LossRange
    point: Floats
    estimate: Floats
    streamed_estimates: Floats
    totals: PlayerTotals

    def act(self, action: Floats) -> None:
        index = self.strategy.act(self.point)
        self.placement.place(self.point, index, action)
        self.totals.index = index

    def learn_loss(self, loss: float, streamed: bool) -> None:
        loss = self.losses.standardise(loss)
        intercept = self.strategy.learn(self.point, loss, self.estimate)
        if streamed:
            self.totals.streamed_excess += loss - intercept
            add_multiple(self.streamed_estimates, 1.0, self.estimate)


def _advance(
    game: Game, player: Player, rows: Floats, streamed_loss: Floats, actions: Floats
) -> int:
    """Play a round for each row, then act for the next. Return the first refused row, or -1.

    With one loss in `streamed_loss`, the row is all zeros. Otherwise the row is the loss vector,
    and perhaps an intercept.
    """
    for t in range(len(rows) + 1):
        if t > 0 or not game.totals.has_acted:
            player.act(game.action)
            game.totals.has_acted = 1.0
        if t < len(rows):
            row, d = rows[t], game.action.size
            loss = streamed_loss[0] if streamed_loss.size else dot(game.action, row) + row[d:].sum()
            if not player.losses.holds(loss):
                return t
            if len(actions):
                assign(actions[t], game.action)
            game.record(row[:d])
            player.learn_loss(loss, streamed_loss.size > 0)
    return -1


class BanditLearner(Learner):
    """A learner that draws its action at random and observes only that action's loss."""

    __slots__ = ("_pending", "_stream")  # Slots save a tenth of a streamed round.

    takes_gradients = False

    def __init__(
        self, strategy: Strategy, actions: ActionSet, losses: LossRange, intercept: bool
    ) -> None:
        point, estimate, streamed = (np.zeros(actions.rank) for _ in range(3))
        self._player = Player(
            strategy, actions.placement, losses, point, estimate, streamed, PlayerTotals()
        )
        self._actions, self._width = actions, actions.dimension + bool(intercept)
        self._pending = False
        self._stream: _Stream | None = None  # type: ignore[assignment]
        super().__init__(self._player, actions.dimension)  # type: ignore[arg-type]

    def predict(self) -> Floats:
        """Return this round's action. It stays the same until `update`."""
        self.__lock__.acquire()  # This and `release` take half as long as `with`.
        try:
            action, _, _ = self._stream or self._bind_stream()
            self._pending = True
            return action.copy()
        finally:
            self.__lock__.release()

    def update(self, feedback: ArrayLike) -> None:
        """Learn from the loss of the action that `predict` gave."""
        self.__lock__.acquire()
        try:
            if not self._pending:
                raise InputError(
                    "No action is waiting for its loss; call predict() before update()."
                )
            _, loss, step = self._stream or self._bind_stream()
            loss[0] = (
                feedback if isinstance(feedback, float) else as_floats(feedback, "The loss", ())
            )
            if step() >= 0:
                as_finite(loss[0], "The loss")
                raise self._out_of_range(f"The loss is {loss[0]:.8g}")
            self._pending = False
        finally:
            self.__lock__.release()

    def as_rows(self, rows: ArrayLike) -> Floats:
        return as_floats(rows, "losses", (None, self._width))

    def advance(self, rows: ArrayLike, keep_actions: bool) -> Floats | None:
        """Play against hidden loss vectors, each of which must keep every action's loss in range."""
        table = self.as_rows(rows)
        require_within(table, "losses", -LARGEST_VALUE, LARGEST_VALUE)
        intercepts = table[:, self.dimension :].sum(axis=1)
        extremes = np.add(self._actions.extremes(table[:, : self.dimension]), intercepts)
        if not (holds := self._player.losses.holds(extremes)).all():
            t, end = np.argwhere(~holds.T)[0]
            raise self._out_of_range(f"losses[{t}] gives an action the loss {extremes[end, t]:.8g}")
        actions = allocate_actions(len(table) if keep_actions else 0, self.dimension)
        step = bind(_advance, self.game, self._player, table, np.empty(0), actions)

        def play_all() -> None:
            if (t := step()) >= 0:
                raise self._out_of_range(f"losses[{t}] gives the action drawn too extreme a loss")

        with self.__lock__:
            rolling_back(play_all, self.game)()
            self._pending = self._pending and not len(table)
        return actions if keep_actions else None

    @property
    def estimate(self) -> Floats:
        """The last round's estimate ĝ: ⟨u - v, ĝ⟩ is unbiased for how much more u lost than v."""
        return self._player.losses.unit * self._actions.loss_vector(self._player.estimate)

    def regret(self, comparator: ArrayLike) -> float:
        """Return the regret against a fixed action, or an average of actions.

        It is exact for rounds of `play`. `update` never sees what the comparator lost, so for its
        rounds this is an unbiased estimate, and a noisy one.
        """
        player, point = self._player, self._actions.point_of(self.as_comparator(comparator))
        estimated = player.totals.streamed_excess - point @ player.streamed_estimates
        return super().regret(comparator) + player.losses.unit * float(estimated)

    def bound(self, comparator: ArrayLike) -> float:
        """Return a limit on the *expected* regret against a comparator chosen in advance.

        It is never more than the trivial limit, the loss range times the rounds. That is all that
        is left when a rate chosen by hand breaks the theorem's condition.
        """
        self.as_comparator(comparator)
        if self.rounds == 0:
            return 0.0
        losses = self._player.losses
        trivial = (losses.high - losses.low) * self.rounds
        return min(trivial, losses.unit * float(self._player.strategy.bound()))

    def best_point(self) -> Floats:
        """Return the action with the greatest `regret`. Rounds of `update` make it an estimate."""
        estimated = self._actions.loss_vector(self._player.streamed_estimates)
        total = self.game.summed_feedback + self._player.losses.unit * estimated
        return self._actions.minimiser(total)

    def as_comparator(self, comparator: ArrayLike) -> Floats:
        return self._actions.as_member(comparator, "The comparator")

    def _out_of_range(self, problem: str) -> InputError:
        low, high = self._player.losses[:2]
        return InputError(
            f"{problem}, outside [{low:g}, {high:g}]. Rescale the losses, or state their range with "
            "loss_range=(low, high)."
        )

    def _bind_loss(self, streamed_loss: Floats) -> Callable[[], int]:
        zeros, no_actions = np.zeros((len(streamed_loss), self.dimension)), np.empty((0, 0))
        step = bind(_advance, self.game, self._player, zeros, streamed_loss, no_actions)
        return rolling_back(step, self.game) if self.may_fail else step

    @cached_property
    def _action(self) -> Floats:
        with self.__lock__:
            self._bind_loss(np.empty(0))()
        return self.game.action

    def _bind_stream(self) -> _Stream:
        loss = np.zeros(1)
        self._stream = self._action, loss.data, self._bind_loss(loss)
        return self._stream

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_pending": self._pending}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._pending, self._stream = vars(self).pop("_pending"), None
