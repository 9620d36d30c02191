"""Weights as a table, shaped like the forecasts that they weigh."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from .sheet import Layout


def weights_table(
    layout: Layout, weights: Sequence[Floats], offsets: Sequence[Floats] | None = None
) -> tuple[list[pl.Series], Ints | None]:
    """Columns of weights, and the row of `weights` behind each of their rows if not the same.

    `weights` has an array of rows x outputs x forecasters for each of the layout's outputs. Where
    the layout has a column for each output, so do the weights; where it has a row, so do they.
    """
    forecasters = sorted({name for outputs in layout.outputs for name in outputs.forecasters})
    taken = {*forecasters, *layout.roles.keys}
    offset = _unlike("offset", taken)
    cells: dict[tuple[str, str], Floats] = {}
    for part, outputs in enumerate(layout.outputs):
        for at, suffix in enumerate(outputs.suffixes):
            cells |= {
                (name, suffix): weights[part][:, at, k]
                for k, name in enumerate(outputs.forecasters)
            }
            if offsets is not None:
                cells[offset, suffix] = offsets[part][:, at]
    labels = layout.output_labels()
    if labels is None:
        return [_column(name + suffix, values) for (name, suffix), values in cells.items()], None

    suffixes = [suffix for outputs in layout.outputs for suffix in outputs.suffixes]
    nothing = np.zeros(len(weights[0]))
    stacked = {
        name: np.column_stack([cells.get((name, suffix), nothing) for suffix in suffixes])
        for name in ([*forecasters] if offsets is None else [*forecasters, offset])
    }
    kept = np.ones((len(nothing), len(suffixes)), bool)
    if offsets is not None and not layout.keeps_rows:
        kept = ~np.isnan(stacked[offset])
    rows, output = np.nonzero(kept)
    # Here forecasters are named in cells, so one may have the name of a column.
    keys = {*layout.roles.keys, labels.name}
    columns = [
        _column(_unlike(name, keys | set(stacked)) if name in keys else name, values[rows, output])
        for name, values in stacked.items()
    ]
    return [labels.gather(output), *columns], rows


def _unlike(name: str, taken: set[str]) -> str:
    return _unlike(f"{name}_", taken) if name in taken else name


def _column(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)
