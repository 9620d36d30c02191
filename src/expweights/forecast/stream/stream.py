"""All that a `Combiner` holds, and the steps of its calls. Locking is left to the `Combiner`."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from time import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Floats, as_floats
from ...core.errors import InputError
from ..bounds import BoundsChoice
from ..classes import class_indices
from ..intervals.levels import Forecast, Levels
from ..intervals.model import IntervalModel
from ..intervals.spread import interval_rounds
from ..losses import LossChoice
from ..model import Model
from ..refusals import BadValueError, diagnose
from ..rounds import Rounds
from ..rules.registry import RuleChoice
from ..state.values import require_savable
from .buffer import BufferedModel
from .forecasters import Forecasters
from .inputs import InputRows, read_rows
from .pending import Pending, PendingCall
from .places import SeriesPlaces

MAX_PENDING = 1_000_000
"""The keys that a series keeps by default: far more than any whose outcomes do come."""

_NO_ROW = np.empty((1, 0))


@dataclass(frozen=True)
class StreamOptions:
    """The arguments of `Combiner`."""

    rule: RuleChoice
    loss: LossChoice
    levels: list[float] | None
    classes: list[Hashable] | None
    prior: Mapping[Any, float] | ArrayLike | None
    pool: bool
    bounds: BoundsChoice
    max_pending: int
    interval_levels: Levels

    @property
    def labels(self) -> Sequence[Hashable] | None:
        """What a row has an output for, unless it is a point."""
        return self.levels or self.classes

    def room(self, places: int) -> dict[str, Any]:
        """Return the argument of `Model` that gives it so many places for series."""
        return {"series" if self.pool else "groups": places}

    def new_model(self, forecasters: int, places: int, prior: Floats | None = None) -> Model:
        model = Model(
            self.rule,
            self.loss,
            forecasters=forecasters,
            levels=self.levels,
            classes=self.classes,
            pooled=self.pool,
            prior=prior,
            **self.room(places),
        )
        model.set_bounds(self.bounds)
        return model


@dataclass(eq=False)
class Stream:
    options: StreamOptions
    places: SeriesPlaces
    buffered: BufferedModel
    pending: Pending = field(default_factory=Pending)

    @classmethod
    def of(cls, options: StreamOptions) -> Self:
        forecasters, masses, places = Forecasters(), None, SeriesPlaces({}, 2)
        if options.prior is not None:
            given = read_rows(options.prior, None)
            forecasters, masses = forecasters.joined_by(given), given.values.ravel()
            _require_savable_names(forecasters.names)
        # With no prior this stands in until the first row names the forecasters, and checks options.
        model = options.new_model(max(len(forecasters.names), 1), places.room, masses)
        intervals = (
            IntervalModel.beside(model, options.interval_levels)
            if options.interval_levels
            else None
        )
        return cls(options, places, BufferedModel(model, forecasters, intervals))

    @property
    def model(self) -> Model:
        return self.buffered.model

    @property
    def interval_model(self) -> IntervalModel | None:
        return self.buffered.interval_model

    @property
    def forecasters(self) -> Forecasters:
        return self.buffered.forecasters

    def copy(self, with_pending: bool = True) -> Self:
        """Return a stream that goes on by itself."""
        return replace(
            self,
            places=SeriesPlaces(self.places.taken, self.places.room),
            buffered=deepcopy(self.buffered),
            pending=Pending(self.pending.by_age if with_pending else ()),
        )

    def group_of(self, series: Hashable) -> int:
        return 0 if self.options.pool else self.places.of(series)

    def read(self, forecasts: Any) -> InputRows:
        return read_rows(forecasts, self.options.labels)

    def read_outcomes(self, outcome: Any, rows: int) -> Floats | float:
        classes, task = self.options.classes, self.buffered.model.task
        if type(outcome) is float and rows == 1 and not classes and task.allows_outcome(outcome):
            return outcome
        outcomes = as_floats(
            outcome if classes is None else class_indices(outcome, classes), "The outcome"
        )
        if outcomes.ndim > 1 or outcomes.size != rows:
            raise InputError(
                f"That forecast has {rows} row(s), and so needs as many outcomes, not {outcomes.size}."
            )
        for row, value in enumerate(outcomes.ravel().tolist()):
            if not task.allows_outcome(value) and (error := diagnose(task, row, _NO_ROW, value)):
                raise _worded(error, [], rows > 1)
        return outcomes

    def forecast(
        self, given: InputRows, key: Hashable, series: Hashable, confidence: Any
    ) -> PendingCall:
        """Forecast any rows. New forecasters join, but a new series does not."""
        everyone, rounds = self._arrange(given, confidence)
        try:
            if everyone is not self.forecasters:
                self._admit(everyone, rounds)
            issued = self.buffered.forecast(rounds, self.places.of(series))
        except BadValueError as error:
            raise _worded(error, everyone.names, given.is_block) from None
        call = PendingCall(series, key, given.is_block, 0.0 if key is None else time(), *issued)
        if (intervals := self.buffered.intervals) is not None:
            rounds = interval_rounds(rounds, call.played.predictions[:, 0])
            call.intervals = intervals.forecast(rounds, self.places.of(series))
        return call

    def issue(
        self, given: InputRows, key: Hashable, series: Hashable, confidence: Any
    ) -> PendingCall:
        """Forecast any rows, and give a new series its place."""
        call = self.forecast(given, key, series, confidence)
        if series not in self.places.taken:
            if len(self.places.free) == 1:
                room = 2 * self.places.room
                for model in filter(None, (self.model, self.interval_model)):
                    model.grow(**self.options.room(room))
                self.buffered = BufferedModel(self.model, self.forecasters, self.interval_model)
                self.places = SeriesPlaces(self.places.taken, room)
            self.places.add(series)
        return call

    def repeat(self, call: PendingCall, given: InputRows, confidence: Any) -> Any:
        """Return what a pending call returned, if these are the inputs that it had."""
        if not call.has_inputs(self._arrange(given, confidence)[1], given.is_block):
            raise InputError(
                f"A forecast with the key {call.key!r} is already pending, from other inputs. "
                "Give its outcome with update first, drop it with update(None), or use peek."
            )
        return self.returned(call)

    def keep(self, call: PendingCall) -> None:
        """Keep a call until its outcome comes, or it expires."""
        self.pending.add(call)
        if len(self.pending.by_age) > self.options.max_pending:
            self.pending.keep_latest(call.series, self.options.max_pending)

    def learn(self, call: PendingCall, outcomes: Floats | float) -> None:
        self.buffered.learn(call.rounds, call.played, outcomes, self.places.taken[call.series])
        if call.intervals is not None and (intervals := self.buffered.intervals) is not None:
            intervals.learn(*call.intervals, outcomes, self.places.taken[call.series])

    def remove_series(self, series: Hashable) -> None:
        place = self.places.taken[series]
        for model in filter(None, (self.model, self.interval_model)):
            model.reset_series(self.group_of(series), place if self.options.pool else 0)
        self.pending.remove_series(series)
        self.places.remove(series)

    def returned(self, call: PendingCall) -> Any:
        """Return a call's forecast in the form of its inputs."""
        predictions = call.played.predictions
        by_row = predictions if self.options.labels else predictions[:, 0]
        chosen = by_row if call.is_block else by_row[0]
        point = chosen.copy() if chosen.ndim else float(chosen)
        if call.intervals is None:
            return point
        ends = call.intervals[1].predictions
        by_output = ends.T.copy() if call.is_block else ends[0].tolist()
        return Forecast(point, *self.options.interval_levels.split(by_output))

    def _arrange(self, given: InputRows, confidence: Any) -> tuple[Forecasters, Rounds]:
        everyone = self.forecasters.joined_by(given)
        confidence = None if confidence is None else read_rows(confidence, None)
        return everyone, everyone.arrange(given, confidence)

    def _admit(self, everyone: Forecasters, rounds: Rounds) -> None:
        """Let newcomers join, unless they or their first rows are refused."""
        model, names = self.model, everyone.names
        for row, values in enumerate(rounds.forecasts):
            if error := diagnose(model.task, row, values, np.nan):
                raise error
        _require_savable_names(names[len(self.forecasters.names) :])
        if self.options.prior is not None:
            raise InputError(f"The prior has no mass for the forecaster {names[-1]!r}.")
        if self.forecasters.names:
            model.grow(forecasters=len(names))
        else:
            model = self.options.new_model(len(names), self.places.room)
        self.buffered = BufferedModel(model, everyone, self.interval_model)


def _require_savable_names(names: list[Hashable]) -> None:
    for name in names:
        require_savable(name, "name")


def _worded(error: BadValueError, names: list[Hashable], is_block: bool) -> InputError:
    place = f" in row {error.row}" if is_block else ""
    return InputError(f"{error.subject(names)}{place} {error.problem}")
