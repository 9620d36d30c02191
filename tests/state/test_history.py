"""Tables with rows that are older than the log: the whole history, or a part of it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.pipeline.incremental import history, window
from expweights.pipeline.incremental.rebuild import REBUILT
from tests.state.mornings import HISTORIES
from tests.tables import samples

TABLE = samples.wide_table(series=3, days=90).fill_null(50.0)
DAY = (pl.col("time") - TABLE["time"].min()).dt.total_days()
LATE = pl.col("unique_id") == "s2"
OLD = LATE & (DAY == 30)

# What the state was given, where `TABLE` is right.
MISTAKES = {
    "an outcome": TABLE.with_columns(pl.col("y") + 12 * OLD),
    "a forecast": TABLE.with_columns(pl.col("ets") + 12 * OLD),
    "no forecast": TABLE.with_columns(ets=pl.when(~OLD).then("ets")),
    "no row": TABLE.filter(~OLD),
    "an outcome that expired": TABLE.with_columns(y=pl.when(~OLD).then("y")),
    "no series": TABLE.filter(~LATE),
}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "s"


@pytest.fixture
def run(state, monkeypatch):
    monkeypatch.setattr(window, "EXPIRY_ISSUES", 5)

    def run(*conditions, table=TABLE, **options):
        return ew.combine(table.filter(*conditions), state=state, log_length=4, **options)

    return run


def notes(result):
    return " ".join(result.summary["notes"])


def assert_as_in_one_run(result, *conditions, table=TABLE, **options):
    expected = ew.combine(table, **options).forecasts.filter(*conditions)
    assert_frame_equal(result.forecasts, expected, rel_tol=1e-9)


@pytest.mark.parametrize("name", HISTORIES)
def test_a_growing_table_gives_one_long_runs_result_without_a_rebuild(name, state):
    past = HISTORIES[name]()
    for now in past.mornings()[-3:]:
        ((table, truth),) = past.files(None, now, "all history")
        result = ew.combine(table, truth=truth, state=state, log_length=2, **past.options)
    expected = ew.combine(table, truth=truth, **past.options)
    assert_frame_equal(result.forecasts, expected.forecasts, rel_tol=1e-9)
    assert_frame_equal(result.scores, expected.scores, rel_tol=1e-7)
    assert REBUILT not in notes(result)


@pytest.mark.parametrize("options", [{}, {"pool": True, "intervals": 80}])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_whole_history_mends_what_is_older_than_the_log(run, state, mistake, options):
    for days in (DAY < 80, DAY == 80):
        run(days, table=MISTAKES[mistake], **options)
    before = ew.State(state).show()
    assert_as_in_one_run(result := run(DAY < 82), DAY < 82, **options)
    assert REBUILT in notes(result)
    assert "learned the whole history again" in ew.State(state).undo()
    assert ew.State(state).show() == before
    run(DAY < 82)
    assert_as_in_one_run(run(DAY == 82), DAY == 82, **options)
    assert len(ew.State(state).show()["undo"]) == 1


def test_a_rebuild_keeps_the_logs_later_rows_and_outcomes(run):
    run(DAY < 80, table=MISTAKES["an outcome"])
    run(DAY.is_between(80, 85))
    given = TABLE.with_columns(y=pl.when(DAY < 79).then("y"))
    assert REBUILT in notes(run(DAY < 82, table=given))
    assert_as_in_one_run(run(DAY > 85), DAY > 85)


def test_a_bad_old_value_may_be_taken_out(run):
    run(DAY < 80, table=MISTAKES["a forecast"])
    for mended in (MISTAKES["no forecast"], MISTAKES["no row"]):
        assert_as_in_one_run(run(DAY < 81, table=mended), DAY < 81, table=mended)


def test_a_rebuild_leaves_out_what_was_dropped(run, state):
    run(DAY < 80)
    ew.State(state).drop(models="ets", series="s2")
    rest = {"table": TABLE.filter(~LATE), "exclude": "ets"}
    for days, is_rebuilt in ((DAY < 81, True), (DAY < 82, False), (DAY == 82, False)):
        assert_as_in_one_run(result := run(days, ~LATE), days, **rest)
        assert (REBUILT in notes(result)) == is_rebuilt
        assert result.summary["forecasters"] == ["arima", "gbm"]


@pytest.mark.parametrize(
    ("table", "lacking"),
    [
        (TABLE.drop("ets"), "old forecasts of 'ets'"),
        (TABLE.with_columns(y=pl.when(~LATE | (DAY > 40)).then("y")), "old outcomes of 's2'"),
        (TABLE.filter(~DAY.is_between(10, 40)), "old outcomes of 's0', 's1', 's2'"),
        (TABLE.filter(~LATE), "lacks the first rows of 's2')"),
        (TABLE.filter(DAY > 0), "lacks the first rows of 's0', 's1', 's2')"),
    ],
)
def test_a_table_that_lacks_some_of_the_history_makes_the_state_forget_none(run, table, lacking):
    run(DAY < 80)
    assert lacking in notes(result := run(DAY < 80, table=table))
    assert "New or changed" not in notes(result)
    assert_as_in_one_run(run(DAY >= 80), DAY >= 80)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_old_rows_alone_are_refused_and_in_a_long_window_they_are_named(run, state, mistake):
    run(DAY < 80, table=MISTAKES[mistake], pool=True)
    before = state.read_bytes()
    with pytest.raises(ew.InputError, match=r"row 2: this row is older .* Pass the whole history"):
        run(OLD | (DAY == 80))
    assert state.read_bytes() == before
    result = run(DAY.is_between(30, 80))
    rows = "rows" if mistake == "no series" else "1 row"
    assert f"{rows}, from the table, row 102. To take in old rows, pass" in notes(result)
    assert result.forecasts.filter(DAY == 80)["combined"].null_count() == 0


@pytest.mark.parametrize("checksums", [5, 400])
def test_a_window_longer_than_the_log_keeps_working(run, monkeypatch, checksums):
    monkeypatch.setattr(history, "CHECKSUMS_PER_SERIES", checksums)
    rounded = TABLE.with_columns(pl.col(pl.Float64).round_sig_figs(15))
    run(DAY < 80)
    for day in range(80, 84):
        result = run(DAY.is_between(day - 60, day), table=rounded)
        assert "New or changed" not in notes(result)
    expected = ew.combine(TABLE).forecasts.filter(day == DAY)["combined"]
    np.testing.assert_allclose(result.forecasts.filter(day == DAY)["combined"], expected, 1e-9)


def test_a_revised_truth_does_not_stop_the_daily_rows(run):
    forecasts, keys = TABLE.with_columns(y=None), ["unique_id", "time", "y"]
    run(DAY < 80, table=forecasts, truth=TABLE[keys])
    revised = TABLE[keys].with_columns(pl.col("y") + 1)
    assert "first values stand" in notes(run(DAY == 80, table=forecasts, truth=revised))
    result = run(DAY < 82, table=forecasts, truth=revised)
    assert_as_in_one_run(result, DAY < 82, table=forecasts, truth=revised)


def test_a_hubs_late_location_comes_with_the_whole_history(state):
    sample = samples.hub()
    table, issued = sample.table, pl.col("reference_date")
    is_late, options = pl.col("location") == table["location"][0], sample.options | {"state": state}
    ew.combine(table.filter(~is_late, issued < issued.max()), log_length=2, **options)
    result = ew.combine(table, **options)
    assert_frame_equal(
        result.forecasts, ew.combine(table, **sample.options).forecasts, rel_tol=1e-9
    )
