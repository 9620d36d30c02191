"""The summary of a run as plain data, from which the text, the JSON and the page are made."""

from __future__ import annotations

import numpy as np

from ..forecast.scoring import OURS
from ..tables.codes import first_rows
from .bands import band_measures
from .breakdown import breakdowns, targets
from .evaluation import Evaluation
from .measures import certificate, class_measures, quantile_measures
from .scores import JsonDict, json_values, scores_table
from .verdict import benchmark_verdicts, series_tally, verdict

__all__ = ["Evaluation", "JsonDict", "scores_table", "summarise"]

NEXT_WEIGHTS = (
    "Next weights are those of a row in which all forecasters give one and the same forecast. "
    "Where they differ, auto and the median favour those in the middle."
)


def summarise(evaluations: list[Evaluation]) -> JsonDict:
    """The summary of a run from the evaluation of each model, as strict JSON values."""
    first, *others = evaluations
    run = first.run
    return {
        "timing": run.timing,
        "source": run.source,
        "layout": run.layout,
        "name": run.name,
        "rule": first.record.model.rule_name,
        "rows": len(run.outcomes),
        "groups": run.groups.size,
        "pooled": run.pooled,
        "split_series": run.split_series.size,
        **_described(first),
        "next_weights_meaning": NEXT_WEIGHTS,
        "intervals": _described(others[0]) if others else None,
        "bands": band_measures(run),
        "columns": run.columns,
        "forecasters": sorted(
            {name for record in run.parts for name in record.outputs.forecasters}
        ),
        "notes": list(run.notes),
    }


def _described(evaluation: Evaluation) -> JsonDict:
    record, best, target = evaluation.record, evaluation.best, targets(evaluation.run)
    found: JsonDict = {
        **_compared(evaluation, is_one_target=target is None),
        "scores": evaluation.scores,
        "targets": [
            {"target": name, **_compared(evaluation.of_rows(np.flatnonzero(target.codes == code)))}
            for code, name in enumerate(target.names())
        ]
        if target and best is not None
        else [],
        "next_weights": _next_weights(evaluation),
        "absurd": json_values(_absurd(evaluation)),
        "certificate": None,
    }
    if best is not None:
        tally = evaluation.forecaster_totals[best]
        found["certificate"] = certificate(record, best, tally, evaluation.totals.rows[OURS])
        if evaluation.absurd.rows[best]:  # The bound counts forecasts that the tally leaves out.
            found["certificate"]["bound_relative"] = None
    if sample := evaluation.oracles.sample:
        found["oracle_sample"] = evaluation.score_row(evaluation.run.name, "combined", sample)
    return found


def _compared(evaluation: Evaluation, is_one_target: bool = True) -> JsonDict:
    """How the combination did against its rivals, in the whole table or in one target."""
    record, outcomes, series = evaluation.spared, evaluation.run.outcomes, series_tally(evaluation)
    is_scored = evaluation.best is not None
    found = {
        "loss": record.model.loss_name,
        "scored_rows": int(evaluation.totals.rows[OURS]),
        "verdict": verdict(evaluation, series),
        "benchmarks": benchmark_verdicts(evaluation),
        "series": series,
        "breakdowns": breakdowns(evaluation) if is_scored and is_one_target else [],
    }
    if is_scored and evaluation.task.quantiles:
        # Targets have different units, so no score is averaged over several.
        totals = evaluation.totals if is_one_target else None
        found["quantiles"] = quantile_measures(record, outcomes, evaluation.benchmarks, totals)
    if is_scored and evaluation.task.probabilities:
        found["probabilities"] = class_measures(record, outcomes)
    return {**json_values(found), "scores": evaluation.contestant_scores}


def _absurd(evaluation: Evaluation) -> list[JsonDict]:
    """The forecasters with values rejected as outliers, from the most often rejected."""
    (counts, lowest, highest), names = evaluation.absurd, evaluation.record.outputs.forecasters
    return [
        {"forecaster": names[k], "rows": int(counts[k]), "lowest": lowest[k], "highest": highest[k]}
        for k in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    ]


def _next_weights(evaluation: Evaluation) -> JsonDict:
    """The average of `Result.next_weights` over the series, and over the levels or classes."""
    run, record = evaluation.run, evaluation.record
    groups = series = None
    if len(record.rounds.series):
        rows = first_rows(run.split_series.codes)
        groups = np.searchsorted(record.rounds.group_starts, rows, side="right") - 1
        series = record.rounds.series[rows]
    (weights, members), names = record.model.next_rows(groups, series), record.outputs.forecasters
    if members.size:
        is_taken = members >= 0
        mean = np.bincount(members[is_taken], weights.mean(axis=1)[is_taken], len(names)) / len(
            weights
        )
    else:
        mean = weights.mean(axis=(0, 1))
    return dict(zip(names, json_values(mean), strict=True))
