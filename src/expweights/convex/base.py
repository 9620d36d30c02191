"""The interface that a prior supplies, for `ExponentialWeights` to run on it."""

import numbers
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LARGEST_VALUE, Floats, as_count, as_generator
from ..core.domains import Domain
from ..core.errors import InputError
from ..core.learner import ROUNDING, FeedbackSource, Game, Kernel
from ..core.sources import CurvatureSink, NoCurvature
from ..core.weights.linear import Family, Mirror
from ..core.weights.rates import Rate, as_rate_rule


class Choices(NamedTuple):
    """The choices, besides a prior, that make an algorithm."""

    domain: Domain
    surrogate: Any
    rate: Rate | None
    lazy: bool | None

    def is_lazy(self, by_default: bool) -> bool:
        return by_default if self.lazy is None else bool(self.lazy)

    def has_constant_rate(self) -> bool:
        return isinstance(self.rate, numbers.Real)

    def mirror(self, family: Family, start: Floats, lazy: bool) -> Mirror:
        """Return mirror descent at this rate, or else at a tuned one with a capped certificate."""
        return Mirror.of(family, start, as_rate_rule(self.rate), lazy, capped=self.rate is None)


class Algorithm:
    """The kernel for one prior and surrogate, with its posterior, gaps and certificate."""

    kernel: Kernel
    prior: "Prior"
    """The prior as it is used: of the domain's dimension, with its mean inside."""

    curvature_sink: CurvatureSink = NoCurvature()
    outcome_size: int | None = None
    """The length of the feedback, where that is no gradient."""

    feedback_range = (-LARGEST_VALUE, LARGEST_VALUE)
    may_fail = False
    fills_domain = True
    """False where the prior reaches only part of the domain."""

    comparator_set: Domain | None = None
    """The set of comparators, where that is smaller than the domain."""

    allowance = ROUNDING
    """For rounding, as a fraction of the certificate."""

    def posterior(self, action: Floats) -> "Prior":
        raise NotImplementedError

    def gaps(self) -> tuple[float, float]:
        """Return the last mixability gap, and the sum of all."""
        raise NotImplementedError

    def bound(self, comparator: Floats, game: Game) -> float:
        """Return the certificate, less its curvature term."""
        raise NotImplementedError

    def curvature(self, comparator: Floats, game: Game) -> float:
        """Return by how much regret in the surrogate is less than the linearised regret."""
        return 0.0

    def regret(self, comparator: Floats, game: Game) -> float:
        return float(game.totals.loss - comparator @ game.summed_feedback)

    def require_covered(self, comparator: Floats) -> None:
        """Refuse a point of the domain that the certificate does not cover."""

    def shortcut(self, game: Game, source: FeedbackSource, actions: Floats) -> bool:
        """Play a source faster than the general loop would, or return False."""
        return False


class MirrorAlgorithm(Algorithm):
    """An algorithm that runs on the linear update."""

    mirror: Mirror

    def natural(self) -> Floats:
        linear = self.mirror.linear
        return self.mirror.projected if linear.lazy else linear.natural

    def gaps(self) -> tuple[float, float]:
        totals = self.mirror.linear.totals
        return float(totals.last_gap), float(totals.gaps)

    def bound(self, comparator: Floats, game: Game) -> float:
        return self.mirror.bound(comparator)


class Prior:
    """A distribution over actions. A learner's posterior has the class of its prior."""

    mean: Any

    def algorithm(self, choices: Choices) -> Algorithm:
        raise NotImplementedError

    def sample(self, rng: np.random.Generator | int | None, count: int) -> Floats:
        """Draw `count` points, a row each. `rng` may also be a seed."""
        self._require_dimension()
        return self._sample(as_generator(rng, "rng"), as_count(count, "count", least=0))

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        raise NotImplementedError

    def kl(self, other: Any) -> float:
        """Return KL(self‖other), for another member of the same family."""
        raise NotImplementedError

    def _require_dimension(self) -> None:
        if self.mean is None:
            raise InputError("This prior has no dimension yet; use learner.prior in its place.")

    def _has_space_of(self, other: Self) -> bool:
        return bool(np.shape(other.mean) == np.shape(self.mean))

    def _require_like(self, other: Any) -> None:
        self._require_dimension()
        if type(other) is not type(self) or not self._has_space_of(other):
            raise InputError(
                f"kl compares a {type(self).__name__} with another over the same space, such as "
                "learner.prior."
            )


def as_domain(domain: object) -> Domain:
    if not isinstance(domain, Domain):
        raise InputError(f"domain must be a set such as ew.Ball(5) or ew.Reals(5), not {domain!r}.")
    return domain


def as_start(domain: Domain, start: ArrayLike | None) -> Floats:
    return (domain.centre if start is None else domain.as_member(start, "start")).copy()
