"""Reduce each row of forecasts to the two numbers that intervals are made from."""

import numpy as np

from ...core.arrays import LARGEST_VALUE, Floats
from ...core.jit import bind
from ...core.jit.lanes import Lanes, lanes, largest, maximum, total, where
from ..lazy import windows
from ..rounds import DENSE, Rounds
from ..rules.protocol import Row

POINT, SPREAD = range(2)
"""The point forecast, and the forecasters' mean absolute deviation from their mean."""

ABSURD = 30.0
"""A minority that is this many times farther from the point than the rest is left out."""


def interval_rounds(rounds: Rounds, points: Floats) -> Rounds:
    """Return the same events, with each row's forecasts replaced by its point and spread."""
    assert points.shape == (rounds.rows,)
    values = np.empty((rounds.rows, 1, 2))
    values[:, 0, POINT] = points
    for rows in windows(rounds.forecasts.shape):
        bind(find_spreads, rounds.forecasts[rows], rounds.confidence[rows], values[rows])()
    return rounds._replace(forecasts=values, confidence=np.empty((rounds.rows, 0)), members=DENSE)


def find_spreads(forecasts: Floats, confidence: Floats, out: Floats) -> None:
    """Write each row's `SPREAD` beside its `POINT`."""
    for index in range(len(out)):
        row, point = Row(forecasts[index], confidence[index], 0, 0), out[index, 0, POINT]
        if point != point:
            out[index, 0, SPREAD] = 0.0
            continue
        out[index, 0, POINT] = point = min(max(point, -LARGEST_VALUE), LARGEST_VALUE)
        size = forecasts.shape[2]
        farthest: Lanes = 0.0
        for k in lanes(size):
            values, presence = row.read(0, k)
            farthest = maximum(where(presence > 0.0, abs(values - point), 0.0), farthest)
        reach = largest(farthest) / ABSURD
        mass = near_mass = summed = near_summed = 0.0
        for k in lanes(size):
            values, presence = row.read(0, k)
            near = where(abs(values - point) <= reach, presence, 0.0)
            mass, summed = mass + presence, summed + presence * (values - point)
            near_mass, near_summed = near_mass + near, near_summed + near * (values - point)
        whole, shift = total(near_mass), total(near_summed)
        if 2.0 * whole <= total(mass):
            reach, whole, shift = np.inf, total(mass), total(summed)
        deviations = 0.0
        for k in lanes(size):
            values, presence = row.read(0, k)
            near = where(abs(values - point) <= reach, presence, 0.0)
            deviations += near * abs(values - point - shift / max(whole, 1e-300))
        spread = total(deviations) / max(whole, 1e-300)
        # Forecasters who agree must not seem to differ by rounding.
        is_real = spread > 1e-13 * (abs(point) + largest(farthest) * (reach == np.inf))
        out[index, 0, SPREAD] = min(spread, LARGEST_VALUE) if is_real else 0.0
