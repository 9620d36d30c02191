"""Damage a sample of each layout at random: every input must give a result or a clear refusal.

The tests run a few cases. `python -m tests.tables.fuzz FIRST STOP` runs many, each capped at ten
seconds and all at 8 GB. Rarely, a damaged Parquet file makes Polars abort the process.
"""

import io
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import expweights as ew
from tests.tables.samples import SAMPLES
from tests.tables.support import combine

CELLS = [
    *[
        "",
        "NA",
        "inf",
        "-1e400",
        "1e99",
        "1e-320",
        "0",
        "-1",
        "9" * 30,
        "1,5",
        '"',
        "=1+1",
        "\0",
        "é",
    ],
    *[
        "0001-01-01",
        "9999-12-31",
        "2024-02-30",
        "1/2/24",
        "25:00",
        "2024-01-01T00:00+99:00",
        "2024Q5",
    ],
    *[
        "y",
        "time",
        "combined",
        "model",
        "horizon",
        "a:b",
        "x-lo-0",
        "x-hi-100",
        "^.*$",
        "*",
        "x" * 5000,
    ],
]


@cache
def saved(name, kind):
    sample, file = SAMPLES[name](), io.BytesIO()
    getattr(sample.table, f"write_{kind}")(file)
    return file.getvalue(), sample.options


def damaged(content, rng, is_text):
    for _ in range(rng.integers(1, 4)):
        how, at = rng.integers(6 if is_text else 2), rng.integers(len(content) + 1)
        if how == 0:
            content = content[:at] + bytes([rng.integers(256)]) + content[at + 1 :]
        elif how == 1:
            content = content[:at] + content[at + rng.integers(60) :]
        else:
            rows = [line.split(b",") for line in content.split(b"\n")]
            cell, column = str(rng.choice(CELLS)).encode(), rng.integers(len(rows[0]))
            chosen = [rows[:1], rows[1:], [rows[rng.integers(len(rows))]], []][how - 2]
            for row in chosen:
                row[column : column + 1] = [cell]
            content = b"\n".join(map(b",".join, rows if chosen else rows[: rng.integers(1, 9)]))
    return content


def try_case(seed, folder):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["csv", "parquet", "excel"], p=[0.8, 0.15, 0.05])
    content, options = saved(rng.choice(list(SAMPLES)), kind)
    (path := Path(folder, "table")).write_bytes(damaged(content, rng, kind == "csv"))
    try:
        result = combine(path, **options)
    except ew.InputError:
        return "refused"
    assert str(result)
    assert result.weights.width > 1
    return "read"


if __name__ == "__main__":
    import resource
    import signal

    warnings.simplefilter("error")
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    with tempfile.TemporaryDirectory() as folder:
        for sample in SAMPLES.values():  # Compiling does not count against the cap.
            combine(sample().table, **sample().options)
        for seed in range(*map(int, sys.argv[1:])):
            signal.alarm(10)
            try:
                print(seed, try_case(seed, folder), flush=True)
            except BaseException as failure:  # A panic in Polars is no Exception.
                print(seed, "FAILED", repr(failure)[:200], flush=True)
