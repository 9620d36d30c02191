"""Refuse columns of numbers whose values show that they are no forecasts.

Outcomes are looked at only to refuse a table, never to choose among its columns.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..forecast.replay import replay
from .derived import History, derived_columns, rounding_units
from .keys import Keys
from .layout import ForecastTable, Layout
from .options import COMBINED, HUB_MODEL
from .read.date_order import REGULAR_SHARE, regularity, spell_dates
from .read.numbers import holds_numbers, numbers
from .read.times import DAY, Times
from .table import listing, matching, normalised, selected

# Columns are judged on runs of consecutive rows, spread over the table.
RUNS, RUN_ROWS = 6, 40
# Only so many columns are judged one by one: those furthest from the outcomes.
MOST_SUSPECTS = 30
# Of the forecasters of a sparse table, only so many are sampled.
MOST_SAMPLED = 300
# A formula must hold on this share of the rows, and on so many that chance cannot explain.
NEARLY_ALL, LEAST_ROWS = 0.9, 4
HORIZON_NAME = re.compile(
    r"(.*[_.-])?(h|hz|fh|horizon|ahead|lead|leads|leadtime|lead_\w+|steps?|lag)"
    r"|.*(horizon|ahead|(days|weeks|months|hours)_(out|before|prior))(_?(days|weeks|months|hours))?"
)
LONGEST_HORIZON = 366
# Numbers that count time: the lowest, the highest, the count in 1970, and the days in one unit.
TIME_SCALES = (
    (1900, 2100, 1970, 365.2425),  # years
    (2e4, 8e4, 25_569, 1),  # a spreadsheet's serial dates
    (6e8, 4e9, 0, 1 / 86_400),  # Unix seconds
    (6e11, 4e12, 0, 1 / 86_400e3),
    (6e17, 4e18, 0, 1 / 86_400e9),
)
STEPS_IN_DAYS = np.array([1 / 96, 1 / 48, 1 / 24, 1 / 4, 1, 7, 14, 30.4, 91.3, 182.6, 365.25])
# A time in disguise lies within this many days of the row's own.
NEAR_DAYS = 800


@dataclass(frozen=True)
class _Sample:
    """Some rows of a table, with a line of `values` for each of `names`."""

    names: list[str]
    values: Floats
    outcomes: Floats
    time: Times

    def fill(self, at: int) -> Floats:
        column: Floats = self.values[at]
        return column[~np.isnan(column)]


def refuse_non_forecasts(
    layout: Layout, forecast_table: ForecastTable, keys: Keys, outcomes: Floats
) -> None:
    options, outputs = layout.options, layout.outputs[0]
    stated = (*options.models, *options.saved_names)
    everyone = set(outputs.forecasters)
    doubtful = everyone - {found for name in stated for found in matching(name, everyone)}
    if outputs.kind != "point" or not doubtful:
        return
    history = History.of(keys, outcomes)
    sample, ordered = _sample(layout, forecast_table, keys, outcomes, history.rows)
    with np.errstate(all="ignore"):
        is_known = ~np.isnan(sample.outcomes)
        centre = sample.outcomes if is_known.any() else _medians(sample.values.T)
        errors, level = _medians(abs(sample.values - centre)), _medians(abs(centre)[None])[0]
        worst = [at for at in np.argsort(-errors) if sample.names[at] in doubtful]
        formulas, answers = _formulas(sample), (~np.isnan(sample.values)).sum(axis=1)
        # A forecaster who is exactly right, or seldom answers, is no measure of the others.
        is_measure = (errors > 0) & (answers >= min(10, answers.max(initial=0)))
        derived = derived_columns(history, sample.names, ordered, errors, worst)
        found = {name: f"is computed from {source}" for name, source in derived.items()}
        for at in worst[:MOST_SUSPECTS]:
            best = np.delete(errors, at).min(initial=np.inf, where=np.delete(is_measure, at))
            is_apart = errors[at] > max(5 * best if best < np.inf else 0, level / 20)
            name, column = sample.names[at], sample.fill(at)
            if source := _computed_from(sample, at, formulas, errors):
                found[name] = f"is computed from the outcome and {source}"
            elif is_apart and errors[at] > level / 2 and _shadows_outcome(sample, at):
                found[name] = "is far from the outcome, and is filled in only where the outcome is"
            elif is_apart and _is_time(sample, at):
                found[name] = "holds dates or times, written as numbers"
            elif len(column) and _is_horizon(forecast_table, name, column, centre, is_apart):
                found[name] = "holds small whole numbers, as a horizon or a label does"
    if found:
        reasons = "; ".join(f"{listing([name])} {found[name]}" for name in sorted(found)[:12])
        raise forecast_table.table.refusal(
            f"{reasons}. That is no forecast: name it in --exclude, or in --time, --issued or --id "
            "if it has that role. If it is a forecast, list the forecasters in --models."
        )


def refuse_overwriting(layout: Layout, forecast_table: ForecastTable, issued: Ints) -> None:
    """Refuse a `--name` that a real forecaster has.

    Our own earlier output is known by its start: with nothing learned, it is the mean, the median
    or the default rule's blend of the two.
    """
    options, name, earlier = layout.options, layout.combined_name, forecast_table.earlier_output
    is_settled = name in (COMBINED, HUB_MODEL) or options.saved_names
    if earlier is None or is_settled or any(selected(n, [name]) for n in options.exclude):
        return
    outputs = replace(layout.outputs[0], suffixes=layout.outputs[0].suffixes[:1])
    given = forecast_table.stacked(outputs)[0][:, 0]
    rows = np.flatnonzero(~np.isnan(given).all(axis=1))
    values = earlier.to_numpy()
    if not len(rows) or np.isnan(values).all():
        return
    rows = rows[issued[rows] == issued[rows].min()]
    given, values = given[rows], values[rows]
    spread = np.nanmax(given, axis=1) - np.nanmin(given, axis=1)
    tolerance = np.minimum(_rounding_unit(values) / 2, spread / 100) + 1e-9 * abs(values)
    centres = np.array([np.nanmean(given, axis=1), np.nanmedian(given, axis=1)])
    is_ours = (abs(centres - values) <= tolerance).any(axis=0)
    is_between = (centres.min(axis=0) < values) & (values < centres.max(axis=0))
    if is_between.mean() >= 0.5 > is_ours.mean():
        blend = replay(given, np.full(len(rows), np.nan)).predictions
        is_ours |= abs(blend - values) <= tolerance
    if is_ours.mean() < 0.5:
        raise forecast_table.table.refusal(
            f"--name would overwrite the forecasts of {name!r}. Pass another --name; or, if they "
            "are an earlier run's output, also name them in --exclude."
        )


def _sample(
    layout: Layout, forecast_table: ForecastTable, keys: Keys, outcomes: Floats, further: Ints
) -> tuple[_Sample, Floats]:
    """A sample of the table, and the same columns' values on some `further` rows."""
    table = forecast_table.table
    starts = np.linspace(0, max(len(table) - RUN_ROWS, 0), RUNS).astype(np.int64)
    own: Ints = np.unique(np.minimum(starts[:, None] + np.arange(RUN_ROWS), len(table) - 1))
    rows = np.append(own, further)
    names, points = forecast_table.points(rows, MOST_SAMPLED)
    values = [*points]
    # An error may be that of a forecast which is itself left out.
    others = [c for c in (*layout.roles.excluded, *layout.roles.unused) if c in table]
    rest = table.select(others).take(rows) if others else table
    for column in others:
        with suppress(InputError):
            if holds_numbers(rest[column]):
                values.append(numbers(rest, column))
                names.append(column)
    lines = np.array(values, np.float64).reshape(len(names), len(rows))
    sample = _Sample(names, lines[:, : len(own)], outcomes[own], keys.time.take(own))
    return sample, lines[:, len(own) :]


def _medians(lines: Floats) -> Floats:
    """Each line's lower median, without its NaNs. It is NaN for an empty line."""
    middle = np.maximum((~np.isnan(lines)).sum(axis=1) - 1, 0) // 2
    medians: Floats = np.sort(lines, axis=1)[np.arange(len(lines)), middle]
    return medians


def _formulas(sample: _Sample) -> tuple[Floats, Floats]:
    """What may be set against the outcome, and the size of each usual measure of the difference.

    The references are the sample's columns and the previous outcome. The sizes are formulas x
    references x rows.
    """
    y = sample.outcomes
    f = np.vstack([sample.values, np.append(np.nan, y[:-1])])
    error = y - f
    shares = [error / y, error / f, y / f, f / y, 2 * error / (abs(y) + abs(f))]
    shares += [1 - abs(error / y), 1 - abs(error / f)]
    return f, abs(np.array([error, error**2, *shares, *(100 * share for share in shares)]))


def _computed_from(
    sample: _Sample, at: int, formulas: tuple[Floats, Floats], errors: Floats
) -> str | None:
    """What else a column is computed from, if it is an error, a ratio or a running total."""
    (references, sizes), column, y = formulas, sample.values[at], sample.outcomes
    rounding = _rounding_unit(sample.fill(at))
    # Rows on which a formula is trivially true, or rounding hides it, are no evidence.
    telling = (abs(column) > 2 * rounding) & (abs(y) > 0) & (column != y)
    if len(rows := np.flatnonzero(telling)) < LEAST_ROWS:
        return None
    tolerance = 0.5001 * rounding + 1e-6 * abs(column)
    is_added = abs(np.diff(column) - y[1:]) <= 3 * tolerance[1:]
    # Among small counts, rounding hides whether a forecast grew by the outcome or only changed.
    is_plain = telling[1:] & (np.minimum(abs(y[1:]), abs(y[:-1])) > 3 * tolerance[1:])
    if all(is_added[among].sum() > 0.75 * among.sum() for among in (telling[1:], is_plain)):
        return "its earlier values, as a running total" if len(np.unique(y[rows])) > 3 else None
    # An error may have been rounded apart from the outcome and the forecast that made it.
    slack = np.zeros((len(sizes), 1, 1))
    slack[0] = rounding if rounding < 1 else 0
    probes = rows[:: max(len(rows) // 4, 1)]
    hits = abs(sizes[:, :, probes] - abs(column[probes])) <= tolerance[probes] + slack
    for formula, other in np.argwhere(hits.any(axis=2)):
        is_column = other < len(sample.names)
        # Variance = Actual - Budget holds for Budget too. The one further from the outcome is it.
        if is_column and (other == at or (formula == 0 and errors[other] > errors[at])):
            continue
        size = sizes[formula, other]
        usable = np.isfinite(size) & ~np.isnan(column)
        holds = abs(size - abs(column)) <= tolerance + slack[formula, 0, 0]
        evidence = holds & telling & (column != references[other])
        if (
            holds[usable].mean() >= NEARLY_ALL
            and len(np.unique(column[evidence])) >= LEAST_ROWS - 1
            and evidence.sum() >= max(LEAST_ROWS, NEARLY_ALL * (usable & telling).sum())
            and not _fits_as_well(column, size, y, usable)
        ):
            return listing([sample.names[other]]) if is_column else "the outcome before it"
    return None


def _fits_as_well(column: Floats, size: Floats, y: Floats, rows: np.ndarray) -> bool:
    """Whether a column is no closer to a formula than to the outcome: y / 100 in percent is y."""
    return bool(abs(abs(column) - size)[rows].sum() * 2 >= abs(column - y)[rows].sum())


def _rounding_unit(values: Floats) -> float:
    """The largest of 1, 0.1, 0.01, ... that all the values are multiples of, or 0."""
    return min(float(rounding_units(values[None])[0]), 1.0)


def _shadows_outcome(sample: _Sample, at: int) -> bool:
    is_missing = np.isnan(sample.outcomes)
    awaited = is_missing & ~np.isnan(sample.values).all(axis=0)
    is_alike = (np.isnan(sample.values[at]) == is_missing).all()
    return bool(is_alike and awaited.sum() >= 2 and len(np.unique(sample.fill(at))) >= LEAST_ROWS)


def _is_time(sample: _Sample, at: int) -> bool:
    column, time = sample.fill(at), sample.time.take(np.flatnonzero(~np.isnan(sample.values[at])))
    distinct = np.unique(column)
    if len(distinct) >= 3 and spell_dates(distinct):
        return True
    if time.scale == "numbers" and len(distinct) >= 3:
        own = time.values().to_numpy()
        # An outcome that itself rises with the time has forecasts that do too.
        drifts = np.ptp(own - column), np.ptp(sample.time.values().to_numpy() - sample.outcomes)
        if drifts[0] < np.ptp(own) / 4 and drifts[1] != 0 and np.isin(column, own).mean() > 0.5:
            return True
    changes = np.diff(column)
    is_monotone = max((changes >= 0).sum(), (changes <= 0).sum()) >= REGULAR_SHARE * len(changes)
    for low, high, origin, unit in TIME_SCALES:
        if not low <= distinct[0] <= distinct[-1] <= high:
            continue
        days = (column - origin) * unit
        is_near = time.are_dates and (abs(days - time.wall / DAY) <= NEAR_DAYS).all()
        if is_near and (len(distinct) > 1 or column[0] % 100):
            return True
        if len(distinct) >= 3 and is_monotone and regularity(days) >= REGULAR_SHARE:
            return bool((abs(np.median(np.diff(distinct)) * unit / STEPS_IN_DAYS - 1) < 0.1).any())
    return False


def _is_horizon(
    forecast_table: ForecastTable, name: str, column: Floats, outcomes: Floats, is_apart: bool
) -> bool:
    if (column % 1).any() or column.min() < -1 or column.max() > LONGEST_HORIZON:
        return False
    is_constant = np.ptp(column) == 0
    if HORIZON_NAME.fullmatch(normalised(name)) and (is_constant or is_apart):
        return True
    # A constant forecast may be small and whole too, so by itself that needs an integer's type.
    table = forecast_table.table
    if not (is_apart and name in table and column.max() > 0):
        return False
    is_integer = table[name].head(RUN_ROWS).cast(pl.String).cast(pl.Int64, strict=False).count() > 0
    return is_integer and bool(column.max() < np.nanquantile(abs(outcomes), 0.05) / 2)
