"""Find one of a run's forecasts, and take it apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..forecast.loop import make_spans
from ..forecast.rounds import ring_size
from ..forecast.rules.auto import offset_causes
from ..report.explanation import Explanation
from ..tables.options import conditions
from ..tables.record import ModelRecord
from ..tables.table import listing
from ..tables.where import meets
from .output import Output


def explain(output: Output, keys: Mapping[str, object], which: float | str | None) -> Explanation:
    part, column = _choose_output(output, which)
    position = _choose_row(output, part.predictions[:, column], keys)
    explanation = _taken_apart(output, part, column, position)
    if (earlier := _previous(output, part.predictions[:, column], position)) is None:
        return explanation
    return replace(explanation, previous=_taken_apart(output, part, column, earlier))


def _choose_output(output: Output, which: float | str | None) -> tuple[ModelRecord, int]:
    """The part and column of a level or class. By default: the point, the median or the first class."""
    parts = output.parts[: len(output.job.layout.outputs)]
    if which is None:
        return parts[0], int(np.abs(np.subtract(parts[0].outputs.levels or 0.5, 0.5)).argmin())
    known: list[object] = []
    for part in parts:
        known += (labels := list[object](part.outputs.levels or part.outputs.classes or ()))
        if which in labels:
            return part, labels.index(which)
    raise InputError(f"output={which!r} is none of the levels or classes {known}.")


def _choose_row(output: Output, predictions: Floats, keys: Mapping[str, object]) -> int:
    """Of the rows that have these keys, the position of the latest issue's nearest forecast."""
    arranged, table = output.job.arranged, output.forecast_table.table
    positions = output.positions()[meets(table, conditions(keys), strict=True, option="explain")]
    positions = positions[positions >= 0]
    positions = positions[~np.isnan(predictions[positions])]
    if not len(positions):
        raise InputError(f"No row with {dict(keys)} has a forecast to explain.")
    series = arranged.grouping.series
    if len(codes := np.unique(series.codes[positions])) > 1:
        raise InputError(
            f"explain needs one series, and there are {listing(map(series.name, codes.tolist()))}. "
            f"Name it by {listing(series.labels.columns)}."
        )
    issued, times = arranged.timing.issued[positions], arranged.time.ticks[positions]
    return int(positions[np.lexsort((times, -issued))[0]])


def _previous(output: Output, predictions: Floats, position: int) -> int | None:
    arranged = output.job.arranged

    def same(values: Ints) -> np.ndarray:
        return np.asarray(values == values[position])

    issued, horizons = arranged.timing.issued, arranged.grouping.horizons
    is_earlier = same(arranged.grouping.series.codes) & (issued < issued[position])
    is_earlier &= ~np.isnan(predictions)
    at_horizon = is_earlier & (True if horizons is None else same(horizons.codes))
    for candidates in map(np.flatnonzero, (is_earlier & same(arranged.time.ticks), at_horizon)):
        if len(candidates):
            return int(candidates[issued[candidates].argmax()])
    return None


def _taken_apart(output: Output, part: ModelRecord, column: int, position: int) -> Explanation:
    weights, memo = _weights_and_memo(output, part, position)
    values, forecast = (
        part.rounds.forecasts[position, column],
        float(part.predictions[position, column]),
    )
    awake = np.flatnonzero(~np.isnan(values))
    names = [part.outputs.forecasters[k] for k in part.rounds.forecaster_in(position, awake)]
    forecasts = dict(zip(names, values[awake].tolist(), strict=True))
    shares = dict(zip(names, weights[column, awake].tolist(), strict=True))

    terms = [shares[name] * forecasts[name] for name in names]
    offsets, rest = {}, "offset"
    if part.model.rule == "auto" and memo is not None:
        offsets, rest = offset_causes(memo, part.model.task.outputs, column), "outliers and limits"
    offsets = {cause: value for cause, value in offsets.items() if value}
    if abs(left := forecast - sum(terms) - sum(offsets.values())) > 1e-14 * np.abs(terms).sum():
        offsets[rest] = left
    return Explanation(_label(output, part, column, position), forecast, forecasts, shares, offsets)


def _weights_and_memo(
    output: Output, part: ModelRecord, position: int
) -> tuple[Floats, Floats | None]:
    """A row's weights and the rule's memo on it. If they were not kept, its group is played again."""
    rounds, starts, kept = part.rounds, part.rounds.group_starts, part.kept
    if kept is not None and part.memo_rows is not None:
        # The memo is of no use if the row is too old, or if a correction has changed its replay.
        places = np.flatnonzero(part.memo_rows == position)
        is_same = np.array_equal(part.played[position], kept.predictions[position], equal_nan=True)
        return kept.weights[position], kept.memos[places[0]] if len(places) and is_same else None
    group = int(np.searchsorted(starts, position, side="right")) - 1
    row = rounds.take(np.array([position]), (np.arange(len(starts)) > group).astype(np.int64))
    model = part.model
    if kept is None:
        model, order = output.job.fresh_model(part.outputs), rounds.learning_order()
        first, known = starts[group], rounds.known[order[starts[group] : starts[group + 1]]]
        learned = first + np.searchsorted(known, rounds.issued[position], side="right")
        played = model.allocate(rounds.rows, memos=ring_size(rounds.most_waiting()))
        model.run_spans(
            rounds, order, make_spans(group, (first, position), (first, learned)), played
        )
    played = model.forecast(row, keep_weights=True)
    return played.weights[0], played.memos[0]


def _label(output: Output, part: ModelRecord, column: int, position: int) -> str:
    layout, arranged = output.job.layout, output.job.arranged
    series, time = arranged.grouping.series, arranged.time.take(np.array([position]))
    words = [layout.combined_name + part.outputs.suffixes[column]]
    if series.labels.width:
        words.append(f"for {series.name(int(series.codes[position]))}")
    moment = str(time.values()[0]).removesuffix(" 00:00:00").removesuffix(".0")
    words.append(f"in row {moment}" if time.scale == "rows" else f"at {moment}")
    if (horizons := arranged.grouping.horizons) is not None:
        words.append(f"(horizon {horizons.name(int(horizons.codes[position]))})")
    return " ".join(words)
