"""A linear model with nothing to tune: Exponential Weights over eight Gaussian posteriors.

Each *member* keeps a Gaussian over the coefficients. A row gives its margin z = ⟨w, x⟩ a mean and a
variance v, the loss is replaced by a quadratic slope·z + ½·h·z² around that mean, with curvature h:

    mean -= variance·x·slope/(1 + h·v)        precision += damping·x²·h/(1 + h·v)

So no step overshoots, however long the row. The members differ in their priors:

- The first has unit variances, and a full covariance among the *joint* features. On square loss it
  is ridge regression. Past 500 features ever fewer are joint, so its cost falls with no cliff.
- The second learns only the intercept.
- The others keep a variance for each feature, and cost a row's non-zeros. Their priors range from
  little signal to much. The last is damped, which keeps its steps long for correlated features.

The members are scored on each row before they learn it, and the model is their average under weights
exp(-recent loss/temperature).
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, as_count
from ..core.jit import bind, calls_python, inline, outline
from ..core.jit.lanes import Lanes, lanes, maximum, minimum, muladd, prefetch, sqrt, where
from ..core.kernels import Scalars, Stack, aligned, rolling_back, writable
from ..core.margins import LOGISTIC, SQUARE, Dense, MarginLoss, Named, Sparse
from ..core.numerics import exp, log
from ..core.weights.gaussian import GaussianPosterior

MOST_JOINT = 500
MOST_STATE = 2**32
MEMBERS = 8

_FROZEN = 1e300
"""A precision at which a coefficient never moves."""

_FREE_VARIANCE = 1e12
"""A prior this wide leaves the intercept unpenalised, so features need not be centred."""

# The prior variance of a typical row's margin, in units of the noise, from the third member on.
_SIGNALS = np.array([1 / 16, 0.5, 3.0, 16.0, 128.0, 2.0])
_DAMPINGS = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1 / 16])
_INTERCEPT_MASS = 20.0
"""The second member's prior mass, against 1 for each other: on noise, one of seven leads by luck."""

_OUTLYING = 9.0
"""A value counts towards a typical size as at most this multiple of it."""

_RECENCY = 2.0
"""Round t counts as t to this power, since members that start badly may end best."""


class _Totals(Scalars):
    rounds: float = 0.0
    squares: float = 0.0  # Σ‖x‖²
    mass: float = 0.0  # The number of rounds, each counted as in the scores.


class _Scores(NamedTuple):
    """Recent averages, one for each member."""

    losses: Floats
    levels: Floats  # Of the loss again, with outliers clipped.
    deviations: Floats  # Of the loss from its level, likewise.
    moderations: Floats  # The factor that turns a mean margin into a calibrated one.


class _Margins(NamedTuple):
    """One row's numbers, for each output and member."""

    means: Floats
    variances: Floats
    slopes: Floats
    curvatures: Floats


class _Work(NamedTuple):
    margins: _Margins
    losses: Floats
    precisions: Floats  # Of the priors: on the intercept, the joint features and the others.
    joint_row: Floats
    separate: Floats  # For each output, the first member's variance from features not joint.


class _Likelihood(NamedTuple):
    """Turns the margins into each member's loss, and into the quadratics that stand for it."""

    loss: MarginLoss
    kind: int  # SQUARE, LOGISTIC, or -1 for any other.
    has_labels: bool
    is_least_at_target: bool
    units: Floats  # For other losses: each member's typical error,
    squared_slopes: Floats  # and its typical squared slope.

    def square(self, margins: _Margins, target: float, losses: Floats) -> None:
        for k in lanes(MEMBERS):
            error = margins.means[0][k] - target
            losses[k], margins.slopes[0][k], margins.curvatures[0][k] = error * error, error, 1.0

    @outline
    def softmax(
        self, margins: _Margins, label: float, losses: Floats, moderations: Floats, share: float
    ) -> None:
        """Match moments under softmax(κ·margins), with MacKay's moderation κ for their variance.

        A single output is the second of two classes, and the first has margin 0.
        """
        means, variances, slopes, curvatures = margins
        outputs, is_binary = len(means), len(means) == 1
        chosen = int(label) - is_binary
        for k in lanes(MEMBERS):
            spread, peak = 0.0, 0.0 if is_binary else -_FROZEN
            for c in range(outputs):
                spread, peak = spread + variances[c][k], maximum(means[c][k], peak)
            kappa = 1.0 / sqrt(muladd(math.pi / 8.0 / outputs, spread, 1.0))
            mass = exp(-kappa * peak) * is_binary
            for c in range(outputs):
                slopes[c][k] = exp(kappa * (means[c][k] - peak))
                mass += slopes[c][k]
            losses[k] = log(mass) + kappa * (peak - means[max(chosen, 0)][k] * (chosen >= 0))
            moderations[k] += share * (kappa - moderations[k])
            for c in range(outputs):
                chance = slopes[c][k] / mass
                shrinkage = kappa * kappa * chance * (1.0 - chance)
                widening = 1.0 / maximum(1.0 - shrinkage * variances[c][k], 0.3)
                curvatures[c][k] = shrinkage * widening
                pull = kappa * (chance - (c == chosen))
                slopes[c][k] = pull * muladd(curvatures[c][k], variances[c][k], 1.0)

    @outline
    def other(self, margins: _Margins, target: float, losses: Floats, share: float) -> None:
        """Take the squared slope for the curvature. Several classes are each set against the rest."""
        means, _, slopes, curvatures = margins
        outputs = len(means)
        for j in range(MEMBERS):
            losses[j] = 0.0
            for c in range(outputs):
                goal = target
                if self.has_labels:
                    goal = 1.0 if target == c + (outputs == 1) else -1.0
                losses[j] += self.loss.value(means[c, j], goal)
                slope = self.loss.slope(means[c, j], goal)
                if slope != 0.0:
                    typical = _clipped_average(self.squared_slopes[j], slope * slope, share)
                    self.squared_slopes[j] = typical
                    slope = min(max(slope / math.sqrt(typical + 1e-300), -3.0), 3.0)
                if self.is_least_at_target and goal != means[c, j]:
                    self.units[j] = _clipped_average(self.units[j], abs(goal - means[c, j]), share)
                slopes[c, j], curvatures[c, j] = slope * self.units[j], slope * slope


@outline
def _clipped_average(average: float, value: float, share: float) -> float:
    """Move a positive average towards a value, but not far for an outlier."""
    return average + share * (min(value, _OUTLYING * average) - average) if average else value


class _Members(NamedTuple):
    joint: Stack[GaussianPosterior]  # For each output: the intercept, then the joint features.
    beliefs: Floats  # outputs x (1 + features) x (mean, precision gained) x members
    likelihood: _Likelihood
    scores: _Scores
    totals: _Totals
    origin: float
    intercept: float  # Its feature: 1, or 0 for none.
    scratch: _Work

    def learn(self, design: Dense | Sparse, t: int, target: float) -> None:
        work, totals, likelihood = self.scratch, self.totals, self.likelihood
        self._read(design, t)
        for c in range(len(self.beliefs)):
            self._measure(design, t, c)
        totals.mass = muladd(totals.mass, totals.rounds / (totals.rounds + _RECENCY), 1.0)
        share, scores = 1.0 / totals.mass, self.scores
        if likelihood.kind == SQUARE:
            likelihood.square(work.margins, target, work.losses)
        elif likelihood.kind == LOGISTIC:
            likelihood.softmax(work.margins, target, work.losses, scores.moderations, share)
        else:
            likelihood.other(work.margins, target, work.losses, share)
        for k in lanes(MEMBERS):
            scores.losses[k] += share * (work.losses[k] - scores.losses[k])
            most = where(scores.deviations[k] > 0.0, _OUTLYING * scores.deviations[k], math.inf)
            surprise = minimum(work.losses[k] - scores.levels[k], most)
            scores.levels[k] += share * surprise
            scores.deviations[k] += share * (abs(surprise) - scores.deviations[k])
        for c in range(len(self.beliefs)):
            self._update(design, t, c)

    def prefetch_beliefs(self, design: Dense | Sparse, t: int) -> None:
        """Hint that the beliefs of row t's features will soon be read, if they lie far apart."""
        first, stop = design.span(t)
        if 8 * (stop - first) > self.beliefs.shape[1]:
            return
        for c in range(len(self.beliefs)):
            for n in range(first, stop):
                belief = self.beliefs[c, design.entry(t, n)[0] + 1]
                for k in lanes(MEMBERS):
                    prefetch(belief[0], k)
                    prefetch(belief[1], k)

    def _read(self, design: Dense | Sparse, t: int) -> None:
        """Write the row's joint features, and size the priors to the rows so far."""
        totals, row, precisions = self.totals, self.scratch.joint_row, self.scratch.precisions
        row[0] = self.intercept
        totals.squares += design.write_first(t, row[1:])
        totals.rounds += 1.0
        typical = max(totals.squares / totals.rounds, 1e-200)
        for j in range(2, MEMBERS):
            precisions[1, j] = precisions[2, j] = typical * (1.0 / _SIGNALS[j - 2])

    def _measure(self, design: Dense | Sparse, t: int, c: int) -> None:
        work, beliefs, joint = self.scratch, self.beliefs[c], self.joint[c]
        first, stop = design.span(t)
        for k in lanes(MEMBERS):
            mean = muladd(self.intercept, beliefs[0, 0][k], self.origin)
            variance = self.intercept / (work.precisions[0][k] + beliefs[0, 1][k])
            for n in range(first, stop):
                column, x = design.entry(t, n)
                belief, prior = beliefs[column + 1], work.precisions[self._tier(column)]
                mean = muladd(x, belief[0][k], mean)
                variance += x * x / (prior[k] + belief[1][k])
            work.margins.means[c][k], work.margins.variances[c][k] = mean, variance
        work.separate[c] = work.margins.variances[c, 0]
        work.margins.means[c, 0] += joint.mean_along(work.joint_row)
        if self.likelihood.kind != SQUARE or joint.mean.size < len(beliefs):  # Or nothing needs it.
            work.margins.variances[c, 0] += joint.variance_along(work.joint_row)

    def _tier(self, column: int) -> int:
        """Return a feature's row of the priors' precisions."""
        return 1 + (column + 1 >= self.scratch.joint_row.size)

    def _update(self, design: Dense | Sparse, t: int, c: int) -> None:
        work, beliefs = self.scratch, self.beliefs[c]
        _, variances, slopes, curvatures = work.margins
        first, stop = design.span(t)
        for k in lanes(MEMBERS):
            shrinkage = 1.0 / muladd(curvatures[c][k], variances[c][k], 1.0)
            pull, gain = -slopes[c][k] * shrinkage, curvatures[c][k] * shrinkage
            _move(beliefs[0], k, self.intercept, work.precisions[0], pull, gain)
            gain *= _DAMPINGS[k]
            for n in range(first, stop):
                column, x = design.entry(t, n)
                _move(beliefs[column + 1], k, x, work.precisions[self._tier(column)], pull, gain)
        # To the joint features, the others' uncertainty is noise.
        shrinkage = 1.0 / muladd(curvatures[c, 0], work.separate[c], 1.0)
        self.joint[c].observe(
            work.joint_row, slopes[c, 0] * shrinkage, curvatures[c, 0] * shrinkage
        )


@inline
def _move(belief: Floats, k: slice, x: float, prior: Floats, pull: Lanes, gain: Lanes) -> None:
    belief[0][k] = muladd(x / (prior[k] + belief[1][k]), pull, belief[0][k])
    belief[1][k] = muladd(x * x, gain, belief[1][k])


def _learn_rows(members: _Members, design: Dense | Sparse, targets: Floats, order: Ints) -> None:
    """Learn row `order[n]` with `targets[n]`, for each n."""
    for n in range(order.size):
        design.prefetch_row(order[min(n + 4, order.size - 1)])
        members.prefetch_beliefs(design, order[min(n + 1, order.size - 1)])
        members.learn(design, order[n], targets[n])


class LinearModel:
    """Learns from rows and their targets: numbers, or with `classes` the index of a class.

    `first_targets` are some of those numbers, which set the first intercept and step.
    """

    def __init__(
        self, features: int, loss: MarginLoss, intercept: bool, classes: int, first_targets: Floats
    ) -> None:
        outputs = classes if classes > 2 else 1
        joint = 1 + min(features, MOST_JOINT**2 // features)
        size = outputs * (2 * MEMBERS * features + joint**2)
        as_count(size, "The size of the state for so many features and classes", most=MOST_STATE)
        kind = loss.kind if loss in (Named(SQUARE), Named(LOGISTIC)) else -1
        in_units = not classes and _is_least_at(loss, first_targets[:100])
        origin = float(np.median(first_targets)) if in_units and intercept else 0.0
        units = np.ones(MEMBERS)
        if in_units and kind != SQUARE:
            units[:] = np.median(np.abs(first_targets - origin))
        ridge = np.full(joint, 0.5 if kind == SQUARE else 1.0)
        ridge[0] = 1.0 / _FREE_VARIANCE if in_units else 1.0
        precisions = np.ones((3, MEMBERS))
        precisions[:2, 0] = precisions[1:, 1] = _FROZEN
        precisions[2, 0] = ridge[-1] if joint > 1 else 1.0
        losses, levels, deviations = np.zeros((3, MEMBERS))
        if in_units:  # So that an outlier in the very first row is known for one.
            some = first_targets[:100]
            deviations[:] = np.median(np.abs(loss.table(np.full_like(some, origin), some)))
        margins = _Margins(*np.zeros((4, outputs, MEMBERS)))
        self.members = _Members(
            Stack.of(GaussianPosterior.of(np.zeros(joint), ridge), outputs),
            aligned(np.zeros((1 + features, 2, MEMBERS)), outputs),
            _Likelihood(loss, kind, classes > 0, in_units, units, np.zeros(MEMBERS)),
            _Scores(losses, levels, deviations, np.ones(MEMBERS)),
            _Totals(),
            origin,
            float(intercept),
            _Work(margins, np.zeros(MEMBERS), precisions, np.zeros(joint), np.zeros(outputs)),
        )

    def learn(self, design: Dense | Sparse, targets: Floats, order: Ints) -> None:
        """Learn from the rows listed in `order`. Their entries must have been checked."""
        if len(targets) == 1 and isinstance(design, Dense):
            row, target, step = self._stream
            row[:], target[:] = design.rows, targets
        else:
            step = self._bind(design, targets[order], order)
        step()
        self._coefficients = None

    _coefficients: Floats | None = None

    def coefficients(self) -> Floats:
        """Return a row for each output: the intercept, then the slopes."""
        if self._coefficients is None:
            members, weights = self.members, self.weights() * self.members.scores.moderations
            means = members.joint.members.mean
            averaged = members.beliefs[:, :, 0] @ weights
            averaged[:, : means.shape[1]] += weights[0] * means
            averaged[:, 0] += members.origin
            self._coefficients = averaged
        return self._coefficients

    def weights(self) -> Floats:
        """Return the members' weights.

        Twice the leader's mean deviation is near the temperature of Bayes' rule on both square and
        log loss, and has a meaning for any other.
        """
        losses, _, deviations, _ = self.members.scores
        leader = losses.argmin()
        temperature = (2.0 * deviations[leader] or 1.0) / max(self.members.totals.mass, 1.0)
        weights: Floats = np.exp(
            np.maximum(losses[leader] - losses, -700 * temperature) / temperature
        )
        weights[1] *= _INTERCEPT_MASS
        return weights / float(weights.sum())

    def _bind(self, design: Dense | Sparse, targets: Floats, order: Ints) -> Callable[[], None]:
        step = bind(_learn_rows, self.members, design, targets, order)
        return rolling_back(step, self.members) if calls_python(self.members.likelihood) else step

    @cached_property
    def _stream(self) -> tuple[Floats, Floats, Callable[[], None]]:
        row, target = np.zeros((1, self.members.beliefs.shape[1] - 1)), np.zeros(1)
        return row, target, self._bind(Dense(row), target, np.zeros(1, np.int64))

    def __getstate__(self) -> dict[str, Any]:
        return {"members": self.members}  # A bound call holds addresses, so a copy makes its own.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state, state["members"]))


def _is_least_at(loss: MarginLoss, targets: Floats) -> bool:
    """Tell whether predictions are in the targets' units, unlike a log-rate or a logit."""
    step = 1e-3 * (np.abs(targets).max() or 1.0)
    try:
        with np.errstate(all="ignore"):
            low, at, high = (loss.table(targets + shift, targets) for shift in (-step, 0.0, step))
    except (ArithmeticError, ValueError):
        return False
    return bool((at <= np.minimum(low, high)).all())
