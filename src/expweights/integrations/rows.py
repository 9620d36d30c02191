"""One row at a time through a model, without the general path's reading of its input."""

import struct
from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock
from typing import Any

from ..core.arrays import Floats
from ..forecast.loop import ACCEPTED
from ..forecast.model import Model
from ..forecast.stream.buffer import RowBuffer


class RowCalls:
    """Forecasts and learns single rows in a model's first group. The model must not grow.

    A row is outputs x forecasters, as an array or a flat list. A bad value changes nothing, so the
    caller can then take the general path. Threads that share this must hold a lock for each call.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.groups, self.lock = model, model.groups, Lock()

    @cached_property
    def _buffer(self) -> RowBuffer:
        return RowBuffer(self.model, 1, has_confidence=False)

    @cached_property
    def _views(self) -> tuple[Callable[..., None], Any, Any]:
        """A writer of the row, and views of the outcome and prediction. NumPy is slower for so few."""
        rounds, played = self._buffer.rounds, self._buffer.played
        row = rounds.forecasts.data
        write = partial(struct.Struct(f"{rounds.forecasts.size}d").pack_into, row, 0)
        return write, rounds.outcomes.data, played.predictions[0].data

    def forecast(self, row: Floats | list[Any]) -> list[float] | None:
        """Return the row's forecast for each output, or None if it has a bad value."""
        buffer, (write, _, prediction) = self._buffer, self._views
        if isinstance(row, list):
            try:
                write(*row)
            except struct.error:
                return None
        else:
            buffer.rounds.forecasts[0] = row
        return prediction.tolist() if buffer.forecast() == ACCEPTED else None

    def learn(self, row: Floats | list[Any] | None, outcome: float) -> bool:
        """Learn a row's outcome, and tell whether both were accepted. None is the last row forecast."""
        if row is not None and self.forecast(row) is None:
            return False
        self._views[1][0] = outcome
        return self._buffer.learn() == ACCEPTED

    def __reduce__(self) -> tuple[Any, ...]:
        return RowCalls, (self.model,)  # The buffer holds addresses, so a copy makes its own.
