"""Keep absurd values away from a rule, yet let it follow a real jump.

Each series keeps a slowly fading record of how far outcomes have been from the middle forecast. A
forecast many times further out than that, and than its fellows, sleeps for the row. Such an outcome
teaches nothing, but it raises the record by a bounded factor, so that a jump which lasts gets
through within a few rows. Probabilities cannot be absurd, and always pass.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats
from ...core.jit import outline
from ...core.jit.lanes import Lanes, lanes, largest, maximum, muladd, total, where
from ...core.kernels import Scalars, Stack
from .baselines import middle_values
from .blend import fallback_weights
from .outcomes import OutcomeRange, is_event, note_outcome
from .protocol import Row, RuleConfig

ABSURD = 20.0
"""How many times the record a value may lie from the middle."""

ABSURD_AT_FIRST = 8.0
"""The same before there is a record, when the middle forecast's own size stands in for one."""

RECORD_RETENTION = 0.995

MEDIAN, MEAN, ANCHOR, MEAN_DISTANCE, LIMIT, NOTES = range(6)
"""The filter's memo has `NOTES` numbers for each output, about the forecasts that it kept.

The anchor is a middle forecast, and the mean distance is from it. The limit is the
distance beyond which some were set aside, or infinite if none was.
"""


class Record(Scalars):
    error: float = 0.0  # The largest recent distance of an outcome from the anchor.
    last_outcome: float = 0.0
    outcomes: float = 0.0  # How many were inliers.


class _Latest(Scalars):
    has_absurd: float = 0.0


class Absurd(NamedTuple):
    """For each forecaster, the rows in which it was set aside, and the range of what it said."""

    rows: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, forecasters: int) -> Self:
        return cls(*(np.full(forecasters, start) for start in (0.0, math.inf, -math.inf)))

    @outline
    def note(self, given: Row, kept: Floats) -> None:
        for entry in range(given.width(self.rows)):
            k, is_absurd = given.forecaster(entry), False
            for output in range(len(kept)):
                value = given.values[output, entry]
                if value == value and kept[output, entry] != value:
                    is_absurd = True
                    self.lowest[k] = min(self.lowest[k], value)
                    self.highest[k] = max(self.highest[k], value)
            self.rows[k] += is_absurd


class _Scratch(NamedTuple):
    values: Floats
    latest: _Latest
    absurd: Absurd  # Only ever written here. It is no part of what was learned.


@outline
def _survey(weights: Floats, row: Row, output: int, hint: float, notes: Floats) -> float:
    """Write all notes but the limit, and return the largest distance from the anchor.

    The hint chooses between two middle values, as between two forecasters of whom one is absurd.
    """
    low, high = middle_values(weights, row, output)
    anchor = min(max(low, hint), high)
    farthest: Lanes = 0.0
    whole, lead, spread = 0.0, 0.0, 0.0
    for k in lanes(row.width(weights)):
        values, presence = row.read(output, k)
        mass, step = weights[row.at(k)] * presence, where(presence > 0.0, values - anchor, 0.0)
        farthest, whole = maximum(abs(step), farthest), whole + mass
        lead, spread = muladd(mass, step, lead), muladd(mass, abs(step), spread)
    share = 1.0 / total(whole)
    notes[MEDIAN], notes[MEAN] = 0.5 * (low + high), anchor + share * total(lead)
    notes[ANCHOR], notes[MEAN_DISTANCE] = anchor, share * total(spread)
    return largest(farthest)


@outline
def _sift(row: Row, output: int, notes: Floats, kept: Floats) -> None:
    for k in lanes(row.width(kept[output])):
        values = row.values[output][k]
        kept[output][k] = where(abs(values - notes[ANCHOR]) > notes[LIMIT], math.nan, values)


@outline
def _set_aside(
    weights: Floats, row: Row, output: int, record: Record, size: float, notes: Floats, room: Floats
) -> None:
    """Set the limit if a forecast is beyond it, given how far out the others lie and the row's size."""
    anchor, rest = notes[ANCHOR], row.with_values(room)
    for k in lanes(row.width(weights)):
        room[output][k] = abs(row.values[output][k] - anchor)
    farthest = _survey(weights, rest, output, 0.0, notes)
    usual = notes[ANCHOR]
    limit = ABSURD * max(usual, record.error)
    if record.error == 0.0:
        limit = ABSURD_AT_FIRST * max(usual, size)
    notes[ANCHOR], notes[LIMIT] = anchor, limit if 0.0 < limit < usual + farthest else math.inf
    _sift(row, output, notes, room)
    _survey(weights, rest, output, anchor, notes)
    notes[ANCHOR] = anchor


class OutlierFilter(NamedTuple):
    weights: Floats
    records: Stack[Record]
    probabilities: bool
    scratch: _Scratch

    @classmethod
    def of(cls, setting: RuleConfig) -> Self:
        task, records = setting.task, Stack.of(Record(), setting.series)
        count = len(setting.prior)
        absurd = Absurd.of(setting.sparse.forecasters if setting.sparse else count)
        scratch = _Scratch(np.zeros((task.outputs, count)), _Latest(), absurd)
        return cls(fallback_weights(setting.prior), records, task.probabilities, scratch)

    def screen(self, row: Row, memo: Floats) -> Row:
        """Return the row without its absurd forecasts, and write the notes."""
        record = self.records[row.series]
        size, room = 0.0, self.scratch.values
        for output in range(len(row.values)):
            notes = memo[NOTES * output :]
            notes[LIMIT] = _survey(self.weights, row, output, record.last_outcome, notes)
            # A low quantile may be near 0, so the size is that of the largest output.
            size = abs(notes[ANCHOR]) if abs(notes[ANCHOR]) > size else size
        for output in range(len(row.values)):
            notes = memo[NOTES * output :]
            farthest, notes[LIMIT] = notes[LIMIT], math.inf
            if farthest > ABSURD * record.error and not self.probabilities:
                _set_aside(self.weights, row, output, record, size, notes, room)
        kept = self.recall(row, memo)
        if self.has_absurd():
            self.scratch.absurd.note(row, kept.values)
        return kept

    def recall(self, row: Row, memo: Floats) -> Row:
        """Return what was kept of a row, by its notes."""
        has_absurd = False
        for output in range(len(row.values)):
            has_absurd |= memo[NOTES * output + LIMIT] < math.inf
        self.scratch.latest.has_absurd = has_absurd
        for output in range(len(row.values) if has_absurd else 0):
            _sift(row, output, memo[NOTES * output :], self.scratch.values)
        return self.latest(row)

    def has_absurd(self) -> bool:
        """Tell whether the row just screened lost a forecast."""
        return self.scratch.latest.has_absurd > 0.0

    def latest(self, row: Row) -> Row:
        """Return again what was kept of the row just screened."""
        return row.with_values(self.scratch.values if self.has_absurd() else row.values)

    def record_outcome(self, row: Row, memo: Floats, outcome: float, seen: OutcomeRange) -> bool:
        """Record an outcome, and tell whether to learn from it."""
        record = self.records[row.series]
        error = spread = level = 0.0
        for output in range(len(row.values)):
            anchor = memo[NOTES * output + ANCHOR]
            if anchor == anchor:
                error, level = max(error, abs(outcome - anchor)), max(level, abs(anchor))
                spread = max(spread, memo[NOTES * output + MEAN_DISTANCE])
        limit = ABSURD * max(record.error, spread)
        is_inlier = error <= limit or self.probabilities or is_event(seen, outcome, memo[MEDIAN])
        note_outcome(seen, outcome, is_inlier, self.probabilities)
        if is_inlier:
            record.last_outcome = outcome
            record.outcomes += 1.0
        elif limit > 0.0 or level > 0.0:
            error = min(error, limit if limit > 0.0 else level)
        record.error = max(RECORD_RETENTION * record.error, error, spread)
        return is_inlier


def take_absurd(rule: object) -> list[Absurd]:
    """Return what a rule's filter, if it has one, has set aside since it was last asked."""
    if not isinstance(rule, OutlierFilter):
        parts = rule if isinstance(rule, tuple) else ()
        return [found for part in parts for found in take_absurd(part)]
    noted = rule.scratch.absurd
    if not noted.rows.any():
        return []
    found = Absurd(*map(np.copy, noted))
    for values, fresh in zip(noted, Absurd.of(noted.rows.size), strict=True):
        values[:] = fresh
    return [found]
