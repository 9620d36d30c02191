"""The models as they were before the log's open rows, and playing the log from there."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...core.kernels import Stack, map_state
from ...forecast.intervals.levels import Levels
from ...forecast.intervals.model import IntervalModel
from ...forecast.loop import make_spans
from ...forecast.model import Model, Progress
from ...forecast.refusals import BadValueError
from ...forecast.rounds import Played, Rounds
from ...forecast.sparse import SparseModel
from ...forecast.state.container import Document
from ...forecast.state.intervals import describe_intervals
from ...forecast.state.models import describe_model
from ...forecast.state.values import require, shaped
from ...tables.arrange import Arrangement
from ...tables.codes import Factor, first_rows, joint_key, ranks_within
from ...tables.layout import Outputs
from ...tables.record import ModelRecord
from ...tables.timing import NEVER
from .log import DONE, NONE, OPEN, PENDING, Log, Mask, gather, per_code
from .retired import columns_of


@dataclass(frozen=True)
class Part:
    """One model, with what it made of each pending row."""

    model: Model
    # The model as it was at the checkpoint. `model` itself is played on to the end of the log.
    description: Document
    ids: Ints
    played: Floats
    # None if the memos are those of another revision of the rule.
    memos: Floats | None

    def awaiting(self, ids: Ints) -> Part:
        """The part with only these pending rows."""
        rows = np.isin(self.ids, ids)
        memos = None if self.memos is None else self.memos[rows]
        return replace(self, ids=self.ids[rows], played=self.played[rows], memos=memos)

    def with_model(self, model: Model) -> Part:
        return replace(self, model=model, description=_described(model))

    def described(self) -> Document:
        pending = {"ids": self.ids, "played": self.played, "memos": self.memos}
        return {"model": self.description, **pending}

    @classmethod
    def restored(cls, saved: Document, model: Model) -> Part:
        rows, memos = len(saved["ids"]), None
        if saved["memos"] is not None and not model.is_upgraded:
            memos = shaped(saved["memos"], (rows, saved["memos"].shape[1]), np.float64, "a memo")
            memos = memos if memos.shape[1] == model.allocate(0).memos.shape[1] else None
        ids = shaped(saved["ids"], (rows,), np.int64, "a pending row")
        require((np.diff(ids) > 0).all(), "a pending row")
        played = shaped(saved["played"], (rows, model.task.outputs), np.float64, "a prediction")
        return cls(model, _described(model), ids, played, memos)


def _described(model: Model) -> Document:
    if isinstance(model, IntervalModel):
        return describe_intervals(model)
    description = describe_model(model)
    return description | {"learners": deepcopy(description["learners"])}


@dataclass(frozen=True)
class Checkpoint:
    # In the order in which a job plays them: the layout's outputs, then any that follow from those.
    parts: list[Part] = field(default_factory=list)
    # For each group: the moment up to which it holds all issues and outcomes, and the seats it gave.
    until: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    seats: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # For each group, the earliest time that it has ever had.
    start: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # The horizons, in the order that the models have them.
    horizons: list[str] = field(default_factory=list)

    @property
    def levels(self) -> Levels:
        """The intervals and quantiles that it has learned."""
        last = self.parts[-1].model if self.parts else None
        return last.levels if isinstance(last, IntervalModel) else Levels()

    def with_levels(self, levels: Levels) -> Checkpoint:
        """Go on at other levels. Pending rows were issued at the old ones, so they will not teach."""
        if not self.parts or not isinstance(old := self.parts[-1].model, IntervalModel):
            return self
        model = old.with_levels(levels)
        nothing = np.zeros(0, np.int64), np.zeros((0, model.task.outputs)), None
        return replace(self, parts=[*self.parts[:-1], Part(model, _described(model), *nothing)])


def assign_indices(
    log: Log, arranged: Arrangement, checkpoint: Checkpoint
) -> tuple[Arrangement, Checkpoint, Ints]:
    """Keep each series' and horizon's index in the models, and give new ones the next indices.

    Groups are numbered as in this arrangement. The last result is each one's former index, or NONE.
    """
    grouping, horizons, in_log = arranged.grouping, checkpoint.horizons, arranged.in_table_order
    is_placed = log["group"] != NONE
    if (steps := grouping.horizons) is not None:
        horizons = list(dict.fromkeys([*horizons, *steps.names()]))
        slots = Factor(np.arange(len(horizons)), pl.DataFrame({steps.labels.columns[0]: horizons}))
        codes = steps.codes_in(slots)
        grouping = replace(grouping, horizons=replace(slots, codes=codes))
        if grouping.horizon_count == 1:  # The groups may then be split by horizon.
            is_placed &= log["horizon"] == in_log(codes)
        log["horizon"][:] = in_log(codes)
    groups = in_log(grouping.groups.codes)
    former = np.maximum(per_code(np.maximum, groups, log["group"], is_placed), NONE)
    until, start = gather(checkpoint.until, former, -NEVER), gather(checkpoint.start, former, NEVER)
    used = gather(checkpoint.seats, former, 0)
    # A series that has left its pool goes on after the rows that it had there.
    has_left = (log["group"] == NONE) & (log["status"] == DONE)
    np.maximum.at(until, groups[has_left], log["issued"][has_left])
    start[groups[has_left]] = -NEVER
    log["group"][:] = groups
    if grouping.pooled_series is not None:
        members = in_log(grouping.pooled_series.codes)
        seats = per_code(np.maximum, members, log["seat"], is_placed)
        if len(new := np.flatnonzero(seats < 0)):
            theirs = groups[first_rows(members)[new]]
            seats[new] = used[theirs] + ranks_within(theirs, new)
            np.maximum.at(used, theirs, seats[new] + 1)
        log["seat"][:] = seats[members]
        grouping = replace(grouping, saved_indices=seats, indices_used=int(used.max()))
    arranged = replace(arranged, grouping=grouping, indices=grouping.indices(None))
    return arranged, Checkpoint(checkpoint.parts, until, used, start, horizons), former


class LogPlayer:
    """Plays each part of a job from the checkpoint, and keeps its model as it is at `until`.

    Making one updates the status of the log's rows. `is_moved` marks those that pass the checkpoint.
    """

    def __init__(
        self,
        log: Log,
        arranged: Arrangement,
        saved: list[Part],
        former: Ints,
        until: Ints,
        retired: tuple[str, ...],
        progress: Progress | None,
    ) -> None:
        self.parts: list[Part] = []
        self._saved, self._former, self._progress = saved, former, progress
        self._retired = set(retired)
        self._counts = arranged.indices.counts()
        order = np.arange(len(log)) if arranged.order is None else arranged.order
        # Within a group, pending rows come first. Positions are the arrangement's, rows the log's.
        positions = np.flatnonzero(log["status"][order] != DONE)
        if len(rows := order[positions]):
            key = joint_key(log["group"][rows], log["status"][rows] * -1, log["issued"][rows])
            positions = positions[np.argsort(key, kind="stable")]
        self._positions, rows = positions, order[positions]
        self._ids, self._issued, self._known = (log[n][rows] for n in ("id", "issued", "known"))
        self._is_open, group = log["status"][rows] == OPEN, log["group"][rows]
        self._starts = np.searchsorted(group, np.arange(len(until) + 1))
        is_behind, is_known = self._issued <= until[group], self._known <= until[group]

        def stops(among: Mask) -> Ints:
            return self._starts[:-1] + np.bincount(group[among], minlength=len(until))

        index, first, stop = np.arange(len(until)), self._starts[:-1], self._starts[1:]
        self._before = make_spans(
            index,
            forecast=(stops(~self._is_open), stops(is_behind)),
            learn=(first, stops(is_known)),
        )
        self._after = make_spans(index, (stops(is_behind), stop), (stops(is_known), stop))
        is_done = is_known & ~np.isnan(log["learned"][rows])
        self.is_moved = np.zeros(len(log), bool)
        self.is_moved[rows[is_behind & self._is_open]] = True
        log["status"][rows[is_behind]] = np.where(is_done, DONE, PENDING)[is_behind]
        log["status"][self.is_moved & ~log.answered()] = DONE
        pending = np.flatnonzero(log["status"][rows] == PENDING)
        self._pending = pending[np.argsort(self._ids[pending])]

    def __call__(self, outputs: Outputs, rounds: Rounds, fresh: Callable[[], Model]) -> ModelRecord:
        live = rounds.take(self._positions, self._starts)
        live = live._replace(issued=self._issued, known=self._known)
        if self._retired:
            is_asleep = columns_of(live, outputs, self._retired) & self._is_open[:, None]
            np.copyto(live.forecasts, np.nan, where=is_asleep[:, None])
        saved = self._saved[len(self.parts)] if len(self.parts) < len(self._saved) else None
        model = fresh() if saved is None else self._with_room(saved.model, outputs, fresh)
        played = model.allocate(live.rows, keep_weights=True, columns=live.members.shape[1])
        order = live.learning_order()
        for values in played[:3]:
            values[~self._is_open] = np.nan
        try:
            if saved is not None:
                rows = np.flatnonzero(np.isin(self._ids, saved.ids) & ~self._is_open)
                entries = np.searchsorted(saved.ids, self._ids[rows])
                memos = _memos(model, live, rows) if saved.memos is None else saved.memos[entries]
                played.predictions[rows] = saved.played[entries]
                played.memos[rows, : memos.shape[1]] = memos
            model.run_spans(live, order, self._before, played, self._progress)
            description, rows = _described(model), self._pending
            pending = self._ids[rows], played.predictions[rows], played.memos[rows]
            self.parts.append(Part(model, description, *pending))
            model.groups = Stack(map_state(np.copy, model.groups.members), len(model.groups))
            model.run_spans(live, order, self._after, played, self._progress)
        except BadValueError as error:
            error.row = int(self._positions[error.row])
            raise

        def in_all_rows(values: Floats) -> Floats:
            whole = np.full((rounds.rows, *values.shape[1:]), np.nan)
            whole[self._positions] = values
            return whole

        del live  # It is as large as the weights.
        issued, weights, offsets = map(in_all_rows, played[:3])
        kept = Played(issued, weights, offsets, played.memos)
        return ModelRecord(outputs, rounds, model, issued, issued, kept, self._positions)

    def _with_room(self, model: Model, outputs: Outputs, fresh: Callable[[], Model]) -> Model:
        """The saved model with room for all that is new, and its groups in this run's order."""
        is_new, groups, setting = self._former == NONE, len(model.groups), model.setting
        index = np.where(is_new, groups + np.cumsum(is_new) - 1, self._former)
        room = self._counts | {"groups": int(index.max()) + 1}
        room["forecasters"] = len(outputs.forecasters)
        held = groups, setting.series, setting.horizons, model.forecasters
        if any(needed > has for needed, has in zip(room.values(), held, strict=True)):
            other = fresh() if setting.has_prior else None
            if isinstance(model, SparseModel):
                room["forecasters"] = model.admit(room["forecasters"])
            model.grow(
                prior=None if other is None else other.setting.prior * other.prior_unit, **room
            )
        if not np.array_equal(index, np.arange(len(model.groups))):
            if isinstance(model, SparseModel):
                model.table = model.places()[index]
            model.groups = Stack(map_state(lambda a: a[index], model.groups.members), len(index))
        return model


def _memos(model: Model, rounds: Rounds, rows: Ints) -> Floats:
    """New memos for pending rows, from forecasting them again. That teaches the model nothing."""
    starts = np.searchsorted(rows, rounds.group_starts)
    played = model.allocate(len(rows))
    spans = make_spans(np.arange(len(starts) - 1), (starts[:-1], starts[1:]), learn=(0, 0))
    model.run_spans(rounds.take(rows, starts), np.arange(len(rows)), spans, played)
    return played.memos[: len(rows)]
