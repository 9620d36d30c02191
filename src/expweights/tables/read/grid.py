"""Delimited text and workbooks: finding the table in a grid of cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice, takewhile
from statistics import median_low

import numpy as np
import polars as pl

from ...core.errors import InputError
from ..table import UNNAMED, Table, TableSource, listing, matching
from .numbers import EITHER, decimal_mark
from .totals import without_totals

SEPARATORS = ",;\t|"
# The header is looked for in this many rows, or as many as fit in this many characters.
HEAD_ROWS, HEAD_CHARACTERS = 100, 4_000_000
MOST_COLUMNS = 200_000
# Short rows are padded, so a small file with one very wide row could otherwise fill the memory.
MOST_CELLS_PER_BYTE, FREE_CELLS = 20, 10_000_000

# Text that a spreadsheet would run. CSV marks it as text by an apostrophe in front.
FORMULA = r"\s*(?:=|[-+@](?s:.*)[\p{L}_](?s:.*)[(|!])"

Rows = Sequence[Sequence[str | None]]


class NoSheetError(InputError):
    """The sheet that was asked for is not in the file."""


def read_text(data: bytes, name: str) -> Table:
    """Read CSV or its relatives, with every cell as text."""
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{name}: this is not CSV, Parquet or xlsx. Save it as CSV in UTF-8.")
    text = str(decoded).removeprefix("\ufeff")  # Saving again can add a second byte-order mark.
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        heads = {separator: _head(text, separator) for separator in SEPARATORS}
        separator = max(heads, key=lambda separator: _header_score(heads[separator]))
        # One extra column reveals a row that has more cells than the header.
        width = max(map(len, heads[separator]), default=0) + 1
        _check_size(name, text.count("\n"), width, len(data))
        grid = _cells(text, separator, width)
    except (csv.Error, pl.exceptions.PolarsError) as error:
        lines = enumerate(io.StringIO(text), start=1)
        row = next((f", row {number}" for number, line in lines if line.count('"') % 2), "")
        raise InputError(
            f'{name}{row}: a quotation mark (") is out of place or never closed. '
            "Remove it, or save the file again as CSV."
        ) from error
    if any(mark in text for mark in (" ", "\xa0", '""')) or (separator != "\t" and "\t" in text):
        grid = _stripped(grid)
    if "'" in text:
        grid = grid.select(pl.all().str.replace(f"^'({FORMULA})", "${1}"))
    # Commas within cells need another separator, or quotes.
    decimal = decimal_mark(grid) if separator != "," or '"' in text else "."
    return _table_in(grid, name, decimal or (".," if separator == ";" else ""))


def read_workbook(data: bytes, name: str, wanted: str | int | None = None) -> Table:
    """Read the wanted sheet, or else the first visible one with a table. Every cell is text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        titles = book.sheet_names
        for title in titles if wanted is None else [_title(titles, wanted, name)]:
            sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            _check_size(name, sheet.height, sheet.width, len(data) * 10)
            is_open = wanted is not None or sheet.visible == "visible"
            if is_open and sheet.height > 1 and sheet.width > 1:
                break
        else:
            which = "this workbook" if wanted is None else f"the sheet {wanted!r}"
            raise InputError(f"{name}: {which} holds no table.")
        shown = sheet.to_polars()
        exact = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name}: this workbook cannot be read. Save it again as xlsx.") from error
    # As text, a sheet's numbers come rounded. Those that lost digits are taken from the numbers.
    grid = pl.DataFrame(
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(shown, exact, strict=True)
    )
    grid, decimal = _stripped(grid), ""
    if any(cells.str.contains("[0-9],[0-9]").any() for cells in grid):
        # Text follows the author's marks, and numbers do not. Only numbers convert to truth values.
        truths = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        grid, decimal = _with_one_mark(grid, [cells.is_not_null() for cells in truths])
    note = f"Of the sheets in {name}, {title!r} was read. --sheet chooses another."
    return _table_in(grid, name, decimal, (note,) if len(titles) > 1 and wanted is None else ())


def _title(titles: list[str], wanted: str | int, name: str) -> str:
    """The sheet of this name, or else of this number, counted from 1."""
    if isinstance(wanted, str) and (found := matching(wanted, titles)):
        return found[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    raise NoSheetError(f"{name}: --sheet names {wanted!r}, but the sheets are {listing(titles)}.")


def _with_one_mark(grid: pl.DataFrame, is_number: list[pl.Series]) -> tuple[pl.DataFrame, str]:
    """A sheet, and the decimal mark of its text cells. The number 1.209 becomes 1.2090."""
    pairs = list(zip(grid, is_number, strict=True))
    mark = decimal_mark(pl.DataFrame(cells.set(mask, None) for cells, mask in pairs))
    plain = (
        cells.str.replace(f"({EITHER})", "${1}0").zip_with(mask, cells) for cells, mask in pairs
    )
    return pl.DataFrame(plain), mark


def _cells(text: str, separator: str, width: int) -> pl.DataFrame:
    """Split text into `width` columns. Short rows are filled with nulls and long rows are cut."""
    empty_row = separator * (width - 1)

    def read(rows: str) -> pl.DataFrame:
        return pl.read_csv(
            f"{empty_row}\n{rows}".encode(),  # Polars 2 needs a first row of full width.
            has_header=False,
            separator=separator,
            schema={str(column): pl.String for column in range(width)},
            truncate_ragged_lines=True,
        ).slice(1)

    try:
        return read(text)
    except pl.exceptions.ComputeError:
        # Polars 1.31 refuses some short rows that hold quotes, so lengthen every row. A line
        # ends a row if the quotes up to its end are paired.
        lines = text.split("\n")
        quotes = accumulate(line.count('"') for line in lines)
        padded = (
            line + empty_row if line and count % 2 == 0 else line
            for line, count in zip(lines, quotes, strict=True)
        )
        return read("\n".join(padded))


def _check_size(name: str, rows: int, width: int, size: int) -> None:
    if width > MOST_COLUMNS or rows * width > FREE_CELLS + MOST_CELLS_PER_BYTE * size:
        raise InputError(
            f"{name}: {rows:,} rows of up to {width:,} cells are too wide or too ragged to be a "
            f"table. The limit is {MOST_COLUMNS:,} columns, which most rows must have."
        )


def _head(text: str, separator: str) -> Rows:
    lines = io.StringIO(text[:HEAD_CHARACTERS])
    try:
        return list(islice(csv.reader(lines, delimiter=separator), HEAD_ROWS))
    except csv.Error:
        # With the wrong separator, a long line is one enormous cell.
        return []


def _stripped(grid: pl.DataFrame) -> pl.DataFrame:
    return grid.select(pl.all().str.strip_chars().replace("", None))


def _header_row(head: Rows) -> int | None:
    """The fullest row above the values. Titles are less full than a typical row."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in head]
    if max(filled, default=0) < 2:
        return None
    typical = median_low([count for count in filled if count > 1][-HEAD_ROWS // 2 :])
    # A saved index has no name, so an empty first cell counts.
    fullness = [count + (count > 0 and not row[0]) for row, count in zip(head, filled, strict=True)]
    full = [row for row, count in enumerate(filled) if count > 1 and fullness[row] >= typical]
    without_values = takewhile(lambda row: not any(map(_is_value, head[row])), full)
    return max(without_values, key=fullness.__getitem__, default=full[0])


def _is_value(cell: str | None) -> bool:
    return bool(cell and re.match(r"\s*-?\d", cell))


def _header_score(head: Rows) -> int:
    """Count the header cells that look like names or dates. The right separator gives the most."""
    row = _header_row(head)
    cells = [] if row is None else head[row]
    name = r"[^,;\t|]*[^\W\d][^,;\t|]*|\d+[-/]\d+([-/]\d+)?|(19|20)\d\d"
    return sum(bool(re.fullmatch(name, cell[:80])) for cell in cells if cell)


def _table_in(grid: pl.DataFrame, name: str, decimal: str, notes: tuple[str, ...] = ()) -> Table:
    head = grid.head(HEAD_ROWS).rows()
    top = _header_row(head)
    if top is None:
        raise InputError(
            f"{name}: no table was found. It needs a row of column names and then rows of values, "
            "separated by commas, semicolons or tabs."
        )
    names = [(cell or "").strip('"') or f"{UNNAMED}{at}" for at, cell in enumerate(head[top])]
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{name}, row {top + 1}: the header repeats {listing(repeated)}. "
            "Give each column a name of its own."
        )
    body = grid.slice(top + 1)
    body.columns = names
    numbering = np.arange(top + 2, grid.height + 1)
    if all(column.has_nulls() for column in body):
        filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        body, numbering = body.filter(filled), numbering[filled.to_numpy()]
    unnamed = [column for column in names if column.startswith(UNNAMED)]
    body = body.drop(column for column in unnamed if body[column].null_count() == body.height)
    has_title = any(map(any, head[:top]))
    source = TableSource(name, body.height, numbering, decimal, untyped=True, is_reduced=has_title)
    table = Table(body, (source,), notes=notes)
    last_named = max(at for at, cell in enumerate(head[top]) if cell)
    for column in names[last_named + 1 :]:
        if column in table:
            row = table[column].is_not_null().arg_true()[0]
            raise table.refusal(
                f"this row has more cells than the header, in row {top + 1}, has names. Name the "
                "last column, or put quotes around any cell that holds the separator.",
                row,
            )
    return without_totals(table)
