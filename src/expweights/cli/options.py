"""The options that several commands share, and how they become the library's keywords."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError

# Whoever opens a path says what is wrong with it.
PATH = click.Path(readable=False, path_type=Path)


def option(name: str, metavar: str, text: str, **settings: Any) -> click.Option:
    return click.Option([name], metavar=metavar, help=text, **settings)


def names(name: str, metavar: str, text: str) -> click.Option:
    """An option whose values are given with commas, or by repeating it."""
    return option(
        name, metavar, text, multiple=True, callback=lambda _, __, given: ",".join(given) or None
    )


FILES = click.Argument(["files"], metavar="FILE...", nargs=-1, required=True, type=PATH)
FILES_HELP = (
    "FILE is a table, a hub's folder, or - for stdin. NAME=FILE gives each tool its own table."
)
LOSS = option("--loss", "NAME", "square, absolute, percentage, pinball:0.9, log or brier.")
JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the summary as JSON.")
TABLE = [
    option("--target", "COL", "The outcome, if it is not 'y'."),
    option("--time", "COL", "The time that each row forecasts."),
    names("--id", "COLS", "The columns that tell series apart."),
    names("--models", "NAMES", "Combine only these."),
    names("--exclude", "NAMES", "Leave out these columns or forecasters."),
    names("--benchmark", "NAMES", "Score these too, but never combine them."),
    option(
        "--where",
        "COL=VALUE",
        "Keep only such rows. It may be repeated.",
        multiple=True,
        callback=lambda _, __, given: _conditions(given),
    ),
    option("--truth", "FILE", "The outcomes, in a file of their own.", type=PATH),
    option("--delay", "N", "The latest N outcomes are still unknown.", type=int),
    option("--issued", "COL", "When each row was forecast."),
    option("--issued-at", "HH:MM", "Forecasts are made at this hour the day before."),
    option("--known", "COL", "When each outcome became known."),
    option("--known-at", "HH:MM", "Outcomes are known at this hour the day before."),
    option("--timezone", "ZONE", "The clock for hours of the day."),
    option("--zeros", "missing|real", "What outcomes of 0 at the table's end are."),
    names("--by", "COLS", "Separate weights by any column, or horizon, hour, weekday or month."),
    click.Option(
        ["--pool/--no-pool"],
        default=None,
        help="Share learning across series, as auto and hubs do.",
    ),
    option("--sheet", "NAME", "A workbook's sheet, by name or number."),
    option("--decimal", "MARK", "The decimal mark, if it is unclear."),
    click.Option(
        ["--day-first/--month-first"], default=None, help="How to read 01/02/2024, if unclear."
    ),
]


def sources_of(files: Sequence[Path]) -> list[Path] | dict[str, Path]:
    """The files, or a mapping if they were given as NAME=FILE. An existing path is never split."""
    pairs = [str(file).partition("=") for file in files if not file.exists()]
    named = [
        (name, Path(path)) for name, equals, path in pairs if equals and Path(name).name == name
    ]
    if not named:
        return list(files)
    if len(dict(named)) < len(files):
        raise InputError("Give every file a name of its own, as NAME=FILE, or give none a name.")
    return dict(named)


def _conditions(given: Iterable[str]) -> dict[str, list[str]] | None:
    where: dict[str, list[str]] = {}
    for condition in given:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        where.setdefault(column.strip(), []).append(value.strip())
    return where or None
