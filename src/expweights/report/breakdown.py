"""Scores for each series, horizon or other label. Targets are never scored together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..forecast.scoring import (
    FIRST_FORECASTER,
    MEAN,
    OURS,
    error_measures,
    point_output,
    ratio,
    score,
    zeroed,
)
from ..forecast.sparse import by_place
from ..tables.codes import Factor, dense_ranks, first_rows
from ..tables.record import RunRecord
from ..tables.table import listing
from .evaluation import Evaluation
from .measures import central_intervals, has_interval_score, usual_intervals
from .scores import JsonDict, fixed_contestants, score_columns

TARGET = "target"
"""The label of a hub's series that tells apart quantities in different units."""

MOST_LISTED, LARGEST_LISTED = 200, 12
"""Of more labels than the first number, a summary keeps the second: those with the most loss."""


def targets(run: RunRecord) -> Factor | None:
    """Each row's target, if there are several."""
    if TARGET not in run.series.labels.columns or run.series.labels[TARGET].n_unique() == 1:
        return None
    return _among(run.series, [TARGET])


def _among(factor: Factor, columns: Sequence[str]) -> Factor:
    """The coarser factor that has only some of the columns."""
    if list(columns) == factor.labels.columns:
        return factor
    coarse = Factor.of(factor.labels.select(columns).get_columns(), factor.size)
    return Factor(coarse.codes[factor.codes], coarse.labels)


def _typed_labels(run: RunRecord, factor: Factor) -> tuple[pl.DataFrame, Ints]:
    """The labels, with numbers as numbers, and the codes in the order of those.

    A series' name stays text if it was text, so that it matches the user's table.
    """
    shown, keys = [], []
    for cells in factor.labels:
        numbers = cells.cast(pl.Int64, strict=False)
        numbers = cells.cast(pl.Float64, strict=False) if numbers.has_nulls() else numbers
        is_number = numbers.is_finite().fill_null(False).all()
        is_number = is_number and numbers.n_unique() == cells.n_unique()
        is_name = cells.name in run.series.labels and cells.name not in run.number_columns
        keys.append((numbers if is_number else cells).rank("dense").to_numpy())
        shown.append(numbers if is_number and not is_name else cells)
    return pl.DataFrame(shown), np.lexsort(keys[::-1]) if keys else np.zeros(1, np.int64)


def _factors(run: RunRecord) -> dict[str, tuple[Factor, list[str]]]:
    """What scores can be split by: a name, and the factor and its columns that it stands for."""
    found = {"series": (run.series, run.series.labels.columns)}
    if run.horizons is not None:
        found["horizon"] = run.horizons, run.horizons.labels.columns
    for column in run.split_series.labels.columns:
        found.setdefault(column, (run.split_series, [column]))
    return found


def scores_by(evaluation: Evaluation, by: Sequence[str]) -> pl.DataFrame:
    """The table of scores for each combination of labels, in their order.

    A forecaster is listed only where it was scored.
    """
    run, task, record = evaluation.run, evaluation.task, evaluation.spared
    known = _factors(run)
    if not by or not set(by) <= known.keys():
        raise InputError(f"These scores can be split by {listing([*known])}, not by {list(by)}.")
    factor = targets(run) or Factor.of([], len(run.outcomes))
    for name in by:
        factor = factor.split(_among(*known[name]))
    order = np.argsort(factor.codes, kind="stable")
    starts = np.searchsorted(factor.codes[order], np.arange(factor.size + 1))
    rounds, outcomes = record.rounds.take(order, starts), run.outcomes[order]
    rivals, ours = [said[order] for said in evaluation.rivals], record.predictions[order]
    ranking, everyone = evaluation.forecaster_totals.ranking(), record.outputs.forecasters
    # Each label's forecasters from the best, and where its tally has them.
    members, table, places = rounds.members, ranking[None], ranking
    if rounds.is_sparse:
        members, table = by_place(members, factor.codes[order], ranking)
        places = np.arange(table.shape[1])
    tally = score(
        task, rounds.forecasts, outcomes, ours, starts, rivals, members, len(places)
    ).tally

    benchmarks = [*evaluation.benchmarks]
    names, kinds, indices = zip(
        *fixed_contestants(task, run.name, len(places), benchmarks), strict=True
    )
    contestants = np.append(indices, FIRST_FORECASTER + places)
    labels, codes = _typed_labels(run, factor)
    is_listed = tally.rows[contestants][:, codes].T > 0
    is_listed[:, : len(names)] = True
    label, turns = np.nonzero(is_listed)
    codes = codes[label]
    own = table[codes % len(table), np.maximum(turns - len(names), 0)]
    scores = pl.DataFrame(
        {"name": (*names, *everyone), "kind": (*kinds, *["forecaster"] * len(everyone))}
    )
    scores = scores[np.where(turns < len(names), turns, len(names) + own)]
    columns = score_columns(task, tally[contestants[turns], codes], bool(benchmarks))
    if has_interval_score(record.outputs.levels):
        columns["wis"] = 2.0 * columns["loss"]
    scores = scores.hstack(pl.DataFrame(columns, nan_to_null=True))
    # A series may be told by a column that is called "name" or "kind".
    keys = [c.gather(codes).alias(c.name + "_label" * (c.name in scores)) for c in labels]
    return pl.DataFrame(keys + scores.get_columns())


def breakdowns(evaluation: Evaluation) -> list[JsonDict]:
    """Our own scores by horizon, by each column of `--by`, and by series."""
    found = []
    for name, factor in _splits(evaluation.run):
        is_listed = np.ones(factor.size, bool)
        if factor.size > MOST_LISTED:
            sizes = np.bincount(factor.codes, evaluation.scored.row_losses[OURS], factor.size)
            codes = np.argsort(-sizes, kind="stable")[:LARGEST_LISTED]
            labels = factor.labels[codes]
            is_listed = np.isin(np.arange(factor.size), codes)
        else:
            labels, codes = _typed_labels(evaluation.run, factor)
            labels = labels[codes]
        rows = slice(None) if is_listed.all() else np.flatnonzero(is_listed[factor.codes])
        columns = _our_scores(evaluation, factor, rows)
        scores = [
            {"label": label[0] if len(label) == 1 else factor.name(code), **_at(columns, code)}
            for code, label in zip(codes.tolist(), labels.rows(), strict=True)
            if columns["rows"][code]
        ]
        if scores:
            omitted = factor.size - len(codes)
            found.append({"by": name, "count": factor.size, "omitted": omitted, "scores": scores})
    return found


def _splits(run: RunRecord) -> Iterator[tuple[str, Factor]]:
    """Yield the splits that have several labels, without the columns that are the same in all."""
    series = run.series.labels.columns
    factors = [] if run.horizons is None else [(run.horizons, run.horizons.labels.columns)]
    taken = {*series, *(column for _, columns in factors for column in columns)}
    factors += [(run.split_series, [c]) for c in run.split_series.labels.columns if c not in taken]
    for factor, columns in [*factors, (run.series, series)]:
        if factor.size == 1:
            continue
        if TARGET in series:  # These may be the rows of one target, which lack some labels.
            codes = dense_ranks(factor.codes)
            factor = Factor(codes, factor.labels[factor.codes[first_rows(codes)]])
        if varying := [c for c in columns if (factor.labels[c] != factor.labels[c][0]).any()]:
            yield " / ".join(varying), _among(factor, varying)


def _our_scores(evaluation: Evaluation, factor: Factor, rows: Ints | slice) -> JsonDict:
    """Each measure, with a value for each of the factor's codes."""
    task, scored, codes = evaluation.task, evaluation.scored, factor.codes[rows]
    said, outcomes = evaluation.record.predictions[rows], evaluation.run.outcomes[rows]

    def summed(values: NDArray[Any]) -> Floats:
        return np.bincount(codes, values, factor.size).astype(np.float64)

    def share(above: Floats, below: Floats) -> Floats:
        return above / np.where(below > 0, below, np.nan)

    ours, mean = (summed(scored.row_losses[who, rows]) for who in (OURS, MEAN))
    count = summed(scored.row_cells[rows] > 0)
    loss = share(ours, count if task.classes else summed(scored.row_cells[rows]))
    found: JsonDict = {
        "rows": count.astype(int),
        "loss": loss,
        "relative_to_mean": ratio(ours, mean),
    }
    found["relative_to_benchmarks"] = {
        name: np.where(summed(cells[rows]) > 0, ratio(summed(a[rows]), summed(b[rows])), np.nan)
        for name, (a, b, cells) in evaluation.benchmark_losses.items()
    }
    point = point_output(task)
    errors = np.full(len(outcomes), np.nan) if point is None else said[:, point] - outcomes
    counts, errors = errors == errors, zeroed(errors)
    terms = counts, np.where(counts, np.abs(outcomes), 0.0), errors, np.abs(errors), errors**2
    found |= error_measures(*map(summed, terms))
    if levels := evaluation.record.outputs.levels:
        found["wis"] = 2.0 * loss if has_interval_score(levels) else np.full_like(loss, np.nan)
        intervals = central_intervals(levels)
        found["coverage"] = {}
        for width in usual_intervals([*intervals]):
            low, high = said[:, intervals[width]].T
            inside = summed((low <= outcomes) & (outcomes <= high))
            found["coverage"][f"{100 * width:g}"] = share(
                inside, summed(~np.isnan(low + high + outcomes))
            )
    return found


def _at(columns: JsonDict, code: int) -> JsonDict:
    return {
        key: _at(values, code) if isinstance(values, dict) else values[code]
        for key, values in columns.items()
    }
