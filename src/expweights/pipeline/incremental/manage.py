"""Looking at a table's state, and taking things out of it."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...core.arrays import Floats
from ...core.errors import InputError
from ...core.files import locked
from ...forecast.losses import LossChoice
from ...forecast.rules.registry import RuleChoice
from ...forecast.scoring import ratio
from ...report.evaluation import Evaluation
from ...report.scores import JsonDict, json_values
from ...report.words import printable
from ...tables.arrange import Arrangement
from ...tables.codes import first_rows
from ...tables.layout import ForecastTable
from ...tables.options import Names, Options, names
from ...tables.record import ModelRecord, RunRecord
from ...tables.table import Table, TableSource, counted, listing, selected
from ...tables.timing import NEVER
from .log import DONE, OPEN, Log, Mask, per_code
from .new_rows import NewRows
from .run import LONG_ABSENCE, run
from .saved import Change, SavedState
from .settings import Settings
from .table import SavedLayout, moment_cells
from .window import log_length

MOST_SERIES_SHOWN, MOST_WEIGHTS_SHOWN = 20, 5


class State:
    """The file that `combine(..., state=path)` keeps. Your own rule or loss must be passed again."""

    def __init__(
        self, path: str | PathLike[str], rule: RuleChoice | None = None, loss: LossChoice = None
    ) -> None:
        self.path, self._rule, self._loss = Path(path), rule, loss

    def __repr__(self) -> str:
        return _text(self.show())

    def _read(self) -> SavedState:
        return SavedState.read(self.path, self._rule, self._loss)

    def show(self) -> JsonDict:
        """The options, and for each series what is pending, its weights and its recent loss.

        The result is plain data. Printing the state gives the same as text.
        """
        state = self._read()
        settings = replace(state.settings, options=state.settings.inherited(Options()))
        log = state.log
        nothing = ForecastTable(Table(pl.DataFrame(), (TableSource(str(self.path), 0),)), {})
        found = run(state, NewRows(settings, SavedLayout.of(settings), nothing, log["id"][:0]))
        arranged, part = found.job.arranged, found.parts[0]
        record = RunRecord.of(str(self.path), found.job.layout, arranged, found.parts, ())
        ours, mean = Evaluation(record, part).by_series
        series = _series_entries(settings, log, arranged, part, ratio(ours, mean))
        options = settings.described()["options"] | {"pool": settings.pooled, "rule_pools": None}
        options |= {"log_length": log_length(settings, len(series)), "prior": settings.prior}
        shown: JsonDict = json_values(
            {
                "file": str(self.path),
                "layout": settings.layout,
                "rule": part.model.rule_name,
                "loss": part.model.loss_name,
                "timing": arranged.timing.sentence,
                "options": {name: value for name, value in options.items() if value is not None},
                "columns": settings.roles.described(),
                "forecasters": sorted(settings.forecasters),
                "absent": found.absent,
                "pending": sum(each["pending"] for each in series),
                "relative_to_mean": ratio(ours.sum(), mean.sum()),
                "undo": [change.description for change in state.changes[::-1]],
                "series": series,
            }
        )
        return shown

    def undo(self) -> str:
        """Take back the latest run or drop that changed the state, and say which that was."""
        with locked(self.path):
            state = self._read()
            if not state.changes:
                raise InputError(
                    f"{self.path}: there is nothing left to undo. To start again, delete the file."
                )
            while state.changes[-1].kind == "apply" and len(state.changes) > 1:
                state = state.undone()
            state.undone().write(self.path)
        return f"Undone: {printable(state.changes[-1].description, 200)}."

    def drop(self, models: Names = None, series: Names = None) -> str:
        """Remove forecasters or series, given by name or pattern, and say which.

        A forecaster is left out of the log and of all later tables. A series starts afresh if it
        comes again; with several id columns, name it like "north / bread", or by one of them.
        """
        if not names(models) and not names(series):
            raise InputError("Name what to drop, in --models or --series.")
        with locked(self.path):
            state = self._read()
            settings, log = state.settings, state.log
            factor = log.factor("series")
            # A series goes by its whole name, or by its value in any one id column.
            labels = [factor.names(), *(cells.to_list() for cells in factor.labels)]
            known = [*chain(*labels)] if settings.roles.series else []
            retired = self._matched("--models", names(models), sorted(settings.forecasters))
            matches = self._matched("--series", names(series), known)
            is_named = np.logical_or.reduce(np.isin(labels, matches))
            gone, is_gone = list(compress(factor.names(), is_named)), is_named[factor.codes]
            if is_gone.all() or (remaining := settings.without(retired)) is None:
                raise InputError(
                    f"{self.path}: that would leave nothing to combine. To start again, delete it."
                )
            what = " and ".join(listing(each) for each in (retired, gone) if each)
            rows, none = log.filter(is_gone), log["id"][:0]
            change = Change(
                f"the drop of {what}", settings, rows, state.next_id, none, none, "drop"
            )
            options = replace(settings.options, exclude=(*settings.options.exclude, *retired))
            replace(
                state,
                settings=replace(remaining, options=options),
                log=log.filter(~is_gone),
                changes=(*state.changes, change),
            ).write(self.path)
        return f"Dropped: {what}."

    def _matched(self, option: str, patterns: tuple[str, ...], among: list[str]) -> list[str]:
        found, held = set(), dict.fromkeys(among)
        for pattern in patterns:
            if not (matches := selected(pattern, held)):
                raise InputError(
                    f"{self.path}: {option} names {pattern!r}, but the state has "
                    f"{listing(held, 30) or 'none'}."
                )
            found.update(matches)
        return sorted(found)


def _series_entries(
    settings: Settings, log: Log, arranged: Arrangement, part: ModelRecord, relative: Floats
) -> list[JsonDict]:
    series, forecasters = arranged.grouping.series, part.outputs.forecasters
    status = log["status"] if arranged.order is None else log["status"][arranged.order]
    is_issued: Mask = np.logical_or.reduce(~np.isnan(part.predictions), axis=1)
    is_pending = is_issued & np.isnan(arranged.outcomes) & (status != DONE)
    # A series that `by` splits has weights for each of its groups, which are averaged.
    first = first_rows((arranged.grouping.pooled_series or arranged.grouping.groups).codes)
    each, members = part.model.next_rows(*arranged.series_labels()[1:])
    owners = series.codes[first]
    each = each.mean(axis=1) / np.bincount(owners)[owners, None]
    members = members if members.size else np.indices(each.shape, np.int32)[1]
    weights: list[dict[str, float]] = [{} for _ in range(series.size)]
    for owner, who, shares in zip(owners.tolist(), members.tolist(), each.tolist(), strict=True):
        for name, share in (
            (forecasters[k], w) for k, w in zip(who, shares, strict=True) if k >= 0
        ):
            weights[owner][name] = weights[owner].get(name, 0.0) + share

    def times(reduce: np.ufunc, among: Mask) -> list[Any]:
        ticks = per_code(reduce, series.codes, arranged.time.ticks, among)
        cells = moment_cells(np.where(ticks > -NEVER, ticks, NEVER), settings.scale, settings.zone)
        return [_plain_time(cell) for cell in cells.to_list()]

    columns = {
        "series": series.names(),
        "rows": np.bincount(series.codes[is_issued], minlength=series.size),
        "log_from": times(np.minimum, status == OPEN),
        "latest": times(np.maximum, is_issued),
        "pending": np.bincount(series.codes[is_pending], minlength=series.size),
        "pending_from": times(np.minimum, is_pending),
        "relative_to_mean": relative,
        "weights": weights,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain_time(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell and cell.isoformat(" ").removesuffix(" 00:00:00")


def _text(shown: JsonDict) -> str:
    def against_mean(relative: float | None) -> str:
        return "-" if relative is None else f"{relative:.2f}"

    def largest(weights: dict[str, float]) -> str:
        weights = {name: weight or 0.0 for name, weight in weights.items()}
        order = sorted(weights, key=lambda name: -abs(weights[name]))[:MOST_WEIGHTS_SHOWN]
        return ", ".join(f"{printable(name, 30)} {weights[name]:.2f}" for name in order)

    options = ", ".join(f"{k}={printable(repr(v), 200)}" for k, v in shown["options"].items())
    lines = [
        f"{printable(shown['file'], 200)}: {shown['layout']}, with the rule {shown['rule']} and "
        f"the loss {shown['loss']}.",
        shown["timing"],
        f"Options: {options}.",
        f"Forecasters: {listing(shown['forecasters'], 30)}.",
    ]
    if shown["absent"]:
        lines.append(f"Absent from the last {LONG_ABSENCE} issues: {listing(shown['absent'], 30)}.")
    lines += [
        f"Pending: {counted(shown['pending'], 'forecast')} without an outcome.",
        f"Recent loss, as a multiple of the plain mean's: {against_mean(shown['relative_to_mean'])}.",
        f"Undo takes back {printable(shown['undo'][0], 200)}."
        if shown["undo"]
        else "Nothing to undo.",
        "",
    ]
    worst = sorted(shown["series"], key=lambda each: -(each["relative_to_mean"] or 0))
    table = [("series", "log from", "latest", "pending", "to mean", "next weights")] + [
        (
            printable(each["series"], 40) or "(all)",
            *("-" if each[k] is None else str(each[k]) for k in ("log_from", "latest", "pending")),
            against_mean(each["relative_to_mean"]),
            largest(each["weights"]),
        )
        for each in worst[:MOST_SERIES_SHOWN]
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if (rest := len(worst) - MOST_SERIES_SHOWN) > 0:
        lines.append(f"and {rest:,} more, which did better. --json has them all.")
    return "\n".join(lines)
