"""What the summary and the page cost, beside the call to `combine` that they describe."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import polars as pl
from timing import make_table

import expweights as ew

# Series, rows in each, forecasters.
SHAPES = [(1, 1000, 5), (1, 10_000_000, 10), (100_000, 100, 10), (1, 20_000, 1000)]


def measure(series: int, rows: int, forecasters: int, page: Path) -> np.ndarray:
    X, y = make_table(series * rows, forecasters)
    place = np.arange(len(y))
    table = pl.DataFrame(X).with_columns(unique_id=place // rows, time=place % rows, y=y)
    del X
    times = [process_time()]
    result = ew.combine(table)
    times.append(process_time())
    str(result)
    times.append(process_time())
    result.report(page)
    return np.diff([*times, process_time()])


if __name__ == "__main__":
    print("| series x rows x forecasters | combine, s | summary, s | page, s | page, kB |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        measure(*SHAPES[0], page)  # Compile and import.
        for shape in SHAPES:
            seconds = " | ".join(f"{taken:.3f}" for taken in measure(*shape, page))
            size = " x ".join(f"{count:,}" for count in shape)
            print(f"| {size} | {seconds} | {page.stat().st_size // 1000} |", flush=True)
