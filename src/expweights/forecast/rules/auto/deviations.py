"""Each forecaster's distance from the centre as a feature, so that any linear blend can be learned."""

from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats, Ints
from ....core.jit import outline
from ....core.jit.lanes import lanes
from ....core.kernels import Scalars
from ..blend import TRACE
from ..protocol import Row, RuleConfig, SeenSet

MOST_FOR_POINTS, MOST_FOR_SEVERAL_OUTPUTS = 53, 117
"""A row costs the square of their number, so a crowd does without. Hubs are crowded but short."""


class _Count(Scalars):
    listed: float = 0.0


class Deviations(NamedTuple):
    """Gives forecasters their places among the features as they arrive, whatever their columns."""

    roster: SeenSet
    listed: Ints
    totals: _Count

    @classmethod
    def of(cls, config: RuleConfig) -> Self:
        most = MOST_FOR_POINTS if config.task.outputs == 1 else MOST_FOR_SEVERAL_OUTPUTS
        count = len(config.prior)
        return cls(SeenSet.of(count), np.zeros(min(count, most), dtype=np.int64), _Count())

    def size(self) -> int:
        return int(self.totals.listed)

    def note(self, row: Row, prior: Floats) -> None:
        if self.roster.note(row):
            is_crowd = self.roster.totals.seen > self.listed.size
            count = 0 if is_crowd else _list(self.roster.seen, prior, self.listed, self.size())
            self.totals.listed = count

    def clear(self, row: Row, by_forecaster: Floats) -> None:
        """Zero what the row's entries will not overwrite."""
        for place in range(self.size() if row.is_sparse() else 0):
            by_forecaster[self.listed[place]] = 0.0

    def along(self, by_forecaster: Floats, coefficients: Floats) -> float:
        summed = 0.0
        for place in range(self.size()):
            summed += coefficients[place] * by_forecaster[self.listed[place]]
        return summed

    def scatter(self, coefficients: Floats, row: Row, room: Floats, by_entry: Floats) -> None:
        """Write each entry's coefficient, or 0. `room` has a number for each forecaster."""
        for k in lanes(by_entry.size):
            room[row.at(k)] = 0.0
        for place in range(self.size()):
            room[self.listed[place]] = coefficients[place]
        for k in lanes(by_entry.size):
            by_entry[k] = room[row.at(k)]

    def gather(self, by_forecaster: Floats, features: Floats) -> None:
        for place in range(self.size()):
            features[place] = by_forecaster[self.listed[place]]


@outline
def _list(seen: Floats, prior: Floats, listed: Ints, count: int) -> int:
    """List those seen whom the prior does not rule out, and return the new count."""
    for k in range(seen.size):
        is_new = seen[k] > 0.0 and prior[k] > TRACE
        for place in range(count):
            is_new &= listed[place] != k
        if is_new:
            listed[count] = k
            count += 1
    return count
