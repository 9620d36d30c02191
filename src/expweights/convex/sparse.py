"""Gradient descent on sparse rows, at the cost of their non-zeros.

This is the engine's update on the same state, held in a form that a round need not sweep:

    action = clip(pull·origin + scale·vector)

The vector is the engine's summed gradient if it is lazy, and its natural parameter if greedy. A
change of rate, or a projection onto a ball, changes only the two numbers. The greedy certificate's
Σ weight_t·θ_t is summed by parts, so that it too changes only where the vector does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import LARGEST_VALUE, Floats
from ..core.domains.euclidean import Anywhere, Clip, Shrink
from ..core.jit import bind
from ..core.kernels import Scalars
from ..core.learner import Game, Source
from ..core.lessons import Examples, Stopped
from ..core.margins import Sparse
from ..core.vectors import add_multiple, assign, dot


class _Form(Scalars):
    pull: float = 1.0
    scale: float = 1.0
    square: float = 0.0  # ‖vector‖²
    cross: float = 0.0  # ⟨vector, origin⟩
    origin_square: float = 0.0
    summed_pull: float = 0.0  # Σ weight_t·(pull_t - 1)
    summed_scale: float = 0.0  # Σ weight_t·scale_t


class _Walk(NamedTuple):
    mirror: Any
    vector: Floats
    box: Clip  # Empty if there is none.
    radius: float
    form: _Form

    def entry(self, i: int, value: float) -> float:
        """Return the action's entry i, were the vector's entry `value`."""
        entry = self.form.scale * value
        if self.form.origin_square:
            entry += self.form.pull * self.mirror.family.origin[i]
        if self.box.low.size:
            return float(min(max(entry, self.box.low[i]), self.box.high[i]))
        return entry

    def product(self, rows: Sparse, t: int) -> float:
        product = 0.0
        for n in range(rows.starts[t], rows.starts[t + 1]):
            i = rows.columns[n]
            product += rows.values[n] * self.entry(i, self.vector[i])
        return product

    def norm(self, pull: float) -> float:
        """Return ‖pull·origin + scale·vector‖²."""
        form = self.form
        along = pull * form.origin_square + 2.0 * form.scale * form.cross
        return pull * along + form.scale * form.scale * form.square

    def shrink(self) -> None:
        square = self.norm(self.form.pull)
        if square > self.radius * self.radius:
            self.form.pull *= self.radius / math.sqrt(square)
            self.form.scale *= self.radius / math.sqrt(square)

    def flush(self) -> None:
        """Bring the engine up to date, and start the form afresh."""
        form, engine, origin = self.form, self.mirror.engine, self.mirror.family.origin
        if engine.lazy:
            assign(engine.natural, engine.history, -engine.totals.rate)
            form.pull, form.scale = 1.0, -engine.totals.rate if engine.totals.rounds else 0.0
        else:
            add_multiple(engine.history, form.summed_scale, self.vector)
            add_multiple(engine.history, form.summed_pull, origin)
            assign(self.vector, self.vector, form.scale)
            add_multiple(self.vector, form.pull - 1.0, origin)
            form.pull, form.scale, form.summed_pull, form.summed_scale = 1.0, 1.0, 0.0, 0.0
        form.square, form.cross = dot(self.vector, self.vector), dot(self.vector, origin)
        form.origin_square = dot(origin, origin)
        self.shrink()

    def step(self, rows: Sparse, t: int, slope: float, summed: Floats) -> None:
        form, engine, origin = self.form, self.mirror.engine, self.mirror.family.origin
        values = rows.values[rows.starts[t] : rows.starts[t + 1]]
        square = slope * slope * dot(values, values)
        if not square <= LARGEST_VALUE**2:
            raise Stopped
        rate = min(self.mirror.pace.after(engine, square), engine.totals.rate)
        weight = engine.tick(rate, 0.5 * engine.gap_rate(rate) * square)
        if not engine.lazy:
            engine.totals.cumulants += 0.5 * weight * self.norm(form.pull - 1.0)
            form.summed_pull += weight * (form.pull - 1.0)
            form.summed_scale += weight * form.scale
        factor = slope if engine.lazy else -rate * slope / form.scale
        grown, crossed = 0.0, 0.0
        for n in range(rows.starts[t], rows.starts[t + 1]):
            i = rows.columns[n]
            old, change = self.vector[i], factor * rows.values[n]
            if not engine.lazy:
                if self.box.low.size:
                    change = self.entry(i, old + change) - origin[i] - old
                engine.history[i] -= form.summed_scale * change
            self.vector[i] = old + change
            summed[i] += slope * rows.values[n]
            grown += change * (2.0 * old + change)
            if form.origin_square:
                crossed += change * origin[i]
        form.square, form.cross = form.square + grown, form.cross + crossed
        if engine.lazy:
            form.pull, form.scale = 1.0, -rate
        self.shrink()


def _descend(walk: _Walk, game: Any, examples: Any, actions: Floats) -> None:
    mirror, rows = walk.mirror, examples.design
    walk.flush()
    for t in range(examples.rounds()):
        for i in range(walk.vector.size if len(actions) else 0):
            actions[t, i] = walk.entry(i, walk.vector[i])
        prediction = walk.product(rows, t)
        slope = examples.slope(t, prediction)
        game.totals.loss += slope * prediction
        game.totals.rounds += 1.0
        walk.step(rows, t, slope, game.summed_feedback)
        if mirror.heard.size:
            mirror.totals.own_loss = slope * prediction
            mirror.charge(slope * walk.product(rows, t))
        if not mirror.engine.lazy and walk.form.scale < 1e-3:
            walk.flush()  # Before the vector grows enough to cost precision.
    walk.flush()
    mirror.settle(game.action)
    game.totals.has_acted = 1.0


def descend_sparsely(game: Game, source: Source, actions: Floats) -> bool:
    """Play sparse examples, if that is what the source holds and the domain allows it."""
    mirror: Any = game.kernel
    region, engine = mirror.family.region, mirror.engine
    if not (isinstance(source, Examples) and isinstance(source.design, Sparse)):
        return False
    if not isinstance(region, Anywhere | Clip | Shrink):
        return False
    box = region if isinstance(region, Clip) else Clip(np.empty(0), np.empty(0))
    radius = region.radius if isinstance(region, Shrink) else math.inf
    walk = _Walk(mirror, engine.history if engine.lazy else engine.natural, box, radius, _Form())
    bind(_descend, walk, game, source, actions)()
    return True
