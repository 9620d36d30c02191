"""Parse dates and times, as people write them, into integer ticks on one scale."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ..table import Table
from .date_order import is_likelier, is_misordered, is_misordered_pair
from .numbers import MISSING, is_text, numbers

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = date(1970, 1, 1)
# Zones that times are stored in, and that say nothing of the local clock.
UNIVERSAL = ("UTC", "Etc/UTC", "GMT", "Etc/GMT")

MONTHS = "january february march april may june july august september october november december"
CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
STAMP = rf"^(?P<day>.*?)(?:(?:^|[t\s,]+){CLOCK})?$"
PLAIN_NUMBER = re.compile(r"-?\d*[.,]?\d+")
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+")
DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])\s?(\d\d?)\2\s?(\d{4}|\d\d)")
SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})(?:[-/]|[- ]?m)(?P<m>\d\d?)",
        r"(?P<m>\d\d?)[-/](?P<y>\d{4})",
        r"(?P<y>\d{4})[-/ :]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[-/ ]?(?P<y>\d{4})",
        r"(?P<y>\d{4})[- ]?w(?P<w>\d\d?)",
        r"(?:(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?)?(?P<b>[a-z]{3,9})[-/ .,]*(?P<y>\d{4}|\d\d)",
        r"(?P<b>[a-z]{3,9})\.?[-/ ](?P<d>\d\d?)(?:st|nd|rd|th)?[-/ ,]+(?P<y>\d{4}|\d\d)",
        r"(?P<y>\d{4})[-/ ](?P<b>[a-z]{3,9})(?:[-/ ](?P<d>\d\d?))?",
    )
]
NO_TIME = (
    "{} is not a date or time. Write it like 2024-01-31 or 2024-01-31 13:00, or remove the row "
    "if it holds no forecasts."
)


@dataclass(frozen=True)
class Times:
    """A column of times as integers (ticks) that keep their order and compare across tables.

    Dates count microseconds since 1970: in local time, or in UTC if they carry an
    offset. Plain numbers are mapped one to one, so that one tick less is always "just before".
    """

    ticks: Ints
    scale: Literal["rows", "numbers", "dates", "dates with UTC offsets"]
    offsets: Ints | None = None
    # The start of the day as it was written: 24:00 belongs to the day that it ends.
    written_day: Ints | None = None
    # The name of the time zone that the offsets follow, if it is known.
    zone: str | None = None

    @classmethod
    def from_numbers(cls, values: Floats) -> Times:
        magnitude = np.abs(values).view(np.int64)
        return cls(np.where(values < 0, -magnitude, magnitude), "numbers")

    @property
    def are_dates(self) -> bool:
        return self.scale not in ("rows", "numbers")

    @property
    def wall(self) -> Ints:
        """The ticks by the local clock."""
        return self.ticks if self.offsets is None else self.ticks + self.offsets

    @property
    def day(self) -> Ints:
        """The midnight, by the local clock, at which each row's day began."""
        return self.wall // DAY * DAY if self.written_day is None else self.written_day

    def take(self, rows: Ints | slice) -> Times:
        offsets, day = (a if a is None else a[rows] for a in (self.offsets, self.written_day))
        return Times(self.ticks[rows], self.scale, offsets, day, self.zone)

    def in_zone(self, zone: str | None) -> Times:
        """The same moments by another clock. Times without offsets are taken to be local already."""
        if zone is None or self.offsets is None:
            return self
        local = _from_temporal(self.values().dt.convert_time_zone(zone))
        is_same = np.array_equal(local.wall, self.wall)
        return replace(self if is_same else local, zone=zone)

    def values(self) -> pl.Series:
        """The times for display: numbers, or dates and times (in UTC if offsets were given)."""
        if self.scale == "rows":
            return pl.Series(self.ticks + 1)
        if self.scale == "numbers":
            return pl.Series(np.sign(self.ticks) * np.abs(self.ticks).view(np.float64))
        return pl.Series(self.ticks).cast(
            pl.Datetime("us", None if self.offsets is None else "UTC")
        )


def read_times(table: Table, column: str, clock: str | None = None) -> Times:
    """Read a column of times, joined to a column of clock times if one is named."""
    cells = table[column]
    if cells.has_nulls():
        table.check(cells.is_null(), column, NO_TIME)
    if cells.dtype in (pl.Date, pl.Datetime):
        found = _from_temporal(cells)
    elif cells.is_empty():
        found = Times(np.zeros(0, np.int64), "numbers" if cells.dtype.is_numeric() else "dates")
    elif cells.dtype.is_numeric() or (is_text(cells) and not holds_dates(cells)):
        found = _from_numbers(table, column)
    else:
        found = _from_text(table, column)
    if clock is None or cells.is_empty():
        return found
    if found.scale == "numbers":
        raise table.refusal(f"it needs dates, to be joined to {clock!r}.", column=column)
    within_day, offsets = _clock_times(table, clock)
    offsets = found.offsets if offsets is None else offsets
    return _local(found.day, within_day, offsets)


def holds_dates(cells: pl.Series) -> bool:
    if not is_text(cells):
        return cells.dtype in (pl.Date, pl.Datetime)
    days = {re.split(r"[t\s,]+\d\d?:", text)[0] for text in _sample(cells)}
    return any(_day(day, True) or _day(day, False) for day in days)


def are_dates(cells: pl.Series) -> pl.Series:
    """Which cells of a column of text are dates, in either order of day and month."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    days = text.str.extract(STAMP, 1).fill_null("")
    spelled = days.filter(days.str.contains("[0-9]") & (days.str.len_bytes() < 80)).unique()
    return days.is_in([day for day in spelled if _day(day, True) or _day(day, False)])


def holds_clock_times(cells: pl.Series) -> bool:
    """Whether a column has times of day alone. A workbook gives them a date in 1899."""
    if cells.dtype == pl.Time:
        return True
    sample = _sample(cells) if is_text(cells) else []
    return bool(sample) and all(re.fullmatch(f"(1899-12-3. )?{CLOCK}", text) for text in sample)


def _sample(cells: pl.Series) -> list[str]:
    """The first few cells, without those that are missing or plain numbers."""
    first = (cells.drop_nulls() if cells.has_nulls() else cells).head(8).to_list()
    texts = (text[:80].strip().lower() for text in first)
    return [text for text in texts if text not in MISSING and not PLAIN_NUMBER.fullmatch(text)]


def _local(day: Ints, within_day: Ints, offsets: Ints | None) -> Times:
    written_day = day if (within_day >= DAY).any() else None
    if offsets is None:
        return Times(day + within_day, "dates", None, written_day)
    return Times(day + within_day - offsets, "dates with UTC offsets", offsets, written_day)


def _from_temporal(cells: pl.Series) -> Times:
    if cells.dtype == pl.Date:
        return Times(cells.to_physical().to_numpy() * np.int64(DAY), "dates")
    ticks = cells.dt.epoch("us").to_numpy()
    if (zone := getattr(cells.dtype, "time_zone", None)) is None:
        return Times(ticks, "dates")
    wall = cells.dt.replace_time_zone(None).dt.epoch("us").to_numpy()
    return Times(
        ticks, "dates with UTC offsets", wall - ticks, zone=None if zone in UNIVERSAL else zone
    )


def _from_numbers(table: Table, column: str) -> Times:
    cells = table[column]
    if is_text(cells):
        table.check(~cells.cast(pl.String).str.contains(r"^[-+0-9.,eE\s]+$"), column, NO_TIME)
    values = numbers(table, column)
    table.check(np.isnan(values), column, NO_TIME)
    if is_text(cells) and (values % 1).any():
        # As numbers, the months 2020.1 and 2020.10 are one, and come before 2020.2.
        text = cells.cast(pl.String)
        if text.str.contains(r"^\d{4}\.[2-9]$").any():
            table.check(text.str.contains(r"^\d{4}\.10$"), column, NO_TIME)
    if _are_misordered_dates(cells, values):
        table.check(
            ~np.isnan(values),
            column,
            "{} seems to be a date, but as numbers such dates are out of order. Write them like "
            "2024-01-31, 2024-01, 2024Q1 or 2024-W05.",
        )
    return Times.from_numbers(values)


def _are_misordered_dates(cells: pl.Series, values: Floats) -> bool:
    # Counts start low and are not padded, so most are spared the search for distinct values.
    is_padded = (
        is_text(cells)
        and 100 <= values.min() < 1000
        and values.max() < 10_000
        and (cells.cast(pl.String).str.len_bytes() == 4).all()
    )
    if not (is_padded or values.min() > 10_000 or (values[:100] % 1).any()):
        return False
    distinct = pl.Series(values).unique().sort().to_numpy()
    return is_misordered(distinct) or is_misordered_pair(distinct / (100 if is_padded else 1))


def _from_text(table: Table, column: str) -> Times:
    if not is_text(table[column]):
        table.check(table[column].is_not_null(), column, NO_TIME)
    stamps, index = _stamps(table, column)
    days = _days(table, column, stamps["day"], index)
    within_day, offsets = _clock(table, column, stamps, index)
    return _local((days * DAY)[index], within_day, offsets)


def _stamps(table: Table, column: str) -> tuple[pl.DataFrame, Ints]:
    """The distinct cells, split into a date and clock fields, and each row's index among them."""
    cells = table[column].cast(pl.String)
    distinct = cells.unique()
    index = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    text = distinct.str.strip_chars().str.to_lowercase()
    return text.str.extract_groups(STAMP).struct.unnest(), index


def _clock(
    table: Table, column: str, stamps: pl.DataFrame, index: Ints
) -> tuple[Ints, Ints | None]:
    """Each row's time of day, and its UTC offset if the column has those."""

    def field(name: str) -> Floats:
        return stamps[name].cast(pl.Float64).fill_null(0).to_numpy()

    def equals(name: str, text: str) -> np.ndarray:
        return stamps[name].eq_missing(text).to_numpy()

    hour = field("hour")
    table.check((hour > 24)[index], column, NO_TIME)
    hour = np.where(equals("half", "am"), hour % 12, hour)
    hour = np.where(equals("half", "pm"), hour % 12 + 12, hour)
    seconds = (hour * 60 + field("minute")) * 60 + field("second")
    within_day = np.rint(seconds * 1e6).astype(np.int64)[index]
    zoned = (stamps["zone"].is_not_null() | stamps["sign"].is_not_null()).to_numpy()
    if not zoned.any():
        return within_day, None
    table.check(~zoned[index], column, "{} has no UTC offset, though other rows do. Give it one.")
    minutes = (field("zone_hour") * 60 + field("zone_minute")) * np.where(
        equals("sign", "-"), -1, 1
    )
    return within_day, (minutes.astype(np.int64) * MINUTE)[index]


def _clock_times(table: Table, column: str) -> tuple[Ints, Ints | None]:
    problem = "{} is not a time of day. Write it like 13:00."
    cells = table[column]
    table.check(cells.is_null(), column, problem)
    if not holds_clock_times(cells):
        hours = numbers(table, column)
        table.check(~((hours >= 0) & (hours <= 25)), column, problem)
        return np.rint(hours * HOUR).astype(np.int64), None
    if cells.dtype == pl.Time:
        return cells.to_physical().to_numpy() // 1000, None
    stamps, index = _stamps(table, column)
    table.check(stamps["hour"].is_null().to_numpy()[index], column, problem)
    return _clock(table, column, stamps, index)


def _days(table: Table, column: str, spelled: pl.Series, index: Ints) -> Ints:
    """Days since 1970 for each distinct cell. The column decides if the day comes first."""
    spelled = spelled.fill_null("")
    # The usual spelling needs no Python for each day.
    if spelled.str.contains("^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$").all():
        dates = spelled.str.to_date("%Y-%m-%d", strict=False)
        table.check(dates.is_null().to_numpy()[index], column, NO_TIME)
        return dates.to_physical().cast(pl.Int64).to_numpy()
    distinct = spelled.unique().to_list()

    def check(faulty: list[str], problem: str) -> None:
        if faulty:
            table.check(spelled.is_in(faulty).to_numpy()[index], column, problem)

    open_to_both = [match for text in distinct if (match := _day_or_month_first(text))]
    day_first = table.day_first
    if day_first is None:
        days_lead = any(int(match[1]) > 12 for match in open_to_both)
        months_lead = any(int(match[3]) > 12 for match in open_to_both)
        day_first = days_lead or not months_lead
        if not (days_lead or months_lead or table.day_first_by_habit):
            # Nobody puts the month first in a date with dots.
            unclear = {m[0] for m in open_to_both if m[2] != "." and int(m[1]) != int(m[3])}
            check(
                [text for text in distinct if WEEKDAY.sub("", text) in unclear],
                "{} may have the day or the month first, and no other row tells which. Pass "
                "--day-first or --month-first, or write dates like 2024-01-31.",
            )
    parsed = {text: _day(text, day_first) for text in distinct}
    if table.day_first is None and not table.day_first_by_habit and _may_lead_with_year(parsed):
        check(
            distinct,
            "{} may have the year first. If so, write years with four digits; if not, pass "
            "--day-first or --month-first.",
        )
    check([text for text, day in parsed.items() if day is None], NO_TIME)
    days = {text: (day - EPOCH).days for text, day in parsed.items() if day}
    short = [text for text in days if not re.search(r"\d{4}", text)]
    if short and np.ptp([days[text] for text in short]) > 90 * 365:
        check(short, "the century of {} is unclear. Write years with four digits.")
    return spelled.replace_strict(days, return_dtype=pl.Int64).to_numpy()


def _may_lead_with_year(parsed: dict[str, date | None]) -> bool:
    """Whether dates like 17-03-01 make as good a calendar with the year first as in `parsed`."""
    days = []
    for text, usual in parsed.items():
        if usual is None or not (match := re.fullmatch(r"(\d\d)([-/.])(\d\d)\2(\d\d)", text)):
            return False
        century = 20 if int(match[1]) < 50 else 19
        if (other := _day(f"{century}{text}", True)) is None:
            return False
        days.append((other.toordinal(), usual.toordinal()))
    others, usuals = np.array(days).T
    return is_likelier(others, usuals, wins_ties="-" in text)


def _day_or_month_first(text: str) -> re.Match[str] | None:
    return DAY_OR_MONTH_FIRST.fullmatch(WEEKDAY.sub("", text))


def _day(text: str, day_first: bool) -> date | None:
    """The day that a text names; for a week, month or quarter, its first."""
    if match := _day_or_month_first(text):
        first, _, second, year_digits = match.groups()
        day, month = (first, second) if day_first else (second, first)
        fields = {"y": year_digits, "m": month, "d": day}
    else:
        text = WEEKDAY.sub("", text)
        match = next((found for form in SPELLINGS if (found := form.fullmatch(text))), None)
        if match is None:
            return None
        fields = match.groupdict()
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 50 else 1900
    try:
        if "w" in fields:
            return date.fromisocalendar(year, int(fields["w"]), 1)
        if "q" in fields:
            return date(year, 3 * int(fields["q"]) - 2, 1)
        if "b" in fields:
            number = [name.startswith(fields["b"]) for name in MONTHS.split()].index(True) + 1
        else:
            number = int(fields["m"])
        return date(year, number, int(fields.get("d") or 1))
    except ValueError:
        return None
