"""A column that is no forecast is found out, even if no one day's file could show it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.pipeline.incremental import newcomers
from tests.tables import samples

DAY = pl.col("time").rank("dense")
Y, ETS = pl.col("y"), pl.col("ets")


def two_days(table, day, column):
    rows = table.with_columns(y=pl.when(day > DAY).then("y")).filter(DAY.is_between(day - 1, day))
    return rows.with_columns(miss=column)


def run_until_refused(table, state, days, column):
    for day in days:
        try:
            ew.combine(two_days(table, day, column), state=state)
        except ew.InputError as error:
            return day, str(error)
    pytest.fail("The column was never refused.")


@pytest.mark.parametrize("remedy", ["miss", "mi*", "drop"])
@pytest.mark.parametrize(
    ("series", "history", "column"), [(1, 40, Y - ETS), (3, 40, Y / ETS), (1, 0, abs(Y - ETS))]
)
def test_it_is_refused_and_the_remedy_works(tmp_path, series, history, column, remedy):
    table, state = samples.wide_table(series=series, days=60).fill_null(50.0), tmp_path / "s"
    if history:
        ew.combine(table.filter(history >= DAY), state=state)
    day, message = run_until_refused(table, state, range(max(history + 1, 2), history + 7), column)
    assert "'miss' is computed from the outcome and 'ets'" in message
    assert "--exclude" in message
    assert "miss" in ew.State(state).show()["forecasters"]
    if remedy == "drop":
        ew.State(state).drop("miss")
    for options in ({} if remedy == "drop" else {"exclude": remedy}, {}):
        result = ew.combine(two_days(table, day, column), state=state, **options)
        expected = ew.combine(table).forecasts.filter(day == DAY)
        assert_frame_equal(
            result.forecasts.filter(DAY == 2).select("combined"),
            expected.select("combined"),
            rel_tol=1e-9,
        )
        assert "miss" not in result.next_weights.columns
        day += 1


def test_it_is_combined_if_it_is_said_to_be_a_forecast(tmp_path):
    table, state = samples.wide_table(series=1, days=30).fill_null(50.0), tmp_path / "s"
    day, _ = run_until_refused(table, state, range(2, 8), Y - ETS)
    for options in ({"models": [*samples.MODELS, "miss"]}, {}):
        result = ew.combine(two_days(table, day, Y - ETS), state=state, **options)
        assert "miss" in result.summary["forecasters"]
        day += 1


def test_a_crowd_is_judged_in_a_few_passes_which_still_find_it(tmp_path, monkeypatch):
    rng, state, passes = np.random.default_rng(0), tmp_path / "s", []
    table = samples.wide_table(series=1, days=65).fill_null(50.0)
    table = table.with_columns(
        pl.when(DAY.is_in([day, 65])).then(ETS + rng.normal()).alias(f"guest {day}")
        for day in range(1, 65)
    )
    ew.combine(table[:60], state=state)
    judge = newcomers.refuse_non_forecasts
    monkeypatch.setattr(newcomers, "refuse_non_forecasts", lambda *a: passes.append(judge(*a)))
    saved = state.read_bytes()
    ew.combine(table[60:], state=state)
    assert len(passes) <= 7
    state.write_bytes(saved)
    _, message = run_until_refused(table, state, range(61, 66), Y - ETS)
    assert "'miss' is computed from the outcome" in message
