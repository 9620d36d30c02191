"""A table's state in format version 1, turned into today's document.

That format held the models after the last forecast, with the rows of 30 issues. The models become
the checkpoint. Rows issued since the latest outcome that was learned are open, as the checkpoint
is the very model that forecast them.
"""

from __future__ import annotations

import numpy as np

from ...forecast.state.container import Document
from ...forecast.state.values import require
from ...tables.read.times import DAY
from ...tables.timing import NEVER
from ...tables.truth import LONG_AGO
from .forecasts import Forecasts
from .log import DONE, NONE, OPEN, PENDING, Log

WAS_PENDING, WAS_LEARNED = 2, 3


def from_version_1(saved: Document) -> Document:
    settings, old, horizons = dict(saved["terms"]), saved["ledger"], saved["horizons"]
    settings["event"] = settings.pop("teams")
    settings["roles"] = settings["roles"] | {"unused": (), "excluded": ()}
    until = np.maximum(saved["learned_until"] - 1, -NEVER)
    was_pending, ids = old["status"] == WAS_PENDING, np.arange(len(old["status"]))
    is_open = (old["issued"] > until[old["group"]]) & (old["status"] != WAS_LEARNED)
    labels = {
        name.replace("team", "event").replace("horizon", "horizon 0"): [e["labels"], e["codes"]]
        for name, e in old["names"].items()
    }
    slots = [horizons.index(name) if horizons else NONE for name in labels["horizon 0"][0]]
    arrays = {name: old[name] for name in ("time", "offset", "stated_known", "issued", "age")}
    arrays |= {
        "issue": old["stated_issue"],
        "issue_offset": old["offset"],
        "outcome": old["outcome"],
        "learned": old["outcome"],
        "id": ids,
        "status": np.where(is_open, OPEN, np.where(was_pending, PENDING, DONE)),
        "group": old["group"],
        "seat": old["seat"],
        "pool": np.zeros_like(ids),
        "horizon": np.array(slots)[labels["horizon 0"][1]],
    }
    if settings["scale"].startswith("dates"):
        arrays["ends_day"] = (old["time"] + old["offset"] - old["day"]) // DAY
    if (is_dated := (old["released"] != LONG_AGO) & ~np.isnan(old["outcome"])).any():
        arrays["as_of"] = np.where(is_dated, old["released"], NEVER)[:, None]
        arrays["versions"] = np.where(is_dated, old["outcome"], np.nan)[:, None]

    forecasts, parts = {}, []
    for at, (rows, outputs) in enumerate(zip(old["parts"], settings["outputs"], strict=True)):
        for output, suffix in enumerate(outputs["suffixes"]):
            for k, name in enumerate(outputs["forecasters"]):
                forecasts[name, suffix] = rows["forecasts"][:, output, k]
        played = issued = rows["predictions"]
        if at:  # An interval was widened to contain the point, each time that it was returned.
            point, is_lower = old["parts"][0]["predictions"], np.array(outputs["levels"]) < 0.5
            issued = np.where(np.where(is_lower, played > point, played < point), point, played)
        arrays[f"predictions {at}"], arrays[f"weights {at}"] = issued, rows["weights"]
        arrays[f"offsets {at}"] = rows["offsets"] + (issued - played)
        pending = {"ids": ids[was_pending], "played": played[was_pending], "memos": rows["memos"]}
        parts.append({"model": saved["models"][at], **pending})
    require(len(parts) == len(saved["models"]), "the list of outputs")
    seats = np.zeros_like(until)
    np.maximum.at(seats, old["group"], old["seat"] + 1)
    return {
        "settings": settings,
        "checkpoint": {
            "parts": parts,
            "until": until,
            "seats": seats,
            "start": np.full_like(until, -NEVER),
            "horizons": horizons,
        },
        "log": Log.of({}, Forecasts.of(forecasts, len(ids)), **arrays).described()
        | {"labels": labels},
        "next_id": len(ids),
        "changes": [],
        "history": None,
        "previous": None,
    }
