"""The distribution of errors in units of their scale: a histogram under a Dirichlet prior.

The prior is the logistic law whose mean size is 1. Bins are even in asinh, so they are fine near 0
and reach far out.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats
from ...core.jit import outline
from ..rules.evidence import Evidence, fade, start_fit

BINS, REACH = 128, 4.0
PRIOR_ROWS, RETENTION = 300.0, 0.999
LOGISTIC_SCALE = 1.0 / math.log(4.0)

_EDGES = np.sinh(np.linspace(-REACH, REACH, BINS + 1))
_PRIOR = PRIOR_ROWS * np.diff(1.0 / (1.0 + np.exp(-_EDGES / LOGISTIC_SCALE)))


class Shape(NamedTuple):
    counts: Floats
    quantiles: Floats  # At each level.
    totals: Evidence

    @classmethod
    def of(cls, levels: Floats) -> Self:
        quantiles = LOGISTIC_SCALE * np.log(levels / (1.0 - levels))
        return cls(np.zeros(BINS), quantiles, Evidence())

    def observe(self, error: float, weight: float) -> None:
        place = (math.asinh(error) + REACH) * (BINS / (2.0 * REACH))
        self.counts[int(min(place, BINS - 1.0)) if place > 0.0 else 0] += weight
        self.totals.new += weight

    def commit(self, levels: Floats) -> None:
        if fade(self.totals, RETENTION):
            self.read_quantiles(levels)

    @outline
    def read_quantiles(self, levels: Floats) -> None:
        retention, below, output = start_fit(self.totals), 0.0, 0
        whole = self.totals.used + PRIOR_ROWS
        for at in range(BINS):
            self.counts[at] *= retention
            mass = self.counts[at] + _PRIOR[at]
            while output < levels.size and levels[output] * whole < below + mass:
                share = (levels[output] * whole - below) / mass
                self.quantiles[output] = _EDGES[at] + share * (_EDGES[at + 1] - _EDGES[at])
                output += 1
            below += mass
