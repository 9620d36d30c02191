"""The guard: Exponential Weights on the true loss, which lends its certificate to any forecast.

Each series has one. Let r_k be the guard's loss less forecaster k's, 0 if k sleeps, and R_k its sum.
The guard plays the mean under the weights π_k·exp(R_k/τ). With π scaled to sum to 1 over those seen,
its potential is Φ = τ·ln Σ π_k·exp(R_k/τ), and a batch's *gap* is the change in Φ at the old τ. G sums
the gaps, which may be negative, and τ is the running maximum of G/ln(1 + forecasters seen). Raising τ
lowers Φ, so Φ ≤ G, and for any forecasts at all, late outcomes included,

    R_k ≤ G + τ·ln(1/π_k).

As in AdaHedge, under a convex loss G and τ are of order √T, and stay bounded on easy data. Φ takes
a pass over all forecasters. So in a crowd of whom few answer at a time, several batches count as one.

Let d be a row's loss with the stacked forecast less that with the guard's, S the sum of the batches'
squared positive d, and D_k the loss played less the guard's, over the rows that k answered. The
stacked forecast is played while D_k ≤ 3√S for everyone awake. Otherwise the guard's is, which adds
nothing to D_k. So D_k can pass 3√S only by rows that were issued before that was known. The *backlog*
B is the largest sum of positive d from any row's issue up to its outcome, and

    regret to k = R_k + D_k ≤ G + τ·ln(1/π_k) + 3√S + B.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats
from ....core.jit import outline
from ....core.jit.lanes import (
    Lanes,
    anywhere,
    lanes,
    largest,
    maximum,
    minimum,
    muladd,
    total,
    where,
)
from ....core.kernels import Scalars
from ....core.numerics import exp
from ...losses import Loss
from ..blend import TRACE
from ..protocol import Feedback, Row, SeenSet

ALLOWANCE = 3.0
"""By how many standard errors the stacked forecast may trail the guard's."""

CROWD, PASS_SHARE = 512, 1 / 64
"""Among more forecasters than this, Φ waits until the answers number this share of them."""


class _Totals(Scalars):
    potential: float = 0.0  # Φ
    gaps: float = 0.0  # G
    temperature: float = 1e-290  # τ
    deviation: float = 0.0  # √S
    difference: float = 0.0  # The open batch's d.
    wait: float = 0.0  # The most batches that a row of the open batch has waited for its outcome.
    has_stepped_in: float = 0.0  # The guard was played in the open batch.
    rises: float = 0.0  # The sum of every row's positive d.
    backlog: float = 0.0  # B
    is_trailing: float = 0.0  # Some D_k is beyond its allowance, or may be.
    answers: float = 0.0  # In a crowd, the forecasts that Φ has yet to count.
    peak: float = 0.0  # The R from which the weights were last measured.


class Issue(NamedTuple):
    """How things stood when a row was forecast."""

    own: Floats  # The guard's forecast.
    stacked: Floats
    is_guarded: bool  # The guard's was played.
    rises: float
    wait: float  # The batches from then until its outcome.


class Guard(NamedTuple):
    """Its rows have the places of their series."""

    weights: Floats
    regrets: Floats  # R
    excess: Floats  # D
    seen: SeenSet
    totals: _Totals

    @classmethod
    def of(cls, forecasters: int) -> Self:
        weights, regrets, excess = (np.zeros(forecasters) for _ in range(3))
        return cls(weights, regrets, excess, SeenSet.of(forecasters), _Totals())

    def objects(self, row: Row) -> bool:
        """Tell whether the guard's forecast must be played."""
        allowed = ALLOWANCE * self.totals.deviation
        for output in range(len(row.values) if self.totals.is_trailing else 0):
            for k in lanes(row.width(self.excess)):
                if anywhere((row.read(output, k)[1] > 0.0) & (self.excess[row.at(k)] > allowed)):
                    return True
        return False

    def observe(self, row: Row, loss: Loss, feedback: Feedback, issue: Issue) -> None:
        totals, outcome, weight = self.totals, feedback.outcome, feedback.weight
        self.seen.note(row)
        totals.wait = max(totals.wait, issue.wait)
        totals.has_stepped_in += issue.is_guarded
        for output, played in enumerate(feedback.played):
            if played == played:
                own = played if issue.is_guarded else issue.own[output]
                stacked = issue.stacked[output] if issue.is_guarded else played
                origin = loss.value(own, outcome, output)
                difference = weight * (loss.value(stacked, outcome, output) - origin)
                totals.difference += difference
                totals.rises += max(difference, 0.0)
                excess = 0.0 if issue.is_guarded else difference
                for k in lanes(row.width(self.regrets)):
                    at, (theirs, presence) = row.at(k), row.losses(output, k, loss, outcome)
                    self.regrets[at] = muladd(weight * presence, origin - theirs, self.regrets[at])
                    self.excess[at] = muladd(presence, excess, self.excess[at])
        if self.seen.totals.seen > CROWD:
            totals.answers += _count_answers(row, row.width(self.regrets))
        totals.backlog = max(totals.backlog, totals.rises - issue.rises)

    def commit(self, prior: Floats) -> None:
        totals, has_batch = self.totals, self.totals.wait > 0.0
        if has_batch:
            self._widen_allowance()
        if 0.0 < totals.answers < PASS_SHARE * self.seen.totals.seen:
            totals.is_trailing = 1.0
            if not has_batch:
                self._weigh_newcomers(prior)
            return
        totals.answers = 0.0
        worst: Lanes = 0.0
        for k in lanes(self.excess.size):
            worst = maximum(self.excess[k], worst)
        totals.is_trailing = largest(worst) > ALLOWANCE * totals.deviation

        potential = self._weigh(prior)
        totals.gaps += potential - totals.potential
        totals.potential = potential
        if totals.gaps > 0.69 * totals.temperature:  # This spares most batches the logarithm.
            temperature = totals.gaps / math.log(1.0 + max(self.seen.totals.seen, 1.0))
            if temperature > totals.temperature:
                totals.temperature = temperature
                totals.potential = self._weigh(prior)

    def _widen_allowance(self) -> None:
        totals = self.totals
        # While the guard plays, gains count in S too, or it would never hand back to a better rule.
        rise = abs(totals.difference) if totals.has_stepped_in else max(totals.difference, 0.0)
        # Rows that were pending together err together, so d is summed over about that many batches.
        overlap, totals.wait = 1.0 - 1.0 / totals.wait, 0.0
        rise *= math.sqrt(1.0 - overlap * overlap)
        if rise > 1e-150 and max(rise, totals.deviation) < 1e150:
            totals.deviation = math.sqrt(totals.deviation * totals.deviation + rise * rise)
        elif rise:
            totals.deviation = math.hypot(totals.deviation, rise)
        totals.difference, totals.has_stepped_in = overlap * totals.difference, 0.0

    @outline
    def _weigh(self, prior: Floats) -> float:
        """Write the weights, and return the potential."""
        top: Lanes = -math.inf
        mass, whole = 0.0, 0.0
        for k in lanes(self.weights.size):
            counts = self.seen.seen[k] * prior[k] > TRACE
            top = maximum(where(counts, self.regrets[k], -math.inf), top)
        peak = largest(top)
        is_empty, rate = peak == -math.inf, 1.0 / self.totals.temperature
        peak = self.totals.peak = 0.0 if is_empty else peak
        for k in lanes(self.weights.size):
            # A newcomer's R is 0, which may be far above the peak.
            weights = prior[k] * exp(minimum(rate * (self.regrets[k] - peak), 100.0))
            counts = self.seen.seen[k] * prior[k] > TRACE
            mass, whole = mass + where(counts, weights, 0.0), whole + where(counts, prior[k], 0.0)
            self.weights[k] = weights
        if is_empty:
            return 0.0
        return peak + self.totals.temperature * math.log(total(mass) / total(whole))

    @outline
    def _weigh_newcomers(self, prior: Floats) -> None:
        """Give those who have joined the weight that the last pass would have given them."""
        weight = math.exp(min(-self.totals.peak / self.totals.temperature, 100.0))
        for k in range(self.weights.size):
            self.weights[k] = self.weights[k] if self.seen.seen[k] else weight * prior[k]

    def bound(self, prior: Floats) -> Floats:
        """Bound the regret to each forecaster. This is not compiled, and the guard may be stacked."""
        totals, masses = self.totals, np.where(prior > TRACE, prior, 0.0) * self.seen.seen
        common = np.asarray(totals.gaps) + ALLOWANCE * totals.deviation + totals.backlog
        if np.any(totals.answers):
            gap = self._potential(masses) - totals.potential
            common = common + np.where(totals.answers > 0.0, gap, 0.0)
        surprise = np.log(masses.sum(axis=-1, keepdims=True)) - np.log(masses)
        bounds = common[..., None] + np.asarray(totals.temperature)[..., None] * surprise
        return np.where(self.seen.seen > 0.0, np.where(masses > 0.0, bounds, np.inf), 0.0)

    def _potential(self, masses: Floats) -> Floats:
        regrets, temperature = (
            np.where(masses > 0.0, self.regrets, -np.inf),
            self.totals.temperature,
        )
        peak = regrets.max(axis=-1)
        shares = masses * np.exp((regrets - peak[..., None]) / np.asarray(temperature)[..., None])
        return np.asarray(peak + temperature * np.log(shares.sum(axis=-1) / masses.sum(axis=-1)))


@outline
def _count_answers(row: Row, width: int) -> float:
    count: Lanes = 0.0
    for output in range(len(row.values)):
        for k in lanes(width):
            count += where(row.read(output, k)[1] > 0.0, 1.0, 0.0)
    return total(count)
