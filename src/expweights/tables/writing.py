"""Output tables: the types of their columns, and atomic writing to a file."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from ..core.errors import InputError
from ..core.files import replacing
from .read.grid import FORMULA
from .read.numbers import holds_numbers, is_text, number_cells
from .roles import Roles
from .table import Table
from .workbook import refuse_other_workbook, write_workbook

PARQUET_SUFFIXES = (".parquet", ".pq")
SEPARATOR_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}


def check_destination(path: Path) -> None:
    """Refuse what cannot be written, before the run starts."""
    if str(path) == "-":
        return
    if path.suffix.lower() not in (*PARQUET_SUFFIXES, *SEPARATOR_BY_SUFFIX, ".xlsx"):
        raise InputError(
            f"{path}: --out writes .csv, .tsv, .xlsx or .parquet. Use one of these endings."
        )
    check_place(path, "--out")
    if path.suffix.lower() == ".xlsx":
        refuse_other_workbook(path)


def check_place(path: Path, option: str) -> None:
    if path.is_dir() or not path.parent.is_dir():
        problem = "this is a folder" if path.is_dir() else "its folder does not exist"
        raise InputError(f"{path}: {problem}. Choose another place for {option}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write Parquet, a workbook or UTF-8 text, by the path's ending. "-" is stdout."""
    try:
        if str(path) == "-":
            sys.stdout.buffer.write(_without_formulas(frame).write_csv().encode())
            sys.stdout.buffer.flush()
            return
        with replacing(path) as file:
            if path.suffix.lower() in PARQUET_SUFFIXES:
                frame.write_parquet(file)
            elif path.suffix.lower() == ".xlsx":
                write_workbook(frame, file, str(path))
            else:
                _without_formulas(frame).write_csv(
                    file, separator=SEPARATOR_BY_SUFFIX[path.suffix.lower()]
                )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: it could not be written ({error}).") from error


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. Reading takes it off again."""

    def marked(cells: pl.Series) -> pl.Series:
        return cells.cast(pl.String).str.replace(f"^({FORMULA})", "'${1}")

    names = marked(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [(marked(c) if is_text(c) else c).alias(name) for c, name in zip(frame, names, strict=True)]
    )


def with_numbers(table: Table, parsed: Mapping[str, pl.Series], roles: Roles) -> pl.DataFrame:
    """Convert text columns to numbers, if they were parsed as numbers or convert without loss.

    Only tables read from text files change. The names of series stay text.
    """
    if not any(source.untyped for source in table.sources):
        return table.frame

    def retyped(cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String or cells.name in roles.series:
            return cells
        if (whole := _lossless(cells, pl.Int64)) is not None:
            return whole
        if cells.name in parsed:
            return parsed[cells.name].fill_nan(None).alias(cells.name)
        if cells.name == roles.outcome and holds_numbers(cells):
            return number_cells(table, cells.name).fill_nan(None)
        return cells if (real := _lossless(cells, pl.Float64)) is None else real

    return pl.DataFrame([retyped(cells) for cells in table.frame])


def _lossless(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The cells as numbers, if each spells its number exactly or is R's "NA"."""
    values = cells.cast(dtype, strict=False)
    unread = values.null_count() - cells.null_count()
    if (unread and unread != (cells == "NA").sum()) or (values.cast(pl.String) != cells).any():
        return None
    return values if values.null_count() < len(values) else None
