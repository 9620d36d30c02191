"""Reading files, folders and standard input into one table."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from ...core.errors import InputError
from ..hubs.config import KIND_ID, is_hub, model_output_folder
from ..hubs.paths import FileName, partitions
from ..hubs.scan import Scan, hub_sources, is_model_output, unwanted_files
from ..options import Options
from ..table import Table, TableSource, listing, normalised
from .grid import NoSheetError, read_text, read_workbook

FilePath = str | os.PathLike[str]

TABLE_SUFFIXES = {".parquet", ".pq", ".pqt", ".arrow", ".feather", ".xlsx"}
TEXT_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson"}
PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
GZIP = b"\x1f\x8b"
OTHER_ARCHIVES = {
    rb"BZh\d1AY": "bzip2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7z",
    rb"(?s).{257}ustar[ \0]": "tar",
}
JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
# Tables shrink about tenfold. A file that unpacks to more than this could only fill the memory.
MOST_UNPACKED_PER_BYTE, FREE_UNPACKED_BYTES = 200, 100_000_000
# A hub's files are filtered together once they hold this many rows.
BATCH_ROWS = 300_000

_on_read: ContextVar[Callable[[int, int], None] | None] = ContextVar("on_read", default=None)


@contextmanager
def on_read(callback: Callable[[int, int], None] | None) -> Iterator[None]:
    """Within this context, call `callback` after each file, with the files read and their total."""
    token = _on_read.set(callback)
    try:
        yield
    finally:
        _on_read.reset(token)


def read_files(paths: Sequence[FilePath], options: Options | None = None) -> Table:
    """Stack files and the files in folders, matching their columns by name. "-" is stdin.

    Of a hub's model output, only what the options can use is kept.
    """
    if not paths:
        raise InputError("No file was given.")
    options = options or Options()
    places = [Path(path).expanduser() for path in paths]
    listed = [(file, place) for place in places for file in _files_at(place)]
    files = [(file, place) for file, place in listed if file is place or _is_table(file)]
    unwanted = unwanted_files([file for file, _ in files], options)
    tables = _read_each([pair for pair in files if pair[0] not in unwanted], options.sheet)
    first, table = next(tables)
    if not (is_model_output(table) or any(map(is_hub, places))):
        skipped = _read_each([pair for pair in files if pair[0] in unwanted], options.sheet)
        return stack([table, *(other for _, other in chain(tables, skipped))])

    scan, spelling = Scan(first, options, unwanted), dict[str, str]()
    batch: list[Table] = []
    for file, own in chain([(first, table)], tables):
        if sum(map(len, batch)) >= BATCH_ROWS:
            scan.add(stack(batch))
            batch = []
        batch.append(_spelled_alike(scan.completed(own, file), spelling))
    scan.add(stack(batch))
    table = scan.table()
    others = sorted(file for file, _ in set(listed) - set(files))
    if unread := [file.name for file in others if FileName.of(file).round_id]:
        note = f"Not read, as they are not CSV, Parquet or Arrow files: {listing(unread)}."
        return replace(table, notes=(*table.notes, note))
    return table


def _read_each(
    files: Sequence[tuple[Path, Path]], sheet: str | int | None
) -> Iterator[tuple[Path, Table]]:
    """Read files one at a time. Each comes with the path that the user gave for it."""
    callback = _on_read.get()
    for done, (file, place) in enumerate(files, start=1):
        table = read_file(file, sheet)
        if str(file) != "-":
            table = _with_partitions(table, partitions(file, place), is_alone=len(files) == 1)
        if callback is not None:
            callback(done, len(files))
        yield file, table


def with_plain_text(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Rows of a table, with the enumerations that the scan of a hub's files made as text again."""
    return rows.cast({pl.Enum: pl.String}) if hub_sources(table) else rows


def _spelled_alike(table: Table, spelling: dict[str, str]) -> Table:
    """Spell a table's columns as earlier tables did, and add its new columns to `spelling`."""
    names = {column: spelling.setdefault(normalised(column), column) for column in table.columns}
    if len(set(names.values())) < len(names) or list(names.values()) == table.columns:
        return table
    index = tuple(names[column] for column in table.index)
    return replace(table, frame=table.frame.rename(names), index=index)


def stack(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    spelling: dict[str, str] = {}
    tables = [_spelled_alike(table, spelling) for table in tables]
    frames = [table.frame for table in tables]
    types = defaultdict(set)
    for frame in frames:
        for column, dtype in frame.schema.items():
            types[column].add(dtype)
    # Text holds any cell without loss, and is interpreted later like any other file's.
    mixed = {
        column: pl.String
        for column, found in types.items()
        if len(found - {pl.Null()}) > 1 and not all(dtype.is_numeric() for dtype in found)
    }
    try:
        frames = [
            frame.cast({c: mixed[c] for c in frame.columns if c in mixed}) for frame in frames
        ]
        frame = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    except pl.exceptions.PolarsError as error:
        raise tables[0].refusal("its columns hold other types than the other files'.") from error
    return Table(
        frame,
        tuple(source for table in tables for source in table.sources),
        index=tuple(dict.fromkeys(column for table in tables for column in table.index)),
        notes=tuple(note for table in tables for note in table.notes),
    )


def tables_in(folder: Path) -> list[Path]:
    """The files that are read when a folder is given."""
    return list(filter(_is_table, _files_at(folder)))


def _is_table(file: Path) -> bool:
    unpacked = Path(file.name.lower().removesuffix(".gz"))
    return file.suffix.lower() in TABLE_SUFFIXES or unpacked.suffix in TEXT_SUFFIXES


def _files_at(place: Path) -> list[Path]:
    """A file, or the files in a folder. In a hub, only the model output counts."""
    if not place.is_dir():
        return [place]
    if (models := model_output_folder(place)).is_dir():
        place = models
    files = sorted(
        file
        for file in place.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(place).parts)
    )
    if not any(map(_is_table, files)):
        raise InputError(f"{place}: this folder holds no CSV, TSV, Parquet, Arrow or xlsx file.")
    return files


def read_file(path: Path, sheet: str | int | None = None) -> Table:
    """Read the whole of one file, whose first bytes tell its format."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with io.BytesIO(sys.stdin.buffer.read()) if str(path) == "-" else path.open("rb") as file:
            data = file.read(len(PARQUET))
            # Polars reads a regular Parquet file itself, without a copy of it in memory.
            mapped = data == PARQUET and str(path) != "-" and path.is_file()
            data += b"" if mapped else file.read()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Check the path.") from error
    if data.startswith(GZIP):
        data = _unpacked(data, name)
    if not data.strip():
        raise InputError(f"{name}: the file is empty.")
    if archive := _archive_format(data):
        raise InputError(f"{name}: this is a {archive} archive. Unpack it, and pass what it holds.")
    if data.startswith(WORKBOOKS):
        return read_workbook(data, name, sheet)
    if sheet is not None:
        raise NoSheetError(f"{name}: --sheet is for workbooks, and this file is none.")
    if data.startswith((PARQUET, ARROW_FILE, ARROW_STREAM)):
        return _read_columns(path if mapped else data, name)
    return _read_json_lines(data, name) if JSON.match(data) else read_text(data, name)


def _unpacked(data: bytes, name: str) -> bytes:
    most = FREE_UNPACKED_BYTES + MOST_UNPACKED_PER_BYTE * len(data)
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.tell() <= most and unpacked.write(file.read(2**24)):
                pass
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: this gzip file is damaged or cut short.") from error
    if unpacked.tell() > most:
        raise InputError(
            f"{name}: this gzip file unpacks to over {MOST_UNPACKED_PER_BYTE} times its size. If it "
            "is a table, unpack it first."
        )
    return unpacked.getvalue()


def _archive_format(data: bytes) -> str | None:
    """The format of an archive that is no workbook, though those are zip files too."""
    if data.startswith(b"PK"):
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            names = zipfile.ZipFile(io.BytesIO(data)).namelist()
            return None if {"[Content_Types].xml", "mimetype"} & {*names} else "zip"
    return next((kind for start, kind in OTHER_ARCHIVES.items() if re.match(start, data)), None)


def _read_json_lines(data: bytes, name: str) -> Table:
    refusal = InputError(
        f"{name}: this is JSON, but not JSON Lines, which has one whole row on each line, like "
        '{"time": 1, "y": 2.5}. Save it so, or as CSV.'
    )
    try:
        frame = pl.read_ndjson(data.removeprefix(b"\xef\xbb\xbf"), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise refusal from error
    is_nested = [dtype.is_nested() for dtype in frame.dtypes]
    if all(is_nested) or (frame.height == 1 and any(is_nested)):
        raise refusal
    return Table(frame, (TableSource(name, frame.height, 1),))


def _read_columns(source: Path | bytes, name: str) -> Table:
    """Read Parquet or Arrow."""
    is_arrow = isinstance(source, bytes) and not source.startswith(PARQUET)
    try:
        if isinstance(source, bytes) and is_arrow:
            frame = (pl.read_ipc if source.startswith(ARROW_FILE) else pl.read_ipc_stream)(source)
        else:
            frame = pl.read_parquet(source, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        kind = "Arrow" if is_arrow else "Parquet"
        raise InputError(f"{name}: this {kind} file is damaged. Write it again.") from error
    index = tuple(column for column in frame.columns if column.startswith("__index_level_"))
    return Table(frame, (TableSource(name, frame.height, 1),), index=index)


def _with_partitions(table: Table, values: Mapping[str, str | None], *, is_alone: bool) -> Table:
    """Add the columns that Hive partitioning moved into the names of folders.

    Only a hub's files and a truth's versions get them. In other tables, a folder like `seed=1`
    would become a forecaster.
    """
    is_version = "as_of" in values and not is_alone
    if not (values and (is_version or table.named(KIND_ID, "observation", "oracle_value"))):
        return table
    absent = {
        name: pl.lit(value, pl.String) for name, value in values.items() if not table.named(name)
    }
    return replace(table, frame=table.frame.with_columns(**absent))
