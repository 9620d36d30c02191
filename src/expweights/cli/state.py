"""The commands that look at a saved state, or take things out of it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import JSON, PATH, names

if TYPE_CHECKING:
    from ..pipeline.incremental.manage import State

FILE = click.Argument(["file"], type=PATH)


@click.group()
def state() -> None:
    """Look at a saved state, or take things out of it."""


@state.command(params=[FILE, JSON])
def show(file: Path, as_json: bool) -> None:
    """Show the options, what is pending, the weights and the recent loss, by series."""
    print(json.dumps(_state(file).show(), indent=2) if as_json else _state(file))


@state.command(params=[FILE])
def undo(file: Path) -> None:
    """Take back the latest run or drop that changed the state."""
    print(_state(file).undo())


@state.command(
    params=[
        FILE,
        names("--models", "NAMES", "Remove these forecasters."),
        names("--series", "IDS", "Remove these series."),
    ]
)
def drop(file: Path, models: str | None, series: str | None) -> None:
    """Remove retired forecasters or series from the state."""
    print(_state(file).drop(models or "", series or ""))


def _state(file: Path) -> "State":
    from ..pipeline.incremental.manage import State

    return State(file)
