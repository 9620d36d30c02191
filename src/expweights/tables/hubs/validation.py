"""Check a round's model output against `tasks.json`, as the hub will when it is submitted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

import polars as pl

from ..table import listing
from .config import KIND, KIND_ID, TARGET_DATE, VALUE, ModelTask, Round, Values

# The label of an empty cell, as the hub's tools write it.
EMPTY = "NA"
NO_VALUES = Values((), ())


def labelled(frame: pl.DataFrame) -> pl.DataFrame:
    """Model output without its values, as text that is equal where the hub takes cells to be."""
    return pl.DataFrame(
        pl.Series(cells.name, _labels(cells, cells.name), pl.String) for cells in frame.drop(VALUE)
    )


def _labels(values: Iterable[object], column: str) -> list[str]:
    def label(value: object) -> str:
        if isinstance(value, float) or (column == KIND_ID and isinstance(value, str)):
            with suppress(ValueError):
                return f"{float(value):.12g}"
        return EMPTY if value is None else str(value)

    return [label(value) for value in values]


def _is_allowed(column: str, values: Values) -> pl.Expr:
    return pl.col(column).is_in(_labels(values.allowed, column) or [EMPTY])


def is_of_task(task: ModelTask, entry: Round) -> pl.Expr:
    """Which rows of a labelled frame have task ids and an output type that a model task allows."""
    return pl.all_horizontal(
        pl.col(KIND).is_in(list(task.output_types)),
        *(_is_allowed(name, task.task_ids.get(name, NO_VALUES)) for name in entry.task_ids),
    )


def problems(frame: pl.DataFrame, entry: Round) -> Iterator[str]:
    """What the hub would refuse in a round's rows, apart from their values."""
    rows = labelled(frame)
    is_repeated = rows.is_duplicated()
    if is_repeated.any():
        yield f"several rows have {_described(rows.filter(is_repeated))}"
    if not any(task.output_types for task in entry.tasks):
        return
    accepted = pl.any_horizontal(
        is_of_task(task, entry)
        & (pl.col(KIND) == kind)
        & (pl.lit(True) if kind == "sample" else _is_allowed(KIND_ID, output.ids))
        for task in entry.tasks
        for kind, output in task.output_types.items()
    )
    if (refused := rows.filter(~accepted)).height:
        yield _unknown_value(refused, entry) or f"no model task has {_described(refused)}"
    for task in entry.tasks:
        yield from _absent(rows.filter(is_of_task(task, entry)), task, entry)


def _described(rows: pl.DataFrame) -> str:
    return ", ".join(f"{name} {cell[:60]!r}" for name, cell in rows.row(0, named=True).items())


def _unknown_value(refused: pl.DataFrame, entry: Round) -> str | None:
    for name in entry.task_ids:
        allowed = (_is_allowed(name, task.task_ids.get(name, NO_VALUES)) for task in entry.tasks)
        if (unknown := refused.filter(~pl.any_horizontal(allowed))).height:
            return f"{name!r} cannot be {listing(unknown[name].unique().sort())}"
    return None


def _absent(rows: pl.DataFrame, task: ModelTask, entry: Round) -> Iterator[str]:
    """A required value must come with each combination of the other columns' values that occurs."""
    dates = TARGET_DATE if "horizon" in task.task_ids else ()
    fixed = (*entry.derived, *dates, entry.name if entry.from_variable else None)
    task_ids = {name: v for name, v in task.task_ids.items() if v.allowed and name not in fixed}
    kinds = [kind for kind, output in task.output_types.items() if output.is_required]
    if not rows.height:
        if kinds and all(values.required for values in task_ids.values()):
            keys = [value for target in task.targets for value in target.keys.values()]
            yield f"it requires {listing(kinds)}" + (f" for {listing(keys)}" if keys else "")
        return
    needs = [(rows, name, v.required, [*task_ids, KIND]) for name, v in task_ids.items()]
    needs.append((rows, KIND, tuple(kinds), [*task_ids]))
    needs += [
        (rows.filter(pl.col(KIND) == kind), KIND_ID, output.ids.required, [*task_ids, KIND])
        for kind, output in task.output_types.items()
    ]
    for given, column, required, keys in needs:
        others = [key for key in keys if key != column]
        wanted = pl.DataFrame({column: _labels(required, column)}, {column: pl.String})
        if others:
            wanted = given.select(others).unique(maintain_order=True).join(wanted, how="cross")
        missing = wanted.join(given, [*others, column], "anti", maintain_order="left")
        if missing.height:
            yield f"it requires a row with {_described(missing)}"
