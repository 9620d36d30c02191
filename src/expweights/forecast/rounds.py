"""The one shape that every table is reduced to, and what comes back for it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Rounds:
    """Rows of forecasts, each with the moment it was issued and the moment its outcome was known.

    Rows are sorted by group and then by `issued`. Each group has its own learner. Moments are whole
    numbers on any one scale. An outcome teaches the forecasts of its group with `issued >= known`,
    and outcomes known at one moment are learned as one batch. So a single series, horizons, delays,
    match days and hub rounds are all the same thing.
    """

    forecasts: Floats
    """rows x outputs x forecasters. NaN is no forecast."""

    outcomes: Floats
    """NaN is unknown. A class is given by its index."""

    issued: Ints
    known: Ints
    """Later than the row's own `issued`."""

    group_starts: Ints
    """The first row of each group, then the number of rows. A group may be empty."""

    series: Ints | None = None
    """Each row's series within its group, when series are pooled."""

    horizon: Ints | None = None
    """An index for each row. Horizons share weights but not offsets."""

    confidence: Floats | None = None
    """rows x forecasters, in [0, 1]."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def learning_order(self) -> Ints:
        """Return the rows sorted by group and then by `known`."""
        falls = np.flatnonzero(self.known[1:] < self.known[:-1]) + 1
        if np.isin(falls, self.group_starts).all():
            return np.arange(len(self))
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


def ring_size(waiting: int) -> int:
    """Return the number of memos to keep for so many rows: the next power of two."""
    return 1 << (waiting - 1).bit_length()


class Played(NamedTuple):
    """What was said of each row. Weights times forecasts, plus the offset, give the prediction."""

    predictions: Floats  # rows x outputs; NaN where nobody gave a forecast.
    weights: Floats  # rows x outputs x forecasters; no rows unless they were asked for.
    offsets: Floats  # rows x outputs; likewise.
    memos: Floats  # The rule's notes on rows that await outcomes. Row i has slot i % len(memos).
