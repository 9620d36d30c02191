"""The table of scores. It needs only sums, so a partitioned table can have it too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..core.arrays import Floats
from ..forecast.losses import Task
from ..forecast.scoring import FIRST_FORECASTER, MEAN, MEDIAN, OURS, Tally, forecasters

JsonDict = dict[str, Any]

LAST_OUTCOME = "last outcome"


def has_last_outcome(task: Task) -> bool:
    """Repeating the last outcome with certainty is no rival to a probability."""
    return not task.probabilities


def fixed_contestants(
    task: Task, combined: str, forecasters: int, benchmarks: Sequence[str]
) -> list[tuple[str, str, int]]:
    """The name, kind and index in the tally of those who are listed before the forecasters.

    After the forecasters, a tally has the benchmarks and then the last outcome.
    """
    rivals = FIRST_FORECASTER + forecasters
    return [
        (combined, "combined", OURS),
        ("mean", "baseline", MEAN),
        ("median", "baseline", MEDIAN),
        *[(LAST_OUTCOME, "baseline", rivals + len(benchmarks))] * has_last_outcome(task),
        *((name, "benchmark", at) for at, name in enumerate(benchmarks, rivals)),
    ]


def score_columns(task: Task, tally: Tally, has_benchmarks: bool) -> dict[str, Floats]:
    return {
        "loss": tally.average(task),
        "rows": np.asarray(tally.rows).astype(np.int64),
        "relative_to_mean": tally.relative_to_mean,
        **tally.error_measures,
        **({"ours_relative": tally.ours_relative} if has_benchmarks else {}),
    }


def score_rows(
    task: Task, combined: str, names: Sequence[str], benchmarks: Sequence[str], totals: Tally
) -> list[JsonDict]:
    columns = json_values(score_columns(task, totals, bool(benchmarks)))
    ranking = totals[forecasters(len(names))].ranking().tolist()
    ranked = [(names[k], "forecaster", FIRST_FORECASTER + k) for k in ranking]
    return [
        {"name": name, "kind": kind} | {key: values[at] for key, values in columns.items()}
        for name, kind, at in fixed_contestants(task, combined, len(names), benchmarks) + ranked
    ]


def scores_table(scores: list[JsonDict]) -> pl.DataFrame:
    """The scores as a frame. An all-empty column gets a float type."""
    return pl.DataFrame(scores, infer_schema_length=None).cast({pl.Null: pl.Float64})


def json_values(value: Any) -> Any:
    """Convert to Python's own types, with None for a number that is not finite."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fi":
        return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
