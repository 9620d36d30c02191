"""A `Combiner`'s state, to a file and back."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import locked
from ..losses import LossChoice
from ..model import Model
from ..pending import Issued, Pending
from ..rules import RuleChoice
from .container import Document, reading, write_document
from .models import agreed, describe_model, restore_model
from .values import distinct, require, shaped


def save_stream(state: Mapping[str, Any], path: Path) -> None:
    """Write what `Combiner.__getstate__` gives."""
    names = [field.name for field in fields(Issued)]
    document = {
        "model": describe_model(state["model"]),
        "classes": state["classes"],
        "forecasters": state["forecasters"],
        "is_named": state["is_named"],
        "series": list(state["group_of"]),
        "pending": [{name: getattr(row, name) for name in names} for row in state["_pending"]],
    }
    with locked(path):
        write_document(path, "combiner", document)


def load_stream(path: Path, rule: RuleChoice | None, loss: LossChoice) -> dict[str, Any]:
    """Return what `Combiner.__setstate__` takes."""
    with reading(path, "combiner") as document:
        saved = document["model"]
        rule, loss = agreed(saved, rule, loss)
        model = restore_model(saved, rule, loss)
        forecasters = distinct(document["forecasters"], "the list of forecasters")
        series = distinct(document["series"], "the list of series")
        classes = document["classes"] and distinct(document["classes"], "the list of classes")
        require(max(len(forecasters), 1) == model.forecasters, "the number of forecasters")
        require(len(series) < len(model.groups), "the number of series")
        require(saved["classes"] == (classes and len(classes)), "the number of classes")
        group_of, pending = {name: group for group, name in enumerate(series)}, Pending()
        memo_width = model.blank(0).memos.shape[1]
        for entry in document["pending"]:
            issued = _issued(entry, model, memo_width)
            require(issued.series in group_of, "a pending forecast's series")
            pending.require_free(issued.key, issued.series)
            pending.add(issued)
        masses = (model.setting.prior * model.prior_unit).tolist()
        prior = dict(zip(forecasters, masses, strict=False)) if document["is_named"] else masses
        return {
            "rule": rule,
            "loss": loss,
            "prior": prior if saved["has_prior"] else None,
            "levels": None if saved["levels"] is None else saved["levels"].tolist(),
            "classes": classes,
            "forecasters": forecasters,
            "is_named": bool(document["is_named"]),
            "model": model,
            "group_of": group_of,
            "_pending": pending,
        }


def _issued(entry: Document, model: Model, memo_width: int) -> Issued:
    issued, outputs = Issued(**entry), model.task.outputs
    rows, _, present = issued.forecasts.shape
    require(present <= model.forecasters, "a pending forecast")
    for array, shape in (
        (issued.forecasts, (rows, outputs, present)),
        (issued.confidence, (rows, present if issued.confidence.size else 0)),
        (issued.predictions, (rows, outputs)),
        (issued.memos, (rows, memo_width if issued.forecasts.size else 0)),
    ):
        shaped(array, shape, np.float64, "a pending forecast")
    return issued
