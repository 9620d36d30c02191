"""Dask and Spark against the same table combined locally."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import expweights as ew
from expweights.tables.grouping import POOL_SIZE
from tests.tables import samples
from tests.tables.support import combine

from .clusters import dask_cluster, spark_session

ENGINES = [pytest.param(name, marks=pytest.mark.cluster) for name in ("dask", "spark")]


@pytest.fixture(scope="module", params=ENGINES)
def cluster(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    with dask_cluster() if request.param == "dask" else spark_session(folder) as started:
        yield started


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=0).to_pandas()


def wide():
    return shuffled(samples.wide_table(series=7, days=25))


def long_with_a_rare_model():
    """One model appears in a single row at the very end, and only one series has a note on it."""
    table = wide().melt(["unique_id", "time", "y"], var_name="model").dropna(subset="value")
    table = table.assign(run=table["model"].str.len())
    rare = table.tail(1).assign(model="rare", value=1.0)
    return pd.concat([table, rare], ignore_index=True)


def long_with_a_rare_level():
    table = long_with_a_rare_model()[:-1].drop(columns="run").assign(quantile_level=0.5)
    return pd.concat([table, table.tail(1).assign(quantile_level=0.9)], ignore_index=True)


def nixtla_with_unequal_horizons():
    table = samples.nixtla().table.rename(lambda name: name.replace("95", "99.5"))
    is_near = pl.col("ds") - pl.col("cutoff") == pl.duration(days=1)
    return shuffled(table.filter(is_near | (pl.col("unique_id") != "s1")))


def filtered_by_where():
    return wide()


def classes():
    table = samples.classes().table
    return shuffled(table.with_columns(league=pl.int_range(pl.len()) % 3))


def hub_with_outcomes():
    sample = samples.hub()
    truth = sample.options["truth"].rename({"date": "target_end_date", "value": "y"})
    return shuffled(sample.table.join(truth, ["location", "target_end_date"]))


def untidy():
    """Names with stray spaces, a forecaster in text who starts late, and month-first dates.

    The dates of most series would also read day-first.
    """
    table = samples.wide_table(series=6, days=15).to_pandas()
    table = table[(table["unique_id"] == "s0") | (table["time"].dt.day <= 12)]
    late = np.where(np.arange(len(table)) >= len(table) - 3, "300.5", None)
    return table.assign(
        unique_id=table["unique_id"] + np.resize(["", " ", "  "], len(table)),
        time=table["time"].dt.strftime("%m/%d/%Y"),
        late=late,
        note=np.where(np.arange(len(table)) == 40, "checked", None),
    )


def hourly_in_a_zone():
    table = samples.hourly().table.with_columns(
        pl.col("time").dt.replace_time_zone("Europe/Amsterdam")
    )
    return shuffled(table.join(pl.DataFrame({"meter": [1, 2, 3]}), how="cross"))


def several_pools():
    """Series arrive in another order than that of their names, and the last pool is not full."""
    rng, series, days = np.random.default_rng(0), 2 * POOL_SIZE + 30, 6
    name, day = np.divmod(np.arange(series * days), days)
    y = rng.normal(size=len(name))
    table = {"unique_id": name.astype(str), "time": day + name % 4, "y": y}
    return shuffled(pl.DataFrame(table | {m: y + rng.normal(size=len(y)) for m in "abc"}))


CASES = {
    several_pools: ({"rule": "auto", "delay": 1}, ["forecasts", "next_weights"]),
    wide: ({"delay": 2, "loss": "absolute"}, ["forecasts", "weights", "next_weights", "scores"]),
    long_with_a_rare_model: ({}, ["forecasts", "scores", "long_weights"]),
    long_with_a_rare_level: ({}, ["forecasts"]),
    nixtla_with_unequal_horizons: ({"by": "horizon"}, ["forecasts", "next_weights"]),
    classes: ({"id": "league"}, ["forecasts", "scores"]),
    hub_with_outcomes: ({"pool": False}, ["forecasts"]),
    filtered_by_where: ({"where": {"unique_id": ["s1", "s5"]}}, ["forecasts"]),
    untidy: ({}, ["forecasts"]),
    hourly_in_a_zone: ({"id": "meter", "issued_at": "12:00"}, ["forecasts"]),
}


def assert_same_rows(found, expected):
    def tidy(frame):
        frame = pl.from_pandas(frame).with_columns(
            pl.selectors.datetime().dt.epoch("us"), pl.selectors.numeric().cast(pl.Float64)
        )
        return frame.sort(frame.columns).to_pandas()

    pd.testing.assert_frame_equal(tidy(found), tidy(expected), rtol=1e-12, atol=0)


@pytest.mark.parametrize("make", CASES)
def test_results_equal_the_local_ones(cluster, make):
    table, (options, frames) = make(), CASES[make]
    result, local = combine(cluster.distribute(table), **options), combine(table, **options)
    for name in frames:
        found, expected = cluster.collect(getattr(result, name)), getattr(local, name)
        if name == "scores":
            expected = expected[expected["kind"] != "oracle"]
            assert found["name"].tolist() == expected["name"].tolist()
        assert_same_rows(found, expected)


def test_a_bad_cell_is_found_only_on_computing_and_named_by_its_keys(cluster):
    table = samples.wide_table(series=3, days=800).to_pandas()
    table.loc[len(table) - 1, "gbm"] = 1e200
    result = combine(cluster.distribute(table))
    assert "forecasters: 'arima', 'ets', 'gbm'" in repr(result)
    place = "the row with 'unique_id' = 's2', 'time' = '2026-03-15.*', column 'gbm'"
    with pytest.raises(cluster.failure, match=place):
        cluster.collect(result.forecasts)


def test_what_cannot_be_partitioned_is_refused_at_once(cluster):
    table = wide()
    for given, options, remedy in [
        (table, {"pool": True}, "pool=False"),
        (table, {"truth": table}, "Join the outcomes"),
        (table, {"state": "never.state"}, "whole history"),
        (table, {"rule": "best"}, "Unknown rule"),
        (table.drop(columns="unique_id"), {}, "id="),
        (table.drop(columns="time"), {}, "time="),
        (table.rename(columns={"time": "ds"}), {}, "no 'cutoff'"),
        (table[:0], {}, "no rows"),
    ]:
        with pytest.raises(ew.InputError, match=remedy):
            combine(cluster.distribute(given), **options)
    result = combine(cluster.distribute(table))
    with pytest.raises(ew.InputError, match="empty 'y'"):
        result.apply(table)
    with pytest.raises(ew.InputError, match="one machine"):
        result.report("never.html")


DASK_FORMS = {
    "categories that differ by partition": lambda frame: frame.astype({"unique_id": "category"}),
    "series in the index": lambda frame: frame.set_index("unique_id", sort=False),
    "an empty first partition": lambda frame: frame[frame["unique_id"] > "s4"],
    "more partitions than series": lambda frame: frame.repartition(npartitions=12),
    "one partition": lambda frame: frame.repartition(npartitions=1),
}


@pytest.mark.parametrize("form", DASK_FORMS)
def test_dask_frames_of_any_form_keep_their_rows_and_index(form):
    dd = pytest.importorskip("dask.dataframe")
    table = samples.wide_table(series=9, days=12).to_pandas()
    frame = DASK_FORMS[form](dd.from_pandas(table, npartitions=3))
    found, local = combine(frame).forecasts.compute(), combine(frame.compute()).forecasts
    assert_same_rows(*(rows.reset_index().astype({"unique_id": str}) for rows in (found, local)))


def test_local_tables_import_no_cluster_library():
    code = "import sys, expweights; expweights.combine; print({'dask', 'pyspark'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
