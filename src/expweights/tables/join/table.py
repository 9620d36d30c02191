"""Join the frames by series, time and issue. A model sleeps on the rows that its frame lacks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ..codes import Factor, dense_ranks, first_pair, first_rows, joint_key
from ..hubs.columns import unpadded
from ..options import Options
from ..read.numbers import labels
from ..read.times import DAY, MINUTE, Times
from ..roles import TIME
from ..table import Table, TableSource, counted, listing, normalised, selected
from ..unclear import has_nixtla_keys
from .issues import find_issues
from .member import Member

# Names that the joined table would read as something other than a forecaster.
RESERVED = (*TIME, "unique_id", "cutoff", "horizon", "model", "model_id")
# Some tools keep outcomes in single precision.
OUTCOME_TOLERANCE = 1e-6


def joined(tables: Mapping[str, Table], options: Options, name: str) -> Table:
    """One wide table, with Nixtla's names for the keys unless the options give others."""
    keys = (*RESERVED, *options.id, *filter(None, (options.time, options.issued)))
    for key in tables:
        if not key.strip() or normalised(key) in map(normalised, keys):
            raise InputError(f"{name}: a frame cannot be named {key!r}. Name it after its model.")
    members = [Member.read(key, table, options) for key, table in tables.items()]
    stated = [member for member in members if not member.forecasts]
    members = [member for member in members if member.forecasts]
    if not members:
        raise InputError(f"{name}: there are no forecasts among {listing(tables)}.")
    inputs = [*members, *stated]
    owner = np.repeat(np.arange(len(inputs)), [len(member.table) for member in inputs])
    series_cells, series = _series(inputs, options)
    time = _times(inputs)
    target = dense_ranks(joint_key(series, dense_ranks(time.ticks)))
    outcomes = _outcomes(inputs, owner, target)

    # A frame of outcomes adds no rows.
    rows = slice(sum(len(member.table) for member in members))
    owner, series, time, target = owner[rows], series[rows], time.take(rows), target[rows]
    issues = find_issues(members, owner, series, time, options)
    horizons = _horizons(members)
    parts = [series] if issues is None else [series, dense_ranks(issues)]
    parts += [target] if horizons is None else [target, Factor.of([horizons], len(owner)).codes]
    row = dense_ranks(joint_key(*parts))
    first = first_rows(row)
    places = [row[owner == at] for at in range(len(members))]
    _refuse_repeats(members, places)
    _refuse_disjoint(members, owner, {"series": series, "time": target, "issue": row})

    has_clock = any(m.table[str(m.layout.roles.time)].dtype == pl.Datetime for m in members)
    columns = [cells.gather(first) for cells in series_cells]
    columns.append(_cells(time.take(first), has_clock).alias(options.time or "ds"))
    if issues is not None:
        issued = replace(time.take(first), ticks=issues[first], written_day=None)
        columns.append(_cells(issued, has_clock).alias(options.issued or "cutoff"))
    if horizons is not None:
        columns.append(horizons.gather(first))
    if outcomes is not None or options.target is not None:
        values = np.full(len(first), np.nan) if outcomes is None else outcomes[target[first]]
        classes = members[0].layout.outputs[0].classes
        cells = pl.Series(values, nan_to_null=True)
        cells = pl.Series(classes).gather(cells.cast(pl.Int64)) if classes else cells
        columns.append(cells.alias(options.target or "y"))
    for member, place in zip(members, places, strict=True):
        for (model, suffix), cells in member.forecasts.items():
            values = np.full(len(first), np.nan)
            values[place] = cells.to_numpy()
            columns.append(pl.Series(model + suffix, values, nan_to_null=True))
    names = [cells.name for cells in columns]
    if len(set(names)) < len(names):
        repeated = {column for column in names if names.count(column) > 1}
        raise InputError(f"{name}: two frames give a column {listing(repeated)}. Rename one.")
    columns += _named_columns(members, places, len(first), options, names)
    notes = [note for member in inputs for note in member.notes]
    notes += _notes(members, len(first), has_issues=issues is not None)
    renamed = not any(has_nixtla_keys(member.layout.roles) for member in members)
    source = TableSource(f"{name} joined from {listing(tables)}", len(first), renamed=renamed)
    return Table(pl.DataFrame(columns), (source,), notes=tuple(dict.fromkeys(notes)))


def _series(members: Sequence[Member], options: Options) -> tuple[list[pl.Series], Ints]:
    """The columns that name the series of all members' rows, and a code for each row."""
    names = options.id or ("unique_id",)
    rows = sum(len(member.table) for member in members)
    if not (named := [member for member in members if member.layout.roles.series]):
        return [], np.zeros(rows, np.int64)
    for member in named:
        if len(own := member.layout.roles.series) != len(names):
            raise member.table.refusal(
                f"its series are named by {listing(own)}, and the joined table's by "
                f"{listing(names)}. Name the columns in --id, and give them to every frame."
            )
    columns, matched = [], []
    for at, name in enumerate(names):
        given = {m.name: m.table[m.layout.roles.series[at]] for m in named}
        types = {cells.dtype for cells in given.values()}
        if len(types) > 1:
            given = {key: labels(cells) for key, cells in given.items()}
        for member in members:
            if member.name not in given:
                distinct = pl.concat(given.values()).unique(maintain_order=True)
                if len(distinct) > 1:
                    raise member.table.refusal(
                        f"it names no series, so it is unclear which of {listing(distinct, 4)} it "
                        f"forecasts. Give it a column {name!r}."
                    )
                given[member.name] = distinct.new_from_index(0, len(member.table))
        cells = pl.concat([given[member.name] for member in members]).alias(name)
        columns.append(cells)
        # A frame that holds its names as numbers has lost their leading zeros.
        is_mixed = len(types) > 1 and any(dtype.is_numeric() for dtype in types)
        matched.append(unpadded(cells).alias(name) if is_mixed else cells)
    codes = Factor.of(matched, rows).codes
    spelled = [cells.gather(first_rows(codes)) for cells in columns]
    ranks = Factor.of(spelled, len(spelled[0])).codes
    return [cells.gather(codes) for cells in spelled], ranks[codes]


def _times(members: Sequence[Member]) -> Times:
    """The times of all members' rows, by the clock of the first that has a local one."""
    times = [member.keys.time for member in members]
    for member, own in zip(members, times, strict=True):
        if own.scale != times[0].scale:
            raise member.table.refusal(
                f"it holds {own.scale}, but {members[0].table.name} holds {times[0].scale}. "
                "Write both alike.",
                column=member.layout.roles.time,
            )
    zone = next((own.zone for own in times if own.zone), None)
    times = [own.in_zone(zone) for own in times]
    offsets = [own.offsets for own in times if own.offsets is not None]
    has_days = any(own.written_day is not None for own in times)
    return Times(
        np.concatenate([own.ticks for own in times]),
        times[0].scale,
        np.concatenate(offsets) if offsets else None,
        np.concatenate([own.day for own in times]) if has_days else None,
        zone,
    )


def _cells(time: Times, has_clock: bool) -> pl.Series:
    """Times as a column that `read_times` reads back."""
    values = time.values()
    if not time.are_dates:
        is_whole = (values == values.round()).all() and (values.abs() < 2**53).all()
        return values.cast(pl.Int64) if is_whole else values
    if time.written_day is None:
        if time.zone is not None:
            return values.dt.convert_time_zone(time.zone)
        if time.offsets is None:
            return values if has_clock or (time.ticks % DAY).any() else values.dt.date()
        if not time.offsets.any():
            return values

    # Only text keeps offsets that follow no named zone, and the hour 24:00.
    def clock(ticks: Ints) -> pl.Series:
        hours, minutes = (
            pl.Series(part).cast(pl.String).str.zfill(2) for part in divmod(ticks // MINUTE, 60)
        )
        return hours + ":" + minutes

    text = pl.Series(time.day // DAY).cast(pl.Date).cast(pl.String) + " "
    text += clock(time.wall - time.day)
    if (time.wall % MINUTE).any():
        text += pl.Series(time.wall).cast(pl.Datetime("us")).dt.strftime(":%S%.f")
    if time.offsets is None:
        return text
    return text + pl.Series(np.where(time.offsets < 0, "-", "+")) + clock(abs(time.offsets))


def _horizons(members: Sequence[Member]) -> pl.Series | None:
    """The column `horizon`, if all frames have it. Otherwise the issues must stand in for it."""
    having = [member for member in members if member.keys.horizon]
    if len(having) == len(members):
        text = pl.concat([labels(m.table[str(m.layout.roles.horizon)]) for m in members])
        whole = text.cast(pl.Int64, strict=False)
        return (text if whole.has_nulls() else whole).alias("horizon")
    for member in having:
        if not member.keys.issued:
            raise member.table.refusal(
                "it has horizons but no issues, and other frames have no horizons. Give every "
                "frame a 'cutoff'.",
                column=member.layout.roles.horizon,
            )
    return None


def _outcomes(members: Sequence[Member], owner: Ints, target: Ints) -> Floats | None:
    """The outcome of each series and time, if any frame has outcomes. All must agree."""
    if all(member.outcomes is None for member in members):
        return None
    given = np.concatenate(
        [np.full(len(m.table), np.nan) if m.outcomes is None else m.outcomes for m in members]
    )
    rows = np.flatnonzero(~np.isnan(given))[::-1]
    source = np.full(target.max() + 1, -1)
    source[target[rows]] = rows
    outcomes = np.append(given, np.nan)[source]
    if (clash := abs(given - outcomes[target]) > OUTCOME_TOLERANCE * abs(given)).any():
        row = int(clash.argmax())
        (table, at), (other, other_at) = (
            (members[owner[r]].table, r - int(np.searchsorted(owner, owner[r])))
            for r in (row, int(source[target[row]]))
        )
        raise table.refusal(
            f"its outcome is {given[row]:.8g}, but {other.where(other_at)} has "
            f"{outcomes[target[row]]:.8g} for the same series and time. Make them agree, or keep "
            "the outcomes in one frame only.",
            at,
        )
    return outcomes


def _refuse_repeats(members: Sequence[Member], places: Sequence[Ints]) -> None:
    for member, place in zip(members, places, strict=True):
        if len(pair := first_pair(place)):
            table = member.table
            unused = [c for c in member.layout.roles.unused if c in table]
            differing = [c for c in unused if labels(table[c].gather(pair)).n_unique() > 1]
            remedy = (
                f"Name {listing(differing)} in --id, or choose one value with --where."
                if differing
                else "Give the frame a 'cutoff', or pass a list with a frame for each window."
            )
            raise table.refusal(
                f"it forecasts the same series and time as {table.where(pair[0])}. {remedy}",
                pair[1],
            )


def _refuse_disjoint(members: Sequence[Member], owner: Ints, keys: Mapping[str, Ints]) -> None:
    """Refuse a frame that meets no other on any row, and name the first key that keeps it apart."""
    for what, key in keys.items() if len(members) > 1 else ():
        owners = np.zeros(key.max() + 1, np.int64)
        owners[key] = owner
        is_shared = np.zeros(len(owners), bool)
        is_shared[key[owners[key] != owner]] = True
        is_met = np.bincount(owner, is_shared[key]) > 0
        if not is_met.all():
            member = members[len(members) - 1 - int(is_met[::-1].argmin())]
            other = next(each for each in members if each is not member)
            raise member.table.refusal(
                f"it has no {what} in common with the other frames. It begins with "
                f"{_first_key(member)}, and {other.table.name} with {_first_key(other)}. Write "
                "them alike, and backtest all models on the same windows."
            )


def _first_key(member: Member) -> str:
    return listing(member.table[c][0] for c in member.layout.roles.keys if c in member.table)


def _named_columns(
    members: Sequence[Member],
    places: Sequence[Ints],
    rows: int,
    options: Options,
    taken: Sequence[str],
) -> list[pl.Series]:
    """The other columns that options name. Frames must agree on those that bear on learning."""
    must_agree = {normalised(name) for name in (*options.by, *filter(None, [options.known]))}
    wanted = (*must_agree, *options.exclude, *(column for column, _ in options.where))
    columns: dict[str, pl.Series] = {}
    for member, place in zip(members, places, strict=True):
        source = np.full(rows, len(place))
        source[place] = np.arange(len(place))
        for column in dict.fromkeys(c for n in wanted for c in selected(n, member.table.columns)):
            if (name := normalised(column)) in map(normalised, taken):
                continue
            cells = member.table[column].extend_constant(None, 1).gather(source)
            held = columns.setdefault(name, cells)
            if held.dtype != cells.dtype:
                held, cells = labels(held), labels(cells)
            if name in must_agree:
                problem = "{} is not what another frame has for this row. Make them agree."
                member.table.check((held != cells).fill_null(False).gather(place), column, problem)
            columns[name] = held.zip_with(held.is_not_null(), cells)
    return list(columns.values())


def _notes(members: Sequence[Member], rows: int, has_issues: bool) -> Iterator[str]:
    if undated := [m.name for m in members if has_issues and m.windows is not None]:
        yield f"Each window was taken as issued just before its first time: {listing(undated)}."
    for member in members:
        if absent := rows - len(member.table):
            yield f"{member.name!r} lacks {counted(absent, 'row')} of {rows:,}, and sleeps there."
