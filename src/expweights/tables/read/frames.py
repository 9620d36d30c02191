"""Convert the user's frame or paths to a `Table`, and results back to the user's frame type."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ...core.errors import InputError
from ..join.member import WINDOWS
from ..join.table import joined
from ..layout import TableEdit
from ..options import Options
from ..table import UNNAMED, Table, TableSource, listing
from ..where import rows_where
from .across import periods_down
from .files import read_files, stack, with_plain_text
from .grid import NoSheetError

if TYPE_CHECKING:
    import narwhals as nw

# A pandas, Polars or Arrow table.
Frame = Any
MAIN_TABLE = "the table"


@dataclass(frozen=True)
class InputFrame:
    """A table, and the user's own frame if it was not one of Polars or a file."""

    table: Table
    native: nw.DataFrame[Any] | None = None

    @classmethod
    def of(cls, data: object, options: Options, name: str = MAIN_TABLE) -> InputFrame:
        """Read a table, and keep the rows that `where` asks for: results hold no others."""
        strict = name == MAIN_TABLE and not options.saved_names
        try:
            given = _load(data, name, options)
        except NoSheetError:
            # The sheet is the main table's. A table that goes with it need not have one so named.
            if strict:
                raise
            given = _load(data, name, replace(options, sheet=None))
        table = given.table
        if not len(table):
            raise table.refusal("it has no rows.")
        for column in table.columns:
            # Polars would take such a name for a pattern.
            if column == "*" or (column.startswith("^") and column.endswith("$")):
                problem = "a name cannot be *, or start with ^ and end with $. Rename it."
                raise table.refusal(problem, column=column)
        sources = tuple(replace(s, decimal=options.decimal or s.decimal) for s in table.sources)
        table, native = replace(table, sources=sources, day_first=options.day_first), given.native
        if (turned := periods_down(table, options)) is not table:
            table, native = turned, given.holding(turned).native
        if options.where:
            rows = rows_where(table, options.where, strict=strict)
            table, native = table.reduced(rows), None if native is None else native[rows]
        return cls(table, native)

    def holding(self, table: Table) -> InputFrame:
        """Another table, as if the user had given it in the library of this one."""
        if self.native is None:
            return InputFrame(table)
        import narwhals as nw

        return InputFrame(table, nw.from_native(self.like(table.frame), eager_only=True))

    def edited(
        self, edit: TableEdit, frame: pl.DataFrame, only: Sequence[str] | None = None
    ) -> Frame:
        """Apply an edit to the user's pandas or Arrow table, or to `frame` if there is none.

        If `only` is given, just those of the user's columns are kept, and `frame` has no others.
        """
        if self.native is None:
            if not frame.width:
                return pl.DataFrame(edit.columns)
            rows = frame if edit.rows is None else frame[edit.rows]
            return with_plain_text(rows, self.table).with_columns(edit.columns)
        import narwhals as nw

        native = self.native
        if edit.rows is not None:
            native = native[edit.rows]
            if not self.table.index:
                native = nw.maybe_reset_index(native)
        added = nw.from_native(self.like(pl.DataFrame(edit.columns)), eager_only=True)
        # Arrow has several types for text, and this cast picks the usual one.
        if native.implementation.is_pyarrow():
            added = added.with_columns(nw.selectors.string().cast(nw.String))
        if (index := nw.maybe_get_index(native)) is not None:
            added.to_native().index = index
        if only is not None:
            kept = [column for column in native.columns if str(column) in only]
            if not kept:
                return added.to_native()
            native = native[:, [native.columns.index(column) for column in kept]]
        return native.with_columns(*added.iter_columns()).to_native()

    def like(self, frame: pl.DataFrame) -> Frame:
        """Convert a Polars frame to the library of the user's table."""
        if self.native is None:
            return frame
        if self.native.implementation.is_pyarrow():
            return frame.to_arrow()
        import pandas as pd

        def converted(cells: pl.Series) -> Any:
            if zone := getattr(cells.dtype, "time_zone", None):
                return pd.DatetimeIndex(cells.to_numpy(), tz="UTC").tz_convert(zone)
            return cells.to_numpy()

        return pd.DataFrame({cells.name: converted(cells) for cells in frame})


def _load_named(frames: Mapping[Any, object], name: str, options: Options) -> InputFrame:
    """Join a frame from each tool. The result is in their library if they share one."""
    if not frames:
        raise InputError(f"{name} is an empty mapping. Give it a frame for each model's name.")
    tables, given = {}, list[InputFrame]()
    for key, data in frames.items():
        is_list = isinstance(data, list | tuple) and not all(map(_is_path, data))
        parts: Any = data if is_list else [data]
        if any(
            isinstance(part, Mapping | np.ndarray) or np.isscalar(part)
            for part in parts
            if not _is_path(part)
        ):
            raise InputError(
                f"{name} maps {key!r} to values, where a frame or a path belongs. Make a table of "
                "columns with pandas.DataFrame or polars.DataFrame first."
            )
        own = f"the frame {key!r}"
        windows = [
            InputFrame.of(part, options, f"window {at} of {own}" if is_list else own)
            for at, part in enumerate(parts)
        ]
        numbered = (
            replace(w.table, frame=w.table.frame.with_columns(pl.lit(at).alias(WINDOWS[0])))
            for at, w in enumerate(windows)
        )
        table = stack(list(numbered)) if is_list else windows[0].table
        tables[str(key)] = replace(table, day_first=options.day_first)
        given += windows
    libraries = {None if each.native is None else each.native.implementation for each in given}
    table = joined(tables, options, name)
    return given[0].holding(table) if len(libraries) == 1 else InputFrame(table)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _load(data: Any, name: str, options: Options) -> InputFrame:
    if isinstance(data, Mapping):
        return _load_named(data, name, options)
    paths: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if all(map(_is_path, paths)):
        return InputFrame(read_files(paths, options))
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return InputFrame(Table(data, (TableSource(name, data.height),)))
    import narwhals as nw

    pandas = sys.modules.get("pandas")
    if hasattr(data, "time_index") and hasattr(data, "to_dataframe"):  # A TimeSeries of Darts.
        data = data.to_dataframe()
    if pandas is not None and isinstance(data, pandas.Series):
        data = data.to_frame("y" if data.name is None else data.name)
    if pandas is not None and isinstance(data, pandas.DataFrame):
        frame, index = _from_pandas(data, name)
    elif nw.dependencies.is_pyarrow_table(data):
        _refuse_repeated_names(data.column_names, name)
        frame, index = pl.DataFrame(data), ()
    else:
        raise InputError(
            f"{name} must be a pandas, Polars or Arrow table, a path, a list of paths, or a "
            f"mapping from names to those, not {type(data).__name__}. For arrays, use replay."
        )
    table = Table(frame, (TableSource(name, frame.height),), index=index)
    return InputFrame(table, nw.from_native(data, eager_only=True))


def _refuse_repeated_names(names: Sequence[str], table: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table}: several columns are named {listing(repeated)}. Rename them.")


def _from_pandas(data: Frame, name: str) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The columns, and those levels of the index that are more than a count of the rows."""
    names = [str(column) for column in data.columns]
    _refuse_repeated_names(names, name)
    index = {}
    for at, level_name in enumerate(data.index.names):
        level = data.index.get_level_values(at)
        if level_name is not None and str(level_name) not in names:
            index[str(level_name)] = level
        elif level_name is None and (level.dtype.kind not in "iuf" or data.index.nlevels > 1):
            index[f"{UNNAMED}index {at}"] = level
    columns = {**index, **{str(name): cells for name, cells in data.items()}}
    return pl.DataFrame({name: _to_polars(cells) for name, cells in columns.items()}), tuple(index)


def _to_polars(cells: Any) -> pl.Series:
    """Convert a pandas column through NumPy, so that pyarrow is not needed."""
    import pandas as pd

    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = pd.PeriodIndex(cells).to_timestamp()
    if cells.dtype.kind == "M":
        times = pd.DatetimeIndex(cells).as_unit("us")
        if times.tz is None:
            return pl.Series(times.to_numpy())
        name = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None)
        if zone := "UTC" if times.tz is UTC else name:
            universal = pl.Series(times.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
            return universal.dt.convert_time_zone(zone)
        # Polars knows only named zones, but text keeps any offset.
        cells = times
    elif isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    elif cells.dtype.kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        codes, distinct = pd.factorize(cells.astype(str))
    if cells.dtype.kind in "biu":
        values = pl.Series(distinct.to_numpy())
    elif pd.api.types.infer_dtype(distinct) == "date" and not any(
        hasattr(d, "hour") for d in distinct
    ):
        values = pl.Series(distinct.tolist(), dtype=pl.Date)
    else:
        text = pl.Series([str(value) for value in distinct.tolist()], dtype=pl.String)
        # An enumeration takes a quarter of the memory of text.
        values = text.cast(pl.Enum(text.unique()))
    # A missing value has the code -1, which picks the null at the end.
    return values.extend_constant(None, 1).gather(codes)
