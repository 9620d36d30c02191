"""Rankings and assignments: n items in n places."""

from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...core.arrays import Floats, as_floats
from ...core.errors import InputError
from ..hulls.flows import FlowHull
from .base import TOLERANCE, Concepts, as_names, listed

MOST_ITEMS = 1000


class Permutations(Concepts):
    """The orders of `n` items, where `n` is their number or a list of their names.

    Component i·n + j, named `(item, j)`, puts the i-th item in place j = 0, 1, ... So a vector is
    an n x n matrix row by row, and may be given as that matrix. A choice lists the items in order.

    >>> orders = Permutations(["tea", "ale"])
    >>> orders.decode(orders.best([[0.9, 0.2], [0.1, 0.5]]))
    ['ale', 'tea']
    """

    def __init__(self, n: int | Iterable[Hashable]) -> None:
        self.items = as_names(n, "The number of items", MOST_ITEMS)
        count = len(self.items)
        self.components = list(product(self.items, range(count)))
        free = np.arange(count**2 if count > 1 else 0)
        super().__init__(free, np.full(count**2, float(count == 1)))
        self.shape = count, count

    def hull(self, binary: bool) -> FlowHull:
        return deepcopy(self._flows)._replace(binary=binary)

    @cached_property
    def _flows(self) -> FlowHull:
        """A unit flows out of each item, and into each place."""
        count = len(self.items)
        items, places = np.divmod(self.free, count)
        return FlowHull.of(items, count + places, np.repeat([1.0, -1.0], count))

    def _best(self, losses: Floats) -> Floats:
        from scipy.optimize import linear_sum_assignment

        concept = np.zeros(self.shape)
        concept[linear_sum_assignment(losses.reshape(self.shape))] = 1.0
        return concept.ravel()

    def _holds(self, usage: Floats) -> bool:
        sums = [usage.reshape(self.shape).sum(axis) for axis in (0, 1)]
        return bool(np.abs(np.subtract(sums, 1.0)).max() <= TOLERANCE)

    def as_vector(self, values: Any, name: str) -> Floats:
        if hasattr(values, "columns") and np.shape(values) == self.shape:
            values = self._items_by_places(values, name)
        return super().as_vector(values, name)

    def _items_by_places(self, frame: Any, name: str) -> Floats:
        """Return a square frame as a matrix, ordered by any labels that name items or places."""
        matrix, count = as_floats(frame, name), len(self.items)
        rows, columns = list(getattr(frame, "index", range(count))), list(frame.columns)
        names = {item for item in self.items if isinstance(item, str)}  # Numbers match by chance.
        if names.intersection(columns) and not names.intersection(rows):
            matrix, rows, columns = matrix.T, columns, rows
        if names.intersection(rows) and (missing := [x for x in self.items if x not in rows]):
            raise InputError(f"There are no values for {listed(missing)}; give every item some.")
        return matrix[np.ix_(_order_by(rows, self.items), _order_by(columns, range(count)))]

    def _names_in(self, choice: list[Any]) -> Iterable[Any]:
        return [(item, place) for place, item in enumerate(choice)]

    def _choice_of(self, positions: list[int]) -> list[Hashable]:
        return [self.items[i] for i in np.argsort(np.mod(positions, len(self.items))).tolist()]

    def __repr__(self) -> str:
        return f"Permutations({len(self.items)})"


def _order_by(labels: list[Any], names: Sequence[Hashable]) -> list[int]:
    """Return each name's position among the labels, or 0, 1, ... unless all are there as text."""
    positions = {str(label): k for k, label in enumerate(labels)}
    if positions.keys() != set(map(str, names)) or len(positions) < len(names):
        return list(range(len(names)))
    return [positions[str(name)] for name in names]
