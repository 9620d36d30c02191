"""What the rows of model output hold: their output types, and their levels or classes."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ..codes import Factor, dense_ranks, first_rows
from ..layout import Outputs
from ..read.numbers import filled, numbers
from ..table import Mask, Table, listing
from .columns import class_names
from .scan import LEARNED_TYPES, OTHER_TYPES

OUTPUT_TYPES = (*LEARNED_TYPES, *OTHER_TYPES)
# Levels that agree to this many decimals are equal, as 0.15 and 0.15000000000000002 are.
LEVEL_DIGITS = 6


def among(factor: Factor, wanted: Collection[str]) -> Mask:
    return np.array([name in wanted for name in factor.names()])[factor.codes]


def present(factor: Factor, rows: Mask) -> tuple[str, ...]:
    return tuple(map(factor.name, np.flatnonzero(np.bincount(factor.codes[rows])).tolist()))


def indices(given: Collection[object], known: Collection[object]) -> Ints:
    """The index of each given label among the known ones, or -1."""
    index = {label: at for at, label in enumerate(known)}
    return np.array([index.get(label, -1) for label in given], np.int64)


def is_filled(table: Table, column: str) -> Mask:
    """Which rows have a value. A target without a date, such as a peak, has no time to be known."""
    if table[column].dtype == pl.Date:
        return np.asarray(table[column].is_not_null().to_numpy())
    cells = Factor.read(table, [column])
    return np.asarray(filled(cells.labels.to_series()).is_not_null().to_numpy()[cells.codes])


def read_output_types(table: Table, column: str) -> Factor:
    given = Factor.read(table, [column])
    kinds = Factor.of([given.labels.to_series().str.to_lowercase()], given.size).take(given.codes)
    table.check(
        ~among(kinds, OUTPUT_TYPES),
        column,
        f"{{}} is none of the output types {listing(OUTPUT_TYPES)}. Correct it, or remove the row.",
    )
    return kinds


def read_ids(table: Table, rows: Mask, column: str, output_type: str) -> tuple[Ints, list[object]]:
    """A code for each row, and each code's level or class. Only the given rows' are read."""
    ids = Factor.read(table, [column])
    first = np.full(ids.size, -1)
    first[ids.codes[rows][::-1]] = np.flatnonzero(rows)[::-1]
    first = np.sort(first[first >= 0])
    examples = table.take(first)
    found: list[object]
    if output_type == "quantile":
        levels = numbers(examples, column).round(LEVEL_DIGITS)
        problem = "{} is not a quantile level. Levels lie between 0 and 1, like 0.9."
        examples.check(~((levels >= 0) & (levels <= 1)), column, problem)
        found = list(levels.tolist())
    else:
        examples.check(examples[column].is_null(), column, "{} is not a class. Name the class.")
        found = list(class_names(examples[column]))
    by_code = dict(zip(ids.codes[first], found, strict=True))
    return ids.codes, [by_code.get(code, np.nan) for code in range(ids.size)]


def find_outputs(
    table: Table, rows: Mask, column: str, output_type: str, forecasters: tuple[str, ...]
) -> Outputs:
    if output_type == "mean":
        return Outputs(forecasters)
    if output_type == "median":
        return Outputs(forecasters, ("@0.5",), (0.5,))
    codes, ids = read_ids(table, rows, column, output_type)
    if output_type == "quantile":
        levels = tuple(sorted({q for q in ids if isinstance(q, float) and 0 < q < 1}))
        if not levels:
            raise table.refusal("it has no quantile at a level between 0 and 1.", column=column)
        return Outputs(forecasters, tuple(f"@{q:g}" for q in levels), levels)
    classes = tuple(sorted({name for name in ids if isinstance(name, str)}))
    if len(classes) < 2:
        raise table.refusal("a pmf needs two or more classes.", column=column)
    for target in table.named("target"):
        targets = Factor.read(table, [target]).take(np.flatnonzero(rows))
        pairs = dense_ranks(targets.codes * len(classes) + indices(ids, classes)[codes[rows]])
        sizes = np.bincount(targets.codes[first_rows(pairs)])
        if (sizes[sizes > 0] < len(classes)).any():
            raise table.refusal(
                f"the targets {listing(map(targets.name, np.flatnonzero(sizes).tolist()))} have "
                f"different classes. Choose one with --where {target}=NAME."
            )
    return Outputs(forecasters, tuple(f":{name}" for name in classes), classes=classes)


def with_zeros(
    cells: Mapping[tuple[str, str], pl.Series], outputs: Outputs
) -> dict[tuple[str, str], pl.Series]:
    """Give probability 0 to the classes that a model omits from a task that it answers."""
    complete: dict[tuple[str, str], pl.Series] = {}
    for model in {model for model, _ in cells}:
        asleep = np.full(len(cells[model, outputs.suffixes[0]]), np.nan)
        pairs = [(model, suffix) for suffix in outputs.suffixes]
        given = np.array([cells[pair].to_numpy() if pair in cells else asleep for pair in pairs])
        given[np.isnan(given) & ~np.isnan(given).all(axis=0)] = 0
        complete |= dict(zip(pairs, map(pl.Series, given), strict=True))
    return complete
