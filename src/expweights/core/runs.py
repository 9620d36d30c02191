"""The results of `play`."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, Ints, as_finite
from .curves import RoundByRound
from .domains import Domain
from .errors import InputError
from .hindsight import Fingerprint, Fit, Objective, least
from .kernels import copy_state
from .learner import ROUNDING, Game, Learner
from .margins import LOG_WEALTH, Named

_SLOPE_ERROR = 1e-6
"""Of the total loss: how far a numerical gradient may put a convex loss below its tangents."""


@dataclass(frozen=True, eq=False)
class RunInputs:
    """The inputs from which to play a run again. The rows are the user's own, and not a copy."""

    before: Any  # A copy of the learner, or only of its `Game`.
    rows: Any
    fingerprint: Fingerprint
    play: Callable[[Any, slice, bool], Floats | None]  # (learner, rows, keep) -> actions


@dataclass(frozen=True, eq=False)
class Run(RoundByRound):
    """The result of `play`. Regret and bound cover all the learner's rounds, to the run's end.

    The rows are not copied, so the curves and `plot` are refused once they have changed.
    """

    actions: Floats | None
    """The action of each round, T x d, unless they were dropped."""

    learner: Any = field(repr=False)
    """A copy of the learner as the run left it."""

    inputs: RunInputs = field(repr=False)

    measured: Floats | None = field(repr=False)
    """The learner's loss in each round, where playing the round had to compute it."""

    def regret(self, comparator: ArrayLike) -> float:
        """Return the learner's total loss, less that of a fixed comparator.

        For an object with no `regret` of its own, each row is a linear loss, and only this run counts.
        """
        if _has_method(self.learner, "regret"):
            return float(self.learner.regret(comparator))
        return math.fsum(self._regrets(comparator))

    def bound(self, comparator: ArrayLike) -> float:
        """Return the certificate: a proven limit on `regret(comparator)`, or else infinity."""
        if not _has_method(self.learner, "bound"):
            self._points(comparator)
            return math.inf
        return self._bounds_against(comparator)(self.learner, self._length())

    def regret_curve(self, comparator: ArrayLike) -> Floats:
        if self._is_linear() or not _has_method(self.learner, "regret"):
            return self._earlier_regret(comparator) + np.cumsum(self._regrets(comparator))
        learners = self._learners_after(np.arange(1, self._length() + 1))
        return np.array([learner.regret(comparator) for learner in learners], dtype=np.float64)

    def best_point(self) -> Floats:
        """Return the fixed point of the domain with the least loss, and so the most regret."""
        if hasattr(self.learner, "best_point"):
            return np.asarray(self.learner.best_point())
        domain = self._domain()
        if isinstance(self.learner, Learner):
            return domain.minimiser(self.learner.game.summed_feedback)
        return domain.minimiser(self.inputs.rows.sum(axis=0))

    def _domain(self) -> Domain:
        domain = getattr(self.learner, "comparator_set", None) or getattr(
            self.learner, "domain", None
        )
        if not isinstance(domain, Domain) or not getattr(self.learner, "takes_gradients", True):
            raise InputError(f"{self.learner!r} has no domain in which to seek a best point.")
        return domain

    @cached_property
    def _start(self) -> Any:
        """The learner as it was before the run."""
        if not isinstance(self.inputs.before, Game):
            return self.inputs.before
        learner = deepcopy(self.learner)
        copy_state(self.inputs.before, learner.game)
        return learner

    def _learners_after(self, stops: Ints) -> Iterator[Any]:
        """Yield one learner again and again, as it was after each number of rounds."""
        self.inputs.fingerprint.require_unchanged()
        learner = deepcopy(self._start)
        for start, stop in pairwise([0, *stops]):
            self.inputs.play(learner, slice(start, stop), False)
            yield learner

    def _length(self) -> int:
        return int(self.inputs.rows.shape[0])

    def _is_linear(self) -> bool:
        """Tell whether the rows went to compiled code as linear losses."""
        return self.measured is None and self.learner.game.summed_feedback.size > 0

    def _points(self, comparator: ArrayLike) -> Floats:
        """Return the comparator as one point, or as a point for each round of this run."""
        if not isinstance(self.learner, Learner):
            return as_finite(comparator, "the comparator", (np.size(self.learner.predict()),))
        points = self.learner.as_comparator(comparator)
        return points if points.ndim == 1 else points[self._start.rounds :]

    def _regrets(self, comparator: ArrayLike) -> Floats:
        """Return each round's loss, less the comparator's."""
        self.inputs.fingerprint.require_unchanged()
        points, rows = self._points(comparator), self.inputs.rows
        if self.measured is not None:
            if not np.isnan(self.measured).any():
                return np.asarray(self.measured - rows @ points)
            raise InputError(
                f"The actions of {self.learner!r} are not as long as the rows, so the rows are no "
                "losses of them. Give it a method regret(comparator), or give ew.play a loss."
            )
        actions = self.actions
        if actions is None:
            actions = self.inputs.play(deepcopy(self._start), slice(None), True)
        assert actions is not None
        # A bandit's rows may end in an intercept, which causes no regret.
        return np.asarray(np.einsum("ij,ij->i", actions - points, rows[:, : points.shape[-1]]))

    def _earlier_regret(self, comparator: ArrayLike) -> float:
        earlier = self._start
        if not _has_method(earlier, "regret"):
            return 0.0
        return float(earlier.regret(_so_far(earlier, comparator)))

    def _bounds_after(self, stops: Ints, comparator: ArrayLike) -> Floats:
        if not _has_method(self.learner, "bound"):
            return np.full(len(stops), self.bound(comparator))
        bound_of = self._bounds_against(comparator)
        pairs = zip(self._learners_after(stops), stops, strict=True)
        return np.array([bound_of(learner, stop) for learner, stop in pairs], dtype=np.float64)

    def _bounds_against(self, comparator: ArrayLike) -> Callable[[Any, int], float]:
        """Return the certificate as a function of a learner and the run's rounds that it has had."""
        if getattr(self.learner, "takes_sequences", False):
            self._points(comparator)  # Refuse a sequence that is too long.
        return lambda learner, rounds: float(learner.bound(_so_far(learner, comparator)))


def _has_method(learner: Any, name: str) -> bool:
    return callable(getattr(learner, name, None))


def _so_far(learner: Any, comparator: Any) -> Any:
    """Cut a sequence of comparators down to a learner's rounds. Leave any other as it is."""
    is_sequence = getattr(learner, "takes_sequences", False) and np.ndim(comparator) == 2
    return np.asarray(comparator)[: learner.rounds] if is_sequence else comparator


@dataclass(frozen=True, eq=False)
class LossRun(Run):
    """A run on a loss. Its rounds count in that loss; earlier ones count by their gradients.

    X and y are not copied, so whatever takes or finds a comparator is refused once they change.
    """

    predictions: Floats | None
    """Each round's ⟨action, row⟩, made before its target was seen."""

    objective: Objective = field(repr=False)

    @cached_property
    def losses(self) -> Floats:
        """The learner's loss in each round."""
        if self.measured is not None:
            return self.measured
        assert isinstance(self.objective, Fit)
        assert self.predictions is not None
        return self.objective.table(self.predictions)

    @cached_property
    def wealth(self) -> Floats | None:
        """Under "log_wealth", the wealth after each round, from 1 at the start of this run."""
        if self.predictions is None or getattr(self.objective, "loss", None) != Named(LOG_WEALTH):
            return None
        with np.errstate(over="ignore"):
            return np.cumprod(self.predictions, dtype=np.float64)

    def regret(self, comparator: ArrayLike) -> float:
        return float(self._regrets(comparator).sum()) + self._earlier_regret(comparator)

    def regret_curve(self, comparator: ArrayLike) -> Floats:
        return np.cumsum(self._regrets(comparator)) + self._earlier_regret(comparator)

    def bound(self, comparator: ArrayLike) -> float:
        """Return the learner's certificate, less its curvature term as far as the loss bears it out.

        A convex loss lies above its tangents. Where it does so by as much as the learner assumed,
        the whole term goes and the bound is the logarithmic one. A loss that lay below them is not
        convex, and has no certificate.
        """
        return super().bound(comparator)

    def best_point(self) -> Floats:
        domain = self._domain()
        starts = [domain.centre, np.asarray(self.learner.predict(), dtype=np.float64)]
        start = next((w for w in starts if np.isfinite(self.objective.total(w))), starts[-1])
        return least(self.objective, domain, start.copy()) if len(self.losses) else start.copy()

    def _regrets(self, comparator: ArrayLike) -> Floats:
        return self.losses - self.objective.each(self._points(comparator))

    def _bounds_against(self, comparator: ArrayLike) -> Callable[[Any, int], float]:
        regrets = np.append(0.0, np.cumsum(self._regrets(comparator)))
        regrets += self._earlier_regret(comparator)
        sizes = np.append(0.0, np.cumsum(np.abs(self.losses)))

        def bound_of(learner: Any, rounds: int) -> float:
            so_far = _so_far(learner, comparator)
            bound = float(learner.bound(so_far))
            if not isinstance(learner, Learner):
                return bound
            linearised = learner.regret(so_far)
            curved = float(linearised - regrets[rounds])
            if curved < -_SLOPE_ERROR * (sizes[rounds] + abs(linearised) + abs(bound)):
                return math.inf
            return bound - min(learner.curvature(so_far), curved) + ROUNDING * float(sizes[rounds])

        return bound_of
