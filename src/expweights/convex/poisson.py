"""The Poisson prior, which gives unnormalised exponentiated gradient."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_finite, require_within
from ..core.domains import Ball, Box, Domain, L1Ball, Polytope, Reals
from ..core.errors import InputError
from ..core.weights.families import PoissonFamily
from .base import Algorithm, Choices, MirrorAlgorithm, Prior
from .surrogates import require_linear

POSITIVE = "A multiplicative update never moves a weight from 0, or past it: start above 0."


class Poisson(Prior):
    """Independent Poisson counts. As a prior, its mean is by default the domain's centre.

    Actions and comparators then have no negative entry. If the centre has one, or a zero, the
    default is the domain's nearest point to all ones in relative entropy.
    """

    def __init__(self, mean: ArrayLike | None = None) -> None:
        self.mean = None if mean is None else as_finite(mean, "start", (None,)).copy()
        if self.mean is not None:
            require_within(self.mean, "start", 5e-324, math.inf, POSITIVE)

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.poisson(self.mean, (count, len(self.mean))).astype(np.float64)

    def kl(self, other: "Poisson") -> float:
        self._require_like(other)
        return float(self.mean @ (np.log(self.mean) - np.log(other.mean) - 1.0) + other.mean.sum())

    def algorithm(self, choices: Choices) -> Algorithm:
        require_linear(choices.surrogate, "A Poisson prior")
        return _PoissonAlgorithm(self.mean, choices)


def _positive_centre(domain: Domain) -> Floats:
    if domain.centre.min() > 0.0:
        return domain.centre
    return domain.project_entropy(np.ones(domain.dimension))


class _PositivePart(Domain):
    """Of all space, a box or a norm ball: for these, one projection may follow the other."""

    def __init__(self, whole: Domain, centre: Floats) -> None:
        super().__init__(whole.dimension)
        self.whole, self.centre, self.diameter = whole, centre.copy(), whole.diameter

    def project(self, point: ArrayLike, metric: ArrayLike | None = None) -> Floats:
        return self.whole.project(np.maximum(point, 0.0))

    def __repr__(self) -> str:
        return f"the positive part of {self.whole!r}"


class _PoissonAlgorithm(MirrorAlgorithm):
    def __init__(self, mean: Floats | None, choices: Choices) -> None:
        domain, family = choices.domain, PoissonFamily(choices.domain.entropic())
        start = _positive_centre(domain) if mean is None else domain.as_member(mean, "start")
        self.kernel = self.mirror = choices.mirror(family, np.log(start), choices.is_lazy(True))
        self.prior, self.may_fail = Poisson(start), isinstance(domain, Ball | Polytope)
        if isinstance(domain, Polytope):
            self.comparator_set = domain.positive_part()
        elif isinstance(domain, Ball | Box | L1Ball | Reals):
            self.comparator_set = _PositivePart(domain, start)

    def posterior(self, action: Floats) -> Poisson:
        posterior = Poisson()
        posterior.mean = action.copy()
        return posterior

    def require_covered(self, comparator: Floats) -> None:
        if comparator.min() < -1e-8 * np.abs(comparator).max():
            raise InputError(
                "The comparator has a negative entry, but unnormalised exponentiated gradient "
                "competes only with points that have none."
            )
