"""Which rows share weights, and each row's indices in a model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..core.arrays import Ints
from .codes import Factor, first_rows, ranks_within
from .horizons import horizons
from .keys import Keys
from .layout import Layout
from .read.times import DAY, HOUR
from .table import Table, normalised

POOL_SIZE = 250
"""The most series in a pool that nobody asked for. More add little, and pools run side by side."""

POOL = "expweights pool"
"""The column of the groups' labels that tells such pools apart, where there are several.

A table that has this column, as a state's log may, has had its pools chosen.
"""

HORIZON = "expweights horizon"
"""A column of text that overrules derived horizons, where a table holds only part of an issue."""


@dataclass(frozen=True)
class ModelIndices:
    """Each row's indices in a model: its group, its series within a pooled group, its horizon."""

    group: Ints
    series: Ints | None
    horizon: Ints | None

    def counts(self) -> dict[str, int]:
        """The numbers of groups, series and horizons that a model needs."""
        indices = {"groups": self.group, "series": self.series, "horizons": self.horizon}
        return {kind: 1 if at is None else int(at.max()) + 1 for kind, at in indices.items()}


@dataclass(frozen=True)
class Grouping:
    """Each group has its own weights: a series, or all pooled series, split further by `--by`."""

    series: Factor
    groups: Factor
    horizons: Factor | None
    # When pooled, the pairs of a group and a series.
    pooled_series: Factor | None
    # The result of `series_indices`, where a saved state has fixed it, and how many it ever gave.
    saved_indices: Ints | None = None
    indices_used: int = 0

    @classmethod
    def of(
        cls, table: Table, keys: Keys, layout: Layout, learned: Grouping | None = None
    ) -> Grouping:
        """With `learned`, series stay in the pools that they have there."""
        steps = horizons(keys, layout)
        if steps is not None and HORIZON in table:
            derived = steps.labels.to_series().gather(steps.codes)
            steps = Factor.of([table[HORIZON].fill_null(derived).alias(derived.name)], len(table))
        by = keys.by
        for name in layout.roles.by:
            if name not in keys.by.labels.columns:
                by = by.split(_derived(table, name, keys, steps))
        if layout.pooled:
            groups = by.split(_pools(table, keys, learned)) if layout.has_bounded_pools else by
            return cls(keys.series, groups, steps, keys.series.split(by))
        return cls(keys.series, keys.series.split(by), steps, None)

    def take(self, rows: Ints | slice) -> Grouping:
        series = self.series.take(rows)
        # Factors that were one object stay one, to save a copy of each.
        groups, horizons, pooled_series = (
            series if factor is self.series else factor and factor.take(rows)
            for factor in (self.groups, self.horizons, self.pooled_series)
        )
        assert groups is not None
        return replace(
            self, series=series, groups=groups, horizons=horizons, pooled_series=pooled_series
        )

    @property
    def horizon_count(self) -> int:
        """The number of horizons in a group: 1 if the groups are split by horizon."""
        split = any(normalised(column) == "horizon" for column in self.groups.labels.columns)
        return 1 if self.horizons is None or split else self.horizons.size

    def series_indices(self) -> Ints:
        """When pooled, the index of each of `pooled_series` among the series of its group."""
        if self.saved_indices is not None:
            return self.saved_indices
        if self.pooled_series is None:
            return np.zeros(1, np.int64)
        rows = first_rows(self.pooled_series.codes)
        return ranks_within(self.groups.codes[rows], self.series.codes[rows])

    def indices(self, learned: Grouping | None) -> ModelIndices:
        """The rows' indices in a model built for this grouping, or for `learned` if that is given.

        A group, series or horizon that `learned` lacks gets the next index, which is untrained.
        """
        learned = learned or self

        def codes(factor: Factor, known: Factor) -> Ints:
            return factor.codes if factor is known else factor.codes_in(known)

        series = horizon = None
        if self.pooled_series and learned.pooled_series:
            known = learned.series_indices()
            pairs = codes(self.pooled_series, learned.pooled_series)
            series = np.append(known, max(known.max() + 1, learned.indices_used))[pairs]
        if self.horizons and learned.horizons and learned.horizon_count > 1:
            horizon = codes(self.horizons, learned.horizons)
        return ModelIndices(codes(self.groups, learned.groups), series, horizon)


def first_times(keys: Keys) -> Ints:
    """The earliest time of each series."""
    times = np.full(keys.series.size, np.iinfo(np.int64).max)
    np.minimum.at(times, keys.series.codes, keys.time.ticks)
    return times


def pool_numbers(arrivals: Ints) -> Ints:
    """The pool of each series, given the time of its first row. Series are in order of name.

    Pools fill in order of arrival, so a later series never moves an earlier one, and any set of
    whole pools is divided in the same way as the table that it came from.
    """
    pools = np.empty(len(arrivals), np.int64)
    pools[np.argsort(arrivals, kind="stable")] = np.arange(len(pools)) // POOL_SIZE
    return pools


def _pools(table: Table, keys: Keys, learned: Grouping | None) -> Factor:
    series = keys.series
    if POOL in table:
        numbers = table[POOL].to_numpy()
    elif learned is None and series.size > POOL_SIZE:
        numbers = pool_numbers(first_times(keys))[series.codes]
    elif learned is not None and POOL in learned.groups.labels:
        of_group = learned.groups.labels[POOL].cast(pl.Int64).to_numpy()
        known = of_group[learned.groups.codes[first_rows(learned.series.codes)]]
        numbers = np.append(known, known.max())[series.codes_in(learned.series)]
    else:
        return Factor.of([], len(series.codes))
    return Factor.of([pl.Series(POOL, numbers)], len(numbers))


def _derived(table: Table, name: str, keys: Keys, steps: Factor | None) -> Factor:
    if name == "horizon" and steps is not None:
        return steps
    if name == "horizon":
        raise table.refusal(
            "--by horizon needs to know when forecasts were made. Pass --issued or --issued-at."
        )
    time = keys.time
    if not time.are_dates:
        raise table.refusal(f"--by {name} needs a column of that name, or times that are dates.")
    day = pl.Series(time.day // DAY).cast(pl.Date)
    if name == "hour":
        values = pl.Series((time.wall - time.day) // HOUR)
    else:
        values = day.dt.weekday() if name == "weekday" else day.dt.month()
    return Factor.of([values.alias(name)], len(values))
