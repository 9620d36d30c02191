"""A model for sparse rounds, whose groups and series keep state only for their own forecasters.

Each of a group's forecasters has a *place* in the group's vectors and, under `auto`, another in
those of each series that it forecasts. The forecasts are those of a dense model, up to rounding.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.kernels import Stack, state_of
from .loop import Group
from .losses import LossChoice
from .model import Model, auto_in, or_else
from .rounds import Members, Played, Rounds, left_aligned, widened
from .rules.protocol import RuleConfig, SparseRow, SparseSizes
from .rules.registry import RuleChoice
from .rules.widened import Widened

FREE_CELLS, MOST_CELLS_PER_FORECAST = 100_000_000, 200
"""Arrays are padded to their longest row. They may hold so many cells, and more for each forecast."""

MOST_WIDENED_CELLS = 10**10
"""The same first limit for rules that read a whole group's vectors in every row: about a minute."""

PROBE_PLACES, PROBE_STEP = 128, 8
"""More places than any rule lists as features, and as many as any axis is padded to."""


def is_too_padded(cells: int, forecasts: int, free: int = FREE_CELLS) -> bool:
    return cells > free + MOST_CELLS_PER_FORECAST * forecasts


def assign_places(table: Ints, owners: Ints, members: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return a table with a place for each pair of an owner and a member, and those places.

    A table is owners x places. It lists each owner's members and then has -1. Old places stay.
    """
    old = np.nonzero(table >= 0)
    span = int(max(table.max(initial=0), members.max(initial=0))) + 1
    keys = np.concatenate([old[0] * span + table[old], owners * span + members])
    pairs, inverse = np.unique(keys, return_inverse=True)
    places = np.full(len(pairs), -1)
    places[inverse[: len(old[1])]] = old[1]
    is_new = places < 0
    of = pairs[is_new] // span
    places[is_new] = (table >= 0).sum(axis=1)[of] + np.arange(len(of)) - np.searchsorted(of, of)
    width = max(int(places.max(initial=0)) + 1, table.shape[1])
    if is_too_padded(len(table) * width, len(keys)):
        raise InputError(
            f"One series has {width:,} forecasters, and most of the {len(table):,} have far fewer. "
            "Combine the largest series in a table of their own."
        )
    grown = np.full((len(table), width), -1)
    grown[pairs // span, places] = pairs % span
    return grown, places[inverse[len(old[1]) :]]


def by_place(members: Members, owners: Ints, order: Ints) -> tuple[Members, Ints]:
    """Renumber sparse rows' members within each row's owner, keeping an `order` of forecasters.

    Also return each owner's forecasters, as owners x places with -1 past the last.
    """
    cells, nobody = np.nonzero(members >= 0), np.full((owners.max() + 1, 1), -1)
    ranks, places = assign_places(nobody, owners[cells[0]], np.argsort(order)[members[cells]])
    renumbered = members.copy()
    renumbered[cells] = places
    return renumbered, np.where(ranks >= 0, order[ranks], -1)


class _Events(NamedTuple):
    """Sparse rounds as the loop reads them. Row i has the entries from `starts[i]` to the next."""

    rounds: Rounds
    outcomes: Floats
    issued: Ints
    known: Ints
    starts: Ints
    forecasters: Ints
    places: Ints
    series_places: Ints

    def row(self, index: int) -> SparseRow:
        values, confidence, series, horizon = self.rounds.row(index)
        first, stop = self.starts[index], self.starts[index + 1]
        places, own = self.places[first:stop], self.series_places[first:stop]
        return SparseRow(
            values, confidence, series, horizon, self.forecasters[first:stop], places, own
        )


class SparseModel(Model):
    """It gives out places as it runs."""

    def __init__(
        self,
        rule: RuleChoice,
        loss: LossChoice,
        *,
        forecasters: int,
        prior: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        # A prior, or the user's own learner, is about all the forecasters, in their order.
        self.keeps_everyone = prior is not None or callable(rule)
        width = forecasters if self.keeps_everyone else 1
        self.sizes = SparseSizes(forecasters, width)
        self.table = np.full((0, width), -1)  # Each group's forecasters, by place.
        super().__init__(rule, loss, forecasters=width, prior=prior, **options)

    @classmethod
    def of(cls, dense: Model) -> Self:
        """Return a sparse model that has learned what a dense one has, and takes its place."""
        model, count, seen = cls.__new__(cls), dense.forecasters, dense.seen()
        vars(model).update(vars(dense))
        model.keeps_everyone = dense.setting.has_prior or callable(dense.rule)
        auto = auto_in(dense.groups.members.rule)
        in_series = seen[:, None] if auto is None else auto.guards.members.seen.seen > 0
        table, own = (
            left_aligned(np.indices(among.shape)[1], among | model.keeps_everyone, -1)
            for among in (seen, in_series.reshape(-1, count))
        )
        own = own.reshape(*in_series.shape[:2], -1)
        model.table, model.sizes = table, SparseSizes(count, own.shape[2])
        model.setting = replace(dense.setting, prior=dense.setting.prior[: table.shape[1]])
        axes = {} if model.keeps_everyone else model._place_axes()
        model.groups = model.fresh_groups(model.setting, len(table))
        pieces = _pieces(model.groups)
        for path, piece in _pieces(dense.groups).items():
            _move(piece, pieces[path], axes.get(path, {}), (table, own))
        if (ours := auto_in(model.groups.members.rule)) is not None:
            place_of = np.cumsum(seen | model.keeps_everyone, axis=1) - 1
            listed, groups = ours.stacking.deviations.listed, np.arange(len(table))[:, None]
            listed[:] = np.maximum(place_of[groups, listed], 0)
            model.series_places()[:] = np.where(own >= 0, place_of[groups[:, None], own], -1)
        model.groups.members.status.is_ready = 0.0
        return model

    def _place_axes(self) -> dict[str, dict[int, tuple[int, int]]]:
        """For each piece of state, the axes that end in a group's (0) or a series' (1) places.

        Each has that kind, and the index at which its places start. They are found by building a
        group with more of each, so large that any lists of features are full already.
        """

        def shapes(places: int, series_places: int) -> dict[str, tuple[int, ...]]:
            sizes = SparseSizes(places, series_places)
            setting = replace(self.setting, prior=np.ones(places), series=1, sparse=sizes)
            pieces = _pieces(Model.fresh_groups(self, setting, 1))
            return {path: piece.shape for path, piece in pieces.items()}

        sizes = np.array([PROBE_PLACES, PROBE_PLACES - PROBE_STEP])
        base = shapes(*sizes.tolist())
        axes: dict[str, dict[int, tuple[int, int]]] = {path: {} for path in base}
        for kind, step in enumerate(PROBE_STEP * np.eye(2, dtype=int)):
            for path, shape in shapes(*(sizes + step).tolist()).items():
                longer = np.flatnonzero(np.not_equal(shape, base[path])).tolist()
                for axis in longer:  # A square matrix may have padded rows.
                    axes[path][axis] = kind, min(base[path][a] for a in longer) - int(sizes[kind])
        return axes

    @property
    def forecasters(self) -> int:
        return self.sizes.forecasters

    def admit(self, forecasters: int) -> int:
        """Raise the number of forecasters. Then `grow` must make room for the places returned."""
        self.sizes = self.sizes._replace(forecasters=forecasters)
        if self.keeps_everyone:
            self.sizes, self.table = (
                SparseSizes(forecasters, forecasters),
                np.full((0, forecasters), -1),
            )
        return self.table.shape[1]

    def fresh_groups(self, setting: RuleConfig, count: int) -> Stack[Group]:
        return super().fresh_groups(replace(setting, sparse=self.sizes), count)

    def places(self) -> Ints:
        """The table of places, with a line for each group."""
        if self.keeps_everyone:
            return np.tile(np.arange(self.forecasters), (len(self.groups), 1))
        return np.pad(
            self.table, ((0, len(self.groups) - len(self.table)), (0, 0)), constant_values=-1
        )

    def _events(self, rounds: Rounds) -> tuple[object, int]:
        rows, columns = np.nonzero(rounds.members >= 0)
        forecasters = places = own = rounds.members[rows, columns].astype(np.int64)
        assert forecasters.max(initial=0) < self.forecasters
        assert not rounds.confidence.size
        groups = np.searchsorted(rounds.group_starts, rows, side="right") - 1
        auto, row_size = auto_in(self.groups.members.rule), rounds.forecasts[:1].size
        if not self.keeps_everyone:
            self.table, places = assign_places(self.places(), groups, forecasters)
            own = places
        width = self.table.shape[1]
        if auto is None:
            row_size = self.task.outputs * width
            self._refuse_slow_rule(rounds.rows * row_size, len(rows))
            self.make_room(width, width)
        else:
            assert auto.places is not None
            owners = groups * self.setting.series + (
                rounds.series[rows] if rounds.series.size else 0
            )
            table = auto.places.reshape(len(self.groups) * self.setting.series, -1)
            if self.keeps_everyone:
                table[:] = np.arange(width)
            else:
                table, own = assign_places(table, owners, places)
                self.make_room(width, table.shape[1])
                self.series_places().reshape(table.shape)[:] = table
        starts = np.searchsorted(rows, np.arange(rounds.rows + 1))
        timing = rounds.outcomes, rounds.issued, rounds.known
        return _Events(rounds, *timing, starts, forecasters, places, own), row_size

    def series_places(self) -> Ints:
        """Under `auto`: groups x series x places, holding places in the group."""
        auto = auto_in(self.groups.members.rule)
        assert auto is not None
        assert auto.places is not None
        return auto.places

    def make_room(self, places: int, series_places: int) -> None:
        if places > len(self.setting.prior) or series_places > self.sizes.series_places:
            self.sizes = self.sizes._replace(series_places=series_places)
            self.grow(forecasters=places)

    def _refuse_slow_rule(self, cells: int, forecasts: int) -> None:
        if is_too_padded(cells, forecasts * self.task.outputs, MOST_WIDENED_CELLS):
            raise InputError(
                f"{self.rule_name} weighs all {self.table.shape[1]:,} forecasters of a series in "
                "every row, though few answer. Use the default rule, which weighs only those."
            )

    def forecast(self, rounds: Rounds, keep_weights: bool = False) -> Played:
        private = self._detached()  # Forecasting gives out places, and lets skills fade.
        private.grow()
        return private.run(rounds._replace(outcomes=np.full(rounds.rows, np.nan)), keep_weights)

    def _by_forecaster(self, by_place: Floats, blank: float) -> Floats:
        return widened(by_place[:, None], self.places().astype(np.int32), self.forecasters, blank)[
            :, 0
        ]

    def regret(self, mixture: Floats | None = None) -> Floats:
        regrets = self._by_forecaster(super().regret(), 0.0)
        return regrets if mixture is None else regrets @ mixture[:, None]

    def bound(self, mixture: Floats | None = None) -> Floats:
        bounds = np.where(self.seen(), self._by_forecaster(super().bound(), 0.0), 0.0)
        return bounds if mixture is None else bounds[:, mixture > 0] @ mixture[mixture > 0, None]

    def seen(self) -> NDArray[np.bool]:
        return self._by_forecaster(super().seen().astype(np.float64), 0.0) > 0

    def summed_certificate(self) -> tuple[Floats, Floats]:
        seen = super().seen()
        regrets, bounds = (
            np.bincount(self.places()[seen], by_place[seen], self.forecasters).astype(np.float64)
            for by_place in (super().regret(), super().bound())
        )
        return regrets, bounds

    def _expected(self, groups: Ints, series: Ints | None) -> tuple[NDArray[np.bool], Members]:
        if (auto := auto_in(self.groups.members.rule)) is None:
            members, seen = self.places()[groups], super().seen()[groups]
        else:
            own = groups, 0 if series is None else series
            places, seen = self.series_places()[own], auto.guards.members.seen.seen[own] > 0
            members = np.where(places >= 0, self.places()[groups[:, None], places], -1)
        return or_else(seen, members >= 0), members.astype(np.int32)


def _pieces(groups: Stack[Group]) -> dict[str, NDArray[Any]]:
    """A model's state, under paths that leave out the wrapper which only a sparse rule has."""
    pieces = state_of(groups, label=lambda owner, name: "" if isinstance(owner, Widened) else name)
    return {path.replace("..", "."): piece for path, piece in pieces}


def _move(
    source: NDArray[Any],
    target: NDArray[Any],
    axes: dict[int, tuple[int, int]],
    tables: tuple[Ints, Ints],
) -> None:
    """Copy a dense piece of state into a sparse one. Places that nobody has stay as they are."""
    is_taken = np.ones([1] * source.ndim, bool)
    for axis, (kind, start) in axes.items():
        owners = tables[kind].shape[:-1]
        places = np.where(tables[kind] >= 0, tables[kind] + start, -1)
        index = np.concatenate([np.broadcast_to(np.arange(start), (*owners, start)), places], -1)
        others = [each for each in range(len(owners), source.ndim) if each != axis]
        index = np.expand_dims(index, others)
        source = np.take_along_axis(source, index, axis)
        is_taken = is_taken & (index >= 0)
    shared = tuple(map(slice, np.minimum(source.shape, target.shape)))
    np.copyto(target[shared], source[shared], where=is_taken)
