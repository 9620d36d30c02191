"""Read a hub's model output a batch of files at a time, keeping only what the run can use.

A large hub holds tens of millions of rows. As text they would fill the memory, so each batch is
filtered and then stored as codes, and the result has an enumeration for each column of text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ..codes import Factor
from ..options import Options
from ..read.numbers import filled, is_text, labels
from ..table import Mask, Table, TableSource, counted, listing, matching, normalised, selected
from ..where import meets, rows_where
from .columns import respelled
from .config import ISO_DATE, KIND, KIND_ID, MODEL, ROUND, VALUE, HubConfig
from .dates import date_columns, round_columns, round_variables, target_dates
from .paths import FileName

# The output types that can be combined, in order of preference, and those that cannot.
LEARNED_TYPES = ("quantile", "median", "mean", "pmf")
OTHER_TYPES = ("cdf", "sample", "point", "category")


@dataclass(frozen=True, kw_only=True)
class HubSource(TableSource):
    """A file of model output. It has no rows if its model is left out, as it is then never read."""

    config: HubConfig | None
    # The model, if the file's name or folder gave it.
    model: str | None
    round_id: str | None = None
    is_skipped: bool = False
    # The columns that the file lacked and was given, apart from the model's.
    derived: tuple[str, ...] = ()


def hub_sources(table: Table) -> list[HubSource]:
    return [source for source in table.sources if isinstance(source, HubSource)]


def is_model_output(table: Table) -> bool:
    return bool(table.named(KIND_ID) and table.named(VALUE))


def set_aside(count: int, kind: str) -> str:
    return f"Set aside: {counted(count, 'row')} of output type {kind!r}."


def unwanted_files(paths: Sequence[Path], options: Options) -> set[Path]:
    """The files, in their models' own folders, of the models that the options leave out."""
    names = {path: FileName.of(path) for path in paths}
    models = {name.model for name in names.values()}

    def matched(patterns: Sequence[str]) -> set[str]:
        return {model for pattern in patterns for model in selected(pattern, models)}

    wanted = (matched(options.models) or models) - matched(options.exclude)
    wanted = {model for model in wanted if not options.is_earlier_output(model)}
    if not wanted:  # The layout refuses this, and needs the rows to say why.
        return set()
    wanted |= matched(options.benchmark)
    return {p for p, name in names.items() if name.is_in_model_folder and name.model not in wanted}


class Scan:
    """Collects batches of files, and joins them into one table."""

    def __init__(self, first: Path, options: Options, unwanted: Iterable[Path]) -> None:
        self._options = options
        self._config = None if str(first) == "-" else HubConfig.around(first)
        self._batches: list[Table] = []
        self._skipped = [
            HubSource(
                str(path), 0, config=self._config, model=FileName.of(path).model, is_skipped=True
            )
            for path in sorted(unwanted)
        ]
        self._set_aside: Counter[str] = Counter()
        # The distinct values of the columns that `where` names, to explain an empty result.
        self._seen: list[pl.DataFrame] = []

    def completed(self, table: Table, path: Path) -> Table:
        """A file's table, with the model, the round and the target date if it leaves them out."""
        name, (source,) = FileName.of(path), table.sources
        frame, model = table.frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}), None
        if is_model_output(table) and not table.named(MODEL, "model") and str(path) != "-":
            model = name.model
            frame = frame.select(pl.lit(model).alias(MODEL), pl.all())
        source = replace(source, decimal=self._options.decimal or source.decimal)
        table = replace(table, frame=frame, sources=(source,), day_first=self._options.day_first)
        dated = self._with_dates(table, name.round_id) if len(table) else table
        own = HubSource(
            **{field.name: getattr(source, field.name) for field in fields(source)},
            config=self._config,
            model=model,
            round_id=name.round_id,
            derived=tuple(dated.columns[frame.width :]),
        )
        return replace(dated, sources=(own,))

    def _with_dates(self, table: Table, round_id: str | None) -> Table:
        options, config = self._options, self._config
        rounds = table.resolve([options.issued]) if options.issued else round_columns(table, config)
        if not (rounds or options.issued) and re.fullmatch(ISO_DATE, round_id or ""):
            rounds = [(*round_variables(config), *ROUND)[0]]
            table = replace(
                table, frame=table.frame.with_columns(pl.lit(round_id).alias(rounds[0]))
            )
        horizons = table.named("horizon")
        if not (config and rounds and horizons) or options.time or date_columns(table, config):
            return table
        dates = target_dates(table, rounds[0], horizons[0], config)
        return table if dates is None else replace(table, frame=table.frame.with_columns(dates))

    def add(self, batch: Table) -> None:
        kept = np.ones(len(batch), bool)
        if len(batch):
            kept &= self._meets_conditions(batch)
            for column in batch.named(KIND):
                kinds = Factor.read(batch, [column])
                for code, kind in enumerate(map(str.lower, kinds.names())):
                    if kind in OTHER_TYPES:
                        dropped = kept & (kinds.codes == code)
                        self._set_aside += {kind: int(dropped.sum())}
                        kept &= ~dropped
        batch = batch.reduced(np.flatnonzero(kept))
        # Row numbers would otherwise take as much memory as the values.
        sources = tuple(
            replace(source, numbering=cast(Ints, np.asarray(source.numbering, np.int32)))
            for source in batch.sources
        )
        frame = pl.DataFrame([_compact(batch, column) for column in batch.columns])
        self._batches.append(replace(batch, frame=frame, sources=sources))

    def _meets_conditions(self, batch: Table) -> Mask:
        """Which rows may meet `where`. The whole table is filtered again, and refused if need be."""
        where = self._options.where
        if columns := dict.fromkeys(batch.resolve(name for name, _ in where)):
            self._seen.append(pl.DataFrame(map(labels, batch.select(columns).frame.unique())))
        # Files may differ in how they spell a value.
        return meets(batch, where, strict=False, every_spelling=True)

    def table(self) -> Table:
        """Join the batches, whose columns of one name are spelled alike."""
        batches = self._batches
        columns = dict.fromkeys(column for batch in batches for column in batch.columns)
        sources = (*(source for batch in batches for source in batch.sources), *self._skipped)
        notes = [note for batch in batches for note in batch.notes]
        notes += [set_aside(count, kind) for kind, count in sorted(self._set_aside.items())]
        frame = pl.DataFrame([_joined(batches, column, self._config) for column in columns])
        table = Table(frame, sources, index=batches[0].index, notes=tuple(notes))
        if not len(table) and self._set_aside:
            raise table.refusal(
                f"the output types {listing(LEARNED_TYPES)} can be combined, but it has only "
                f"{listing(sorted(self._set_aside))}."
            )
        if not len(table) and self._seen:
            seen = replace(table, frame=pl.concat(self._seen, how="diagonal"))
            rows_where(
                seen, [pair for pair in self._options.where if matching(pair[0], seen.columns)]
            )
        return table


def _compact(batch: Table, column: str) -> pl.Series:
    """Store text as an enumeration, or values as numbers. What may be a mistake stays as it is."""
    cells = batch[column]
    if not is_text(cells):
        return cells
    if column not in batch.named(VALUE):
        return _enumerated(cells)
    values = cells.cast(pl.Float64, strict=False)
    is_plain = all("," not in source.decimal for source in batch.sources)
    return values if is_plain and filled(cells.filter(values.is_null())).is_null().all() else cells


def _enumerated(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Enum:
        return cells
    text = cells if cells.dtype == pl.String else labels(cells)
    return text.cast(pl.Enum(text.drop_nulls().unique()))


def _joined(batches: Sequence[Table], column: str, config: HubConfig | None) -> pl.Series:
    """One column of all the batches. If any has it as text, it is read as text in all."""
    parts = [
        batch[column] if column in batch else pl.repeat(None, len(batch), eager=True).alias(column)
        for batch in batches
    ]
    types = {part.dtype for part in parts} - {pl.Null()}
    is_uniform = len(types) == 1 or all(dtype.is_numeric() for dtype in types)
    if is_uniform and not any(map(is_text, parts)):
        frames = [part.to_frame() for part in parts]
        return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()
    if normalised(column) == VALUE:
        return pl.concat([part.cast(pl.String) for part in parts], rechunk=True)
    parts = [_enumerated(part) for part in parts]
    distinct = [cast(pl.Enum, part.dtype).categories for part in parts]
    cells = pl.concat(distinct).alias(column)
    if normalised(column) not in (MODEL, "model", KIND_ID):
        has_empty = any(part.has_nulls() for part in parts)
        cells = respelled(cells.extend_constant(None, int(has_empty)), config)
    dates = None if normalised(column) == KIND_ID else _as_dates(cells)
    cells = _enumerated(cells) if dates is None else dates
    starts = np.cumsum([0, *map(len, distinct)])
    return pl.concat(
        [
            cells.gather(part.to_physical().cast(pl.UInt32) + int(start))
            for part, start in zip(parts, starts, strict=False)
        ],
        rechunk=True,
    )


def _as_dates(cells: pl.Series) -> pl.Series | None:
    """The cells as dates, if there are any and all are written like 2024-01-31."""
    text = filled(cells)
    if text.is_null().all() or not text.str.contains(f"^{ISO_DATE}$").all():
        return None
    dates = text.str.to_date("%Y-%m-%d", strict=False)
    return dates if dates.null_count() == text.null_count() else None
