"""For each row, the latest outcome of its series that was known when the row was forecast."""

from functools import partial
from typing import Any, cast

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.jit import bind
from .rounds import Rounds

NO_ROW = -1

FEWEST_COMPILED = 5000
"""Fewer rows take a few milliseconds in plain Python, so a first run need not compile for them."""


def last_known_rows(rounds: Rounds, series: Ints, times: Ints, spans_groups: bool) -> Ints:
    """Return the row that holds that outcome, or `NO_ROW`. Latest is by `times`.

    `spans_groups` tells whether a series may have rows in several groups.
    """
    if spans_groups:
        by_issue, by_known = (np.argsort(at, kind="stable") for at in (rounds.issued, rounds.known))
        starts = np.array([0, rounds.rows])
    else:
        by_issue, by_known = np.empty(0, np.int64), rounds.learning_order()
        starts = rounds.group_starts
    found: Any = np.empty(rounds.rows, np.int32 if rounds.rows < 2**31 else np.int64)
    latest = np.full(series.max() + 1, NO_ROW)
    keys = (np.ascontiguousarray(values, np.int64) for values in (series, times))
    run: Any = bind if rounds.rows >= FEWEST_COMPILED else partial
    events = rounds.outcomes, rounds.issued, rounds.known
    run(_walk, *events, *keys, by_issue, by_known, starts, latest, found)()
    return cast(Ints, found)


def _walk(
    outcomes: Floats,
    issued: Ints,
    known: Ints,
    series: Ints,
    times: Ints,
    by_issue: Ints,  # Empty if the rows are in that order.
    by_known: Ints,
    starts: Ints,
    latest: Ints,
    found: Ints,
) -> None:
    for group in range(len(starts) - 1):
        place, stop = starts[group], starts[group + 1]
        for turn in range(starts[group], stop):
            row = by_issue[turn] if len(by_issue) else turn
            while place < stop and known[by_known[place]] <= issued[row]:
                learned = by_known[place]
                before = latest[series[learned]]
                is_later = before == NO_ROW or times[learned] >= times[before]
                if is_later and outcomes[learned] == outcomes[learned]:
                    latest[series[learned]] = learned
                place += 1
            found[row] = latest[series[row]]
