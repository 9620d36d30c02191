"""The learners that `auto` keeps for each series, and once more for a pool of series."""

from typing import NamedTuple, Self

import numpy as np

from ...core.kernels import Stack
from ...core.priors.gaussian import Gaussian
from ...experts.mlpol import PolyWeigher
from ...experts.scaling import UnitFree
from ..blend import Blend
from ..rule import Setting
from .nimble import Nimble, forget

STEADY, NIMBLE, SHALLOW, DEEP, TEAM_SIZE = range(5)
"""A team's members: two blends of the forecasts, and two corrections of their average."""

LAST_ERROR, RECENT_ERROR, OFFSET, LAST_OUTCOME, CONSTANT, WIDTH, TO_MEDIAN, TO_MEAN, SUMMARIES = (
    range(9)
)
"""The shallow correction's features. All are in the outcome's units."""

FIRST_DEVIATION = TO_MEDIAN
"""From here on, the deep correction has each forecaster's distance from the centre instead."""

MOST_DEVIATIONS = 26
"""With more forecasters than this it does without them: they would cost too much to learn."""

SHALLOW_VARIANCE, DEEP_VARIANCE = 0.02, 0.2
SHALLOW_RETENTION, DEEP_RETENTION = 0.99, 0.999


class Team(NamedTuple):
    steady: Stack[Blend]  # One for each quantile level, since few are good at all of them.
    nimble: Nimble
    corrections: tuple[Gaussian, Gaussian]

    @classmethod
    def of(cls, setting: Setting) -> Self:
        prior, task = setting.prior, setting.task
        steady = Blend.of(UnitFree.of(PolyWeigher.of(prior)), prior)
        deep = FIRST_DEVIATION + min(len(prior), MOST_DEVIATIONS)
        return cls(
            Stack.of(steady, task.outputs if task.quantiles else 1),
            Nimble.of(prior),
            (_centred(SUMMARIES, SHALLOW_VARIANCE), _centred(deep, DEEP_VARIANCE)),
        )

    def level(self, output: int) -> int:
        return min(output, len(self.steady) - 1)

    def forget_regrets(self, retention: float) -> None:
        self.nimble.forget(retention)
        for level in range(len(self.steady)):
            forget(self.steady[level], retention)

    def commit(self, has_learned: bool) -> None:
        self.nimble.commit()
        for level in range(len(self.steady)):
            self.steady[level].commit()
        for depth in range(2 if has_learned else 0):
            self.corrections[depth].forget(DEEP_RETENTION if depth else SHALLOW_RETENTION, 0.5)


def _centred(size: int, variance: float) -> Gaussian:
    return Gaussian.of(np.zeros(size), np.full(size, 1.0 / variance))
