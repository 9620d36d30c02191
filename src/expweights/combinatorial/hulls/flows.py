"""Projection onto the flows that meet a supply at every node: routes, and assignments too.

The projection takes from each edge's logit the drop in a potential across it. Newton's method finds
the potentials; its Hessian is the graph's Laplacian, weighted by the slopes of the usages.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.errors import ConvergenceError
from ...core.jit import outline
from ...core.jit.lanes import lanes, maximum
from ...core.vectors import add_multiple, assign, dot, fill, magnitude, scale
from .entropy import usage_and_slope
from .laplacian import Indices, Laplacian, elimination_order

TOLERANCE = 1e-11
"""How far a node may stay out of balance."""

_LONGEST_STEP = 8.0
_STALE = 0.05
"""Factors serve until some logit has moved this far."""


class _Work(NamedTuple):
    potentials: Floats
    imbalances: Floats
    direction: Floats
    drops: Floats  # Of the direction, across each edge.
    slopes: Floats


class FlowHull(NamedTuple):
    """Flows along the edges whose outflow less inflow at each node is its supply."""

    tails: Indices
    heads: Indices
    supplies: Floats
    laplacian: Laplacian
    binary: bool
    scratch: _Work

    @classmethod
    def of(cls, tails: Ints, heads: Ints, supplies: Floats) -> Self:
        nodes = len(supplies)
        turns = elimination_order(tails, heads, nodes)
        tails, heads, supplies = turns[tails], turns[heads], supplies[np.argsort(turns)]
        work = _Work(*np.zeros((3, nodes)), *np.zeros((2, len(tails))))
        laplacian = Laplacian.of(tails, heads, nodes)
        return cls(
            tails.astype(np.uint32), heads.astype(np.uint32), supplies, laplacian, True, work
        )

    @outline
    def project(self, logits: Floats, usage: Floats) -> float:
        potentials = self.scratch.potentials
        fill(potentials, 0.0)
        if not self._balance(logits, usage, 25):
            # From afar, Newton's method is slow. Shrink the problem until it is easy, then double
            # it back: each solution starts the next, and scaling by 2 is exact.
            doublings = max(int(math.log2(1.0 + magnitude(logits))), 1)
            factor = 0.5**doublings
            for _ in range(doublings + 1):
                scale(logits, factor)
                scale(potentials, factor)
                if not self._balance(logits, usage, 500 + 2 * potentials.size):
                    raise ConvergenceError("The projection onto flows did not converge.")
                factor = 2.0
        return abs(dot(potentials, self.scratch.imbalances))

    @outline
    def _balance(self, logits: Floats, usage: Floats, steps: int) -> bool:
        """Take up to so many damped Newton steps, and tell whether they were enough."""
        work = self.scratch
        error, drift = self._measure(logits, usage), math.inf
        for _ in range(steps):
            if error <= TOLERANCE:
                return True
            if drift > _STALE:
                self.laplacian.factor(work.slopes)
                drift = 0.0
            assign(work.direction, work.imbalances)
            self.laplacian.solve(work.direction)
            error, moved = self._descend(logits, usage, error)
            drift += moved
        return error <= TOLERANCE

    def _descend(self, logits: Floats, usage: Floats, error: float) -> tuple[float, float]:
        """Move along the direction. Return the new error, and how far any logit moved."""
        potentials, imbalances, direction, drops, _ = self.scratch
        for edge in range(logits.size):
            drops[edge] = direction[self.tails[edge]] - direction[self.heads[edge]]
        reach, first_fall, before = magnitude(drops), dot(direction, imbalances), error
        length, move, may_extend = 0.0, min(1.0, _LONGEST_STEP / reach), True
        while True:
            add_multiple(logits, -move, drops)
            add_multiple(potentials, move, direction)
            length, error = length + move, self._measure(logits, usage)
            fall = dot(direction, imbalances)
            if not length * reach > 0.5:  # A short step is always safe.
                break
            if fall < 0.0 and error > 0.5 * before:
                move, may_extend = -0.5 * length, False
            elif may_extend and fall > 0.05 * first_fall and length * reach < _LONGEST_STEP:
                move = 0.4 * length  # On the tail of an exponential, Newton's steps fall short.
            else:
                break
        return error, length * reach

    @outline
    def _measure(self, logits: Floats, usage: Floats) -> float:
        """Write the usages, their slopes and the nodes' imbalances. Return the worst of those."""
        imbalances = self.scratch.imbalances
        for k in lanes(logits.size):
            usage[k], slope = usage_and_slope(logits[k], self.binary)
            self.scratch.slopes[k] = maximum(slope, 1e-20)  # Products of less would underflow.
        assign(imbalances, self.supplies, -1.0)
        for edge in range(logits.size):
            imbalances[self.tails[edge]] += usage[edge]
            imbalances[self.heads[edge]] -= usage[edge]
        return magnitude(imbalances)
