import numpy as np
import polars as pl
from click.testing import CliRunner

from expweights.cli import app

MODELS = ["arima", "ets", "gbm"]
HOSTILE = [
    "<script>alert(1)</script>",
    "$\\frac{$ & $x$",
    "[bold red]x[/]",
    "=1+1",
    "_bell\x07\x1b[31m\u202e",
    "{{ 7*7 }} 模型",
]


def noisy_table(series=1, rows=100, missing=0.0, models=MODELS):
    """Each forecaster is noisier than the one before. The last time has no outcome yet."""
    rng, size = np.random.default_rng(0), series * rows
    time = np.tile(np.arange(rows), series)
    y = 50 + 5 * np.sin(time / 7) + rng.normal(size=size)
    columns = {"time": time, "y": np.where(time < rows - 1, y, np.nan)}
    if series > 1:
        columns["unique_id"] = np.repeat([f"s{number}" for number in range(series)], rows)
    for k, name in enumerate(models):
        forecasts = y + rng.normal(0, 0.5 + 2 * (k % 7), size)
        columns[name] = np.where(rng.random(size) < missing, np.nan, forecasts)
    return pl.DataFrame(columns, nan_to_null=True)


def named(result):
    return {score["name"]: score for score in result.summary["scores"]}


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
