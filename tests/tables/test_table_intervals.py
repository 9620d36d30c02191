"""`intervals`, `quantiles` and `bounds` on tables, with their states, summaries and pages."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.cli import main

ASKED = {"rule": "squint", "intervals": [80, 95], "quantiles": [0.1, 0.5]}
ADDED = [f"combined-{end}" for end in ("lo-95", "lo-80", "q-10", "q-50", "hi-80", "hi-95")]
KEYS = ["unique_id", "cutoff", "ds"]


def wide(rows=80):
    rng = np.random.default_rng(0)
    signal = 50 + 5 * np.sin(np.arange(rows) / 9)
    columns = {name: signal + rng.normal(size=rows) for name in ("y", "a", "b")}
    return pl.DataFrame({"time": np.arange(rows), **columns})


def windows(series=3, cutoffs=30, horizons=(1, 2, 3)):
    """Forecasts of random walks, whose errors grow with the horizon."""
    rng = np.random.default_rng(1)
    walks = 100 + rng.normal(size=(series, cutoffs + max(horizons))).cumsum(axis=1)
    return pl.DataFrame(
        {"unique_id": f"s{s}", "cutoff": t, "ds": t + h, "y": walks[s, t + h]}
        | {name: walks[s, t] + rng.normal(0, 0.5) for name in "ab"}
        for s in range(series)
        for t in range(cutoffs)
        for h in horizons
    )


def test_a_table_gives_what_replay_does():
    table = wide()
    result = ew.combine(table, delay=2, **ASKED)
    run = ew.replay(table.select("a", "b").to_numpy(), table["y"], delay=2, **ASKED)
    found = result.forecasts
    np.testing.assert_allclose(
        found.select("combined-lo-95", "combined-hi-95").to_numpy().T, run.intervals[95]
    )
    np.testing.assert_allclose(found["combined-q-10"], run.quantiles[0.1])
    plain = ew.combine(table, rule="squint", delay=2)
    assert_frame_equal(found.drop(ADDED), plain.forecasts)
    assert_frame_equal(result.weights, plain.weights)
    assert_frame_equal(result.next_weights, plain.next_weights)
    assert_frame_equal(ew.combine(found, delay=2, **ASKED).forecasts, found)


def test_the_summary_and_the_page_give_coverage_score_and_bound(tmp_path):
    result = ew.combine(wide(), **ASKED)
    low, high, y = result.forecasts.select("combined-lo-80", "combined-hi-80", "y").to_numpy().T
    band, missed = json.loads(json.dumps(result.summary))["bands"][0], (y < low) | (y > high)
    assert (band["interval"], band["rows"], band["misses"]) == (80, 80, missed.sum())
    assert band["coverage"] == pytest.approx(1 - missed.mean())
    outside = np.abs(y - np.clip(y, low, high))
    assert band["interval_score"] == pytest.approx(np.mean(high - low + 10 * outside))
    assert abs(band["misses"] - 16) <= band["bound"]
    result.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "our 95% interval" in page
    for text in (str(result), page):
        assert f"{band['fewest']} to {band['most']}" in text
    assert "80% interval" in str(ew.combine(wide().with_columns(y=np.nan), **ASKED))


def test_a_pool_learns_each_horizon_and_applies_it():
    whole = windows(30, 21, range(1, 11))
    table = as_of(whole, 20).filter(pl.col("cutoff") < 20, pl.col("ds") - pl.col("cutoff") < 10)
    result = ew.combine(table, pool=True, **ASKED)
    future = whole.filter(cutoff=20).drop("y")
    applied = result.apply(future)
    near, *_, far, unseen = (
        (applied["combined-hi-80"] - applied["combined-lo-80"]).to_numpy().reshape(-1, 10).mean(0)
    )
    assert (near, far) == pytest.approx((2.7, 7.7), rel=0.2)  # Those of the true law.
    assert unseen > 0.9 * far
    newcomer = result.apply(future.head(2).with_columns(unique_id=pl.lit("new")))
    assert (np.diff(newcomer.select(ADDED)) >= 0).all()
    assert_frame_equal(result.apply(future), applied)
    shuffled = ew.combine(table.sample(fraction=1.0, shuffle=True, seed=0), pool=True, **ASKED)
    assert_frame_equal(shuffled.forecasts.sort(KEYS), result.forecasts.sort(KEYS), rel_tol=1e-9)


def test_a_horizon_without_errors_is_no_narrower_than_those_before_it():
    """As text, the horizons 10 to 12 come right after 1."""
    found = ew.combine(windows(30, 10, range(1, 13)), pool=True, **ASKED).forecasts.filter(cutoff=9)
    widths = (found["combined-hi-80"] - found["combined-lo-80"]).to_numpy().reshape(-1, 12).mean(0)
    assert widths[9:].min() > widths[:7].max() > 2 * widths[0]


def test_horizons_that_join_later_change_no_earlier_interval(tmp_path):
    table, state = windows(2, 24, range(1, 12)), tmp_path / "s"
    table = table.filter(pl.col("ds") - pl.col("cutoff") <= (pl.col("cutoff") - 8).clip(1))
    expected = ew.combine(table, pool=True, **ASKED).forecasts
    for first, last in ((0, 8), (9, 16), (17, 23)):
        is_new = pl.col("cutoff").is_between(first, last)
        found = ew.combine(table.filter(is_new), pool=True, state=state, log_length=2, **ASKED)
        assert_frame_equal(found.forecasts, expected.filter(is_new), rel_tol=1e-9)


def test_long_tables_get_rows():
    expected = ew.combine(wide(), **ASKED).forecasts
    long = wide().unpivot(index=["time", "y"], variable_name="model")
    found = ew.combine(long, **ASKED).forecasts
    assert_frame_equal(found.pivot("model", index=["time", "y"]), expected)
    assert_frame_equal(ew.combine(found, **ASKED).forecasts, found)
    levelled = ew.combine(long.with_columns(quantile=pl.lit(None, pl.Float64)), **ASKED).forecasts
    np.testing.assert_allclose(levelled.filter(quantile=0.1)["value"], expected["combined-lo-80"])


def test_a_hubs_means_get_rows_of_quantiles(tmp_path):
    day = pl.lit(date(2025, 1, 4)) + pl.col("time") * timedelta(7)
    hub = (
        wide(20)
        .unpivot(index=["time", "y"], variable_name="model_id")
        .with_columns(reference_date=day, target_end_date=day + timedelta(7))
        .with_columns(output_type=pl.lit("mean"), output_type_id=pl.lit(None, pl.String))
        .drop("time")
    )
    result = ew.combine(hub, rule="squint", intervals=80, name="our-model")
    with pytest.raises(ew.InputError, match="Leave out --intervals"):
        result.submission(tmp_path)
    last = result.forecasts.tail(3)
    assert last["output_type"].to_list() == ["mean", "quantile", "quantile"]
    assert last["output_type_id"].to_list() == [None, "0.1", "0.9"]
    assert last["value"][1] < last["value"][0] < last["value"][2]


def with_own(table, **shifts):
    return table.with_columns(
        (pl.col(name) + shift).alias(f"{name}-{end.replace('_', '-')}")
        for name in "ab"
        for end, shift in shifts.items()
    )


def test_any_level_can_be_asked_for_beside_a_tables_own():
    table = with_own(wide(), lo_80=-9, hi_80=9, lo_90=-0.1, hi_90=0.1, lo_50=-8, hi_50=8)
    found = ew.combine(table, **ASKED).forecasts
    assert_frame_equal(found.select(ADDED), ew.combine(wide(), **ASKED).forecasts.select(ADDED))
    ends = [f"combined-lo-{p}" for p in (95, 90, 80, 50)]
    ends += ["combined", *(end.replace("lo", "hi") for end in ends[::-1])]
    assert (np.diff(found.select(ends)) >= 0).all()


def test_a_tables_own_plain_quantiles_need_not_contain_the_point():
    found = ew.combine(with_own(wide(), q_10=3, q_90=5), rule="squint").forecasts
    assert (found["combined-q-10"] > found["combined"]).all()
    with pytest.raises(ew.InputError, match="around point forecasts"):
        ew.combine(with_own(wide(), q_10=3, q_90=5).drop("a", "b"), **ASKED)


def test_no_output_leaves_the_bounds():
    table = with_own(wide(), lo_50=-3, hi_50=3)
    result = ew.combine(table, bounds=(48, 53), **ASKED)
    for frame in (
        result.forecasts,
        result.apply(table.drop("y").with_columns(pl.col("time") + 80)),
    ):
        values = frame.select("^combined.*$").to_numpy()
        assert (values.min(), values.max()) == (48, 53)
    free = ew.combine(table, rule="squint").forecasts["combined"]
    np.testing.assert_array_equal(result.forecasts["combined"], free.clip(48, 53))
    assert result.summary["certificate"]["regret"] <= result.summary["certificate"]["bound"]
    assert ew.combine(wide(), rule="squint", bounds="49,").forecasts["combined"].min() == 49
    for bad in ("1", "a,b", (3, 2), 5):
        with pytest.raises(ew.InputError, match="bounds"):
            ew.combine(table, bounds=bad)


def test_the_command_takes_all_three_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wide().write_csv("in.csv")
    options = "--rule squint --intervals 80 --intervals 95 --quantiles 0.1,0.5 --bounds -5,53"
    monkeypatch.setattr("sys.argv", f"expweights combine in.csv {options} --out out.csv".split())
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code
    expected = ew.combine(wide(), bounds=(-5, 53), **ASKED).forecasts
    assert_frame_equal(pl.read_csv("out.csv"), expected)


def test_a_cluster_gives_what_a_local_table_does():
    dd = pytest.importorskip("dask.dataframe")
    table = windows(6, 12)
    lazy = ew.combine(dd.from_pandas(table.to_pandas(), 3), **ASKED).forecasts
    found = pl.from_pandas(lazy.compute(scheduler="synchronous")).sort(KEYS)
    assert_frame_equal(found.select(ADDED), ew.combine(table, **ASKED).forecasts.select(ADDED))


def as_of(table, day, since=0):
    known = pl.when(pl.col("ds") <= day).then("y")
    return table.filter(pl.col("cutoff").is_between(since, day)).with_columns(known)


@pytest.mark.parametrize("pool", [False, True])
def test_a_state_goes_on_as_an_unbroken_run(pool, tmp_path):
    table, state = (
        windows().filter((pl.col("unique_id") != "s2") | (pl.col("cutoff") > 15)),
        tmp_path / "s",
    )
    options = ASKED | {"pool": pool, "bounds": (98, None)}
    whole = ew.combine(as_of(table, 29), **options)
    ew.combine(as_of(table, 13), state=state, log_length=5, **options)
    for day in (17, 21, 25, 29):
        result = ew.combine(as_of(table, day, day - 6), state=state)
        expected = whole.forecasts.filter(pl.col("cutoff").is_between(day - 6, day))
        assert_frame_equal(result.forecasts.select(ADDED), expected.select(ADDED), rel_tol=1e-9)
    assert result.summary["bands"][0]["misses"] == whole.summary["bands"][0]["misses"]
    ew.State(state).undo()
    assert ew.State(state).show()
    with pytest.raises(ew.InputError, match="--bounds"):
        ew.combine(as_of(table, 29), state=state, bounds=(0, None))


@pytest.mark.parametrize("is_long", [False, True])
def test_rows_older_than_the_log_keep_the_intervals_written_for_them(is_long, tmp_path):
    table = wide().unpivot(index=["time", "y"], variable_name="model") if is_long else wide()
    first = ew.combine(table, state=tmp_path / "s", log_length=10, **ASKED).forecasts
    assert_frame_equal(ew.combine(first, state=tmp_path / "s").forecasts, first)


def test_a_state_takes_up_intervals_and_then_other_levels(tmp_path):
    table, state = wide(), tmp_path / "s"
    first = ew.combine(table.head(60), rule="squint", state=state, log_length=30).forecasts
    table = table[1:]  # The whole history would be learned again.
    result = ew.combine(table.head(59), state=state, intervals=80)
    assert "levels are new" in str(result)
    assert_frame_equal(
        result.forecasts.select("combined").tail(30), first.select("combined").tail(30)
    )
    assert result.forecasts["combined-lo-80"].tail(25).null_count() == 0
    kept = ew.combine(table.head(69), state=state).forecasts
    other = ew.combine(table, state=state, intervals=[50, 80], quantiles=0.5).forecasts
    np.testing.assert_allclose(
        other["combined-hi-80"][59:69], kept["combined-hi-80"][59:], atol=0.1
    )
    assert (other["combined-hi-50"] < other["combined-hi-80"]).tail(25).all()
    assert_frame_equal(ew.combine(table, state=state).forecasts.tail(25), other.tail(25))
