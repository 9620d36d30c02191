"""Unused dates and index levels: which bear on the timing or the series, and which are harmless."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.tables.support import combine, refusal

TIME, ROW = pl.col("time"), pl.int_range(pl.len())


def walk(every="1d", size=300, seed=0):
    rng = np.random.default_rng(seed)
    y = 100 + rng.normal(size=size + 1).cumsum()
    a, b = y[:-1] + 0.3 * rng.normal(size=(2, size))
    time = pl.date_range(date(2024, 1, 1), date(2060, 1, 1), every, eager=True)[:size]
    return pl.DataFrame({"time": time, "y": y[1:], "a": a, "b": b})


def is_ignored(table, **column):
    found = combine(table.with_columns(**column)).forecasts["combined"]
    return found.equals(combine(table).forecasts["combined"])


@pytest.mark.parametrize("word", ["unknown", "tbd", "2024-02-30", "see note 3"])
@pytest.mark.parametrize("rows", [ROW == 50, ROW == 0, ROW % 5 == 0])
def test_a_stray_cell_does_not_hide_issue_dates(word, rows):
    dates = pl.when(rows).then(pl.lit(word)).otherwise((TIME - timedelta(7)).cast(pl.String))
    assert "'x': it precedes" in refusal(walk().with_columns(x=dates))


def test_issue_dates_may_start_late_and_a_remark_may_be_a_date():
    dates = pl.when(ROW < 200).then(pl.lit("unknown"))
    table = walk().with_columns(x=dates.otherwise((TIME - timedelta(7)).cast(pl.String)))
    assert "'x': it precedes" in refusal(table)
    remarks = pl.when(ROW == 0).then(pl.lit("2023-12-01")).otherwise(pl.format("order {}", ROW))
    assert is_ignored(walk(), remark=remarks)


@pytest.mark.parametrize("every", ["1w", "1mo", "1q"])
def test_the_start_of_a_period_is_an_issue_unless_its_name_is_a_periods(every):
    start = TIME.dt.truncate(every)
    for name in ("prediction_date", "Vintage", "snapshot", "batch", "forecast_month"):
        message = refusal(walk().with_columns(start.alias(name)))
        assert "--issued" in message
        assert "--exclude" in message
    for seed in range(5):
        assert is_ignored(walk(seed=seed), Monat=start)


def test_the_start_of_a_period_is_an_issue_if_forecasts_are_renewed_then():
    table = walk().with_columns(month=TIME.dt.month_start())
    renewed = table.with_columns(pl.col("a", "b").first().over("month") + ROW / 100)
    assert "'month': it precedes" in refusal(renewed.sample(fraction=1, shuffle=True, seed=0))
    long = renewed.unpivot(["a", "b"], index=["time", "y", "month"], variable_name="model")
    assert "'month': it precedes" in refusal(long)
    assert "'month': it precedes" in refusal(renewed.drop("y"), truth=table.select("time", "y"))
    assert is_ignored(walk().with_columns(budget=renewed["a"]), month=table["month"])


def test_dates_too_early_for_an_issue_are_harmless():
    launch, last_year = pl.lit(date(2018, 5, 5)), TIME.dt.offset_by("-1y")
    for dates in (launch, last_year, TIME - timedelta(364)):
        assert is_ignored(walk(), x=dates)
        assert "it precedes" in refusal(walk().with_columns(vintage=dates))
    assert is_ignored(walk("1mo"), launch=launch, last_year=last_year)
    for table in (
        walk().with_columns(x=date(2023, 9, 1)),
        walk("1mo").with_columns(x=last_year),
        walk("1y", 20).with_columns(x=launch),
        walk().with_columns(x=pl.when(ROW < 200).then(launch).otherwise(TIME - timedelta(7))),
    ):
        assert "'x': it precedes" in refusal(table)


@pytest.mark.parametrize("names", [["year", "month"], ["Jahr", "Monat"], [None, None]])
@pytest.mark.parametrize("spellings", [("%Y", "%m"), ("%Y", "%b"), ("FY%y", "%B")])
def test_parts_of_a_date_in_the_index_are_no_series(names, spellings):
    table = walk("1mo", 60)
    parts = [table["time"].dt.strftime(spelling) for spelling in spellings]
    levels = [(p.cast(int) if p[0].isdigit() else p).to_numpy() for p in parts]
    frame = table.drop("time").to_pandas()
    found = combine(frame.set_index(levels).rename_axis(names)).forecasts["combined"]
    np.testing.assert_array_equal(found, combine(frame).forecasts["combined"])


def test_stores_that_are_numbered_like_years_are_series():
    table = walk(size=60).drop("time").with_columns(store=2001 + ROW // 30, week=ROW % 30 + 1)
    assert combine(table.to_pandas().set_index(["store", "week"])).layout.roles.series == ("store",)


def test_a_file_of_outcomes_alone_continues_a_state_with_cutoffs(tmp_path):
    table = walk(size=31).with_columns(cutoff=TIME - timedelta(1))
    files = {"past": table[:30], "next": table[30:].drop("y", "cutoff")}
    for name, part in (files | {"actuals": table[30:].select("time", "y")}).items():
        part.write_csv(tmp_path / f"{name}.csv")
    combine(tmp_path / "past.csv", state=tmp_path / "state", apply=tmp_path / "next.csv")
    found = combine(tmp_path / "actuals.csv", state=tmp_path / "state").next_weights
    expected = combine(table).next_weights
    np.testing.assert_allclose(found.select("a", "b"), expected.select("a", "b"))


def test_a_truth_may_revise_the_tables_outcomes_but_not_be_in_another_unit():
    table = walk()
    truth = table.select("time", y=pl.col("y") * 1.1)
    assert (combine(table, truth=truth).run.outcomes == truth["y"].to_numpy()).all()
    assert "in one unit" in refusal(table, truth=table.select("time", y=pl.col("y") * 1000))
