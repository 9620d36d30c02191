"""Action sets of every kind, and losses that fit them."""

import itertools
from dataclasses import dataclass

import numpy as np

import expweights as ew


@dataclass
class Problem:
    actions: object  # What the learner is given.
    corners: np.ndarray | None = None  # The extreme points; None for a ball.

    @property
    def d(self):
        return self.actions.dimension if self.corners is None else self.corners.shape[1]

    def fit(self, rows):
        """Scale each row so that the most extreme loss of any action is ±1."""
        if self.corners is None:
            return rows / (self.actions.radius * np.linalg.norm(rows, axis=1, keepdims=True))
        return rows / np.abs(rows @ self.corners.T).max(axis=1, keepdims=True)

    def stochastic(self, rng, rounds):
        return self.fit(np.cos(np.arange(self.d) * 2.0) + 0.5 * rng.normal(size=(rounds, self.d)))

    def switching(self, rng, rounds):
        """What is best for 75 rounds is worst for the next 25."""
        sign = np.where(np.arange(rounds) % 100 < 75, 1.0, -1.0)
        return sign[:, None] * self.stochastic(rng, rounds)

    def reversing(self, rng, rounds):
        """What is best in the first third is worst after it."""
        sign = np.where(np.arange(rounds) < rounds // 3, -1.0, 1.0)
        return sign[:, None] * self.stochastic(rng, rounds)

    def best(self, rows):
        total = rows.sum(axis=0)
        if self.corners is None:
            return -self.actions.radius * total / np.linalg.norm(total)
        return self.corners[np.argmin(self.corners @ total)]


def finite(actions):
    return Problem(actions, actions)


def box(low, high):
    return Problem(ew.Box(low, high), np.array([*itertools.product(*zip(low, high, strict=True))]))


def cube_by_inequalities(d):
    return ew.Polytope(np.vstack([np.eye(d), -np.eye(d)]), np.ones(2 * d))


_rng = np.random.default_rng(0)
_EYE = np.eye(3)
PROBLEMS = {
    "finite": finite(_rng.normal(size=(11, 3))),
    "finite-flat": finite(_rng.normal(size=(9, 2)) @ _rng.normal(size=(2, 5))),
    "arms": finite(np.eye(4)),
    "simplex": Problem(ew.Simplex(3), _EYE),
    "l1-ball": Problem(ew.L1Ball(3, 2.0), np.vstack([2 * _EYE, -2 * _EYE])),
    "ball": Problem(ew.Ball(3, 2.0)),
    "cube": box([-1.0] * 3, [1.0] * 3),
    "box": box([0.1, -3.0, 0.5], [0.7, 1.0, 0.5]),
    "polytope": Problem(
        ew.Polytope([[-1, 0], [0, -1], [1, 2], [1, 0], [1, 1]], [0, 0, 4, 2, 9]),
        np.array([[0.0, 0.0], [2.0, 0.0], [2.0, 1.0], [0.0, 2.0]]),
    ),
    "polytope-flat": Problem(ew.Polytope([*-_EYE, [1] * 3, [-1] * 3], [0, 0, 0, 1, -1]), _EYE),
}
_WITH_BARRIERS = ["simplex", "ball", "cube", "box", "polytope", "polytope-flat"]
LEARNERS = {f"linear-{name}": (ew.LinearBandit, problem) for name, problem in PROBLEMS.items()} | {
    f"scrible-{name}": (ew.Scrible, PROBLEMS[name]) for name in _WITH_BARRIERS
}
