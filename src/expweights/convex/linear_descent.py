"""Gradient descent for a linear predictor, at the cost of each row's non-zeros.

This is the linear update on the same state, held in a form that a round need not sweep:

    action = clip(pull·origin + scale·vector)

The vector is the update's summed gradient if it is lazy, and its natural parameter if greedy. A
change of rate, or a projection onto a ball, changes only the two numbers. The greedy certificate's
Σ weight_t·θ_t is summed by parts, so that it too changes only where the vector does.

At a constant step with no projection, a round writes only the vector. That sum then stays 0, and the
summed gradient follows from how far the vector has moved.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import LARGEST_VALUE, Floats
from ..core.domains.euclidean import NoProjection, OntoBall, OntoBox
from ..core.jit import bind, outline
from ..core.jit.lanes import Lanes, lanes, maximum, minimum, muladd, prefetch, total
from ..core.kernels import Scalars
from ..core.learner import FeedbackSource, Game
from ..core.margins import Dense, Sparse
from ..core.sources import Examples, OutOfRangeError
from ..core.vectors import add_multiple, assign, dot
from ..core.weights.rates import Scheduled


class _Form(Scalars):
    """The two factors of the action, and the sums that spare a round a pass over the vector."""

    pull: float = 1.0
    scale: float = 1.0
    square: float = 0.0  # ‖vector‖²
    cross: float = 0.0  # ⟨vector, origin⟩
    summed_pull: float = 0.0  # Σ weight_t·(pull_t - 1)
    summed_scale: float = 0.0  # Σ weight_t·scale_t


class _ScaledState(NamedTuple):
    """The state in scaled form. An index `i` is one entry of a sparse row, or lanes of a dense."""

    mirror: Any
    vector: Floats
    summed: Floats
    origin_square: float
    box: OntoBox  # Empty if there is none.
    radius: float
    form: _Form
    is_plain: bool  # Greedy, at a constant step, with no projection.

    def entry(self, i: Any, value: Lanes, pull: float, scale: float) -> Lanes:
        """Return the action's entry i, were the vector's entry `value`."""
        entry = scale * value
        if self.origin_square:
            entry = muladd(pull, self.mirror.family.origin[i], entry)
        if self.box.low.size:
            entry = minimum(self.box.high[i], maximum(self.box.low[i], entry))
        return entry

    def move(self, i: Any, x: Lanes, slope: float, factor: float, past: float) -> Lanes:
        """Add factor·x to the vector's entry i, and return how much its square grows."""
        linear, old, change = self.mirror.linear, self.vector[i], factor * x
        if self.is_plain:
            self.vector[i] = old + change
            return 0.0 * x
        if not linear.lazy:
            if self.box.low.size:
                change = self.entry(i, old + change, 1.0, 1.0) - self.mirror.family.origin[i] - old
            linear.history[i] = muladd(-past, change, linear.history[i])
        grown = change * muladd(2.0, old, change)
        self.vector[i] = old + change
        self.summed[i] = muladd(slope, x, self.summed[i])
        return grown

    def norm(self, pull: float) -> float:
        """Return ‖pull·origin + scale·vector‖²."""
        form = self.form
        along = pull * self.origin_square + 2.0 * form.scale * form.cross
        return pull * along + form.scale * form.scale * form.square

    def shrink(self) -> None:
        square = self.norm(self.form.pull) if self.radius < math.inf else 0.0
        if square > self.radius * self.radius:
            self.form.pull *= self.radius / math.sqrt(square)
            self.form.scale *= self.radius / math.sqrt(square)

    @outline
    def flush(self) -> None:
        """Write the form back into the linear update, and reset its two factors."""
        form, linear, origin = self.form, self.mirror.linear, self.mirror.family.origin
        if linear.lazy:
            assign(linear.natural, linear.history, -linear.totals.rate)
            form.pull, form.scale = 1.0, -linear.totals.rate if linear.totals.rounds else 0.0
        else:
            add_multiple(linear.history, form.summed_scale, self.vector)
            add_multiple(linear.history, form.summed_pull, origin)
            assign(self.vector, self.vector, form.scale)
            add_multiple(self.vector, form.pull - 1.0, origin)
            form.pull, form.scale, form.summed_pull, form.summed_scale = 1.0, 1.0, 0.0, 0.0
        form.square, form.cross = dot(self.vector, self.vector), dot(self.vector, origin)
        self.shrink()

    def step(self, rows: Any, t: int, slope: float, square: float) -> None:
        """Update on the gradient slope·row, whose squared length is `square`."""
        form, linear = self.form, self.mirror.linear
        rate = self.mirror.rate_rule.after(linear, square, self.norm(form.pull - 1.0))
        weight = linear.record_round(rate, 0.5 * linear.gap_rate(rate) * square)
        factor = slope if linear.lazy else (-1.0 / form.scale) * slope * rate
        if weight and not (linear.lazy or self.is_plain):
            linear.totals.cumulants += 0.5 * weight * self.norm(form.pull - 1.0)
            form.summed_pull += weight * (form.pull - 1.0)
            form.summed_scale += weight * form.scale
        form.square += rows.move(self, t, slope, factor, form.summed_scale)
        if self.origin_square and self.radius < math.inf:
            form.cross += factor * rows.design.product(t, self.mirror.family.origin)
        if linear.lazy:
            form.pull, form.scale = 1.0, -rate
        self.shrink()


class _SparseRows(NamedTuple):
    """The commonest cases have loops of their own: testing each entry takes half as long again."""

    design: Sparse

    def products(self, state: _ScaledState, t: int) -> tuple[float, float]:
        """Return ⟨row, action⟩ and ‖row‖²."""
        rows, pull, scale = self.design, state.form.pull, state.form.scale
        product, square = 0.0, 0.0
        if not (state.origin_square or state.box.low.size):
            for n in range(rows.starts[t], rows.starts[t + 1]):
                x = rows.values[n]
                product, square = product + x * state.vector[rows.columns[n]], square + x * x
            return scale * product, square
        for n in range(rows.starts[t], rows.starts[t + 1]):
            i, x = rows.columns[n], rows.values[n]
            product += x * state.entry(i, state.vector[i], pull, scale)
            square += x * x
        return product, square

    def move(self, state: _ScaledState, t: int, slope: float, factor: float, past: float) -> float:
        rows, grown = self.design, 0.0
        rows.prefetch_row(min(t + 6, len(rows.starts) - 2))
        if state.is_plain:
            for n in range(rows.starts[t], rows.starts[t + 1]):
                state.vector[rows.columns[n]] += factor * rows.values[n]
            return 0.0
        for n in range(rows.starts[t], rows.starts[t + 1]):
            grown += state.move(rows.columns[n], rows.values[n], slope, factor, past)
        return grown


class _DenseRows(NamedTuple):
    """Takes whole vectors, then single entries: a masked store would stall the next round's load."""

    design: Dense
    whole: int  # The row's length, rounded down to whole vectors.
    ahead: int  # How many rows ahead to prefetch.

    def products(self, state: _ScaledState, t: int) -> tuple[float, float]:
        row, pull, scale = self.design.rows[t], state.form.pull, state.form.scale
        product, square, rest, rest_square = 0.0, 0.0, 0.0, 0.0
        for k in lanes(self.whole & -8):
            product = muladd(row[k], state.entry(k, state.vector[k], pull, scale), product)
            square = muladd(row[k], row[k], square)
        for i in range(np.uint64(self.whole), np.uint64(row.size)):
            rest = muladd(row[i], state.entry(i, state.vector[i], pull, scale), rest)
            rest_square = muladd(row[i], row[i], rest_square)
        return total(product) + rest, total(square) + rest_square

    def move(self, state: _ScaledState, t: int, slope: float, factor: float, past: float) -> float:
        rows, grown, rest = self.design.rows, 0.0, 0.0
        row, coming = rows[t], rows[min(t + self.ahead, len(rows) - 1)]
        for k in lanes(self.whole & -8):
            prefetch(coming, k)
            grown += state.move(k, row[k], slope, factor, past)
        for i in range(np.uint64(self.whole), np.uint64(row.size)):
            rest += state.move(i, row[i], slope, factor, past)
        return total(grown) + rest


def _descend(
    state: _ScaledState, rows: Any, game: Any, examples: Examples, actions: Floats
) -> None:
    mirror, form = state.mirror, state.form
    state.flush()
    for t in range(examples.rounds()):
        if len(actions):
            for k in lanes(state.vector.size):
                actions[t][k] = state.entry(k, state.vector[k], form.pull, form.scale)
        prediction, row_square = rows.products(state, t)
        slope = examples.slope(t, prediction)
        square = slope * slope * row_square
        if not row_square + square <= LARGEST_VALUE**2:
            raise OutOfRangeError
        game.totals.loss += slope * prediction
        state.step(rows, t, slope, square)
        if mirror.last_gradient.size:
            mirror.totals.own_loss = slope * prediction
            mirror.charge(slope * rows.products(state, t)[0])
        if not mirror.linear.lazy and form.scale < 1e-3:
            state.flush()  # Before the vector grows enough to cost precision.
    state.flush()
    mirror.settle(game.action)
    game.totals.rounds += examples.rounds()
    game.totals.has_acted = 1.0


def descend(game: Game, source: FeedbackSource, actions: Floats) -> bool:
    """Play examples, if that is what the source holds and the domain allows it."""
    mirror: Any = game.kernel
    region, linear, origin = mirror.family.region, mirror.linear, mirror.family.origin
    if not (isinstance(source, Examples) and isinstance(region, NoProjection | OntoBox | OntoBall)):
        return False
    box = region if isinstance(region, OntoBox) else OntoBox(np.empty(0), np.empty(0))
    radius = region.radius if isinstance(region, OntoBall) else math.inf
    vector = linear.history if linear.lazy else linear.natural
    rule = mirror.rate_rule
    is_constant = isinstance(rule, Scheduled) and getattr(rule.schedule, "slope", None) == 0.0
    is_plain = is_constant and isinstance(region, NoProjection) and not linear.lazy
    before = vector.copy() if is_plain else vector
    state = _ScaledState(
        mirror, vector, game.summed_feedback, float(origin @ origin), box, radius, _Form(), is_plain
    )
    design, d = source.design, len(vector)
    rows = (
        _SparseRows(design)
        if isinstance(design, Sparse)
        else _DenseRows(design, d & -8, 1 + 256 // d)
    )
    bind(_descend, state, rows, game, source, actions)()
    if is_plain:
        game.summed_feedback[:] += (before - vector) / linear.totals.rate
    return True
