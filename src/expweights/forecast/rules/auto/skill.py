"""Who has been better of late, how far from the centre each forecaster counts, and their blends."""

import math
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats
from ....core.jit.lanes import Lanes, lanes, largest, maximum, minimum, muladd, total, where
from ....core.numerics import exp
from ...losses import PERCENTAGE, PINBALL, Loss, Standard
from ..protocol import Row, RuleConfig
from .centre import clipped
from .constants import Constants
from .features import MEAN, OWN_BLEND, POOL_BLEND

HEAD_START = 4.0
"""Both losses start from so many typical ones, so that a newcomer is level with the centre."""


class _EagerFading(NamedTuple):
    """Every forecaster's losses fade at the end of each batch."""

    def commit(self, skill: "Skill", retention: float) -> None:
        for k in lanes(skill.ratios.size):
            skill.ratios[k] = skill.fade(k, retention)

    def catch_up(self, skill: "Skill", row: Row) -> None:
        pass


class _LazyFading(NamedTuple):
    """A forecaster's losses fade only once they are needed, so that sleepers cost nothing."""

    applied: Floats  # The log retention that each forecaster's losses have had.
    due: Floats  # Its one entry is the sum over all batches.

    def commit(self, skill: "Skill", retention: float) -> None:
        self.due[0] += math.log(retention)

    def catch_up(self, skill: "Skill", row: Row) -> None:
        for k in lanes(row.width(self.applied)):
            at = row.at(k)
            behind = self.due[0] - self.applied[at]
            ratios = skill.fade(at, exp(behind))
            # The losses of an open batch may not count yet.
            skill.ratios[at] = where(behind < 0.0, ratios, skill.ratios[at])
            self.applied[at] = self.due[0]


class Skill(NamedTuple):
    """The centre's recent loss over each forecaster's, on the rows that the forecaster answered."""

    ratios: Floats  # On the scale of squared errors.
    losses: Floats
    centre_losses: Floats
    is_linear: bool  # The loss grows as the error does, not as its square.
    fading: _EagerFading | _LazyFading

    @classmethod
    def of(cls, config: RuleConfig, count: int) -> Self:
        loss = config.task.loss
        is_linear = isinstance(loss, Standard) and loss.kind in (PINBALL, PERCENTAGE)
        fading = _LazyFading(np.zeros(count), np.zeros(1)) if config.sparse else _EagerFading()
        return cls(np.ones(count), np.zeros(count), np.zeros(count), is_linear, fading)

    def weight(self, at: slice) -> Lanes:
        """Return ratio⁴: the posterior after eight normal errors of unknown variance."""
        squared = self.ratios[at] * self.ratios[at]
        return squared * squared

    def observe(self, at: slice, weight: Lanes, losses: Lanes, centre_loss: float) -> None:
        self.losses[at] = muladd(weight, losses, self.losses[at])
        self.centre_losses[at] = muladd(weight, centre_loss, self.centre_losses[at])

    def fade(self, at: slice, retention: Lanes) -> Lanes:
        """Let some forecasters' losses fade, and return their new ratios."""
        own, centre = retention * self.losses[at], retention * self.centre_losses[at]
        self.losses[at], self.centre_losses[at] = own, centre
        ratio = (centre + HEAD_START) / (own + HEAD_START)
        return ratio * ratio if self.is_linear else ratio

    def commit(self, retention: float) -> None:
        self.fading.commit(self, retention)

    def catch_up(self, row: Row) -> None:
        self.fading.catch_up(self, row)


class Trimmed(NamedTuple):
    """One output of a row, with each forecast held to within a standard error of the centre.

    A skilled forecaster may stray further, by its ratio, and all may by the factor `least`, but at
    most `clip` times as far. A forecast that is `surprise` times as far is likely an accident, and
    counts as the centre.
    """

    row: Row
    output: int
    centre: float
    error: float
    least: float
    constants: Constants
    prior: Floats
    pool: Skill
    own: Skill

    def skills(self, k: slice) -> tuple[Lanes, Lanes]:
        """Return some entries' weights by skill: in the pool, and in the series."""
        return self.pool.weight(self.row.at(k)), self.own.weight(self.row.of_series().at(k))

    def reach(self, k: slice, distances: Lanes) -> Lanes:
        row = self.row
        skill = maximum(self.pool.ratios[row.at(k)], self.own.ratios[row.of_series().at(k)])
        reach = self.error * minimum(maximum(skill, self.least), self.constants.clip)
        return where(distances > self.constants.surprise * self.error, 0.0, reach)

    def blend(self, deviations: Floats, features: Floats) -> float:
        """Write the trimmed deviations and their three means. Return the largest untrimmed one."""
        farthest: Lanes = 0.0
        mass, pool_mass, own_mass, mean, pool_mean, own_mean = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for k in lanes(self.row.width(self.prior)):
            values, presence = self.row.read(self.output, k)
            farthest = maximum(where(presence > 0.0, abs(values - self.centre), 0.0), farthest)
            trimmed = clipped(values - self.centre, self.reach(k, abs(values - self.centre)))
            deviations[self.row.at(k)] = presence * trimmed
            plain, (pool, own) = self.prior[self.row.at(k)] * presence, self.skills(k)
            pool, own = plain * pool, plain * own
            mass, mean = mass + plain, muladd(plain, trimmed, mean)
            pool_mass, pool_mean = pool_mass + pool, muladd(pool, trimmed, pool_mean)
            own_mass, own_mean = own_mass + own, muladd(own, trimmed, own_mean)
        features[MEAN] = total(mean) / total(mass)
        features[POOL_BLEND] = total(pool_mean) / total(pool_mass)
        features[OWN_BLEND] = total(own_mean) / total(own_mass)
        return largest(farthest)

    def score(
        self,
        loss: Loss,
        outcome: float,
        unit: float,
        weights: tuple[float, float],
        deviations: Floats,
    ) -> None:
        """Add the trimmed forecasts' losses, times `unit`, to both skills. Write their deviations."""
        centre_loss = unit * max(loss.value(self.centre, outcome, self.output), 0.0)
        for k in lanes(self.row.width(self.prior)):
            values, presence = self.row.read(self.output, k)
            trimmed = clipped(values - self.centre, self.reach(k, abs(values - self.centre)))
            deviations[self.row.at(k)] = presence * trimmed
            forecasts = where(presence > 0.0, self.centre + trimmed, math.nan)
            losses = where(presence > 0.0, unit * loss.value(forecasts, outcome, self.output), 0.0)
            losses = minimum(maximum(losses, 0.0), 1e6)  # So that no weight underflows.
            self.pool.observe(self.row.at(k), weights[0] * presence, losses, centre_loss)
            self.own.observe(self.row.of_series().at(k), weights[1] * presence, losses, centre_loss)

    def explain(self, of_pool: float, of_own: float, weights: Floats) -> None:
        """Turn the deviations' coefficients into weights that sum to 1, given those of the blends."""
        moved: Lanes = 0.0
        mass, pool_mass, own_mass = 0.0, 0.0, 0.0
        for k in lanes(weights.size):
            presence, (pool, own) = self.row.read(self.output, k)[1], self.skills(k)
            plain, weights[k] = self.prior[self.row.at(k)] * presence, presence * weights[k]
            mass, moved = mass + plain, moved + weights[k]
            pool_mass, own_mass = muladd(plain, pool, pool_mass), muladd(plain, own, own_mass)
        per_mass = (1.0 - of_pool - of_own - total(moved)) / total(mass)
        per_pool, per_own = of_pool / total(pool_mass), of_own / total(own_mass)

        # A trimmed forecaster's weight is cut in proportion, and the rest goes to everyone.
        lost, kept_mass = 0.0, 0.0
        for k in lanes(weights.size):
            (plain, kept), (pool, own) = self._masses(k), self.skills(k)
            share = per_mass + per_pool * pool + per_own * own
            learned = muladd(plain, share, weights[k])
            weights[k], lost = kept * learned, muladd(1.0 - kept, learned, lost)
            kept_mass = muladd(kept, plain, kept_mass)
        per_mass = total(lost) / max(total(kept_mass), 1e-300)
        for k in lanes(weights.size):
            plain, kept = self._masses(k)
            weights[k] = muladd(per_mass, kept * plain, weights[k])

    def _masses(self, k: slice) -> tuple[Lanes, Lanes]:
        """Return the prior of those awake, and the share of each one's deviation that counts."""
        values, presence = self.row.read(self.output, k)
        distance = abs(values - self.centre)
        reach = self.reach(k, distance)
        return self.prior[self.row.at(k)] * presence, where(distance > reach, reach / distance, 1.0)
