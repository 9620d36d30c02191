"""A primal-dual interior-point method for the weights of a blend, on many problems at once.

It follows Wright, "Primal-Dual Interior-Point Methods"; the pinball term is the Frisch-Newton method
of Portnoy and Koenker. The first axis of every array runs over problems. A `design` is problems x
forecasters x cells.
"""

from typing import Protocol

import numpy as np

from ...core.arrays import Floats
from ...core.errors import ConvergenceError

TOLERANCE = 1e-9
"""The duality gap at which to stop, as a fraction of the loss."""

MOST_STEPS = 300

Moves = list[tuple[Floats, Floats]]
"""Variables that must stay positive, each with its Newton step."""


class Term(Protocol):
    """A loss as a function of the weights, with any variables of its own."""

    pairs: int  # How many products of a variable and its dual make up the gap.

    def loss_and_gap(self, weights: Floats) -> tuple[Floats, Floats | float]: ...

    def quadratic(self, weights: Floats, barrier: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and Hessian in the weights, with its own variables eliminated."""

    def moves(self, step: Floats, barrier: Floats) -> Moves: ...


def blended(weights: Floats, design: Floats) -> Floats:
    return np.asarray((weights[:, None] @ design)[:, 0])


def _pulled_back(design: Floats, slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
    rooted = design * np.sqrt(curvatures)[:, None]
    return (design @ slopes[..., None])[..., 0], rooted @ rooted.mT


class Square:
    """The sum of the squared blended errors."""

    pairs = 0

    def __init__(self, errors: Floats) -> None:
        self.hessian = 2.0 * errors @ errors.mT

    def loss_and_gap(self, weights: Floats) -> tuple[Floats, float]:
        return 0.5 * np.vecdot(blended(weights, self.hessian), weights), 0.0

    def quadratic(self, weights: Floats, barrier: Floats) -> tuple[Floats, Floats]:
        return blended(weights, self.hessian), self.hessian.copy()

    def moves(self, step: Floats, barrier: Floats) -> Moves:
        return []


class Log:
    """Minus the summed logarithm of the blended chances. Each has a dual, which tends to 1/chance."""

    pairs = 0

    def __init__(self, chances: Floats, start: Floats) -> None:
        self.chances, self.blend = chances, blended(start, chances)
        self.duals = 1.0 / self.blend

    def loss_and_gap(self, weights: Floats) -> tuple[Floats, Floats]:
        mismatch = self.duals * self.blend
        return -np.log(self.blend).sum(axis=1), (mismatch - 1.0 - np.log(mismatch)).sum(axis=1)

    def quadratic(self, weights: Floats, barrier: Floats) -> tuple[Floats, Floats]:
        return _pulled_back(self.chances, -1.0 / self.blend, self.duals / self.blend)

    def moves(self, step: Floats, barrier: Floats) -> Moves:
        rise = blended(step, self.chances)
        return [(self.blend, rise), (self.duals, (1 - self.duals * rise) / self.blend - self.duals)]


class Pinball:
    """Each cell's target less the blend is `under - over`. Their duals, `a` and `b`, sum to 1."""

    def __init__(self, design: Floats, targets: Floats, levels: Floats, start: Floats) -> None:
        self.design, self.levels, self.pairs = design, levels, 2 * len(levels)
        short = targets - blended(start, design)
        margin = np.abs(short).mean(axis=1, keepdims=True) + 1e-30
        self.under, self.over = np.maximum(short, 0.0) + margin, np.maximum(-short, 0.0) + margin
        self.a, self.b = np.full_like(short, 0.5), np.full_like(short, 0.5)

    def loss_and_gap(self, weights: Floats) -> tuple[Floats, Floats]:
        loss = self.under @ self.levels + self.over @ (1.0 - self.levels)
        return loss, np.vecdot(self.under, self.a) + np.vecdot(self.over, self.b)

    def quadratic(self, weights: Floats, barrier: Floats) -> tuple[Floats, Floats]:
        self.curvatures = 1.0 / (self.under / self.a + self.over / self.b)
        self.pull = self.curvatures * (barrier / self.a - barrier / self.b - self.under + self.over)
        return _pulled_back(self.design, self.a - self.levels + self.pull, self.curvatures)

    def moves(self, step: Floats, barrier: Floats) -> Moves:
        rise = self.curvatures * blended(step, self.design) + self.pull
        return [
            (self.a, rise),
            (self.b, -rise),
            (self.under, (barrier - self.under * rise) / self.a - self.under),
            (self.over, (barrier + self.over * rise) / self.b - self.over),
        ]


def minimise(term: Term, start: Floats, on_simplex: bool) -> Floats:
    """Return the weights, problems x forecasters, that minimise a term whose data are near 1."""
    weights, count = start.copy(), start.shape[1]
    first_loss = np.abs(term.loss_and_gap(weights)[0]) + 1e-10
    duals = on_simplex * first_loss[:, None] / (count * weights if on_simplex else np.ones(count))
    pairs, diagonal = term.pairs + count * on_simplex, np.arange(count)
    length = np.full((len(weights), 1), 0.5)
    for _ in range(MOST_STEPS):
        loss, gap = term.loss_and_gap(weights)
        slack = np.vecdot(weights, duals)
        is_open = gap + slack > TOLERANCE * (np.abs(loss) + 1e-5 * first_loss)
        if not is_open.any():
            return weights / weights.sum(axis=1, keepdims=True) if on_simplex else weights
        # After a long step the iterate is near the central path, and may aim much lower.
        centring = np.clip((1.0 - length) ** 2, 0.03, 0.5)
        barrier = centring * (slack + (gap if term.pairs else 0.0))[:, None] / pairs
        gradient, hessian = term.quadratic(weights, barrier)
        if on_simplex:
            gradient = gradient - barrier / weights
            # A common part of the gradient moves nothing on the simplex, but would cost digits.
            gradient -= np.vecdot(gradient, weights)[:, None]
            hessian[:, diagonal, diagonal] += duals / weights
        step = _newton_step(gradient, hessian, on_simplex)
        moves = term.moves(step, barrier)
        limits = (
            [(weights, step), (duals, (barrier - duals * step) / weights - duals)]
            if on_simplex
            else []
        )
        fall = np.max([-(change / value).min(axis=1) for value, change in moves + limits], axis=0)
        length = (is_open / np.maximum(fall / 0.99, 1.0))[:, None]
        for value, change in moves + (limits or [(weights, step)]):
            value += length * change
    raise ConvergenceError(
        "The best blend in hindsight was not found: the table is ill-conditioned."
    )


def _newton_step(gradient: Floats, hessian: Floats, keeps_sum: bool) -> Floats:
    """Solve with a unit diagonal, nudged so that identical forecasters leave it regular."""
    sizes = np.diagonal(hessian, axis1=1, axis2=2)
    units = 1.0 / np.sqrt(np.where(sizes > 0.0, sizes, 1.0))[..., None]
    scaled = hessian * units * units.mT + 1e-14 * np.eye(gradient.shape[1])
    sides = np.stack([-gradient, np.ones_like(gradient)], axis=-1)
    free, level = np.moveaxis(units * np.linalg.solve(scaled, units * sides), -1, 0)
    if keeps_sum:
        free = free - level * (free.sum(axis=1) / level.sum(axis=1))[:, None]
    return np.asarray(free)
