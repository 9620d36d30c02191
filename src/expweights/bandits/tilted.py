"""A bandit's posterior on a body, as users see it."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats, as_count
from ..core.errors import InputError
from ..core.jit import bind
from .action_sets import ActionSet, Placement
from .draws import Random, Seed
from .posteriors import Cube, UnitBall, shrinkage


def _draw_actions(
    posterior: Cube | UnitBall,
    natural: Floats,
    random: Random,
    placement: Placement,
    point: Floats,
    actions: Floats,
) -> None:
    for n in range(len(actions)):
        posterior.draw(natural, 0.0, random, point)
        placement.place(point, -1, actions[n])


class TiltedUniform:
    """The density proportional to exp⟨natural, w⟩ on a box or a ball."""

    def __init__(self, kernel: Cube | UnitBall, tilt: Floats, actions: ActionSet) -> None:
        self._kernel, self._tilt, self._actions = deepcopy(kernel), tilt.copy(), actions
        self._placement: Any = actions.placement
        self.natural = actions.loss_vector(tilt)
        self.mean = actions.action_at(self._mean_at(tilt))

    def _mean_at(self, tilts: Floats) -> Floats:
        if isinstance(self._kernel, Cube):
            return np.asarray(tilts * shrinkage(1.0, np.abs(tilts)))
        lengths = np.linalg.norm(tilts, axis=-1, keepdims=True)
        return np.asarray(tilts * shrinkage(float(self._tilt.size), lengths))

    def sample(self, rng: Seed, count: int) -> Floats:
        """Draw `count` actions, a row each. The learner's own draws are not affected."""
        actions = np.empty((as_count(count, "count", least=0), self._actions.dimension))
        kernel, point = deepcopy(self._kernel), np.empty_like(self._tilt)
        random = Random.seeded(rng)
        bind(_draw_actions, kernel, self._tilt, random, self._placement, point, actions)()
        return actions

    def kl(self, other: Self) -> float:
        """Return KL(self‖other), for another posterior on the same actions, such as `learner.prior`."""
        if not (
            isinstance(other, TiltedUniform)
            and type(other._kernel) is type(self._kernel)
            and all(map(np.array_equal, other._placement, self._placement))
        ):
            raise InputError("kl compares posteriors on the same actions, such as learner.prior.")
        from scipy.integrate import quad

        # The cumulant's gradient is the mean, so its Bregman divergence is an integral of means.
        step, mean = other._tilt - self._tilt, self._mean_at(self._tilt)

        def rise(share: float) -> float:
            return float(step @ (self._mean_at(self._tilt + share * step) - mean))

        return max(quad(rise, 0.0, 1.0, limit=200)[0], 0.0)
