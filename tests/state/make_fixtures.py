"""Write a state of every kind in today's format, with the forecasts that each must go on to give.

Run `python -m tests.state.make_fixtures` once for each new version of the format. It writes the
fixtures that it is given by name, or else those that are missing. The files of a released version
are never written again: they stand for the states that users hold.
"""

import json
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import expweights as ew
from expweights.forecast.rules.registry import RULES
from expweights.forecast.state.container import VERSION
from expweights.forecast.state.kernels import saved_fields
from expweights.tables import sparse
from tests.state.own_rules import OWN_RULES, other_learners

FIXTURES = Path(__file__).parent / "fixtures"
START, SAVED_AT, END = date(2024, 1, 1), 40, 48


class Tally:
    def __init__(self, k):
        self.losses, self.inner = np.zeros(k), ew.Hedge(k, rate=2.0)
        # The fields of our learners are part of the format too.
        others = ew.AdaHedge, ew.FixedShare, ew.Squint, ew.IProd, ew.CoinBetting, ew.MLPol, ew.BOA
        self.others = [make(k) for make in others]

    def predict(self):
        weights = self.inner.predict() / (1 + self.losses)
        return weights / weights.sum()

    def update(self, losses):
        self.losses += losses
        self.inner.update(losses)


def cubic(forecast, outcome):
    return abs(forecast - outcome) ** 3


STREAMS = {name: {"rule": name} for name in RULES} | {
    "bayes": {"rule": "bayes", "loss": "log", "classes": ["low", "high"]},
    "quantiles": {"levels": [0.1, 0.9], "prior": {"a": 3.0, "b": 1.0, "c": 2.0}},
    "odd-calls": {"rule": "ridge"},
    "pool": {"rule": "ridge", "pool": True},
    "bounds": {"rule": "squint", "bounds": (48, 110), "max_pending": 50},
    "own-rule": {"rule": Tally},
    "own-loss": {"rule": "mlpol", "loss": cubic},
}
STREAMS |= {name: {"rule": rule} for name, rule in OWN_RULES.items()}
TABLES = {"table": {"by": "horizon"}, "pooled-table": {"pool": True, "delay": 1}}
TABLES["sparse-table"] = {"bounds": (0, 500), "log_length": 5}


def outcome(day, series=0):
    """Formulas, since a later NumPy may draw other numbers from the same seed."""
    return float(round((1 + series) * (50 + 10 * np.sin(day / 3) + day % 5), 3))


def forecasts(day, series=0, ahead=1):
    errors = {"a": np.sin(7 * day), "b": 1 + 3 * np.cos(5 * day), "c": 2 * np.sin(11 * day + 1)}
    return {name: round(outcome(day, series) + ahead * e, 3) for name, e in errors.items()}


def stream(live, days):
    """Two series whose outcomes come three days late."""
    said = []
    for day in days:
        row = forecasts(day, day % 2)
        if live.classes:
            row = {name: [1 - value / 200, value / 200] for name, value in row.items()}
        elif live.levels:
            row = {name: [value - 2, value + 3] for name, value in row.items()}
        said.append(live.predict(row, key=START + timedelta(day), series=("shop", day % 2)))
        if (due := day - 3) >= 0:
            y = outcome(due, due % 2)
            live.update(live.classes[y > 55] if live.classes else y, key=START + timedelta(due))
    return np.ravel(said).tolist()


def table_run(path, days, **options):
    """Overlapping horizons with intervals, and the outcomes known on the last of these days."""
    rows = [
        {"unique_id": f"s{s}", "cutoff": START + timedelta(day), "ds": START + timedelta(day + h)}
        | {"y": outcome(day + h, s) if day + h <= days[-1] else None}
        | {
            name + suffix: value + shift
            for name, value in forecasts(day + h, s, h).items()
            for suffix, shift in (("", 0), ("-lo-80", -2), ("-hi-80", 3))
        }
        for s in range(2)
        for day in days
        for h in (1, 2)
    ]
    if Path(path).stem == "sparse-table":
        return sparse_run(pl.DataFrame(rows), path, **options)
    result = ew.combine(pl.DataFrame(rows), state=path, **options)
    return result.forecasts.select(pl.col("^combined.*$")).to_numpy().ravel().tolist()


def sparse_run(table, path, **options):
    """The same as a long table, in which each series has models of its own."""
    table = table.unpivot(
        list("abc"), index=["unique_id", "cutoff", "ds", "y"], variable_name="model"
    )
    table = table.with_columns(model=pl.col("unique_id") + pl.col("model"))
    with patch.multiple(sparse, LEAST_CELLS=0, LEAST_CELLS_PER_VALUE=0):
        forecasts = ew.combine(table, state=path, **options).forecasts
    return forecasts.filter(model="combined")["value"].to_list()


def next_forecasts(path):
    """Go on from a saved state, which is left as it is."""
    if path.stem in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            return table_run(shutil.copy(path, folder), range(SAVED_AT - 4, END))
    own = {name: choice for name, choice in STREAMS[path.stem].items() if callable(choice)}
    live = ew.Combiner.load(path, **own)
    for call in live.pending:
        if isinstance(call.key, str):
            live.update([53.0, 57.0] if call.key == "block" else 54.0, key=call.key)
    return [*stream(live, range(SAVED_AT, END)), live.regret("a", ("shop", 0))]


def main(names):
    folder = FIXTURES / f"v{VERSION}"
    folder.mkdir(exist_ok=True)
    listing = folder / "expected.json"
    expected = json.loads(listing.read_text(encoding="utf-8")) if listing.exists() else {}
    for name in names or (STREAMS | TABLES).keys() - expected.keys():
        (path := folder / f"{name}.state").unlink(missing_ok=True)
        if name in TABLES:
            table_run(path, range(SAVED_AT), **TABLES[name])
        else:
            stream_fixture(name).save(path)
        expected[name] = next_forecasts(path)
    write_json(listing, dict(sorted(expected.items())))
    write_json(folder / "fields.json", field_names())


def stream_fixture(name):
    stream(live := ew.Combiner(**STREAMS[name]), range(SAVED_AT))
    if name == "odd-calls":  # Of every shape, with a forecaster who joins between them.
        shop, rows = ("shop", 0), [forecasts(day) for day in (1, 2)]
        live.predict(rows, key="block", series=shop, confidence={"a": [0.5, 1.0]})
        live.predict({}, key="empty", series=shop)
        live.predict(rows[0] | {"d": 55.0}, key="wider", series=shop)
    return live


def field_names():
    return {name: sorted(saved_fields(each.game)) for name, each in other_learners().items()}


def write_json(path, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
