"""Columns that are no forecasts, whatever their names, and odd forecasters that are."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from tests.tables.samples import odds
from tests.tables.support import combine, refusal

Y, F, TIME, ROW = pl.col("y"), pl.col("plan"), pl.col("time"), pl.int_range(pl.len())
SERIAL = TIME.cast(int) + 25_569


def sales(level=1000, size=48, seed=0):
    rng = np.random.default_rng(seed)
    y, plan, stat = level * (1 + 0.1 * np.sin(np.arange(size)) + 0.03 * rng.normal(size=(3, size)))
    time = pl.Series([date(2021, 1, 4) + timedelta(7 * week) for week in range(size)])
    table = pl.DataFrame({"time": time, "y": y, "plan": plan, "stat": stat})
    return table.with_columns(pl.selectors.float().round(2))


def forecasters(table, **options):
    return combine(table, **options).layout.outputs[0].forecasters


NO_FORECASTS = {
    "variance": Y - F,
    "rounded error": (F - Y).round(0),
    "absolute": (Y - F).abs(),
    "squared": (Y - F) ** 2,
    "percent": (100 * (F / Y - 1)).round(1),
    "of the forecast": ((Y - F) / F).abs().round(4),
    "attainment": (100 * Y / F).round(1),
    "accuracy": 1 - (Y - F).abs() / Y,
    "symmetric": 200 * (Y - F).abs() / (Y + F),
    "change": Y.diff(),
    "growth": Y.pct_change(),
    "running total": Y.cum_sum(),
    "serial date": SERIAL - 14,
    "one serial date": pl.lit(44_190),
    "decimal year": 1970 + TIME.cast(int) / 365.25,
    "unix": TIME.dt.epoch("s"),
    "compact": TIME.dt.strftime("%Y%m%d").cast(int),
    "month.year": TIME.dt.strftime("%m.%Y"),
    "h": pl.lit(3.0),
    "days_ahead": pl.lit(7),
    "Vorlauf": pl.lit(2),
    "cycle": ROW % 3 + 1,
}


@pytest.mark.parametrize("level", [100, 1e6])
@pytest.mark.parametrize("name", NO_FORECASTS)
def test_what_is_no_forecast_is_refused_by_name(name, level):
    table = sales(level).with_columns(NO_FORECASTS[name].alias(name))
    message = refusal(table)
    assert repr(name) in message, message
    assert "'stat'" not in message
    assert "--exclude" in message
    assert forecasters(table, exclude=name) == ("plan", "stat")
    assert name in forecasters(table, models=["plan", name])


def test_errors_are_found_in_any_layout_and_against_a_forecast_that_is_left_out():
    table = sales().with_columns(gap=Y - F)
    long = table.unpivot(index=["time", "y"], variable_name="model")
    assert "'gap' is computed" in refusal(long)
    assert "'gap' is computed" in refusal(table, benchmark="plan")
    assert "'gap' is computed" in refusal(table, exclude="plan")
    assert "'gap' is computed" in refusal(table.drop("y"), truth=table.select("time", "y"))
    awaited = sales().with_columns(y=pl.when(ROW < 40).then(Y))
    assert "'log' is far" in refusal(awaited.with_columns(log=Y.log()))


@pytest.mark.parametrize("level", [0.01, 100, 2000, 45_000])
@pytest.mark.parametrize("seed", range(3))
def test_odd_forecasters_are_forecasters(level, seed):
    odd = {
        "exact": Y,
        "biased": F + level / 10,
        "doubled": 2 * F,
        "copy": F,
        "zero": pl.lit(0),
        "flat": pl.lit(level),
        "low": pl.lit(level / 20.0),
        "naive": Y.shift(),
        "trend": level + ROW * (level > 1),
        "rare": pl.when(ROW == 7).then(F),
        "whole": F.round(0),
    }
    table = sales(level, seed=seed).with_columns(**odd)
    assert set(forecasters(table)) == {"plan", "stat", *odd}


@pytest.mark.parametrize("seed", range(20))
def test_short_tables_of_small_counts_are_not_refused_by_chance(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0.3, 1, 4]), size=(rng.integers(6, 30), 7))
    assert len(forecasters(pl.DataFrame(counts, list("yabcdef")), zeros="real")) == 6


@pytest.mark.parametrize("name", ["vintage", "Stand", "snapshot", "x"])
@pytest.mark.parametrize(
    "dates",
    [
        TIME - timedelta(20),
        (TIME - timedelta(20)).dt.strftime("%d/%m/%Y"),
        TIME.min() - timedelta(1),
    ],
)
def test_dates_that_precede_the_time_are_never_passed_over(name, dates):
    table = sales().with_columns(dates.alias(name))
    for options in ({}, {"delay": 0}, {"models": "plan"}):
        assert f"{name!r}: it precedes" in refusal(table, **options)
    assert "--issued" in refusal(table.to_pandas().set_index(name))
    assert forecasters(table, delay=50) == forecasters(table, issued=name)


def test_labels_of_a_rows_period_are_no_issue_dates():
    labels = {"month": TIME.dt.strftime("%Y-%m"), "to": TIME + timedelta(6), "same": TIME}
    assert forecasters(sales().with_columns(**labels)) == ("plan", "stat")
    assert "follows each row's period" in refusal(sales().with_columns(due=TIME + timedelta(21)))


def test_zeros_that_end_every_series_must_be_settled():
    two = pl.concat(sales(seed=s).with_columns(unique_id=s) for s in range(2))
    late = date(2021, 11, 1) < TIME
    table = two.with_columns(y=pl.when(late).then(0).otherwise(Y))
    assert "--zeros missing" in refusal(table)
    empty = combine(two.with_columns(y=pl.when(~late).then(Y))).forecasts
    assert_frame_equal(combine(table, zeros="missing").forecasts.drop("y"), empty.drop("y"))
    assert (combine(table, zeros="real").run.outcomes == 0).sum() == 8
    for real in (late & (pl.col("unique_id") == 0), late | (ROW == 3), TIME.max() == TIME):
        assert (
            combine(two.with_columns(y=pl.when(real).then(0).otherwise(Y))).run.outcomes == 0
        ).any()


@pytest.mark.parametrize("names", [["shop", "time"], [None, None]])
@pytest.mark.parametrize("shops", [("a", "b"), (17, 4)])
def test_a_series_in_the_index_is_a_series(names, shops):
    parts = {shop: sales(10**at).to_pandas().set_index("time") for at, shop in enumerate(shops)}
    found = combine(pd.concat(parts).rename_axis(names)).forecasts
    expected = [combine(part).forecasts["combined"] for part in parts.values()]
    np.testing.assert_array_equal(found["combined"], np.concatenate(expected))


def test_a_column_of_na_stays_text(tmp_path):
    sales().with_columns(region=pl.lit("NA")).write_csv(path := tmp_path / "sales.csv")
    result = combine(path)
    assert result.layout.outputs[0].forecasters == ("plan", "stat")
    assert result.forecasts["region"].unique().to_list() == ["NA"]


@pytest.mark.parametrize("rule", ["auto", "squint", "median"])
@pytest.mark.parametrize("is_long", [False, True])
def test_name_replaces_our_own_output_and_no_forecaster(rule, is_long):
    table = sales().with_columns(third=F * 1.1, fourth=F * 0.7)
    table = table.unpivot(index=["time", "y"], variable_name="model") if is_long else table
    assert "overwrite the forecasts of 'stat'" in refusal(table, name="stat")
    first = ew.combine(table, rule=rule, name="ours").forecasts
    assert_frame_equal(ew.combine(first, rule=rule, name="ours").forecasts, first)


@pytest.mark.parametrize("is_long", [False, True])
def test_an_infinite_forecast_sleeps_and_is_named(is_long):
    def result(value):
        table = sales().with_columns(plan=pl.when(ROW == 5).then(value).otherwise(F))
        return combine(
            table.unpivot(index=["time", "y"], variable_name="model") if is_long else table
        )

    found, expected = result(-np.inf).run, result(None).run
    np.testing.assert_array_equal(found.parts[0].predictions, expected.parts[0].predictions)
    assert "Set aside as infinite: 1 forecast of 'plan'." in found.notes
    assert "infinite" in refusal(sales().with_columns(y=np.inf))


def test_closing_odds_are_combined_where_there_are_no_others():
    table = odds().table.drop("^(B365|VC|PS)[HDA]$").rename(lambda c: c.replace("Max", "MaxC"))
    result = combine(table)
    assert result.layout.outputs[0].forecasters == ("VCC",)
    assert any("closing odds" in note for note in result.run.notes)
    assert not any("closing odds" in note for note in combine(odds().table).run.notes)


def test_a_workbooks_text_follows_its_marks_and_its_numbers_do_not(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "plan.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([("y", "plan"), ("1.179,81", "1.209"), ("1.200,5", 1.209)]):
            sheet.write_row(at, 0, row)
    assert combine(path).forecasts["plan"].to_list() == [1209, 1.209]
