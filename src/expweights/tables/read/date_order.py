"""Dates whose digits can be read in more than one order, or as a plain number."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Floats, Ints

# Times are regular if this share of the gaps between them is about the typical gap.
REGULAR_SHARE = 0.75


def regularity(times: Floats | Ints) -> float:
    """The share of the gaps between distinct times that are about the typical gap."""
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return 1.0
    typical = np.quantile(gaps, 0.5, method="lower")
    return float(np.mean(abs(gaps - typical) <= typical / 8))


def is_likelier(other: Ints, usual: Floats | Ints, *, wins_ties: bool) -> bool:
    """Whether days read in another order are more regular than the usual, or else closer together.

    Where both readings are as regular and keep one order, the other must also `win_ties`.
    """
    shares = regularity(other), regularity(usual)
    is_closer = bool(np.ptp(other) < np.ptp(usual) / 2)
    if max(shares) < REGULAR_SHARE:
        return is_closer
    if shares[0] != shares[1]:
        return shares[0] > shares[1]
    return not keeps_order(other, usual) or (wins_ties and is_closer)


def keeps_order(first: Floats | Ints, second: Floats | Ints) -> bool:
    return bool((np.diff(first[np.lexsort([first, second])]) >= 0).all())


def is_misordered(values: Floats) -> bool:
    """Whether distinct, rising numbers are dates like 01032017 or 01.2010, and so out of order."""
    return any(not keeps_order(days, values) for days in _year_last(values))


def is_misordered_pair(values: Floats) -> bool:
    """Whether distinct, rising numbers are dates of two short fields, like 01.10, and out of order.

    Many numbers can be read so. The reading that misses the fewest steps of its calendar counts.
    """
    if len(values) < 2 or values[0] <= 0 or values[-1] >= 100:
        return False
    digits = np.rint(values * 100).astype(np.int64)
    if not np.allclose(values * 100, digits, atol=1e-3, rtol=0):
        return False
    readings = list(_pairs(*np.divmod(digits, 100)))
    ordered = min((_missing_steps(r) for r in readings if keeps_order(r, values)), default=np.inf)
    # A few numbers may lie close together in some calendar by chance.
    most = min(2 * ordered, (_missing_steps(digits) - 1) / 3) if len(values) > 3 else 0
    return any(_missing_steps(r) <= most for r in readings if not keeps_order(r, values))


def _pairs(first: Ints, second: Ints) -> Iterator[Ints]:
    """The months or days that two fields count, as a month beside a year or a day."""
    for month, other in ((first, second), (second, first)):
        if month.min() < 1 or month.max() > 12:
            continue
        yield _full_year(other) * 12 + month
        for year, length in ((2000, 366), (2001, 365)):
            if (days := _days(np.full_like(month, year), month, other)) is not None:
                # Days that run over New Year start after their longest gap.
                rising = np.sort(days)
                gaps = np.diff(rising)
                wraps = gaps.max() > 2 * (length - np.ptp(days)) + 31
                yield days + length * (wraps & (days <= rising[gaps.argmax()]))


def _missing_steps(counts: Ints) -> int:
    """How many steps between the first of these and the last are not among them."""
    gaps = np.diff(np.sort(counts))
    step = max(np.gcd.reduce(gaps), 1) if len(gaps) > 1 else 1
    return int(abs(gaps // step - 1).sum())


def spell_dates(values: Floats) -> bool:
    """Whether distinct, rising numbers all spell dates, in any order of their fields."""
    whole = values.astype(np.int64) if (values % 1 == 0).all() else np.zeros(1, np.int64)
    compact = (_days(d // 10_000, d // 100 % 100, d % 100) for d in (whole, whole * 100 + 1))
    return any(days is not None for days in (*compact, *_year_last(values)))


def _year_last(values: Floats) -> Iterator[Ints]:
    """The days that these numbers stand for, under each spelling that fits them all."""
    if len(values) < 2 or values[0] < 1 or values[-1] > 1e8:
        return
    if (values % 1).any():
        whole = values.astype(np.int64)
        fraction = (values - whole) * 10_000
        digits = np.rint(fraction).astype(np.int64)
        if not np.allclose(fraction, digits, atol=0.05, rtol=0):
            return
        # 2010.10 has lost its zero, and is taken for a January.
        month = np.where(digits % 1000 == 0, digits // 1000, digits // 100)
        is_unpadded = (digits % 100 == 0).all() and (digits >= 1000).all()
        readings = [_periods(digits, whole), _days(whole, month * is_unpadded, 1)]
    else:
        whole = values.astype(np.int64)
        rest, year = np.divmod(whole, 10_000)
        readings = [_periods(year, rest), *_either_order(year, rest)]
        # Any run of six digits may spell dates, so these must beat the reading as 170301.
        rest, year = np.divmod(whole, 100)
        if regularity(values) < 1 and _days(rest, year, 1) is None:
            usual = _days(_full_year(rest // 100), rest % 100, year)
            readings += [
                days
                for days in _either_order(_full_year(year), rest)
                if days is not None
                and is_likelier(days, values if usual is None else usual, wins_ties=False)
            ]
    yield from (days for days in readings if days is not None)


def _full_year(year: Ints) -> Ints:
    return year + np.where(year < 50, 2000, 1900)


def _either_order(year: Ints, rest: Ints) -> list[Ints | None]:
    return [_days(year, rest % 100, rest // 100), _days(year, rest // 100, rest % 100)]


def _periods(year: Ints, number: Ints) -> Ints | None:
    """Days in the order of these years' numbered months, quarters or weeks."""
    days = _days(year, np.ones_like(year), 1)
    return None if days is None or not 1 <= number.min() <= number.max() <= 53 else days + number


def _days(year: Ints, month: Ints, day: Ints | int) -> Ints | None:
    """Days since 1970, or None unless all are dates."""
    for field, low, high in ((year, 1900, 2100), (month, 1, 12), (day, 1, 31)):
        if np.min(field) < low or np.max(field) > high:
            return None
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype("datetime64[D]")
    return first.astype(np.int64) + day - 1
