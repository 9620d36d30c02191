"""Play an arranged table through the models, and post-process what they forecast."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial

from ..core.errors import InputError
from ..forecast.losses import LossChoice
from ..forecast.model import Model, Progress
from ..forecast.refusals import BadValueError
from ..forecast.rounds import Rounds
from ..forecast.rules.registry import RuleChoice
from ..forecast.sparse import SparseModel
from ..tables.arrange import Arrangement
from ..tables.layout import Layout, Outputs
from ..tables.record import ModelRecord
from ..tables.table import listing
from .postprocess import Parts, Player, post_process, require_points


@dataclass(frozen=True)
class Job:
    """An arranged table with the rule, loss and prior to play it under."""

    layout: Layout
    arranged: Arrangement
    rule: RuleChoice
    loss: LossChoice
    prior: Mapping[str, float] | None

    @property
    def part_count(self) -> int:
        return len(self.layout.outputs) + bool(self.layout.options.levels)

    def play(self, progress: Progress | None = None) -> Parts:
        """Forecast every row in its turn, with fresh models."""

        def player(outputs: Outputs, rounds: Rounds, fresh: Callable[[], Model]) -> ModelRecord:
            played = (model := fresh()).run(rounds, progress=progress).predictions
            return ModelRecord(outputs, rounds, model, played, played)

        return self.run(player)

    def forecast(self, learned: Parts, keep_weights: bool = False) -> Parts:
        """Forecast every row with the models of an earlier run, which do not change."""
        models = (with_room(part.model, self.arranged) for part in learned)

        def player(outputs: Outputs, rounds: Rounds, fresh: Callable[[], Model]) -> ModelRecord:
            model = next(models)
            is_sparse = isinstance(model, SparseModel)
            rounds = rounds.as_sparse() if is_sparse else rounds.as_dense(model.forecasters)
            played = model.forecast(rounds, keep_weights)
            kept = played if keep_weights else None
            return ModelRecord(outputs, rounds, model, played.predictions, played.predictions, kept)

        return self.run(player)

    def run(self, player: Player) -> Parts:
        """Have the player play each of the layout's outputs, and then post-process them."""
        require_points(self.layout)
        parts = []
        for outputs in self.layout.outputs:
            rounds = self.arranged.rounds(outputs)
            with locating_errors(self.layout, self.arranged, outputs):
                parts.append(player(outputs, rounds, partial(self.fresh_model, outputs)))
        return post_process(self.layout, tuple(parts), player)

    def fresh_model(self, outputs: Outputs) -> Model:
        # Beside a point forecast, the loss is the point's: intervals always use pinball.
        is_first = outputs == self.layout.outputs[0]
        model = (SparseModel if self.arranged.forecast_table.is_sparse else Model)(
            self.rule,
            self.loss if is_first else None,
            forecasters=len(outputs.forecasters),
            levels=outputs.levels,
            classes=outputs.classes,
            pooled=self.layout.pooled,
            prior=self.masses(outputs),
            **self.arranged.indices.counts(),
        )
        model.set_bounds(self.layout.options.bounds)
        return model

    def masses(self, outputs: Outputs) -> list[float] | None:
        if self.prior is None:
            return None
        everyone = sorted({name for part in self.layout.outputs for name in part.forecasters})
        prior = dict(self.prior) if hasattr(self.prior, "keys") else {}
        if set(prior) != set(everyone):
            raise InputError(f"prior must map each of {listing(everyone, 30)} to a weight.")
        return [prior[name] for name in outputs.forecasters]


def with_room(model: Model, arranged: Arrangement) -> Model:
    """The model, or a copy with room for the groups, series and horizons that it never saw."""
    needed, setting = arranged.indices.counts(), model.setting
    room = {"groups": len(model.groups), "series": setting.series, "horizons": setting.horizons}
    if any(needed[kind] > room[kind] for kind in room):
        model = copy(model)
        model.grow(groups=needed["groups"], series=needed["series"], horizons=needed["horizons"])
    return model


@contextmanager
def locating_errors(layout: Layout, arranged: Arrangement, outputs: Outputs) -> Iterator[None]:
    """Name the row and column of the user's table that holds a value which the loop refuses."""
    try:
        yield
    except BadValueError as error:
        table, row = arranged.forecast_table.table, arranged.table_row(error.row)
        column = layout.roles.outcome
        if error.forecaster is not None:
            column = outputs.forecasters[error.forecaster] + outputs.suffixes[error.output or 0]
        problem = f"{error.subject(outputs.forecasters)} {error.problem}"
        raise table.refusal(
            problem[0].lower() + problem[1:], row, column if column in table else None
        ) from None
