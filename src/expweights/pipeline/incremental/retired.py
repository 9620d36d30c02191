"""A run's results without the forecasters that have been retired, whose places the models keep."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints
from ...forecast.model import Model
from ...forecast.rounds import Played, Rounds
from ...tables.record import ModelRecord
from .log import Log
from .settings import Settings


class NarrowModel(Model):
    """A model that shows only some of its forecasters. It forecasts, but cannot learn."""

    def __init__(self, whole: Model, shown: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole, self._shown = whole, shown
        self.setting = replace(whole.setting, prior=whole.setting.prior[shown])
        self.absurd = tuple(type(found)(*(each[shown] for each in found)) for found in whole.absurd)

    def _widened(self, values: Floats, blank: float) -> Floats:
        wide = np.full((*values.shape[:-1], self._whole.forecasters), blank)
        wide[..., self._shown] = values
        return wide

    def grow(self, **room: Any) -> None:
        whole = copy(self._whole)
        whole.grow(**room)
        vars(self).update(vars(NarrowModel(whole, self._shown)))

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


def without_retired(settings: Settings, record: ModelRecord) -> ModelRecord:
    """The record without the retired. Their share of a forecast that was issued joins its offset."""
    names, rounds, kept = record.outputs.forecasters, record.rounds, record.kept
    is_shown = np.array([name in settings.forecasters for name in names], bool)
    if is_shown.all():
        return record
    assert kept is not None
    share = np.nansum(kept.weights[..., ~is_shown] * rounds.forecasts[..., ~is_shown], axis=-1)
    return replace(
        record,
        outputs=replace(record.outputs, forecasters=tuple(compress(names, is_shown))),
        rounds=rounds._replace(forecasts=np.ascontiguousarray(rounds.forecasts[..., is_shown])),
        model=NarrowModel(record.model, np.flatnonzero(is_shown)),
        kept=kept._replace(weights=kept.weights[..., is_shown], offsets=kept.offsets + share),
    )


def withdraw(log: Log, rows: Ints, settings: Settings) -> None:
    """Erase the retired from rows that the checkpoint forecast without them, as it must learn them."""
    for at, outputs in enumerate(settings.outputs):
        for k, name in enumerate(outputs.forecasters):
            for output, suffix in enumerate(outputs.suffixes):
                if name not in settings.forecasters and (name, suffix) in log.forecasts:
                    values = log.forecasts[name, suffix]
                    share = log[f"weights {at}"][rows, output, k] * values[rows]
                    log[f"offsets {at}"][rows, output] += np.nan_to_num(share)
                    values[rows] = np.nan
