"""A table's state, to a document and back, and the changes to it that can be taken back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Ints
from ...forecast.losses import LossChoice
from ...forecast.rules.registry import RuleChoice
from ...forecast.sparse import SparseModel
from ...forecast.state.container import Document, reading, write_document
from ...forecast.state.intervals import restore_intervals
from ...forecast.state.models import agreed, restore_model
from ...forecast.state.values import distinct, require, shaped
from .checkpoint import Checkpoint, Part
from .history import History
from .log import DONE, NONE, OPEN, PENDING, PLACES, Log
from .migration import from_version_1
from .settings import Settings

KIND = "table"
# Far beyond any date, and any number that a table may hold, in ticks.
LAST_TICK = 7 * 10**18


@dataclass(frozen=True)
class Change:
    """What one run or drop replaced. It can be undone until the checkpoint passes any of it."""

    description: str
    settings: Settings
    # The rows that it altered or removed, as they were. Rows that it added have ids from `first_id`.
    rows: Log
    first_id: int
    # The rows whose issue or outcome it altered, each with the earliest moment that this bears on.
    ids: Ints
    moments: Ints
    # "run", "drop", "apply" for the second table of a run, or "rebuild" for a run that replaced all.
    kind: str = "run"

    def described(self) -> Document:
        return vars(self) | {"settings": self.settings.described(), "rows": self.rows.described()}

    @classmethod
    def restored(cls, saved: Document) -> Change:
        settings = Settings.restored(saved["settings"])
        rows = Log.restored(saved["rows"], list(settings.label_columns()))
        change = replace(cls(**saved), settings=settings, rows=rows)
        for values in (change.ids, change.moments):
            shaped(values, (len(change.ids),), np.int64, "a change")
        require(type(change.description) is str and type(change.first_id) is int, "a change")
        return change


@dataclass(frozen=True)
class SavedState:
    settings: Settings
    rule: RuleChoice
    loss: LossChoice
    checkpoint: Checkpoint
    log: Log
    next_id: int = 0
    # Oldest first.
    changes: tuple[Change, ...] = ()
    # None if the state began in version 1, which kept none.
    history: History | None = field(default_factory=History)
    # The whole state before its first change, if that is a rebuild.
    previous: SavedState | None = None

    def undone(self) -> SavedState:
        """The state without its latest change."""
        change, log, now = self.changes[-1], self.log, self.settings
        if change.kind == "rebuild":
            assert self.previous is not None
            return self.previous
        places = log.places_of(change.rows["id"])
        # A run's rows may have expired since, but those of a drop are all to come back.
        restored = np.flatnonzero((places != NONE) | (change.kind == "drop"))
        rows, places = change.rows.take(restored), places[restored]
        for name in PLACES:
            rows[name][places != NONE] = log[name][places[places != NONE]]
        is_kept = (log["id"] < change.first_id) & ~np.isin(log["id"], rows["id"])
        log = log.filter(is_kept) + rows
        # The models cannot shrink, so forecasters that had just joined are retired.
        retired = sorted({*now.forecasters, *now.retired} - change.settings.forecasters)
        settings = replace(
            change.settings, outputs=now.outputs, prior=now.prior, retired=tuple(retired)
        )
        log = log.take(np.argsort(log["id"]))
        return replace(self, settings=settings, log=log, changes=self.changes[:-1])

    def described(self) -> Document:
        checkpoint = self.checkpoint
        return {
            "settings": self.settings.described(),
            "checkpoint": vars(checkpoint) | {"parts": [p.described() for p in checkpoint.parts]},
            "log": self.log.described(),
            "next_id": self.next_id,
            "changes": [change.described() for change in self.changes],
            "history": self.history and self.history.described(),
            "previous": self.previous and self.previous.described(),
        }

    def write(self, path: Path) -> None:
        write_document(path, KIND, self.described())

    @classmethod
    def read(cls, path: Path, rule: RuleChoice | None, loss: LossChoice) -> SavedState:
        with reading(path, KIND) as saved:
            return cls.restored(
                from_version_1(saved) if saved["version"] == 1 else saved, rule, loss
            )

    @classmethod
    def restored(cls, saved: Document, rule: RuleChoice | None, loss: LossChoice) -> SavedState:
        settings, entries = Settings.restored(saved["settings"]), saved["checkpoint"]["parts"]
        rule, loss = agreed(entries[0]["model"], rule, loss)
        log = Log.restored(saved["log"], list(settings.label_columns()))
        parts: list[Part] = []
        for at, entry in enumerate(entries):
            held = entry["model"]
            if at < len(settings.outputs):
                model = restore_model(
                    held, held["rule"] or rule, None if at else loss, log.forecasts.is_sparse
                )
            else:
                model = restore_intervals(held, parts[0].model)
            parts.append(Part.restored(entry, model))
        checkpoint = replace(Checkpoint(**saved["checkpoint"]), parts=parts)
        changes = tuple(map(Change.restored, saved["changes"]))
        history = None if saved["history"] is None else History.restored(saved["history"])
        if (previous := saved["previous"]) is not None:
            require(previous["previous"] is None, "a change")
            previous = cls.restored(previous, rule, loss)
        rebuilds = [at for at, change in enumerate(changes) if change.kind == "rebuild"]
        require(rebuilds == ([0] if previous else []), "a change")
        parts_of_state = checkpoint, log, saved["next_id"], changes, history, previous
        state = cls(settings, rule, loss, *parts_of_state)
        state._check()
        return state

    def _check(self) -> None:
        """The parts of a state must fit one another."""
        settings, checkpoint, log = self.settings, self.checkpoint, self.log
        groups = len(checkpoint.parts[0].model.groups)
        for values in (checkpoint.until, checkpoint.seats, checkpoint.start):
            shaped(values, (groups,), np.int64, "the checkpoint")
        require(
            all(type(h) is str for h in distinct(checkpoint.horizons, "a horizon")), "a horizon"
        )
        levels = settings.options.levels
        require(
            len(checkpoint.parts) == len(settings.outputs) + bool(levels), "the list of outputs"
        )
        require(checkpoint.levels == levels, "the list of intervals")
        for part, outputs in zip(checkpoint.parts, settings.outputs, strict=False):
            model, labels = part.model, outputs.levels or outputs.classes or [""]
            require(len(outputs.forecasters) == model.forecasters, "the list of forecasters")
            require(len(outputs.suffixes) == len(labels) == model.task.outputs, "an output")
            require(model.task.quantiles == (outputs.kind == "quantiles"), "an output")
            require(model.setting.pooled == settings.pooled, "the pooling")
            require(model.setting.has_prior == (settings.prior is not None), "the prior")
            require(
                0 <= checkpoint.seats.min() <= checkpoint.seats.max() <= model.setting.series,
                "a seat",
            )
        require(all(len(part.model.groups) == groups for part in checkpoint.parts), "a group")
        require(type(self.next_id) is int and 0 < self.next_id < LAST_TICK, "an id")
        require(len(log) and (np.diff(log["id"]) > 0).all(), "an id")
        forms = {each.forecasts.is_sparse for each in (log, *(c.rows for c in self.changes))}
        require(len(forms) == 1, "a change")
        require(checkpoint.until.max() < LAST_TICK, "the checkpoint")
        ranges = dict.fromkeys(("time", "issue", "issued"), (-LAST_TICK, LAST_TICK)) | {
            "offset": (-(10**11), 10**11),
            "issue_offset": (-(10**11), 10**11),
            "ends_day": (0, 2),
            "id": (0, self.next_id),
            "status": (OPEN, DONE + 1),
            "group": (0, groups),
            "seat": (NONE, max(int(checkpoint.seats.max()), 0)),
            "pool": (0, self.next_id),
            "horizon": (NONE, len(checkpoint.horizons)),
        }
        for name, (low, stop) in ranges.items():
            require(low <= log[name].min() and log[name].max() < stop, f"a row's {name}")
        is_behind = log["issued"] <= checkpoint.until[log["group"]]
        require((is_behind | (log["status"] != PENDING)).all(), "a row's status")
        require(("as_of" in log.arrays) == ("versions" in log.arrays), "a version")
        require(
            "as_of" not in log.arrays or log["as_of"].shape == log["versions"].shape, "a version"
        )
        for at, part in enumerate(checkpoint.parts):
            is_sparse = isinstance(part.model, SparseModel)
            width = log[f"weights {at}"].shape[2] if is_sparse else part.model.forecasters
            shape = len(log), part.model.task.outputs, width
            for name in ("predictions", "offsets", "weights"):
                axes = 2 + (name == "weights")
                shaped(log[f"{name} {at}"], shape[:axes], np.float64, "what was issued")
