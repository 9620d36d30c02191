"""Each layout is read as what it is, and given back in its own shape."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.tables.samples import LEVELS, MODELS, classes, hub, long, nixtla, odds, wide_table
from tests.tables.support import combine, ours, refusal

RESULTS = ["combined:H", "combined:D", "combined:A"]


def changed(table, row, column, value):
    cell = pl.when(pl.int_range(pl.len()) == row).then(pl.lit(value)).otherwise(column)
    return table.with_columns(cell.alias(column))


def test_a_long_table_gains_the_rows_that_a_wide_one_gains_as_a_column():
    table = long().table.with_columns(region=pl.lit("north"), seconds=pl.int_range(pl.len()) * 0.5)
    found = combine(table).forecasts
    assert_frame_equal(found.head(table.height), table)
    assert ours(found)["value"].to_list() == combine(wide_table()).forecasts["combined"].to_list()
    assert_frame_equal(ours(found).select("unique_id", "time", "y"), wide_table()[:, :3])
    assert set(ours(found).select("region", "seconds").rows()) == {("north", None)}


def test_a_long_table_may_hold_intervals():
    table = nixtla().table
    melted = table.unpivot(index=["unique_id", "ds", "cutoff", "y"], variable_name="model")
    found = combine(melted).forecasts.pivot("model", values="value")
    assert_frame_equal(found, combine(table).forecasts)


def test_a_long_table_with_a_time_index_keeps_it():
    frame = long().table.to_pandas().set_index("time")
    found = combine(frame).forecasts
    assert found.index.equals(frame.index.append(pd.DatetimeIndex(wide_table()["time"])))
    assert list(found.columns) == list(frame.columns)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: changed(t, 100, "y", 0.0), ["row 100", "'y'", "another model"]),
        (lambda t: pl.concat([t, t[3]]), ["duplicate of the table, row 3"]),
        (lambda t: pl.concat([t, changed(t[3], 0, "value", 1.0)]), ["the same model", "row 3"]),
        (lambda t: t.rename({"unique_id": "shop"}), ["'shop'", "--id"]),
        (lambda t: changed(t, 4, "model", "ARIMA"), ["row 4", "'ARIMA'", "'arima'"]),
        (lambda t: changed(t, 4, "model", None), ["row 4", "no name"]),
        (lambda t: t.drop("time"), ["--time"]),
    ],
)
def test_a_long_table_that_contradicts_itself_is_refused(change, words):
    message = refusal(change(long().table))
    assert all(word in message for word in words), message


def test_intervals_nest_contain_the_point_and_leave_it_unchanged():
    table = nixtla().table
    result = combine(table)
    order = ["combined-lo-95", "combined-lo-80", "combined", "combined-hi-80", "combined-hi-95"]
    assert set(result.forecasts.columns) - set(table.columns) == set(order)
    assert (np.diff(result.forecasts.select(order).to_numpy()) >= 0).all()
    assert result.run.parts[1].outputs.levels == (0.025, 0.1, 0.9, 0.975)
    points = combine(table.select("unique_id", "ds", "cutoff", "y", *MODELS)).forecasts
    assert result.forecasts["combined"].equals(points["combined"])


def test_a_hub_gets_only_our_rows_in_its_own_schema():
    sample = hub()
    found = combine(sample.table, **sample.options, rule="mean").forecasts
    keys = sample.table.columns[1:-1]
    mean = sample.table.group_by(keys).agg(pl.col("value").mean())
    assert found.schema == sample.table.schema
    assert set(found["model_id"]) == {"expweights"}
    assert_frame_equal(found.drop("model_id"), mean, check_row_order=False)


def test_a_hub_folder_of_mixed_files_equals_the_table(tmp_path):
    sample = hub()
    for (model, day), rows in sample.table.group_by("model_id", "reference_date"):
        folder = tmp_path / "model-output" / model
        folder.mkdir(parents=True, exist_ok=True)
        rows = rows.drop("model_id")
        if model == "ets":
            rows = rows.cast({"output_type_id": pl.Float32, "horizon": pl.Int32})
            rows.write_parquet(folder / f"{day}-{model}.parquet")
            continue
        other = rows[0].with_columns(output_type=pl.lit("pmf"), output_type_id=pl.lit("increase"))
        peak = rows[0].with_columns(target=pl.lit("peak"), horizon=None, target_end_date=None)
        rows = pl.concat([rows, other, peak], how="vertical_relaxed")
        rows.select(rows.columns[::-1]).write_csv(folder / f"{day}-{model}.csv", null_value="NA")
    (tmp_path / "model-output" / "README.md").write_text("Forecasts")
    sample.options["truth"].write_csv(tmp_path / "truth.csv")

    result = combine(tmp_path, truth=tmp_path / "truth.csv")
    expected = combine(sample.table, **sample.options).forecasts
    for column in ("location", "horizon", "output_type_id", "value"):
        assert result.forecasts[column].to_list() == expected[column].to_list()
    assert result.run.parts[0].outputs.forecasters == MODELS
    assert "Set aside: 24 rows of output type 'pmf'." in result.run.notes
    assert "Set aside: 24 rows of quantiles with no target date." in result.run.notes


def test_either_style_of_target_data_gives_the_same_forecasts():
    sample = hub()
    series = sample.options["truth"]
    oracle = series.rename({"date": "target_end_date", "value": "oracle_value"})
    oracle = oracle.join(pl.DataFrame({"horizon": [0, 1, 2]}), how="cross").with_columns(
        pl.col("location").replace("06", "6"),
        target=pl.lit("wk inc flu hosp"),
        output_type=pl.lit("quantile"),
    )
    distractions = (
        oracle.with_columns(output_type=pl.lit("pmf"), oracle_value=1.0),
        oracle.with_columns(target=pl.lit("wk inc deaths"), oracle_value=2.0),
    )
    assert_frame_equal(
        combine(sample.table, truth=pl.concat([oracle, *distractions])).forecasts,
        combine(sample.table, truth=series).forecasts,
    )


def test_a_model_that_gives_some_levels_sleeps_at_the_others():
    sample = hub()
    only_median = pl.col("model_id") == "gbm"
    table = sample.table.filter(~only_median | (pl.col("output_type_id") == 0.5)).with_columns(
        pl.col("value") + 40 * only_median
    )
    found = combine(table, **sample.options).forecasts
    assert (np.diff(found["value"].to_numpy().reshape(-1, len(LEVELS))) >= 0).all()
    assert found.height == sample.table.height // len(MODELS)


@pytest.mark.parametrize(
    ("table", "truth", "words"),
    [
        (lambda t: t, lambda t: None, ["--truth"]),
        (lambda t: changed(t, 5, "output_type_id", 90), lambda t: t, ["row 5", "'90.0'", "level"]),
        (lambda t: changed(t, 5, "output_type", "quantil"), lambda t: t, ["row 5", "'quantil'"]),
        (lambda t: pl.concat([t, t[8]]), lambda t: t, ["duplicate of the table, row 8"]),
        (lambda t: t.drop("target_end_date"), lambda t: t, ["'target_end_date'", "--time"]),
        (lambda t: changed(t, 0, "target", "deaths"), lambda t: t, ["no column 'target'"]),
        (lambda t: t, lambda t: t.drop("location"), ["no column 'location'"]),
        (lambda t: t, lambda t: t.drop("value"), ["column of outcomes"]),
        (lambda t: t, lambda t: t.with_columns(pl.col("date") + timedelta(1)), ["none of its"]),
        (lambda t: t, lambda t: pl.concat([t, changed(t[4], 0, "value", 1.0)]), ["'as_of'"]),
    ],
)
def test_a_hub_that_cannot_be_scored_is_refused(table, truth, words):
    sample = hub()
    message = refusal(table(sample.table), truth=truth(sample.options["truth"]))
    assert all(word in message for word in words), message


def test_any_layout_may_take_its_outcomes_from_a_truth_table():
    table = wide_table()
    found = combine(table.drop("y"), truth=table.select("unique_id", "time", "y").reverse())
    assert found.forecasts["combined"].equals(combine(table).forecasts["combined"])


def test_classes_stay_on_the_simplex_however_they_are_written():
    table = classes().table
    found = combine(table).forecasts.select(RESULTS).to_numpy()
    np.testing.assert_allclose(found.sum(axis=1), 1)
    codes = {"A": "0", "D": "1", "H": "2"}
    numbered = table.with_columns(pl.col("y").replace(codes).cast(float)).rename(
        lambda name: name[:-1] + codes.get(name[-1], name[-1])
    )
    np.testing.assert_array_equal(combine(numbered).forecasts[:, :-4:-1].to_numpy(), found)
    lower = table.with_columns(pl.col("y").str.to_lowercase())
    np.testing.assert_array_equal(combine(lower).forecasts.select(RESULTS).to_numpy(), found)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (changed(classes().table, 9, "y", "X"), ["row 9", "'X'", "'A', 'D', 'H'"]),
        (changed(classes().table, 9, "ets:D", 31.0), ["row 9", "'ets:D' is 31", "sum to 1"]),
        (changed(classes().table, 9, "ets:D", None), ["row 9", "'ets:D' is empty"]),
        (classes().table.drop("ets:D"), ["'ets:D'", "--exclude"]),
        (changed(odds().table, 9, "PSD", -110.0), ["row 9", "'PSD'", "decimal odds"]),
        (pl.concat([odds().table, changed(odds().table[2], 0, "FTR", None)]), ["duplicate"]),
    ],
)
def test_what_is_no_probability_is_refused(table, words):
    message = refusal(table)
    assert all(word in message for word in words), message


def test_odds_lose_their_margin_and_only_bookmakers_count():
    table = odds().table
    result = combine(table, rule="mean")
    assert result.run.parts[0].outputs.forecasters == ("B365", "PS", "VC")
    implied = np.array([1 / table[[c + r for r in "HDA"]].to_numpy() for c in ("B365", "PS", "VC")])
    expected = (implied / implied.sum(axis=2, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(result.forecasts.select(RESULTS).to_numpy(), expected)
    assert combine(table, models="VCC,PS").run.parts[0].outputs.forecasters == ("PS", "VCC")


def test_seasons_are_joined_with_an_analysts_model_and_fixtures_are_forecast(tmp_path):
    table = odds().table
    old = table.head(36).drop("PSH", "PSD", "PSA")
    new = table.tail(39).with_columns(
        pl.when(pl.int_range(39) < 36).then("FTR"), **{"Elo:H": 0.5, "Elo:D": 0.25, "Elo:A": 0.25}
    )
    old.write_csv(tmp_path / "old.csv", date_format="%d/%m/%y")
    new.write_csv(tmp_path / "new.csv", date_format="%d/%m/%Y")
    result = combine([tmp_path / "old.csv", tmp_path / "new.csv"])
    assert result.run.parts[0].outputs.forecasters == ("B365", "Elo", "PS", "VC")
    found = result.forecasts.select(RESULTS).to_numpy()
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(found[:36], combine(old).forecasts.select(RESULTS).to_numpy())
