"""Shortlists: m items out of k."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np

from ...core.arrays import Floats, Ints, as_count
from ...core.errors import InputError
from ..hulls.sums import SumHull
from .base import MOST_COMPONENTS, TOLERANCE, Concepts, Mixture, as_names

_TICKS = 2**40


class Subsets(Concepts):
    """The sets of exactly `m` items. `k` is the number of items, or a list of their names.

    >>> pairs = Subsets(["ash", "elm", "oak"], 2)
    >>> sorted(pairs.decode(pairs.best({"ash": 0.1, "elm": 0.9, "oak": 0.3})))
    ['ash', 'oak']
    """

    def __init__(self, k: int | Iterable[Hashable], m: int) -> None:
        self.components = as_names(k, "The number of items", MOST_COMPONENTS)
        count, self.size = len(self.components), as_count(m, "m", least=0)
        if self.size > count:
            raise InputError(f"m is {m}, but there are only {count} items to choose from.")
        free = np.arange(count if 0 < self.size < count else 0)
        super().__init__(free, np.full(count, float(self.size == count)))

    def hull(self, binary: bool) -> SumHull:
        return SumHull(self.size, binary)

    def _best(self, losses: Floats) -> Floats:
        concept = np.zeros(self.dimension)
        concept[np.argpartition(losses, self.size - 1)[: self.size]] = 1.0
        return concept

    def _holds(self, usage: Floats) -> bool:
        return bool(abs(usage.sum() - self.size) <= TOLERANCE * max(self.size, 1))

    def _peel(self, usage: Floats) -> Mixture:
        marks = self._marks(usage)
        for start, stop in pairwise([*np.unique(-marks % _TICKS).tolist(), _TICKS]):
            yield (stop - start) / _TICKS, _systematic_sample(marks, start)

    def draw(self, usage: Floats, rng: np.random.Generator) -> Floats:
        return _systematic_sample(self._marks(usage), int(rng.integers(_TICKS)))

    def _marks(self, usage: Floats) -> Ints:
        """Lay the usages end to end in whole ticks, so the total is exact and none passes 1."""
        sums = np.append(0.0, usage.cumsum())
        lengths = np.minimum(np.diff(np.rint(sums * _TICKS).astype(np.int64)), _TICKS)
        shortfall = self.size * _TICKS - int(lengths.sum())
        # Correct the total on fractional usages first, so that usages of 0 and 1 stay.
        order = np.argsort((lengths == 0) | (lengths == _TICKS), kind="stable")
        room = (_TICKS - lengths if shortfall > 0 else lengths)[order]
        lengths[order] += np.sign(shortfall) * (abs(shortfall) - room.cumsum() + room).clip(0, room)
        return np.append(0, lengths.cumsum())

    def __repr__(self) -> str:
        return f"Subsets({self.dimension}, {self.size})"


def _systematic_sample(marks: Ints, offset: int) -> Floats:
    """Pick the items whose intervals hold a point of a grid with spacing 1, shifted by `offset`."""
    return np.diff((marks + offset) // _TICKS).astype(np.float64)
