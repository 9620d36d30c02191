"""Component Squint and Component iProd: one learner, on two surrogate losses.

For each rate η of a grid there is a usage vector, which treats every component as a bet between
using it and not, and is projected onto the hull in binary relative entropy. The mixture over
rates then averages those vectors.

With Y a rate's gain and u its usage, every comparator v satisfies

    η·R - η²·V ≤ Δ₂(v‖u₁) - Δ₂(v‖u) + K·Y + slack,    and Y ≤ -ln γ(η).

On a halving grid the lower rates *sleep*, at no cost in time. Let V_k(0) and V_k(1) be component k's
parts of V, and G = Σ_k ln((1 - u_k)·exp(η²V_k(0)) + u_k·exp(η²V_k(1))). Then η²V - Δ₂(v‖u) ≤ G, so

    η·R ≤ Δ₂(v‖u₁) + B,    for the *excess* B = K·Y + slack + G.

While the lowest awake rate has B ≤ K/4, or η²V ≤ K for every v, no lower rate has a smaller
certificate. Once both fail, η/2 wakes. With z for η's logits, half of η's inequality is the one for
η/2 with Y = 0, the logits (z + z₁)/2 + η²(V_k(1) - V_k(0))/4, and a slack of at most
(K·Y + slack)/2 + G/4.

Koolen and van Erven, "Second-order Quantile Methods for Experts and Combinatorial Games".
"""

from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.jit import inline
from ..core.jit.lanes import Lanes, lanes, maximum, muladd, total
from ..core.kernels import Scalars
from ..core.learner import Kernel
from ..core.numerics import exp, log, log1p
from ..core.softmax import ABSENT
from ..core.vectors import add_multiple, assign, magnitude, scale
from ..core.weights.mixture import (
    PairSurrogate,
    ProdSurrogate,
    RateGrid,
    SquintSurrogate,
    mix_actions,
)
from .base import LEAST_UNIT, ComponentLearner, hull_and_start, pull_towards
from .classes.base import ByComponent, Concepts
from .hulls.entropy import Hull, usage_and_slope

_MOST_EXCESS = 0.25
"""The B/K at which a rate wakes. Any value up to 1 keeps the guarantee; lower ones learn sooner."""


class _Work(NamedTuple):
    weights: Floats
    usage: Floats


class _First(NamedTuple):
    logits: Floats
    log_weights: Floats


class _UsageMixture(NamedTuple):
    hull: Hull
    surrogate: PairSurrogate
    rates: Floats
    log_weights: Floats  # Of the rates: ln γ + ln η, less the mean mix loss; ABSENT if asleep.
    logits: Floats  # A row for each rate.
    slacks: Floats
    squares: Floats  # Summed squared regrets: against leaving each component out, then using it.
    first: _First
    scratch: _Work

    def awake(self) -> int:
        count = self.rates.size
        while count > 1 and self.log_weights[count - 1] <= ABSENT:
            count -= 1
        return count

    def act(self, usage: Floats) -> None:
        while True:
            awake = self.awake()
            has_sleeper = awake < self.rates.size
            if has_sleeper:  # A projection may raise B by any amount, so wake from before it.
                assign(self.logits[awake], self.logits[awake - 1])
            mix_actions(self, self.log_weights[:awake], self.scratch.weights[:awake], usage)
            if not (has_sleeper and self.needs_lower_rate(awake - 1)):
                return
            self.wake(awake)

    def add_action(self, i: int, weight: float, usage: Floats) -> None:
        self.slacks[i] += self.hull.project(self.logits[i], self.scratch.usage)
        add_multiple(usage, weight, self.scratch.usage)

    def learn(self, usage: Floats, losses: Floats) -> None:
        for k in lanes(usage.size):
            without, using = _regrets(usage[k], losses[k])
            self.squares[0][k] += without * without
            self.squares[1][k] += using * using
        for i in range(self.awake()):
            rate, logits = self.rates[i], self.logits[i]
            gain: Lanes = 0.0
            for k in lanes(usage.size):
                without, using = _regrets(usage[k], losses[k])
                if_left_out = self.surrogate.loss(rate, without)
                edge = if_left_out - self.surrogate.loss(rate, using)
                mix = log(muladd(usage_and_slope(logits[k], True)[0], exp(edge) - 1.0, 1.0))
                gain += mix - if_left_out  # Both are 0 where there is no loss, as past the end.
                logits[k] += edge
            self.log_weights[i] += total(gain) / usage.size

    def needs_lower_rate(self, i: int) -> bool:
        size = self.first.logits.size
        variance: Lanes = 0.0  # The largest V of any comparator.
        for k in lanes(size):
            variance += maximum(self.squares[0][k], self.squares[1][k])
        if self.rates[i] ** 2 * total(variance) <= size:
            return False
        return self.excess(i) > _MOST_EXCESS * size

    def gain_and_slack(self, i: int) -> float:
        """Return K·Y + slack for rate i."""
        gain = self.log_weights[i] - self.first.log_weights[i]
        return float(self.first.logits.size * gain + self.slacks[i])

    def excess(self, i: int) -> float:
        """Return the excess B of rate i."""
        logits, square = self.logits[i], self.rates[i] ** 2
        summed: Lanes = 0.0
        for k in lanes(logits.size):
            without, using = square * self.squares[0][k], square * self.squares[1][k]
            summed += without + _softplus(logits[k] + using - without) - _softplus(logits[k])
        return self.gain_and_slack(i) + total(summed)

    def wake(self, i: int) -> None:
        """Start rate i, whose row of logits holds those of the rate above."""
        logits, first, square = self.logits[i], self.first.logits, self.rates[i] ** 2
        summed: Lanes = 0.0
        for k in lanes(logits.size):
            without, using = square * self.squares[0][k], square * self.squares[1][k]
            woken = 0.5 * (logits[k] + first[k]) + using - without
            mean_softplus = 0.5 * (_softplus(logits[k]) + _softplus(first[k]))
            summed += without + _softplus(woken) - mean_softplus
            logits[k] = woken
        self.slacks[i] = 0.5 * self.gain_and_slack(i - 1) + total(summed)
        self.log_weights[i] = self.first.log_weights[i]


@inline
def _softplus(logit: Lanes) -> Lanes:
    """Return ln(1 + exp(logit))."""
    return maximum(logit, 0.0) + log1p(exp(-abs(logit)))


@inline
def _regrets(usage: Lanes, loss: Lanes) -> tuple[Lanes, Lanes]:
    """Return the regret against leaving a component out, and against using it."""
    return usage * loss, (usage - 1.0) * loss


class _Unit(Scalars):
    size: float = 0.0


class _Rescaled(NamedTuple):
    """A mixture whose losses are measured in units of the largest so far, B.

    When B grows, the round is learned in the new unit, which clips it to the old one. Then logits and
    log-weights are pulled towards their first values by the ratio of the units. The divergence from
    a comparator is convex in the logits, and so is the potential in the log-weights, so the
    certificate carries over with every sum multiplied by that ratio, and nothing restarts.
    """

    mixture: _UsageMixture
    unit: _Unit
    scratch: Floats

    def act(self, usage: Floats) -> None:
        self.mixture.act(usage)

    def learn(self, usage: Floats, losses: Floats) -> None:
        mixture, before = self.mixture, self.unit.size
        size = max(magnitude(losses), before)
        if size < LEAST_UNIT:
            return
        self.unit.size = size
        assign(self.scratch, losses, 1.0 / size)
        mixture.learn(usage, self.scratch)
        if size > before:
            kept, awake = before / size, mixture.awake()
            for i in range(awake):
                pull_towards(mixture.logits[i], mixture.first.logits, kept)
            pull_towards(mixture.log_weights[:awake], mixture.first.log_weights, kept)
            scale(mixture.slacks, kept)
            for side in range(2):
                scale(mixture.squares[side], kept)


class _SecondOrder(ComponentLearner):
    feedback_range = (-1.0, 1.0)
    surrogate: ClassVar[PairSurrogate]
    _rescaled: _Rescaled | None = None

    def __init__(
        self,
        concepts: Concepts,
        prior: ByComponent | None = None,
        rate_prior: RateGrid | Literal["grid"] = "grid",
    ) -> None:
        if not (isinstance(rate_prior, RateGrid) or str(rate_prior) == "grid"):
            raise InputError(
                f'rate_prior must be "grid" or an ew.RateGrid, not {rate_prior!r}: '
                "every rate needs a projection of its own."
            )
        grid, awake = RateGrid.halving(), 1
        if isinstance(rate_prior, RateGrid):  # Its plain constructor checks nothing.
            grid = RateGrid.of(rate_prior.rates, np.exp(rate_prior.log_masses))
            awake = len(grid.rates)
        self._grid = grid
        hull, start = hull_and_start(concepts, prior, binary=True)
        count, size = len(grid.rates), len(start)
        first = _First(start, grid.log_masses + np.log(grid.rates))
        self._kernel = _UsageMixture(
            hull,
            self.surrogate,
            grid.rates.copy(),
            np.where(np.arange(count) < awake, first.log_weights, ABSENT),
            np.tile(start, (count, 1)),
            np.zeros(count),
            np.zeros((2, size)),
            first,
            _Work(np.zeros(count), np.zeros(size)),
        )
        super().__init__(self._kernel, concepts)

    def _unit_free(self) -> Kernel:
        self._rescaled = _Rescaled(self._kernel, _Unit(), np.zeros_like(self._kernel.first.logits))
        return self._rescaled

    def _certify(self, usage: Floats) -> float:
        kernel, chances = self._kernel, np.array([1.0 - usage, usage])
        held = chances > 0.0
        log_losses = np.logaddexp(0.0, [kernel.first.logits, -kernel.first.logits])
        divergence = max(chances[held] @ (np.log(chances[held]) + log_losses[held]), 0.0)
        prices = divergence + kernel.slacks - len(usage) * self._grid.log_masses
        bounds = kernel.rates * np.vdot(chances, kernel.squares) + prices / kernel.rates
        awake = kernel.awake()
        bound = float(bounds[:awake].min())
        if awake < len(bounds):
            excess = max(kernel.excess(awake - 1), _MOST_EXCESS * len(usage))
            bound = min(bound, float((divergence + excess) / kernel.rates[awake - 1]))
        if self._rescaled is None:
            return bound
        # Clipping hides at most the unit's growth times ‖u - v‖₁, and those growths add up to B.
        signs = np.zeros(self.dimension)
        signs[self.concepts.free] = 1.0 - 2.0 * usage
        farthest = usage.sum() + self.concepts.best(-signs) @ signs
        return float(self._rescaled.unit.size * (bound + farthest))


class ComponentSquint(_SecondOrder):
    """Picks concepts with no learning rate or horizon, and does well when the data is easy.

    Losses must lie in [-1, 1], unless it is wrapped in `ew.AnyRange`. With u the usage played, a
    component's regrets are (u - 1)·loss against using it and u·loss against leaving it out. Let V sum
    their squares, weighted by a comparator v and by 1 - v. With K free components and Δ₂ the binary
    relative entropy, regret against v is at most

        η·V + (Δ₂(v‖u₁) - K·ln γ(η))/η    for every rate η of the grid γ.

    That is of order √(V·K·ln ln T), and V stops growing once the learner settles on v. The first
    usage u₁ is the projection of `prior`, by default of ½ everywhere. A round costs one projection for
    each rate that is awake. By default a rate sleeps until both V and the regret are large enough to
    need it, so round t has at most 1 + log₄ t, and waking adds at most K·(1 - ln γ(η)) to that rate's
    Δ₂. An `ew.RateGrid` for `rate_prior` runs all its rates throughout, as published.

    >>> import expweights as ew
    >>> learner = ComponentSquint(ew.Subsets(["ash", "elm", "oak"], 2))
    >>> run = ew.play(learner, [{"ash": 0.2, "elm": 0.9, "oak": 0.1}] * 200)
    >>> sorted(learner.choose(rng=0)), run.regret(learner.best()) < run.bound(learner.best()) < 20
    (['ash', 'oak'], True)
    """

    surrogate = SquintSurrogate()


class ComponentIProd(_SecondOrder):
    """`ComponentSquint` with the factor 1 + ηr in place of exp(ηr - η²r²), and the same guarantee.

    >>> import expweights as ew
    >>> learner = ComponentIProd(ew.Permutations(["tea", "ale"]))
    >>> _ = ew.play(learner, [[[0.9, 0.2], [0.1, 0.5]]] * 200)
    >>> learner.choose(rng=0)
    ['ale', 'tea']
    """

    surrogate = ProdSurrogate()
