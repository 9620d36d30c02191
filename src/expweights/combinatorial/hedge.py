"""Component Hedge: the greedy linear update with a Poisson prior, projected onto the concepts' hull.

Koolen, Warmuth and Kivinen, "Hedging Structured Concepts".
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.jit import inline
from ..core.jit.lanes import anywhere, lanes, muladd, total
from ..core.kernels import Scalars
from ..core.learner import ROUNDING, Kernel
from ..core.numerics import exp
from ..core.vectors import add_multiple, assign, magnitude, scale
from ..core.weights.families import PoissonFamily
from ..core.weights.linear import LARGEST_RATE, Mirror
from ..core.weights.rates import FromGaps, Rate, Scheduled, adahedge_rate, as_horizon, as_schedule
from .base import LEAST_UNIT, ComponentLearner, hull_and_start, pull_towards
from .classes.base import LARGEST_LOGIT, ByComponent, Concepts
from .hulls.entropy import Hull
from .hulls.flows import FlowHull


class _RegionTotals(Scalars):
    slack: float = 0.0


class _Region(NamedTuple):
    """A hull, as the set that the posterior's mean must stay in."""

    hull: Hull
    totals: _RegionTotals
    scratch: Floats

    def project(self, logs: Floats) -> None:
        self.totals.slack += self.hull.project(logs, self.scratch)


_LONGEST_STEP = 8.0
"""The most that a round moves a logit at the default rate, before the projection."""

_MOST_RESERVE = 256.0
"""The most that a logit keeps of what projections took off, which bounds their input."""


class _Work(NamedTuple):
    earlier: Floats
    unprojected: Floats
    usage: Floats


class _Tempered(NamedTuple):
    """Greedy updates that, when the rate tunes itself down, pull the posterior towards the prior.

    Without that, a lead built at an early, high rate can outlast the run. With it the certificate
    pays for the divergence from the prior alone, because divergence is convex in the logits.

    A tuned learner also keeps a *reserve* c, in the update's history: what the last projection took
    off the logits. It adds that back, as a lazy learner would, so a cap of 1 on a usage does not erase
    a lead. Its gap is ⟨u - u′, ℓ⟩ - (Δ(u′‖u) + ⟨c, u - u′⟩)/η for the next usage u′. Unlike the
    Poisson posterior's, that gives credit for the projection, and vanishes once the learner settles.
    """

    mirror: Any
    tunes_itself: bool
    most_reserve: float
    scratch: _Work

    def act(self, usage: Floats) -> None:
        if self._follows_mirror():
            self.mirror.act(usage)
        else:
            for k in lanes(usage.size):
                usage[k] = exp(self.mirror.linear.natural[k])

    def learn(self, usage: Floats, losses: Floats) -> None:
        mirror, linear = self.mirror, self.mirror.linear
        if not self._follows_mirror():
            self._learn_tuned(usage, losses)
            return
        if self.tunes_itself and not _is_within_unit(losses):
            raise InputError("This state was saved by 0.1.0, and takes only losses in [0, 1].")
        mirror.learn(usage, losses)
        if self.tunes_itself:
            kept = mirror.rate_rule.rate(linear, losses) / linear.totals.rate
            pull_towards(linear.natural, linear.start, kept)

    def _follows_mirror(self) -> bool:
        """Tell whether the update is `Mirror`'s own.

        That holds at a given rate, and for a tuned learner saved in format version 1, whose
        certificate rests on that update. Only `Mirror.learn` sets `first_cumulant`.
        """
        return not self.tunes_itself or self.mirror.totals.first_cumulant != 0.0

    def _learn_tuned(self, usage: Floats, losses: Floats) -> None:
        mirror, (earlier, unprojected, moved) = self.mirror, self.scratch
        linear, rule = mirror.linear, mirror.rate_rule
        size = magnitude(losses)
        if size < LEAST_UNIT:
            linear.totals.rounds += 1.0
            return
        before = linear.totals.rate
        rate = min(before, rule.fallback.rate(linear, losses) / size)
        if rule.divergence > 0.0:
            rate = min(rate, adahedge_rate(rule.divergence, linear.totals.gaps))
        logs, reserve = linear.natural, linear.history
        assign(earlier, logs)
        add_multiple(logs, 1.0, reserve)
        pull_towards(logs, linear.start, rate / before)
        add_multiple(logs, -rate, losses)
        assign(unprojected, logs)
        mirror.family.settle(logs, moved)
        gained = divergence = 0.0
        for k in lanes(usage.size):
            fall = usage[k] - moved[k]
            gained = muladd(fall, losses[k], gained)
            divergence += muladd(moved[k], logs[k] - earlier[k], muladd(reserve[k], fall, fall))
            reserve[k] = unprojected[k] - logs[k]
        scale(reserve, self.most_reserve / max(magnitude(reserve), self.most_reserve, 1.0))
        # The first usage is the prior's, so the first gap may be measured at the first rate.
        gap = total(gained) - total(divergence) / (rate if before == LARGEST_RATE else before)
        linear.record_round(rate, max(gap, 0.0))


@inline
def _is_within_unit(losses: Floats) -> bool:
    is_outside = False
    for k in lanes(losses.size):
        is_outside |= anywhere((losses[k] < 0.0) | (losses[k] > 1.0))
    return not is_outside


class ComponentHedge(ComponentLearner):
    """Multiply each usage by exp(-rate·loss), and project onto the hull in relative entropy Δ.

    The first usage u₁ is the projection of `prior`, by default of all ones. The certificate against
    v is Δ(v‖u₁)/rate plus the sum of the mixability gaps.

    By default losses may have any size or sign, and multiplying them all by a constant changes no
    usage. The rate is D/(the sum of the gaps), where D is the largest Δ(concept‖u₁), but at most
    8/(the largest loss), and the logits shrink towards the first as it falls. Regret is then of order
    √(D·Σ‖loss‖²) at worst, and stops growing once one concept keeps the lead.

    With a `rate`, losses must lie in [0, 1]. It may fall, as for `ew.Hedge`; `for_horizon` picks the
    safe constant.

    >>> import expweights as ew
    >>> learner = ComponentHedge(ew.Subsets(3, 2), rate=math.log(4))
    >>> learner.update([0.0, 1.0, 1.0])
    >>> learner.predict()
    array([1. , 0.5, 0.5])
    """

    def __init__(
        self, concepts: Concepts, rate: Rate | None = None, prior: ByComponent | None = None
    ) -> None:
        hull, start = hull_and_start(concepts, prior, binary=False)
        schedule = as_schedule(_LONGEST_STEP if rate is None else rate)
        if schedule.at(1.0) > LARGEST_LOGIT:
            raise InputError(
                f"rate is {schedule.at(1.0):g}, beyond the limit of {LARGEST_LOGIT:g}."
            )
        if rate is not None:
            self.feedback_range = (0.0, 1.0)
        rate_rule = FromGaps(_radius(concepts, start) if rate is None else 0.0, Scheduled(schedule))
        self._region = _Region(hull, _RegionTotals(), np.zeros_like(start))
        mirror = Mirror.of(PoissonFamily(self._region), start, rate_rule, lazy=False)
        # Where the constraints are all equations, a reserve would only slow the projection.
        reserve = 0.0 if isinstance(hull, FlowHull) else _MOST_RESERVE
        self._kernel = _Tempered(mirror, rate is None, reserve, _Work(*np.zeros((3, len(start)))))
        super().__init__(self._kernel, concepts)

    def _unit_free(self) -> Kernel:
        self._kernel = self._kernel._replace(tunes_itself=True)
        return self._kernel

    @classmethod
    def for_horizon(cls, concepts: Concepts, horizon: int) -> Self:
        """Tune a constant rate for the worst losses that `horizon` rounds can bring.

        With L the horizon times the size of the largest concept, the rate is ln(1 + √(2D/L)) and
        regret is at most √(2·L·D) + D.
        """
        radius = _radius(concepts, hull_and_start(concepts, None, binary=False)[1])
        varies = np.isin(np.arange(concepts.dimension), concepts.free).astype(np.float64)
        loss = as_horizon(horizon) * float(concepts.best(-varies) @ varies)
        return cls(concepts, math.log1p(math.sqrt(2.0 * radius / loss)) if loss else 1.0)

    def _certify(self, usage: Floats) -> float:
        mirror, slack = self._kernel.mirror, self._region.totals.slack
        totals = mirror.linear.totals
        if not self._kernel.tunes_itself:
            return float(mirror.bound(usage) + slack / totals.rate)
        divergence = mirror.family.conjugate(usage) - float(mirror.linear.start @ usage)
        divergence = max(divergence + np.exp(mirror.linear.start).sum(), 0.0)
        # A settled learner attains the bound, so it needs an allowance for rounding.
        rounding = ROUNDING * np.abs(self.game.summed_feedback[self.concepts.free]).sum()
        return float((divergence + slack) / totals.rate + totals.gaps + rounding)


def _radius(concepts: Concepts, start: Floats) -> float:
    """Return the largest Δ(concept‖exp(start)). Among 0/1 vectors, that divergence is linear."""
    costs = np.zeros(concepts.dimension)
    costs[concepts.free] = start + 1.0
    return float(np.exp(start).sum() - concepts.best(costs) @ costs)
