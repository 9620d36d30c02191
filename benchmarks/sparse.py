"""Long tables in which most forecasters skip most rows: `python benchmarks/sparse.py`.

Each goes through the command from Parquet to Parquet, with its summary, at two sizes.
"""

import tempfile

from tables import measure, show

MAKE = """
import numpy as np, polars as pl
rng = np.random.default_rng(0)
target, turn = np.divmod(np.arange({rows}), {answers})
series, time = np.divmod(target, {times})
if {crowd}:  # A forecaster answers three targets on average, at any time.
    model = rng.integers({rows} // (3 * {answers}), size={rows}) * {answers} + turn
else:
    model = series * {answers} + turn
y = (100 + rng.normal(size=target[-1] + 1))[target]
value = y + rng.uniform(0.5, 5, model.max() + 1)[model] * rng.normal(size={rows})
table = pl.DataFrame({{"unique_id": series, "time": time, "y": y, "model": model, "value": value}})
table.with_columns(model=pl.format("model {{}}", "model")).write_parquet({source!r})
"""

# A name, the smaller number of rows, a target's answers, a series' times, and whether it is a crowd.
CASES = [
    ("3 own models in a series", 450_000, 3, 50, False),
    ("a crowd, one series", 100_000, 10, None, True),
    ("a crowd, many series", 100_000, 10, 10, True),
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, out = f"{folder}/in.parquet", f"{folder}/out.parquet"
        for name, least, answers, times, crowd in CASES:
            for rows in (least, 10 * least):
                shape = {"rows": rows, "answers": answers, "times": times or rows, "crowd": crowd}
                measure("-c", MAKE.format(**shape, source=source))
                command = "-m", "expweights", "combine", source, "--out", out
                show(f"{name}, {rows:,} rows", *command, repeats=2 if rows == least else 1)


if __name__ == "__main__":
    main()
