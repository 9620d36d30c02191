"""What the event loop asks of a forecast rule, and what it tells one."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.jit import outline
from ...core.jit.lanes import Lanes, inside, lanes, maximum, total, where
from ...core.kernels import Scalars
from ...experts.base import Comparators
from ..losses import Loss, Task


class Row(NamedTuple):
    """The forecasts of one thing, with an entry for every forecaster.

    Code that finds an entry's state through `at` and `place` serves a `SparseRow` too.
    """

    values: Floats  # outputs x forecasters; NaN is no forecast.
    confidence: Floats  # Per forecaster, in [0, 1]; empty for 1 throughout.
    series: int  # Within the group. Only a pooled group has several.
    horizon: int

    def read(self, output: int, k: slice) -> tuple[Lanes, Lanes]:
        """Return the forecasters' values, and their presence: 0 for a sleeper, whose value is 0."""
        values = self.values[output][k]
        awake = (values == values) & inside(k)
        confidence = self.confidence[k] if self.confidence.size else 1.0
        return where(awake, values, 0.0), where(awake, confidence, 0.0)

    def losses(self, output: int, k: slice, loss: Loss, outcome: float) -> tuple[Lanes, Lanes]:
        """Return the forecasters' losses and presence. The loss is never asked about a sleeper."""
        values, presence = self.read(output, k)
        awake = presence > 0.0
        losses = loss.value(where(awake, values, math.nan), outcome, output)
        return where(awake, losses, 0.0), presence

    def width(self, state: Floats) -> int:
        """Return the number of entries, given any vector with a number for each forecaster."""
        return state.size

    def at(self, k: slice) -> Any:
        """Return the places of some entries in the group's vectors."""
        return k

    def place(self, entry: int) -> int:
        return entry

    def forecaster(self, entry: int) -> int:
        """Return an entry's index among the forecasters of all groups."""
        return entry

    def of_series(self) -> "Row":
        """Return the row with places in its series' own vectors."""
        return self

    def with_values(self, values: Floats) -> "Row":
        return Row(values, self.confidence, self.series, self.horizon)

    def is_sparse(self) -> bool:
        return False


class SparseRow(NamedTuple):
    """A `Row` with entries only for some forecasters. Its `values` may go on past them, unread."""

    values: Floats
    confidence: Floats
    series: int
    horizon: int
    forecasters: Ints
    places: Ints
    series_places: Ints

    def read(self, output: int, k: slice) -> tuple[Lanes, Lanes]:
        return Row(self.values, self.confidence, 0, 0).read(output, k)

    def losses(self, output: int, k: slice, loss: Loss, outcome: float) -> tuple[Lanes, Lanes]:
        return Row(self.values, self.confidence, 0, 0).losses(output, k, loss, outcome)

    def width(self, state: Floats) -> int:
        return self.places.size

    def at(self, k: slice) -> Any:
        return self.places[k]

    def place(self, entry: int) -> int:
        return int(self.places[entry])

    def forecaster(self, entry: int) -> int:
        return int(self.forecasters[entry])

    def of_series(self) -> "SparseRow":
        values, confidence, series, horizon, forecasters, _, own = self
        return SparseRow(values, confidence, series, horizon, forecasters, own, own)

    def with_values(self, values: Floats) -> "SparseRow":
        _, confidence, series, horizon, forecasters, places, own = self
        return SparseRow(values, confidence, series, horizon, forecasters, places, own)

    def is_sparse(self) -> bool:
        return True


class Feedback(NamedTuple):
    """A row's outcome, with what was said of that row at the time."""

    outcome: float
    weight: float  # Of this row's loss. Pooling uses it to bring series to one scale.
    played: Floats  # The forecast issued, per output; NaN where there was none.
    memo: Floats  # As the rule wrote it then.
    is_current: bool  # Forecasting the row again now would give exactly `played`.
    batch_rows: int  # How many of the group's outcomes became known with this one.


class Rule(Protocol):
    """A kernel that combines forecasts. Each array has any forecaster axis last, so that K can grow."""

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        """Write a forecast per output, NaN where nobody is awake. The state must not change."""

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        """Write the weights, outputs x forecasters, of the row just forecast. The rest is offset."""

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        """Take in one of a batch of outcomes that became known together."""

    def commit(self) -> None:
        """End a batch. This is also called with nothing observed: at first, and when K has grown."""

    def memo_width(self) -> int:
        """Return how many numbers to keep for each row that awaits its outcome. Not compiled."""

    def bound(self, mixture: Floats | None) -> Floats:
        """Bound the regret to each forecaster, or its average under `mixture`; infinite for no bound.

        Regret sums presence·weight·(our loss - theirs). This is not compiled, and the kernel may be
        stacked.
        """


class SparseSizes(NamedTuple):
    """For a rule that reads `SparseRow`s, whose prior covers the places of one group."""

    forecasters: int  # Of all groups.
    series_places: int  # Fewer than the group's only if the prior is uniform.


@dataclass(frozen=True)
class RuleConfig:
    """Everything that a rule is built from."""

    task: Task
    prior: Floats  # A mass per forecaster, at most 1. It does not sum to 1: more may join.
    has_prior: bool = False  # The user gave it.
    pooled: bool = False
    series: int = 1
    horizons: int = 1
    is_scaled: bool = False  # Each pooled series' losses are divided by their typical size.
    sparse: SparseSizes | None = None

    @property
    def series_places(self) -> int:
        """The length of a series' own vectors."""
        return len(self.prior) if self.sparse is None else self.sparse.series_places


@outline
def make_coherent(classes: bool, out: Floats) -> None:
    """Sort quantiles, which never raises their total loss, or scale probabilities to sum to 1."""
    if classes:
        whole = 0.0
        for value in out:
            whole += value
        for output in range(out.size):
            out[output] = out[output] / whole if whole != 0.0 else 1.0 / out.size
        return
    for output in range(1, out.size):
        value, hole = out[output], output
        for earlier in range(output - 1 if value == value else -1, -1, -1):
            if out[earlier] <= value:
                break
            if out[earlier] > value:  # Not so for NaN: a level that nobody gave stays empty.
                out[hole], hole = out[earlier], earlier
        out[hole] = value


class _Count(Scalars):
    seen: float = 0.0


class SeenSet(NamedTuple):
    """Who has been awake in a row whose outcome is known."""

    seen: Floats
    totals: _Count

    @classmethod
    def of(cls, forecasters: int) -> Self:
        return cls(np.zeros(forecasters), _Count())

    def note(self, row: Row) -> bool:
        """Mark the row's forecasters as seen, and tell whether any is new."""
        before = self.totals.seen
        if before == self.seen.size:
            return False
        count: Lanes = 0.0
        for k in lanes(row.width(self.seen)):
            at = row.at(k)
            seen = self.seen[at]
            for output in range(len(row.values)):
                seen = maximum(where(row.read(output, k)[1] > 0.0, 1.0, 0.0), seen)
            count += seen - self.seen[at]
            self.seen[at] = seen
        self.totals.seen += total(count)
        return self.totals.seen > before

    def comparators(self, prior: Floats, mixture: Floats | None) -> Comparators:
        """Return the rivals under the prior cut down to those seen. Not compiled."""
        masses = prior * self.seen
        return Comparators(masses / np.maximum(masses.sum(axis=-1, keepdims=True), 1e-300), mixture)
