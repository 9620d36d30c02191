"""Random numbers whose state is part of a kernel, so that a copy goes on as the original would."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, as_generator
from ..core.jit import outline

Seed = int | np.random.SeedSequence | np.random.Generator | None


class Random(NamedTuple):
    """Doty-Humphrey's SFC64 generator. `uniform` gives the same numbers as NumPy's does."""

    state: NDArray[np.uint64]

    @classmethod
    def seeded(cls, seed: Seed) -> Self:
        entropy = as_generator(seed, "seed").integers(2**63, size=4)
        return cls(np.array(np.random.SFC64(entropy).state["state"]["state"], dtype=np.uint64))

    def uniform(self) -> float:
        """Draw from [0, 1)."""
        a, b, c, count = self.state[0], self.state[1], self.state[2], self.state[3]
        bits = a + b + count
        self.state[0] = b ^ (b >> np.uint64(11))
        self.state[1] = c + (c << np.uint64(3))
        self.state[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + bits
        self.state[3] = count + np.uint64(1)
        return float(bits >> np.uint64(11)) * 2.0**-53

    def below(self, count: int) -> int:
        return int(self.uniform() * count)

    def sign(self) -> float:
        return math.copysign(1.0, self.uniform() - 0.5)

    def choose(self, masses: Floats) -> int:
        """Draw an index from a distribution."""
        left = self.uniform()
        for index in range(masses.size):
            left -= masses[index]
            if left < 0.0:
                return index
        return int(masses.argmax())  # The masses summed to just under 1, by rounding.

    def tilted(self, tilt: float) -> float:
        """Draw from the density proportional to exp(tilt·x) on [-1, 1]."""
        size = max(abs(tilt), 1e-30)
        depth = -math.log1p(self.uniform() * math.expm1(-2.0 * size)) / size
        return math.copysign(1.0, tilt) * max(1.0 - depth, -1.0)

    @outline
    def normals(self, values: Floats) -> None:
        """Fill an array with standard normal numbers, by Marsaglia's polar method."""
        filled = 0
        while filled < values.size:
            x, y = 2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0
            square = x * x + y * y
            if 0.0 < square < 1.0:
                factor = math.sqrt(-2.0 * math.log(square) / square)
                values[min(filled + 1, values.size - 1)] = factor * y
                values[filled] = factor * x
                filled += 2

    def depth_on_sphere(self, dimension: int, tilt: float) -> float:
        """Draw 1 - x₁ from the density ∝ exp(tilt·x₁) on the unit sphere in `dimension` ≥ 3.

        This is Wood's rejection method ("Simulation of the von Mises Fisher distribution"), written
        in distances from the pole, which keep their digits however large the tilt.
        """
        freedom = dimension - 1.0
        b = freedom / (2.0 * tilt + math.hypot(2.0 * tilt, freedom))
        mode = 2.0 * b / (1.0 + b)
        while True:
            # One coordinate of a uniform point on the sphere, moved to [0, 1].
            radius = math.sqrt(1.0 - self.uniform() ** (2.0 / (dimension - 2.0)))
            z = 0.5 + 0.5 * radius * math.cos(math.pi * self.uniform())
            depth = 2.0 * b * z / (1.0 - z + b * z)
            ratio = (mode + depth - mode * depth) / (mode * (2.0 - mode))
            if math.log1p(-self.uniform()) <= tilt * (mode - depth) + freedom * math.log(ratio):
                return depth
