"""Put a large table through Dask, from Parquet to Parquet, with each worker's memory capped.

    python benchmarks/clusters.py [--series 50000] [--days 1000] [--workers 2] [--memory 2GB]

The files are in time order, so every series is in every file and all rows have to move.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import expweights as ew

ROWS_PER_FILE, FORECASTERS, LOOPBACK = 1_000_000, 5, "127.0.0.1"


def write_table(folder, series, days):
    rng = np.random.default_rng(0)
    names = pl.Series("unique_id", [f"item-{at}" for at in range(series)])
    noise = rng.uniform(1, 5, (FORECASTERS, series))
    step = max(ROWS_PER_FILE // series, 1)
    for first in range(0, days, step):
        day, item = np.mgrid[first : min(first + step, days), :series].reshape(2, -1)
        y = 100 + item % 50 + 10 * np.sin(day / 7) + rng.normal(size=len(day))
        forecasts = y + noise[:, item] * rng.normal(size=(FORECASTERS, len(y)))
        columns = {"unique_id": names.gather(item), "date": (day + 19000).astype("M8[D]"), "y": y}
        table = pl.DataFrame(columns | {f"model{k}": values for k, values in enumerate(forecasts)})
        table.cast({"date": pl.Datetime}).write_parquet(folder / f"{first:06}.parquet")


def usage():
    used = resource.getrusage(resource.RUSAGE_SELF)
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return used.ru_utime + used.ru_stime, peak


def check(source, target, rows):
    """All rows came through, and a hundred series equal the same combined locally."""
    chosen = pl.col("unique_id").is_in([f"item-{at}" for at in range(100)])
    assert pl.scan_parquet(target).select(pl.col("combined").count()).collect().item() == rows
    local = ew.combine(pl.scan_parquet(source).filter(chosen)).forecasts
    found = pl.scan_parquet(target).filter(chosen).select(local.columns).collect()
    assert_frame_equal(found, local, check_row_order=False, check_dtypes=False, check_exact=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=50_000)
    parser.add_argument("--days", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="2GB")
    given = parser.parse_args()
    rows = given.series * given.days
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        source.mkdir()
        write_table(source, given.series, given.days)
        dask.config.set({"temporary-directory": folder})
        cluster = LocalCluster(
            n_workers=given.workers,
            threads_per_worker=1,
            memory_limit=given.memory,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
        )
        with cluster, Client(cluster) as client:
            start, before = time.perf_counter(), client.run(usage)
            result = ew.combine(dd.read_parquet(source))
            planned = time.perf_counter()
            result.forecasts.to_parquet(target, write_index=False)
            done, after = time.perf_counter(), client.run(usage)
        assert after.keys() == before.keys(), "a worker was restarted"
        check(source, target, rows)
    print(f"{rows:,} rows, {FORECASTERS} forecasters, {given.workers} workers of {given.memory}")
    print(f"planning {planned - start:.1f} s, computing {done - planned:.1f} s")
    print(f"workers' CPU time {sum(after[w][0] - before[w][0] for w in after):.1f} s")
    print(f"highest memory of a worker {max(peak for _, peak in after.values()) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
