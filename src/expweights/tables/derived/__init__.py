"""Find columns that are computed from their row's own outcome, and so are no forecasts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats
from .directions import following_columns
from .exact import are_moving_quantiles, are_rescaled, are_weighted_averages, rounding_units
from .history import History

__all__ = ["History", "derived_columns", "rounding_units"]

# Of many columns, so many of the worst, of the best and of the most suspicious are judged.
MOST_SUSPECTS = 30
# On a pure wave any formula fits. Directions need more surprise in the outcomes than values do.
LEAST_SURPRISE_FOR_DIRECTIONS, LEAST_SURPRISE_FOR_VALUES = 0.05, 0.002


def derived_columns(
    history: History, names: Sequence[str], values: Floats, errors: Floats, doubtful: Sequence[int]
) -> dict[str, str]:
    """Say how each `doubtful` column is computed from the outcome, if it is. The worst come first.

    `values` has a line for each of `names` on the history's rows, and `errors` its typical error.
    """
    if not len(doubtful):
        return {}
    suspects = _suspects(history, values, doubtful)
    columns = values[suspects]
    units = rounding_units(columns)
    is_average = are_weighted_averages(history, columns, units)
    is_average |= are_moving_quantiles(history, columns, units)
    is_rescaled = are_rescaled(history, columns, units)
    if is_rescaled.any() and _is_made_up(history, columns):
        return {}
    exact = {
        names[at]: "the outcome" + (" in another unit" if rescaled else " and earlier outcomes")
        for at, rescaled, average in zip(suspects, is_rescaled, is_average, strict=True)
        if rescaled or average
    }
    following = following_columns(history, names, values, errors, suspects)
    surprise = history.surprise() if exact or following else 0
    if surprise > LEAST_SURPRISE_FOR_DIRECTIONS:
        return following | exact
    return exact if surprise > LEAST_SURPRISE_FOR_VALUES else {}


def _is_made_up(history: History, columns: Floats) -> bool:
    """Whether all of several columns are exact lines in the outcome, as in a table to try us on."""
    lines = np.vstack([history.lagged[0], columns])
    lines = lines[:, np.isfinite(lines).all(axis=0)]
    if len(columns) < 2 or lines.shape[1] < 3:
        return False
    return not (abs(np.corrcoef(lines)[0]) < 1 - 1e-12).any()


def _suspects(history: History, values: Floats, doubtful: Sequence[int]) -> list[int]:
    """The worst columns, the best, and of the rest those that are given and move as the outcome."""
    if len(doubtful) <= 3 * MOST_SUSPECTS:
        return list(doubtful)
    rest = np.array(doubtful[MOST_SUSPECTS:-MOST_SUSPECTS])
    lines = np.vstack([history.lagged[0], values[rest]])
    changes = lines - history.before(lines)
    is_given = np.isfinite(changes + changes[0])
    changes[~is_given] = 0
    changes /= np.linalg.norm(changes, axis=1, keepdims=True)
    likeness = abs(np.einsum("cr,r->c", changes[1:], changes[0])) + is_given[1:].mean(axis=1)
    alike = rest[np.sort(np.argsort(-likeness)[:MOST_SUSPECTS])]
    return [*doubtful[:MOST_SUSPECTS], *alike, *doubtful[-MOST_SUSPECTS:]]
