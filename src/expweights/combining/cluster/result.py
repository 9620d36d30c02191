"""What `combine` returns for a Dask or Spark DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property, partial
from operator import attrgetter
from typing import NoReturn

from ...core.errors import InputError
from ...tables.frames import Frame, Given
from ...tables.options import Options
from ...tables.sheet import Layout
from ...tables.table import listing
from ..result import Result
from .plan import as_given, series_keys, settle
from .spread import Spread

Learn = Callable[[Given, Layout], Result]
Pick = Callable[[Result], Frame]


class ClusterResult:
    """A combined forecast that is yet to be computed. Its frames are lazy, and of the input's kind.

    Each partition holds whole series, and is combined as a local table would be. Rows come in no
    particular order.
    """

    layout: Layout
    """The kind of table, and the role of each column."""

    def __init__(self, spread: Spread, options: Options, learn: Learn) -> None:
        self.layout, sample = settle(spread, options)
        self._learn = learn
        # This shows the types of the results, and refuses bad options before any job starts.
        self._example = learn(as_given(sample, self.layout), self.layout)
        self._by_series = spread.grouped(
            self.layout.roles.series, partial(series_keys, layout=self.layout)
        )

    @cached_property
    def forecasts(self) -> Frame:
        """The input's rows, with ours added as the layout has it."""
        roles = self.layout.roles
        # In a long table, our rows leave empty whatever differs from model to model.
        sparse = (*roles.unused, *roles.excluded) if self.layout.name == "long" else ()
        return self._each(attrgetter("forecasts"), sparse).native

    @cached_property
    def weights(self) -> Frame:
        """A row for each of our rows in `forecasts`: its keys, the weights used and the offset."""
        return self._each(attrgetter("weights")).native

    @cached_property
    def next_weights(self) -> Frame:
        """For each group, the weights of its next forecast if every forecaster answers."""
        return self._each(attrgetter("next_weights")).native

    def apply(self, future: object) -> NoReturn:
        raise InputError(
            "What a cluster learns stays in its partitions. Add the future rows to the table, with "
            "an empty 'y', and they are forecast with the rest."
        )

    def __repr__(self) -> str:
        outputs = self.layout.outputs
        forecasters = sorted({name for part in outputs for name in part.forecasters})
        lines = [
            f"A {type(self._by_series).__name__} table ({self.layout.name}), not yet combined. "
            "Compute forecasts, scores, weights or next_weights.",
            *(f"{role}: {listing(names)}" for role, names in self.layout.roles.described().items()),
            f"forecasters: {listing(forecasters, 50)}",
        ]
        return "\n".join(lines)

    def _each(self, pick: Pick, sparse: Collection[str] = ()) -> Spread:
        step = partial(_combine_partition, layout=self.layout, learn=self._learn, pick=pick)
        return self._by_series.mapped(step, pick(self._example), sparse)


def _combine_partition(part: Frame, layout: Layout, learn: Learn, pick: Pick) -> Frame:
    return pick(learn(as_given(part, layout), layout))
