"""The model that learns intervals beside a model of points, and the certificate that it gives."""

import math
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Ints, as_count
from ...core.errors import InputError
from ...core.kernels import Stack, copy_state, map_state, state_of
from ..bounds import Bounds
from ..loop import Group
from ..losses import Task, as_task
from ..model import MOST_STATE, Model
from ..rounds import Rounds
from ..rules.protocol import RuleConfig
from .ledger import Misses
from .levels import Levels
from .rule import IntervalRule

REVISION = 1
"""Raise this with any change to what the rule keeps, and carry old states over in `state/intervals`."""


@dataclass(frozen=True)
class Coverage:
    """How often outcomes missed an interval, or exceeded a quantile, with its certificate.

    Whatever the outcomes, `fewest <= misses <= most`.
    """

    rows: int
    misses: int
    promised: float
    """The number of misses that the level calls for."""
    fewest: int
    most: int

    @property
    def rate(self) -> float:
        """The share of outcomes that were covered; NaN before the first."""
        return 1.0 - self.misses / self.rows if self.rows else math.nan

    @property
    def bound(self) -> float:
        """The certificate as one number: `misses` is within this of `promised`."""
        return max(self.most - self.promised, self.promised - self.fewest)


class IntervalModel(Model):
    """It plays the rounds that `spread.interval_rounds` gives, and has an output for each level."""

    def __init__(
        self,
        levels: Levels,
        bounds: Bounds | None = None,
        *,
        groups: int = 1,
        series: int = 1,
        horizons: int = 1,
        pooled: bool = False,
    ) -> None:
        self.levels, self.bounds, self.rule, self.prior_unit = levels, bounds, "intervals", 1.0
        self.task, self.loss_name = as_task(levels=levels.rising)
        self.setting = RuleConfig(self.task, np.zeros(0), False, pooled, series, horizons)
        self.groups = self.fresh_groups(self.setting, groups)

    @classmethod
    def beside(cls, points: Model, levels: Levels) -> Self:
        """Return a new model with the groups, series, horizons and bounds of a model of points."""
        if not isinstance(points, IntervalModel):
            _require_points(points.task)
        bounds, setting = points.bounds, points.setting
        if points.task.probabilities:
            bounds = Bounds(*np.clip(bounds or (0.0, 1.0), 0.0, 1.0).tolist())
        room = {"series": setting.series, "horizons": setting.horizons}
        return cls(levels, bounds, groups=len(points.groups), pooled=setting.pooled, **room)

    def with_levels(self, levels: Levels) -> Self:
        """Return a model for other levels that knows as much of the errors. Its ledger is new."""
        other = self.beside(self, levels)
        old, new = self.kernel, other.kernel
        copy_state((old.errors, old.ranges, old.positives), (new.errors, new.ranges, new.positives))
        copy_state((old.shape.counts, old.shape.totals), (new.shape.counts, new.shape.totals))
        rising = np.array(levels.rising)
        for group in range(len(other.groups)):
            cast(IntervalRule, other.groups[group].rule).shape.read_quantiles(rising)
        return other

    def fresh_groups(self, setting: RuleConfig, count: int) -> Stack[Group]:
        rule = IntervalRule.of(self.levels, self.bounds, setting.series, setting.horizons)
        size = count * sum(piece.size for _, piece in state_of(rule))
        as_count(size, "The size of the state for so many groups and levels", 0, MOST_STATE)
        return Stack.of(Group.of(rule, setting), count)

    @property
    def kernel(self) -> IntervalRule:
        """The rules of all groups, stacked."""
        return cast(IntervalRule, self.groups.members.rule)

    def coverage(self, groups: ArrayLike | None = None) -> dict[float, Coverage]:
        """Return the record of each interval, by its percentage, and of each quantile, by its level.

        It is summed over `groups`, by default all.
        """
        ledger = self.kernel.ledger
        if groups is not None:
            ledger = map_state(lambda array: array[np.asarray(groups, np.int64)], ledger)
        rows = int(np.sum(ledger.totals.rows))
        below, above = ledger.misses(np.array(self.levels.rising))

        def record(share: float, *sides: tuple[Misses, int]) -> Coverage:
            misses = fewest = most = 0
            for side, output in sides:
                # Counts are whole numbers, so their limits may be rounded inwards.
                misses += int(side.observed[:, output].sum())
                fewest += int(np.ceil(side.fewest[:, output] - 1e-6).sum())
                most += int(np.floor(side.most[:, output] + 1e-6).sum())
            return Coverage(rows, misses, share * rows, fewest, min(most, rows))

        return {
            percent: record((100 - percent) / 100, (below, low), (above, high))
            for percent, (low, high) in self.levels.ends.items()
        } | {
            level: record(1 - level, (above, self.levels.rising.index(level)))
            for level in self.levels.quantiles
        }

    def _check(self, rounds: Rounds, order: Ints, spans: Ints) -> None:
        assert rounds.forecasts.shape == (rounds.rows, 1, 2)
        nobody = np.empty((rounds.rows, self.task.outputs, 0))
        super()._check(rounds._replace(forecasts=nobody), order, spans)


def _require_points(task: Task) -> None:
    if task.quantiles or task.classes:
        given = "class probabilities" if task.classes else "quantiles"
        raise InputError(f"intervals and quantiles are built around point forecasts, not {given}.")
