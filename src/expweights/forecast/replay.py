"""Combine the forecasts in an array, row by row, as if they had arrived in that order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import (
    Floats,
    Ints,
    as_count,
    as_distribution,
    as_floats,
    as_numbers,
    require_within,
)
from ..core.curves import RoundByRound
from ..core.errors import InputError
from ..core.jit import bind
from .bounds import BoundsChoice
from .classes import class_indices
from .intervals.levels import Levels, Numbers
from .intervals.model import Coverage, IntervalModel
from .intervals.spread import interval_rounds
from .loop import ACCEPTED, make_spans, walk
from .losses import LossChoice
from .model import Model
from .refusals import BadValueError
from .rounds import Played, Rounds, ring_size
from .rules.registry import DEFAULT_RULE, RuleChoice
from .stepping import ReplayInput

_WINDOW_ROWS, _WINDOW_VALUES = 2**16, 2**22


@dataclass(frozen=True, eq=False)
class Replay(RoundByRound):
    """What `replay` did. With `levels` or `classes`, arrays have an axis for those after the rows.

    Its curves have a value for each row, from when that row's block had been learned. They play the
    rows again, so they need X and y unchanged.
    """

    predictions: Floats
    """One for each row; NaN where nobody gave a forecast."""

    weights: Floats | None
    """Rows x forecasters, unless they were dropped. A sleeper's weight is 0."""

    offsets: Floats | None
    """Each prediction is its weights times the row's forecasts, plus its offset."""

    model: Model = field(repr=False)
    given: ReplayInput = field(repr=False)

    intervals: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)
    """The lower and upper ends of each interval that was asked for, by its percentage."""

    quantiles: dict[float, Floats] = field(default_factory=dict)
    """Each quantile that was asked for, by its level."""

    coverage: dict[float, Coverage] = field(default_factory=dict)
    """For each of those: its `rows`, `misses` and `rate`, and the certificate on its misses."""

    @property
    def next_weights(self) -> Floats:
        """The weights after the last outcome, if every forecaster seen answers."""
        weights: Floats = self.model.next_weights()[0]
        return weights if self.predictions.ndim > 1 else weights[0]

    def regret(self, comparator: ArrayLike) -> float:
        """Return our loss less a forecaster's, on the rows that it answered.

        The comparator is a distribution over the forecasters, and averages their regrets:
        `np.eye(k)[i]` is forecaster i alone.
        """
        return float(self.model.regret(self._mixture(comparator))[0, 0])

    def bound(self, comparator: ArrayLike) -> float:
        """Return the certificate for `regret(comparator)`; infinite if the run has none."""
        return float(self.model.bound(self._mixture(comparator))[0, 0])

    def regret_curve(self, comparator: ArrayLike) -> Floats:
        return self._after(Model.regret, np.arange(1, self._length() + 1), comparator)

    def _bounds_after(self, stops: Ints, comparator: ArrayLike) -> Floats:
        return self._after(Model.bound, stops, comparator)

    def _after(
        self, measure: Callable[[Model, Floats], Floats], stops: Ints, comparator: ArrayLike
    ) -> Floats:
        mixture, models = (
            self._mixture(comparator),
            self.given.models_after(stops, self.predictions),
        )
        return np.array([measure(model, mixture)[0, 0] for model in models], dtype=np.float64)

    def _length(self) -> int:
        return len(self.predictions)

    def _mixture(self, comparator: ArrayLike) -> Floats:
        return as_distribution(comparator, "the comparator", self.model.forecasters)


def replay(
    X: ArrayLike,
    y: ArrayLike,
    rule: RuleChoice = DEFAULT_RULE,
    loss: LossChoice = None,
    keep_weights: bool = True,
    *,
    delay: int = 0,
    block: int = 1,
    prior: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    levels: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
    bounds: BoundsChoice = None,
    intervals: Numbers = None,
    quantiles: Numbers = None,
) -> Replay:
    """Combine each row of `X`, having learned only from the outcomes `y` of earlier rows.

    `X` is rows x forecasters, with NaN for no forecast; with `levels` or `classes` it is rows x
    outputs x forecasters. A NaN outcome teaches nothing. Each `block` of rows is forecast together,
    and learns from all earlier blocks but the latest `delay`. `prior` has a mass for each forecaster,
    and `confidence`, rows x forecasters in [0, 1], says how far each forecast counts. No prediction
    leaves `bounds`, which are (low, high); either may be None. `intervals`, like [80, 95], and
    `quantiles`, like [0.1, 0.9], are built around point forecasts, and do not change them.

    >>> run = replay([[1.0, 5.0]] * 40, [2.0] * 40, rule="squint")
    >>> run.predictions[[0, -1]].round(1), run.regret([1, 0]) <= run.bound([1, 0])
    (array([3., 2.]), True)
    """
    has_outputs = levels is not None or classes is not None
    forecasts = as_numbers(X, "X")
    if forecasts.ndim != 2 + has_outputs or forecasts.shape[-1] == 0:
        axes = "rows x outputs x forecasters" if has_outputs else "rows x forecasters"
        raise InputError(f"X must be {axes}, but has the shape {forecasts.shape}.")
    forecasts = forecasts if has_outputs else forecasts[:, None]
    rows, outputs, forecasters = forecasts.shape
    options = {"forecasters": forecasters, "levels": levels, "classes": classes, "prior": prior}
    new_model = partial(_new_model, rule, loss, bounds, options)
    model = new_model()
    asked = Levels.of(intervals, quantiles)
    around = IntervalModel.beside(model, asked) if asked else None
    if outputs != model.task.outputs:
        raise InputError(f"X must have its {model.task.outputs} outputs on axis 1, not {outputs}.")
    outcomes = as_numbers(y, "y") if classes is None else class_indices(y, classes)
    if outcomes.shape != (rows,):
        raise InputError(f"y must hold one outcome for each of {rows} rows, not {outcomes.shape}.")
    if confidence is not None:
        confidence = as_floats(confidence, "confidence", (rows, forecasters))
        require_within(confidence, "confidence", 0.0, 1.0)
    block = min(as_count(block, "block"), max(rows, 1))
    delay = min(as_count(delay, "delay", least=0), rows // block + 1)

    played = model.allocate(rows, keep_weights, memos=1)
    _run_in_windows(model, forecasts, outcomes, confidence, played, block, delay)
    predictions, weights, offsets = (part if has_outputs else part[:, 0] for part in played[:3])
    given = ReplayInput(new_model, forecasts, outcomes, confidence, block, delay)
    run = Replay(predictions, weights, offsets, model, given)
    if around is not None:
        values = _points_and_spreads(forecasts, confidence, predictions)
        _run_in_windows(
            around, values, outcomes, None, ends := around.allocate(rows, memos=1), block, delay
        )
        bands, by_level = asked.split(ends.predictions.T)
        run = replace(run, intervals=bands, quantiles=by_level, coverage=around.coverage())
    return run if keep_weights else replace(run, weights=None, offsets=None)


def _new_model(
    rule: RuleChoice, loss: LossChoice, bounds: BoundsChoice, options: dict[str, Any]
) -> Model:
    model = Model(rule, loss, **options)
    model.set_bounds(bounds)
    return model


def _points_and_spreads(
    forecasts: NDArray[Any], confidence: Floats | None, points: Floats
) -> Floats:
    values, stride = np.empty((len(points), 1, 2)), max(_WINDOW_VALUES // forecasts.shape[-1], 1)
    for first in range(0, len(points), stride):
        window = slice(first, first + stride)
        given = None if confidence is None else confidence[window]
        rounds = Rounds.of(forecasts[window], points[window], confidence=given)
        values[window] = interval_rounds(rounds, points[window]).forecasts
    return values


def _run_in_windows(
    model: Model,
    forecasts: NDArray[Any],
    outcomes: NDArray[Any],
    confidence: Floats | None,
    played: Played,
    block: int,
    delay: int,
) -> None:
    """Run a stretch of rows at a time, so that neither timing nor conversion needs room for all."""
    rows, waiting = len(outcomes), delay * block
    wanted = max(min(_WINDOW_ROWS, _WINDOW_VALUES // max(forecasts[:1].size, 1)), waiting, 1)
    stride = -(-wanted // block) * block
    # One array serves all three, since fresh memory costs as much as a fast rule's rounds.
    length = min(waiting + stride, rows)
    order = np.arange(length + min(waiting + block, length))
    issued = order if block == 1 else order // block
    known = issued[waiting + block :] if waiting + block <= length else issued + (delay + 1)
    memos = model.allocate(0, memos=ring_size(waiting + block)).memos
    for first in range(0, rows, stride):
        start, stop = max(first - waiting, 0), min(first + stride, rows)
        size, window = stop - start, slice(start, stop)
        learned = size if stop == rows else size - waiting
        given = None if confidence is None else confidence[window]
        rounds = Rounds.of(forecasts[window], outcomes[window], issued, known, confidence=given)
        part = Played(
            played.predictions[window], played.weights[window], played.offsets[window], memos
        )
        span = make_spans(0, forecast=(first - start, size), learn=(0, learned))
        refused = bind(walk, model.groups, model.task, rounds, order, part, span)()
        if refused != ACCEPTED:
            error = model.refusal(rounds, refused)
            raise BadValueError(error.problem, start + refused, error.forecaster, error.output)
        memos = np.roll(memos, -learned, axis=0)
