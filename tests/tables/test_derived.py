"""Columns computed from the outcome by any formula, and honest forecasters that resemble them."""

import numpy as np
import polars as pl
import pytest

from tests.tables.support import combine, refusal

Y, A, B = map(pl.col, "yab")
NOISE, ROW = pl.col("noise"), pl.int_range(pl.len())
MEAN = (A + B) / 2
WEIGHTED = 0.5 * Y + 0.3 * Y.shift() + 0.2 * Y.shift(2)
DERIVED = {
    "log error": (Y / A).log(),
    "error of the mean": Y - MEAN,
    "percent error of the mean": (100 * (Y - MEAN).abs() / Y).round(2),
    "cumulative error": (Y - A).cum_sum(),
    "cumulative squared error": ((Y - B) ** 2).cum_sum(),
    "whole error": (Y - A).round(),
    "beaten": (Y > A).cast(float),
    "log": Y.log(),
    "rounded log": Y.log10().round(3),
    "square": Y**2,
    "log return": Y.log().diff(),
    "seasonal change": Y.diff(12),
    "average of 2": Y.rolling_mean(2),
    "average of 3": Y.rolling_mean(3).round(2),
    "average of 28": Y.rolling_mean(28),
    "centred average": Y.rolling_mean(7, center=True),
    "smoothed": Y.ewm_mean(alpha=0.3, adjust=False),
    "with tax": (1.2 * Y).round(2),
    "in single precision": (1.0873 * Y).cast(pl.Float32),
    "in hundreds": (1500 * Y / 100).round() * 100,
    "thousands": (Y / 1000).round(4),
    "fahrenheit": (1.8 * Y + 32).round(1),
    "at a yearly rate": (Y * (1.1 + ROW // 24 % 5 / 20)).round(2),
    "at each series' price": Y * NOISE.first(),
    "weighted average": WEIGHTED.round(2),
    "weighted average of 12": sum((12 - lag) * Y.shift(lag) for lag in range(12)) / 78,
    "centred weighted average": (Y.shift(-1) + 2 * Y + Y.shift()) / 4,
    "median of 3": Y.rolling_median(3),
    "median of 12": Y.rolling_median(12).round(1),
    "centred median": Y.rolling_median(5, center=True),
    "highest of 4": Y.rolling_max(4),
}
HONEST = {
    "exact": Y,
    "whole": Y.round(),
    "clipped": Y.clip(Y.quantile(0.3)),
    "nearly right": Y + NOISE / 1000,
    "biased": Y + 500 + NOISE / 10,
    "right but for a bias": Y + 5,
    "thousandths": (Y + NOISE / 30) * 1000,
    "naive with growth": (1.02 * Y.shift()).round(2),
    "weighted average": WEIGHTED.shift().round(2),
    "median": Y.shift().rolling_median(3),
    "whole median": Y.shift().rolling_median(4).round(),
    "record": Y.shift().cum_max(),
    "log of a forecast": A.abs().log1p(),
    "constant": pl.lit(100.0),
    "sparse": pl.when(ROW % 9 == 0).then(A),
    "sparse and exact": pl.when(ROW % 3 > 0).then(Y),
    "mean": MEAN,
    "naive": Y.shift(),
    "seasonal": Y.shift(12),
    "momentum": 2 * Y.shift() - Y.shift(2),
    "average": Y.shift().rolling_mean(3),
    "smoothed": Y.ewm_mean(alpha=0.3, adjust=False).shift(),
}


def series(kind="walk", size=200, seed=0):
    rng = np.random.default_rng(seed)
    steps, shocks = np.arange(size + 1), rng.normal(size=size + 1)
    y = {
        "walk": 100 + shocks.cumsum(),
        "noise": shocks,
        "smooth": 100 + shocks.cumsum().cumsum() / 10,
        "growth": 100 * 1.02**steps + shocks / 10,
        "wave": 100 + 10 * np.sin(steps / 2),
        "season": 100 + 10 * np.sin(steps * np.pi / 6) + shocks / 2,
        "counts": rng.poisson(1, size + 1).astype(float),
    }[kind]
    a, b, noise = rng.normal(size=(3, size))
    columns = {"y": y[1:], "a": y[:-1] + 0.3 * a, "b": y[:-1] + 0.5 * b, "noise": noise}
    return pl.DataFrame({"time": steps[1:], **columns})


@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_column_is_refused_in_any_order_of_rows(name):
    parts = [
        series(seed=seed).with_columns(x=DERIVED[name], unique_id=seed).drop("noise")
        for seed in range(3)
    ]
    for table in (parts[0], pl.concat(parts).sample(fraction=1, shuffle=True, seed=0)):
        message = refusal(table)
        assert "'x' is computed from the outcome" in message
        assert message.count(" is computed") == 1, message
    assert combine(parts[0], exclude="x", rule="mean").layout.outputs[0].forecasters == ("a", "b")


@pytest.mark.parametrize("count", [1, 60])
def test_a_derived_column_is_found_in_a_large_table(count):
    table = series(size=30_000).with_columns(unique_id=ROW % count).drop("noise")
    assert "'x' is computed" in refusal(table.with_columns(x=Y.rolling_mean(3).over("unique_id")))


@pytest.mark.parametrize("kind", ["walk", "noise", "smooth", "growth", "season"])
def test_a_year_of_months_shows_the_outcome_in_another_unit(kind):
    table = series(kind, 12).drop("noise").with_columns(Y.round(2))
    message = refusal(table.with_columns(x=(1.19 * Y).round(2)))
    assert "'x' is computed from the outcome in another unit." in message


def test_a_table_made_up_of_lines_in_the_outcome_is_combined():
    table = series().select("time", "y", high=1.1 * Y, low=0.9 * Y - 1, flat=100.0)
    assert combine(table).summary["forecasters"] == ["flat", "high", "low"]


def test_the_outcome_may_have_been_rounded_after_it_was_converted():
    table = series().drop("noise").with_columns(Y.round(1), x=(1000 * Y).round())
    assert "'x' is computed from the outcome in another unit." in refusal(table)


@pytest.mark.parametrize("formula", [1.2 * Y, WEIGHTED, Y.rolling_median(3)])
def test_a_derived_column_is_found_among_small_counts(formula):
    table = series("counts").drop("noise").with_columns(x=formula)
    assert "'x' is computed" in refusal(table, zeros="real")


def test_a_derived_column_is_found_among_many_forecasters_of_its_accuracy():
    table, rng = series().drop("noise"), np.random.default_rng(0)
    crowd = {f"f{at}": A + at / 50 * pl.Series(rng.normal(size=200)) for at in range(300)}
    assert "'x' is computed" in refusal(table.with_columns(**crowd, x=1.02 * Y))


@pytest.mark.parametrize("kind", ["walk", "noise", "smooth", "growth", "wave", "season", "counts"])
@pytest.mark.parametrize("size", [14, 30, 60, 200])
def test_honest_forecasters_that_resemble_them_are_kept(kind, size):
    table = series(kind, size, seed=size).with_columns(**HONEST).drop("noise")
    found = combine(table, rule="mean", zeros="real").layout.outputs[0].forecasters
    assert set(found) == {"a", "b", *HONEST}
    shared = series(kind, size).select("time", "y", a=Y + NOISE, b=Y - NOISE, c=Y + 2 * NOISE)
    assert len(combine(shared, rule="mean", zeros="real").layout.outputs[0].forecasters) == 3
