"""Regrets of unknown size: measure them in units of the largest so far.

An algorithm that takes any range only needs its units changed, which `UnitFree` does. One that needs
|r| ≤ 1 has already acted when a larger regret arrives, so `Clipped` cuts that regret down to the old
unit and charges the excess to the certificate. Around Squint this is Squint+L (Mhammedi, Koolen and
van Erven, "Lipschitz adaptivity with multiple learning rates in online learning").
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats
from ..core.kernels import Scalars
from ..core.vectors import fill
from .base import Comparators, Rescalable, Restartable, per_comparator

_LEAST_UNIT = 1e-300  # A smaller regret counts as 0, since its inverse could overflow.


class Unit(Scalars):
    size: float = _LEAST_UNIT
    inverse: float = 0.0
    at_restart: float = 0.0
    used: float = 0.0  # Σ (each round's largest regret)/(the unit then)


class UnitFree(NamedTuple):
    inner: Rescalable
    unit: Unit

    @classmethod
    def of(cls, inner: Rescalable) -> Self:
        return cls(inner, Unit())

    def weigh(self, weights: Floats) -> None:
        self.inner.weigh(weights)

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        inverse = self.cover(size)
        if inverse > 0.0:
            self.inner.absorb(regrets, factor * inverse, size * inverse)

    def cover(self, size: float) -> float:
        """Let the unit grow to a regret's size. Return its inverse, or 0 while there is none."""
        unit = self.unit
        if size > unit.size:
            if unit.inverse > 0.0:
                self.inner.rescale(max(unit.size / size, _LEAST_UNIT))
            unit.size, unit.inverse = size, 1.0 / size
        return unit.inverse

    def admit(self, seen: Floats) -> None:
        self.inner.admit(seen)

    def bound(self, comparators: Comparators) -> Floats:
        return per_comparator(self.unit.size) * self.inner.bound(comparators)


class Clipped(NamedTuple):
    inner: Restartable
    unit: Unit
    closed: Floats  # The unit at the last restart, times the root of the rounds' worth before it.

    @classmethod
    def of(cls, inner: Restartable) -> Self:
        return cls(inner, Unit(), np.zeros_like(inner.regrets))

    def weigh(self, weights: Floats) -> None:
        self.inner.weigh(weights)

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        unit, old = self.unit, self.unit.size
        if size > old:
            unit.size, unit.inverse = size, 1.0 / size
        unit.used += size * unit.inverse
        if unit.at_restart == 0.0:  # The first regret only sets the unit.
            unit.at_restart = size if size > old else 0.0
            return
        # Dividing by the new unit is the same as clipping to the old one and dividing by that.
        self.inner.absorb(regrets, factor * unit.inverse, size * unit.inverse)
        if size > old:
            self.inner.rescale(old / size)
            # The certificate pays for how far the unit has grown. Start again when that is too far.
            if size > unit.at_restart * unit.used:
                rounds = max(unit.used, self.inner.restart()) * old / size
                fill(self.closed, size * math.sqrt(rounds))
                unit.at_restart = size

    def admit(self, seen: Floats) -> None:
        self.inner.admit(seen)

    def bound(self, comparators: Comparators) -> Floats:
        # A clipped round loses at most the unit's growth in it, and those add up to one unit.
        current = per_comparator(self.unit.size) * (self.inner.bound(comparators) + 1.0)
        return current + self.closed_bound(comparators)

    def closed_bound(self, comparators: Comparators) -> Floats:
        """Bound the clipped regrets from before the last restart.

        Their sizes sum to at most root² units. The inner theorem covers the last epoch among them,
        and the condition for that restart keeps all earlier epochs together below one unit.
        """
        unit, used = per_comparator(self.unit.at_restart), per_comparator(self.unit.used)
        root = self.closed.max(axis=-1, keepdims=True, initial=0.0) / np.maximum(unit, _LEAST_UNIT)
        log_span = 2.0 * np.log(used + 2.0)  # Within an epoch the unit grows by at most `used`.
        theorem = 1.0 + self.inner.worst_case(comparators, root * root, log_span)
        # A state of format version 1 holds the regrets themselves in `closed`, so cover those too.
        bound: Floats = unit * np.maximum(np.minimum(theorem, root * root), root)
        return bound
