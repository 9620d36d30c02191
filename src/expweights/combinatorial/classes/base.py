"""The base of every concept class, and the four methods that each must supply."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import (
    Floats,
    Ints,
    as_count,
    as_finite,
    as_floats,
    as_generator,
    as_numbers,
    require_within,
)
from ...core.errors import ConvergenceError, InputError
from ...core.jit import bind
from ..hulls.entropy import Hull

MOST_COMPONENTS = 1_000_000
MOST_DECOMPOSED = 50_000_000
LARGEST_LOGIT = 1e6

TOLERANCE = 1e-6
"""How far outside the hull a user's usage vector may lie."""

LEAST_WEIGHT = 1e-12
"""A mixture leaves out concepts with no more weight than this."""

ByComponent = ArrayLike | Mapping[Any, float]
Mixture = Iterator[tuple[float, Floats]]
_Projector = tuple[Callable[[], None], Floats, Floats]


class HullPoint(NamedTuple):
    """A point of the hull. Components that are in no concept, or in all, have infinite logits."""

    usage: Floats
    logits: Floats


class Decomposition(NamedTuple):
    """A usage vector as `weights @ concepts`, with the heaviest concept in the first row."""

    weights: Floats
    concepts: Floats


class Concepts:
    """A class of *concepts*: 0/1 vectors that say which *components* a choice uses.

    A *usage vector* is a mixture of concepts, so it gives each component's chance of being used.
    `components` lists their names in order. Wherever a method takes a number for each component,
    a mapping from those names will do.

    A subclass says which components are `free` to vary and, in `constants`, which of the others
    are 1. It supplies `hull` for the free ones, and `_best`, `_holds` and `_peel` for all.
    """

    components: Sequence[Hashable]
    _naming_hint = ""

    def __init__(self, free: Ints, constants: Floats) -> None:
        self.free, self.constants, self.dimension = free, constants, len(constants)
        self.shape: tuple[int, ...] = constants.shape  # A vector may be given in this shape too.
        self._projectors: dict[bool, _Projector] = {}

    def hull(self, binary: bool) -> Hull:
        """Return a new kernel that projects the free components, of which there must be some."""
        raise NotImplementedError

    def _best(self, losses: Floats) -> Floats:
        """Return a concept with the least loss."""
        raise NotImplementedError

    def _holds(self, usage: Floats) -> bool:
        """Tell whether a point of the unit cube, with the right constants, is in the hull."""
        raise NotImplementedError

    def _peel(self, usage: Floats) -> Mixture:
        """Yield the weights and concepts of a mixture, and may overwrite `usage`.

        This version serves any hull that is the unit cube cut by equations that imply u ≤ 1.
        """
        while True:
            concept = self._best(-np.log(np.where(usage > LEAST_WEIGHT, usage, 1e-300)))
            weight = float(usage[concept > 0.0].min())
            if weight <= LEAST_WEIGHT:
                return
            yield weight, concept
            usage -= weight * concept

    def draw(self, usage: Floats, rng: np.random.Generator) -> Floats:
        """Do what `sample` does, for a usage vector that is known to be in the hull."""
        chance = rng.random()
        for weight, concept in self._peel(usage.copy()):
            if (chance := chance - weight) < 0.0:
                return concept
        return self._best(-usage)  # Rounding left the weights a little short of 1.

    def best(self, losses: ByComponent) -> Floats:
        """Return a concept with the least total of these losses."""
        return self._best(as_finite(self.as_vector(losses, "losses"), "losses"))

    def project(self, logits: ByComponent, binary: bool = True) -> HullPoint:
        """Return the point of the hull that is nearest in entropy to the one with these logits.

        With `binary`, that is the binary relative entropy and a logit is ln(u/(1 - u)). Without, it
        is the unnormalised relative entropy and a logit is ln u.
        """
        given = self.as_vector(logits, "logits")
        checked = np.zeros(self.dimension)
        checked[self.free] = given[self.free]
        require_within(checked, "logits", -LARGEST_LOGIT, LARGEST_LOGIT)
        usage = self.constants.copy()
        result = np.where(usage > 0.0, math.inf if binary else 0.0, -math.inf)
        if len(self.free):
            # Take the projector out while it runs, so that two threads never share one.
            idle = self._projectors.pop(binary, None)
            step, moved, found = idle or self._projector(binary)
            moved[:] = given[self.free]
            step()
            usage[self.free], result[self.free] = np.minimum(found, 1.0), moved
            self._projectors[binary] = step, moved, found
        return HullPoint(usage, result)

    def _projector(self, binary: bool) -> _Projector:
        logits, usage = np.empty(len(self.free)), np.empty(len(self.free))
        return bind(_project, self.hull(bool(binary)), logits, usage), logits, usage

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_projectors": {}}  # Bound calls hold addresses.

    def sample(self, usage: ByComponent, rng: np.random.Generator | int | None = None) -> Floats:
        """Draw a concept whose mean is the usage vector. `rng` may also be a seed."""
        return self.draw(self.as_usage(usage), as_generator(rng, "rng"))

    def decompose(self, usage: ByComponent) -> Decomposition:
        """Write a usage vector as a mixture of concepts, at most one more than the components."""
        point = self.as_usage(usage)
        room = MOST_DECOMPOSED // self.dimension
        parts = sorted(islice(self._peel(point.copy()), room + 1), key=lambda part: -part[0])
        if len(parts) > room:
            raise InputError(
                f"The mixture takes more than {room:,} concepts of {self.dimension:,} components, "
                "too many to list. Draw from it with `sample`."
            )
        weights = np.array([weight for weight, _ in parts])
        mixture = Decomposition(weights / weights.sum(), np.array([row for _, row in parts]))
        if not np.abs(mixture.weights @ mixture.concepts - point).max() <= 100 * TOLERANCE:
            raise ConvergenceError("No mixture of concepts was found for the usage vector.")
        return mixture

    def encode(self, choice: Iterable[Any]) -> Floats:
        """Return the concept for a choice in your own terms. This undoes `decode`."""
        if not isinstance(choice, Iterable):
            raise InputError(f"A choice is a collection, such as `decode` returns, not {choice!r}.")
        concept, choice = np.zeros(self.dimension), list(choice)
        np.add.at(concept, [self.position(name) for name in self._names_in(choice)], 1.0)
        if concept not in self:
            raise InputError(f"{listed(choice)} is not one of the choices in {self!r}.")
        return concept

    def decode(self, concept: ArrayLike) -> Any:
        """Return a concept in your own terms. Unless the class says otherwise, that is a set."""
        point = self.as_usage(concept, "the concept")
        if np.abs(point - point.round()).max() > TOLERANCE:
            raise InputError("decode takes a 0/1 concept, not a mixture; draw one with `sample`.")
        return self._choice_of(np.flatnonzero(point.round()).tolist())

    def _names_in(self, choice: list[Any]) -> Iterable[Any]:
        return choice

    def _choice_of(self, positions: list[int]) -> Any:
        return {self.components[k] for k in positions}

    def __contains__(self, usage: ByComponent) -> bool:
        """Tell whether a vector is a concept or a mixture of concepts."""
        point = self.as_vector(usage, "the usage vector")
        nearest = self._clipped(point)
        return bool(np.abs(nearest - point).max() <= TOLERANCE) and self._holds(nearest)

    def as_usage(self, usage: ByComponent, name: str = "the usage vector") -> Floats:
        """Return a point of the hull as a new array, refusing any other."""
        point = as_finite(self.as_vector(usage, name), name)
        if point not in self:
            raise InputError(
                f"{name} is neither a concept nor a mixture of concepts in {self!r}. "
                "Build one with the class's `encode`, `best` or `project`."
            )
        return self._clipped(point)

    def _clipped(self, point: Floats) -> Floats:
        clipped = self.constants.copy()
        clipped[self.free] = point[self.free].clip(0.0, 1.0)
        return clipped

    def as_vector(self, values: Any, name: str) -> Floats:
        """Return a number for each component, in order, from a mapping or an array."""
        if (
            type(values) is np.ndarray
            and values.shape == (self.dimension,)
            and values.dtype == float
        ):
            return np.ascontiguousarray(values)  # The checks below take longer than a small round.
        array = as_numbers(self._in_order(values) if self._is_keyed(values) else values, name)
        array = array.ravel() if array.shape == self.shape else array
        return as_floats(array, name, (self.dimension,))

    def as_rows(self, rows: Any, name: str) -> Floats:
        """Return a row of numbers a round, from columns by component or from a row at a time."""
        if self._is_keyed(rows):
            rows = as_numbers(self._in_order(rows), name).T
        elif isinstance(rows, Sequence) and any(len(labels_of(row)) for row in rows):
            rows = [self.as_vector(row, name) for row in rows]
        table = as_numbers(rows, name)
        table = table.reshape(-1, self.dimension) if table.shape[1:] == self.shape else table
        return as_floats(table, name, (None, self.dimension))

    def _in_order(self, values: Any) -> list[Any]:
        labels: dict[int, Any] = {}
        for label in labels_of(values):
            position = self.position(self._name_for(label))
            if position in labels and labels[position] == label:
                raise InputError(f"The label {label!r} comes twice; give each component one value.")
            first = labels.setdefault(position, label)
            if first is not label and np.any(values[first] != values[label]):
                raise InputError(f"{first!r} and {label!r} are one component, with two values.")
        if len(labels) < self.dimension:
            missing = (name for k, name in enumerate(self.components) if k not in labels)
            raise InputError(f"There is no value for {listed(missing)}; give every component one.")
        return [values[labels[k]] for k in range(self.dimension)]

    def _is_keyed(self, values: Any) -> bool:
        """Tell a mapping, or a frame or series labelled with components, from plain values."""
        if isinstance(values, Mapping):
            return True
        known = sum(self._name_for(label) in self._positions for label in labels_of(values))
        numbered = isinstance(self.components, range)  # Other labels may be numbers by chance.
        return known >= (self.dimension if numbered else 1)

    def _name_for(self, label: Any) -> Any:
        """Return the component that a header such as "10" or "Elm " stands for, or else the label."""
        if not isinstance(label, str) or label in self._positions:
            return label
        return self._names_by_text.get(_as_text(label), label)

    @cached_property
    def _names_by_text(self) -> dict[str, Hashable]:
        texts = [_as_text(name) for name in self.components]
        counts = Counter(texts)
        pairs = zip(texts, self.components, strict=True)
        return {text: name for text, name in pairs if counts[text] == 1}

    def position(self, name: Any) -> int:
        """Return a component's place in vectors."""
        try:
            return self._positions[name]
        except (KeyError, TypeError):
            raise InputError(
                f"{name!r} is not a component of {self!r}, which has {listed(self.components)}."
                + self._naming_hint
            ) from None

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: k for k, name in enumerate(self.components)}


def _project(hull: Hull, logits: Floats, usage: Floats) -> None:
    hull.project(logits, usage)


def labels_of(values: Any) -> Collection[Any]:
    """Return a mapping's keys, a series' index or a frame's columns. Plain values have none."""
    labels: Collection[Any] = (
        values.keys() if hasattr(values, "keys") else getattr(values, "columns", ())
    )
    return labels


def _as_text(name: Any) -> str:
    return str(name).strip().casefold()


def as_names(items: int | Iterable[Hashable], name: str, most: int) -> Sequence[Hashable]:
    """Return distinct names, from the names themselves or from how many there are."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        return range(as_count(items, name, most=most))
    names = list(items)
    as_count(len(names), name, most=most)
    seen = set()
    for item in names:
        if not isinstance(item, Hashable) or item in seen:
            raise InputError(f"{item!r} cannot name an item: names must be hashable and distinct.")
        seen.add(item)
    return names


def listed(names: Iterable[Any], most: int = 8) -> str:
    """Spell out the first few names, for a message."""
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return (", ".join(map(repr, every[:most])) or "nothing") + rest
