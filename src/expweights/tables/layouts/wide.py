"""A column per forecaster: plain points, Nixtla's cross-validation frames, class probabilities."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...core.arrays import Floats
from ..layout import ForecastTable, Layout
from ..options import Options
from ..read.numbers import (
    all_whole,
    holds_forecasts,
    holds_numbers,
    in_percent,
    number_cells,
    numbers,
)
from ..read.times import holds_dates
from ..roles import Roles, find_roles
from ..table import Table, normalised
from .conventions import assumed_coverage
from .index import with_index_series
from .names import (
    ParsedNames,
    as_probabilities,
    forecasters_in,
    outputs_of,
    parse_names,
    select_benchmarks,
    select_forecasts,
    with_medians,
    without_infinite,
)

NON_FORECAST_NAMES = {
    *("year", "quarter", "month", "week", "day", "weekday", "hour", "minute", "season", "period"),
    *("timestamp", "datetime", "step", "lead", "lead_time", "round", "fold", "window"),
    *("index", "idx", "level_0", "id", "row", "row_id", "row_nr", "row_num", "row_number", "#"),
    *("no", "no.", "nr", "series", "series_id", "item_id", "store", "store_id", "sku"),
}
# Columns are judged by about this many rows.
SAMPLE = 20_000


@dataclass(frozen=True)
class Wide(Layout):
    parsed_names: ParsedNames

    @classmethod
    def recognise(cls, table: Table, options: Options) -> Wide:
        roles = with_index_series(table, find_roles(table, options), options)
        named = set(table.resolve((*options.models, *options.benchmark)))
        saved = set(options.saved_names)
        candidates = [
            column
            for column in replace(roles, excluded=()).free(table)
            if column in named
            or (column in saved and holds_numbers(table[column]))
            or (holds_forecasts(table[column]) and not holds_dates(table[column]))
        ]
        plain_named = any(":" not in column for column in named)

        @cache
        def values(column: str) -> Floats:
            return number_cells(_sample(table.select([column])), column, infinite=True).to_numpy()

        found = parse_names(
            candidates, options, classes=False if plain_named else None, values=values
        )
        parsed_names = select_forecasts(table, found, options)
        benchmarks = select_benchmarks(table, found, options)
        outputs = outputs_of(table, parsed_names)
        if not options.models and outputs[0].kind == "point":
            points = [column for column in parsed_names if not parsed_names[column][1]]
            _refuse_plain_non_forecasts(table, points, saved)
        if outputs[0].kind == "classes":
            name = "class probabilities"
        else:
            name = (
                "Nixtla cross-validation" if normalised(roles.issued or "") == "cutoff" else "wide"
            )
        return cls(
            name,
            options,
            assign_remaining(table, roles, parsed_names | benchmarks, options),
            outputs,
            parsed_names | benchmarks,
            benchmarks=forecasters_in(benchmarks),
        )

    def read(self, table: Table) -> ForecastTable:
        present = [name for name in self.parsed_names if name in table]
        parsed = {name: number_cells(table, name, infinite=True) for name in present}
        _refuse_mixed_percent(table, [*present, *table.resolve([self.roles.outcome or ""])])
        forecasts, notes = without_infinite({self.parsed_names[n]: c for n, c in parsed.items()})
        others = (column for column in self.roles.free(table) if column not in parsed)
        ours = self.combined_names[0]
        has_ours = self.options.name is not None and ours in table and holds_numbers(table[ours])
        return ForecastTable(
            table,
            as_probabilities(table, with_medians(forecasts), self.with_benchmarks(self.outputs[0])),
            parsed,
            left_out=tuple(column for column in others if holds_forecasts(table[column])),
            notes=(*assumed_coverage(n for n in present if self.parsed_names[n][1]), *notes),
            earlier_output=number_cells(table, ours, infinite=True) if has_ours else None,
        )

    def required_columns(self) -> list[str]:
        """A future table needs a time column only if horizons are derived from it."""
        by_time = self.roles.issued or self.options.issued_at
        return [
            key
            for key in super().required_columns()
            if by_time or key not in (self.roles.time, self.roles.clock)
        ]


def assign_remaining(table: Table, roles: Roles, forecasts: ParsedNames, options: Options) -> Roles:
    """Mark the remaining columns as excluded if an earlier run wrote them, or else as unused."""
    rest = [column for column in roles.free(table) if column not in forecasts]
    parsed_names = {**parse_names(rest, classes=False), **parse_names(rest, classes=True)}
    earlier = [c for c, (model, _) in parsed_names.items() if options.is_earlier_output(model)]
    unused = tuple(column for column in rest if column not in earlier)
    return replace(roles, excluded=(*roles.excluded, *earlier), unused=unused)


def _refuse_plain_non_forecasts(table: Table, columns: list[str], saved_names: set[str]) -> None:
    for column in columns:
        if column in saved_names or not all_whole(table[column].head(20)):
            continue
        if normalised(column) in NON_FORECAST_NAMES:
            what = "its name says that it is"
        elif (kind := _counter_kind(table, column)) and _is_far_from_others(table, column, columns):
            what = f"it holds {kind}, so it is"
        else:
            continue
        raise table.refusal(
            f"{what} no forecast. Name it in --exclude; or in --id if it tells series apart, or "
            "--time if it is the time. If it is a forecast, list the forecasters in --models.",
            column=column,
        )


def _refuse_mixed_percent(table: Table, columns: list[str]) -> None:
    """Refuse 12 beside 12%, which is read as 0.12. A column of fractions may stand beside it."""
    percents = [column for column in columns if in_percent(table[column])]
    if not percents:
        return
    sample = _sample(table)

    def size(column: str) -> float:
        median = number_cells(sample, column, infinite=True).fill_nan(None).abs().median()
        return median if isinstance(median, float) else 0.0

    largest = max(map(size, percents))
    for column in columns:
        if holds_numbers(table[column]) and size(column) > 10 * largest > 0:
            raise table.refusal(
                f"{percents[0]!r} has percent signs, so its 12% is 0.12, but this column has far "
                "larger numbers. Write both alike, or name the one that is no forecast in --exclude.",
                column=column,
            )


def _sample(table: Table) -> Table:
    return table.take(np.arange(0, len(table), len(table) // SAMPLE + 1))


def _counter_kind(table: Table, column: str) -> str | None:
    values = number_cells(table, column, infinite=True).to_numpy()
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2 or (np.diff(distinct) != 1).any():
        return None
    if distinct[0] >= 1900 and distinct[-1] <= 2100:
        return "years"
    counts_rows = counts.max() == 1 or (distinct[0] in (0, 1) and (np.diff(counts) <= 0).all())
    return "row numbers" if len(distinct) >= 5 and counts_rows else None


def _is_far_from_others(table: Table, column: str, columns: list[str]) -> bool:
    """Whether a column is far from every other forecaster. A real forecast may rise by ones too."""
    sample = _sample(table)
    own = numbers(sample, column)
    # A column that counts from 0 or 1 is probably an index, so its tolerance is tighter.
    near = np.ptp(own) / 8 if own.min() <= 1 else max(np.ptp(own) / 2, own.mean() / 10)
    gaps = (number_cells(sample, c, infinite=True).to_numpy() - own for c in columns if c != column)
    answered = [gap[np.isfinite(gap)] for gap in gaps if np.isfinite(gap).any()]
    return bool(answered) and not any(
        np.median(abs(gap)) <= max(near, 3) or (len(gap) > 2 and np.ptp(gap) < 1e-9)
        for gap in answered
    )
