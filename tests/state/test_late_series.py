"""Series that fall behind their pool, or join it with a history."""

from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.pipeline.incremental import window
from expweights.pipeline.incremental.saved import SavedState
from tests.tables import samples

TABLE = samples.wide_table(series=3, days=210).fill_null(50.0)
DAY = (pl.col("time") - TABLE["time"].min()).dt.total_days()
LATE = pl.col("unique_id") == "s2"
NOTE = "Started afresh in a separate pool"


@pytest.fixture
def run(tmp_path):
    def run(*conditions, table=TABLE, **options):
        return ew.combine(table.filter(*conditions), state=tmp_path / "s", **options)

    return run


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr(window, "EXPIRY_ISSUES", 30)


def assert_as_in_one_run(result, *conditions, table=TABLE, **options):
    expected = ew.combine(table, **options).forecasts.filter(*conditions)
    assert_frame_equal(result.forecasts, expected, rel_tol=1e-9)


@pytest.mark.parametrize("options", [{}, {"pool": True}, {"delay": 2}, {"by": "weekday"}])
def test_a_series_that_catches_up_is_forecast_as_in_one_long_run(run, options):
    for days in (DAY < 40, DAY.is_between(40, 198), DAY == 199, DAY == 200):
        run(days, ~LATE | (DAY < 50), **options)
    for days in (DAY == 50, DAY == 51, DAY.is_between(52, 200)):
        assert_as_in_one_run(run(days, LATE), days, LATE, **options)
    assert_as_in_one_run(run(DAY > 200), DAY > 200, **options)


def test_a_pool_waits_for_outcomes_that_stopped_before_the_forecasts(run):
    table = TABLE.with_columns(y=pl.when(~LATE | (DAY < 45)).then("y"))
    for days in (DAY < 199, DAY == 199):
        run(days, ~LATE | (DAY < 50), table=table)
    run(DAY.is_between(45, 199), LATE)
    assert_as_in_one_run(run(DAY >= 200), DAY >= 200)


def test_new_rows_do_not_take_the_checkpoint_past_a_silent_series_of_a_back_test(run):
    table, cutoff = samples.nixtla().table, pl.col("cutoff")
    days = table["cutoff"].unique().sort()
    is_held = LATE & (cutoff > days[3])
    for rows in (cutoff < days[-2], cutoff == days[-2], cutoff == days[-1]):
        run(rows, ~is_held, table=table, log_length=2)
    assert_as_in_one_run(run(is_held, table=table), is_held, table=table)


@pytest.mark.parametrize("lifetime", [None, 20])
def test_series_that_have_ended_do_not_hold_the_log_for_ever(run, tmp_path, short_wait, lifetime):
    table = TABLE.filter(~LATE | (DAY < 50))
    if lifetime:  # No series is as long as the wait.
        table = table.with_columns(pl.col("unique_id") + (DAY // lifetime).cast(pl.String))
    for start in range(0, 210, 15):
        run(DAY.is_between(start, start + 14), table=table, log_length=5)
    log = SavedState.read(tmp_path / "s", None, None).log
    open_days = len(set(log["time"][log["status"] == window.OPEN]))
    assert open_days <= 5 + 15 + (30 if lifetime else 0)


@pytest.mark.parametrize("options", [{}, {"by": "weekday"}])
@pytest.mark.parametrize("given_from", [0, 50])
def test_beyond_the_wait_a_series_starts_afresh(run, tmp_path, short_wait, given_from, options):
    table = TABLE.with_columns(y=pl.when(~LATE | (DAY != 49)).then("y"))
    for days in (DAY < 199, DAY == 199):
        run(days, ~LATE | (DAY < 50), table=table, log_length=5, **options)
    first = run(DAY.is_between(given_from, 50), LATE)
    assert f"{NOTE}, as their new rows are older than the state's log: 's2'" in str(first.summary)
    alone = {"table": TABLE.filter(LATE, DAY >= 50), **options}
    ew.State(tmp_path / "s").undo()
    for days in (DAY == 50, DAY == 51, DAY.is_between(52, 199)):
        assert_as_in_one_run(run(days, LATE), days, **alone)
    assert "gained 0 forecasts" in str(run(DAY.is_between(60, 199)).summary)
    assert_as_in_one_run(run(DAY >= 200, LATE), DAY >= 200, **alone)
    others = {"table": table.filter(~LATE | (DAY < 50)), **options}
    assert_as_in_one_run(run(DAY >= 200, ~LATE), DAY >= 200, **others)
    assert_as_in_one_run(run(DAY < 205), DAY < 205, **options)


def test_a_large_panel_does_not_wait_but_still_forecasts(run, monkeypatch):
    monkeypatch.setattr(window, "MOST_ISSUES", 90)
    run(DAY < 200, ~LATE | (DAY < 150))
    result = run(DAY >= 150, LATE)
    assert NOTE in str(result.summary)
    assert_as_in_one_run(result, True, table=TABLE.filter(LATE, DAY >= 150))


def test_an_old_gap_does_not_take_a_series_out_of_its_pool(run):
    is_gap = LATE & (DAY == 50)
    run(DAY < 200, ~is_gap)
    result = run(is_gap | DAY.is_between(95, 200))
    assert NOTE not in str(result.summary)
    assert result.forecasts["combined"].null_count() == 1


def test_a_new_series_joins_the_pool_if_its_history_is_within_the_log(run):
    """Another that comes with it, and has a longer history, is forecast apart."""
    is_long = pl.col("unique_id") == "s1"
    table = TABLE.filter(~LATE | (DAY >= 100))
    run(DAY < 200, ~LATE, ~is_long, table=table)
    result = run(DAY < 200, LATE | is_long, table=table)
    assert "older than the state's log: 's1'." in str(result.summary)
    assert result.forecasts["combined"].null_count() == 0
    later = TABLE.filter(LATE, DAY >= 200).with_columns(unique_id=pl.lit("new"))
    table = pl.concat([table, later])
    for among in (is_long, ~is_long):
        assert_as_in_one_run(
            run(DAY >= 200, among, table=table), DAY >= 200, table=table.filter(among)
        )


def test_a_history_counts_from_when_it_was_issued(run):
    table = TABLE.with_columns(cutoff=pl.col("time") - timedelta(10))
    run(~LATE, table=table)
    assert run(LATE, DAY >= 114, table=table).forecasts["combined"].null_count() == 0
