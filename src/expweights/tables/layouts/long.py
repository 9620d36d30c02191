"""A row per forecast, with `model` and `value` in place of the forecasters' columns.

Quantiles may have a row each, with their level in a column of its own, as scoringutils has them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...core.arrays import Floats
from ..codes import Factor
from ..layout import ForecastTable, Layout, TableEdit
from ..options import Options
from ..read.numbers import holds_numbers, number_cells, numbers
from ..roles import TIME, Roles, at_most_one, find_roles
from ..sparse import Pair, SparseForecasts, is_sparse
from ..table import Table
from .conventions import assumed_coverage, level_of
from .index import with_index_series
from .names import (
    ParsedNames,
    as_probabilities,
    forecasters_in,
    outputs_of,
    parse_names,
    select_benchmarks,
    select_forecasts,
    sparse_probabilities,
    sparse_without_infinite,
    with_medians,
    without_infinite,
)
from .pivot import Pivot, model_names, refuse_in_index

LEVEL = ("quantile_level", "quantile")
# The names that scoringutils has for a forecast and an outcome, now and before its version 2.
PREDICTED, OBSERVED = ("predicted", "prediction"), ("observed", "true_value")
# Its tables mostly come from hubs, and have their dates.
ROUND, TARGET_END = ("reference_date", "forecast_date", "origin_date"), "target_end_date"


@dataclass(frozen=True)
class Long(Layout):
    model: str
    value: str
    parsed_names: ParsedNames
    level: str | None = None
    timing: str = "cutoff"

    @classmethod
    def recognise(cls, table: Table, options: Options) -> Long | None:
        model = at_most_one(table, table.named("model"), "the model", "--models")
        is_scored = not table.named("value") and bool(table.named(*OBSERVED))
        values = table.named(*PREDICTED) if is_scored else table.named("value")
        value = at_most_one(table, values, "the forecast", "--models")
        if model is None or value is None or value == options.target:
            return None
        stated = table.resolve((*options.id, *options.by, *options.exclude))
        levels = [c for c in table.named(*LEVEL) if c not in stated and holds_numbers(table[c])]
        level = at_most_one(table, levels, "the quantile level", "--exclude")
        reserved = (model, value, *levels)
        refuse_in_index(table, reserved)
        roles = _find_roles(table, options, reserved, is_scored)
        if roles.time is None:
            raise table.refusal("a long table needs a time, to match its rows. Name it in --time.")
        roles = with_index_series(table, roles, options, (model, *levels))
        names = _names(table, model, level).labels.rows()
        found = (
            {m + s: (m, s) for m, s in names}
            if level
            else parse_names([m for (m,) in names], options)
        )
        parsed_names = select_forecasts(table, found, options)
        benchmarks = select_benchmarks(table, found, options)
        roles = replace(roles, unused=tuple(c for c in roles.free(table) if c not in reserved))
        has_rounds = is_scored and roles.issued and roles.time in table.named(TARGET_END)
        return cls(
            "long",
            options,
            roles,
            outputs_of(table, parsed_names, medians=level is None),
            model,
            value,
            parsed_names | benchmarks,
            level,
            "round" if has_rounds else "cutoff",
            benchmarks=forecasters_in(benchmarks),
        )

    def read(self, table: Table) -> ForecastTable:
        models = _names(table, self.model, self.level)
        values = number_cells(table, self.value, infinite=True)
        pivot = Pivot.of(table, self, models.codes)
        unknown = np.zeros(len(table), np.int64)
        if self.roles.outcome is not None and self.roles.outcome in table:
            outcomes = self.outcomes(table, self.roles.outcome)
            unknown[np.isnan(outcomes)] = 1
            representatives = pivot.representatives(unknown, models.codes)
            table.check(
                (unknown == 0) & (outcomes != outcomes[representatives][pivot.targets]),
                self.roles.outcome,
                "{} is not the outcome that another model's row gives for this time. Make them "
                "agree, or name the column that tells the rows apart in --id.",
            )
        else:
            representatives = pivot.representatives(models.codes)
        if self.roles.known in table and pivot.varies(table[str(self.roles.known)]):
            raise table.refusal("it differs between models' rows.", column=self.roles.known)
        rows = table.take(representatives)
        labels = models.labels.rows()
        code_of = {"".join(row): code for code, row in enumerate(labels)}
        read = {name: pair for name, pair in self.parsed_names.items() if name in code_of}
        codes = {pair: code_of[name] for name, pair in read.items()}
        forecasts, notes = self._forecasts(rows, pivot, codes, values.to_numpy())
        earlier = None
        if (code := code_of.get(self.combined_names[0])) is not None:
            earlier, own = np.full(len(rows), np.nan), models.codes == code
            earlier[pivot.targets[own]] = values.to_numpy()[own]
        left_out = (row[0] for row in labels if "".join(row) not in self.parsed_names)
        return LongForecastTable(
            rows,
            forecasts,
            parsed={self.value: values},
            left_out=tuple(dict.fromkeys(left_out)),
            notes=(*assumed_coverage(name for name, pair in read.items() if pair[1]), *notes),
            earlier_output=None if earlier is None else pl.Series(earlier),
            per_model=tuple(c for c in self._others(table) if pivot.varies(table[c])),
        )

    def _forecasts(
        self, rows: Table, pivot: Pivot, codes: dict[Pair, int], values: Floats
    ) -> tuple[Mapping[Pair, pl.Series], tuple[str, ...]]:
        """The usable forecasts and any notes on them, given each column's code among the names."""
        outputs = self.with_benchmarks(self.outputs[0])
        if is_sparse(max(len(self.parsed_names), pivot.shape[0]) * len(rows), len(values)):
            given = SparseForecasts(rows, codes, pivot.names, pivot.targets, values)
            given, notes = sparse_without_infinite(given)
            given = given if self.level else replace(given, code_of=with_medians(codes))
            return sparse_probabilities(given, outputs), notes
        cells = pivot.cells(rows, values)
        columns, notes = without_infinite(
            {pair: pl.Series(cells[at]) for pair, at in codes.items()}
        )
        columns = columns if self.level else with_medians(columns)
        return as_probabilities(rows, columns, outputs), notes

    def write_back(
        self, table: Table, forecast_table: ForecastTable, combined: Mapping[str, Floats]
    ) -> TableEdit:
        """Append rows for the combined forecast, dropping those that an earlier run added."""
        assert isinstance(forecast_table, LongForecastTable)
        assert forecast_table.table.positions is not None
        names = table[self.model].cast(pl.String)
        if self.level is not None:  # An interval's end and a quantile may have one level.
            by_level = {level_of(s) if s else None: values for s, values in combined.items()}
            combined = {str(level): values for level, values in by_level.items()}
        added_names = pl.Series(
            [self.combined_name + s for s in ([""] if self.level else combined)]
        )
        kept = np.flatnonzero(
            ~names.str.strip_chars().fill_null("").is_in(added_names.to_list()).to_numpy()
        )
        added = np.repeat(forecast_table.table.positions, len(combined))
        added_values = np.column_stack(list(combined.values())).ravel()
        tails = [
            (names, added_names.gather(np.arange(len(added)) % len(added_names))),
            (forecast_table.parsed[self.value], pl.Series(added_values, nan_to_null=True)),
            *(
                (table[column], table[column].clear(len(added)))
                for column in forecast_table.per_model
            ),
        ]
        if self.level is not None:
            levels = pl.Series(self.level, list(by_level), pl.Float64)
            levels = levels.gather(np.arange(len(added)) % len(combined))
            tails.append((number_cells(table, self.level), levels))
        columns = [pl.concat([cells.gather(kept), tail]) for cells, tail in tails]
        return TableEdit(columns, np.concatenate([kept, added]))

    def output_labels(self) -> pl.Series:
        if self.level is None:
            return pl.Series(self.model, self.combined_names)
        return pl.Series(
            self.level, [level_of(s) if s else None for s in self.suffixes], pl.Float64
        )

    def required_columns(self) -> list[str]:
        return [*super().required_columns(), self.model, self.value, *filter(None, [self.level])]

    def _others(self, table: Table) -> list[str]:
        return [column for column in (*self.roles.unused, *self.roles.excluded) if column in table]


def _find_roles(
    table: Table, options: Options, reserved: tuple[str, ...], is_scored: bool
) -> Roles:
    options = replace(options, models=(), benchmark=())
    if not is_scored:
        return find_roles(table, options, reserved=reserved)
    time = (TARGET_END,) if table.named(TARGET_END) else TIME
    return find_roles(
        table, options, outcome=OBSERVED, time=time, issued=(*ROUND, "cutoff"), reserved=reserved
    )


def _names(table: Table, model: str, level: str | None) -> Factor:
    """The factor of the models, split by the suffix of each row's level. A point has no level."""
    models = model_names(table, model)
    if level is None:
        return models
    levels = numbers(table, level)
    problem = "{} is not a quantile level. Levels lie between 0 and 1, like 0.9."
    table.check((levels <= 0) | (levels >= 1), level, problem)
    percents = Factor.of([pl.Series(level, (100 * levels).round(4))], len(table))
    suffixes = [percent and f"-q-{percent}" for percent in percents.names()]
    return models.split(replace(percents, labels=pl.DataFrame({level: suffixes})))


@dataclass(frozen=True)
class LongForecastTable(ForecastTable):
    # Other columns that differ from model to model, and so are empty in the added rows.
    per_model: tuple[str, ...] = ()
