"""A distribution on finitely many actions, as the expert and bandit learners show their posterior."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, as_count, as_distribution, as_generator


class Discrete:
    """`masses` on the rows of `points` or, if that is None, on the unit vectors."""

    def __init__(self, masses: Floats, points: Floats | None = None) -> None:
        self.masses, self.points = masses.copy(), points
        self.mean = masses.copy() if points is None else masses @ points

    def sample(self, rng: np.random.Generator | int | None, count: int) -> Floats:
        """Draw `count` points, a row each."""
        size = as_count(count, "count", least=0)
        drawn = as_generator(rng, "rng").choice(len(self.masses), size, p=self.masses)
        if self.points is not None:
            return self.points[drawn]
        return np.asarray(np.equal.outer(drawn, np.arange(len(self.masses))), dtype=np.float64)

    def kl(self, other: Self | ArrayLike) -> float:
        """Return KL(self‖other), for other masses on the same points, such as `learner.prior`."""
        given = other.masses if isinstance(other, Discrete) else other
        masses = as_distribution(given, "The other's masses", len(self.masses))
        held = self.masses > 0.0
        with np.errstate(divide="ignore"):
            logs = np.log(self.masses[held]) - np.log(masses[held])
        return max(float(self.masses[held] @ logs), 0.0)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.masses)} points, with mean {self.mean}>"
