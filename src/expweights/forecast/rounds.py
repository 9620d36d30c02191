"""The one shape that every table is reduced to, and what comes back for it."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, Ints
from .lazy import LazyRows, windows
from .rules.protocol import Row

Members = NDArray[np.int32]

DENSE: Members = np.empty((0, 0), np.int32)


class Rounds(NamedTuple):
    """Rows of forecasts, each with the moment it was issued and the moment its outcome was known.

    Rows are sorted by group and then by `issued`. Each group has its own learner. Moments are whole
    numbers on any one scale. An outcome teaches the forecasts of its group with `issued >= known`,
    and outcomes known at one moment are learned as one batch. So a single series, horizons, delays,
    match days and hub rounds are all the same thing.

    Compiled code reads these arrays as they are, so build them with `of`.
    """

    forecasts: Floats  # rows x outputs x forecasters. NaN is no forecast. It may be `LazyRows`.
    outcomes: Floats  # NaN is unknown. A class is given by its index.
    issued: Ints
    known: Ints  # Later than the row's own `issued`.
    group_starts: (
        Ints  # The first row of each group, then the number of rows. A group may be empty.
    )
    series: Ints  # Each row's series within its group; empty unless series are pooled.
    horizon: Ints  # Horizons share weights but not offsets; empty if there is only one.
    confidence: Floats  # rows x forecasters in [0, 1], or rows x 0 for 1 throughout.
    # Sparse rows hold only some forecasters, and this says whose each column is: rows x columns,
    # with -1 past a row's last. If it has no columns, column k is forecaster k in every row.
    members: Members
    first_row: int = 0  # The row that `forecasts` starts with. Only the loop sees another.

    @classmethod
    def of(
        cls,
        forecasts: ArrayLike,
        outcomes: ArrayLike,
        issued: ArrayLike | None = None,
        known: ArrayLike | None = None,
        group_starts: ArrayLike | None = None,
        series: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        confidence: ArrayLike | None = None,
        members: Members | None = None,
    ) -> Self:
        """By default the rows are one group, issued together before any of their outcomes."""

        def floats(values: ArrayLike) -> Floats:
            return np.ascontiguousarray(values, dtype=np.float64)

        def integers(values: ArrayLike | None, default: ArrayLike = ()) -> Ints:
            return np.ascontiguousarray(default if values is None else values, dtype=np.int64)

        rows = np.size(outcomes)
        issued = integers(np.zeros(rows, np.int64) if issued is None else issued)
        return cls(
            cast(Floats, forecasts) if isinstance(forecasts, LazyRows) else floats(forecasts),
            floats(outcomes),
            issued,
            integers(issued + 1 if known is None else known),
            integers(group_starts, (0, rows)),
            integers(series),
            integers(horizon),
            floats(np.empty((rows, 0)) if confidence is None else confidence),
            DENSE if members is None else members,
        )

    @property
    def rows(self) -> int:
        return len(self.outcomes)

    @property
    def is_sparse(self) -> bool:
        return bool(self.members.shape[1])

    def forecaster_in(self, rows: Ints | int, columns: Ints | int) -> Ints:
        """Return whose forecasts some cells are."""
        return np.asarray(self.members[rows, columns] if self.is_sparse else columns, np.int64)

    def forecasts_of(self, forecaster: int) -> Floats:
        """Return one forecaster's forecasts, as rows x outputs."""
        if not self.is_sparse:
            pieces = (self.forecasts[rows, :, forecaster] for rows in windows(self.forecasts.shape))
            return np.concatenate([piece.copy() for piece in pieces])
        rows, columns = np.nonzero(self.members == forecaster)
        found = np.full(self.forecasts.shape[:2], np.nan)
        found[rows] = self.forecasts[rows][np.arange(len(rows)), :, columns]
        return found

    def as_dense(self, forecasters: int) -> Self:
        forecasts = widened(self.forecasts, self.members, forecasters, np.nan)
        return self._replace(forecasts=forecasts, members=DENSE)

    def as_sparse(self) -> Self:
        if self.is_sparse:
            return self
        is_given = np.asarray(~np.isnan(self.forecasts).all(axis=1))
        everyone = np.broadcast_to(np.arange(is_given.shape[1], dtype=np.int32), is_given.shape)
        return self._replace(
            forecasts=left_aligned(self.forecasts, is_given, np.nan),
            members=left_aligned(everyone, is_given, -1),
        )

    def row(self, index: int) -> Row:
        series = self.series[index] if self.series.size else 0
        horizon = self.horizon[index] if self.horizon.size else 0
        return Row(self.forecasts[index - self.first_row], self.confidence[index], series, horizon)

    def take(self, rows: Ints, group_starts: Ints) -> Self:
        """Return some of the rows, divided into groups anew."""
        by_row = self._asdict()
        del by_row["group_starts"], by_row["first_row"]
        taken = {name: part[rows] for name, part in by_row.items() if len(part)}
        return self._replace(group_starts=group_starts, **taken)

    def in_memory(self, first_group: int = 0, last_group: int = -2) -> Self:
        """Return rounds that the loop can read, at least in some groups."""
        if not isinstance(self.forecasts, LazyRows):
            return self
        first, stop = self.group_starts[[first_group, last_group + 1]].tolist()
        return self._replace(forecasts=self.forecasts[np.arange(first, stop)], first_row=first)

    def learning_order(self) -> Ints:
        """Return the rows sorted by group and then by `known`."""
        falls = np.flatnonzero(self.known[1:] < self.known[:-1]) + 1
        if np.isin(falls, self.group_starts).all():
            return np.arange(self.rows)
        groups = np.repeat(np.arange(len(self.group_starts) - 1), np.diff(self.group_starts))
        return np.lexsort((self.known, groups))

    def most_waiting(self) -> int:
        """Bound how many rows of a group are forecast from any row on, until that one is learned."""
        lengths, short = np.diff(self.group_starts), 1024
        most = int(lengths[lengths <= short].max(initial=1))
        for group in np.flatnonzero(lengths > short):
            rows = slice(*self.group_starts[group : group + 2])
            waits = np.searchsorted(self.issued[rows], self.known[rows]) - np.arange(lengths[group])
            most = max(most, int(waits[~np.isnan(self.outcomes[rows])].max(initial=1)))
        return most


def widened(values: Floats, members: Members, forecasters: int, blank: float) -> Floats:
    """Give each forecaster a column, in rows x outputs x columns that `members` describes."""
    if not members.shape[1]:
        return values
    wide = np.full((*values.shape[:2], forecasters), blank)
    rows, columns = np.nonzero(members >= 0)
    wide[rows, :, members[rows, columns]] = values[rows, :, columns]
    return wide


def left_aligned(values: NDArray[Any], is_kept: NDArray[np.bool], blank: float) -> NDArray[Any]:
    """Move the columns that each row keeps to its start, in an array just wide enough for them.

    `values` has rows first and columns last, and `is_kept` is rows x columns.
    """
    rows, columns = np.nonzero(is_kept)
    width = int(is_kept.sum(axis=1).max(initial=1))
    aligned = np.full((*values.shape[:-1], width), blank, values.dtype)
    aligned[rows, ..., np.cumsum(is_kept, axis=1)[is_kept] - 1] = values[rows, ..., columns]
    return aligned


def ring_size(waiting: int) -> int:
    """Return the number of memos to keep for so many rows: the next power of two."""
    return 1 << (waiting - 1).bit_length()


class Played(NamedTuple):
    """What was issued. Weights times forecasts, plus the offset, give each row's prediction."""

    predictions: Floats  # rows x outputs; NaN where nobody gave a forecast.
    weights: Floats  # Shaped like the forecasts; no rows unless they were asked for.
    offsets: Floats  # rows x outputs; likewise.
    memos: Floats  # The rule's notes on rows that await outcomes. Row i has slot i % len(memos).
