"""Exponential Weights with John's exploration."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_count, as_finite, as_positive
from ..core.domains import Ball, Box, Domain, Simplex
from ..core.errors import InputError
from ..core.kernels import Scalars
from ..core.posteriors import Discrete
from ..core.vectors import scale
from ..core.weights.linear import LinearUpdate
from ..core.weights.rates import Rate, Schedule
from .action_sets import FiniteSet, PolytopeSet, StretchedSet, as_body
from .base import BanditLearner, LossRange
from .draws import Random, Seed
from .moments import Spiked
from .posteriors import AxisPosterior, Cube, Listed, Posterior, Sampled, UnitBall
from .tilted import TiltedUniform
from .tuning import Balanced, Size, given_schedule, planned_rounds
from .vertices import exploring_vertices

_EXP_REMAINDER = math.e - 2.0  # exp(-x) ≤ 1 - x + (e - 2)·x² for x ≥ -1
_LEAST_EXPLORATION = 1e-9  # Any less, and S could not be inverted.
_MOST_EXPLORATION = 0.5  # Any more, and the bound would be trivial.


class Geometry(NamedTuple):
    """All that the tuning and the bound need to know of an action set."""

    dimension: float  # d, counting an intercept.
    leverage: float  # κ
    size: Size
    shifts: bool  # A constant loss is among those that can be estimated.


class JohnTotals(Scalars):
    next_rate: float = 0.0
    exploration: float = 0.0  # γ in this round.
    explored: float = 0.0  # Σ γ_t


class JohnStrategy(NamedTuple):
    """The lazy linear update on estimated losses. Its gaps are their bounds in expectation."""

    linear: LinearUpdate
    posterior: Posterior
    geometry: Geometry
    schedule: Schedule
    fixed_exploration: float  # 0 to follow the rate.
    random: Random
    totals: JohnTotals

    def act(self, point: Floats) -> int:
        totals = self.totals
        totals.next_rate = self.schedule.at(self.linear.totals.rounds + 1.0)
        needed = self.linear.gap_rate(totals.next_rate) * self.geometry.leverage
        following = min(max(needed, _LEAST_EXPLORATION), _MOST_EXPLORATION)
        totals.exploration = self.fixed_exploration if self.fixed_exploration > 0.0 else following
        return self.posterior.draw(self.linear.natural, totals.exploration, self.random, point)

    def learn(self, point: Floats, loss: float, estimate: Floats) -> float:
        totals, geometry = self.totals, self.geometry
        intercept = self.posterior.moments.solve(point, estimate)
        scale(estimate, loss)
        rate, gap = self.linear.gap_rate(totals.next_rate), math.inf
        if rate * geometry.leverage <= totals.exploration * (1.0 + 1e-12):  # So η·|⟨w, ĝ⟩| ≤ 1.
            gap = _EXP_REMAINDER * rate * geometry.dimension / (1.0 - totals.exploration)
        self.linear.step(estimate, 1.0, totals.next_rate, gap, 0.0)
        totals.explored += totals.exploration
        return loss * intercept

    def bound(self) -> float:
        # γ never rises, so Q_t = (1 - γ)·P_t + γ·μ + (γ_t - γ)·(μ - P_t) for the present γ.
        # The last two terms add at most 2γ_t to a round's regret.
        linear = self.linear.totals
        learning = self.geometry.size.divergence_term(linear.rate, int(linear.rounds)) + linear.gaps
        return (1.0 - self.totals.exploration) * learning + 2.0 * self.totals.explored


class LinearBandit(BanditLearner):
    """Choose actions w to keep the loss ⟨w, g⟩ low, observing only that number and never g.

    `actions` is an N x d array, or a `Ball`, `Box`, `Simplex`, `L1Ball` or bounded `Polytope`. Each
    action is drawn from Exponential Weights or, with probability γ, from John's exploration. With S
    the second moment of that mixture, the weights learn from the unbiased estimate loss·S⁻¹w.

    - `horizon`: the number of rounds to tune for. Without it, or past it, the rate falls with time.
    - `seed`: makes the run repeatable.
    - `rate`, `exploration`: η and γ by hand. The bound needs γ ≥ η·`leverage` for losses in [-1, 1],
      and either one alone is given a partner that suits it. Otherwise the bound is trivial.
    - `loss_range`: the least and the greatest loss that any action can have.
    - `intercept`: losses are ⟨w, g⟩ + c. A row of `play` is then g followed by c. On a ball or a
      box, a `loss_range` of one sign implies an intercept.
    - `samples`: on a polytope, the number of random walkers that stand in for the weights.

    For losses in [-1, 1] and a horizon T, *expected* regret is at most about 2√(e·d·T·ln N) on N
    actions and 2d√(e·T·ln T) on a body (Bubeck, Cesa-Bianchi and Kakade, "Towards minimax policies
    for online linear optimization with bandit feedback"; van der Hoeven, van Erven and Kotłowski,
    "The many faces of Exponential Weights in Online Learning").

    >>> bandit = LinearBandit([[1, 0], [0, 1], [0.6, 0.6]], horizon=1000, seed=0)
    >>> for _ in range(1000):
    ...     bandit.update(bandit.predict() @ [0.5, -0.5])
    >>> bandit.probabilities.round(1), round(bandit.bound([0, 1]))
    (array([0., 1., 0.]), 153)
    """

    def __init__(
        self,
        actions: ArrayLike | Domain,
        horizon: int | None = None,
        seed: Seed = None,
        *,
        rate: Rate | None = None,
        exploration: float | None = None,
        loss_range: ArrayLike = (-1.0, 1.0),
        intercept: bool = False,
        samples: int | None = None,
    ) -> None:
        rounds, random = planned_rounds(horizon, rate), Random.seeded(seed)
        fixed = 0.0 if exploration is None else as_positive(exploration, "exploration")
        if exploration is not None and not _LEAST_EXPLORATION <= fixed < 1.0:
            raise InputError(f"exploration must be at least 1e-9 and below 1, not {exploration}.")
        action_set = _as_action_set(actions, bool(intercept))
        if isinstance(action_set, PolytopeSet):
            posterior, geometry = _on_polytope(action_set, samples)
        elif samples is not None:
            raise InputError("samples is for an ew.Polytope; these actions are drawn exactly.")
        elif isinstance(action_set, FiniteSet):
            posterior, geometry = _on_finite_set(action_set)
        else:
            posterior, geometry = _on_stretched_set(action_set, bool(intercept), loss_range)
        losses = LossRange.of(loss_range, geometry.shifts)
        cost = _EXP_REMAINDER * geometry.dimension + 2.0 * geometry.leverage
        largest = (fixed or _MOST_EXPLORATION) / geometry.leverage
        schedule: Schedule = Balanced(geometry.size, cost, rounds, largest)
        if rate is not None:
            schedule = given_schedule(rate, losses.unit, limit=1e12)
        linear = LinearUpdate.at(np.zeros(action_set.rank), lazy=True)
        self._strategy = JohnStrategy(
            linear, posterior, geometry, schedule, fixed, random, JohnTotals()
        )
        super().__init__(self._strategy, action_set, losses, intercept)

    @property
    def probabilities(self) -> Floats:
        """The chance that each of finitely many actions had of being this round's.

        A simplex has the unit vectors as its actions, and an L1 ball those and then their negatives.
        """
        posterior = self._drawn().posterior
        if not isinstance(posterior, Listed | AxisPosterior):
            raise InputError(
                "Only finitely many actions have probabilities; list them in an array."
            )
        return posterior.probabilities().copy()

    @property
    def choice(self) -> int:
        """The position of this round's action among finitely many."""
        if not isinstance(self._drawn().posterior, Listed | AxisPosterior):
            raise InputError("Only finitely many actions have positions; list them in an array.")
        return int(self._player.totals.index)

    @property
    def posterior(self) -> Discrete | TiltedUniform:
        """Exponential Weights without the exploration. It has `mean`, `sample` and `kl`.

        On finitely many actions it has `masses`, in the order of `probabilities`. On a polytope it is
        the walkers that stand in for the weights.
        """
        with self.lock:
            strategy = self._drawn()
            if not isinstance(strategy.posterior, Sampled):
                return self._weights_at(strategy.linear.natural)
            sampled = strategy.posterior
            walkers = sampled.moments.points[: sampled.walkers, : self._actions.rank]
            actions = np.array([self._actions.action_at(point) for point in walkers])
            return Discrete(np.full(len(actions), 1 / len(actions)), actions)

    @property
    def prior(self) -> Discrete | TiltedUniform:
        """The posterior before any round: uniform on the actions."""
        return self._weights_at(np.zeros(self._actions.rank))

    def _weights_at(self, natural: Floats) -> Discrete | TiltedUniform:
        kernel, actions = self._strategy.posterior, self._actions
        if isinstance(kernel, Cube | UnitBall):
            return TiltedUniform(kernel, natural, actions)
        points: Floats | None = None
        if isinstance(actions, FiniteSet):
            logs, points = actions.points @ natural, actions.actions.copy()
        elif not isinstance(kernel, AxisPosterior):
            raise AttributeError("On a polytope the weights are sampled, so no prior is kept.")
        elif kernel.masses.size == natural.size:
            logs = natural
        else:
            axes = np.diag(actions.action_at(np.ones(natural.size)))
            logs, points = np.append(natural, -natural), np.vstack([axes, -axes])
        masses = np.exp(logs - logs.max())
        return Discrete(masses / masses.sum(), points)

    @property
    def posterior_mean(self) -> Floats:
        """The mean action under the weights alone, without exploration: the best guess so far."""
        strategy = self._drawn()
        return self._actions.action_at(strategy.posterior.mean(strategy.totals.exploration))

    @property
    def exploration(self) -> float:
        """γ, the chance that this round's action explores."""
        return float(self._drawn().totals.exploration)

    @property
    def leverage(self) -> float:
        """κ, the largest wᵀ(E wwᵀ)⁻¹w of any action w under the exploration."""
        return self._strategy.geometry.leverage

    @property
    def design_efficiency(self) -> float:
        """The leverage of John's exploration over this one's: 1 at best."""
        return self._strategy.geometry.dimension / self.leverage

    @property
    def bound_is_approximate(self) -> bool:
        """True on a polytope, where the weights are sampled and κ comes from a local search."""
        return isinstance(self._strategy.posterior, Sampled)

    def _drawn(self) -> JohnStrategy:
        """Return the strategy once it has drawn this round's action."""
        _ = self._action
        return self._strategy

    def __repr__(self) -> str:
        label = f"; approximate bound, design efficiency {self.design_efficiency:.2f}>"
        return super().__repr__()[:-1] + (label if self.bound_is_approximate else ">")


def _as_action_set(
    actions: ArrayLike | Domain, intercept: bool
) -> FiniteSet | StretchedSet | PolytopeSet:
    if isinstance(actions, Domain):
        return as_body(actions)
    table = as_finite(actions, "actions", (None, None))
    count = as_count(len(table), "The number of actions")
    if table.shape[1] == count == np.count_nonzero(table) and (table.diagonal() == 1.0).all():
        return as_body(Simplex(count))
    return FiniteSet(table.copy(), intercept)


def _size_of(count: int) -> Size:
    return Size(choices=math.log(max(count, 2)))


def _on_finite_set(actions: FiniteSet) -> tuple[Posterior, Geometry]:
    design, size = actions.design, _size_of(len(actions.points))
    geometry = Geometry(float(actions.rank), design.leverage, size, actions.spans_constants)
    return Listed.of(actions.points, design.masses), geometry


def _on_stretched_set(
    actions: StretchedSet, intercept: bool, loss_range: ArrayLike
) -> tuple[Posterior, Geometry]:
    d, domain = actions.rank, actions.domain
    if isinstance(domain, Simplex):
        return AxisPosterior.of(d, d, False), Geometry(float(d), float(d), _size_of(d), shifts=True)
    # Seen from the centre of a box that is off the origin, even a linear loss has an intercept.
    # So has a loss of one sign, since without an intercept opposite actions have opposite losses.
    low, high = LossRange.of(loss_range, shifts=False)[:2]
    intercept = intercept or bool(actions.origin.any()) or not low < 0.0 < high
    geometry = Geometry(
        float(d + intercept), float(d + intercept), Size(volume=float(d)), intercept
    )
    if isinstance(domain, Box):
        return Cube(Spiked.of_order(d, intercept)), geometry
    if isinstance(domain, Ball):
        return UnitBall(Spiked.of_order(d, intercept), np.zeros(d + 2)), geometry
    return AxisPosterior.of(d, 2 * d, intercept), geometry._replace(size=_size_of(2 * d))


def _on_polytope(actions: PolytopeSet, samples: int | None) -> tuple[Posterior, Geometry]:
    d = actions.rank
    walkers = 16 * (d + 1) if samples is None else as_count(samples, "samples", d + 1, 1_000_000)
    actions.vertices, design = exploring_vertices(actions.normals, actions.vertices)
    geometry = Geometry(d + 1.0, design.leverage, Size(volume=float(d)), shifts=True)
    return Sampled.of(actions.normals, actions.vertices, design.masses, walkers), geometry
