"""What the expert algorithms share.

They all learn from *regrets*: r_k = ⟨w, ℓ⟩ - ℓ_k, by how much expert k beat the learner in a round.
An expert who is asleep has r_k = 0, so sleeping needs no code in any of them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import (
    LARGEST_VALUE,
    Floats,
    as_count,
    as_distribution,
    as_floats,
    as_positive,
    require_within,
)
from ..core.domains import Simplex
from ..core.errors import InputError
from ..core.jit import inline, outline
from ..core.jit.lanes import Lanes, inside, lanes, largest, maximum, minimum, where
from ..core.kernels import Scalars
from ..core.learner import Learner
from ..core.posteriors import Discrete
from ..core.vectors import dot, sum_of

MOST_EXPERTS = 100_000_000


class Comparators(NamedTuple):
    """The comparators of a certificate: one mixture of experts or, if that is None, each expert.

    Arrays may have leading axes, for stacked kernels. The last axis runs over experts on the way
    in, and over comparators on the way out.
    """

    prior: Floats
    mixture: Floats | None = None

    def average(self, by_expert: Floats) -> Floats:
        if self.mixture is None:
            return by_expert
        chosen = self.mixture > 0
        return by_expert[..., chosen] @ self.mixture[chosen, None]

    def negative_entropy(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.zeros(1) if self.mixture is None else self.average(np.log(self.mixture))

    def divergence(self) -> Floats:
        """Return KL(comparator‖prior), which is infinite where the prior rules the comparator out."""
        with np.errstate(divide="ignore"):
            return np.maximum(self.negative_entropy() - self.average(np.log(self.prior)), 0.0)


def per_comparator(scalar: ArrayLike) -> Floats:
    """Give a kernel's scalar a last axis, to broadcast against the comparators."""
    return np.asarray(scalar, dtype=np.float64)[..., None]


def last_within(excess: Callable[[float], float], ceiling: float) -> float:
    """Return, from above, the largest regret up to `ceiling` whose rising `excess` is at most 0.

    This is regula falsi with the Illinois rule, which keeps the answer between its two ends.
    """
    below, above = 0.0, ceiling
    under, over, last_side = excess(below), excess(above), 0
    if not under <= 0.0 < over:
        return ceiling if over <= 0.0 else 0.0
    for _ in range(100):
        margin = 1e-13 * above
        if above - below <= 4 * margin + 1e-15:
            break
        middle = below + (above - below) * under / (under - over)
        middle = min(max(middle, below + margin), above - margin)
        if (value := excess(middle)) <= 0.0:
            below, under, over, last_side = middle, value, over / (1 + (last_side < 0)), -1
        else:
            above, over, under, last_side = middle, value, under / (1 + (last_side > 0)), 1
    return above


class Weigher(Protocol):
    """An expert algorithm as a kernel. Its prior need not sum to 1."""

    def weigh(self, weights: Floats) -> None:
        """Write the experts' weights, up to a common factor. All may be 0."""

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        """Learn from the regrets `factor * regrets`, whose largest magnitude is `size`."""

    def admit(self, seen: Floats) -> None:
        """Record which experts have taken part so far. Nothing may depend on the others."""

    def bound(self, comparators: Comparators) -> Floats:
        """Return the certificate against each comparator. This is never compiled."""


class Rescalable(Weigher, Protocol):
    def rescale(self, factor: float) -> None:
        """Continue as if all past regrets had been `factor` < 1 times as large."""


@runtime_checkable
class Restartable(Rescalable, Protocol):
    @property
    def regrets(self) -> Floats:
        """The sum of each expert's regrets since the last restart, rescaled along the way."""

    def restart(self) -> float:
        """Forget everything. Return the rounds forgotten if the certificate counts them, or 0."""

    def worst_case(self, comparators: Comparators, rounds: Floats, log_span: Floats) -> Floats:
        """Return the certificate of any run whose regrets' sizes sum to at most `rounds`.

        `log_span` is as for a `RatePrior`. This is never compiled.
        """


@inline
def difference(mean: float, values: Lanes) -> Lanes:
    """Return mean - values. Some algorithms treat a regret of 0 specially, so rounding gives 0."""
    return where(abs(mean - values) > 1e-14 * abs(values), mean - values, 0.0)


CLOSE = 1e-4
"""Where values agree to this share of their size, `difference` may round away what matters."""


@inline
def close_difference(mean: float, residue: float, spread: float, values: Lanes) -> Lanes:
    """Like `difference`, for values whose weighted mean is `mean + residue` before rounding.

    `spread` is their weighted mean distance from `mean`. Nothing near that size counts as rounding.
    """
    exact = residue - (values - mean)
    return where(abs(exact) > minimum(1e-14 * abs(values), 1e-9 * spread), exact, 0.0)


@inline
def normalise(weights: Floats, fallback: Floats) -> None:
    """Scale weights to sum to 1. If all are 0, take `fallback`, which already does."""
    whole = sum_of(weights)
    for k in lanes(weights.size):
        weights[k] = where(whole > 0.0, weights[k] / whole, fallback[k])


class PairPosterior(Discrete):
    """A posterior over pairs of a rate η and an expert, tilted by η so that it can be played.

    `pairs` is rates x experts, and its sums over the `rates` are the experts' `masses`. A continuous
    prior on rates is shown at quadrature nodes.
    """

    def __init__(self, masses: Floats, rates: Floats, log_evidence: Floats) -> None:
        """`log_evidence` is ln P(η, k), up to a constant for each expert."""
        super().__init__(masses)
        tilted = rates[:, None] * np.exp(log_evidence - log_evidence.max(axis=0))
        self.rates, self.pairs = rates.copy(), masses * tilted / tilted.sum(axis=0)


class _ExpertTotals(Scalars):
    admitted: float = 0.0


class ExpertGame(NamedTuple):
    """A `Kernel` that normalises a weigher's weights, and turns losses into its regrets."""

    weigher: Weigher
    prior: Floats
    regrets: Floats
    totals: _ExpertTotals
    scratch: Floats

    def act(self, weights: Floats) -> None:
        if not self.totals.admitted:
            for k in lanes(weights.size):
                self.scratch[k] = where(self.prior[k] > 0.0, 1.0, 0.0)
            self.weigher.admit(self.scratch)
            self.totals.admitted = 1.0
        self.weigher.weigh(weights)
        normalise(weights, self.prior)

    def learn(self, weights: Floats, losses: Floats) -> None:
        own, size = dot(weights, losses), 0.0
        for k in lanes(losses.size):
            regret = where(inside(k), difference(own, losses[k]), 0.0)
            self.regrets[k] += regret
            self.scratch[k] = where(self.prior[k] > 0.0, regret, 0.0)
            size = maximum(abs(self.scratch[k]), size)
        size = largest(size)
        if size < CLOSE * abs(own):
            size = _redo_close_regrets(weights, losses, own, self.prior, self.regrets, self.scratch)
        self.weigher.absorb(self.scratch, 1.0, size)


@outline
def _redo_close_regrets(
    weights: Floats, losses: Floats, own: float, prior: Floats, totals: Floats, regrets: Floats
) -> float:
    """Correct a round's regrets and their totals, for losses that share a large constant."""
    residue = spread = size = 0.0
    for k in range(losses.size):
        residue += weights[k] * (losses[k] - own)
        spread += weights[k] * abs(losses[k] - own)
    for k in range(losses.size):
        regret = close_difference(own, residue, spread, losses[k])
        totals[k] += regret - difference(own, losses[k])
        regrets[k] = regret if prior[k] > 0.0 else 0.0
        size = max(abs(regrets[k]), size)
    return size


class ExpertLearner(Learner):
    """A learner whose action is a distribution over k experts, and whose feedback is their losses.

    A comparator is a distribution over the experts too; `np.eye(k)[i]` is expert i alone.
    """

    feedback_name = "losses"

    def __init__(self, weigher: Weigher, prior: Floats) -> None:
        self.weigher, self.prior = weigher, prior
        regrets, scratch = np.zeros_like(prior), np.empty_like(prior)
        super().__init__(
            ExpertGame(weigher, prior.copy(), regrets, _ExpertTotals(), scratch), len(prior)
        )

    @property
    def _game(self) -> ExpertGame:
        assert isinstance(self.game.kernel, ExpertGame)
        return self.game.kernel

    @property
    def domain(self) -> Simplex:
        return Simplex(self.dimension)

    @property
    def posterior(self) -> Discrete:
        """The weights played next, as a distribution with `masses`, `mean`, `sample` and `kl`."""
        return Discrete(self.predict())

    @property
    def regrets(self) -> Floats:
        """The regret to each expert."""
        return self._game.regrets.copy()

    def changes_only_its_game(self) -> bool:
        return not self.may_fail  # A user's learner may be behind a callback.

    def as_comparator(self, comparator: ArrayLike) -> Floats:
        return as_distribution(comparator, "the comparator", self.dimension)

    def regret(self, comparator: ArrayLike) -> float:
        return float(self.as_comparator(comparator) @ self._game.regrets)

    def bound(self, comparator: ArrayLike) -> float:
        comparators = Comparators(self.prior, self.as_comparator(comparator))
        return (
            self._certify(comparators) if np.isfinite(comparators.divergence()).all() else math.inf
        )

    def best(self, fraction: float) -> Floats:
        """Return the comparator for "the best `fraction` of the experts", by prior mass.

        It is the prior, cut down to the experts with the least loss so far. Its bound also covers
        the regret against the worst of them, and does not grow with the number of experts.

        >>> import expweights as ew
        >>> learner = ew.Squint(4)
        >>> learner.update([0.9, 0.1, 0.5, 0.2])
        >>> learner.best(0.5)
        array([0. , 0.5, 0. , 0.5])
        """
        if as_positive(fraction, "fraction") > 1.0:
            raise InputError(
                f"fraction must lie in (0, 1], as 0.1 for the best 10%, not {fraction}."
            )
        ranked = np.argsort(-self._game.regrets, kind="stable")
        count = np.searchsorted(np.cumsum(self.prior[ranked]), fraction * (1 - 1e-9)) + 1
        comparator = np.zeros(self.dimension)
        comparator[ranked[:count]] = self.prior[ranked[:count]]
        return comparator / float(comparator.sum())

    def _certify(self, comparators: Comparators) -> float:
        return float(self.weigher.bound(comparators)[0])


class UnitLossLearner(ExpertLearner):
    """An expert learner whose guarantee needs losses in [0, 1]."""

    feedback_range = (0.0, 1.0)
    range_remedy = "For losses of any size, wrap the learner in ew.AnyRange."


def as_masses(k: int, prior: ArrayLike | None) -> Floats:
    """Return a checked prior over k experts, as given: not scaled to sum to 1."""
    k = as_count(k, "The number of experts", most=MOST_EXPERTS)
    if prior is None:
        return np.ones(k)
    masses = as_floats(prior, "prior", (k,)).copy()
    require_within(masses, "prior", 0.0, LARGEST_VALUE, "A prior has no negative entries.")
    if not masses.any():
        raise InputError("prior is 0 everywhere; give some expert a positive mass.")
    if (masses[masses > 0] < 1e-200 * masses.max()).any():
        raise InputError(
            "prior has an entry below 1e-200 of its largest; write 0 to leave one out."
        )
    return masses


def as_prior(k: int, prior: ArrayLike | None) -> Floats:
    """Return a checked prior over k experts that sums to 1."""
    masses = as_masses(k, prior)
    return masses / float(masses.sum())
