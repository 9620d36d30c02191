"""Parse the names of forecasts: `Model`, `Model-lo-80`, `Model-q-10` or `Model:class`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ..layout import Outputs
from ..options import Options
from ..sparse import Pair, SparseForecasts
from ..table import Table, counted, listing, matching, normalised, selected
from .conventions import MEDIAN, level_of, read_names

# How far from 1 rounded probabilities may sum.
SUM_TOLERANCE = 0.051

# For each name in the table, its forecaster and its suffix.
ParsedNames = dict[str, tuple[str, str]]
# The column of each forecaster and suffix.
Forecasts = dict[Pair, pl.Series]
Column = TypeVar("Column")


def parse_names(
    names: Sequence[str],
    options: Options | None = None,
    *,
    classes: bool | None = None,
    values: Callable[[str], Floats] | None = None,
) -> ParsedNames:
    """Split each name into a forecaster and a suffix.

    Unless `classes` says otherwise, the names are class probabilities if some forecaster has several
    like `Model:class`. Names of other forms are then dropped. `values` gives a sample of a
    column, for names that are ambiguous.
    """
    split = {name: name.rpartition(":") for name in names}
    split = {name: parts for name, parts in split.items() if parts[0] and parts[2]}
    if classes is None:
        classes = any(count > 1 for count in Counter(parts[0] for parts in split.values()).values())
    if classes:
        return {name: (model.strip(), f":{end.strip()}") for name, (model, _, end) in split.items()}
    options = options or Options()
    # A saved state goes on with the forecasters that it has, however they are named.
    saved = set(options.saved_names) - {*options.models, *options.exclude}
    stated = {found for n in (*options.models, *options.benchmark) for found in matching(n, names)}
    parsed_names = read_names(names, values, saved | stated)
    return parsed_names | {name: (name, "") for name in names if name in saved}


def select_benchmarks(table: Table, parsed_names: ParsedNames, options: Options) -> ParsedNames:
    """The names that `--benchmark` takes, even if `--models` or `--exclude` matches them too."""
    return _named(table, parsed_names, options, "--benchmark", options.benchmark)


def forecasters_in(parsed_names: ParsedNames) -> tuple[str, ...]:
    return tuple(sorted({model for model, _ in parsed_names.values()}))


def _named(
    table: Table, parsed_names: ParsedNames, options: Options, option: str, patterns: Sequence[str]
) -> ParsedNames:
    """The names that an option matches, by themselves or by their forecaster."""
    present = {*parsed_names, *forecasters_in(parsed_names)}
    accepted = {*present, *options.saved_names, *(table.columns if option == "--exclude" else ())}
    found, spellings = set(), set(map(normalised, present if patterns else ()))
    for pattern in patterns:
        # A state may have dropped thousands that are absent, and each would be sought among all.
        if (
            pattern in accepted
            and normalised(pattern) not in spellings
            and not {*"*?["} & {*pattern}
        ):
            continue
        if not (names := selected(pattern, accepted)):
            forecasters = listing(forecasters_in(parsed_names), 30)
            raise table.refusal(
                f"{option} names {pattern!r}, but the forecasters are {forecasters}."
            )
        found.update(selected(pattern, present) or names)
    return {name: pair for name, pair in parsed_names.items() if {name, pair[0]} & found}


def select_forecasts(table: Table, parsed_names: ParsedNames, options: Options) -> ParsedNames:
    """The names to combine: no benchmark, nothing excluded, and no output of an earlier run."""
    wanted = _named(table, parsed_names, options, "--models", options.models)
    unwanted = _named(table, parsed_names, options, "--exclude", options.exclude)
    unwanted |= select_benchmarks(table, parsed_names, options)
    kept = {
        name: (model, suffix)
        for name, (model, suffix) in (wanted or parsed_names).items()
        if not options.is_earlier_output(model) and name not in unwanted
    }
    if not kept:
        raise table.refusal(
            f"there are no forecasts to combine among the columns {listing(table.columns)}. "
            "Each forecaster needs a column of numbers."
        )
    for meaning, count in Counter(kept.values()).items():
        if count > 1:
            twins = listing(name for name in kept if kept[name] == meaning)
            raise table.refusal(f"{twins} mean the same. Name one in --exclude.")
    return kept


def outputs_of(
    table: Table,
    parsed_names: ParsedNames,
    classes: Sequence[str] | None = None,
    *,
    medians: bool = True,
) -> tuple[Outputs, ...]:
    """The outputs to combine: classes, or else points, intervals or both.

    `classes` orders classes. With `medians`, a median is the point of a model that gives no other.
    """
    pairs = set(parsed_names.values())
    suffixes = {suffix for _, suffix in pairs}

    def giving(wanted: Collection[str]) -> tuple[str, ...]:
        return tuple(sorted({model for model, suffix in pairs if suffix in wanted}))

    if any(suffix.startswith(":") for suffix in suffixes):
        classes = classes or sorted(suffix[1:] for suffix in suffixes)
        ordered = tuple(f":{name}" for name in classes)
        absent = [m + s for m in giving(suffixes) for s in ordered if (m, s) not in pairs]
        if absent or len(classes) < 2:
            raise table.refusal(
                "columns named like 'Model:class' are probabilities, and each model needs one for "
                f"every class. Add {listing(absent) or 'the others'}, or use --exclude."
            )
        return (Outputs(giving(suffixes), ordered, classes=tuple(classes)),)
    pointed = giving({"", MEDIAN} if medians else {""})
    points = (Outputs(pointed),) if pointed else ()
    levels = {suffix: _level(table, suffix) for suffix in suffixes - {""}}
    if not levels:
        return points
    rising = tuple(sorted(levels, key=levels.__getitem__))
    return (*points, Outputs(giving(levels), rising, tuple(levels[s] for s in rising)))


def _level(table: Table, suffix: str) -> float:
    if not 0 < float(suffix.split("-", 2)[2]) < 100:
        raise table.refusal(f"the columns ending in {suffix!r} need a level between 0 and 100.")
    return level_of(suffix)


def with_medians(forecasts: dict[Pair, Column]) -> dict[Pair, Column]:
    """Let each model that has no point forecast use its median."""
    return {
        (model, ""): cells for (model, s), cells in forecasts.items() if s == MEDIAN
    } | forecasts


def without_infinite(forecasts: Forecasts) -> tuple[Forecasts, tuple[str, ...]]:
    """Empty the infinite forecasts, so that their forecasters sleep there, and name them in a note."""
    masks = {
        pair: cells.is_infinite()
        for pair, cells in forecasts.items()
        if cells.max() == np.inf or cells.min() == -np.inf
    }
    finite = dict(forecasts)
    for (model, suffix), mask in masks.items():
        # A model's probabilities stand or fall together.
        together = [pair for pair in finite if pair[0] == model] if suffix.startswith(":") else []
        for pair in together or [(model, suffix)]:
            finite[pair] = finite[pair].set(mask.fill_null(False), None)
    return finite, _infinite_note(sum(int(m.sum()) for m in masks.values()), masks)


def sparse_without_infinite(given: SparseForecasts) -> tuple[SparseForecasts, tuple[str, ...]]:
    pairs = list(given)
    positions = given.positions(pairs)
    is_infinite = np.isinf(given.numbers) & (positions >= 0)
    if not is_infinite.any():
        return given, ()
    note = _infinite_note(int(is_infinite.sum()), (pairs[at] for at in positions[is_infinite]))
    if pairs[0][1].startswith(":"):
        models = np.unique([model for model, _ in pairs], return_inverse=True)[1]
        answers = given.rows * len(pairs) + models[positions]
        is_infinite = np.isin(answers, answers[is_infinite]) & (positions >= 0)
    return replace(given, numbers=np.where(is_infinite, np.nan, given.numbers)), note


def _infinite_note(count: int, pairs: Iterable[Pair]) -> tuple[str, ...]:
    models = listing(sorted({model for model, _ in pairs}))
    return (f"Set aside as infinite: {counted(count, 'forecast')} of {models}.",) if count else ()


def as_probabilities(
    table: Table, forecasts: Mapping[Pair, pl.Series], outputs: Outputs
) -> Forecasts:
    """Check class probabilities, and undo their rounding. Other forecasts pass unchanged."""
    checked = dict(forecasts)
    if outputs.classes is None:
        return checked
    absent, rows = pl.repeat(np.nan, len(table), eager=True), np.arange(len(table))
    for at, model in enumerate(outputs.forecasters):
        given = np.array([forecasts.get((model, s), absent).to_numpy() for s in outputs.suffixes])
        given = _summing_to_one(table, outputs, given, rows, np.broadcast_to(at, len(rows)))
        for suffix, values in zip(outputs.suffixes, given, strict=True):
            checked[model, suffix] = pl.Series(values)
    return checked


def sparse_probabilities(given: SparseForecasts, outputs: Outputs) -> SparseForecasts:
    if outputs.classes is None:
        return given
    positions = given.positions([(m, s) for m in outputs.forecasters for s in outputs.suffixes])
    taken, size = np.flatnonzero(positions >= 0), len(given.table)
    models, classes = np.divmod(positions[taken], len(outputs.suffixes))
    answers, answer = np.unique(models * size + given.rows[taken], return_inverse=True)
    cells, values = np.full((len(outputs.suffixes), len(answers)), np.nan), given.numbers.copy()
    cells[classes, answer] = values[taken]
    cells = _summing_to_one(given.table, outputs, cells, answers % size, answers // size)
    values[taken] = cells[classes, answer]
    return replace(given, numbers=values)


def _summing_to_one(
    table: Table, outputs: Outputs, given: Floats, rows: Ints, models: Ints
) -> Floats:
    """Scale probabilities, as classes x answers. Each answer has a row and a forecaster's index."""
    total = given.sum(axis=0)
    sound = (abs(total - 1) <= SUM_TOLERANCE) & (given >= 0).all(axis=0)
    faulty = ~sound & ~np.isnan(given).all(axis=0)
    if faulty.any():
        at = int(faulty.argmax())
        model = outputs.forecasters[models[at]]
        found = ", ".join(
            f"{model + suffix!r} is {'empty' if np.isnan(value) else f'{value:g}'}"
            for suffix, value in zip(outputs.suffixes, given[:, at], strict=True)
        )
        raise table.refusal(
            f"{found}. Probabilities lie between 0 and 1 and sum to 1. Correct them, or leave "
            "them all empty.",
            int(rows[at]),
        )
    return np.asarray(given / total)
