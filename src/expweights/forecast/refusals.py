"""Say in words why the loop refused a row."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import LARGEST_VALUE, Floats
from ..core.errors import InputError
from .loop import SUM_TOLERANCE
from .losses import Task


class BadValueError(InputError):
    """An unusable forecast or outcome. Layers above use its parts to name the place their own way."""

    def __init__(
        self, problem: str, row: int, forecaster: int | None = None, output: int | None = None
    ) -> None:
        super().__init__(problem, row, forecaster, output)
        self.problem = problem
        """What is wrong and the remedy, worded to follow the value's name: "is inf; ..."."""
        self.row = row
        self.forecaster = forecaster
        """None for the outcome."""
        self.output = output

    def subject(self, names: Sequence[object] | None = None) -> str:
        if self.forecaster is None:
            return "The outcome"
        return (
            f"The forecast of {names[self.forecaster]!r}"
            if names
            else f"Forecast {self.forecaster}"
        )

    def __str__(self) -> str:
        return f"{self.subject()} in row {self.row} {self.problem}"


def diagnose(task: Task, row: int, forecasts: Floats, outcome: float) -> BadValueError | None:
    """Return what is wrong with a row of outputs x forecasters and its outcome, if anything."""
    low, high = (0.0, 1.0) if task.probabilities else (-LARGEST_VALUE, LARGEST_VALUE)
    for output, forecaster in np.argwhere((forecasts < low) | (forecasts > high)):
        value = forecasts[output, forecaster]
        problem = f"is {value:g}; a probability lies between 0 and 1."
        return BadValueError(
            problem if task.probabilities else _too_large(value), row, int(forecaster), int(output)
        )
    if task.classes:
        sums, given = forecasts.sum(axis=0), ~np.isnan(forecasts).all(axis=0)
        for forecaster in np.flatnonzero(given & ~(np.abs(sums - 1) <= SUM_TOLERANCE)):
            problem = f"has probabilities that sum to {sums[forecaster]:g}; they must sum to 1."
            if np.isnan(sums[forecaster]):
                problem = "has a probability for only some classes; give all of them, or none."
            return BadValueError(problem, row, int(forecaster))
    if task.allows_outcome(outcome):
        return None
    if task.probabilities:
        allowed = f"the index of one of {task.outputs} classes" if task.classes else "0 or 1"
        return BadValueError(f"is {outcome:g}; this loss needs {allowed}.", row)
    if abs(outcome) < 1:
        remedy = "percentage loss divides by it. Choose another loss, or leave that outcome empty."
        return BadValueError(f"is {outcome:g}; {remedy}", row)
    return BadValueError(_too_large(outcome), row)


def _too_large(value: float) -> str:
    limit = "not a finite number" if np.isinf(value) else f"beyond the limit of {LARGEST_VALUE:g}"
    return f"is {value:g}, which is {limit}. Correct it, or leave it empty."
