"""Buffers bound once to the event loop, so that a streaming call has only to fill them."""

import struct
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...core.jit import bind, calls_python
from ...core.kernels import rolling_back
from ..intervals.levels import Forecast
from ..intervals.model import IntervalModel
from ..intervals.spread import POINT, find_spreads
from ..loop import ACCEPTED, GROUP, make_spans, walk
from ..model import Model
from ..rounds import Played, Rounds
from .forecasters import Forecasters

MOST_BUFFERS = 8

_FLOAT64 = np.dtype(np.float64)

_FORECAST, _LEARN, _LEARN_LATEST = range(3)
"""The spans of a buffer."""


class RowBuffer:
    """Arrays for one block of rows. `forecast` and `learn` return what `loop.walk` does."""

    def __init__(self, model: Model, rows: int, has_confidence: bool) -> None:
        self._is_pooled = model.setting.pooled
        row = (
            (1, 2) if isinstance(model, IntervalModel) else (model.task.outputs, model.forecasters)
        )
        self._unknown = Rounds.of(
            np.empty((rows, *row)),
            np.full(rows, np.nan),
            confidence=np.empty((rows, model.forecasters if has_confidence else 0)),
        )
        self.rounds = self._unknown._replace(
            outcomes=np.full(rows, np.nan), series=np.zeros(rows * self._is_pooled, np.int64)
        )
        self.played = model.allocate(rows)
        # Learning that starts from row 0 tells the rule that its forecasts are still current.
        self._spans = make_spans(
            0, forecast=([0, rows, 0], [rows, rows, 0]), learn=(0, [0, rows, rows])
        )
        self.forecast, self.learn = self._bind(model, _FORECAST), self._bind(model, _LEARN)
        self.place, self._groups = 0, self._spans[:, GROUP].data
        self._shared = self._unknown[1:]

    def _bind(self, model: Model, number: int) -> Callable[[], int]:
        span, order = self._spans[number : number + 1], np.arange(self.rounds.rows)
        step = bind(walk, model.groups, model.task, self.rounds, order, self.played, span)
        # Users' code may raise halfway through learning.
        if number != _FORECAST and calls_python((model.groups, model.task)):
            return lambda: rolling_back(step, model.groups[span[0, GROUP]])()
        return step

    def select(self, place: int) -> None:
        """Turn to a group, or in a pool to a series."""
        self.place = place
        if self._is_pooled:
            self.rounds.series.fill(place)
        else:
            self._groups[0] = self._groups[1] = self._groups[2] = place

    def fill(self, rounds: Rounds) -> None:
        """Write the rows' inputs, with anyone who has joined since asleep."""
        own, present = self.rounds, rounds.forecasts.shape[-1]
        if present == own.forecasts.shape[-1]:
            own.forecasts[:] = rounds.forecasts
        else:
            own.forecasts[..., :present], own.forecasts[..., present:] = rounds.forecasts, np.nan
        if own.confidence.size:
            own.confidence[:, :present], own.confidence[:, present:] = rounds.confidence, 0.0

    def take(self) -> tuple[Rounds, Played]:
        """Return copies of the rows and their forecasts. Arrays that never change are shared."""
        predictions, weights, offsets, memos = self.played
        # This is how a NamedTuple makes itself, less a Python call that would double the time.
        rounds = tuple.__new__(Rounds, (self.rounds.forecasts.copy(), *self._shared))
        if rounds.confidence.size:
            rounds = rounds._replace(confidence=rounds.confidence.copy())
        return rounds, tuple.__new__(Played, (predictions.copy(), weights, offsets, memos.copy()))


class PointBuffer(RowBuffer):
    """The buffer for one row of points, with short cuts for the commonest calls."""

    def __init__(self, model: Model, forecasters: Forecasters) -> None:
        super().__init__(model, 1, has_confidence=False)
        names = forecasters.names
        self._is_named, self._asleep = forecasters.is_named, dict.fromkeys(names, np.nan)
        self._in_order, self._pack = itemgetter(*names), struct.Struct(f"{len(names)}d").pack_into
        self._row: Any = self.rounds.forecasts[0, 0]
        # Memory views are several times quicker than NumPy for a few numbers.
        self._row_view = self._row.data
        self._prediction: Any = self.played.predictions[0].data
        self.outcome: Any = self.rounds.outcomes.data
        self.learn_latest = self._bind(model, _LEARN_LATEST)
        """Learn `outcome`, if nothing has been learned since the row was forecast."""

    def forecast_row(self, forecasts: Any, place: int) -> Any:
        """Forecast a plain dict or array. For anything else, or a bad value, return None."""
        if type(forecasts) is dict and self._is_named:
            if len(forecasts) != len(self._asleep):
                forecasts = self._asleep | forecasts
                if len(forecasts) != len(self._asleep):
                    return None
            try:
                self._pack(self._row_view, 0, *self._in_order(forecasts))
            except (KeyError, TypeError, struct.error):
                return None
        elif (
            type(forecasts) is np.ndarray
            and not self._is_named
            and forecasts.shape == self._row.shape
            and forecasts.dtype is _FLOAT64
        ):
            self._row[:] = forecasts
        else:
            return None
        if place != self.place:
            self.select(place)
        return self._prediction[0] if self.forecast() == ACCEPTED else None

    def take_intervals(self) -> tuple[Rounds, Played] | None:
        """Return what `take` does, for the intervals of the row that `forecast_row` was given."""
        return None


class IntervalBuffer(PointBuffer):
    """The same short cuts, which also forecast and learn the intervals around the point."""

    def __init__(self, model: Model, forecasters: Forecasters, intervals: IntervalModel) -> None:
        super().__init__(model, forecasters)
        self._intervals = second = RowBuffer(intervals, 1, has_confidence=False)
        own, values = self.rounds, second.rounds.forecasts
        self._find_spread = bind(find_spreads, own.forecasts, own.confidence, values)
        self._values: Any = values[0, 0].data
        self._ends, self._split = second.played.predictions[0].data, intervals.levels.split
        learn_point, outcome = self.learn_latest, self.outcome
        its_outcome: Any = second.rounds.outcomes.data

        def learn_both() -> int:
            if (refused := learn_point()) != ACCEPTED:
                return refused
            its_outcome[0] = outcome[0]
            return second.learn()

        self.learn_latest = learn_both

    def forecast_row(self, forecasts: Any, place: int) -> Forecast | None:
        if (point := PointBuffer.forecast_row(self, forecasts, place)) is None:
            return None
        if place != self._intervals.place:
            self._intervals.select(place)
        self._values[POINT] = point
        self._find_spread()
        self._intervals.forecast()
        return tuple.__new__(Forecast, (point, *self._split(self._ends)))

    def take_intervals(self) -> tuple[Rounds, Played]:
        return self._intervals.take()


class BufferedModel:
    """A model that forecasts and learns the rows of one series at a time.

    Buffers hold the model's addresses, so make a new one of these whenever the model has grown.
    """

    def __init__(
        self, model: Model, forecasters: Forecasters, interval_model: IntervalModel | None = None
    ) -> None:
        self.model, self.forecasters, self.interval_model = model, forecasters, interval_model
        self.intervals: BufferedModel | None = None
        """The same for the model of intervals, if there is one."""
        if interval_model is not None:
            self.intervals = BufferedModel(interval_model, Forecasters())
        self.point_buffer: PointBuffer | None = None
        """The buffer for one row of points without confidence, once there has been such a row."""
        self._buffers: dict[tuple[int, bool], RowBuffer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferedModel, (self.model, self.forecasters, self.interval_model)

    def forecast(self, rounds: Rounds, place: int) -> tuple[Rounds, Played]:
        """Return a copy of the rows, and their forecasts. Raise `BadValueError` for a bad row."""
        if rounds.forecasts.size == 0:
            played = self.model.allocate(rounds.rows)
            played.predictions.fill(np.nan)
            return rounds, played._replace(memos=np.empty((rounds.rows, 0)))
        buffer = self._filled(rounds, place)
        refused = buffer.forecast()
        if refused != ACCEPTED:
            raise self.model.refusal(buffer.rounds, refused)
        return buffer.take()

    def learn(self, rounds: Rounds, played: Played, outcomes: Floats | float, place: int) -> None:
        """Learn the outcomes, already checked, of what `forecast` returned."""
        if rounds.forecasts.size:
            buffer = self._filled(rounds, place)
            buffer.rounds.outcomes[:] = outcomes
            buffer.played.predictions[:], buffer.played.memos[:] = played.predictions, played.memos
            buffer.learn()

    def _filled(self, rounds: Rounds, place: int) -> RowBuffer:
        size = len(rounds.outcomes), rounds.confidence.size > 0
        buffer = self._buffers.get(size)
        if buffer is None:
            if len(self._buffers) >= MOST_BUFFERS:
                self._buffers.popitem()
            is_point = not (self.model.task.quantiles or self.model.task.classes)
            if size == (1, False) and self.interval_model is not None:
                buffer = IntervalBuffer(self.model, self.forecasters, self.interval_model)
                self.point_buffer = buffer
            elif size == (1, False) and is_point:
                buffer = self.point_buffer = PointBuffer(self.model, self.forecasters)
            else:
                buffer = RowBuffer(self.model, *size)
            self._buffers[size] = buffer
        if place != buffer.place:
            buffer.select(place)
        buffer.fill(rounds)
        return buffer
