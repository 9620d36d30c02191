"""The rows that a state remembers, as columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...core.arrays import Ints
from ...forecast.state.container import Document
from ...forecast.state.values import require
from ...tables.codes import Factor
from ...tables.sparse import Pair
from ...tables.timing import NEVER
from .forecasts import Cells, Forecasts

Mask = NDArray[np.bool]

OPEN, PENDING, DONE = range(3)
"""A row's status: it comes after the checkpoint; the checkpoint awaits its outcome; or neither."""

NONE = -1

# The row's own cells. Times are in ticks, and `ends_day` marks a time written as 24:00.
CELLS = {
    "time": 0,
    "offset": 0,
    "ends_day": 0,
    "issue": 0,
    "issue_offset": 0,
    "stated_known": NEVER,
    "outcome": np.nan,
}
# As of the last run: when the row was issued, when its outcome was known, and the version learned.
EVENTS = {"issued": NEVER, "known": NEVER, "learned": np.nan}
# Its relation to the checkpoint, which `undo` leaves alone. `age` counts issues since it was due.
# `group`, `seat` and `horizon` are indices in the models: a seat is that of a series within a pool.
PLACES = {"id": NONE, "status": OPEN, "age": 0} | dict.fromkeys(
    ("group", "seat", "pool", "horizon"), NONE
)
COLUMNS = CELLS | EVENTS | PLACES
# Arrays with more axes, which a log may lack: an outcome's dated versions, and what each part issued.
# Weights have the columns of the part's rounds: if sparse, a row's forecasters in their order.
OPTIONAL = {
    "as_of": NEVER,
    "versions": np.nan,
    "predictions": np.nan,
    "offsets": np.nan,
    "weights": 0.0,
}
BLANKS = COLUMNS | OPTIONAL


@dataclass(frozen=True)
class Log:
    # Text, in columns "series 0", "by 0", "event 0", "horizon 0" and so on. A factor has one column,
    # under that name, and may have labels that no row has.
    labels: dict[str, Factor]
    forecasts: Forecasts
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def of(cls, labels: dict[str, Factor], forecasts: Forecasts, **arrays: Any) -> Log:
        rows = len(arrays["time"])
        absent = {name: np.full(rows, COLUMNS[name]) for name in COLUMNS if name not in arrays}
        return cls(labels, forecasts, absent | arrays)

    def __len__(self) -> int:
        return len(self["time"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def take(self, rows: Ints) -> Log:
        return Log(
            {name: factor.take(rows) for name, factor in self.labels.items()},
            self.forecasts.take(rows),
            {name: values[rows] for name, values in self.arrays.items()},
        )

    def only(self, *names: str) -> Log:
        """The log with only some arrays, which is quicker to copy."""
        return replace(self, arrays={name: self[name] for name in names if name in self.arrays})

    def filter(self, is_kept: Mask) -> Log:
        return self.take(np.flatnonzero(is_kept))

    def emptied(self) -> Log:
        return self.take(np.zeros(0, np.int64))

    def reopened(self) -> Log:
        """The rows' own cells and ids, as if no run had seen them."""
        own = self.only(*CELLS, "id", "as_of", "versions")
        return Log.of(self.labels, self.forecasts, **own.arrays)

    def __add__(self, other: Log) -> Log:
        """The rows of both, in new arrays. What one log lacks is blank in its rows."""

        def joined(ours: Any, theirs: Any, blank: float) -> NDArray[Any]:
            given = [array for array in (ours, theirs) if array is not None]
            shape = map(max, zip(*(array.shape[1:] for array in given), strict=True))
            if len(given) == 2 and ours.shape[1:] == theirs.shape[1:]:
                return np.concatenate(given)
            both = np.full((len(self) + len(other), *shape), blank)
            for start, array in ((0, ours), (len(self), theirs)):
                if array is not None:
                    both[start:][tuple(map(slice, array.shape))] = array
            return both

        return Log(
            {name: _stacked(factor, other.labels[name]) for name, factor in self.labels.items()},
            self.forecasts + other.forecasts,
            {
                name: joined(self.arrays.get(name), other.arrays.get(name), blank_of(name))
                for name in self.arrays | other.arrays
            },
        )

    def factor(self, *roles: str) -> Factor:
        """The rows divided by their labels in these roles or columns."""
        names = [name for name in self.labels if name in roles or name.split()[0] in roles]
        factors = [_without_unused(self.labels[name]) for name in names]
        return reduce(Factor.split, factors) if factors else Factor.of([], len(self))

    def text(self, name: str) -> pl.Series:
        """A column of labels."""
        return self.labels[name].labels.to_series().gather(self.labels[name].codes)

    def answered(self, pairs: Iterable[Pair] | None = None) -> Mask:
        """Whether each row has any of these forecasts, by default any at all."""
        return np.asarray(self.forecasts.given(pairs).any(axis=0))

    def cells(self, pairs: Sequence[Pair]) -> Cells:
        """The row, the position among `pairs` and the value of each of these forecasts."""
        rows, codes, values = self.forecasts.cells(self.forecasts.given(pairs))
        return rows, self.forecasts.positions(pairs)[codes], values

    def has_outcome(self) -> Mask:
        versions = self.arrays.get("versions", np.zeros((len(self), 0)))
        found: Mask = ~(np.isnan(self["outcome"]) & np.isnan(versions).all(axis=1))
        return found

    def places_of(self, ids: Ints) -> Ints:
        """The row that has each id, or NONE. Ids rise through a log."""
        rows = np.searchsorted(self["id"], ids)
        return np.where(gather(self["id"], rows, NONE) == ids, rows, NONE)

    def differs_from(self, earlier: Log) -> Mask:
        """Whether each row of an earlier log, which this extends, differs other than in forecasts."""
        found, rows = np.zeros(len(earlier), bool), slice(len(earlier))
        for name in CELLS | EVENTS:
            found |= differ(self[name][rows], earlier[name])
        for name in self.arrays.keys() & {"as_of", "versions"}:
            before = earlier.arrays.get(name, np.zeros((len(earlier), 0), self[name].dtype))
            padding = ((0, 0), (0, self[name].shape[1] - before.shape[1]))
            before = np.pad(before, padding, constant_values=BLANKS[name])
            found |= differ(self[name][rows], before).any(axis=1)
        return found

    def described(self) -> Document:
        factors = {name: self.factor(name) for name in self.labels if len(self)}
        return {
            "labels": {name: [f.names(), _narrow(f.codes)] for name, f in factors.items()},
            "forecasts": self.forecasts.described(),
            "arrays": {name: _narrow(values) for name, values in self.arrays.items()},
        }

    @classmethod
    def restored(cls, saved: Document, label_columns: Sequence[str]) -> Log:
        rows, arrays, labels = len(saved["arrays"]["time"]), {}, {}
        require(saved["arrays"].keys() >= COLUMNS.keys(), "the log")
        for name, values in saved["arrays"].items():
            kind = np.asarray(blank_of(name)).dtype
            axes = 1 if name in COLUMNS else 3 if name.startswith("weights") else 2
            require(values.dtype.kind == kind.kind and values.ndim == axes, name)
            arrays[name] = values.astype(kind, copy=False)
            require(len(values) == rows, name)
        for name in label_columns:
            text, codes = saved["labels"][name] if rows else ([], np.zeros(0, np.int64))
            require(all(type(label) is str for label in text), "a label")
            require(codes.shape == (rows,) and codes.dtype.kind == "i", "a label")
            require(((codes >= 0) & (codes < len(text))).all(), "a label")
            labels[name] = factor_of(pl.Series(name, text, pl.String), codes)
        return cls(labels, Forecasts.restored(saved["forecasts"], rows), arrays)


def factor_of(text: pl.Series, codes: Ints) -> Factor:
    """The factor of `text[codes]`."""
    return (
        Factor.of([text], len(text)).take(codes)
        if len(text)
        else Factor(codes.astype(np.int64), text.to_frame())
    )


def _stacked(first: Factor, second: Factor) -> Factor:
    if first.labels.equals(second.labels):
        return Factor(np.append(first.codes, second.codes), first.labels)
    text = pl.concat([first.labels, second.labels]).to_series()
    return factor_of(text, np.append(first.codes, second.codes + first.labels.height))


def _without_unused(factor: Factor) -> Factor:
    is_used = np.zeros(factor.labels.height, bool)
    is_used[factor.codes] = True
    if is_used.all():
        return factor
    return Factor((np.cumsum(is_used) - 1)[factor.codes], factor.labels.filter(is_used))


def blank_of(name: str) -> float:
    """What an array, such as "weights 0", holds where it has no value."""
    return BLANKS[name.partition(" ")[0]]


def differ(ours: NDArray[Any], theirs: Any) -> Mask:
    """Whether values are unequal, with NaN equal to NaN."""
    found: Mask = ours != theirs
    return found & ((ours == ours) | (theirs == theirs)) if ours.dtype.kind == "f" else found


def gather(values: NDArray[Any], indices: Ints, missing: float) -> NDArray[Any]:
    """`values[indices]`, with `missing` where an index is NONE or one past the end."""
    found: NDArray[Any] = np.append(values, missing)[indices]
    return found


def per_code(
    extreme: np.ufunc, codes: Ints, values: Ints, among: Mask | slice = slice(None)
) -> Ints:
    """For each code, the least or the greatest value among some rows; beyond all if it has none."""
    found = np.full(codes.max() + 1, NEVER if extreme is np.minimum else -NEVER)
    extreme.at(found, codes[among], values[among])
    return found


def _narrow(values: NDArray[Any]) -> NDArray[Any]:
    """Integers in the smallest signed type that holds them."""
    if values.dtype.kind != "i":
        return values
    reach = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-1 - reach), copy=False)
