"""Several tables of one size, so that NumPy finds an oracle for all of them at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Floats, Ints
from ..losses import Task
from ..scoring import cell_losses, zeroed


@dataclass(frozen=True)
class Batch:
    task: Task
    forecasts: Floats  # tables x forecasters x outputs x rows
    outcomes: Floats  # tables x rows. A short table is padded with NaN.

    @cached_property
    def filled(self) -> Floats:
        """The forecasts, with the mean of those awake in each sleeper's place."""
        return _with_averages(self.forecasts)

    @cached_property
    def row_losses(self) -> Floats:
        """Tables x forecasters x rows. A sleeper is charged the average loss of those awake."""
        losses = cell_losses(self.task, self.forecasts, self.outcomes[:, None, None])
        return np.asarray(zeroed(_with_averages(losses)).sum(axis=2))

    def among(self, forecasters: Ints) -> "Batch":
        """Return the tables of some forecasters, whose stand-ins still come from all."""
        return Batch(self.task, self.filled[:, forecasters], self.outcomes)

    def total_loss(self, forecasts: Floats) -> float:
        """Score forecasts of tables x outputs x rows."""
        return float(np.nansum(cell_losses(self.task, forecasts, self.outcomes[:, None])))


def _with_averages(values: Floats) -> Floats:
    awake = values == values
    if awake.all():
        return values
    with np.errstate(invalid="ignore"):
        average = zeroed(values).sum(axis=1, keepdims=True) / awake.sum(axis=1, keepdims=True)
    return np.where(awake, values, average)
