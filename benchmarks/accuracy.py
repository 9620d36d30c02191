"""Accuracy of `auto` on real tables: `python benchmarks/accuracy.py [--rule NAME]`.

EXPWEIGHTS_DATA names the folder of tables. Every figure comes from `ew.combine` at its defaults, and
is scored here from the forecasts that it returns. The output is the tables of docs/accuracy.md.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

import expweights as ew

OPERA_RULES = ["MLpol", "BOA", "MLprod", "EWA", "FS", "Ridge"]
OFFICIAL = "FluSight-ensemble"


def pinball(forecast, level):
    error = forecast - pl.col("y")
    return error * ((error > 0).cast(pl.Float64) - level)


def square(forecast):
    return (forecast - pl.col("y")) ** 2


LOSSES = {
    "square": square,
    "absolute": lambda forecast: (forecast - pl.col("y")).abs(),
    "pinball:0.9": lambda forecast: pinball(forecast, 0.9),
}


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values)).mean()))


def show(title, header, rows):
    def cell(value):
        if isinstance(value, str):
            return value
        return f"{value:.3f}" if 0.01 <= value < 10 else f"{value:,.{0 if value > 999 else 1}f}"

    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")


def mean_loss(path, rule, loss):
    forecasts = ew.combine(path, rule=rule, loss=loss, delay=0).forecasts
    return forecasts.select(LOSSES[loss](pl.col("combined")).mean()).item()


def point_tables(data, rule):
    peers = pl.read_csv(data / "peer_scores.csv").to_dicts()
    paths = [data / "point" / f"{peer['table']}.csv" for peer in peers]
    rows = []
    for peer, path in zip(peers, paths, strict=True):
        own = mean_loss(path, rule, "square")
        best = min((name for name in OPERA_RULES if peer[name] is not None), key=peer.get)
        rivals = [peer["mean"], peer["MLpol"], peer[best]]
        rows.append([peer["table"], own, *(own / rival for rival in rivals), best])
    ratios = np.array([row[2:5] for row in rows])
    rows.append(["geometric mean", "", *map(geometric_mean, ratios.T), ""])
    rows.append(["median", "", *np.median(ratios, axis=0), ""])
    rows.append(["worst", "", *ratios.max(axis=0), ""])
    rows.append(["tables won", "", *(f"{n} of {len(peers)}" for n in (ratios < 1).sum(axis=0)), ""])
    header = ["Table", "Squared error", "÷ plain mean", "÷ MLpol", "÷ opera's best", "That rule"]
    show("Square loss", header, rows)

    rows = []
    for path in paths:
        rows.append([path.stem])
        for loss in ("absolute", "pinball:0.9"):
            own = mean_loss(path, rule, loss)
            rows[-1] += [own, own / mean_loss(path, "mlpol", loss)]
    means = [geometric_mean([row[column] for row in rows]) for column in (2, 4)]
    rows.append(["geometric mean", "", means[0], "", means[1]])
    header = ["Table", "Absolute error", "÷ `mlpol`", "Pinball loss at 0.9", "÷ `mlpol`"]
    show("Other losses", header, rows)


def relative(frame, group, own, rival):
    """Return the geometric mean, over groups, of one summed loss over another."""
    return geometric_mean(frame.group_by(group).agg(ratio=own.sum() / rival.sum())["ratio"])


def panel(data, rule):
    table = pl.read_csv(data / "panel" / "m3_monthly_cv.csv", infer_schema_length=None)
    mean = square(pl.mean_horizontal(table.columns[4:]))
    for pool in (False, True):
        forecasts = ew.combine(table, rule=rule, pool=pool).forecasts
        ratio = relative(forecasts, "unique_id", square(pl.col("combined")), mean)
        yield ["M3 panel, pooled" if pool else "M3 panel", "square", "plain mean", ratio]


def hub(data, rule):
    models = pl.read_parquet(data / "hub" / "flusight_model_output.parquet")
    truth = data / "hub" / "target-hospital-admissions.csv"
    keys = ["reference_date", "location", "target_end_date", "output_type_id"]
    is_official = pl.col("model_id") == OFFICIAL
    outcomes = pl.read_csv(truth, schema_overrides={"location": pl.String}, null_values="NA")
    outcomes = outcomes.select("location", target_end_date="date", y="value").drop_nulls()
    frame = (
        ew.combine(models.filter(~is_official), rule=rule, truth=truth)
        .forecasts.join(outcomes, on=["location", "target_end_date"])
        .join(models.filter(~is_official).group_by(keys).agg(median=pl.median("value")), on=keys)
        .join(models.filter(is_official).select(*keys, official="value"), on=keys, how="left")
    )
    own, median, official = (
        pinball(pl.col(name), pl.col("output_type_id")) for name in ("value", "median", "official")
    )
    yield ["FluSight hub", "pinball", "plain median", relative(frame, "location", own, median)]
    frame = frame.drop_nulls("official")
    yield ["FluSight hub", "pinball", OFFICIAL, relative(frame, "location", own, official)]


def hourly(data, rule):
    for path in sorted((data / "point").glob("epf_*.csv")):
        table = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
        hours = pl.duration(hours=pl.col("unique_id").str.slice(1).cast(pl.Int64))
        table = table.with_columns(pl.col("time").cast(pl.Datetime) + hours).drop("unique_id")
        forecasts = ew.combine(table, rule=rule, issued_at="12:00").forecasts
        own, mean = square(pl.col("combined")), square(pl.mean_horizontal(table.columns[2:]))
        ratio = forecasts.select(own.sum() / mean.sum()).item()
        yield [f"{path.stem}, hourly, issued at noon", "square", "plain mean", ratio]


def odds(data, rule):
    for loss in ("brier", "log"):
        scores = ew.combine(data / "odds" / "simulated_league.csv", rule=rule, loss=loss).scores
        ratio = scores.filter(pl.col("name") == "combined")["relative_to_mean"].item()
        yield ["Simulated league", loss, "plain mean", ratio]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", default="auto")
    rule = parser.parse_args().rule
    if not os.environ.get("EXPWEIGHTS_DATA"):
        sys.exit("Set EXPWEIGHTS_DATA to the folder of real tables.")
    data = Path(os.environ["EXPWEIGHTS_DATA"])
    point_tables(data, rule)
    rows = [row for layout in (panel, hub, hourly, odds) for row in layout(data, rule)]
    show("Other layouts", ["Table", "Loss", "Rival", "÷ rival"], rows)


if __name__ == "__main__":
    main()
