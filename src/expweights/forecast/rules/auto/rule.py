"""`auto` as a rule: the stacked forecast, or the guard's when the guard objects."""

from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats, Ints
from ....core.kernels import Scalars, Stack
from ....core.vectors import assign
from ....experts.base import Comparators
from ...losses import Loss
from ..blend import awake_shares, weighted_mean
from ..outliers import NOTES
from ..protocol import Feedback, Row, RuleConfig, make_coherent
from . import features
from .constants import Constants
from .guard import Guard, Issue
from .stacking import Stacking

REVISION = 2
"""Raise this with any change to what `auto` learns, and carry old states over in `state/upgrades`."""


class _Latest(Scalars):
    is_guarded: float = 0.0  # The row just forecast was given the guard's forecast.
    updated: float = 0.0


class _Scratch(NamedTuple):
    """The series that have learned in the open batch: in a large pool, most may not have."""

    updated: Ints
    is_updated: Ints
    latest: _Latest


class Auto(NamedTuple):
    stacking: Stacking
    guards: Stack[Guard]
    inherited: Floats  # The regret to each forecaster under earlier revisions.
    places: Ints | None  # If rows are sparse: the group's place for each of a series', or -1.
    scratch: _Scratch

    @classmethod
    def of(cls, config: RuleConfig, constants: Constants | None = None) -> Self:
        count, lists = len(config.prior), np.zeros((2, config.series), dtype=np.int64)
        stacking = Stacking.of(config, constants or Constants())
        guards = Stack.of(Guard.of(config.series_places), config.series)
        places = np.full((config.series, config.series_places), -1) if config.sparse else None
        return cls(
            stacking, guards, np.zeros(count), places, _Scratch(lists[0], lists[1], _Latest())
        )

    def memo_width(self) -> int:
        """The memo has the first four fields of the guard's `Issue`, and then the stacking's memo."""
        return int(2 * self.stacking.scores.shape[-1] + 2 + self.stacking.memo_width())

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        outputs, guard, prior = out.size, self.guards[row.series], self.stacking.outliers.weights
        own, stacked = memo[:outputs], memo[outputs : 2 * outputs]
        for output in range(outputs):
            mean = weighted_mean(guard.weights, row.of_series(), output)
            own[output] = mean if mean == mean else weighted_mean(prior, row, output)
        self.stacking.forecast(row, stacked, memo[2 * outputs + 2 :])
        if outputs > 1:  # The certificate is about what is played, so nothing may change it later.
            classes = self.stacking.histories[row.series].targets.classes
            make_coherent(classes, own)
            make_coherent(classes, stacked)
        memo[2 * outputs] = self.scratch.latest.is_guarded = guard.objects(row.of_series())
        memo[2 * outputs + 1] = guard.totals.rises
        assign(out, own if self.scratch.latest.is_guarded else stacked)

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        if not self.scratch.latest.is_guarded:
            self.stacking.explain(row, weights)
            return
        guard = self.guards[row.series]
        for output in range(len(weights)):
            if not awake_shares(guard.weights, row.of_series(), output, weights[output]):
                awake_shares(self.stacking.outliers.weights, row, output, weights[output])

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        outcome, weight, played, memo, is_current, batch_rows = feedback
        outputs, scratch = played.size, self.scratch
        if not scratch.is_updated[row.series]:
            scratch.is_updated[row.series], scratch.updated[int(scratch.latest.updated)] = (
                1,
                row.series,
            )
            scratch.latest.updated += 1.0
        own, stacked, rest = memo[:outputs], memo[outputs : 2 * outputs], memo[2 * outputs + 2 :]
        is_guarded, rises = memo[2 * outputs] > 0.0, memo[2 * outputs + 1]
        issue = Issue(own, stacked, is_guarded, rises, self.stacking.wait(row, rest))
        self.guards[row.series].observe(row.of_series(), loss, feedback, issue)
        self.stacking.observe(
            row, loss, Feedback(outcome, weight, played, rest, is_current, batch_rows)
        )

    def commit(self) -> None:
        scratch, updated = self.scratch, int(self.scratch.latest.updated)
        # With no batch to end, every guard's weights are wanted afresh.
        for place in range(updated if updated else len(self.guards)):
            series = scratch.updated[place] if updated else place
            self.guards[series].commit(self.stacking.outliers.weights)
            self.stacking.commit_series(series)
            scratch.is_updated[series] = 0
        scratch.latest.updated = 0.0
        self.stacking.commit_pool()

    def bound(self, mixture: Floats | None) -> Floats:
        prior, guards = self.stacking.outliers.weights, self.guards.members
        by_series = guards.bound(prior[..., None, : guards.regrets.shape[-1]])
        if self.places is None:
            bounds = by_series.sum(axis=-2)
        else:
            bounds, taken = np.zeros_like(prior), np.nonzero(self.places >= 0)
            np.add.at(bounds, (*taken[:-2], self.places[taken]), by_series[taken])
        return Comparators(prior, mixture).average(bounds + self.inherited)


def offset_causes(memo: Floats, outputs: int, output: int) -> dict[str, float]:
    """Return the learned parts of an output's offset. Any wrapper's part of the memo comes first."""
    notes = memo[-outputs * features.OUTPUT_NOTES :].reshape(outputs, -1)[output]
    is_guarded = memo[-(outputs * (NOTES + features.OUTPUT_NOTES) + features.ROW_NOTES + 2)]
    places = features.LASTING_PART, features.RECENT_PART, features.WIDTH_PART
    causes = zip(("lasting bias", "recent errors", "widening"), places, strict=True)
    return {} if is_guarded else {cause: float(notes[place]) for cause, place in causes}
