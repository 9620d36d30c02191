"""Keep the rows of a table that `where` asks for."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import numpy as np

from ..core.arrays import Ints
from .codes import Factor
from .roles import column_named
from .table import Mask, Table, listing, matching, normalised


def rows_where(table: Table, where: Sequence[tuple[str, str]], *, strict: bool = True) -> Ints:
    """The rows that `meets` finds. A table that has none is refused."""
    if not (kept := meets(table, where, strict=strict)).any():
        asked = listing(f"{column}={value}" for column, value in where)
        raise table.refusal(f"no row meets all of --where {asked}.")
    return np.flatnonzero(kept)


def meets(
    table: Table,
    where: Sequence[tuple[str, str]],
    *,
    strict: bool,
    option: str = "--where",
    every_spelling: bool = False,
) -> Mask:
    """Whether each row has, in each column of `where`, one of the values given for it.

    If `strict`, a column or value that matches nothing is refused. A table that goes with the main
    one, such as the truth, need not have them all. A value that is present matches only itself,
    unless `every_spelling` asks for its other spellings too, as "06" is one of 6.
    """
    wanted: dict[str, list[str]] = {}
    for name, value in where:
        if strict or matching(name, table.columns):
            wanted.setdefault(column_named(table, name, option), []).append(value)
    kept = np.ones(len(table), bool)
    for column, values in wanted.items():
        factor = Factor.read(table, [column])
        labels, found = factor.names(), set()
        for value in values:
            same = [value] if value in labels and not every_spelling else _spellings(value, labels)
            if strict and not same:
                problem = f"{option} asks for {value!r}, but its values are {listing(labels)}."
                raise table.refusal(problem, column=column)
            found.update(same)
        kept &= np.array([label in found for label in labels])[factor.codes]
    return kept


def _spellings(value: str, labels: Collection[str]) -> list[str]:
    meaning = _meaning(value)
    return [text for text in labels if _meaning(text) == meaning]


def _meaning(text: str) -> object:
    if re.fullmatch(r"[+-]?\d+(\.\d*)?", text.strip()):
        return Decimal(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return normalised(text)
