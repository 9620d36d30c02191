"""Combine forecasts as they arrive."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from datetime import timedelta
from os import PathLike
from pathlib import Path
from threading import RLock
from time import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import as_count, as_floats
from ...core.errors import InputError
from ...core.files import locked
from ...core.kernels import Stack, map_state
from ..bounds import BoundsChoice
from ..classes import class_indices
from ..intervals.levels import Levels, Numbers
from ..intervals.model import Coverage
from ..loop import ACCEPTED
from ..losses import LossChoice
from ..model import Model
from ..rules.registry import DEFAULT_RULE, RuleChoice
from ..state.container import write_chunks
from ..state.streams import decode_stream, encode_stream
from ..state.values import require_savable
from .buffer import PointBuffer
from .pending import PendingCall
from .stream import MAX_PENDING, Stream, StreamOptions

_NUMBERS = float, int
_NO_CALLS: Mapping[Hashable, PendingCall] = {}


class Combiner:
    """Combine forecasts one row or block at a time, and learn outcomes whenever they come.

    Forecasts are a mapping from names to numbers, or an array; None, NaN or a missing name is no
    forecast. Named forecasters may join at any time. With `levels` or `classes`, each forecaster
    gives a number for each, and so does the result. `prior` is a mass for every forecaster, given as
    the forecasts are. Each `series` is learned by itself, unless `pool` has them share what they
    learn. No forecast leaves `bounds`, which are (low, high); either may be None. A series keeps its
    latest `max_pending` keys, and older ones expire.

    With `intervals`, like [80, 95], or `quantiles`, like [0.1, 0.9], each forecast is a named tuple
    of the `point`, the `intervals` by percentage and the `quantiles` by level.

    A refused call changes nothing. Threads may share a combiner: their calls take turns.

    >>> live = Combiner(rule="squint")
    >>> live.predict({"ets": 10.25, "gbm": 9.75})
    10.0
    >>> live.update(10.2)
    >>> live.predict({"ets": 11.0, "gbm": 12.0}, key="tuesday")
    11.5
    >>> live.update(11.4, key="tuesday")
    >>> live.weights()["ets"] > 0.5
    True
    """

    _unstored: tuple[Hashable, Hashable, PointBuffer] | None
    """The key and series of a pending forecast, and the buffer that alone holds it.

    Its outcome often comes next, and then it need never be copied.
    """

    def __init__(
        self,
        rule: RuleChoice = DEFAULT_RULE,
        loss: LossChoice = None,
        *,
        levels: ArrayLike | None = None,
        classes: Sequence[Hashable] | None = None,
        prior: Mapping[Any, float] | ArrayLike | None = None,
        pool: bool = False,
        bounds: BoundsChoice = None,
        intervals: Numbers = None,
        quantiles: Numbers = None,
        max_pending: int = MAX_PENDING,
    ) -> None:
        levels_given = None if levels is None else as_floats(levels, "levels", (None,)).tolist()
        classes = None if classes is None else list(classes)
        if classes is not None:
            class_indices([], classes)
        if not isinstance(pool, bool | np.bool):
            raise InputError(f"pool must be True or False, not {pool!r}.")
        most = as_count(max_pending, "max_pending")
        interval_levels = Levels.of(intervals, quantiles)
        options = StreamOptions(
            rule, loss, levels_given, classes, prior, bool(pool), bounds, most, interval_levels
        )
        self._start(Stream.of(options))

    def predict(
        self,
        forecasts: Any,
        *,
        key: Hashable = None,
        series: Hashable = None,
        confidence: Any = None,
    ) -> Any:
        """Return the combined forecast of a row or a block, and keep it until its outcome comes.

        `confidence`, in [0, 1], has the form of point forecasts and says how far each counts. While
        a key is pending, a repeated call with the same inputs returns the same forecast.
        """
        self._lock.acquire()  # Here and in `update`, `with` would cost a tenth of the time.
        try:
            stream = self._stream if self._unstored is None else self._flushed()
            if series is not None:
                require_savable(series, "series")
            if key is not None:
                require_savable(key, "key")
                if series in (earlier := stream.pending.of_key.get(key, _NO_CALLS)):
                    return stream.repeat(earlier[series], stream.read(forecasts), confidence)
            place, buffer = stream.places.taken.get(series), stream.buffered.point_buffer
            if place is not None and buffer is not None and confidence is None:
                prediction = buffer.forecast_row(forecasts, place)
                if prediction is not None:
                    self._unstored = key, series, buffer
                    if key is not None:
                        self._unstored_at = time()
                        if len(stream.pending.by_age) >= stream.options.max_pending:
                            self._flushed()  # An older key may have to expire.
                    return prediction
            call = stream.issue(stream.read(forecasts), key, series, confidence)
            stream.keep(call)
            return stream.returned(call)
        finally:
            self._lock.release()

    def update(self, outcome: Any, *, key: Hashable = None, series: Hashable = None) -> None:
        """Learn the outcome of the forecast with this key, or else of the oldest one pending.

        A block takes an outcome for each row. None or NaN drops a forecast and teaches nothing.
        """
        self._lock.acquire()
        try:
            stream = self._stream
            if self._unstored is not None:
                its_key, its_series, buffer = self._unstored
                if (
                    (not stream.pending.by_age if key is None else key == its_key)
                    and series == its_series
                    and isinstance(outcome, _NUMBERS)
                ):
                    buffer.outcome[0] = outcome
                    if buffer.learn_latest() == ACCEPTED:
                        self._unstored = None
                        return
                self._flushed()
            call = stream.pending.find(key, series)
            stream.learn(call, stream.read_outcomes(outcome, len(call.rounds.outcomes)))
            stream.pending.remove(call)
        finally:
            self._lock.release()

    def peek(self, forecasts: Any, *, series: Hashable = None, confidence: Any = None) -> Any:
        """Return the forecast that `predict` would, and change nothing."""
        with self._lock:
            stream = self._flushed()
            if series is not None:
                require_savable(series, "series")
            if confidence is None and (buffer := stream.buffered.point_buffer) is not None:
                prediction = buffer.forecast_row(forecasts, stream.places.of(series))
                if prediction is not None:
                    return prediction
            given = stream.read(forecasts)
            if stream.forecasters.joined_by(given) is not stream.forecasters:
                stream = stream.copy(with_pending=False)
            return stream.returned(stream.forecast(given, None, series, confidence))

    def learn(
        self, forecasts: Any, outcome: Any, *, series: Hashable = None, confidence: Any = None
    ) -> Any:
        """Forecast, learn that forecast's outcome at once, and return the forecast."""
        with self._lock:
            stream = self._flushed()
            if series is not None:
                require_savable(series, "series")
            place, buffer = stream.places.taken.get(series), stream.buffered.point_buffer
            is_plain = confidence is None and isinstance(outcome, _NUMBERS)
            if is_plain and place is not None and buffer is not None:
                prediction = buffer.forecast_row(forecasts, place)
                if prediction is not None:
                    buffer.outcome[0] = outcome
                    if buffer.learn_latest() == ACCEPTED:
                        return prediction
            given = stream.read(forecasts)
            outcomes = stream.read_outcomes(outcome, len(given.values))
            call = stream.issue(given, None, series, confidence)
            stream.learn(call, outcomes)
            return stream.returned(call)

    def expire(self, older_than: timedelta) -> list[PendingCall]:
        """Drop the keyed forecasts that have been pending for so long, and return them."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InputError(f"older_than must be a timedelta of 0 or more, not {older_than!r}.")
        with self._lock:
            return self._flushed().pending.remove_until(time() - older_than.total_seconds())

    def remove_series(self, series: Hashable) -> None:
        """Forget a series and its pending forecasts. What it taught a pool stays."""
        with self._lock:
            self._require_known(series)
            self._flushed().remove_series(series)

    @property
    def pending(self) -> "PendingView":
        """The forecasts that await outcomes, oldest first. Each has a `key` and a `series`."""
        return PendingView(self)

    @property
    def forecasters(self) -> list[Hashable]:
        """Their names, or for arrays their positions."""
        return list(self._stream.forecasters.names)

    @property
    def series(self) -> list[Hashable]:
        """The series that have been forecast, and not removed."""
        with self._lock:
            return list(self._stream.places.taken)

    @property
    def levels(self) -> list[float] | None:
        return self._stream.options.levels

    @property
    def classes(self) -> list[Hashable] | None:
        return self._stream.options.classes

    @property
    def model(self) -> Model:
        return self._stream.model

    def weights(self, series: Hashable = None) -> dict[Hashable, Any]:
        """Return each forecaster's weight, or its weights by output, if all of them answer next."""
        require_savable(series, "series")
        with self._lock:
            stream = self._stream
            in_pool = np.array([stream.places.of(series)]) if stream.options.pool else None
            weights = stream.model.next_weights([stream.group_of(series)], in_pool)[0]
            by_forecaster = weights.T if stream.options.labels else weights[0].tolist()
            return dict(zip(stream.forecasters.names, by_forecaster, strict=False))

    def regret(self, forecaster: Hashable, series: Hashable = None) -> float:
        """Return our loss so far less this forecaster's, on the rows that it answered.

        A pool has one regret for all its series, which are brought to one scale.
        """
        with self._lock:
            return float(self.model.groups.members.regrets[self._entry(forecaster, series)])

    def bound(self, forecaster: Hashable, series: Hashable = None) -> float:
        """Return the certificate for `regret`; infinite if there is none."""
        with self._lock:
            group, position = self._entry(forecaster, series)
            model = copy(self.model)  # Of one group, so that other series cost nothing.
            model.groups = Stack(map_state(lambda a: a[group, None], model.groups.members), 1)
            return float(model.bound()[0, position])

    def coverage(self, series: Hashable = None) -> dict[float, Coverage]:
        """Return how often each interval and quantile has been missed, with its certificate.

        A pool has one record for all its series.
        """
        with self._lock:
            group, model = self._known_group(series), self._stream.interval_model
            return {} if model is None else model.coverage([group])

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that has been learned, and the pending forecasts, all at once or not at all."""
        # The file's lock comes first, so that of two saves the later state is written last.
        with locked(Path(path)):
            write_chunks(Path(path), [memoryview(self.to_bytes())])

    def to_bytes(self) -> bytes:
        """Return what `save` would write, to keep in a database or a cache."""
        with self._lock:
            return b"".join(encode_stream(self._flushed()))

    @classmethod
    def load(
        cls, path: str | PathLike[str], rule: RuleChoice | None = None, loss: LossChoice = None
    ) -> Self:
        """Go on from a saved file. It holds no code, so pass your own `rule` or `loss` again."""
        return cls._of_stream(decode_stream(Path(path), rule, loss))

    @classmethod
    def from_bytes(
        cls,
        data: bytes | bytearray | memoryview,
        rule: RuleChoice | None = None,
        loss: LossChoice = None,
    ) -> Self:
        """Go on from what `to_bytes` returned, as `load` does from a file."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InputError(f"from_bytes takes what to_bytes gave, not a {type(data).__name__}.")
        return cls._of_stream(decode_stream(bytes(data), rule, loss))

    @classmethod
    def _of_stream(cls, stream: Stream) -> Self:
        combiner = cls.__new__(cls)
        combiner._start(stream)
        return combiner

    def _start(self, stream: Stream) -> None:
        # The event loop releases the GIL, so only this lock keeps threads out of each other's way.
        self._stream, self._lock = stream, RLock()
        self._unstored, self._unstored_at = None, 0.0

    def _flushed(self) -> Stream:
        """Return the stream, with every pending forecast stored in it. The caller holds the lock."""
        stream = self._stream
        if self._unstored is not None:
            key, series, buffer = self._unstored
            issued_at = 0.0 if key is None else self._unstored_at
            stream.keep(
                PendingCall(series, key, False, issued_at, *buffer.take(), buffer.take_intervals())
            )
            self._unstored = None
        return stream

    def _entry(self, forecaster: Hashable, series: Hashable) -> tuple[int, int]:
        names = self._stream.forecasters.names
        if not isinstance(forecaster, Hashable) or forecaster not in names:
            more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
            raise InputError(f"{forecaster!r} is none of the forecasters {names[:30]}{more}.")
        return self._known_group(series), names.index(forecaster)

    def _known_group(self, series: Hashable) -> int:
        if series is not None or not self._stream.options.pool:
            self._require_known(series)
        return self._stream.group_of(series)

    def _require_known(self, series: Hashable) -> None:
        require_savable(series, "series")
        if series not in self._stream.places.taken:
            raise InputError(f"Nothing has been forecast in the series {series!r}.")

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # A copy, since pickle reads it after the lock is released.
            own = {name: value for name, value in vars(self).items() if name != "_lock"}
            return own | {"_stream": self._flushed().copy(), "_unstored": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    def __repr__(self) -> str:
        counts = f"{len(self.forecasters)} forecasters, {len(self.pending)} pending"
        return f"<Combiner {self.model.rule_name} under {self.model.loss_name} loss: {counts}>"


class PendingView:
    """A combiner's pending calls. A loop over them sees those that there were as it began."""

    def __init__(self, combiner: Combiner) -> None:
        self._combiner = combiner

    def __len__(self) -> int:
        with self._combiner._lock:
            return len(self._combiner._flushed().pending.by_age)

    def __iter__(self) -> Iterator[PendingCall]:
        with self._combiner._lock:
            return iter(list(self._combiner._flushed().pending.by_age))
