"""Exponential Weights over restarted copies of a learner: the kernel of `Adaptive`.

One copy is born after every round. If s rounds have passed, and s is an odd multiple of 2ʲ, it lives
for 2ʲ⁺¹ rounds and then gives its *slot* to a newborn. The first copy never dies. So about log₂ t are
alive, and any interval is a chain of few copies' first rounds (Hazan and Seshadhri, "Efficient
learning algorithms for changing environments"). All learn from the feedback on the combined action.

Squint+C weights the copies as sleeping experts, which bounds the regret to each by a root of its own
age. Its rates are too low to follow a switch quickly, so it has one more expert, on which no
certificate rests. That expert is a *tracker* between the first copy and a faster tracker over all the
slots. Since a copy's death would cost the tracker what the copy had learned, a dying copy with more
weight than the one in the *spare* slot lives on there instead.
"""

import math
from copy import deepcopy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..core.arrays import Floats, as_count, as_finite
from ..core.callbacks import VectorCallback
from ..core.errors import InputError
from ..core.jit import copy_kernel, inline
from ..core.jit.lanes import inside, lanes, largest, maximum, muladd, where
from ..core.kernels import Scalars, Stack, copy_state, state_of
from ..core.learner import MOST_KEPT, Game, Learner
from ..core.numerics import exp
from ..core.softmax import StoredLogs, peak_of
from ..core.vectors import add_multiple, assign, dot, fill, lead, scale, sum_of
from ..core.weights.rates import adahedge_rate
from .base import difference
from .rate_priors import Improper

SLOTS = 42
"""Enough for 2⁴⁰ rounds."""

_FIRST, _SPARE = 0, 1

_TRACKER_MASS = 0.9
_SHARE = 0.1  # Over the round's number. A share of 1/t would cost a young copy's regret ln t times.
_LEAST_UNIT = 1e-150  # A smaller regret counts as 0.


@inline
def slot_of(birth: int) -> int:
    """Return the slot of the copy born after so many rounds: 0 for the first, and then j + 2."""
    level = 0
    while birth % (2 << level) == 0 and level < SLOTS - 3:
        level += 1
    return level + 2 if birth else _FIRST


@inline
def birth_mass(birth: int) -> float:
    """Return a copy's prior mass. The sum of 1/(n·ln²n) over n ≥ 2 is below 2.11."""
    return (1.0 - _TRACKER_MASS) / (2.11 * (birth + 2.0) * math.log(birth + 2.0) ** 2)


def lives(start: int, stop: int) -> list[tuple[int, int]]:
    """Cut an interval of rounds into stretches, each the first rounds of one copy."""
    stretches = []
    while start < stop:
        half_life = start & -start
        end = stop if not start or stop <= start + 2 * half_life else start + half_life
        stretches.append((start, end))
        start = end
    return stretches


class Copies(Protocol):
    """A copy of a learner in each slot. It is a kernel."""

    def advance(
        self, feedback: Floats, rounds: int, newborn: int, spared: bool, actions: Floats
    ) -> None:
        """End round number `rounds`: update the copies, and restart the slot `newborn`.

        If `spared`, its old copy moves to the spare slot. `actions` has a row for each slot that is
        now alive, to be filled with its next action.
        """

    def first(self, new: Any) -> Any:
        """Return the copy that never dies, given a new learner. This is never compiled."""


class CompiledCopies(NamedTuple):
    games: Stack[Game]  # The last stays new.

    @classmethod
    def of(cls, learner: Learner) -> Self:
        size = (SLOTS + 1) * sum(piece.size for _, piece in state_of(learner.game))
        as_count(size, f"The size of {SLOTS + 1} copies of this learner", most=MOST_KEPT)
        return cls(Stack.of(deepcopy(learner.game), SLOTS + 1))

    def advance(
        self, feedback: Floats, rounds: int, newborn: int, spared: bool, actions: Floats
    ) -> None:
        if spared:
            copy_kernel(self.games[newborn], self.games[_SPARE])
        copy_kernel(self.games[SLOTS], self.games[newborn])
        for slot in range(len(actions)):
            game = self.games[slot]
            if slot != newborn:
                assign(game.scratch, feedback)
                game.record(game.scratch)
                game.kernel.learn(game.action, game.scratch)
                game.kernel.act(game.action)
            assign(actions[slot], game.action)

    def first(self, new: Any) -> Any:
        learner = deepcopy(new)
        copy_state(self.games[_FIRST], learner.game)
        return learner


class _PythonSlots:
    """Copies that run in Python. From the feedback and `advance`'s numbers, it gives the actions."""

    def __init__(self, new: Any) -> None:
        self.new, self.learners, self.rounds = new, [deepcopy(new), deepcopy(new)], 0

    def __call__(self, given: Floats) -> Floats:
        feedback, (rounds, newborn, spared) = given[:-3], map(int, given[-3:])
        if rounds != self.rounds + 1:
            raise InputError(
                "One of this Adaptive's copies failed in an earlier round, so they are out of step. "
                "Start a new one."
            )
        self.rounds = -1
        if spared:
            self.learners[_SPARE] = self.learners[newborn]
        for slot, learner in enumerate(self.learners):
            if slot != newborn:
                learner.update(feedback.copy())
        self.learners[newborn : newborn + 1] = [deepcopy(self.new)]
        actions = np.zeros((SLOTS, len(feedback)))
        for slot, learner in enumerate(self.learners):
            actions[slot] = as_finite(learner.predict(), "Your learner's action", feedback.shape)
        self.rounds = rounds
        return actions.ravel()


class PythonCopies(NamedTuple):
    callback: VectorCallback

    @classmethod
    def of(cls, learner: Any, d: int) -> Self:
        return cls(VectorCallback.of(_PythonSlots(learner), "The actions", d + 3, SLOTS * d))

    def advance(
        self, feedback: Floats, rounds: int, newborn: int, spared: bool, actions: Floats
    ) -> None:
        given = self.callback.given
        assign(given[:-3], feedback)
        given[-3], given[-2], given[-1] = rounds, newborn, spared
        self.callback.call()
        for slot in range(len(actions)):
            assign(actions[slot], self.callback.result[slot * feedback.size :])

    def first(self, new: Any) -> Any:
        wrapper: Any = self.callback.callback.function
        return wrapper.function.learners[_FIRST]


class _Gaps(Scalars):
    summed: float = 0.0


class Tracker(NamedTuple):
    """Fixed share at AdaHedge's rate, over a number of experts that grows."""

    weights: Floats
    gaps: _Gaps

    def step(self, regrets: Floats, divergence: float) -> None:
        """Learn from the regrets to the first experts, which may share any constant."""
        weights = self.weights[: regrets.size]
        best, own = peak_of(StoredLogs(regrets), regrets.size), dot(weights, regrets)
        rate = adahedge_rate(divergence, self.gaps.summed)
        for k in lanes(weights.size):
            weights[k] *= exp(rate * (regrets[k] - best))
        mass = sum_of(weights)
        if best - own > 1e-14 * abs(best):  # Otherwise all tie, and a gap would be rounding.
            self.gaps.summed += max(best - own + math.log(mass) / rate, 0.0)
        scale(weights, 1.0 / mass)

    def share(self, experts: int, share: float) -> None:
        for k in lanes(experts):
            self.weights[k] = muladd(1.0 - share, self.weights[k], share / experts)


class RestartTotals(Scalars):
    rounds: float = 0.0
    unit: float = 0.0  # The largest regret to a copy so far.
    log_growth: float = 0.0  # Of the unit, since it was first above 0.


class Restarts(NamedTuple):
    """A `Kernel`. In Squint's arrays the tracker comes first, and then the slots."""

    copies: Copies
    actions: Floats  # By slot.
    prior: Floats
    regrets: Floats  # Clipped, and in units.
    variances: Floats
    weights: Floats  # Squint's, with the tracker's weight also shared out among the slots.
    fast: Tracker  # Over the slots.
    slow: Tracker  # Between that and the first copy.
    totals: RestartTotals
    improper: Improper
    scratch: tuple[Floats, Floats]  # This round's regrets, for Squint and for the slow tracker.

    @classmethod
    def of(cls, copies: Copies, first_action: Floats) -> Self:
        prior, regrets, variances, weights, scratch = (np.zeros(SLOTS + 1) for _ in range(5))
        prior[:2] = _TRACKER_MASS, birth_mass(0)
        fast, slow = (Tracker(np.pad([0.5, 0.5], (0, more)), _Gaps()) for more in (SLOTS - 2, 0))
        state = np.tile(first_action, (SLOTS, 1)), prior, regrets, variances, weights, fast, slow
        return cls(copies, *state, RestartTotals(), Improper(), (scratch, np.zeros(2)))

    def alive(self) -> int:
        return min(2 + math.frexp(self.totals.rounds)[1], SLOTS)

    def act(self, action: Floats) -> None:
        alive = self.alive()
        weights = self.weights[: alive + 1]
        self.improper.integrate(self.regrets, self.variances, weights, 0.0)
        for k in lanes(weights.size):
            weights[k] *= self.prior[k]
        scale(weights, 1.0 / sum_of(weights))
        add_multiple(weights[1:], weights[0] * self.slow.weights[0], self.fast.weights)
        weights[1 + _FIRST] += weights[0] * self.slow.weights[1]
        fill(action, 0.0)
        for slot in range(alive):
            add_multiple(action, weights[slot + 1], self.actions[slot])

    def learn(self, action: Floats, feedback: Floats) -> None:
        alive, rounds = self.alive(), int(self.totals.rounds) + 1
        regrets, pair = self.scratch[0][: alive + 1], self.scratch[1]
        size = self.measure(action, feedback, regrets[1:])
        if size > _LEAST_UNIT:
            pair[0], pair[1] = dot(regrets[1:], self.fast.weights), regrets[1 + _FIRST]
            regrets[0] = dot(pair, self.slow.weights)
            self.absorb(regrets, size)
            # A switch costs ln t for entering at the share, and about as much for the choice of copy.
            self.fast.step(regrets[1:], 2.0 * math.log(rounds + 1.0))
            self.slow.step(pair, 1.0)
        self.totals.rounds += 1.0
        newborn = slot_of(rounds)
        spared = self.admit(rounds, newborn)
        self.copies.advance(feedback, rounds, newborn, spared, self.actions[: self.alive()])

    def measure(self, action: Floats, feedback: Floats, regrets: Floats) -> float:
        """Write the regret to each copy, and return the largest size."""
        for slot in range(regrets.size):
            regrets[slot] = lead(feedback, self.actions[slot], action)
        # The excesses average to 0 but for the rounding of the action, which Squint must not see.
        mean, size = dot(regrets, self.weights[1:]), 0.0
        for k in lanes(regrets.size):
            regret = where(inside(k), difference(mean, regrets[k]), 0.0)
            regrets[k], size = regret, maximum(abs(regret), size)
        return largest(size)

    def absorb(self, regrets: Floats, size: float) -> None:
        """Take Squint+C's step: clip to the old unit, and then change to the new one."""
        old = self.totals.unit
        unit = self.totals.unit = max(old, size)
        kept = old / unit
        for k in lanes(regrets.size):
            regret = regrets[k] * (1.0 / unit)
            self.regrets[k] = kept * (self.regrets[k] + regret)
            self.variances[k] = kept * kept * muladd(regret, regret, self.variances[k])
        if 0.0 < old < unit:
            self.totals.log_growth -= math.log(kept)

    def admit(self, birth: int, slot: int) -> bool:
        """Give a slot to its newborn, and tell whether the old copy is spared.

        If not, it leaves its weight to the copy born halfway through its life.
        """
        self.prior[slot + 1] = birth_mass(birth)
        self.regrets[slot + 1] = self.variances[slot + 1] = 0.0
        weights = self.fast.weights
        spared = bool(weights[slot] > weights[_SPARE])
        weights[_SPARE if spared else slot_of(birth - (1 << (slot - 2)))] += weights[slot]
        weights[slot] = 0.0
        self.fast.share(self.alive(), _SHARE / (birth + 1.0))
        self.slow.share(2, _SHARE / (birth + 1.0))
        return spared
