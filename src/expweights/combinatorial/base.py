"""What the combinatorial learners share: named components, and a kernel over the free ones."""

from collections.abc import Hashable
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, Ints, as_generator
from ..core.errors import InputError
from ..core.jit import inline
from ..core.kernels import Scalars
from ..core.learner import Kernel, Learner
from ..core.vectors import add_multiple, assign, dot, scale
from .classes.base import ByComponent, Concepts, Decomposition
from .hulls.entropy import Hull
from .hulls.sums import SumHull

LEAST_UNIT = 1e-150
"""Where the unit of loss is learned, a round of smaller losses is skipped: its rate would overflow."""


class _FreeTotals(Scalars):
    loss: float = 0.0


class _OnFree(NamedTuple):
    """Runs a kernel on the free components. The others cause no regret."""

    kernel: Kernel
    free: Ints
    constants: Floats
    usage: Floats
    totals: _FreeTotals
    scratch: Floats

    def act(self, action: Floats) -> None:
        assign(action, self.constants)
        if self.free.size:
            self.kernel.act(self.usage)
        for k in range(self.free.size):
            action[self.free[k]] = min(self.usage[k], 1.0)

    def learn(self, action: Floats, losses: Floats) -> None:
        for k in range(self.free.size):
            self.scratch[k] = losses[self.free[k]]
        self.totals.loss += dot(self.usage, self.scratch)
        if self.free.size:
            self.kernel.learn(self.usage, self.scratch)


@inline
def pull_towards(values: Floats, first: Floats, kept: float) -> None:
    """Replace the values by first + kept·(values - first)."""
    scale(values, kept)
    add_multiple(values, 1.0 - kept, first)


class ComponentLearner(Learner):
    """A learner that picks concepts, and then observes a loss for every component.

    Its action is a usage vector: the mean of the concept that `sample` draws. Regret is in expected
    loss, and a comparator is any concept or mixture of concepts.
    """

    feedback_name = "losses"
    range_remedy = "For losses of any size, wrap the learner in ew.AnyRange."
    may_fail = True

    def __init__(self, kernel: Kernel, concepts: Concepts) -> None:
        self.concepts, free = concepts, concepts.free.copy()
        usage, losses = np.zeros(len(free)), np.zeros(len(free))
        self._totals = _FreeTotals()
        on_free = _OnFree(kernel, free, concepts.constants.copy(), usage, self._totals, losses)
        super().__init__(on_free, concepts.dimension)

    def as_rows(self, rows: ArrayLike) -> Floats:
        return self.concepts.as_rows(rows, self.feedback_name)

    def _for_any_range(self) -> Self:
        """Return a copy of this new learner that measures losses in units of the largest so far."""
        learner = deepcopy(self)
        if learner.feedback_range != Learner.feedback_range:
            learner.feedback_range = Learner.feedback_range
            on_free: Any = learner.game.kernel
            learner.replace_kernel(on_free._replace(kernel=learner._unit_free()))
        return learner

    def _unit_free(self) -> Kernel:
        """Return the kernel for losses of any size, and certify that one from now on."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator | int | None = None) -> Floats:
        """Draw a concept, as a 0/1 vector whose mean is `predict()`. `rng` may also be a seed."""
        return self.concepts.draw(self.predict(), as_generator(rng, "rng"))

    def choose(self, rng: np.random.Generator | int | None = None) -> Any:
        """Like `sample`, in your own terms: a route's nodes, a set of edges or items, an order."""
        return self.concepts.decode(self.sample(rng))

    def decompose(self) -> Decomposition:
        """Write `predict()` as a mixture of a few concepts."""
        return self.concepts.decompose(self.predict())

    def usage(self) -> dict[Hashable, float]:
        """Return `predict()` by the components' names."""
        return dict(zip(self.concepts.components, self.predict().tolist(), strict=True))

    def best(self) -> Floats:
        """Return the concept with the least loss so far."""
        return self.concepts.best(self.game.summed_feedback)

    def best_point(self) -> Floats:
        """Return `best()`. This is the name that `Run.best_point` calls."""
        return self.best()

    def update(self, feedback: ByComponent) -> None:
        """Learn from the components' losses, in order or by name."""
        super().update(self.concepts.as_vector(feedback, self.feedback_name))

    advance = Learner.advance  # It reads names through `as_rows`, so it is in step with `update`.

    def as_comparator(self, comparator: ByComponent) -> Floats:
        return self.concepts.as_usage(comparator, "the comparator")

    def regret(self, comparator: ByComponent) -> float:
        free = self.concepts.free
        usage = self.as_comparator(comparator)[free]
        return float(self._totals.loss - usage @ self.game.summed_feedback[free])

    def bound(self, comparator: ByComponent) -> float:
        usage = self.as_comparator(comparator)[self.concepts.free]
        skipped = self.rounds * len(usage) * LEAST_UNIT
        return self._certify(usage) + skipped if skipped else 0.0

    def _certify(self, usage: Floats) -> float:
        """Return the certificate against a point of the hull, given on the free components."""
        raise NotImplementedError


def hull_and_start(
    concepts: Concepts, prior: ByComponent | None, binary: bool
) -> tuple[Hull, Floats]:
    """Return a class's hull, and the free logits of the prior's projection onto it."""
    if not isinstance(concepts, Concepts):
        raise InputError(
            f"concepts must be a class such as ew.Subsets(10, 3), not {concepts!r}. "
            "For your own list of 0/1 vectors, use ew.ConceptList."
        )
    free, logits = concepts.free, np.zeros(concepts.dimension)
    if prior is not None:
        usage = concepts.as_vector(prior, "prior")
        for k in free[~((usage[free] > 0.0) & (usage[free] < 1.0))][:1]:
            raise InputError(f"prior[{k}] is {usage[k]:g}; it must lie strictly between 0 and 1.")
        logits[free] = np.log(usage[free] / (1.0 - usage[free]) if binary else usage[free])
    hull = concepts.hull(binary) if len(free) else SumHull(0, binary)  # Unused if none is free.
    return hull, concepts.project(logits, binary).logits[free]
