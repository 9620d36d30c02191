"""Replay any learner over a whole table in compiled code."""

from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike

from .arrays import LARGEST_VALUE, Floats, as_finite, require_within
from .domains import Domain
from .errors import InputError
from .hindsight import Fingerprint, Fit, RowTotal
from .kernels import copy_state, map_state
from .learner import FeedbackSource, Game, Learner, allocate_actions
from .margins import (
    LOG_WEALTH,
    LossChoice,
    MarginLoss,
    Named,
    as_design,
    as_margin_loss,
    as_targets,
    require_finite_rows,
)
from .runs import LossRun, Run, RunInputs
from .sources import Examples, NoCurvature, OutOfRangeError, RangeCheck, RowCosts, RowLoss


@overload
def play(
    learner: Any, rows: Any, y: None = None, loss: None = None, *, keep_actions: bool = True
) -> Run: ...
@overload
def play(
    learner: Any,
    rows: Any,
    y: ArrayLike,
    loss: LossChoice | None = None,
    *,
    keep_actions: bool = True,
) -> LossRun: ...
@overload
def play(
    learner: Any, rows: Any, y: None = None, *, loss: LossChoice, keep_actions: bool = True
) -> LossRun: ...
@overload
def play(
    learner: Any, rows: Any, y: None, loss: LossChoice, *, keep_actions: bool = True
) -> LossRun: ...
def play(
    learner: Any,
    rows: Any,
    y: ArrayLike | None = None,
    loss: LossChoice | None = None,
    *,
    keep_actions: bool = True,
) -> Run:
    """Advance a learner through rows of feedback, exactly as `predict` and `update` would.

    Any object with those two methods will do; the library's own learners run compiled.

    >>> import expweights as ew
    >>> run = ew.play(ew.Squint(2), [[0, 1]] * 100)
    >>> round(run.regret([1, 0]), 2), round(run.bound([1, 0]), 2)
    (4.65, 5.37)

    With a `loss`, the feedback is its gradient at the action, and the result is a `LossRun`. With
    targets `y`, the action is a linear predictor on dense or SciPy sparse rows, and the loss is
    "square" (the default), "absolute", "logistic", "hinge", a function of (prediction, y), an
    `ew.ConvexLoss`, or a NamedTuple with such `value` and `slope` methods, which compiles.

    >>> run = ew.play(ew.GradientDescent(ew.Reals(1), step=0.25), [[1.0]] * 3, [4.0] * 3)
    >>> run.predictions, run.best_point().round(6), run.regret([4.0])
    (array([0., 2., 3.]), array([4.]), 21.0)

    Without `y`, the loss is "log_wealth" on rows of price relatives, or a function of (action, row)
    that returns the loss, or the loss and its gradient.
    """
    if isinstance(learner, type) or not all(hasattr(learner, x) for x in ("predict", "update")):
        raise InputError(f"play takes a learner, such as ew.Squint(5), not {learner!r}.")
    with learner.lock if isinstance(learner, Learner) else nullcontext():
        if y is None and loss is None:
            return _play_rows(learner, rows, keep_actions)
        if not getattr(learner, "takes_gradients", True):
            raise InputError(f"{learner!r} does not learn from gradients; leave out y and loss.")
        if y is None and callable(loss):
            return _play_costs(learner, rows, RowLoss(loss), keep_actions)
        return _play_examples(learner, rows, y, "square" if loss is None else loss, keep_actions)


def _before(learner: Any) -> Any:
    """Copy a learner's game if that is all that a run changes, which is quick; or else the learner."""
    if streams_as_compiled(learner) and learner.changes_only_its_game():
        return map_state(np.copy, learner.game)
    return deepcopy(learner)


def _play_rows(learner: Any, rows: Any, keep_actions: bool) -> Run:
    losses = None
    if streams_as_compiled(learner):
        table = learner.as_rows(rows)
    else:
        table = as_finite(rows, "feedback", (None, None)).copy()  # `regret` will need it.
        losses = np.empty(len(table))
    fingerprint = Fingerprint("The table", [table], is_full=keep_actions)
    inputs = RunInputs(_before(learner), table, fingerprint, partial(_on_rows, table))
    actions = _on_rows(table, learner, slice(None), keep_actions, losses)
    return Run(actions, deepcopy(learner), inputs, losses)


def _on_rows(
    table: Floats, learner: Any, part: slice, keep_actions: bool, losses: Floats | None = None
) -> Floats | None:
    if streams_as_compiled(learner):
        kept: Floats | None = learner.advance(table[part], keep_actions)
        return kept
    actions = []
    for t, row in enumerate(table[part]):
        action = np.array(learner.predict(), dtype=np.float64)
        if keep_actions:
            actions.append(action)
        if losses is not None:
            losses[t] = action.ravel() @ row if action.size == row.size else np.nan
        learner.update(row.copy())  # The run keeps the rows, and the learner may write to them.
    return np.array(actions) if keep_actions else None


def _play_costs(learner: Any, rows: ArrayLike, loss: RowLoss, keep_actions: bool) -> LossRun:
    table = as_finite(rows, "rows", (None, None)).copy()
    again, losses = partial(_on_costs, table, loss), np.empty(len(table))
    inputs = RunInputs(
        _before(learner), table, Fingerprint("The table", [table], is_full=False), again
    )
    actions = again(learner, slice(None), keep_actions, losses)
    return LossRun(actions, deepcopy(learner), inputs, losses, None, RowTotal(table, loss))


def _on_costs(
    table: Floats,
    loss: RowLoss,
    learner: Any,
    part: slice,
    keep_actions: bool,
    losses: Floats | None = None,
) -> Floats | None:
    low, high = _feedback_range(learner)

    def check(gradient: Floats) -> None:
        require_within(gradient, "gradient", low, high, getattr(learner, "range_remedy", ""))

    costs = RowCosts.of(loss, table[part], _dimension(learner), check)
    actions = _follow(learner, costs, keep_actions)
    if losses is not None:
        losses[:] = costs.losses
    return actions


def _play_examples(
    learner: Any, rows: Any, y: ArrayLike | None, choice: LossChoice, keep_actions: bool
) -> LossRun:
    loss = as_margin_loss(choice)
    matrix, design = as_design(rows, _table_name(loss), _dimension(learner))
    targets = as_targets(y, loss, matrix.shape[0])
    fingerprint = Fingerprint("X or y", [matrix, targets], is_full=keep_actions)
    fit = Fit(matrix, targets, loss, fingerprint)
    if loss == Named(LOG_WEALTH):
        remedy = "A price relative is today's price over yesterday's: add 1 to returns."
        require_within(design[0], _table_name(loss), 0.0, LARGEST_VALUE, remedy)
        _require_portfolios(learner)
    inputs = RunInputs(_before(learner), matrix, fingerprint, partial(_on_part_of_fit, fit))
    actions, predictions = _on_examples(learner, design, targets, loss, keep_actions, inputs.before)
    return LossRun(actions, deepcopy(learner), inputs, None, predictions, fit)


def _on_part_of_fit(fit: Fit, learner: Any, part: slice, keep_actions: bool) -> Floats | None:
    design = as_design(fit.matrix[part], _table_name(fit.loss), _dimension(learner))[1]
    return _on_examples(learner, design, fit.targets[part], fit.loss, keep_actions)[0]


def _on_examples(
    learner: Any,
    design: Any,
    targets: Floats,
    loss: MarginLoss,
    keep_actions: bool,
    before: Any = None,
) -> tuple[Floats | None, Floats]:
    curvature_sink = learner.curvature_sink if streams_as_compiled(learner) else NoCurvature()
    low, high = _feedback_range(learner)
    check, predictions = RangeCheck(low=low, high=high), np.empty(len(targets))
    examples = Examples(design, targets, loss, curvature_sink, predictions, check)
    if not streams_as_compiled(learner):  # Such a learner cannot be rolled back.
        require_finite_rows(design, _table_name(loss))
    try:
        return _follow(learner, examples, keep_actions, before), predictions
    except OutOfRangeError:
        _refuse_round(learner, examples, _table_name(loss))


def _table_name(loss: MarginLoss) -> str:
    return "relatives" if loss == Named(LOG_WEALTH) else "X"


def _follow(
    learner: Any, source: FeedbackSource, keep_actions: bool, before: Any = None
) -> Floats | None:
    """Play a source's rounds. If `before` is a copy of the game, it serves to undo a failed run."""
    d = _dimension(learner)
    actions = allocate_actions(source.rounds() if keep_actions else 0, d)
    if streams_as_compiled(learner):
        learner.make_room(source.rounds())
        before = before if isinstance(before, Game) else map_state(np.copy, learner.game)
        try:
            learner.follow(source, actions)
        except BaseException:
            copy_state(before, learner.game)
            raise
    else:
        for t in range(source.rounds()):
            action, gradient = np.array(learner.predict(), dtype=np.float64), np.empty(d)
            actions[t : t + 1] = action
            source.respond(t, action, gradient)
            learner.update(gradient)
    return actions if keep_actions else None


def _refuse_round(learner: Any, examples: Examples, name: str) -> NoReturn:
    """Raise an error that says why a round's prediction or gradient was out of range."""
    require_finite_rows(examples.design, name)
    t, (low, high) = int(examples.check.round), _feedback_range(learner)
    if name == "relatives" and not examples.predictions[t] > 0.0:
        message = f"The portfolio loses everything at row {t}, so its log-wealth is undefined."
    elif high < LARGEST_VALUE:
        message = f"The gradient at row {t} leaves [{low:g}, {high:g}]. {learner.range_remedy}"
    else:
        message = (
            f"The learner diverges: at row {t} its prediction or gradient passes 1e100. Lower its "
            "step or rate, leave that at the default, or use a bounded domain."
        )
    raise InputError(message) from None


def _require_portfolios(learner: Any) -> None:
    """Refuse a learner that may play weights whose sum is not 1."""
    domain, ones = getattr(learner, "domain", None), np.ones(_dimension(learner))
    points = [np.asarray(learner.predict())]
    if isinstance(domain, Domain) and getattr(learner, "fills_domain", True):
        points += [domain.project(points[0] + sign * ones) for sign in (-1.0, 1.0)]
    if any(abs(point.sum() - 1.0) > 1e-6 for point in points):
        raise InputError(
            f"A portfolio's weights must sum to 1; use the domain ew.Simplex({len(ones)})."
        )


def _dimension(learner: Any) -> int:
    return learner.dimension if isinstance(learner, Learner) else len(learner.predict())


def _feedback_range(learner: Any) -> tuple[float, float]:
    return learner.feedback_range if isinstance(learner, Learner) else Learner.feedback_range


def streams_as_compiled(learner: Any) -> bool:
    """Tell whether `advance` is in step with the streaming calls, which a subclass may override."""
    if isinstance(learner, Learner):
        for owner in type(learner).__mro__:
            if "advance" in vars(owner):
                return True
            if "predict" in vars(owner) or "update" in vars(owner):
                return False
    return False
