"""The `expweights` command. Everything heavy is imported late, so that `--help` is quick."""

import atexit
import gc
import sys
import warnings

import click

from .. import __version__
from ..core.errors import ConvergenceError, InputError
from . import state, tables


@click.group(commands=[tables.combine, tables.compare, state.state])
@click.version_option(__version__, message="expweights %(version)s", help="Show the version.")
def app() -> None:
    """Combine several forecasts into a better one, with no tuning and no look-ahead."""


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Note: {message}", file=sys.stderr)


def main() -> None:
    """Run the command. Bad input ends it with one message and the exit status 2."""
    # Imports make a million lasting objects. Searching them for garbage, as they come and again
    # at the exit, would take a fifth of a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # A name in another script must not fail in a terminal that cannot show it.
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name="expweights")
    except (InputError, ConvergenceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
