"""Give sparse rows to a rule that needs an entry for every forecaster of its group."""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.jit.lanes import lanes
from ...core.vectors import fill
from ..losses import Loss
from .protocol import Feedback, Row, Rule, RuleConfig, SparseRow


class _Scratch(NamedTuple):
    values: Floats
    weights: Floats
    forecasters: Ints
    places: Ints  # Each is its own index.


class Widened(NamedTuple):
    """Its rule's round costs as much as if every forecaster of the group had answered."""

    rule: Rule
    scratch: _Scratch

    @classmethod
    def of(cls, rule: Rule, config: RuleConfig) -> Self:
        shape, places = (config.task.outputs, len(config.prior)), np.arange(len(config.prior))
        return cls(rule, _Scratch(np.zeros(shape), np.zeros(shape), np.zeros_like(places), places))

    def _wide(self, row: Row) -> Row:
        values, _, forecasters, places = self.scratch
        for output in range(len(values)):
            fill(values[output], math.nan)
            for k in lanes(row.width(values[output])):
                values[output][row.at(k)] = row.values[output][k]
        for entry in range(row.width(values[0])):
            forecasters[row.place(entry)] = row.forecaster(entry)
        return SparseRow(  # type: ignore[return-value]
            values, row.confidence, row.series, row.horizon, forecasters, places, places
        )

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        self.rule.forecast(self._wide(row), loss, out, memo)

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        wide = self.scratch.weights
        self.rule.explain(self._wide(row), loss, wide)
        for output in range(len(wide)):
            for k in lanes(row.width(wide[output])):
                weights[output][k] = wide[output][row.at(k)]

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        self.rule.observe(self._wide(row), loss, feedback)

    def commit(self) -> None:
        self.rule.commit()

    def memo_width(self) -> int:
        return self.rule.memo_width()

    def bound(self, mixture: Floats | None) -> Floats:
        return self.rule.bound(mixture)
