"""Hubverse model output: a row for each model, task, output type and level or class."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ..codes import Factor
from ..hubs.columns import ColumnTypes, with_types
from ..hubs.config import KIND, KIND_ID, MODEL, VALUE, HubConfig
from ..hubs.dates import date_columns, round_columns
from ..hubs.outputs import (
    among,
    find_outputs,
    indices,
    is_filled,
    present,
    read_ids,
    read_output_types,
    with_zeros,
)
from ..hubs.scan import (
    LEARNED_TYPES,
    hub_sources,
    set_aside,
)
from ..layout import ForecastTable, Layout, TableEdit
from ..options import HUB_MODEL, Options
from ..read.files import with_plain_text
from ..read.numbers import holds_numbers, is_text, number_cells, numbers
from ..read.times import holds_dates, read_times
from ..roles import Roles, at_most_one, find_roles
from ..table import Mask, Table, counted, listing
from .names import (
    as_probabilities,
    forecasters_in,
    select_benchmarks,
    select_forecasts,
    without_infinite,
)
from .pivot import Pivot, model_names, refuse_in_index

OUTCOME = ("y", "observation", "oracle_value")


@dataclass(frozen=True)
class Hub(Layout):
    """A run combines one output type, since each has rows and outcomes of its own."""

    # The columns of the model, the output type, its id and the value.
    model: str
    kind: str
    level: str
    value: str
    output_type: str
    config: HubConfig | None = None
    # The latest round's id, if the names of files gave it.
    round_id: str | None = None
    # The columns that the hub's files lack, and that were computed for them.
    derived: tuple[str, ...] = ()

    default_name = HUB_MODEL
    pools_by_default = True
    keeps_rows = False
    timing = "round"

    @classmethod
    def recognise(cls, table: Table, options: Options) -> Hub | None:
        if not table.named(KIND_ID):
            return None
        schema = []
        for names in ((MODEL, "model"), (KIND,), (KIND_ID,), (VALUE,)):
            column = at_most_one(table, table.named(*names), f"the {names[0]}", "another name")
            if column is None:
                raise table.refusal(f"a hub's table needs a column {names[0]!r}. Add it.")
            schema.append(column)
        refuse_in_index(table, schema)
        model, kind, level, value = schema
        sources = hub_sources(table)
        config = sources[0].config if sources else None
        roles = _roles(table, options, schema, config)
        assert roles.time is not None

        models = model_names(table, model)
        found = {name: (name, "") for name in models.names()}
        # An option may name a model whose rows the scan did not keep.
        scanned = (source.model for source in sources if source.model)
        naming = replace(options, saved_names=(*options.saved_names, *dict.fromkeys(scanned)))
        wanted = among(models, select_forecasts(table, found, naming))
        wanted &= is_filled(table, roles.time)
        kinds = read_output_types(table, kind)
        output_type = next((k for k in LEARNED_TYPES if (wanted & among(kinds, [k])).any()), None)
        if output_type is None:
            raise table.refusal(
                f"only the output types {listing(LEARNED_TYPES)} are combined, where they have a "
                f"{roles.time!r}, and there are none. The output types are {listing(kinds.names())}."
            )
        wanted &= among(kinds, [output_type])
        outputs = find_outputs(table, wanted, level, output_type, present(models, wanted))
        return cls(
            "hubverse",
            options,
            roles,
            (outputs,),
            model,
            kind,
            level,
            value,
            output_type,
            config,
            round_id=_latest_round_id(table, roles, wanted),
            derived=tuple(dict.fromkeys(c for source in sources for c in source.derived)),
            benchmarks=forecasters_in(select_benchmarks(table, found, naming)),
        )

    def read(self, table: Table) -> ForecastTable:
        outputs = self.with_benchmarks(self.outputs[0])
        rows, names, left_out, notes = self._chosen_rows(table)
        if len(rows) < len(table):
            table = table.take(rows)
        del rows
        values = number_cells(table, self.value, infinite=True).to_numpy()
        pivot = Pivot.of(table, self, names)
        pairs = [(model, suffix) for model in outputs.forecasters for suffix in outputs.suffixes]
        given = np.bincount(names // len(outputs.suffixes), minlength=len(outputs.forecasters))
        absent = {name for name, count in zip(outputs.forecasters, given, strict=True) if not count}
        cells = {
            pair: pl.Series(column)
            for pair, column in zip(pairs, pivot.cells(table, values), strict=False)
            if pair[0] not in absent
        }
        cells, infinite = without_infinite(cells)
        tasks = self._tasks(table, pivot, names)
        tasks = replace(tasks, frame=with_plain_text(tasks.frame, tasks))
        if outputs.classes:
            cells = as_probabilities(tasks, with_zeros(cells, outputs), outputs)
        return ForecastTable(tasks, cells, {}, left_out, (*notes, *infinite))

    def _chosen_rows(self, table: Table) -> tuple[Ints, Ints, tuple[str, ...], tuple[str, ...]]:
        """The rows to read, each one's index among all models' outputs, and what is left out."""
        assert self.roles.time is not None
        outputs = self.with_benchmarks(self.outputs[0])
        kinds, is_dated = read_output_types(table, self.kind), is_filled(table, self.roles.time)
        usable = among(kinds, [self.output_type]) & is_dated
        notes = list(self._set_aside(kinds, is_dated))
        del kinds
        models = model_names(table, self.model)
        others = {s.model for s in hub_sources(table) if s.model and s.is_skipped}
        others.update(present(models, usable))
        is_combined = usable & among(models, self.outputs[0].forecasters)
        if not is_combined.any():
            raise table.refusal(
                f"it has no dated {self.output_type!r} rows from any of the models "
                f"{listing(self.outputs[0].forecasters)}."
            )
        usable &= among(models, outputs.forecasters)

        names = indices(models.names(), outputs.forecasters)[models.codes] * len(outputs.suffixes)
        del models
        if self.output_type in ("quantile", "pmf"):
            codes, ids = read_ids(table, usable, self.level, self.output_type)
            if self.output_type == "quantile":
                is_extreme = usable & (indices(ids, (0, 1)) >= 0)[codes]
                if count := int(is_extreme.sum()):
                    notes.append(
                        f"Set aside: {counted(count, 'row')} of quantiles at level 0 or 1."
                    )
                usable &= ~is_extreme
            position = indices(ids, outputs.levels or outputs.classes or ())[codes]
            table.check(usable & is_combined & (position < 0), self.level, "{} was not learned.")
            usable &= position >= 0
            names += position
        rows = np.flatnonzero(usable)
        return rows, names[rows], tuple(sorted(others - set(outputs.forecasters))), tuple(notes)

    def _set_aside(self, kinds: Factor, is_dated: Mask) -> Iterator[str]:
        rows, dated = (
            np.bincount(c, minlength=kinds.size) for c in (kinds.codes, kinds.codes[is_dated])
        )
        options = []
        for kind, count, with_date in zip(kinds.names(), rows, dated, strict=True):
            if kind != self.output_type:
                yield set_aside(count, kind)
                if with_date and kind in LEARNED_TYPES:
                    options.append(f"--where {self.kind}={kind}")
            elif count > with_date:
                what = "quantiles" if kind == "quantile" else f"output type {kind!r}"
                yield f"Set aside: {counted(count - with_date, 'row')} of {what} with no target date."
        if options:
            yield f"A run combines one output type. For another, pass {' or '.join(options)}."

    def _tasks(self, table: Table, pivot: Pivot, names: Ints) -> Table:
        """A row for each task, with its outcome if any of the task's rows has one."""
        column = self.roles.outcome
        if column is None or column not in table:
            return table.take(pivot.representatives(names))
        if self.output_type == "pmf" and table.named("oracle_value") == [column]:
            happened = pl.Series(numbers(table, column) == 1)
            observed = table[self.level].cast(pl.String).set(~happened, None).alias(column)
            table = replace(table, frame=table.frame.with_columns(observed))
        outcomes = self.outcomes(table, column)
        unknown = np.isnan(outcomes)
        rows = pivot.representatives(unknown.astype(np.int64), names)
        table.check(
            ~unknown & (outcomes != outcomes[rows][pivot.targets]),
            column,
            "{} is not the outcome that another row gives for this task. Make them agree.",
        )
        return table.take(rows)

    def write_back(
        self, table: Table, forecast_table: ForecastTable, combined: Mapping[str, Floats]
    ) -> TableEdit:
        """Return only the combined forecast: a row for each task and output that some model forecast.

        A data frame keeps its types, and files get the hub's.
        """
        tasks = forecast_table.table
        assert tasks.positions is not None
        ids, own, by_output = self.output_labels(), table[self.level], list(combined.values())
        if levels := self.options.levels:  # They follow the point, as rows of quantiles.
            ids = pl.Series(self.level, [None, *levels.rising], pl.Float64)
            by_output = [combined[suffix] for suffix in ("", *levels.suffixes)]
        values = np.column_stack(by_output)
        task, output = np.nonzero(~np.isnan(values))
        as_text = is_text(own) and not any(source.untyped for source in table.sources)
        types: ColumnTypes = {self.level: pl.String} if as_text else {}
        keys = []
        if hub_sources(table):
            types = {**types, **self.column_types(tasks, self.config)}
            keys = with_types(tasks, types, self.config, [c for c in self.roles.keys if c in tasks])
        elif own.dtype.is_numeric() and not ids.dtype.is_float():
            types = {self.level: type(own.dtype)}
        (ids,) = with_types(replace(tasks, frame=ids.to_frame()), types, None, [self.level]) or [
            ids
        ]
        columns = [
            pl.repeat(self.combined_name, len(task), eager=True).alias(self.model),
            *(cells.gather(task) for cells in keys),
            ids.gather(output),
            pl.Series(self.value, values[task, output]),
        ]
        if levels:
            columns.append(
                pl.Series(self.kind, [self.output_type, "quantile"]).gather(np.sign(output))
            )
        return TableEdit(columns, tasks.positions[task])

    def column_types(self, table: Table, config: HubConfig | None) -> ColumnTypes:
        """The types that a configuration gives, or without one those that hubs usually have."""
        roles = self.roles
        types: dict[str, type[pl.DataType]] = {
            column: pl.Date for column in (roles.issued, roles.time) if column
        }
        if roles.horizon and roles.horizon in table and holds_numbers(table[roles.horizon]):
            types[roles.horizon] = pl.Int32
        return types | (config.column_types if config else {})

    def output_labels(self) -> pl.Series:
        (outputs,) = self.outputs
        if self.output_type == "quantile":
            return pl.Series(self.level, outputs.levels)
        return pl.Series(self.level, outputs.classes or [None], pl.String)

    def required_columns(self) -> list[str]:
        return [*super().required_columns(), self.model, self.kind, self.level, self.value]


def _roles(table: Table, options: Options, schema: list[str], config: HubConfig | None) -> Roles:
    roles = find_roles(
        table,
        replace(options, models=(), benchmark=()),
        outcome=OUTCOME,
        time=date_columns(table, config),
        issued=round_columns(table, config),
        reserved=schema,
    )
    if roles.time is None or roles.issued is None:
        raise table.refusal(
            "a hub's table needs the date of each round ('reference_date') and the date that is "
            "forecast ('target_end_date'). Add them, name them in --issued and --time, or pass the "
            "hub's folder, whose hub-config gives the length of a horizon."
        )
    free = sorted(column for column in roles.free(table) if column not in schema)
    if not options.id:
        tasks = table.named(*config.task_values) if config and config.task_values else free
        undated = [c for c in free if c in tasks and not holds_dates(table[c])]
        roles = replace(roles, series=(*roles.series, *undated))
    return replace(roles, unused=tuple(column for column in free if column not in roles.series))


def _latest_round_id(table: Table, roles: Roles, rows: Mask) -> str | None:
    """The round id in the name of a file that has forecasts of the latest round."""
    assert roles.issued is not None
    if not any(source.round_id for source in hub_sources(table)):
        return None
    ends = np.cumsum([source.size for source in table.sources])
    # A file holds one round, so the last of its rows stands for all.
    positions = table.position(np.flatnonzero(rows))
    last = np.unique(np.searchsorted(positions, ends) - 1)
    examples = table.take(np.flatnonzero(rows)[last[last >= 0]])
    latest = read_times(examples, roles.issued).ticks.argmax(axis=0, keepdims=True)
    return getattr(table.sources[examples.source_of(latest)[0]], "round_id", None)
