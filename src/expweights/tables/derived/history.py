"""A bounded sample of a table's rows in order of time, with the outcomes before and after each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints
from ..keys import Keys

# At most so many rows are put in order of time, and so many of those are judged, in a few runs.
MOST_ORDERED, RUNS, RUN_ROWS = 5000, 3, 50
# Each row is compared with this many of the rows before it.
NEIGHBOURS = 5
# The lengths of moving averages and of seasons, and the half lengths of centred averages.
WINDOWS = np.array([*range(1, 16), 20, 21, 24, 26, 28, 30, 31, 48, 50, 52, 60, 90])
HALF_WINDOWS = np.arange(1, 8)
# Each moving window, as the lag of its latest outcome and the lag just before its earliest.
SPANS = [(0, k) for k in WINDOWS.tolist()]
SPANS += [(-k, k + odd) for k in HALF_WINDOWS.tolist() for odd in (0, 1)]


@dataclass(frozen=True)
class History:
    """Some rows of a table, and the outcomes around them in their series."""

    # The table's rows, by series and time, and a label for each unbroken run of one series.
    rows: Ints
    runs: Ints
    # Line k has the outcome k steps earlier, or later if k is negative.
    lagged: Floats

    @classmethod
    def of(cls, keys: Keys, outcomes: Floats) -> History:
        rows = _some_series(keys)
        issued = [] if keys.issued is None else [keys.issued.ticks[rows]]
        rows = rows[np.lexsort([keys.time.ticks[rows], *issued, keys.series.codes[rows]])]
        series, known = keys.series.codes[rows], np.flatnonzero(~np.isnan(outcomes[rows]))
        first, last = (known[0], known[-1]) if len(known) else (0, 0)
        starts = np.linspace(first, max(last + 1 - RUN_ROWS, first), RUNS).astype(np.int64)
        at = np.unique(np.minimum(starts[:, None] + np.arange(RUN_ROWS), last))
        lags = np.r_[: WINDOWS[-1] + 1, -HALF_WINDOWS[-1] : 0]
        wanted = at - lags[:, None]
        found = wanted.clip(0, len(rows) - 1)
        is_own = (found == wanted) & (series[found] == series[at])
        # A backtest's next window may start before the last one ended.
        goes_back = np.diff(keys.time.ticks[rows[at]]) < 0
        runs = np.append(0, np.cumsum((np.diff(at) != 1) | (np.diff(series[at]) != 0) | goes_back))
        return cls(rows[at], runs, np.where(is_own, outcomes[rows[found]], np.nan))

    def before(self, lines: Floats, steps: int = 1) -> Floats:
        """The values so many rows earlier in the same run."""
        earlier = np.full_like(lines, np.nan)
        is_own = self.runs[steps:] == self.runs[:-steps]
        earlier[..., steps:] = np.where(is_own, lines[..., :-steps], np.nan)
        return earlier

    def moves(self, lines: Floats, reach: int = NEIGHBOURS) -> Floats:
        """Whether each value is above (1), at (0) or below (-1) each of its earlier neighbours."""
        changes = [lines - self.before(lines, steps) for steps in range(1, reach + 1)]
        return np.sign(np.concatenate(changes, axis=-1))

    def surprise(self) -> float:
        """The share of the outcomes' changes that earlier ones leave open. A pure wave has none."""
        block = self.lagged[:7, np.isfinite(self.lagged[:7]).all(axis=0)]
        changes = -np.diff(block, axis=0)
        if block.shape[1] < 12:
            return 1.0
        past = np.vstack([changes[1:], np.ones(block.shape[1])]).T
        past = past / (abs(past).max(axis=0) + 1e-300)
        surprise = changes[0] - past @ np.linalg.lstsq(past, changes[0])[0]
        return float(surprise.std() / changes[0].std())


def _some_series(keys: Keys) -> Ints:
    """The rows of the first few series, or of a stretch of time if those are still too many."""
    ticks, codes = keys.time.ticks, keys.series.codes
    if len(ticks) <= MOST_ORDERED:
        return np.arange(len(ticks))
    wanted = max(keys.series.size * MOST_ORDERED // len(ticks), 1)
    rows = np.flatnonzero(codes < codes.min() + wanted) if keys.series.size > 1 else None
    ticks = ticks if rows is None else ticks[rows]
    if len(ticks) > 2 * MOST_ORDERED:
        marks = np.sort(ticks[:: len(ticks) // MOST_ORDERED])
        middle = len(marks) // 2
        end = marks[middle + max(len(marks) * MOST_ORDERED // len(ticks), 1)]
        kept = np.flatnonzero((ticks >= marks[middle]) & (ticks <= end))[: 2 * MOST_ORDERED]
    else:
        kept = np.arange(len(ticks))
    return kept if rows is None else rows[kept]
