"""The one event loop: issue each forecast in turn, having learned all that was known by then."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LARGEST_VALUE, Floats, Ints
from ..core.jit import inline, outline
from ..core.jit.lanes import Lanes, anywhere, inside, lanes, maximum, minimum, muladd, total, where
from ..core.kernels import Scalars, Stack
from .losses import Loss, Task
from .rounds import Played, Rounds
from .rules.protocol import Feedback, Row, Rule, RuleConfig, SeenSet, make_coherent

SUM_TOLERANCE = 0.031
"""How far one forecaster's class probabilities may sum from 1, as when rounded to whole percents."""


class _Status(Scalars):
    is_ready: float = 0.0  # The rule has committed since it was made or last grew.
    lessons: float = 0.0
    last_outcome: float = 0.0


class Group(NamedTuple):
    """A rule, and its realised regret to each forecaster."""

    rule: Rule
    regrets: Floats
    roster: SeenSet
    scales: Floats  # Each pooled series' typical loss of late; empty when that does not matter.
    status: _Status

    @classmethod
    def of(cls, rule: Rule, config: RuleConfig) -> Self:
        scales = np.zeros(config.series if config.is_scaled else 0)
        return cls(
            rule, np.zeros_like(config.prior), SeenSet.of(len(config.prior)), scales, _Status()
        )

    def learn(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        self.roster.note(row)
        for output, played in enumerate(feedback.played):
            if played == played:
                own = loss.value(played, feedback.outcome, output)
                for k in lanes(row.width(self.regrets)):
                    theirs, presence = row.losses(output, k, loss, feedback.outcome)
                    at, weight = row.at(k), feedback.weight * presence
                    self.regrets[at] = muladd(weight, own - theirs, self.regrets[at])
        self.status.lessons += 1.0
        self.status.last_outcome = feedback.outcome
        self.rule.observe(row, loss, feedback)


@outline
def _pooled_weight(scales: Floats, row: Row, loss: Loss, outcome: float) -> float:
    """Return 1/(the series' typical loss), so that each series in a pool counts alike."""
    summed: Lanes = 0.0
    count = 0.0
    for output in range(len(row.values)):
        for k in lanes(row.values.shape[1]):
            theirs, presence = row.losses(output, k, loss, outcome)
            summed, count = muladd(presence, abs(theirs), summed), count + presence
    typical, scale = total(summed) / total(count), scales[row.series]
    # One absurd row may neither dominate its batch nor silence its series for long.
    scale = scale + 0.2 * (min(typical, 10.0 * scale) - scale) if scale > 0.0 else typical
    scales[row.series] = scale
    return 1.0 / max(scale, 0.1 * typical) if scale > 1e-290 else 1.0


GROUP, FIRST_ROW, STOP_ROW, FIRST_OUTCOME, STOP_OUTCOME = range(5)
"""The columns of a *span*: a group, the rows to forecast, and the stretch of `order` to learn."""

ACCEPTED = -1

Range = tuple[ArrayLike, ArrayLike]


def make_spans(group: ArrayLike, forecast: Range, learn: Range) -> Ints:
    """Return a span for each entry of the arguments, which broadcast. Ranges are (first, stop)."""
    spans = np.empty((np.broadcast(group, *forecast, *learn).size, 5), np.int64)
    for column, values in enumerate((group, *forecast, *learn)):
        spans[:, column] = values
    return spans


def walk(
    groups: Stack[Group], task: Task, rounds: Rounds, order: Ints, played: Played, spans: Ints
) -> int:
    """Run each span. Return `ACCEPTED`, or else the first row found to hold an unusable value.

    `order` has the rows in the order of learning. A span's outcomes are checked before anything is
    learned, and forecasting changes nothing.
    """
    for number in range(len(spans)):
        span = spans[number]
        for place in range(span[FIRST_OUTCOME], span[STOP_OUTCOME]):
            if not task.allows_outcome(rounds.outcomes[order[place]]):
                return int(order[place])
        refused = _walk_span(groups[span[GROUP]], task, rounds, order, played, span)
        if refused != ACCEPTED:
            return refused
    return ACCEPTED


@inline
def _walk_span(
    group: Group, task: Task, rounds: Rounds, order: Ints, played: Played, span: Ints
) -> int:
    index, stop = span[FIRST_ROW], span[STOP_ROW]
    place, last_place = span[FIRST_OUTCOME], span[STOP_OUTCOME]
    current_from = index  # The first row forecast since the last commit.
    is_open = is_due = not group.status.is_ready
    group.status.is_ready = 1.0
    slots, batch_rows = _slot_mask(len(played.memos)), 1
    while True:
        if is_due:
            group.rule.commit()
            is_open, is_due, current_from = False, False, index
        learned = order[place] if place < last_place else -1
        if learned >= 0 and (index == stop or rounds.known[learned] <= rounds.issued[index]):
            outcome, issued = rounds.outcomes[learned], played.predictions[learned]
            if outcome == outcome and _any_number(issued):
                row, weight = rounds.row(learned), 1.0
                if group.scales.size:
                    weight = _pooled_weight(group.scales, row, task.loss, outcome)
                if not is_open:
                    batch_rows = _batch_rows(rounds, order, played, place, last_place)
                is_current = learned >= current_from and issued.size == 1
                memo = played.memos[learned & slots]
                group.learn(
                    row, task.loss, Feedback(outcome, weight, issued, memo, is_current, batch_rows)
                )
                is_open = True
            place += 1
            ends_batch = place == last_place or rounds.known[order[place]] > rounds.known[learned]
            is_due = is_open and ends_batch
        elif index < stop:
            row, out = rounds.row(index), played.predictions[index]
            if not _allows_row(task, row):
                return int(index)
            group.rule.forecast(row, task.loss, out, played.memos[index & slots])
            if out.size > 1:
                make_coherent(task.classes, out)
            if len(played.weights):
                group.rule.explain(row, task.loss, played.weights[index])
                _find_offsets(row, out, played.weights[index], played.offsets[index])
            index += 1
        else:
            return ACCEPTED


@inline
def _batch_rows(rounds: Rounds, order: Ints, played: Played, first: int, stop: int) -> int:
    """Count the rows that teach, in the batch that starts at a place in `order`."""
    count, known = 1, rounds.known[order[first]]
    for place in range(first + 1, stop):
        row = order[place]
        if rounds.known[row] > known:
            break
        count += rounds.outcomes[row] == rounds.outcomes[row] and _any_number(
            played.predictions[row]
        )
    return count


@inline
def _slot_mask(slots: int) -> int:
    """Memos are a ring if their number is a power of two, and otherwise one for each row."""
    return slots - 1 if slots & (slots - 1) == 0 else -1


@inline
def _any_number(values: Floats) -> bool:
    for value in values:  # noqa: SIM110
        if value == value:
            return True
    return False


@inline
def _allows_row(task: Task, row: Row) -> bool:
    low, high = 0.0, 0.0
    for output in range(len(row.values)):
        for k in lanes(row.values.shape[1]):
            values = row.values[output][k]
            low, high = minimum(values, low), maximum(values, high)
    if task.probabilities:
        return not anywhere((low < 0.0) | (high > 1.0)) and (not task.classes or _sums_to_one(row))
    return not anywhere(maximum(-low, high) > LARGEST_VALUE)


@outline
def _sums_to_one(row: Row) -> bool:
    for k in lanes(row.values.shape[1]):
        summed: Lanes = 0.0
        given = 0.0
        for output in range(len(row.values)):
            values = row.values[output][k]
            summed += values
            given += where((values == values) & inside(k), 1.0, 0.0)
        if anywhere((given > 0.0) & ((summed != summed) | (abs(summed - 1.0) > SUM_TOLERANCE))):
            return False
    return True


@outline
def _find_offsets(row: Row, out: Floats, weights: Floats, offsets: Floats) -> None:
    for output in range(out.size):
        explained, size = 0.0, 0.0
        for k in lanes(weights.shape[1]):
            terms = weights[output][k] * row.read(output, k)[0]
            explained, size = explained + terms, size + abs(terms)
        offset = out[output] - total(explained)
        offsets[output] = 0.0 if abs(offset) <= 1e-14 * total(size) else offset
