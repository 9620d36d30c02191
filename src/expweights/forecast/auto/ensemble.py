"""A few learners that fail in different ways, and a nimble Squint on top to choose among them.

The members are the median and one `Team`; a pooled series has the pool's team and its own. The
median and the teams' blends average to a *centre*, which the teams' other members correct.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.jit import outline
from ...core.kernels import Scalars, Stack
from ...core.lanes import lanes
from ...core.vectors import add_multiple
from ..baselines import median_shares
from ..blend import awake_shares, weighted_mean
from ..correction import History
from ..gate import MEDIAN, NOTES, Gate
from ..losses import Loss
from ..rule import Lesson, Roster, Row, Setting
from .nimble import Nimble
from .team import (
    CONSTANT,
    DEEP,
    FIRST_DEVIATION,
    LAST_ERROR,
    LAST_OUTCOME,
    MOST_DEVIATIONS,
    NIMBLE,
    OFFSET,
    RECENT_ERROR,
    SHALLOW,
    STEADY,
    SUMMARIES,
    TEAM_SIZE,
    TO_MEAN,
    TO_MEDIAN,
    WIDTH,
    Team,
)

MEDIAN_SHARE = 0.2
"""The median's weight in the centre."""

WINDOW, FALL = 32, 30.0
"""If the largest loss in a window of rows is so many times below the record, the scale has fallen."""

CENTRE, FIRST_MEMBER = SUMMARIES, SUMMARIES + 1
"""After the gate's notes, the memo has for each output the summaries, the centre and the members."""


class _Peaks(Scalars):
    record: float = 0.0
    recent: float = 0.0
    rows: float = 0.0


class _Counts(Scalars):
    listed: float = 0.0
    waiting: float = 0.0
    observed: float = 0.0


class _Scratch(NamedTuple):
    members: Floats
    features: Floats
    shares: Floats
    none: Floats


class Ensemble(NamedTuple):
    gate: Gate
    histories: Stack[History]
    peaks: Stack[_Peaks]
    teams: Stack[Team]  # In a pool, the pool's comes first.
    top: Nimble
    roster: Roster
    listed: Ints  # The forecasters whose deviations are features, in order of arrival.
    waiting: Ints  # The teams that have learned in this batch.
    is_waiting: Ints
    counts: _Counts
    pooled: bool
    scratch: _Scratch

    @classmethod
    def of(cls, setting: Setting) -> Self:
        forecasters, series, pooled = len(setting.prior), setting.series, setting.pooled
        members, listed = 1 + TEAM_SIZE * (1 + pooled), min(forecasters, MOST_DEVIATIONS)
        teams = series + pooled
        scratch = _Scratch(
            np.zeros((setting.task.outputs, members)),
            np.zeros(FIRST_DEVIATION + MOST_DEVIATIONS),
            np.zeros(max(forecasters, members)),
            np.zeros(0),
        )
        return cls(
            Gate.of(setting),
            Stack.of(History.of(setting), series),
            Stack.of(_Peaks(), series),
            Stack.of(Team.of(setting), teams),
            Nimble.of(np.ones(members)),
            Roster.of(forecasters),
            np.zeros(listed, dtype=np.int64),
            np.zeros(teams, dtype=np.int64),
            np.zeros(teams, dtype=np.int64),
            _Counts(),
            pooled,
            scratch,
        )

    def memo_width(self) -> int:
        return self._notes_at(len(self.scratch.members))

    def _notes_at(self, output: int) -> int:
        outputs, members = self.scratch.members.shape
        return int(NOTES * outputs + output * (FIRST_MEMBER + members))

    def _team(self, row: Row, place: int) -> int:
        return (row.series + place) * place if self.pooled else row.series

    def _playing(self, row: Row) -> int:
        """Return how many teams forecast. A new series leaves it to the pool's."""
        return 2 if self.pooled and self.gate.records[row.series].outcomes > 0.0 else 1

    def _members(self) -> Row:
        return Row(self.scratch.members, self.scratch.none, 0, 0)

    def _gather(self, row: Row, output: int, notes: Floats) -> None:
        features, listed = self.scratch.features, int(self.counts.listed)
        for i in range(FIRST_DEVIATION):
            features[i] = notes[i]
        for i in range(self.listed.size):
            k = self.listed[i]
            deviation = row.values[output, k] - notes[CENTRE]
            deviation *= row.confidence[k] if row.confidence.size else 1.0
            features[FIRST_DEVIATION + i] = (
                deviation if i < listed and deviation == deviation else 0
            )

    def forecast(self, given: Row, out: Floats, memo: Floats) -> None:
        row = self.gate.screen(given, memo)
        members, playing = self.scratch.members, self._playing(row)
        middle = count = 0.0
        for output in range(out.size):
            median, blended = memo[NOTES * output + MEDIAN], 0.0
            members[output, 0] = median
            for i in range(1 + TEAM_SIZE, members.shape[1]):
                members[output, i] = math.nan
            for place in range(playing):
                team, first = self.teams[self._team(row, place)], 1 + TEAM_SIZE * place
                steady = team.steady[team.level(output)].mean(row, output)
                nimble = team.nimble.blend.mean(row, output)
                members[output, first + STEADY], members[output, first + NIMBLE] = steady, nimble
                blended += (steady - median) + (nimble - median)
            centre = median + (1.0 - MEDIAN_SHARE) * blended / (2 * playing)
            memo[self._notes_at(output) + CENTRE] = centre
            if centre == centre:
                middle, count = middle + centre, count + 1.0

        history = self.histories[row.series]
        for output in range(out.size):
            notes = memo[self._notes_at(output) :]
            self._summarise(row, output, middle / count, notes)
            self._gather(row, output, notes)
            for place in range(playing):
                team = self.teams[self._team(row, place)]
                for depth in range(2):
                    features = self.scratch.features if depth else notes
                    shift = team.corrections[depth].mean_along(features)
                    corrected = history.shifted(notes[CENTRE], shift)
                    members[output, 1 + TEAM_SIZE * place + SHALLOW + depth] = corrected

        if history.classes:
            _scale_to_one(members)
        for output in range(out.size):
            notes = memo[self._notes_at(output) :]
            for i in range(members.shape[1]):
                notes[FIRST_MEMBER + i] = members[output, i]
            out[output] = self.top.blend.mean(self._members(), output)

    def _summarise(self, row: Row, output: int, middle: float, notes: Floats) -> None:
        history, record = self.histories[row.series], self.gate.records[row.series]
        track, centre = history.tracks[row.horizon][output], notes[CENTRE]
        notes[LAST_ERROR], notes[RECENT_ERROR] = track.last, track.recent
        notes[OFFSET], notes[CONSTANT] = track.offset, math.sqrt(track.noise)
        last_outcome = history.target(record.last_outcome, output)
        notes[LAST_OUTCOME] = last_outcome - centre if record.outcomes else 0.0
        notes[WIDTH] = centre - middle
        notes[TO_MEDIAN] = self.scratch.members[output, 0] - centre
        notes[TO_MEAN] = weighted_mean(self.gate.weights, row, output) - centre

    def explain(self, given: Row, weights: Floats) -> None:
        row, playing = self.gate.latest(given), self._playing(given)
        top, shares = self.top.blend.weights, self.scratch.shares[: weights.shape[1]]
        whole = 0.0
        for i in range(1 + TEAM_SIZE * playing):
            whole += top[i]
        for output in range(len(weights)):
            out = weights[output]
            for k in lanes(out.size):
                out[k] = 0.0
            # A correction moves weight from the centre to the median, the mean and the forecasters.
            centre, median, mean = 0.0, top[0], 0.0
            for place in range(playing):
                corrections, first = (
                    self.teams[self._team(row, place)].corrections,
                    1 + TEAM_SIZE * place,
                )
                shallow, deep = top[first + SHALLOW], top[first + DEEP]
                to_median = shallow * corrections[0].mean[TO_MEDIAN]
                to_mean = shallow * corrections[0].mean[TO_MEAN]
                centre += shallow + deep - to_median - to_mean
                median, mean = median + to_median, mean + to_mean
                for i in range(int(self.counts.listed)):
                    k = self.listed[i]
                    if row.values[output, k] == row.values[output, k]:
                        moved = deep * corrections[1].mean[FIRST_DEVIATION + i]
                        moved *= row.confidence[k] if row.confidence.size else 1.0
                        out[k] += moved / whole
                        centre -= moved
            median_shares(self.gate.weights, row, output, shares)
            add_multiple(out, (median + MEDIAN_SHARE * centre) / whole, shares)
            awake_shares(self.gate.weights, row, output, shares)
            add_multiple(out, mean / whole, shares)
            for i in range(2 * playing):
                team = self.teams[self._team(row, i // 2)]
                blend = (
                    team.nimble.blend.weights if i % 2 else team.steady[team.level(output)].weights
                )
                if not awake_shares(blend, row, output, shares):
                    awake_shares(self.gate.weights, row, output, shares)
                share = top[1 + TEAM_SIZE * (i // 2) + i % 2]
                share += (1.0 - MEDIAN_SHARE) * centre / (2 * playing)
                add_multiple(out, share / whole, shares)

    def observe(self, given: Row, loss: Loss, lesson: Lesson) -> None:
        memo, outcome, members = lesson.memo, lesson.outcome, self.scratch.members
        row, history = self.gate.recall(given, memo), self.histories[given.series]
        teaches, spread = self.gate.judge(row, memo, outcome, history)
        self.counts.observed = 1.0
        if not teaches:
            return
        if self.roster.note(row):
            self._list_newcomers()
        size = 0.0
        for output, played in enumerate(lesson.played):
            if played != played:
                continue
            notes = memo[self._notes_at(output) :]
            track, centre = history.tracks[row.horizon][output], notes[CENTRE]
            reading = history.read(track, loss, output, outcome, played, spread)
            history.follow(track, loss, reading, centre)
            for i in range(members.shape[1]):
                members[output, i] = notes[FIRST_MEMBER + i]
            mean = played if lesson.is_current else self.top.blend.mean(self._members(), output)
            self.top.observe(self._members(), output, loss, lesson, mean)
            size += abs(loss.slope(played, outcome, output) * (played - outcome))
            self._gather(row, output, notes)
            for place in range(1 + self.pooled):
                index, first = self._team(row, place), FIRST_MEMBER + 1 + TEAM_SIZE * place
                team = self.teams[index]
                steady, nimble = notes[first + STEADY], notes[first + NIMBLE]
                if not (lesson.is_current and steady == steady):
                    steady = team.steady[team.level(output)].mean(row, output)
                    nimble = team.nimble.blend.mean(row, output)
                slope = lesson.weight * loss.slope(steady, outcome, output)
                team.steady[team.level(output)].add_regrets(row, output, steady, slope)
                team.nimble.observe(row, output, loss, lesson, nimble)
                for depth in range(2):
                    features = self.scratch.features if depth else notes
                    history.teach(team.corrections[depth], features, loss, reading, centre)
                if not self.is_waiting[index]:
                    self.is_waiting[index], self.waiting[int(self.counts.waiting)] = 1, index
                    self.counts.waiting += 1.0
        if size > 0.0 and not history.is_event(outcome, memo[MEDIAN]):
            self._watch_scale(row.series, size)

    def _list_newcomers(self) -> None:
        listed = int(self.counts.listed)
        if self.roster.totals.seen > MOST_DEVIATIONS:
            self.counts.listed = 0.0
            return
        for k in range(self.roster.seen.size):
            is_new = self.roster.seen[k] > 0.0 and self.gate.admits(k)
            for i in range(listed):
                is_new &= self.listed[i] != k
            if is_new:
                self.listed[listed] = k
                listed += 1
        self.counts.listed = listed

    def _watch_scale(self, series: int, size: float) -> None:
        """Shrink what has been learned once losses are far smaller, or it would drown them."""
        peaks = self.peaks[series]
        peaks.record, peaks.recent = max(peaks.record, size), max(peaks.recent, size)
        peaks.rows += 1.0
        if peaks.rows < WINDOW:
            return
        retention = FALL * peaks.recent / peaks.record
        peaks.rows = peaks.recent = 0.0
        if retention < 1.0:
            peaks.record *= retention
            if retention < 0.1:
                self.histories[series].unsettle()
            if not self.pooled:  # A pool's rows come weighted to one scale.
                self.top.forget(retention)
                self.teams[series].forget_regrets(retention)

    def commit(self) -> None:
        self.top.commit()
        ends_batch = self.counts.observed > 0.0
        for i in range(int(self.counts.waiting) if ends_batch else len(self.teams)):
            index = self.waiting[i] if ends_batch else i
            self.teams[index].commit(ends_batch)
            self.is_waiting[index] = 0
        self.counts.waiting = self.counts.observed = 0.0


@outline
def _scale_to_one(members: Floats) -> None:
    """Make each member's class probabilities sum to 1."""
    for i in range(members.shape[1]):
        whole = 0.0
        for output in range(len(members)):
            whole += members[output, i]
        for output in range(len(members)):
            members[output, i] = members[output, i] / whole if whole != 0.0 else 1.0 / len(members)
