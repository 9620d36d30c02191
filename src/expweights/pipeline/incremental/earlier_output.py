"""Reading back what an earlier run wrote, for rows that are now too old to forecast."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...tables.codes import dense_ranks, joint_key, ranks_within
from ...tables.layouts import recognise
from ...tables.layouts.conventions import level_of
from ...tables.table import Table
from .forecasts import Forecasts
from .log import NONE, Log, gather
from .new_rows import NewRows, identity, read_entries

LEVEL_PREFIXES = ("-lo-", "-hi-", "-q-")


def earlier_forecasts(output: Table, new: NewRows) -> dict[str, Floats]:
    """Our forecasts in an earlier run's output, by suffix, for each of this run's rows."""
    layout, name = new.layout, new.layout.combined_name
    added = [column.suffix for column in layout.options.levels.columns]
    levels = {s: level_of(s) for s in (*layout.suffixes, *added) if s.startswith(LEVEL_PREFIXES)}
    ends = {level for suffix, level in levels.items() if not suffix.startswith("-q")}
    # A quantile at the level of an interval's end repeats it, which a table may not do.
    repeats = tuple(name + s for s in levels if s.startswith("-q") and levels[s] in ends)
    ours = {*layout.combined_names, *(name + suffix for suffix in added)}
    others = tuple(c for c in output.columns if c in layout.roles.excluded and c not in ours)
    # Under another name of our own, the earlier output is read like any forecaster.
    options = replace(layout.options, name=f"{name} anew", models=(name,), benchmark=())
    try:
        layout = recognise(output, replace(options, exclude=others + repeats, saved_names=repeats))
        written = read_entries(layout, layout.read(output), new.settings)
    except InputError:  # It is no output of ours.
        return {}
    assert new.entries is not None
    if written.labels.keys() != new.entries.labels.keys():
        return {}
    rows = _same_rows(_keys_of(new.entries).take(new.entry), _keys_of(written))
    pairs = [pair for pair in written.forecasts.code_of if pair[0] == name]
    columns = zip(pairs, written.forecasts.columns(pairs), strict=True)
    found = {suffix: gather(values, rows, np.nan) for (_, suffix), values in columns}
    by_level = {level_of(s): values for s, values in found.items() if s.startswith(LEVEL_PREFIXES)}
    return {s: by_level[level] for s, level in levels.items() if level in by_level} | found


def _keys_of(log: Log) -> Log:
    return replace(log.only("time", "issue"), forecasts=Forecasts.of({}, len(log)))


def _same_rows(ours: Log, written: Log) -> Ints:
    """For each of our rows, the written one, or NONE. Rows that share their keys pair up in order."""
    key = identity(ours + written)
    is_written = np.arange(len(key)) >= len(ours)
    turn = ranks_within(dense_ranks(joint_key(key, is_written * 1)), np.arange(len(key)))
    key, rows = dense_ranks(joint_key(key, turn)), np.full(len(key), NONE)
    rows[key[is_written]] = np.arange(len(written))
    return rows[key[: len(ours)]]
