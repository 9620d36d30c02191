"""A state file during one call of `combine`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Floats, as_count
from ...core.files import locked
from ...forecast.losses import LossChoice
from ...forecast.rules.registry import DEFAULT_RULE, RuleChoice
from ...tables.options import Options
from ...tables.read.frames import InputFrame
from ...tables.table import Table, selected
from ..output import TableRows
from ..progress import reporting
from ..result import Result
from .checkpoint import Checkpoint
from .earlier_output import earlier_forecasts
from .new_rows import read_first, read_next
from .newcomers import newcomers
from .rebuild import run_table
from .saved import SavedState
from .settings import as_prior
from .sparse import sparse_if_needed


@dataclass
class Session:
    options: Options
    rule: RuleChoice | None
    loss: LossChoice
    prior: Mapping[str, float] | None
    log_length: int | None
    state: SavedState | None = None
    is_changed: bool = False

    def combine(
        self, table: object, truth: object, progress: bool | None, kind: str = "run"
    ) -> Result:
        """Merge a table into the state, and give its rows their forecasts."""
        state, options = self.state, self.options
        prior: Mapping[str, float] | None = as_prior(self.prior)
        if state is not None:
            if kind == "apply":  # The models have been played beyond the checkpoint.
                state = SavedState.restored(state.described(), state.rule, state.loss)
            state = _without_excluded(state, options.exclude)
            options, prior = state.settings.inherited(options), state.settings.prior_with(prior)
        with reporting(progress):
            given = table if isinstance(table, InputFrame) else InputFrame.of(table, options)
        outcomes = None if truth is None else InputFrame.of(truth, options, "the truth").table
        if state is None:
            new = read_first(given.table, options, truth is not None)
            assert new.entries is not None
            log = new.entries.emptied()
            state = SavedState(
                new.settings, self.rule or DEFAULT_RULE, self.loss, Checkpoint(), log
            )
        else:
            settings = replace(state.settings, options=options)
            new = read_next(given.table, settings, state.log, truth is not None)
        log_length = self.log_length or new.settings.log_length
        new = replace(new, settings=replace(new.settings, prior=prior, log_length=log_length))
        state = sparse_if_needed(state, new)
        found = run_table(state, new, outcomes, progress, kind if self.is_changed else "run")
        if found.state is not None:
            self.state, self.is_changed = found.state, True
        elif kind == "run":
            self.state = state

        def earlier(output: Table) -> dict[str, Floats]:
            written = earlier_forecasts(output, new) if found.is_skipped.any() else {}
            return {s: np.where(found.is_skipped, v, np.nan) for s, v in written.items()}

        rows = TableRows(new.forecast_table, found.positions, earlier)
        arranged = replace(found.job.arranged, notes=(*found.job.arranged.notes, *found.notes))
        return Result(given, replace(found.job, arranged=arranged), found.parts, rows)

    def apply(self, result: Result, future: object) -> Result:
        """The result with the forecasts of a future table, which the state remembers too."""
        assert self.state is not None
        settings = self.state.settings
        given = InputFrame.of(future, settings.options, "the future table")
        if not given.table.resolve([str(settings.roles.time)]):
            warnings.warn(
                f"The state cannot remember the future table, which lacks {settings.roles.time!r}.",
                stacklevel=3,
            )
            return result._showing(result._applied(given, True))
        return result._showing(self.combine(given, None, False, "apply")._output)


@contextmanager
def opened(path: Path, session: Session) -> Iterator[Session]:
    """Yield the session with the file's state, and save the state if the caller succeeds."""
    if session.log_length is not None:
        session.log_length = as_count(session.log_length, "--log-length", 1, 10**9)
    with locked(path):
        if path.exists():
            session.state = SavedState.read(path, session.rule, session.loss)
        yield session
        if session.state is not None and session.is_changed:
            session.state.write(path)


def _without_excluded(state: SavedState, patterns: tuple[str, ...]) -> SavedState:
    """Drop the newcomers that `--exclude` names. That is the remedy if one is refused."""
    settings = state.settings
    named = {name for pattern in patterns for name in selected(pattern, settings.forecasters)}
    if not named:
        return state
    return replace(state, settings=settings.without(newcomers(state.log, named)) or settings)
