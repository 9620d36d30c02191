"""The regret that a run realised, beside the bound that its rule proves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..tables.record import Part


def certificate(part: Part, rival: int) -> dict[str, Any]:
    """Regret and its bound against each forecaster, summed over the groups that scored it."""
    model, names = part.model, part.outputs.forecasters
    seen = model.seen()
    regrets, bounds = (np.where(seen, a, 0.0).sum(axis=0) for a in (model.regret(), model.bound()))
    return {
        "against": names[rival],
        "regret": regrets[rival],
        "bound": bounds[rival],
        "why_none": None if np.isfinite(bounds[rival]) else _why_none(part, rival),
        "scaled": model.setting.pooled and model.task.has_units,
        "forecasters": {
            name: {"regret": regret, "bound": bound}
            for name, regret, bound in zip(names, regrets.tolist(), bounds.tolist(), strict=True)
        },
    }


def _why_none(part: Part, rival: int) -> str:
    model = part.model
    if model.rule in ("mean", "median"):
        return f"the {model.rule} learns nothing"
    if model.rule == "ridge":
        return "ridge weighs rows by their recent noise, for which no bound is proven"
    if not model.task.certifiable:
        return "your loss is not known to be convex; pass it as ew.ConvexLoss if it is"
    if model.setting.prior[rival] == 0.0:
        return "the prior gives this forecaster no weight"
    if not isinstance(model.rule, str):
        return "your own learner states no bound that applies here"
    return f"{model.rule} has no proven bound against a forecaster with these options"
