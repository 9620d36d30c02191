"""A run's results without the forecasters that have been retired, whose places the models keep."""

from __future__ import annotations

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints
from ...forecast.model import Model, or_else
from ...forecast.rounds import Members, Played, Rounds, left_aligned
from ...forecast.sparse import SparseModel
from ...tables.layout import Outputs
from ...tables.record import ModelRecord
from ..postprocess import Parts
from .log import Log, Mask
from .settings import Settings


class NarrowModel(Model):
    """A model that shows only some of its forecasters. It forecasts, but cannot learn."""

    def __init__(self, whole: Model, shown: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole, self._shown = whole, shown
        if len(whole.setting.prior) == whole.forecasters:
            self.setting = replace(whole.setting, prior=whole.setting.prior[shown])
        self.absurd = tuple(type(found)(*(each[shown] for each in found)) for found in whole.absurd)

    def _widened(self, values: Floats, blank: float) -> Floats:
        wide = np.full((*values.shape[:-1], self._whole.forecasters), blank)
        wide[..., self._shown] = values
        return wide

    def grow(self, **room: Any) -> None:
        whole = copy(self._whole)
        whole.grow(**room)
        vars(self).update(vars(type(self)(whole, self._shown)))

    def forecast(self, rounds: Rounds, keep_weights: bool = False) -> Played:
        rounds = rounds._replace(forecasts=self._widened(rounds.forecasts, np.nan))
        played = self._whole.forecast(rounds, keep_weights)
        return played._replace(weights=played.weights[..., self._shown])

    def regret(self, mixture: Floats | None = None) -> Floats:
        if mixture is None:
            return self._whole.regret()[:, self._shown]
        return self._whole.regret(self._widened(mixture, 0.0))

    def bound(self, mixture: Floats | None = None) -> Floats:
        if mixture is None:
            return self._whole.bound()[:, self._shown]
        return self._whole.bound(self._widened(mixture, 0.0))

    def seen(self) -> NDArray[np.bool]:
        return self._whole.seen()[:, self._shown]

    def seen_in_series(self) -> NDArray[np.bool] | None:
        seen = self._whole.seen_in_series()
        return None if seen is None else seen[..., self._shown]


class NarrowSparseModel(NarrowModel, SparseModel):
    _whole: SparseModel

    @property
    def forecasters(self) -> int:
        return len(self._shown)

    def forecast(self, rounds: Rounds, keep_weights: bool = False) -> Played:
        members = np.append(self._shown, -1).astype(np.int32)[rounds.members]
        return self._whole.forecast(rounds._replace(members=members), keep_weights)

    def summed_certificate(self) -> tuple[Floats, Floats]:
        regrets, bounds = self._whole.summed_certificate()
        return regrets[self._shown], bounds[self._shown]

    def _expected(self, groups: Ints, series: Ints | None) -> tuple[Mask, Members]:
        is_awake, members = self._whole._expected(groups, series)
        members = _renumbered(members, self._shown, self._whole.forecasters)
        is_shown = members >= 0
        is_awake = or_else(is_awake & is_shown, is_shown)
        return left_aligned(is_awake, is_shown, False), left_aligned(members, is_shown, -1)


def _renumbered(members: Members, shown: Ints, forecasters: int) -> Members:
    """Each member's index among those shown, or -1."""
    index = np.full(forecasters + 1, -1, np.int32)
    index[shown] = np.arange(len(shown))
    return index[members]


def columns_of(rounds: Rounds, outputs: Outputs, names: Collection[str]) -> Mask:
    """Which columns of the rounds hold these forecasters: rows x columns, or one row for all."""
    is_named = np.array([*(name in names for name in outputs.forecasters), False])
    return is_named[rounds.members] if rounds.is_sparse else is_named[None, :-1]


def _share(weights: Floats, forecasts: Floats, among: Mask) -> Floats:
    """What some columns add to each row's forecast."""
    columns = np.flatnonzero(among.any(axis=0))
    terms = weights[..., columns] * forecasts[..., columns]
    return np.asarray(np.nansum(terms, axis=-1, where=among[:, None, columns]))


def without_retired(settings: Settings, record: ModelRecord) -> ModelRecord:
    """The record without the retired. Their share of a forecast that was issued joins its offset."""
    names, rounds, kept = record.outputs.forecasters, record.rounds, record.kept
    shown = np.flatnonzero([name in settings.forecasters for name in names])
    if len(shown) == len(names):
        return record
    assert kept is not None
    is_retired = columns_of(rounds, record.outputs, set(settings.retired))
    offsets = kept.offsets + _share(kept.weights, rounds.forecasts, is_retired)
    if rounds.is_sparse:
        members = _renumbered(rounds.members, shown, len(names))
        forecasts, weights, members = (
            left_aligned(values, members >= 0, blank)
            for values, blank in ((rounds.forecasts, np.nan), (kept.weights, 0.0), (members, -1))
        )
    else:
        forecasts, weights = (each.take(shown, -1) for each in (rounds.forecasts, kept.weights))
        members = rounds.members
    return replace(
        record,
        outputs=replace(record.outputs, forecasters=tuple(names[k] for k in shown)),
        rounds=rounds._replace(forecasts=forecasts, members=members),
        model=(NarrowSparseModel if rounds.is_sparse else NarrowModel)(record.model, shown),
        kept=kept._replace(weights=weights, offsets=offsets),
    )


def withdraw(log: Log, rows: Ints, settings: Settings, parts: Parts, positions: Ints) -> None:
    """Erase the retired from rows that the checkpoint forecast without them, as it must learn them.

    `positions` has each row of the log's place in the parts' rounds.
    """
    if not (retired := set(settings.retired)):
        return
    for at, part in enumerate(parts[: len(settings.outputs)]):
        rounds, weights = part.rounds.take(positions[rows], rows[:0]), log[f"weights {at}"]
        is_retired = columns_of(rounds, part.outputs, retired)
        log[f"offsets {at}"][rows] += _share(weights[rows], rounds.forecasts, is_retired)
        if rounds.is_sparse:
            moved = left_aligned(weights[rows], ~is_retired, 0.0)
            weights[rows] = 0.0
            weights[rows, :, : moved.shape[2]] = moved
    held = log.forecasts.take(rows)
    places, codes, values = held.cells(held.given(p for p in held.code_of if p[0] in retired))
    log.forecasts.write(rows[places], codes, values * np.nan)
