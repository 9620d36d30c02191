"""Weights as the columns of a table: one for each forecaster, or one for all."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..forecast.rounds import Members, Rounds, widened
from ..forecast.sparse import is_too_padded
from .layout import Layout, Outputs


def with_every_forecaster(
    weights: Floats, members: Members, outputs: Outputs, advice: str
) -> Floats:
    """Give sparse rows' weights a column for each forecaster, or refuse with some advice."""
    (rows, count, _), forecasters = weights.shape, len(outputs.forecasters)
    if is_too_padded(rows * count * forecasters, weights.size):
        raise InputError(
            f"A column of weights for each of {forecasters:,} forecasters, in {rows * count:,} "
            f"rows, would be nearly all zeros and fill the memory. {advice}"
        )
    return widened(weights, members, forecasters, 0.0)


def long_weights_table(
    layout: Layout, parts: Sequence[tuple[Outputs, Rounds, Floats, Floats]], positions: Ints
) -> tuple[list[pl.Series], Ints]:
    """Return the columns `model` and `weight`, and each of their rows' index in `positions`.

    A part has its outputs, rounds, weights and offsets. `positions` are rows of the rounds.
    """
    offset = _unused_name("offset", {name for part in layout.outputs for name in part.forecasters})
    pieces = []
    for outputs, rounds, weights, offsets in parts:
        is_given = ~np.isnan(np.dstack([rounds.forecasts[positions], offsets[positions]]))
        rows, output, columns = np.nonzero(is_given)
        is_offset, at = columns == weights.shape[2], positions[rows]
        columns[is_offset] = 0
        who = np.where(is_offset, len(outputs.forecasters), rounds.forecaster_in(at, columns))
        names = pl.Series([*outputs.forecasters, offset]).gather(who)
        names += pl.Series(outputs.suffixes).gather(output)
        values = np.where(is_offset, offsets[at, output], weights[at, output, columns])
        pieces.append(pl.DataFrame({"row": rows, "model": names, "weight": values}))
    table, keys = pl.concat(pieces).sort("row", maintain_order=True), set(layout.roles.keys)
    named = [table[name].alias(_unused_name(name, keys)) for name in ("model", "weight")]
    return named, table["row"].to_numpy()


def weights_table(
    layout: Layout, weights: Sequence[Floats], offsets: Sequence[Floats] | None = None
) -> tuple[list[pl.Series], Ints | None]:
    """Return the columns of weights, and each output row's row in `weights` (None if the same).

    `weights` has an array of rows x outputs x forecasters for each of the layout's outputs. The
    weights get a column or a row for each output, whichever the layout gives the forecasts.
    """
    forecasters = sorted({name for outputs in layout.outputs for name in outputs.forecasters})
    taken = {*forecasters, *layout.roles.keys}
    offset = _unused_name("offset", taken)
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

    suffixes = layout.suffixes
    nothing = np.zeros(len(weights[0]))
    stacked = {
        name: np.column_stack([cells.get((name, suffix), nothing) for suffix in suffixes])
        for name in ([*forecasters] if offsets is None else [*forecasters, offset])
    }
    kept = np.ones((len(nothing), len(suffixes)), bool)
    if offsets is not None and not layout.keeps_rows:
        kept = ~np.isnan(stacked[offset])
    rows, output = np.nonzero(kept)
    # These layouts name forecasters in cells, so a name may clash with a key column.
    keys = {*layout.roles.keys, labels.name}
    columns = [
        _column(
            _unused_name(name, keys | set(stacked)) if name in keys else name, values[rows, output]
        )
        for name, values in stacked.items()
    ]
    return [labels.gather(output), *columns], rows


def _unused_name(name: str, taken: set[str]) -> str:
    return _unused_name(f"{name}_", taken) if name in taken else name


def _column(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)
