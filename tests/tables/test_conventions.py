"""Other tools' bounds, quantiles and parameters are read as what they are."""

import numpy as np
import polars as pl
import pytest

from tests.tables.samples import hub, wide_table
from tests.tables.support import combine

ONE = wide_table(series=1).select("time", "y", "ets", "gbm")
QUANTILES, BOUNDS = ("-q-10", "-q-90"), ("-lo-80", "-hi-80")


def with_columns(names):
    """The table with one model's point, lower and upper columns, then any that are no forecasts."""
    values = [pl.col("gbm") + shift for shift in (0, -3, 3)] + [pl.lit(0.25)] * len(names)
    return ONE.with_columns(v.alias(n) for n, v in zip(names, values, strict=False) if n).drop(
        "gbm"
    )


PROPHET = "trend trend_lower trend_upper additive_terms weekly xmas xmas_lower xmas_upper"


@pytest.mark.parametrize(
    ("names", "model", "suffixes"),
    [
        (f"yhat yhat_lower yhat_upper {PROPHET}", "yhat", BOUNDS),
        ("mean 0.1 0.9", "mean", QUANTILES),
        ("predictions 0.1 0.9", "predictions", QUANTILES),
        ("chronos chronos_0.1 chronos_0.9", "chronos", QUANTILES),
        ("y_q0.500 y_q0.100 y_q0.900", "Darts", ("-q-10", "-q-50", "-q-90")),
        ("p50 p10 p90", "forecast", ("-q-10", "-q-50", "-q-90")),
        ("pred lower_bound upper_bound fold", "pred", ("-lo-90", "-hi-90")),
        ("pred q_0.1 q_0.9", "pred", QUANTILES),
        ("N N_ql0.1 N_ql0.9 N-median N-loc N-scale N-df N-mu-1", "N", QUANTILES),
        ("TimeGPT TimeGPT-q-10 TimeGPT-q-90", "TimeGPT", QUANTILES),
        ("m m_lower_80 m_upper_80", "m", BOUNDS),
        ("m m_lower m_upper m_std", "m", None),
        ("mean mean_ci_lower mean_ci_upper mean_se", "mean", None),
        ("y_mu y_sigma", "Darts", None),
        ("mu sigma", "forecast", None),
    ],
)
def test_a_tools_frame_is_read_by_its_convention(names, model, suffixes):
    result = combine(with_columns(names.split()), rule="mean")
    points, *quantiles = result.layout.outputs
    assert set(points.forecasters) == {"ets", model}
    assert [outputs.suffixes for outputs in quantiles] == ([suffixes] if suffixes else [])
    np.testing.assert_allclose(
        result.forecasts["combined"], ONE.select(pl.mean_horizontal("ets", "gbm")).to_series()
    )
    if suffixes:
        lowest = ONE["gbm"] - 3
        if suffixes[0].startswith("-lo"):  # An interval contains the point; a quantile need not.
            lowest = np.minimum(lowest, result.forecasts["combined"])
        np.testing.assert_allclose(result.forecasts[f"combined{suffixes[0]}"], lowest)


@pytest.mark.parametrize(
    "names",
    [
        "ses_0.1 ses_0.5 ses_0.9",
        "p1 p2 p3",
        "q1 q2 q4",
        "low high",
        "ar_p5",
        "small-scale top_df",
        "p10 p90",
    ],
)
def test_forecasters_with_such_names_stay_forecasters(names):
    (points,) = combine(with_columns(names.split())).layout.outputs
    assert set(points.forecasters) == {"ets", *names.split()}


def test_one_level_in_two_spellings_is_one_output():
    table = with_columns(["a", "a-lo-80", "a-hi-80"]).with_columns(
        pl.col("a-lo-80").alias("b_ql0.1"), pl.col("a-hi-80").alias("b_ql0.9")
    )
    quantiles = combine(table).layout.outputs[1]
    assert (quantiles.forecasters, quantiles.suffixes) == (("a", "b"), BOUNDS)


def test_a_scoringutils_table_gives_the_forecasts_of_the_hub_it_came_from():
    sample = hub()
    truth = sample.options["truth"].rename({"date": "target_end_date", "value": "observed"})
    names = {"model_id": "model", "output_type_id": "quantile_level", "value": "predicted"}
    table = sample.table.join(truth, ["target_end_date", "location"], "left").rename(names)
    keys = ["location", "reference_date", "horizon", "quantile_level"]
    found = combine(table.drop("output_type"), id="location", pool=False).forecasts
    expected = combine(sample.table, pool=False, **sample.options).forecasts.rename(names)
    np.testing.assert_allclose(
        found.filter(model="combined").sort(keys)["predicted"], expected.sort(keys)["predicted"]
    )


def test_numbered_participants_are_no_percentiles():
    names = [f"p{number}" for number in range(1, 121)]
    table = pl.DataFrame({"time": 1, "y": None, "model": names, "value": np.linspace(5, 6, 120)})
    assert combine(table.cast({"y": pl.Float64})).summary["forecasters"] == sorted(names)
