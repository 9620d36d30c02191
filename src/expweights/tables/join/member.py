"""One tool's frame: its keys, under whatever names the tool gives them, and its forecasts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ..arrange import read_keys
from ..keys import Keys
from ..layout import Layout
from ..layouts import recognise
from ..layouts.conventions import OUTCOMES, TIMESTAMPS, series_columns
from ..layouts.long import Long
from ..layouts.names import Forecasts
from ..layouts.wide import Wide
from ..options import Options
from ..read.numbers import all_whole, holds_forecasts, holds_numbers
from ..read.times import holds_dates
from ..roles import TIME, at_most_one, is_index
from ..suspects import HORIZON_NAME
from ..table import Table, listing, normalised, selected

# Columns that number the windows of a backtest. A list of frames is given the first.
WINDOWS = ("expweights window", "fold", "window")
# The name under which a forecast is read if it is named after the outcome.
FORECAST = "forecast"


@dataclass(frozen=True)
class Member:
    """A frame with a row for each target, whatever its layout was."""

    name: str
    table: Table
    layout: Layout
    keys: Keys
    forecasts: Forecasts
    outcomes: Floats | None
    # If the frame states no issues but has windows, each row's window. A window is one issue.
    windows: Ints | None
    notes: tuple[str, ...]

    @classmethod
    def read(cls, name: str, table: Table, options: Options) -> Member:
        own = _own_options(table, options)
        table, own = _with_lone_forecast(table, own)
        if normalised(name) in OUTCOMES or name == options.target:
            return cls._of_outcomes(name, table, own)
        layout = recognise(table, own)
        if not isinstance(layout, Wide | Long) or layout.roles.time is None:
            raise table.refusal(
                "a frame to be joined needs a time, and a column of forecasts for each model or "
                "the columns 'model' and 'value'. Name the time in --time."
            )
        _refuse_hidden_timing(table, layout, options)
        found = layout.read(table)
        table, roles = found.table, layout.roles
        keys = read_keys(table, layout)
        has_outcomes = roles.outcome is not None and roles.outcome in table
        return cls(
            name,
            table,
            layout,
            keys,
            _named(name, table, dict(found.columns()), options),
            layout.outcomes(table, str(roles.outcome)) if has_outcomes else None,
            None if keys.issued or options.issued_at else _windows(table),
            (*table.notes, *found.notes),
        )

    @classmethod
    def _of_outcomes(cls, name: str, table: Table, own: Options) -> Member:
        """A frame that is given under a name such as "actuals", and has one column of numbers."""
        member = cls.read(FORECAST, table, replace(own, target=None))
        if len(member.forecasts) > 1 or member.outcomes is not None:
            raise table.refusal(f"as {name!r} it holds the outcomes, so it needs just one column.")
        (cells,) = member.forecasts.values()
        return replace(member, name=name, forecasts={}, outcomes=cells.to_numpy(), windows=None)


def _own_options(table: Table, options: Options) -> Options:
    """The options for one frame: the user's names where it has them, or else its tool's."""

    def present(name: str | None) -> str | None:
        return name if name is not None and table.resolve([name]) else None

    excluded = [c for pattern in options.exclude for c in selected(pattern, table.columns)]

    def usual(columns: Sequence[str], role: str, option: str) -> str | None:
        return at_most_one(table, [c for c in columns if c not in excluded], role, option)

    series = tuple(filter(present, options.id))
    if not series and (column := usual(series_columns(table), "the series", "--id")):
        series = (column,)
    time = present(options.time)
    if time is None and not table.named(*TIME):
        time = usual(table.named(*TIMESTAMPS), "the time", "--time")
    outcomes = [c for c in table.named(*OUTCOMES) if holds_numbers(table[c])]
    is_scored = bool(table.named("model")) and not table.named("value")
    target = present(options.target)
    if target is None and not (table.named("y") or is_scored):
        target = usual(outcomes, "the outcome", "--target")
    own = Options(
        target=target,
        time=time,
        id=series,
        issued=present(options.issued),
        known=present(options.known),
        by=tuple(filter(present, options.by)),
        timezone=options.timezone,
    )
    spared = {*table.resolve([*series, *filter(None, (target, time, own.issued, own.known))])}
    unused = (*excluded, *table.named(*WINDOWS), *table.resolve(c for c, _ in options.where))
    spared |= {*table.named(*TIME, "horizon"), *table.resolve(own.by)}
    return replace(own, exclude=tuple(c for c in dict.fromkeys(unused) if c not in spared))


def _with_lone_forecast(table: Table, own: Options) -> tuple[Table, Options]:
    """Darts names a forecast after its outcome. With no other numbers, `y` is the forecast."""
    outcome = table.resolve([own.target or "y"])
    keys = (*own.id, *own.by, *own.exclude, own.time, own.issued, own.known, *TIME, "cutoff")
    taken = {*outcome, *table.resolve(filter(None, keys)), *table.named("horizon")}
    others = [c for c in table.columns if c not in taken and not is_index(table, c)]
    if not outcome or any(holds_forecasts(table[c]) and not holds_dates(table[c]) for c in others):
        return table, own
    frame = table.frame.drop(FORECAST, strict=False).rename({outcome[0]: FORECAST})
    return replace(table, frame=frame), replace(own, target=None)


def _refuse_hidden_timing(table: Table, layout: Layout, options: Options) -> None:
    """Refuse a column that may say when forecasts were issued, and that the join would drop."""
    roles = layout.roles
    unused = [*roles.unused, *(c for c in table.index if c not in (*roles.keys, *roles.excluded))]
    dated = [column for column in unused if holds_dates(table[column])]
    if roles.issued is not None and layout.options.issued is None:
        if normalised(roles.issued) != "cutoff":
            dated.append(roles.issued)
        elif options.issued is not None and normalised(options.issued) != "cutoff":
            raise table.refusal(
                f"it has a 'cutoff', the last period seen, but --issued names {options.issued!r}, "
                "a moment. Say when forecasts were issued in the same way in every frame."
            )
    if dated and roles.issued in (None, *dated):
        raise table.refusal(
            "it may say when the forecasts were issued. Name it in --issued or --exclude.",
            column=dated[0],
        )
    for column in roles.free(table):
        is_count = holds_forecasts(table[column]) and all_whole(table[column])
        if is_count and HORIZON_NAME.fullmatch(normalised(column)):
            raise table.refusal(
                "it seems to be a horizon. Give the frame a 'cutoff' if it has none, and name "
                "this column in --exclude.",
                column=column,
            )


def _windows(table: Table) -> Ints | None:
    columns = [table[column] for column in table.named(*WINDOWS)]
    if not columns:
        return None
    ranks = pl.DataFrame(columns).select(pl.struct(pl.all()).rank("dense")).to_series()
    return ranks.to_numpy().astype(np.int64)


def _named(name: str, table: Table, forecasts: Forecasts, options: Options) -> Forecasts:
    """A frame's only model takes the frame's name. Several are named like "stats/AutoETS"."""
    if "additive_terms" in table and ("yhat", "") in forecasts:  # The rest are Prophet's terms.
        forecasts = {pair: cells for pair, cells in forecasts.items() if pair[0] == "yhat"}
    models = sorted({model for model, _ in forecasts})
    if len(models) > 1 and all(re.fullmatch(r".+_s\d+", model) for model in models):
        raise table.refusal(
            f"{listing(models, 3)} are samples of one forecast. Pass their mean or quantiles."
        )
    is_alone = len(models) == 1 and f"{name}/{models[0]}" not in options.saved_names
    return {
        (name if is_alone else f"{name}/{model}", suffix): cells
        for (model, suffix), cells in forecasts.items()
    }
