"""What a state knows of the rows that have left its log.

That is enough to tell whether a table holds them all, and whether it has changed the latest.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Ints
from ...forecast.state.container import Document
from ...forecast.state.values import distinct, require, shaped
from ...tables.codes import Factor, dense_ranks, first_rows, joint_key
from ...tables.table import listing
from ...tables.timing import NEVER
from .log import NONE, Log, Mask, gather
from .settings import Settings

CHECKSUMS_PER_SERIES, MOST_CHECKSUMS = 400, 100_000
"""So many of the latest rows to leave the log can still be compared with a table's."""

LEAST_SHARE = 0.9
"""A whole history may lack some values, since taking out a bad one is a correction too."""

OUTCOMES = -1
"""Stands for the outcomes among the forecasters."""

Columns = dict[str, NDArray[Any]]


def _no_lines(integers: str, floats: str = "") -> Columns:
    kinds = dict.fromkeys(integers.split(), np.int64) | dict.fromkeys(floats.split(), np.float64)
    return {name: np.zeros(0, kind) for name, kind in kinds.items()}


@dataclass(frozen=True)
class History:
    series: list[str] = field(default_factory=list)
    forecasters: list[str] = field(default_factory=list)
    # For each series: the first time that had an outcome, and the last time.
    spans: Columns = field(default_factory=lambda: _no_lines("first last"))
    # How many values each pair of a series and a forecaster had.
    counts: Columns = field(default_factory=lambda: _no_lines("series forecaster values"))
    # A line for each of the latest rows, and for every row whose time is after `checked_after`.
    checksums: Columns = field(
        default_factory=lambda: _no_lines("series time key values", "sum outcome")
    )
    checked_after: int = -NEVER

    def indices(self, series: Factor) -> Ints:
        """Each row's index in `series`, or NONE."""
        return _indices(series.names(), self.series)[series.codes]

    def has_passed(self, series: Ints, times: Ints) -> Mask:
        """Whether each row is as old as one of its series that has left the log."""
        return times <= gather(self.spans["last"], series, -NEVER)

    def with_rows(self, log: Log, is_leaving: Mask, settings: Settings) -> History:
        """The history once some more rows have left the log."""
        if not len(rows := summary_cells(log, is_leaving & log.answered(settings.pairs))):
            return self
        factor, time, has_outcome = rows.factor("series"), rows["time"], rows.has_outcome()
        names = factor.names()
        grown = replace(
            self,
            series=list(dict.fromkeys([*self.series, *names])),
            forecasters=list(dict.fromkeys([*self.forecasters, *sorted(settings.forecasters)])),
        )
        series = _indices(names, grown.series)[factor.codes]
        more = 0, len(grown.series) - len(self.series)
        first = np.pad(self.spans["first"], more, constant_values=NEVER)
        last = np.pad(self.spans["last"], more, constant_values=-NEVER)
        np.minimum.at(first, series[has_outcome], time[has_outcome])
        np.maximum.at(last, series, time)
        counts = _summed(_joined(self.counts, grown._counted(rows, series, settings)))

        # A row that still lacks its outcome is the likeliest to change, so it stays longest.
        room = min(CHECKSUMS_PER_SERIES * len(grown.series), MOST_CHECKSUMS)
        order = np.lexsort((time, ~has_outcome))
        latest = order[-room:]
        lines = _joined(self.checksums, _checksums(rows.take(latest), series[latest], settings))
        unchecked = np.append(time[order[:-room]], lines["time"][:-room])
        return replace(
            grown,
            spans={"first": first, "last": last},
            counts=counts,
            checksums=_taken(lines, slice(-room, None)),
            checked_after=int(unchecked.max(initial=self.checked_after)),
        )

    def only(self, series: Iterable[str]) -> History:
        """The history without any other series."""
        is_kept = _indices(self.series, list(series)) != NONE

        def kept(lines: Columns) -> Columns:
            lines = _taken(lines, is_kept[lines["series"]])
            return lines | {"series": (np.cumsum(is_kept) - 1)[lines["series"]]}

        return replace(
            self,
            series=[self.series[at] for at in np.flatnonzero(is_kept)],
            spans=_taken(self.spans, is_kept),
            counts=kept(self.counts),
            checksums=kept(self.checksums),
        )

    def lacking_starts(self, series: Ints, times: Ints) -> str | None:
        """The series whose first outcomes come before all of some rows, in words, if any do."""
        earliest = np.full(len(self.series) + 1, NEVER)  # The last takes the series that are NONE.
        np.minimum.at(earliest, series, times)
        return _named("the first rows", self.series, earliest[:-1] > self.spans["first"])

    def lacking_in(self, rows: Log, series: Ints, settings: Settings) -> str | None:
        """What keeps some old rows from being the whole history, if anything does."""
        theirs = self._counted(rows, series, settings)
        is_combined = [name in settings.forecasters for name in self.forecasters]
        ours = _taken(self.counts, np.array([*is_combined, True])[self.counts["forecaster"]])

        def totals(counts: Columns) -> list[Ints]:
            is_outcome, values = counts["forecaster"] == OUTCOMES, counts["values"]
            return [
                np.bincount(counts["series"], values * is_outcome, len(self.series)),
                np.bincount(counts["forecaster"] + 1, values, len(self.forecasters) + 1)[1:],
                np.bincount(counts["series"], values * ~is_outcome, len(self.series)),
            ]

        kinds = [("outcomes", self.series), ("forecasts", self.forecasters)]
        kinds.append(("rows", self.series))
        for (noun, names), held, given in zip(kinds, totals(ours), totals(theirs), strict=True):
            if lacking := _named(f"old {noun}", names, given < LEAST_SHARE * held):
                return lacking
        return None

    def differs(self, rows: Log, settings: Settings) -> Mask:
        """Which of some old rows can be shown to be new or changed."""
        series, held = self.indices(rows.factor("series")), self.checksums
        given = _checksums(rows, series, settings)
        # Rows that share their keys cannot be told apart here.
        keys, lines, sharing = np.unique(held["key"], return_index=True, return_counts=True)
        at = np.searchsorted(keys, given["key"])
        is_held = (at < len(keys)) & (gather(keys, at, 0) == given["key"])
        line = np.where(is_held & (gather(sharing, at, 0) == 1), gather(lines, at, NONE), NONE)
        values, summed, outcome = (gather(held[n], line, 0) for n in ("values", "sum", "outcome"))
        # Fewer forecasts are no change: an absent column withdraws nothing.
        is_changed = (given["values"] > values) | (
            (given["values"] == values) & (abs(given["sum"] - summed) > 1e-11 * given["size"])
        )
        is_changed |= ~np.isnan(given["outcome"]) & ~np.isclose(given["outcome"], outcome, 1e-12, 0)
        is_new = (rows["time"] > self.checked_after) | ~self.has_passed(series, rows["time"])
        is_new |= rows.has_outcome() & (rows["time"] < gather(self.spans["first"], series, NEVER))
        return np.where(is_held, is_changed & (line != NONE), is_new & (given["values"] > 0))

    def _counted(self, rows: Log, series: Ints, settings: Settings) -> Columns:
        held, is_taught = rows.forecasts, rows.has_outcome() & rows.answered(settings.pairs)
        owners, codes, values = held.counts(series, settings.pairs)
        who = _indices([name for name, _ in held.code_of], self.forecasters)[codes]
        forecasts = _taken({"series": owners, "forecaster": who, "values": values}, who != NONE)
        taught = np.flatnonzero(outcomes := np.bincount(series[is_taught]))
        who = np.full(len(taught), OUTCOMES)
        return _joined(forecasts, {"series": taught, "forecaster": who, "values": outcomes[taught]})

    def described(self) -> Document:
        return dict(vars(self))

    @classmethod
    def restored(cls, saved: Document) -> History:
        history, empty = cls(**saved), cls()
        for names in (history.series, history.forecasters):
            require(all(type(name) is str for name in distinct(names, "a name")), "a name")
        for name in ("spans", "counts", "checksums"):
            lines, kinds = saved[name], getattr(empty, name)
            require(lines.keys() == kinds.keys(), "the history")
            rows = len(history.series) if name == "spans" else len(lines["series"])
            for column, kind in kinds.items():
                shaped(lines[column], (rows,), kind.dtype, "the history")
        for indices, low, stop in (
            (history.counts["series"], 0, len(history.series)),
            (history.checksums["series"], 0, len(history.series)),
            (history.counts["forecaster"], OUTCOMES, len(history.forecasters)),
        ):
            require(((low <= indices) & (indices < stop)).all(), "the history")
        moment = history.checked_after
        require(type(moment) is int and abs(moment) <= NEVER, "the history")
        return history


def summary_cells(log: Log, among: Mask) -> Log:
    """Some rows, with only the arrays that a history reads."""
    return log.only("time", "issue", "outcome", "versions").filter(among)


def _named(what: str, names: list[str], among: Mask) -> str | None:
    if not (chosen := [names[at] for at in np.flatnonzero(among)]):
        return None
    return f"{what} of {listing(chosen, 3)}" if any(chosen) else what


def _indices(names: Sequence[str], among: Sequence[str]) -> Ints:
    index = {name: at for at, name in enumerate(among)}
    return np.array([index.get(name, NONE) for name in names], np.int64)


def _taken(lines: Columns, rows: Mask | Ints | slice) -> Columns:
    return {name: values[rows] for name, values in lines.items()}


def _joined(first: Columns, second: Columns) -> Columns:
    return {name: np.append(values, second[name]) for name, values in first.items()}


def _summed(counts: Columns) -> Columns:
    """The counts with one line for each pair of a series and a forecaster."""
    pairs = dense_ranks(joint_key(counts["series"], counts["forecaster"]))
    values = np.bincount(pairs, counts["values"]).astype(np.int64)
    return _taken(counts, first_rows(pairs)) | {"values": values}


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Saved, so they must not be Python's or Polars' own, which vary."""
    digests = (blake2b(t.encode(errors="surrogatepass"), digest_size=8).digest() for t in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _checksums(rows: Log, series: Ints, settings: Settings) -> Columns:
    """Each row's key as a hash, and a sum of its forecasts in which each column has its own weight."""
    labels = rows.factor(*rows.labels)
    key = _hashes(labels.names())[labels.codes]
    for name in ("time", "issue"):
        key = (key ^ rows[name].astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(32)
    at, pairs, values = rows.cells(settings.pairs)
    terms = values * (1 + _hashes(map("".join, settings.pairs)) / 2.0**64)[pairs]
    return {
        "series": series,
        "time": rows["time"],
        "key": key.astype(np.int64),
        "values": np.bincount(at, minlength=len(rows)),
        "sum": np.bincount(at, terms, len(rows)).astype(np.float64),
        "size": np.bincount(at, abs(terms), len(rows)),
        "outcome": rows["outcome"],
    }
