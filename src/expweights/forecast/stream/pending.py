"""Forecasts that await their outcomes, found by age or by key."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ..rounds import Played, Rounds


@dataclass(eq=False, slots=True)
class PendingCall:
    """One call of `predict`: a row, or a block of rows. It never changes."""

    series: Hashable
    key: Hashable
    is_block: bool
    issued_at: float
    """In seconds since 1970. Only calls with a key, which can expire, have it."""
    rounds: Rounds = field(repr=False)
    """The rows, of the forecasters known at the time."""
    played: Played = field(repr=False)
    intervals: tuple[Rounds, Played] | None = field(default=None, repr=False)
    """The same two for the model of intervals, if there is one."""

    def has_inputs(self, rounds: Rounds, is_block: bool) -> bool:
        """Tell whether these are its own rows. Those who have joined since must be asleep."""
        count = rounds.forecasts.shape[-1]
        pairs = zip(_inputs(self.rounds, count), _inputs(rounds, count), strict=True)
        return is_block == self.is_block and all(np.array_equal(*p, equal_nan=True) for p in pairs)


def _inputs(rounds: Rounds, forecasters: int) -> tuple[Floats, Floats]:
    def padded(values: Floats, missing: float) -> Floats:
        whole = np.full((*values.shape[:-1], forecasters), missing)
        whole[..., : values.shape[-1]] = values
        return whole

    return padded(rounds.forecasts, np.nan), padded(rounds.confidence, 1.0)


class Pending:
    def __init__(self, calls: Iterable[PendingCall] = ()) -> None:
        # Ordered sets, oldest first.
        self.by_age: OrderedDict[PendingCall, None] = OrderedDict()
        self.of_series: dict[Hashable, OrderedDict[PendingCall, None]] = {}
        self.keyed_of_series: dict[Hashable, OrderedDict[PendingCall, None]] = {}
        self.of_key: dict[Hashable, dict[Hashable, PendingCall]] = {}
        for call in calls:
            self.add(call)

    def add(self, call: PendingCall) -> None:
        series = call.series
        if series not in self.of_series:
            self.of_series[series], self.keyed_of_series[series] = OrderedDict(), OrderedDict()
        self.by_age[call] = self.of_series[series][call] = None
        if call.key is not None:
            self.keyed_of_series[series][call] = None
            self.of_key.setdefault(call.key, {})[series] = call

    def find(self, key: Hashable, series: Hashable) -> PendingCall:
        """Return the forecast with this key, or else the oldest. No series means any series."""
        try:
            hash((key, series))
        except TypeError:
            raise InputError(f"No forecast can have the key {key!r}{_in(series)}.") from None
        if key is None:
            for call in self.by_age if series is None else self.of_series.get(series, ()):
                return call
            raise InputError(f"No forecast is pending{_in(series)}. Call predict before update.")
        keyed = self.of_key.get(key, {})
        if series in keyed:
            return keyed[series]
        if series is not None or not keyed:
            raise InputError(
                f"No forecast with the key {key!r} is pending{_in(series)}. It was never made, has "
                "had its outcome, or has expired."
            )
        if len(keyed) > 1:
            raise InputError(f"The key {key!r} is pending in {len(keyed)} series. Pass series=.")
        return next(iter(keyed.values()))

    def remove(self, call: PendingCall) -> None:
        series, key = call.series, call.key
        del self.by_age[call], self.of_series[series][call]
        if key is not None:
            del self.keyed_of_series[series][call], self.of_key[key][series]
            if not self.of_key[key]:
                del self.of_key[key]

    def remove_series(self, series: Hashable) -> None:
        for call in list(self.of_series.get(series, ())):
            self.remove(call)
        self.of_series.pop(series, None)
        self.keyed_of_series.pop(series, None)

    def keep_latest(self, series: Hashable, count: int) -> None:
        """Remove all but so many of a series' keyed calls."""
        keyed = self.keyed_of_series.get(series, ())
        while len(keyed) > count:
            self.remove(next(iter(keyed)))

    def remove_until(self, moment: float) -> list[PendingCall]:
        """Remove and return the keyed calls that were issued by then."""
        old = [call for call in self.by_age if call.key is not None and call.issued_at <= moment]
        for call in old:
            self.remove(call)
        return old


def _in(series: Hashable) -> str:
    return "" if series is None else f" in the series {series!r}"
