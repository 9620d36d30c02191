"""Measures besides the loss: coverage of quantiles, accuracy of classes, and regret with its bound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints
from ..forecast.losses import as_task
from ..forecast.scoring import (
    MEAN,
    MEDIAN,
    OURS,
    Tally,
    baselines,
    blocks,
    cell_losses,
    forecasters,
)
from ..tables.record import ModelRecord
from .scores import json_values

COMPARED = ("ours", "mean", "median")
USUAL_INTERVALS = (0.5, 0.8, 0.9, 0.95)


def with_baselines(record: ModelRecord, block: slice | Ints) -> Floats:
    """The combined forecast and the baselines, as `COMPARED` x outputs x rows."""
    baseline = baselines(record.model.task, record.rounds.forecasts[block].T)
    return np.concatenate([record.predictions[block].T[None], baseline])


def _shares(hits: Floats, counts: Floats) -> dict[str, Floats]:
    return dict(zip(COMPARED, hits / np.where(counts > 0, counts, np.nan), strict=True))


def class_probabilities(record: ModelRecord, predictions: Floats) -> Floats:
    """Give a binary forecast, which has one output, an output for each of its two classes."""
    if record.outputs.classes:
        return predictions
    return np.concatenate([1.0 - predictions, predictions], axis=1)


def central_intervals(levels: Sequence[float]) -> dict[float, list[int]]:
    """The outputs at the two ends of each central interval, by its coverage, from the narrowest."""
    return {
        round(levels[high] - levels[low], 9): [low, high]
        for high in range(len(levels))
        for low in range(high)
        if abs(levels[low] + levels[high] - 1.0) < 1e-9
    }


def usual_intervals(widths: list[float]) -> list[float]:
    """The intervals to show, if there are many."""
    if len(widths) <= len(USUAL_INTERVALS):
        return widths
    return [w for w in widths if w in USUAL_INTERVALS] or [widths[len(widths) // 2], widths[-1]]


def has_interval_score(levels: Sequence[float] | None) -> bool:
    """Whether the levels pair up into central intervals, as the weighted interval score needs."""
    return bool(levels and np.allclose(np.add(levels, levels[::-1]), 1.0, 0.0, 1e-9))


def quantile_measures(
    record: ModelRecord, outcomes: Floats, benchmarks: dict[str, Floats], totals: Tally | None
) -> dict[str, Any]:
    """How often each central interval held the outcome and, given `totals`, the interval score.

    The weighted interval score, of Bracher, Ray, Gneiting and Reich, is twice the average pinball loss.
    """

    def named(values: Floats) -> dict[str, Any]:
        theirs = dict(zip(benchmarks, values[len(COMPARED) :], strict=True))
        return dict(zip(COMPARED, values, strict=False)) | (
            {"benchmarks": theirs} if theirs else {}
        )

    levels = record.outputs.levels or ()
    intervals = central_intervals(levels)
    lower, upper = np.array([*intervals.values()], np.int64).reshape(-1, 2).T
    inside, counts = np.zeros((2, len(COMPARED) + len(benchmarks), len(lower)))
    for block in blocks(record.rounds.forecasts):
        theirs = (said[block].T[None] for said in benchmarks.values())
        predictions, outcome = np.vstack([with_baselines(record, block), *theirs]), outcomes[block]
        low, high = predictions[:, lower], predictions[:, upper]
        inside += ((low <= outcome) & (outcome <= high)).sum(axis=-1)
        counts += (~np.isnan(low + high + outcome)).sum(axis=-1)
    shares = (inside / np.where(counts > 0, counts, np.nan)).T
    found: dict[str, Any] = {
        "levels": levels,
        "weighted_interval_score": None,
        "ours_relative": None,
        "coverage": [{"interval": w} | named(s) for w, s in zip(intervals, shares, strict=True)],
    }
    if totals is not None and has_interval_score(levels):
        first = forecasters(record.model.forecasters).stop
        shown = totals[[OURS, MEAN, MEDIAN, *range(first, first + len(benchmarks))]]
        found["weighted_interval_score"] = named(2.0 * shown.average(record.model.task))
        found["ours_relative"] = named(shown.ours_relative)
    return found


def class_measures(record: ModelRecord, outcomes: Floats) -> dict[str, Any]:
    """Brier score, log loss, and the accuracy of the likeliest class. Ties share the credit."""
    classes = record.outputs.classes
    tasks = [as_task(loss, None, classes)[0] for loss in ("brier", "log")]
    sums, rows = np.zeros((3, len(COMPARED))), np.zeros(len(COMPARED))
    for block in blocks(record.rounds.forecasts):
        predictions, outcome = with_baselines(record, block), outcomes[block]
        counts = ~np.isnan(predictions[0, 0] + outcome)
        predictions, outcome = predictions[..., counts], outcome[counts]
        sums[:2] += [cell_losses(task, predictions, outcome).sum(axis=(1, 2)) for task in tasks]
        probabilities = class_probabilities(record, predictions)
        likeliest = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-12
        observed = likeliest[:, outcome.astype(np.int64), np.arange(len(outcome))]
        sums[2] += (observed / likeliest.sum(axis=1)).sum(axis=-1)
        rows += len(outcome)
    names = ("brier_score", "log_loss", "accuracy")
    return {"classes": classes} | {n: _shares(s, rows) for n, s in zip(names, sums, strict=True)}


def certificate(
    record: ModelRecord, rival: int, tally: Tally, scored_rows: float
) -> dict[str, Any]:
    """Regret and its bound against each forecaster, summed over the groups that scored it.

    Those against the `rival`, whose `tally` is given, are also put in the units of its average loss.
    """
    model, names = record.model, record.outputs.forecasters
    regrets, bounds = model.summed_certificate()
    is_scaled = model.is_scaled
    count = float(tally.rows if model.task.classes else tally.cells)
    # A saved model has also learned from rows that are no longer shown.
    learned = int(model.outcomes_learned().sum())
    has_history = record.kept is not None and learned > scored_rows
    count *= learned / scored_rows if has_history else 1.0
    is_comparable = tally.loss > 0 and not (is_scaled or has_history)
    each = zip(names, json_values(regrets), json_values(bounds), strict=True)
    figures = {
        "against": names[rival],
        "regret": regrets[rival],
        "bound": bounds[rival],
        "why_none": None if np.isfinite(bounds[rival]) else _why_none(record, rival),
        "regret_per_row": regrets[rival] / count,
        "bound_per_row": bounds[rival] / count,
        "bound_relative": bounds[rival] / tally.loss if is_comparable else None,
        "scaled": is_scaled,
    }
    by_name = {name: {"regret": regret, "bound": bound} for name, regret, bound in each}
    return {**json_values(figures), "forecasters": by_name}


def _why_none(record: ModelRecord, rival: int) -> str:
    model = record.model
    if model.rule in ("mean", "median"):
        return f"the {model.rule} learns nothing"
    if model.rule == "ridge":
        return "ridge weighs rows by their recent noise, for which no bound is proven"
    if not model.task.certifiable:
        return "your loss is not known to be convex; pass it as ew.ConvexLoss if it is"
    if model.setting.has_prior and model.setting.prior[rival] == 0.0:
        return "the prior gives this forecaster no weight"
    if not isinstance(model.rule, str):
        return "your own learner states no bound that applies here"
    return f"{model.rule} has no proven bound against a forecaster with these options"
