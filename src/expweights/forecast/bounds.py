"""Keep forecasts within the user's bounds, and the certificate true of what is returned.

A rule learns just as it would without bounds, and its forecasts are clipped on the way out. For an
outcome within the bounds that cannot raise a named loss. For one outside them, or under the user's
own loss, it can. So the loss of the clipped forecast less the rule's own is measured, over the rows
that each forecaster answered, and is added to the certificate if it is positive.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import LARGEST_VALUE, Floats, as_floats
from ..core.errors import InputError
from ..core.jit.lanes import lanes, muladd
from .losses import Loss, Task
from .rules.protocol import Feedback, Row, Rule, make_coherent

BoundsChoice = tuple[float | None, float | None] | None


class Bounds(NamedTuple):
    """The least and greatest value of any output. An open side is infinite."""

    low: float
    high: float

    def clip(self, values: Floats) -> Floats:
        """Return the values within the bounds. NaN, which is no forecast, stays."""
        return np.clip(values, self.low, self.high)


def as_bounds(bounds: BoundsChoice, task: Task) -> Bounds | None:
    """Check the user's `(low, high)`. Return None if they rule out no forecast."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise InputError(f"bounds must be (low, high), and either may be None; not {bounds!r}.")
    sides = zip(bounds, (-math.inf, math.inf), strict=True)
    given = [widest if side is None else side for side, widest in sides]
    low, high = as_floats(given, "bounds", (2,)).tolist()
    if not (low <= high and low <= LARGEST_VALUE and high >= -LARGEST_VALUE):
        raise InputError(f"bounds must be (low, high), but no forecast lies within {bounds!r}.")
    least, most = (0.0, 1.0) if task.probabilities else (-math.inf, math.inf)
    if low <= least and high >= most:
        return None
    if task.classes:
        raise InputError("Class probabilities must sum to 1, so bounds cannot cut them.")
    if low > most or high < least:
        raise InputError(f"This loss scores probabilities, and none is within bounds={bounds!r}.")
    return Bounds(low, high)


class Bounded(NamedTuple):
    """A rule whose forecasts are clipped. Its memo starts with the forecasts before clipping."""

    rule: Rule
    clipping_loss: Floats  # What clipping has added to our loss, on each forecaster's rows.
    low: float
    high: float
    outputs: int

    @classmethod
    def of(cls, rule: Rule, regrets: Floats, bounds: Bounds, task: Task) -> Self:
        return cls(rule, np.zeros_like(regrets), bounds.low, bounds.high, task.outputs)

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        self.rule.forecast(row, loss, out, memo[self.outputs :])
        if self.outputs > 1:  # Without bounds, the rule would learn from the sorted quantiles.
            make_coherent(False, out)
        for output in range(self.outputs):
            memo[output] = value = out[output]
            if value == value:
                out[output] = min(max(value, self.low), self.high)

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        self.rule.explain(row, loss, weights)

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        outcome, weight, played, memo, is_current, batch_rows = feedback
        unclipped, rest = memo[: self.outputs], memo[self.outputs :]
        for output in range(self.outputs):
            if played[output] == played[output] and played[output] != unclipped[output]:
                added = loss.value(played[output], outcome, output)
                added = weight * (added - loss.value(unclipped[output], outcome, output))
                for k in lanes(row.width(self.clipping_loss)):
                    at, presence = row.at(k), row.read(output, k)[1]
                    self.clipping_loss[at] = muladd(presence, added, self.clipping_loss[at])
        self.rule.observe(
            row, loss, Feedback(outcome, weight, unclipped, rest, is_current, batch_rows)
        )

    def commit(self) -> None:
        self.rule.commit()

    def memo_width(self) -> int:
        return self.outputs + self.rule.memo_width()

    def bound(self, mixture: Floats | None) -> Floats:
        added = self.clipping_loss if mixture is None else self.clipping_loss @ mixture[:, None]
        return self.rule.bound(mixture) + np.maximum(added, 0.0)
