"""Trials of saved state: `kill -9`, a full disk, forged files, and what a morning costs.

Run from the repository's root, on Linux: `python -m benchmarks.state`, and any of `kill`, `full`,
`fuzz`, `cost` and `sparse`. The disk is made full by a limit on the size of files or, if SMALL_DISK
names an empty folder on a file system of some 30 MB, by filling that.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import expweights as ew
from expweights.tables.writing import write_table
from tests.state.damage import forged, goes_on, scratched
from tests.state.make_fixtures import FIXTURES, next_forecasts


def panel(series, days, forecasters=5):
    rng = np.random.default_rng(0)
    y = rng.normal(100, 10, series * days)
    keys = {
        "unique_id": np.tile(np.arange(series), days),
        "time": np.repeat(np.arange(days), series),
    }
    said = {f"m{k}": y + rng.normal(k, 1 + k, len(y)) for k in range(forecasters)}
    return pl.DataFrame(keys | {"y": y} | said)


class Morning:
    """A folder with yesterday's state and today's table, and what a run must make of them."""

    def __init__(self, folder):
        self.folder, table = folder, panel(500, 42)
        self.state, self.out = folder / "load.state", folder / "out.csv"
        ew.combine(table.filter(pl.col("time") < 40), state=self.state, log_length=10)
        table.filter(pl.col("time") >= 40).write_csv(folder / "today.csv")
        self.expected = ew.combine(table).forecasts.filter(pl.col("time") >= 40)["combined"]
        self.old = self.state.read_bytes()
        self.start().wait()
        self.new, self.written = self.state.read_bytes(), self.out.read_bytes()

    def start(self, **how):
        self.state.write_bytes(self.old)
        self.out.unlink(missing_ok=True)
        arguments = [
            "-m",
            "expweights",
            "combine",
            str(self.folder / "today.csv"),
            "--state",
            "load.state",
            "--out",
            "out.csv",
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([sys.executable, *arguments], cwd=self.folder, **quiet, **how)

    def outcome(self):
        """What an interrupted run left, having checked it and that a rerun mends it."""
        is_new, has_out = self.state.read_bytes() == self.new, self.out.exists()
        assert is_new or self.state.read_bytes() == self.old
        assert self.out.read_bytes() == self.written if has_out else not is_new
        has_draft = any(self.folder.glob(".*.part"))
        rerun = ew.combine(
            self.folder / "today.csv",
            state=self.state,
            deliver=lambda result: write_table(result.forecasts, self.out),
        )
        np.testing.assert_allclose(rerun.forecasts["combined"], self.expected, rtol=1e-9)
        assert self.state.read_bytes() == self.new
        assert not any(self.folder.glob(".*"))
        return (
            ("new state" if is_new else "old state") + ", output" * has_out + ", draft" * has_draft
        )


def kill(folder, trials=100):
    """Half the kills fall anywhere in the run, and half in the short time that it writes."""
    morning, rng, found = Morning(folder), np.random.default_rng(0), Counter()

    def until_output(process):
        while process.poll() is None and not morning.out.exists():
            time.sleep(0.0005)

    began, process = time.monotonic(), morning.start()
    until_output(process)
    writing_from = time.monotonic()
    process.wait()
    whole, writing = time.monotonic() - began, time.monotonic() - writing_from
    while found.total() < trials:
        process, is_aimed = morning.start(), found.total() % 2
        if is_aimed:
            until_output(process)
        time.sleep(rng.random() ** 2 * writing if is_aimed else rng.random() * whole)
        process.kill()
        if process.wait() == -signal.SIGKILL:
            found[morning.outcome()] += 1
        else:  # It ended first, so runs are quicker than the one that was timed.
            whole, writing = (whole, 0.8 * writing) if is_aimed else (0.8 * whole, writing)
    return dict(found)


def full(folder, trials=12):
    small = os.environ.get("SMALL_DISK")
    morning, found = Morning(Path(small or folder)), Counter()
    filler = morning.folder / "filler"
    for room in np.geomspace(10_000, 0.99 * len(morning.new), trials).astype(int).tolist():
        if small:
            morning.out.unlink(missing_ok=True)
            filler.write_bytes(bytes(shutil.disk_usage(small).free - room))
        limit = resource.RLIM_INFINITY if small else room
        process = morning.start(
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        )
        assert process.wait() == 2
        filler.unlink(missing_ok=True)
        found[morning.outcome()] += 1
    return dict(found)


def fuzz(folder, trials=200, seconds=10, megabytes=1500):
    """Each file must give forecasts or a refusal, within caps on time and on further memory."""
    warnings.simplefilter("ignore", RuntimeWarning)
    sources, rng, found = sorted(FIXTURES.glob("*/*.state")), np.random.default_rng(0), Counter()
    for source in sources:
        next_forecasts(source)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, limits[1]))
    for source in sources:
        path, whole = folder / source.name, source.read_bytes()
        for trial in range(trials * (3 if "table" in source.stem else 1)):
            path.write_bytes((forged if trial % 10 else scratched)(whole, rng))
            signal.alarm(seconds)
            found["files"] += 1
            found["results"] += goes_on(path)
    signal.alarm(0)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return dict(found)


def cost(folder):
    """CPU seconds and megabytes, for a first run on 130 days and then for one more day.

    That day comes alone, and also after the whole history.
    """
    found = {}
    ew.combine(panel(2, 5), state=folder / "warm.state")
    for series in (1, 100, 10_000):
        table, state = panel(series, 131), folder / f"{series}.state"
        history, today = table.head(130 * series), table.tail(series)
        seconds, other = [], folder / "whole.state"
        for part, path in ((history, None), (history, state), (today, state), (table, other)):
            if part is today:
                shutil.copy(state, other)
            began = time.process_time()
            ew.combine(part, state=path)
            seconds.append(round(time.process_time() - began, 3))
        names = "no state", "first", "next", "whole"
        found[f"{series} series"] = dict(zip(names, seconds, strict=True))
        found[f"{series} series"]["MB"] = round(state.stat().st_size / 1e6, 2)
    return found


MAKE_SPARSE = """
import sys, polars as pl
from benchmarks.state import panel
table = panel(int(sys.argv[2]), 51, 3).unpivot(index=["unique_id", "time", "y"], variable_name="model")
table.with_columns(model=pl.format("{} of {}", "model", "unique_id")).write_parquet(sys.argv[1])
"""

SPARSE_RUN = """
import resource, sys, time, polars as pl, expweights as ew
source, state, times = sys.argv[1:]
table = pl.scan_parquet(source).filter(pl.sql_expr(f"time {times}")).collect()
ew.combine(table, state=state).summary
print(round(time.process_time(), 1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def sparse(folder):
    """CPU seconds and peak megabytes for series with three models of their own, in new processes."""
    found, source = {}, folder / "long.parquet"
    for series in (3000, 30_000):
        state = folder / f"{series}.state"
        subprocess.run([sys.executable, "-c", MAKE_SPARSE, source, str(series)], check=True)
        for name, times in (("first", "< 50"), ("next", "= 50")):
            command = [sys.executable, "-c", SPARSE_RUN, source, state, times]
            found[f"{series} series, {name}"] = subprocess.check_output(command, text=True).split()
        found[f"{series} series, MB"] = state.stat().st_size // 10**6
    return found


if __name__ == "__main__":
    for trial in (kill, full, fuzz, cost, sparse):
        if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{trial.__name__}: {trial(Path(scratch))}", flush=True)
