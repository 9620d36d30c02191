"""The Beta prior on a probability, under log loss."""

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, as_floats, as_positive, require_within
from ..core.domains import Box
from ..core.errors import InputError
from ..core.kernels import Scalars
from ..core.learner import Game
from ..core.weights.families import BetaFamily, beta_moments, beta_peak
from ..core.weights.linear import Mirror
from ..core.weights.rates import as_rate_rule
from .base import Algorithm, Choices, MirrorAlgorithm, Prior


class Beta(Prior):
    """The density ∝ p^(a-1)·(1 - p)^(b-1)·exp(tilt·p) on a probability p.

    As a prior it takes a Box within [0, 1]. The feedback is an outcome x in [0, 1], and the loss is
    -x·ln p - (1 - x)·ln(1 - p). The tilt comes from projecting the mean into the box.
    """

    def __init__(self, a: float = 0.5, b: float = 0.5, tilt: float = 0.0) -> None:
        self.a, self.b = as_positive(a, "a"), as_positive(b, "b")
        self.tilt = float(as_floats(tilt, "tilt", ()))
        require_within(np.array([a, b], float), "(a, b)", 1e-3, 1e15)
        require_within(np.array(self.tilt), "tilt", -1e15, 1e15)
        self._moments = beta_moments(self.a, self.b, self.tilt)
        self.mean = np.array([self._moments.mean])

    def natural(self) -> Floats:
        return np.array([self.a, self.b, self.tilt])

    def statistics(self) -> Floats:
        """Return the means of ln p, ln(1 - p) and p, which pair with the natural parameter."""
        return np.array([self._moments.log_success, self._moments.log_failure, self._moments.mean])

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        if not self.tilt:
            return rng.beta(self.a, self.b, (count, 1))
        mode, width = beta_peak(self.a, self.b, self.tilt)
        nodes = np.linspace(-12.0, 12.0, 48_001)
        logits = mode + width * np.sinh(nodes)
        logs = -np.logaddexp(0.0, [-logits, logits])
        density = self.natural() @ np.vstack([logs, np.exp(logs[0])])
        weights = np.exp(density - density.max()) * np.cosh(nodes)
        below = np.cumsum(weights) - weights / 2.0
        return np.asarray(np.interp(rng.random((count, 1)) * below[-1], below, np.exp(logs[0])))

    def kl(self, other: "Beta") -> float:
        self._require_like(other)
        moved = (self.natural() - other.natural()) @ self.statistics()
        return float(moved - self._moments.cumulant + other._moments.cumulant)

    def algorithm(self, choices: Choices) -> Algorithm:
        return _BetaAlgorithm(self, choices)


class _OutcomeTotals(Scalars):
    loss: float = 0.0
    successes: float = 0.0


class _BetaKernel(NamedTuple):
    mirror: Mirror
    mean: Floats
    totals: _OutcomeTotals
    scratch: Floats

    def act(self, action: Floats) -> None:
        self.mirror.act(self.mean)
        action[0] = self.mean[2]

    def learn(self, action: Floats, outcome: Floats) -> None:
        x, p = outcome[0], action[0]
        self.totals.loss -= x * math.log(p) + (1.0 - x) * math.log1p(-p)
        self.totals.successes += x
        self.scratch[0], self.scratch[1], self.scratch[2] = -x, x - 1.0, 0.0
        self.mirror.learn(self.mean, self.scratch)


class _BetaAlgorithm(MirrorAlgorithm):
    prior: Beta
    kernel: _BetaKernel
    outcome_size, feedback_range, allowance = 1, (0.0, 1.0), 0.0

    def __init__(self, prior: Beta, choices: Choices) -> None:
        box = choices.domain
        if not (
            isinstance(box, Box)
            and box.dimension == 1
            and 0 <= box.low[0] < 1
            and 0 < box.high[0] <= 1
        ):
            raise InputError(f"A Beta prior needs an interval within ew.Box(0, 1), not {box!r}.")
        if choices.surrogate not in (None, "log"):
            raise InputError("A Beta prior takes log loss; for another, use ew.Finite on a grid.")
        self.limits, start = (float(box.low[0]), float(box.high[0])), prior.natural()
        family = BetaFamily(*self.limits, start.copy())
        family.settle(start, np.zeros(3))
        rate_rule = as_rate_rule(1.0 if choices.rate is None else choices.rate)
        self.mirror = Mirror.of(family, start, rate_rule, choices.is_lazy(True))
        self.prior = Beta(*start)
        self.kernel = _BetaKernel(self.mirror, np.zeros(3), _OutcomeTotals(), np.zeros(3))

    def posterior(self, action: Floats) -> Beta:
        return Beta(*self.natural())

    def regret(self, comparator: Floats, game: Game) -> float:
        return float(self.kernel.totals.loss) - self._loss_of(float(comparator[0]), game)

    def bound(self, comparator: Floats, game: Game) -> float:
        """Return the theorem's bound, which knows the number of outcomes but not their values."""
        rounds, p = float(game.totals.rounds), float(np.clip(comparator[0], *self.limits))
        if not rounds:
            return 0.0
        is_plain = self.mirror.rate_rule == as_rate_rule(1.0) and self.limits == (0.0, 1.0)
        if is_plain and self.prior.natural().tolist() == [0.5, 0.5, 0.0]:
            return 0.5 * math.log(rounds) + math.log(2.0)
        return min(self._bound_through(p, rounds * 4.0**n, rounds) for n in range(-1, 3))

    def _bound_through(self, p: float, trials: float, rounds: float) -> float:
        """Bound the regret to a Beta near p, and add the most that this can lose to p in a round."""
        mean, weight = float(self.prior.mean[0]), self.prior.a + self.prior.b
        a, b = weight * mean + trials * p, weight * (1.0 - mean) + trials * (1.0 - p)
        moments = beta_moments(a, b, 0.0)
        statistics = np.array([moments.log_success, moments.log_failure, moments.mean])
        with np.errstate(divide="ignore"):
            excess = (np.log([p, 1.0 - p]) - statistics[:2]).max()
        mirror = self.mirror._replace(family=BetaFamily(*self.limits, np.array([a, b, 0.0])))
        return mirror.bound(statistics) + rounds * float(excess)

    def _loss_of(self, p: float, game: Game) -> float:
        successes = self.kernel.totals.successes
        counts = np.array([successes, game.totals.rounds - successes])
        chances = np.clip([p, 1.0 - p], 0.0, 1.0)
        with np.errstate(divide="ignore"):
            return float(-counts[counts > 0.0] @ np.log(chances[counts > 0.0]))
