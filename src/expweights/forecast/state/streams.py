"""A `Combiner`'s state as a document, and back. `docs/format.md` specifies it."""

import math
from pathlib import Path
from time import time
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ..intervals.levels import Levels
from ..losses import LossChoice
from ..model import Model
from ..rounds import Rounds
from ..rules.registry import RuleChoice
from ..stream.buffer import BufferedModel
from ..stream.forecasters import Forecasters
from ..stream.pending import PendingCall
from ..stream.places import SeriesPlaces
from ..stream.stream import MAX_PENDING, Stream, StreamOptions
from .container import Document, encode_document, reading
from .intervals import describe_intervals, restore_intervals
from .models import agreed, describe_model, restore_model
from .values import distinct, require, shaped

KIND = "combiner"
_PENDING = "a pending forecast"


def encode_stream(stream: Stream) -> list[memoryview]:
    """Return the chunks of a file. They are views of the stream, so use them before it changes."""
    document: Document = {
        "model": describe_model(stream.model),
        "classes": stream.options.classes,
        "forecasters": stream.forecasters.names,
        "is_named": stream.forecasters.is_named,
        "series": list(stream.places.taken),
        "places": np.array(list(stream.places.taken.values()), np.int64),
        "max_pending": stream.options.max_pending,
        "pending": _described_calls(stream),
    }
    if stream.interval_model is not None:
        document["intervals"] = describe_intervals(stream.interval_model)
        document["pending_intervals"] = _described_intervals(stream)
    return encode_document(KIND, document)


def decode_stream(source: Path | bytes, rule: RuleChoice | None, loss: LossChoice) -> Stream:
    with reading(source, KIND) as document:
        if document["version"] == 1:
            document = _from_version_1(document)
        rule, loss = agreed(document["model"], rule, loss)
        model = restore_model(document["model"], rule, loss)
        names = distinct(document["forecasters"], "the list of forecasters")
        require(max(len(names), 1) == model.forecasters, "the number of forecasters")
        forecasters = Forecasters(names, bool(document["is_named"]))
        intervals, levels = None, Levels()
        if "intervals" in document:
            intervals = restore_intervals(document["intervals"], model)
            levels = intervals.levels
        stream = Stream(
            _restored_options(document, model, rule, loss, levels),
            _restored_places(document, model),
            BufferedModel(model, forecasters, intervals),
        )
        _restore_calls(stream, document["pending"], document["series"])
        if intervals is not None:
            _restore_intervals(stream, intervals, document["pending_intervals"])
        return stream


def _from_version_1(document: Document) -> Document:
    """Version 1 had no expiry, kept series in order, and left the memos' width unsaid."""
    model, pending = document["model"], document["pending"]
    outputs = model["classes"] or np.size(model["levels"])
    other_values = memo_rows = 0
    for _, _, rows, present, has_confidence in pending["calls"].tolist():
        other_values += rows * (outputs * (present + 1) + present * bool(has_confidence))
        memo_rows += rows if present else 0
    added = {
        "memo_width": (len(pending["values"]) - other_values) // max(memo_rows, 1),
        "issued_at": np.full(len(pending["keys"]), time()),
    }
    return document | {
        "places": np.arange(len(document["series"]), dtype=np.int64),
        "max_pending": max(MAX_PENDING, len(pending["keys"])),
        "pending": pending | added,
    }


def _restored_options(
    document: Document, model: Model, rule: RuleChoice, loss: LossChoice, interval_levels: Levels
) -> StreamOptions:
    saved, most = document["model"], document["max_pending"]
    classes = document["classes"] and distinct(document["classes"], "the list of classes")
    require(saved["classes"] == (classes and len(classes)), "the number of classes")
    require(type(most) is int and most > 0, "max_pending")
    levels = None if saved["levels"] is None else saved["levels"].tolist()
    prior: Any = (model.setting.prior * model.prior_unit).tolist() if saved["has_prior"] else None
    if prior and document["is_named"]:
        prior = dict(zip(document["forecasters"], prior, strict=False))
    pool = model.setting.pooled
    return StreamOptions(
        rule, loss, levels, classes, prior, pool, model.bounds, most, interval_levels
    )


def _restored_places(document: Document, model: Model) -> SeriesPlaces:
    series, what = distinct(document["series"], "the list of series"), "a series' place"
    room = model.setting.series if model.setting.pooled else len(model.groups)
    require(len(series) < room == model.setting.series * len(model.groups), "the number of series")
    places = distinct(shaped(document["places"], (len(series),), np.int64, what).tolist(), what)
    require(all(0 <= place < room for place in places), what)
    return SeriesPlaces(dict(zip(series, places, strict=True)), room)


def _described_calls(stream: Stream) -> Document:
    """There may be very many, so they share three arrays."""
    calls = stream.pending.by_age
    number_of = {series: number for number, series in enumerate(stream.places.taken)}
    layouts, values = [], []
    for call in calls:
        rounds, played = call.rounds, call.played
        sizes = *rounds.forecasts.shape[::2], rounds.confidence.size > 0
        layouts.append((number_of[call.series], call.is_block, *sizes))
        values += [rounds.forecasts, rounds.confidence, played.predictions, played.memos]
    return {
        "keys": [call.key for call in calls],
        "calls": np.array(layouts, np.int64).reshape(-1, 5),
        "issued_at": np.array([call.issued_at for call in calls], np.float64),
        "memo_width": stream.model.allocate(0).memos.shape[1],
        "values": np.concatenate([np.zeros(0), *values], axis=None),
    }


def _described_intervals(stream: Stream) -> Floats:
    """A line for each pending row: its point and spread, its quantiles and its memo."""
    issued = (call.intervals for call in stream.pending.by_age if call.intervals is not None)
    lines = [np.hstack([r.forecasts[:, 0], p.predictions, p.memos]) for r, p in issued if r.rows]
    return np.concatenate([np.zeros(0), *lines], axis=None)


def _restore_intervals(stream: Stream, model: Model, saved: Any) -> None:
    calls, no_rows, start = stream.pending.by_age, model.allocate(0), 0
    memo = 2 + model.task.outputs
    shape = sum(call.rounds.rows for call in calls), memo + no_rows.memos.shape[1]
    lines = shaped(saved, (math.prod(shape),), np.float64, _PENDING).reshape(shape)
    for call in calls:
        own = lines[start : (start := start + call.rounds.rows)]
        rounds = call.rounds._replace(forecasts=own[:, None, :2], confidence=own[:, :0])
        call.intervals = rounds, no_rows._replace(predictions=own[:, 2:memo], memos=own[:, memo:])


def _restore_calls(stream: Stream, saved: Document, series: list[Any]) -> None:
    model, keys, memo_width = stream.model, saved["keys"], saved["memo_width"]
    layouts = shaped(saved["calls"], (len(keys), 5), np.int64, _PENDING)
    moments = shaped(saved["issued_at"], (len(keys),), np.float64, _PENDING).tolist()
    values = shaped(saved["values"], (len(saved["values"]),), np.float64, _PENDING)
    require((layouts >= 0).all() and (layouts[:, 3] <= model.forecasters).all(), _PENDING)
    require(type(memo_width) is int and memo_width >= 0, _PENDING)
    no_rows = model.allocate(0)
    outputs, start, blank_rows = model.task.outputs, 0, {}
    for key, issued_at, layout in zip(keys, moments, layouts.tolist(), strict=True):
        number, is_block, rows, present, has_confidence = layout
        arrays = []
        for shape in (
            (rows, outputs, present),
            (rows, present if has_confidence else 0),
            (rows, outputs),
            (rows, memo_width if present else 0),
        ):
            arrays.append(values[start : (start := start + math.prod(shape))].reshape(shape))
        forecasts, confidence, predictions, memos = arrays
        if rows not in blank_rows:
            blank_rows[rows] = Rounds.of(forecasts, np.full(rows, np.nan))
        rounds = blank_rows[rows]._replace(forecasts=forecasts, confidence=confidence)
        # Memos mean nothing to another revision of the rule. What was issued stands.
        if model.is_upgraded:
            memos = stream.buffered.forecast(rounds, stream.places.taken[series[number]])[1].memos
        require(not forecasts.size or memos.shape[1] == no_rows.memos.shape[1], _PENDING)
        require(is_block or rows == 1, _PENDING)
        require(series[number] not in stream.pending.of_key.get(key, ()), _PENDING)
        played = no_rows._replace(predictions=predictions, memos=memos)
        stream.pending.add(
            PendingCall(series[number], key, bool(is_block), issued_at, rounds, played)
        )
    require(start == len(values), _PENDING)
