"""A hub's latest round, as a file that the hub accepts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files import replacing
from ..tables.hubs.columns import ColumnTypes, with_types
from ..tables.hubs.config import (
    ISO_DATE,
    KIND,
    KIND_ID,
    VALUE,
    HubConfig,
    Round,
    model_output_folder,
)
from ..tables.hubs.paths import MODEL_ID
from ..tables.hubs.validation import is_of_task, labelled, problems
from ..tables.layouts.hub import Hub
from ..tables.options import Options
from ..tables.read.files import read_file
from ..tables.read.frames import InputFrame
from ..tables.read.times import read_times
from ..tables.record import RunRecord
from ..tables.table import Table, listing

if TYPE_CHECKING:
    from .result import Result

FORMATS = ("csv", "parquet", "arrow")
COUNT_UNITS = re.compile(r"\bcounts?\b", re.IGNORECASE)
RATIO_UNITS = re.compile(r"\b(rate|per|percent\w*|proportion|fraction)\b|%", re.IGNORECASE)
# A hub without a configuration takes CSV, and is checked only for repeated rows.
ANY_ROUND = Round("", True, (), FORMATS, ())


def write_submission(result: Result, folder: Path) -> Path:
    """Check the latest round against the hub's configuration, and write it as `ROUND-NAME.csv`."""
    layout, folder = result.layout, folder.expanduser()
    if not isinstance(layout, Hub):
        raise InputError(f"--submission needs a hub's forecasts, and this table is {layout.name}.")
    name = layout.combined_name
    if not re.fullmatch(MODEL_ID, name):
        raise InputError(
            f"A hub names a model like team-model, in letters, digits and _ with one hyphen, and "
            f"would refuse {name!r}. Pass such a --name."
        )
    config = layout.config or HubConfig.around(folder)
    table = _latest_round(result, layout)
    types: ColumnTypes = {KIND: pl.String, **layout.column_types(table, config), VALUE: pl.Float64}
    frame = _typed(table, types, config)
    entry, round_id = _round_of(frame, layout, config)
    frame = frame.select(_columns(table, layout, entry)).with_columns(
        pl.lit(layout.output_type).alias(KIND)
    )
    frame = _with_allowed_values(_with_medians(frame, entry), entry, result.run)

    if config and folder.resolve() == model_output_folder(config.path.parents[1]):
        folder /= name
    path = _path(folder, f"{round_id}-{name}", entry)
    others = _other_outputs(path, frame, types, config, entry)
    frame = pl.concat([frame, *others], how="vertical_relaxed")
    if problem := next(problems(frame, entry), None):
        raise InputError(
            f"{config.path if config else path}: the hub would refuse this submission, as "
            f"{problem}. Nothing was written. Choose other rows with --where, or other --models."
        )
    if config and config.column_types.get(VALUE) is pl.Int32:
        (values,) = with_types(replace(table, frame=frame), config.column_types, config, [VALUE])
        frame = frame.with_columns(values)
    _write(frame, path)
    return path


def _latest_round(result: Result, layout: Hub) -> Table:
    """Our rows of the latest round, with the hubverse's names for the standard columns."""
    assert layout.roles.issued is not None
    if not len(result.forecasts):
        raise InputError("--submission has nothing to write: this run made no forecast.")
    options = Options(day_first=layout.options.day_first)
    table = InputFrame.of(result.forecasts, options, "the forecasts").table
    names = {layout.kind: KIND, layout.level: KIND_ID, layout.value: VALUE}
    table = replace(table, frame=table.frame.rename(names))
    issued = read_times(table, layout.roles.issued).ticks
    return table.take(np.flatnonzero(issued == issued.max()))


def _typed(table: Table, types: ColumnTypes, config: HubConfig | None) -> pl.DataFrame:
    return table.frame.with_columns(with_types(table, types, config, table.columns))


def _round_of(frame: pl.DataFrame, layout: Hub, config: HubConfig | None) -> tuple[Round, str]:
    """The entry of `tasks.json` that governs these rows, and their round's id."""
    issued, first = str(layout.roles.issued), labelled(frame.head(1)).row(0, named=True)
    if config is None or not config.task_values:
        entry = config.rounds[-1] if config and config.rounds else ANY_ROUND
        round_id = layout.round_id or first[issued]
        if not re.fullmatch(rf"{ISO_DATE}|\w+", round_id, re.ASCII):
            raise InputError(f"{round_id!r} cannot name a hub's round. Write it like 2024-01-31.")
        return entry, round_id
    for entry in sorted(config.rounds, key=lambda entry: entry.name != layout.round_id):
        column = entry.name if entry.from_variable else issued
        listed = {
            str(v) for t in entry.tasks if column in t.task_ids for v in t.task_ids[column].allowed
        }
        if entry.name == layout.round_id or first.get(column) in listed:
            round_id = first[column] if entry.from_variable else entry.name
            if re.fullmatch(rf"{ISO_DATE}|\w+", round_id, re.ASCII):
                return entry, round_id
    raise InputError(
        f"{config.path}: it has no round with {issued} {first[issued]!r}, which is the latest "
        "that was forecast. Update the hub's configuration, or choose a round with --where."
    )


def _columns(table: Table, layout: Hub, entry: Round) -> list[str]:
    roles = layout.roles
    keys = [c for c in table.columns if c in roles.keys or c in roles.unused]
    task_ids = entry.task_ids or [column for column in keys if column not in layout.derived]
    if absent := [column for column in task_ids if column not in table]:
        raise InputError(f"The hub asks for {listing(absent)}, which the forecasts lack. Add it.")
    return [*task_ids, KIND, KIND_ID, VALUE]


def _with_medians(frame: pl.DataFrame, entry: Round) -> pl.DataFrame:
    """Repeat the quantile at 0.5 as a median, where the hub requires one."""
    rows, parts = labelled(frame), [frame]
    for task in entry.tasks:
        if "median" in task.output_types and task.output_types["median"].is_required:
            is_middle = (pl.col(KIND) == "quantile") & (pl.col(KIND_ID) == "0.5")
            middle = frame.filter(rows.select(is_of_task(task, entry) & is_middle).to_series())
            no_id = pl.lit(None, frame[KIND_ID].dtype).alias(KIND_ID)
            parts.append(middle.with_columns(pl.lit("median").alias(KIND), no_id))
    return pl.concat(parts)


def _with_allowed_values(frame: pl.DataFrame, entry: Round, run: RunRecord) -> pl.DataFrame:
    """Round the values that must be whole, and keep all within the hub's limits.

    Both steps keep the order of quantiles. The mean of a count is no count, so it is not rounded.
    """
    rows = labelled(frame)

    def where(condition: pl.Expr) -> np.ndarray:
        return rows.with_columns(condition.alias(VALUE))[VALUE].to_numpy()

    is_count = _has_whole_outcomes(rows, run)
    is_integer = np.zeros(frame.height, bool)
    low, high = np.full(frame.height, -np.inf), np.full(frame.height, np.inf)
    for task in entry.tasks:
        for target in task.targets:
            keys = (pl.col(key) == value for key, value in target.keys.items() if key in rows)
            own = where(pl.all_horizontal(True, *keys))
            if RATIO_UNITS.search(target.units) or COUNT_UNITS.search(target.units):
                is_count[own] = not RATIO_UNITS.search(target.units)
        for kind, output in task.output_types.items():
            own = where(is_of_task(task, entry) & (pl.col(KIND) == kind))
            is_integer[own], low[own], high[own] = output.is_integer, output.minimum, output.maximum
    whole = is_integer | (is_count & where(pl.col(KIND).is_in(["quantile", "median"])))
    values = frame[VALUE].to_numpy()
    rounded = np.clip(np.rint(values), np.ceil(low), np.floor(high))
    # Adding 0 turns -0 into 0.
    values = np.where(whole, rounded, np.clip(values, low, high)) + 0.0
    return frame.with_columns(pl.Series(VALUE, values))


def _has_whole_outcomes(rows: pl.DataFrame, run: RunRecord) -> np.ndarray:
    """For each row, whether its target's outcomes are all counts, and not only 0 and 1."""
    known = ~np.isnan(run.outcomes)
    has_targets = "target" in rows.columns and "target" in run.series.labels.columns
    targets = run.series.labels["target"].to_numpy()[run.series.codes] if has_targets else None
    is_count = np.zeros(rows.height, bool)
    for target in rows["target"].unique() if has_targets else [None]:
        outcomes = run.outcomes[known & (targets == target)]
        if (outcomes > 1).any() and (outcomes == np.abs(np.rint(outcomes))).all():
            is_count |= (rows["target"] == target).to_numpy() if has_targets else True
    return is_count


def _path(folder: Path, stem: str, entry: Round) -> Path:
    """The file to write. A round has one file, so an earlier one keeps its format."""
    paths = [folder / f"{stem}.{ending}" for ending in FORMATS if ending in entry.file_formats]
    if not paths:
        raise InputError(
            f"The hub takes {listing(entry.file_formats)}, and --submission writes {listing(FORMATS)}."
        )
    return next((path for path in paths if path.is_file()), paths[0])


def _other_outputs(
    path: Path, ours: pl.DataFrame, types: ColumnTypes, config: HubConfig | None, entry: Round
) -> Sequence[pl.DataFrame]:
    """The rows of an earlier file that are of other targets or output types than this run's."""
    if not path.is_file() or not path.stat().st_size:
        return []
    table = read_file(path)
    if set(table.columns) != set(ours.columns):
        raise table.refusal(
            f"its columns are not {listing(ours.columns)}, so its rows cannot be kept in the "
            "submission. Correct the file, or remove it."
        )
    earlier = _typed(table, types, config).select(ours.columns)
    named = {key for task in entry.tasks for target in task.targets for key in target.keys}
    keys = [c for c in ours.columns if c in (*named, "target", KIND)]
    others = earlier.join(ours, keys, "anti", nulls_equal=True, maintain_order="left")
    return [others] if others.height else []


def _write(frame: pl.DataFrame, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{path.parent}: {error.strerror}. Choose another folder for --submission."
        ) from error
    with replacing(path) as file:
        if path.suffix == ".parquet":
            frame.write_parquet(file, compression="snappy")
        elif path.suffix == ".arrow":
            frame.write_ipc(file, compat_level=pl.CompatLevel.oldest())
        else:
            values = frame[VALUE].cast(pl.String).str.strip_suffix(".0")
            frame.with_columns(values).write_csv(file, null_value="NA")
