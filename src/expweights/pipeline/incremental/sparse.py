"""A state that began dense becomes sparse, for good, once its long table is mostly empty."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...forecast.rounds import left_aligned
from ...forecast.sparse import SparseModel
from ...tables.layout import Outputs
from ...tables.layouts.long import Long
from ...tables.sparse import is_sparse
from .log import Log
from .new_rows import NewRows
from .saved import SavedState


def sparse_if_needed(state: SavedState, new: NewRows) -> SavedState:
    if state.log.forecasts.is_sparse or not _needs_sparse(state.log, new):
        return state
    outputs, parts = state.settings.outputs, list(state.checkpoint.parts)
    for at, part in enumerate(parts[: len(outputs)]):
        parts[at] = part.with_model(SparseModel.of(part.model))
    return replace(
        state,
        checkpoint=replace(state.checkpoint, parts=parts),
        log=_sparse_log(state.log, outputs),
        changes=tuple(replace(c, rows=_sparse_log(c.rows, outputs)) for c in state.changes),
    )


def _needs_sparse(log: Log, new: NewRows) -> bool:
    if new.entries is None or not isinstance(new.layout, Long):
        return False
    both = log.forecasts, new.entries.forecasts
    cells = (len(log) + len(new.entries)) * len(both[0].code_of | both[1].code_of)
    if both[1].is_sparse or not is_sparse(cells, 0):
        return both[1].is_sparse
    return is_sparse(cells, sum(each.count() for each in both))


def _sparse_log(log: Log, parts: tuple[Outputs, ...]) -> Log:
    """The weights that were issued move to the columns of sparse rounds."""
    arrays = dict(log.arrays)
    for at, outputs in enumerate(parts):
        if (weights := arrays.get(name := f"weights {at}")) is not None:
            is_given = np.zeros(weights.shape[::2], bool)
            pairs = [
                (n, s) for n in outputs.forecasters[: weights.shape[2]] for s in outputs.suffixes
            ]
            rows, positions, _ = log.cells(pairs)
            is_given[rows, positions // len(outputs.suffixes)] = True
            arrays[name] = left_aligned(weights, is_given, 0.0)
    return replace(log, forecasts=log.forecasts.as_sparse(), arrays=arrays)
