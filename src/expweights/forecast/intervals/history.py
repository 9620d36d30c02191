"""Quantiles for callers who name their levels only as they forecast: keep the errors, and replay."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats, Ints
from ..model import Model
from ..rounds import Rounds
from .levels import LEAST_TAIL, Levels
from .model import IntervalModel
from .spread import SPREAD, interval_rounds


class ErrorHistory:
    """Blocks of one series' forecasts, each learned before the next was made. Steps count from 1."""

    def __init__(self) -> None:
        self._blocks: list[Floats] = []  # Columns: point, spread, outcome, step and block.

    def add(self, forecasts: Floats, points: Floats, steps: Ints, outcomes: Floats) -> None:
        values = _reduced(forecasts, points)[:, 0]
        block = np.column_stack([values, outcomes, steps, np.full(len(steps), len(self._blocks))])
        self._blocks.append(block[(steps > 0) & ~np.isnan(outcomes + points)])

    def quantiles(
        self, model: Model, forecasts: Floats, points: Floats, steps: Ints, levels: Sequence[float]
    ) -> Floats:
        """Return rows x levels. Each level but the median is the end of an interval around the point.

        A step with no errors of its own takes the last that has some, widened by the root of their
        ratio.
        """
        past = np.concatenate([np.zeros((0, 5)), *self._blocks])
        learned, horizons = np.unique(past[:, 3], return_inverse=True)
        wanted = np.clip(levels, LEAST_TAIL, 1 - LEAST_TAIL)
        percents = {round(200 * abs(level - 0.5), 8) for level in wanted.tolist()}
        asked = Levels(tuple(sorted(percents - {0.0})), (0.5,))
        intervals = IntervalModel.beside(model, asked)
        intervals.grow(horizons=len(learned))
        starts = np.array([0, len(past)])
        events = past[:, None, :2], past[:, 2], past[:, 4]
        intervals.run(Rounds.of(*events, group_starts=starts, horizon=horizons))
        nearest = np.maximum(np.searchsorted(learned, steps, side="right") - 1, 0)
        future = Rounds.of(_reduced(forecasts, points), points, horizon=nearest)
        widening = np.sqrt(np.maximum(steps / (learned[nearest] if len(learned) else 1.0), 1.0))
        future.forecasts[:, 0, SPREAD] /= widening  # Or the wider spread would count twice.
        outputs = np.abs(np.subtract.outer(wanted, asked.rising)).argmin(axis=1)
        values = intervals.forecast(future).predictions[:, outputs]
        values += (widening - 1.0)[:, None] * (values - points[:, None])
        is_positive = (points >= 0) & (past[:, 2] >= 0).all()
        values = np.where(is_positive[:, None], np.maximum(values, 0.0), values)
        return values if intervals.bounds is None else intervals.bounds.clip(values)


def _reduced(forecasts: Floats, points: Floats) -> Floats:
    return interval_rounds(Rounds.of(forecasts[:, None], points), points).forecasts
