"""SCRiBLe: follow the leader under a self-concordant barrier, and probe its Dikin ellipsoid."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_count
from ..core.domains import Ball, Box, Polytope, Simplex
from ..core.errors import InputError
from ..core.jit import bind
from ..core.kernels import Scalars
from ..core.posteriors import Discrete
from ..core.vectors import add_multiple, assign, dot
from ..core.weights.linear import LinearUpdate
from ..core.weights.rates import Rate, Schedule
from .action_sets import MOST_POLYTOPE_DIMENSIONS, PolytopeSet, as_body
from .barriers import BallBarrier, Barrier, CubeBarrier, LogBarrier, Probe
from .base import BanditLearner, LossRange
from .draws import Random, Seed
from .tuning import Balanced, Size, given_schedule, planned_rounds


class Side(Scalars):
    sign: float = 1.0


class ScribleStrategy(NamedTuple):
    """The lazy linear update on estimated losses, with the barrier as the conjugate F*."""

    linear: LinearUpdate
    barrier: Barrier
    size: Size
    schedule: Schedule
    random: Random
    probe: Probe
    side: Side

    def act(self, point: Floats) -> int:
        self.barrier.locate(self.linear.natural, self.random.below(point.size), self.probe)
        self.side.sign = self.random.sign()
        assign(point, self.probe.centre)
        add_multiple(point, self.side.sign, self.probe.step)
        return -1

    def learn(self, point: Floats, loss: float, estimate: Floats) -> float:
        assign(estimate, self.probe.dual, point.size * loss * self.side.sign)
        next_rate = self.schedule.at(self.linear.totals.rounds + 1.0)
        # The estimate's local norm is at most d, so self-concordance limits the gap while ηd ≤ ½.
        gap = 2.0 * self.linear.gap_rate(next_rate) * point.size**2
        self.linear.step(estimate, 1.0, next_rate, gap, 0.0)
        return loss - dot(estimate, self.probe.centre)

    def bound(self) -> float:
        totals = self.linear.totals
        return self.size.divergence_term(totals.rate, int(totals.rounds)) + totals.gaps


class Scrible(BanditLearner):
    """The baseline linear bandit, on a `Ball`, `Box`, `Simplex` or bounded `Polytope`.

    It keeps the point that minimises a barrier plus the estimated losses so far, and plays the end
    of a random axis of the barrier's ellipsoid there. `horizon`, `seed`, `rate`, `loss_range` and
    `intercept` are as for `LinearBandit`. For losses in [-1, 1] the rate is at most 1/(2d).

    With those losses and a horizon T, *expected* regret is at most d√(8ν·T·ln T) + 2, where ν is 1
    on a ball, d on a box and the number of inequalities on a polytope (Abernethy, Hazan and Rakhlin,
    "Competing in the dark: an efficient algorithm for bandit linear optimization").

    >>> bandit = Scrible(Ball(2), horizon=10_000, seed=0)
    >>> for _ in range(10_000):
    ...     bandit.update(bandit.predict() @ [0.6, -0.8])
    >>> bandit.predict().round(1), round(bandit.bound([-0.6, 0.8]))
    (array([-0.4,  0.9]), 1452)
    """

    def __init__(
        self,
        domain: Ball | Box | Simplex | Polytope,
        horizon: int | None = None,
        seed: Seed = None,
        *,
        rate: Rate | None = None,
        loss_range: ArrayLike = (-1.0, 1.0),
        intercept: bool = False,
    ) -> None:
        rounds, random = planned_rounds(horizon, rate), Random.seeded(seed)
        losses = LossRange.of(loss_range, shifts=True)
        if not isinstance(domain, Ball | Box | Simplex | Polytope):
            raise InputError(
                "Scrible takes a bounded ew.Ball, ew.Box, ew.Simplex or ew.Polytope, not "
                f"{type(domain).__name__}. ew.LinearBandit also takes arrays and ew.L1Ball."
            )
        actions = as_body(_as_polytope(domain) if isinstance(domain, Simplex) else domain)
        d = actions.rank
        barrier: Barrier
        if isinstance(actions, PolytopeSet):
            barrier, nu = LogBarrier.of(actions.normals), len(actions.normals)
        else:
            barrier, nu = (BallBarrier(), 1) if isinstance(domain, Ball) else (CubeBarrier(), d)
        size = Size(volume=float(nu))
        schedule: Schedule = Balanced(size, 2.0 * d * d, rounds, 0.25 / d)
        if rate is not None:
            schedule = given_schedule(rate, losses.unit, limit=0.5 / d)
        linear, probe = LinearUpdate.at(np.zeros(d), lazy=True), Probe(*np.zeros((3, d)))
        strategy = ScribleStrategy(linear, barrier, size, schedule, random, probe, Side())
        super().__init__(strategy, actions, losses, intercept)

    @property
    def posterior(self) -> Discrete:
        """The law of this round's action: equal masses on the ends of the ellipsoid's axes.

        Its `mean` is the point that minimises the barrier plus the estimated losses.
        """
        with self.lock:
            _ = self._action
            strategy = deepcopy(self._player.strategy)
        assert isinstance(strategy, ScribleStrategy)
        probe, ends = strategy.probe, []
        for axis in range(self._actions.rank):
            bind(_locate, strategy, axis)()
            ends += [self._actions.action_at(probe.centre + side * probe.step) for side in (1, -1)]
        return Discrete(np.full(len(ends), 1 / len(ends)), np.array(ends))


def _locate(strategy: ScribleStrategy, axis: int) -> None:
    strategy.barrier.locate(strategy.linear.natural, axis, strategy.probe)


def _as_polytope(simplex: Simplex) -> Polytope:
    as_count(simplex.dimension, "The simplex's dimension", most=MOST_POLYTOPE_DIMENSIONS)
    return Polytope(*simplex.inequalities())
