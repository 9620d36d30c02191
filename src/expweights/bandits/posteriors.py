"""Exponential Weights P ∝ exp⟨θ, w⟩ on each kind of action set, mixed with exploration μ.

Each works in its set's own coordinates, and draws from Q = (1 - γ)·P + γ·μ.
"""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..core.arrays import Floats
from ..core.jit import inline
from ..core.jit.lanes import Lanes, lanes, largest, maximum, minimum, muladd, smallest, where
from ..core.kernels import Scalars
from ..core.softmax import relative_weights
from ..core.vectors import add_multiple, assign, dot, fill, sum_of
from .draws import Random
from .moments import Cloud, Spiked

_UNBOUNDED = 1e300
_FRACTION_DEPTH = 40


class Posterior(Protocol):
    @property
    def moments(self) -> Cloud | Spiked:
        """The second moment of the Q that was last drawn from."""

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        """Write a draw from Q, and return its index if the actions are finitely many."""

    def mean(self, exploration: float) -> Floats:
        """Return the mean of the last draw's P. This is never compiled."""


@inline
def _mix(log_weights: Floats, design: Floats, exploration: float, masses: Floats) -> None:
    relative_weights(log_weights, masses)
    share = (1.0 - exploration) / sum_of(masses)
    for k in lanes(masses.size):
        masses[k] = muladd(share, masses[k], exploration * design[k])


def _unmixed_mean(cloud: Cloud, design: Floats, exploration: float, dimension: int) -> Floats:
    weights = (cloud.masses - exploration * design) / (1.0 - exploration)
    return weights @ cloud.points[:, :dimension]


class Listed(NamedTuple):
    """Any N points that span d dimensions, at O(Nd²) a round."""

    moments: Cloud
    design: Floats
    scratch: Floats

    @classmethod
    def of(cls, points: Floats, design: Floats) -> Self:
        return cls(Cloud.of(points), design, np.zeros(len(points)))

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        for n in range(self.design.size):
            self.scratch[n] = dot(natural, self.moments.points[n])
        _mix(self.scratch, self.design, exploration, self.moments.masses)
        index = random.choose(self.moments.masses)
        assign(point, self.moments.points[index])
        return index

    def probabilities(self) -> Floats:
        return self.moments.masses

    def mean(self, exploration: float) -> Floats:
        return _unmixed_mean(self.moments, self.design, exploration, self.moments.root.order)


class AxisPosterior(NamedTuple):
    """The unit vectors, which gives Exp3, or those and then their negatives, at O(d) a round."""

    moments: Spiked
    design: Floats
    masses: Floats
    scratch: Floats

    @classmethod
    def of(cls, dimension: int, count: int, intercept: bool) -> Self:
        design = np.full(count, 1.0 / count)
        return cls(Spiked.of_order(dimension, intercept), design, design.copy(), np.zeros(count))

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        d, two_sided = natural.size, self.masses.size > natural.size
        assign(self.scratch[:d], natural)
        assign(self.scratch[d:], natural, -1.0)
        _mix(self.scratch, self.design, exploration, self.masses)
        for j in range(d):
            opposite = self.masses[d + j] if two_sided else 0.0
            self.moments.diagonal[j] = self.masses[j] + opposite
            self.moments.mean[j] = self.masses[j] - opposite
            point[j] = 0.0
        index = random.choose(self.masses)
        point[index % d] = 1.0 if index < d else -1.0
        return index

    def probabilities(self) -> Floats:
        return self.masses

    def mean(self, exploration: float) -> Floats:
        explored = 0.0 if self.masses.size > self.moments.mean.size else self.design
        return (self.moments.mean - exploration * explored) / (1.0 - exploration)


@inline
def shrinkage(dimension: float, tilt: Lanes) -> Lanes:
    """Return the c for which P on the unit ball has mean c·θ, given `tilt` = ‖θ‖.

    c = I_{d/2+1}(‖θ‖)/(‖θ‖·I_{d/2}(‖θ‖)). The Bessel functions underflow in high dimensions, but
    Perron's continued fraction for their ratio converges quickly everywhere (Gautschi and Slavik,
    "On the computation of modified Bessel function ratios").
    """
    order = dimension + 2.0
    unit = 1.0 / (order + 2.0 * tilt)
    weight = tilt * unit * unit
    above, below = 0.0 * tilt, 1.0 + 0.0 * tilt
    for j in range(_FRACTION_DEPTH, 0, -1):
        term = (order + 2.0 * j - 1.0) * weight
        above, below = term * below, muladd(muladd(float(j), unit, 1.0), below, -above)
    return 1.0 / (order + tilt - above / (below * unit))


class Cube(NamedTuple):
    """The cube [-1, 1]ᵈ, explored at its corners. Under P the coordinates are independent."""

    moments: Spiked

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        kept = 1.0 - exploration
        for k in lanes(natural.size):
            c = shrinkage(1.0, abs(natural[k]))
            mean = c * natural[k]
            self.moments.mean[k] = kept * mean
            self.moments.diagonal[k] = muladd(kept, 1.0 - 2.0 * c - mean * mean, exploration)
        self.moments.coupling.factor = 1.0 / kept
        explores = random.uniform() < exploration
        for j in range(natural.size):
            point[j] = random.sign() if explores else random.tilted(natural[j])
        return -1

    def mean(self, exploration: float) -> Floats:
        return self.moments.mean / (1.0 - exploration)


class UnitBall(NamedTuple):
    """The unit ball, explored at the ends of its axes.

    P is the marginal of a von Mises-Fisher law on the sphere in two more dimensions.
    """

    moments: Spiked
    scratch: Floats  # d + 2 numbers

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        d, kept = natural.size, 1.0 - exploration
        tilt = math.sqrt(dot(natural, natural))
        # E wwᵀ = c·I + c·c'·θθᵀ, where c' is the shrinkage in d + 2 dimensions.
        next_c = shrinkage(d + 2.0, tilt)
        c = 1.0 / (d + 2.0 + tilt * tilt * next_c)
        self.moments.coupling.factor = next_c / (c * kept)
        assign(self.moments.mean, natural, kept * c)
        fill(self.moments.diagonal, kept * c + exploration / d)
        if random.uniform() < exploration:
            fill(point, 0.0)
            point[random.below(d)] = random.sign()
        else:
            self._draw_tilted(natural, tilt, random, point)
        return -1

    def _draw_tilted(self, natural: Floats, tilt: float, random: Random, point: Floats) -> None:
        noise, d = self.scratch, natural.size
        random.normals(noise)
        pull, spread = 0.0, 1.0
        if tilt > 1e-100:
            add_multiple(noise[:d], -dot(natural, noise) / (tilt * tilt), natural)
            depth = random.depth_on_sphere(d + 2, tilt)
            pull, spread = (1.0 - depth) / tilt, depth * (2.0 - depth)
        assign(point, noise, math.sqrt(spread / dot(noise, noise)))
        add_multiple(point, pull, natural)

    def mean(self, exploration: float) -> Floats:
        return self.moments.mean / (1.0 - exploration)


class Chains(Scalars):
    sweeps: float = 1.0  # Moves that each walker makes before the next draw.


class Sampled(NamedTuple):
    """The polytope {w: Cw ≤ 1}, explored at some vertices, with walkers that stand in for P.

    Each round every walker makes a hit-and-run move, which leaves P invariant. It moves parallel to
    the line through two other points, so the moves take on P's shape as that narrows. The draw and
    the moments use the same walkers, so estimates are unbiased however well they have mixed.
    """

    moments: Cloud  # The walkers, then the vertices.
    design: Floats
    normals: Floats  # Cᵀ
    walkers: int
    chains: Chains
    scratch: Floats

    @classmethod
    def of(cls, normals: Floats, vertices: Floats, design: Floats, walkers: int) -> Self:
        d = normals.shape[1]
        points = np.vstack([np.zeros((walkers, d)), vertices])
        cloud = Cloud.of(np.column_stack([points, np.ones(len(points))]))
        design = np.append(np.zeros(walkers), design)
        return cls(cloud, design, normals.T.copy(), walkers, Chains(sweeps=20.0 * d), np.zeros(d))

    def draw(self, natural: Floats, exploration: float, random: Random, point: Floats) -> int:
        for _ in range(int(self.chains.sweeps)):
            for walker in range(self.walkers):
                self._move(walker, natural, random)
        self.chains.sweeps = 1.0
        assign(self.moments.masses, self.design, exploration)
        fill(self.moments.masses[: self.walkers], (1.0 - exploration) / self.walkers)
        assign(point, self.moments.points[random.choose(self.moments.masses)])
        return -1

    def _move(self, walker: int, natural: Floats, random: Random) -> None:
        points, direction, d = self.moments.points, self.scratch, natural.size
        here, others = points[walker], len(points) - 1
        first = random.below(others)
        second = (first + 1 + random.below(others - 1)) % others
        head, tail = points[first + (first >= walker)], points[second + (second >= walker)]
        for k in lanes(d):
            direction[k] = head[k] - tail[k]

        back, ahead = -_UNBOUNDED, _UNBOUNDED
        for k in lanes(self.normals.shape[1]):
            slack, speed = 1.0, 0.0
            for j in range(d):
                slack = muladd(-here[j], self.normals[j][k], slack)
                speed = muladd(direction[j], self.normals[j][k], speed)
            reach = maximum(slack, 0.0) / speed
            ahead = minimum(where(speed > 0.0, reach, _UNBOUNDED), ahead)
            back = maximum(where(speed < 0.0, reach, -_UNBOUNDED), back)
        start, end = largest(back), smallest(ahead)
        if end - start < _UNBOUNDED:  # Otherwise the two points coincide.
            half = 0.5 * (end - start)
            step = start + half * (1.0 + random.tilted(half * dot(natural, direction)))
            add_multiple(here[:d], step, direction)

    def mean(self, exploration: float) -> Floats:
        return _unmixed_mean(self.moments, self.design, exploration, self.scratch.size)
