"""`compare`: every rule on one table, ranked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import InputError
from ..forecast.rules.registry import RULES, RuleChoice, as_rule
from ..report.ranking import PlayedRule, ranking, ranking_text
from ..report.summary import JsonDict, scores_table
from ..tables.options import names
from ..tables.read.frames import Frame
from .cluster import as_cluster_frame
from .combine import combine
from .job import locating_errors
from .progress import reporting

BASELINES = ("mean", "median")


@dataclass(frozen=True, repr=False)
class Comparison:
    """Rules ranked by their loss on one table. Print it."""

    scores: Frame
    """From the best: name, kind, loss, rows, relative_to_mean, and the test's results.

    Those are statistic, p_value, the interval from low to high, and answer.
    """

    summary: JsonDict
    """The same as plain data, with the timing and notes. It is what `--json` prints."""

    def __repr__(self) -> str:
        return ranking_text(self.summary)


def compare(
    table: object,
    *,
    rules: str | Sequence[str] | Mapping[str, RuleChoice] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Comparison:
    """Play several rules on a table, and rank them with the plain mean and median.

    Each gets the verdict's test, Diebold-Mariano against the plain mean, whose statistic is negative
    if the rule did better. A table of points with intervals is ranked by its points.

    Args:
        table: As for `combine`. It is read and arranged once.
        rules: Names, or a mapping from your own labels to rules. By default, all that suit the loss.
        options: Those of `combine` for the loss, prior, columns, timing and sharing.

    Example:
        >>> import polars as pl
        >>> table = pl.DataFrame({"y": [10.0] * 50, "ets": [10.0] * 50, "gbm": [14.0] * 50})
        >>> compare(table, rules="squint").scores["name"].to_list()
        ['squint', 'mean', 'median']
    """
    if "rule" in options or "state" in options or as_cluster_frame(table) is not None:
        raise InputError("compare takes a local table and rules=, and neither rule= nor state=.")
    chosen = _chosen(rules)
    first = next(iter(chosen.values()), "mean")
    result = combine(table, rule=first, progress=progress, **options)
    part, job, notes = result.run.parts[0], result._job, list(result.run.notes)

    def played() -> Iterator[PlayedRule]:
        rounds = part.rounds.in_memory()
        with reporting(progress, part.rounds.rows * (len(chosen) - 1)) as report:
            for name, rule in chosen.items():
                if rule is first:
                    yield name, part.predictions, part.model.absurd
                    continue
                try:
                    model = replace(job, rule=rule).fresh_model(part.outputs)
                except InputError as error:
                    if rules is not None:
                        raise
                    notes.append(f"Left out {name}. {str(error).split('. ')[0].rstrip('.')}.")
                    continue
                with locating_errors(job.layout, job.arranged, part.outputs):
                    predictions = model.run(rounds, progress=report).predictions
                yield name, predictions, model.absurd

    summary: JsonDict = ranking(result.run, played()) | {"notes": notes}
    return Comparison(result._frame.like(scores_table(summary["scores"])), summary)


def _chosen(rules: str | Sequence[str] | Mapping[str, RuleChoice] | None) -> dict[str, RuleChoice]:
    if isinstance(rules, Mapping):
        return {str(label): rule for label, rule in rules.items()}
    if not (
        rules is None or (isinstance(rules, Sequence) and all(isinstance(r, str) for r in rules))
    ):
        raise InputError("rules takes names, or a mapping such as {'mine': make_learner}.")
    wanted = RULES if rules is None else (str(as_rule(name)) for name in names(rules))
    return {name: name for name in wanted if name not in BASELINES}
