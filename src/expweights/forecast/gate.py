"""Keep absurd values away from a rule, yet let it follow a real jump.

Each series keeps a slowly fading record of how far outcomes have been from the middle forecast. A
forecast many times further out than that, and than its fellows, sleeps for the row. Such an outcome
teaches nothing, but it raises the record by a bounded factor, so that a jump which lasts gets through
within a few rows. Probabilities cannot be absurd, and always pass.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats
from ..core.jit import inline, outline
from ..core.kernels import Scalars, Stack
from ..core.lanes import Lanes, lanes, largest, maximum, muladd, total, where
from .baselines import middle_values
from .blend import TRACE, fallback_weights
from .correction import History
from .rule import Row, Setting

ABSURD = 20.0
"""How many times the record a value may lie from the middle."""

ABSURD_AT_FIRST = 8.0
"""The same before there is a record, in units of the middle forecast's own size."""

STRAY = 3.0
"""A row teaches nothing if a forecast is this many times further out than any before, and wrong."""

RETENTION = 0.995

MEDIAN, ANCHOR, LIMIT, NOTES = range(4)
"""The gate's memo has `NOTES` numbers for each output. The anchor is a middle forecast."""


class Record(Scalars):
    error: float = 0.0  # The largest recent distance of an outcome from the anchor.
    reach: float = 0.0  # The same for a forecast.
    last_outcome: float = 0.0
    outcomes: float = 0.0  # How many have been believed.


class _Latest(Scalars):
    has_absurd: float = 0.0


class _Scratch(NamedTuple):
    values: Floats
    latest: _Latest


@outline
def _middles(weights: Floats, row: Row, output: int) -> tuple[float, float]:
    return middle_values(weights, row, output)


@inline
def _distances(row: Row, output: int, anchor: float) -> tuple[float, float]:
    """Return the forecasts' largest and mean distance from the anchor."""
    farthest: Lanes = 0.0
    summed, count = 0.0, 0.0
    for k in lanes(row.values.shape[1]):
        values, presence = row.read(output, k)
        distance = where(presence > 0.0, abs(values - anchor), 0.0)
        farthest = maximum(distance, farthest)
        summed, count = muladd(presence, distance, summed), count + presence
    return largest(farthest), total(summed) / max(total(count), 1e-300)


@outline
def _limit(
    weights: Floats, row: Row, output: int, anchor: float, error: float, room: Floats
) -> float:
    """Return how far from the anchor a forecast may lie, given how far the others do."""
    for k in lanes(weights.size):
        room[output][k] = abs(row.values[output][k] - anchor)
    usual = _middles(weights, Row(room, row.confidence, 0, 0), output)[0]
    limit = ABSURD * max(usual, error) if error else ABSURD_AT_FIRST * max(usual, abs(anchor))
    return limit if limit > 0.0 else math.inf


@outline
def _sift(row: Row, memo: Floats, kept: Floats) -> None:
    for output in range(len(kept)):
        anchor, limit = memo[NOTES * output + ANCHOR], memo[NOTES * output + LIMIT]
        for k in lanes(kept.shape[1]):
            values = row.values[output][k]
            kept[output][k] = where(abs(values - anchor) <= limit, values, math.nan)


class Gate(NamedTuple):
    weights: Floats
    records: Stack[Record]
    is_open: bool
    scratch: _Scratch

    @classmethod
    def of(cls, setting: Setting) -> Self:
        task, records = setting.task, Stack.of(Record(), setting.series)
        scratch = _Scratch(np.zeros((task.outputs, len(setting.prior))), _Latest())
        return cls(fallback_weights(setting.prior), records, task.probabilities, scratch)

    def admits(self, k: Lanes) -> Lanes:
        """Tell whether the prior has any mass for these forecasters."""
        return self.weights[k] > TRACE

    def screen(self, row: Row, memo: Floats) -> Row:
        """Return the row without its absurd forecasts, and note the median of the rest."""
        record, has_absurd = self.records[row.series], False
        for output in range(len(row.values)):
            low, high = _middles(self.weights, row, output)
            # The last outcome breaks a tie, as between two forecasters of whom one is absurd.
            anchor, limit = min(max(low, record.last_outcome), high), math.inf
            farthest = _distances(row, output, anchor)[0]
            if farthest > ABSURD * record.error and not self.is_open:
                room = self.scratch.values
                limit = _limit(self.weights, row, output, anchor, record.error, room)
                limit = limit if farthest > limit else math.inf
            notes = memo[NOTES * output :]
            notes[MEDIAN], notes[ANCHOR], notes[LIMIT] = 0.5 * (low + high), anchor, limit
            has_absurd |= limit < math.inf
        kept = self._kept(row, memo, has_absurd)
        for output in range(len(row.values) if has_absurd else 0):
            low, high = _middles(self.weights, kept, output)
            memo[NOTES * output + MEDIAN] = 0.5 * (low + high)
        return kept

    def _kept(self, row: Row, memo: Floats, has_absurd: bool) -> Row:
        self.scratch.latest.has_absurd = has_absurd
        if has_absurd:
            _sift(row, memo, self.scratch.values)
        return self.latest(row)

    def has_absurd(self) -> bool:
        """Tell whether the row just screened lost a forecast."""
        return self.scratch.latest.has_absurd > 0.0

    def latest(self, row: Row) -> Row:
        """Return again what was kept of the row just screened."""
        values = self.scratch.values if self.has_absurd() else row.values
        return Row(values, row.confidence, row.series, row.horizon)

    def recall(self, row: Row, memo: Floats) -> Row:
        """Return what was kept of an earlier row."""
        has_absurd = False
        for output in range(len(row.values)):
            has_absurd |= memo[NOTES * output + LIMIT] < math.inf
        return self._kept(row, memo, has_absurd)

    def judge(
        self, kept: Row, memo: Floats, outcome: float, history: History
    ) -> tuple[bool, float]:
        """Record a row. Tell whether to learn from it, and how far apart its forecasts lie."""
        record = self.records[kept.series]
        error = reach = spread = level = 0.0
        for output in range(len(kept.values)):
            anchor = memo[NOTES * output + ANCHOR]
            if anchor == anchor:
                farthest, usual = _distances(kept, output, anchor)
                error, level = max(error, abs(outcome - anchor)), max(level, abs(anchor))
                reach, spread = max(reach, farthest), max(spread, usual)
        limit = ABSURD * max(record.error, spread)
        is_believed = error <= limit or history.is_event(outcome, memo[MEDIAN])
        if is_believed:
            history.note(outcome)
            record.last_outcome = outcome
            record.outcomes += 1.0
        elif limit > 0.0 or level > 0.0:
            error = min(error, limit if limit > 0.0 else level)
        record.error = max(RETENTION * record.error, error, spread)
        allowed = STRAY * max(record.reach, record.error)
        record.reach = max(RETENTION * record.reach, min(reach, allowed))
        return self.is_open or (is_believed and reach <= allowed), spread
