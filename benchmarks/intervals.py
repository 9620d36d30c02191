"""Sharpness, coverage and speed of intervals: `python -m benchmarks.intervals [--speed]`.

EXPWEIGHTS_DATA names the folder of tables. The output is in docs/accuracy.md and speed.md. MAPIE is
timed if it is installed.
"""

import argparse
import os
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import expweights as ew
from benchmarks.accuracy import geometric_mean, show
from benchmarks.interval_rivals import RIVALS, offsets
from benchmarks.timing import least_seconds, make_table

PERCENTS = [80, 95]
WARM_UP = 20


def interval_scores(low, high, y, percent):
    return high - low + 200 / (100 - percent) * np.abs(y - np.clip(y, low, high))


def cases(name, table, delay):
    """Yield, for each level: our score over DtACI's and over the best rival's, and both coverages."""
    frame = ew.combine(table, delay=delay, intervals=PERCENTS).forecasts.drop_nulls(
        ["y", "combined"]
    )
    series = frame.sort("time").partition_by("unique_id") if "unique_id" in frame else [frame]
    longest = max(map(len, series))
    first = WARM_UP if longest > 30 else longest // 2
    is_scored = np.concatenate([np.arange(len(one)) >= first for one in series])
    frame = pl.concat(series)
    y, point = frame["y"].to_numpy(), frame["combined"].to_numpy()
    errors = [(one["y"] - one["combined"]).to_list() for one in series]
    floor = 0.0 if y.min() >= 0 else -np.inf
    for percent in PERCENTS:
        ends = {"ours": frame.select(f"combined-lo-{percent}", f"combined-hi-{percent}").to_numpy()}
        for rival, make in RIVALS.items():
            found = np.vstack([offsets(make(1 - percent / 100), each, delay) for each in errors])
            ends[rival] = np.maximum(np.sort(point[:, None] + found), floor)
        scores = {n: interval_scores(*e.T, y, percent)[is_scored].mean() for n, e in ends.items()}
        gaps = [
            100 * ((ends[n][:, 0] <= y) & (y <= ends[n][:, 1]))[is_scored].mean() - percent
            for n in ("ours", "DtACI")
        ]
        ours = scores.pop("ours")
        yield f"{name} at {percent}%", ours / scores["DtACI"], ours / min(scores.values()), *gaps


def counts(rows=800):
    """Yield simulated counts and mostly-zero series, with three exponential smoothings of each."""
    rng, season = np.random.default_rng(7), np.exp(0.6 * np.sin(np.arange(rows) / 8))
    for name, y in {
        "Poisson 0.3": rng.poisson(0.3, rows),
        "Poisson 1": rng.poisson(1.0, rows),
        "seasonal Poisson 3": rng.poisson(3 * season),
        "seasonal Poisson 20": rng.poisson(20 * season),
        "seasonal geometric": rng.geometric(1 / (1 + 3 * season)) - 1,
        "60% zeros": (rng.random(rows) < 0.4 * season) * rng.lognormal(size=rows),
        "80% zeros": (rng.random(rows) < 0.2) * rng.gamma(2.0, 5.0, rows),
        "93% zeros": (rng.random(rows) < 0.07) * (1 + rng.poisson(4.0, rows)),
    }.items():
        smoothed = {
            f"rate {rate}": pl.col("y").ewm_mean(alpha=rate).shift(fill_value=0.0)
            for rate in (0.03, 0.1, 0.3)
        }
        yield (
            name,
            pl.DataFrame({"time": np.arange(rows), "y": 1.0 * y}).with_columns(**smoothed),
            0,
        )


def sharpness(data):
    field, point = (pl.read_csv(data / f) for f in ("field_tables.csv", "peer_scores.csv"))
    collections = {
        "Development": [(n, data / f"point/{n}.csv", d) for n in point["table"] for d in (0, 3)],
        "Field": [
            (n, data / f"field/{n}.csv", d) for n, d in field.select("table", "delay").rows()
        ],
        "Counts": counts(),
    }
    for title, tables in collections.items():
        rows = [case for table in tables for case in cases(*table)]
        _, dtaci, best, *gaps = zip(*rows, strict=True)
        rows.append(("mean", geometric_mean(dtaci), geometric_mean(best), *np.abs(gaps).mean(1)))
        rows.append(("worst", max(dtaci), max(best), *np.abs(gaps).max(1)))
        header = ["", "over DtACI", "over the best", "coverage less level", "DtACI's"]
        show(title, header, rows)


def backtests(data):
    rows = []
    for path in sorted((data / "backtests").glob("*.parquet")):
        table = pl.read_parquet(path).drop("scale")
        is_last = pl.col("cutoff") == pl.col("cutoff").max().over("unique_id")
        last = table.filter(is_last)
        applied = ew.combine(table.filter(~is_last), intervals=PERCENTS).apply(last.drop("y"))
        inside = (
            last["y"].is_between(applied[f"combined-lo-{p}"], applied[f"combined-hi-{p}"])
            for p in PERCENTS
        )
        rows.append((path.stem, *(100 * each.mean() for each in inside)))
    error = np.abs(np.array([row[1:] for row in rows]) - PERCENTS).mean(axis=0)
    show("Coverage of the last window", ["", *map(str, PERCENTS)], [*rows, ("mean error", *error)])


def mapie_seconds(rows=300):
    """Return the seconds that a row takes under MAPIE's ACI, at two levels."""
    from mapie.regression import TimeSeriesRegressor
    from sklearn.linear_model import LinearRegression

    X, y = make_table(2 * rows, 1)
    levels = [percent / 100 for percent in PERCENTS]

    def play():
        model = TimeSeriesRegressor(LinearRegression().fit(X, y), method="aci", cv="prefit")
        model.fit(X[:rows], y[:rows])
        for at in range(rows, 2 * rows):
            model.predict(X[at : at + 1], confidence_level=levels, allow_infinite_bounds=True)
            model.adapt_conformal_inference(X[at : at + 1], y[at : at + 1], gamma=0.01)

    with warnings.catch_warnings(action="ignore"):
        return least_seconds(play, 2) / rows


def speed():
    def stream(X, y, **options):
        live = ew.Combiner(**options)
        for row, outcome in zip(X, y.tolist(), strict=True):
            live.predict(row)
            live.update(outcome)

    rows, replay = [], partial(ew.replay, keep_weights=False)
    for name, run, length, forecasters in (
        ("replay, 10 forecasters", replay, 200_000, 10),
        ("replay, 100 forecasters", replay, 50_000, 100),
        ("Combiner, 10 forecasters", stream, 10_000, 10),
    ):
        work = partial(run, *make_table(length, forecasters))
        alone, both = (least_seconds(partial(work, intervals=i)) / length for i in (None, PERCENTS))
        rows.append((name, 1e6 * alone, 1e6 * (both - alone)))
    if find_spec("mapie"):
        rows.append(("MAPIE's ACI, row by row", "", 1e6 * mapie_seconds()))
    show("Microseconds a row", ["", "auto", "two intervals"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true", help="only measure speed")
    if not parser.parse_args().speed:
        sharpness(Path(os.environ["EXPWEIGHTS_DATA"]))
        backtests(Path(os.environ["EXPWEIGHTS_DATA"]))
    speed()
