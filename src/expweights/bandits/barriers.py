"""Self-concordant barriers F, each in its set's own coordinates."""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..core.arrays import Floats
from ..core.jit import inline
from ..core.jit.lanes import Lanes, lanes, sqrt
from ..core.vectors import add_multiple, assign, dot, fill, scale
from .moments import Root, padded

_NEWTON_STEPS = 200


class Probe(NamedTuple):
    """One of d axes of the Dikin ellipsoid, which lies inside the set."""

    centre: Floats  # argmin F(x) - ⟨θ, x⟩
    step: Floats  # From the centre to the end of the axis.
    dual: Floats  # ∇²F(centre)·step


class Barrier(Protocol):
    def locate(self, natural: Floats, axis: int, probe: Probe) -> None:
        """Move the probe from the last θ's centre to this one's, and turn it to an axis."""


@inline
def _slack(square: Lanes) -> Lanes:
    """Return 1 - ‖x‖² at the minimum x of -ln(1 - ‖x‖²) - ⟨θ, x⟩, given ‖θ‖². x is θ·slack/2."""
    return 2.0 / (1.0 + sqrt(1.0 + square))


@inline
def _radial_curvature(slack: float) -> float:
    return (4.0 - 2.0 * slack) / (slack * slack)


class BallBarrier(NamedTuple):
    """-ln(1 - ‖x‖²), with ν = 1."""

    def locate(self, natural: Floats, axis: int, probe: Probe) -> None:
        square = dot(natural, natural)
        slack, length = _slack(square), math.sqrt(square)
        # The axes are the columns of the reflection that takes the first unit vector to ±θ/‖θ‖.
        lead = natural[0] + math.copysign(length + 1e-100, natural[0])
        normal_square = lead * lead + max(square - natural[0] * natural[0], 0.0)
        factor = -2.0 * (lead if axis == 0 else natural[axis]) / normal_square
        assign(probe.centre, natural, 0.5 * slack)
        assign(probe.step, natural, factor)
        probe.step[0] = factor * lead
        probe.step[axis] += 1.0
        root = math.sqrt(_radial_curvature(slack) if axis == 0 else 2.0 / slack)
        assign(probe.dual, probe.step, root)
        scale(probe.step, 1.0 / root)


class CubeBarrier(NamedTuple):
    """-Σ ln(1 - x²) over the coordinates, with ν = d."""

    def locate(self, natural: Floats, axis: int, probe: Probe) -> None:
        for k in lanes(natural.size):
            probe.centre[k] = 0.5 * _slack(natural[k] * natural[k]) * natural[k]
        fill(probe.step, 0.0)
        fill(probe.dual, 0.0)
        probe.dual[axis] = math.sqrt(_radial_curvature(_slack(natural[axis] * natural[axis])))
        probe.step[axis] = 1.0 / probe.dual[axis]


class LogBarrier(NamedTuple):
    """-Σ ln(1 - Cx) over the rows of C, with ν their number.

    The axes come from a Cholesky factor of the Hessian. They are conjugate rather than orthogonal,
    which gives the same guarantee as eigenvectors at a fraction of the cost.
    """

    normals: Floats
    root: Root
    scratch: Floats  # 1/slack² for each row

    @classmethod
    def of(cls, normals: Floats) -> Self:
        count, dimension = normals.shape
        return cls(padded(normals), Root.of_order(dimension), np.zeros(count))

    def locate(self, natural: Floats, axis: int, probe: Probe) -> None:
        for _ in range(_NEWTON_STEPS):
            decrement = self._newton_direction(natural, probe)
            if decrement < 1e-6:
                break
            # A damped step never leaves the set.
            add_multiple(probe.centre, 1.0 / (1.0 + decrement), probe.step)
        for j in range(natural.size):
            probe.step[j] = 1.0 if j == axis else 0.0
            probe.dual[j] = self.root.matrix[axis, j] if j <= axis else 0.0
        self.root.divide(probe.step)

    def _newton_direction(self, natural: Floats, probe: Probe) -> float:
        """Write the direction to `probe.step`, and return its length in the Hessian's norm."""
        descent = probe.dual
        assign(descent, natural)
        for i in range(len(self.normals)):
            inverse_slack = 1.0 / (1.0 - dot(probe.centre, self.normals[i]))
            self.scratch[i] = inverse_slack * inverse_slack
            add_multiple(descent, -inverse_slack, self.normals[i])
        self.root.factor(self.normals, self.scratch)
        assign(probe.step, descent)
        self.root.solve(probe.step)
        return math.sqrt(max(dot(descent, probe.step), 0.0))
