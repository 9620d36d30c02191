"""Replay any learner over a whole table in compiled code."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, as_finite
from .errors import InputError
from .learner import Learner


@dataclass(frozen=True, eq=False)
class Run:
    """What `play` did. Regret and bound cover the learner's whole life, to the run's end."""

    actions: Floats | None
    """The action of each round, T x d, unless they were dropped."""

    learner: Any = field(repr=False)
    """A copy of the learner as the run left it."""

    def regret(self, comparator: ArrayLike) -> float:
        return float(self.learner.regret(comparator))

    def bound(self, comparator: ArrayLike) -> float:
        return float(self.learner.bound(comparator))


def play(learner: Any, rows: ArrayLike, *, keep_actions: bool = True) -> Run:
    """Advance a learner through rows of feedback, exactly as `predict` and `update` would.

    Any object with those two methods will do; the library's own learners run compiled.

    >>> import expweights as ew
    >>> run = ew.play(ew.Squint(2), [[0, 1]] * 100)
    >>> round(run.regret([1, 0]), 2), round(run.bound([1, 0]), 2)
    (4.65, 5.37)
    """
    if isinstance(learner, Learner) and _streams_as_compiled(type(learner)):
        return Run(learner.advance(rows, keep_actions), deepcopy(learner))
    if (
        isinstance(learner, type)
        or not hasattr(learner, "predict")
        or not hasattr(learner, "update")
    ):
        raise InputError(f"play takes a learner, such as ew.Squint(5), not {learner!r}.")
    actions = []
    for row in as_finite(rows, "feedback", (None, None)):
        action = np.array(learner.predict(), dtype=np.float64)
        if keep_actions:
            actions.append(action)
        learner.update(row)
    return Run(np.array(actions) if keep_actions else None, deepcopy(learner))


def _streams_as_compiled(cls: type[Learner]) -> bool:
    """Tell whether `advance` is in step with the streaming calls, which a subclass may override."""
    for owner in cls.__mro__:
        if "advance" in vars(owner):
            return True
        if "predict" in vars(owner) or "update" in vars(owner):
            return False
    return False
