"""A model as plain data, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Ints
from ...core.callbacks import CalledLoss
from ...core.errors import InputError
from ...core.kernels import state_of
from ...experts.python_learners import PythonLearnerPool
from ..losses import LossChoice, Standard, as_task
from ..model import Model, auto_in
from ..rules.auto import REVISION
from ..rules.registry import RULES, RuleChoice, as_rule
from ..sparse import SparseModel
from .container import Document
from .kernels import restore_kernel, saved_fields
from .python_learners import describe_learners, restore_learners
from .upgrades import upgrade_auto
from .values import DamageError, require, shaped


def describe_model(model: Model) -> Document:
    task, setting, rule = model.task, model.setting, model.rule
    return _describe_places(model) | {
        "rule": rule if isinstance(rule, str) else None,
        "revision": REVISION if rule == "auto" else 1,
        "loss": None if isinstance(task.loss, CalledLoss) else model.loss_name,
        "certifiable": task.certifiable,
        "levels": task.loss.levels if task.quantiles and isinstance(task.loss, Standard) else None,
        "classes": task.outputs if task.classes else None,
        "prior": setting.prior,
        "prior_unit": float(model.prior_unit),
        "has_prior": setting.has_prior,
        "pooled": setting.pooled,
        "scaled": setting.is_scaled,
        "bounds": model.bounds and list(model.bounds),
        "groups": len(model.groups),
        "series": setting.series,
        "horizons": setting.horizons,
        "fields": saved_fields(model.groups),
        "learners": describe_learners(rule) if isinstance(rule, PythonLearnerPool) else [],
    }


def _describe_places(model: Model) -> Document:
    if not isinstance(model, SparseModel):
        return {}
    forecasters, series_places = model.sizes
    return {"forecasters": forecasters, "series_places": series_places, "places": model.places()}


def agreed(saved: Document, rule: RuleChoice | None, loss: LossChoice) -> tuple[Any, Any]:
    """Return the rule and loss to go on with. Any that the user gives must be the saved ones."""
    require(saved["rule"] is None or saved["rule"] in RULES, "the rule")
    given = {
        "rule": rule if rule is None or callable(rule) else as_rule(rule),
        "loss": loss.strip().lower() if isinstance(loss, str) else loss,
    }
    for option, choice in given.items():
        if saved[option] is None and (choice is None or isinstance(choice, str)):
            raise InputError(f"The state was saved with your own {option}. Pass it in {option}=.")
        if saved[option] is not None and choice not in (None, saved[option]):
            raise InputError(
                f"The state was learned with the {option} {saved[option]!r}, not {choice!r}. Leave "
                "out the option, or start a new state."
            )
    if saved["loss"] is None and as_task(loss)[0].certifiable > saved["certifiable"]:
        raise InputError("The state was saved with a plain function as its loss. Pass that again.")
    return saved["rule"] or rule, saved["loss"] or loss


def restore_model(
    saved: Document, rule: RuleChoice, loss: LossChoice, is_sparse: bool = False
) -> Model:
    """Rebuild a model under the rule and loss that were `agreed`."""
    prior = shaped(saved["prior"], (len(saved["prior"]),), np.float64, "the prior")
    counts = {name: saved[name] for name in ("groups", "series", "horizons")}
    require(all(type(count) is int and count > 0 for count in counts.values()), "a count")
    require(saved["classes"] is None or 0 < saved["classes"] <= 10**6, "the number of classes")
    require(saved["prior_unit"] > 0, "the prior")

    def built(**room: int) -> Model:
        model = (SparseModel if is_sparse else Model)(
            rule,
            loss,
            forecasters=forecasters,
            levels=saved["levels"],
            classes=saved["classes"],
            pooled=bool(saved["pooled"]),
            prior=prior if saved["has_prior"] else None,
            **room,
        )
        if isinstance(model, SparseModel):
            is_whole = forecasters == len(prior) == saved["series_places"]
            require(is_whole or not model.keeps_everyone, "a place")
            model.make_room(len(prior), saved["series_places"])
        return model

    # The counts must fit the numbers that the file really holds, before they are believed.
    held = sum(np.size(piece) for piece in saved["fields"].values())
    outputs = saved["classes"] or np.size(saved["levels"])
    require(outputs * len(prior) <= held + 10**7, "the number of outputs")
    forecasters = saved["forecasters"] if is_sparse else len(prior)
    if is_sparse:
        require(type(forecasters) is type(saved["series_places"]) is int, "a count")
        require(0 < saved["series_places"] <= len(prior) <= forecasters <= held + 10**7, "a count")
    least = _size(built())
    per_series = _size(built(series=2)) - least if counts["series"] > 1 else 0
    per_horizon = _size(built(horizons=2)) - least if counts["horizons"] > 1 else 0
    more_series, more_horizons = counts["series"] - 1, counts["series"] * (counts["horizons"] - 1)
    needed = counts["groups"] * (least + per_series * more_series + per_horizon * more_horizons)
    revision = saved.get("revision", 1)
    if rule == "auto" and revision > REVISION:
        raise InputError("The state was saved by a later revision of auto. Upgrade expweights.")
    is_outdated = rule == "auto" and revision < REVISION
    require(needed <= (20 if is_outdated else 2) * held, "a count")

    model = built(**counts)
    model.setting, model.prior_unit = replace(model.setting, prior=prior), saved["prior_unit"]
    # Version 1 scaled the series of every pool, and a state's regrets keep their units.
    is_scaled = bool(saved.get("scaled", model.setting.pooled and model.task.has_units))
    if is_scaled != model.is_scaled:
        require(model.setting.pooled, "the pooling")
        model.setting = replace(model.setting, is_scaled=is_scaled)
        model.groups = model.fresh_groups(model.setting, len(model.groups))
    try:
        model.set_bounds(saved.get("bounds"))
    except InputError as error:
        raise DamageError("a bound") from error
    if is_outdated:
        require(model.bounds is None and not is_sparse, "a bound")
        upgrade_auto(model, saved["fields"])
    else:
        restore_kernel(model.groups, saved["fields"])
    if isinstance(model.rule, PythonLearnerPool):
        restore_learners(model.rule, saved["learners"], model.groups)
    if isinstance(model, SparseModel):
        model.table = shaped(saved["places"], (len(model.groups), len(prior)), np.int64, "a place")
        _check_places(model)
    return model


def _check_places(model: SparseModel) -> None:
    """Compiled code checks no index. Each list of places has distinct entries, and then -1."""
    is_taken, members = model.table >= 0, model.groups.members
    require((is_taken | ~(members.roster.seen > 0)).all(), "a place")
    lists: list[tuple[Ints, Any]] = [(model.table, model.forecasters)]
    if auto_in(members.rule) is not None:
        lists.append((model.series_places(), is_taken.sum(axis=1)[:, None, None]))
    for places, stop in lists:
        require(((places >= -1) & (places < stop)).all(), "a place")
        require(((places[..., :-1] >= 0) | (places[..., 1:] < 0)).all(), "a place")
        ordered = np.sort(places)
        require(((np.diff(ordered) > 0) | (ordered[..., 1:] < 0)).all(), "a place")


def _size(model: Model) -> int:
    return sum(piece.size for _, piece in state_of(model.groups))
