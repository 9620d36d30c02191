"""Write the small tables that the manual's pages begin with. Every number in them is simulated."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent


def sales(rng: np.random.Generator) -> pl.DataFrame:
    """Three years of four products. The budget and the sales team run high; one month is to come."""
    months = pl.date_range(date(2023, 1, 1), date(2026, 1, 1), "1mo", eager=True)
    season = 1 + 0.2 * np.sin(np.arange(len(months)) * np.pi / 6)
    frames = []
    for product, size in {"Chairs": 900, "Desks": 400, "Lamps": 1500, "Shelves": 250}.items():
        demand = size * season * np.exp(rng.normal(0, 0.02, len(months)).cumsum())
        columns = {
            "Actual": demand * rng.normal(1, 0.02, len(months)),
            "Budget": 1.05 * size * season,
            "Sales team": demand * rng.normal(1.08, 0.04, len(months)),
            "Statistical": demand * rng.normal(1, 0.04, len(months)),
            "Planner": demand * rng.normal(1.02, 0.06, len(months)),
        }
        whole = {name: values.round().astype(int) for name, values in columns.items()}
        frames.append(pl.DataFrame({"Product": product, "Month": months, **whole}))
    return pl.concat(frames).with_columns(
        pl.col("Month").dt.strftime("%Y-%m"),
        Actual=pl.when(pl.col("Month") < months[-1]).then("Actual"),
    )


def prices(rng: np.random.Generator) -> pl.DataFrame:
    """Three weeks of hourly prices, from midnight in Paris. The last day is to come."""
    hours = np.arange(24 * 21)
    start = datetime(2025, 1, 5, 23, tzinfo=UTC)
    price = 80 - 25 * np.cos(hours * np.pi / 6) + rng.normal(0, 8, 21).repeat(24)
    table = pl.DataFrame(
        {
            "time": [f"{start + timedelta(hours=int(hour)):%Y-%m-%dT%H:%MZ}" for hour in hours],
            "y": np.where(hours < 24 * 20, price + rng.normal(0, 3, len(hours)), np.nan),
            "lear": price + rng.normal(0, 4, len(hours)),
            "dnn": price + rng.normal(2, 6, len(hours)),
            "vendor": price + rng.normal(-6, 10, len(hours)),
        }
    )
    return table.with_columns(pl.col(pl.Float64).round(2).fill_nan(None))


def hub(rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Twelve rounds of three teams and their hub's ensemble, and all but the last round's outcomes."""
    forecasts, outcomes = [], []
    for week in range(12):
        day = date(2025, 1, 4) + timedelta(weeks=week)
        for location, size in {"06": 900, "36": 600}.items():
            expected = size * (1 + 0.5 * np.sin(week / 4))
            if week < 11:
                outcomes.append((day, location, int(rng.poisson(expected))))
            ratios = rng.normal([1, 1.15, 0.95], [0.03, 0.05, 0.1])
            medians = dict(zip(["a-arima", "b-seir", "c-trend"], expected * ratios, strict=True))
            medians["hub-ensemble"] = expected * ratios.mean()
            forecasts += [
                (model, day, location, 0, day, "quantile", level, round(median * factor))
                for model, median in medians.items()
                for level, factor in {0.1: 0.92, 0.5: 1, 0.9: 1.08}.items()
            ]
    header = (
        "model_id reference_date location horizon target_end_date output_type output_type_id value"
    )
    return (
        pl.DataFrame(forecasts, header.split(), orient="row"),
        pl.DataFrame(outcomes, ["date", "location", "observation"], orient="row"),
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    sales(rng).write_csv(HERE / "sales.csv")
    prices(rng).write_csv(HERE / "prices.csv")
    for table, name in zip(hub(rng), ["hub-forecasts.csv", "hub-truth.csv"], strict=True):
        table.write_csv(HERE / name)
