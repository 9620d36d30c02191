"""A learner for each group of rows, run through the event loop on all cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, Ints, as_count, require_within
from ..core.jit import bind, calls_python
from ..core.kernels import Stack, copy_state, map_state, state_of, with_own_scratch, writable
from ..experts.base import as_masses
from ..experts.python_learners import PythonLearner, PythonLearnerPool, PythonWeigher
from .bounds import Bounded, Bounds, BoundsChoice, as_bounds
from .loop import (
    ACCEPTED,
    FIRST_OUTCOME,
    FIRST_ROW,
    GROUP,
    STOP_OUTCOME,
    STOP_ROW,
    Group,
    make_spans,
    walk,
)
from .losses import LossChoice, as_task
from .refusals import BadValueError, diagnose
from .rounds import DENSE, Members, Played, Rounds, ring_size, widened
from .rules.auto import Auto
from .rules.outliers import Absurd, take_absurd
from .rules.protocol import RuleConfig
from .rules.registry import DEFAULT_RULE, RuleChoice, as_rule, build, pools_by_default

MOST_STATE = 2**32
"""The most numbers that a model may keep, over all its groups: 32 GB."""

VALUES_PER_CALL = 2**20
"""Compiled code returns after about this many forecasts, for progress and for Ctrl-C."""

Progress = Callable[[int], None]
"""Told how many more rows are done. It may be called from any thread."""


class Model:
    """All that has been learned: a rule's state for each group, with its regret and certificate."""

    absurd: tuple[Absurd, ...] = ()
    """The forecasts that its runs set aside, since it was made or loaded."""

    is_upgraded = False
    """Whether it was saved under an earlier revision of its rule, whose memos it cannot read."""

    bounds: Bounds | None = None
    """What `set_bounds` keeps its forecasts within."""

    def __init__(
        self,
        rule: RuleChoice = DEFAULT_RULE,
        loss: LossChoice = None,
        *,
        forecasters: int,
        levels: ArrayLike | None = None,
        classes: int | Sequence[object] | None = None,
        groups: int = 1,
        series: int = 1,
        horizons: int = 1,
        pooled: bool = False,
        prior: ArrayLike | None = None,
    ) -> None:
        self.rule = as_rule(rule)
        self.task, self.loss_name = as_task(loss, levels, classes)
        masses = as_masses(as_count(forecasters, "The number of forecasters"), prior)
        self.prior_unit = masses.max()
        is_scaled = pooled and self.task.has_units and not pools_by_default(self.rule)
        self.setting = RuleConfig(
            self.task,
            masses / self.prior_unit,
            prior is not None,
            pooled,
            series,
            horizons,
            is_scaled,
        )
        self.groups = self.fresh_groups(self.setting, groups)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state, state["groups"]))

    @property
    def rule_name(self) -> str:
        if isinstance(self.rule, str):
            return self.rule
        return getattr(self.rule.make, "__name__", "custom").replace("<lambda>", "custom")

    @property
    def is_scaled(self) -> bool:
        """Whether regret counts each pooled series in units of its typical loss."""
        return self.setting.is_scaled

    @property
    def forecasters(self) -> int:
        return len(self.setting.prior)

    def fresh_groups(self, setting: RuleConfig, count: int) -> Stack[Group]:
        group = Group.of(build(self.rule, setting), setting)
        size = count * sum(piece.size for _, piece in state_of(group))
        as_count(size, "The size of the state for so many groups and forecasters", 0, MOST_STATE)
        return Stack.of(self._bounded(group), count)

    def _bounded(self, group: Group) -> Group:
        if self.bounds is None:
            return group
        return group._replace(rule=Bounded.of(group.rule, group.regrets, self.bounds, self.task))

    def set_bounds(self, bounds: BoundsChoice) -> None:
        """Clip all forecasts from now on. This widens the memos, so no row may await its outcome."""
        assert self.bounds is None
        self.bounds = as_bounds(bounds, self.task)
        self.groups = Stack(self._bounded(self.groups.members), len(self.groups))

    def _detached(self) -> "Model":
        """Return a shallow copy that can build groups without disturbing the user's own learners."""
        other = copy(self)
        if isinstance(self.rule, PythonLearnerPool):
            other.rule = PythonLearnerPool(self.rule.make)
            other.rule.members = [copy(member) for member in self.rule.members]
        return other

    def grow(
        self,
        *,
        forecasters: int = 0,
        groups: int = 0,
        series: int = 0,
        horizons: int = 0,
        prior: ArrayLike | None = None,
    ) -> None:
        """Make room for at least so many of each. `prior` covers old and new forecasters alike."""
        old = self.setting
        masses = np.pad(old.prior, (0, max(forecasters - len(old.prior), 0)), constant_values=1.0)
        if prior is not None:
            masses = as_masses(len(masses), prior) / self.prior_unit
        setting = replace(
            old, prior=masses, series=max(series, old.series), horizons=max(horizons, old.horizons)
        )
        grown = self.fresh_groups(setting, max(groups, len(self.groups)))
        copy_state(self.groups, grown)
        grown.members.status.is_ready = 0.0
        self.setting, self.groups = setting, grown

    def reset_series(self, group: int, series: int = 0) -> None:
        """Make a pooled series' place, or else the whole group, as new. A pool keeps what it shares."""
        assert 0 <= group < len(self.groups)
        assert 0 <= series < self.setting.series
        if self.setting.pooled:
            self._reset_in_pool(group, series)
        else:
            self._reset_group(group)
        self.groups[group].status.is_ready = 0.0

    def _reset_in_pool(self, group: int, series: int) -> None:
        builder = self._detached()
        two, three = (builder.fresh_groups(replace(self.setting, series=n), 1)[0] for n in (2, 3))
        pieces = (
            [piece for _, piece in state_of(each)] for each in (self.groups[group], two, three)
        )
        for piece, fresh, longer in zip(*pieces, strict=True):
            for axis in np.flatnonzero(np.not_equal(fresh.shape, longer.shape)):
                # Counted from the end, since an entry for the pool itself may come first.
                place = series - self.setting.series
                np.moveaxis(piece, axis, 0)[place] = np.moveaxis(fresh, axis, 0)[-1]

    def _reset_group(self, group: int) -> None:
        old, fresh = self.groups[group], self._detached().fresh_groups(self.setting, 1)[0]
        for weigher, new in zip(_python_weighers(old), _python_weighers(fresh), strict=True):
            assert isinstance(self.rule, PythonLearnerPool)
            new.slot.index = index = weigher.slot.index  # Reused, so that the pool does not grow.
            if index >= 0:
                self.rule.members[int(index)] = PythonLearner(self.rule.make)
        copy_state(fresh, old)

    def allocate(
        self, rows: int, keep_weights: bool = False, memos: int | None = None, columns: int = 0
    ) -> Played:
        """Allocate output arrays, by default with a memo for each row and a column per forecaster."""
        outputs, kept = self.task.outputs, rows if keep_weights else 0
        return Played(
            np.empty((rows, outputs)),
            np.zeros((kept, outputs, columns or self.forecasters)),
            np.empty((kept, outputs)),
            np.zeros(
                (max(rows if memos is None else memos, 1), self.groups.members.rule.memo_width())
            ),
        )

    def run(
        self, rounds: Rounds, keep_weights: bool = False, progress: Progress | None = None
    ) -> Played:
        """Forecast every row in its turn, and learn every outcome. An error leaves the model spoilt."""
        starts = rounds.group_starts
        rows = starts[:-1], starts[1:]
        spans = make_spans(np.arange(len(starts) - 1), forecast=rows, learn=rows)
        memos = ring_size(rounds.most_waiting())
        played = self.allocate(rounds.rows, keep_weights, memos, rounds.members.shape[1])
        self.run_spans(rounds, rounds.learning_order(), spans, played, progress)
        return played

    def forecast(self, rounds: Rounds, keep_weights: bool = False) -> Played:
        """Forecast every row from all that has been learned. Threads may do so at once."""
        unknown = rounds._replace(outcomes=np.full(rounds.rows, np.nan))
        starts, groups = rounds.group_starts, with_own_scratch(self.groups)
        used, status = np.flatnonzero(np.diff(starts)), groups.members.status
        if np.asarray(status.is_ready)[used].all():
            private = copy(self)  # The loop then writes only scratch and the status.
            members = groups.members._replace(status=map_state(np.copy, status))
            private.groups = Stack(members, len(groups))
        else:  # A group that is new or has grown must commit, which changes it.
            private = self._detached()
            private.groups = private.fresh_groups(self.setting, len(used))
            copy_state(map_state(lambda array: array[used], groups), private.groups)
            unknown = unknown._replace(group_starts=np.append(starts[used], rounds.rows))
        return private.run(unknown, keep_weights)

    def run_spans(
        self,
        rounds: Rounds,
        order: Ints,
        spans: Ints,
        played: Played,
        progress: Progress | None = None,
    ) -> None:
        """Run some of the events, as `loop.walk` describes them, with one span for each group.

        `played` must hold the predictions and memos of any earlier rows that are now to be learned.
        """
        self._check(rounds, order, spans)
        events, row_size = self._events(rounds)
        rows_per_call = max(VALUES_PER_CALL // max(row_size, 16), 1)
        jobs = list(
            _jobs(
                rounds, order, spans[(spans[:, 1::2] < spans[:, 2::2]).any(axis=1)], rows_per_call
            )
        )
        is_serial = len(jobs) <= 1 or calls_python((self.groups, self.task))
        threads = 1 if is_serial else min(_cores(), len(jobs))

        def work(job: list[Ints]) -> list[Absurd]:
            groups, own = self.groups, played
            if threads > 1:
                groups = with_own_scratch(groups)
                if len(played.memos) < rounds.rows:
                    own = played._replace(memos=np.zeros_like(played.memos))
            read = events
            if isinstance(events, Rounds):
                read = events.in_memory(job[0][:, GROUP].min(), job[0][:, GROUP].max())
            for call in job:
                refused = bind(walk, groups, self.task, read, order, own, call)()
                if refused != ACCEPTED:
                    raise self.refusal(rounds, refused)
                if progress is not None:
                    progress(int((call[:, STOP_ROW] - call[:, FIRST_ROW]).sum()))
            return take_absurd(groups.members.rule)

        if threads <= 1:
            self.absurd += tuple(chain.from_iterable(map(work, jobs)))
            return
        first = work(jobs[0])  # Any compiling happens here, once.
        pool = ThreadPoolExecutor(threads)
        try:
            self.absurd += tuple(chain(first, *pool.map(work, jobs[1:])))
        finally:
            pool.shutdown(cancel_futures=True)

    def _events(self, rounds: Rounds) -> tuple[object, int]:
        """Return the rounds as the loop reads them, and the values that a row costs."""
        assert not rounds.is_sparse
        return rounds, rounds.forecasts[:1].size

    def refusal(self, rounds: Rounds, row: int) -> BadValueError:
        """Return the error for a row that the loop refused."""
        error = diagnose(self.task, row, rounds.forecasts[row], rounds.outcomes[row])
        assert error is not None
        if error.forecaster is not None:
            forecaster = int(rounds.forecaster_in(row, error.forecaster))
            return BadValueError(error.problem, row, forecaster, error.output)
        return error

    def _check(self, rounds: Rounds, order: Ints, spans: Ints) -> None:
        """Compiled code checks no index, so a mistake in a layer above must stop here."""
        rows, setting = len(rounds.outcomes), self.setting
        columns = rounds.members.shape[1] or self.forecasters
        assert rounds.forecasts.shape == (rows, self.task.outputs, columns)
        assert rounds.confidence.shape in ((rows, 0), (rows, self.forecasters))
        assert len(rounds.issued) == len(rounds.known) == len(order) == rows
        assert spans[:, 0].max(initial=-1) < len(self.groups)
        assert spans[:, 1:].max(initial=0) <= rows
        for indices, count in ((rounds.series, setting.series), (rounds.horizon, setting.horizons)):
            assert len(indices) == 0 or (
                len(indices) == rows and 0 <= indices.min() <= indices.max() < count
            )
        assert (rounds.known > rounds.issued).all(), "a row may not learn from its own outcome"
        require_within(rounds.confidence, "confidence", 0.0, 1.0)

    def regret(self, mixture: Floats | None = None) -> Floats:
        """Return, for each group, our loss less each forecaster's on the rows that it answered.

        Rows count by confidence and, in a pool, by their series' scale. With a `mixture`, return the
        average under it.
        """
        regrets = self.groups.members.regrets
        return regrets.copy() if mixture is None else regrets @ mixture[:, None]

    def bound(self, mixture: Floats | None = None) -> Floats:
        """Return the certificates for `regret(mixture)`. They are infinite where there is none."""
        members = self.groups.members
        if not self.task.certifiable:
            shape = members.regrets.shape
            return np.full(shape if mixture is None else (shape[0], 1), np.inf)
        with np.errstate(all="ignore"):
            bounds = members.rule.bound(mixture)
        return np.where(np.isnan(bounds), np.inf, bounds)

    def seen(self) -> NDArray[np.bool]:
        """Tell, for each group, which forecasters have been scored."""
        return self.groups.members.roster.seen > 0

    def seen_in_series(self) -> NDArray[np.bool] | None:
        """The same for each group and pooled series, if the rule tells series apart."""
        auto = auto_in(self.groups.members.rule) if self.setting.pooled else None
        return None if auto is None else auto.guards.members.seen.seen > 0

    def summed_certificate(self) -> tuple[Floats, Floats]:
        """Return the regret to each forecaster and its bound, summed over the groups that scored it."""
        seen = self.seen()
        return np.where(seen, self.regret(), 0.0).sum(0), np.where(seen, self.bound(), 0.0).sum(0)

    def outcomes_learned(self) -> Ints:
        """Return how many outcomes each group has learned from."""
        return np.asarray(self.groups.members.status.lessons, dtype=np.int64)

    def next_weights(self, groups: ArrayLike | None = None, series: Ints | None = None) -> Floats:
        """Return the weights of a row in which all those seen give one and the same forecast.

        The result has outputs x forecasters for each of `groups`, by default all. In a pool,
        `series` has the index of a series for each of those.
        """
        return widened(*self.next_rows(groups, series), self.forecasters, 0.0)

    def next_rows(self, groups: ArrayLike | None, series: Ints | None) -> tuple[Floats, Members]:
        """Return `next_weights` in the columns of this model's rounds, and their `members`."""
        chosen = np.arange(len(self.groups)) if groups is None else np.asarray(groups, np.int64)
        (is_awake, members), task = self._expected(chosen, series), self.task
        level = np.asarray(self.groups.members.status.last_outcome)[chosen]
        if task.probabilities:
            level = np.full(len(chosen), 1 / max(task.outputs, 2))
        row = np.repeat(np.where(is_awake, level[:, None], np.nan)[:, None], task.outputs, axis=1)
        order = np.argsort(chosen, kind="stable")
        starts = np.searchsorted(chosen[order], np.arange(len(self.groups) + 1))
        rounds = Rounds.of(row, level, series=series, members=members).take(order, starts)
        return self.forecast(rounds, keep_weights=True).weights[np.argsort(order)], members

    def _expected(self, groups: Ints, series: Ints | None) -> tuple[NDArray[np.bool], Members]:
        """Tell who will answer: those seen in the series, or else in the group, or else everyone."""
        seen, in_series = self.seen()[groups], self.seen_in_series()
        seen = or_else(seen, np.True_)
        if series is not None and in_series is not None:
            seen = or_else(in_series[groups, series], seen)
        return seen, DENSE


def or_else(chosen: NDArray[np.bool], others: NDArray[np.bool] | np.bool) -> NDArray[np.bool]:
    """Take `others` in the rows in which nobody is chosen."""
    return np.where(chosen.any(axis=1, keepdims=True), chosen, others)


def auto_in(rule: object) -> Auto | None:
    rule = rule.rule if isinstance(rule, Bounded) else rule
    return rule if isinstance(rule, Auto) else None


def _python_weighers(kernel: object) -> Iterator[PythonWeigher]:
    if isinstance(kernel, PythonWeigher):
        yield kernel
    elif isinstance(kernel, tuple):
        for part in kernel:
            yield from _python_weighers(part)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _jobs(rounds: Rounds, order: Ints, spans: Ints, rows_per_call: int) -> Iterator[list[Ints]]:
    """Yield lists of calls. Lists may run side by side, and each call is an array of spans."""
    done = np.cumsum(spans[:, STOP_ROW] - spans[:, FIRST_ROW])
    is_long = np.diff(done, prepend=0) > rows_per_call
    starts_job = (np.diff(done // rows_per_call, prepend=-1) > 0) | is_long | np.roll(is_long, 1)
    for first, stop in pairwise([*np.flatnonzero(starts_job), len(spans)]):
        yield (
            _cut(rounds, order, spans[first], rows_per_call)
            if is_long[first]
            else [spans[first:stop]]
        )


def _cut(rounds: Rounds, order: Ints, span: Ints, rows_per_call: int) -> list[Ints]:
    rows = np.arange(span[FIRST_ROW] + rows_per_call, span[STOP_ROW], rows_per_call)
    known = rounds.known[order[span[FIRST_OUTCOME] : span[STOP_OUTCOME]]]
    outcomes = span[FIRST_OUTCOME] + np.searchsorted(known, rounds.issued[rows], side="right")
    pieces = np.tile(span, (len(rows) + 1, 1))
    pieces[1:, FIRST_ROW] = pieces[:-1, STOP_ROW] = rows
    pieces[1:, FIRST_OUTCOME] = pieces[:-1, STOP_OUTCOME] = outcomes
    return [piece[None] for piece in pieces]
