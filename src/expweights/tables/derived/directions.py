"""Find columns that rise and fall exactly as the outcome's error, change or transform does.

Only the direction of change between nearby rows is compared, so one test covers every rounding,
unit and monotone function, such as a logarithm. A forecast may follow the outcome itself as closely
as it likes, and anything that earlier outcomes can tell.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Floats
from ..table import listing
from .history import NEIGHBOURS, SPANS, WINDOWS, History

# Of the pairs of rows, at most this share may go against a formula.
DISCORD = 0.015
# An honest explanation of a column is ruled out if this further share goes against it.
MARGIN = 0.06
# Chance explains an agreement on fewer pairs, or in a column that changes direction less often.
LEAST_PAIRS, LEAST_TURNS = 45, 6
# Errors are taken against so many of the best columns, and against their averages.
MOST_REFERENCES = 24


class _Reference(NamedTuple):
    """A forecast that an error may be taken against. An average has its worst member's error."""

    label: str
    error: float
    values: Floats


class _Group(NamedTuple):
    """Formulas of one kind, with a line of `values` each. An error's line has a reference."""

    kind: Literal["error", "change", "smoothing", "outcome"]
    values: Floats


def following_columns(
    history: History, names: Sequence[str], values: Floats, errors: Floats, suspects: Sequence[int]
) -> dict[str, str]:
    """What each suspect that follows a formula is computed from."""
    y, previous, columns = history.lagged[0], history.lagged[1], values[list(suspects)]
    if np.isfinite(y).sum() * NEIGHBOURS < LEAST_PAIRS:
        return {}
    references = list(_references(names, values, errors, suspects))
    forecasts = np.array([reference.values for reference in references])
    earlier = history.before(columns)
    groups = _formulas(history, forecasts, earlier, is_stale=False)
    present = np.vstack([group.values for group in groups])
    # Running totals and averages show their formula in their changes.
    targets = np.vstack([columns, columns - earlier])
    discord, pairs = _discord(history.moves(targets, 1), history.moves(present, 1))
    hits = np.argwhere((discord <= 4 * DISCORD) & (pairs > LEAST_TURNS))
    if not len(hits):
        return {}
    stale = np.vstack([g.values for g in _formulas(history, forecasts, earlier, is_stale=True)])
    origins = [(group.kind, line) for group in groups for line in range(len(group.values))]
    found: dict[str, str] = {}
    for target, formula in hits[np.argsort(discord[tuple(hits.T)], kind="stable")]:
        is_change, suspect = divmod(int(target), len(suspects))
        at, (kind, line) = suspects[suspect], origins[formula]
        # If X is y - F then F is y - X. The one further from the outcome is the computed one.
        if names[at] in found or (kind == "error" and references[line].error >= errors[at]):
            continue
        # A forecast that is right also changes by the outcome less its own earlier value.
        if is_change and kind in ("smoothing", "outcome"):
            moves = history.moves(np.vstack([values[at], y]))
            if _untied_discord(moves[0], moves[1:])[0] <= DISCORD:
                continue
        # In a strong season, an average of earlier outcomes keeps step with one that has today's.
        if is_change and kind != "error":
            past = previous - np.vstack([history.lagged[WINDOWS[:-1] + 1], earlier[suspect]])
            moves = history.moves(np.vstack([targets[target], present[formula], past]))
            fits = _untied_discord(moves[0], moves[1:])
            if (fits[1:] <= fits[0]).any():
                continue
        is_transform = kind == "outcome" and not is_change
        rivals = [stale[formula], *([references[line].values] if kind == "error" else [])]
        if not is_transform or _may_be_forecast(values[at], y):
            rivals.append(y - previous if is_change else y)
        if _follows(history, targets[target], present[formula], rivals):
            other = references[line].label if kind == "error" else "earlier outcomes"
            found[names[at]] = "the outcome" + ("" if is_transform else f" and {other}")
    return found


def _formulas(
    history: History, forecasts: Floats, earlier: Floats, *, is_stale: bool
) -> list[_Group]:
    """The formulas of the outcome or, if `is_stale`, the same ones of the outcome before it.

    `earlier` has each suspect's value in the previous row.
    """
    y = history.lagged[int(is_stale)]
    # A moving average changes by the outcome that joins it, less the one that leaves it.
    joins, leaves = (history.lagged[list(lags)] for lags in zip(*SPANS, strict=True))
    error = y - forecasts
    return [
        _Group("error", error),
        _Group("error", y / forecasts),
        _Group("change", y / history.lagged[WINDOWS[WINDOWS < 53]]),
        _Group("error", abs(error)),
        _Group("error", abs(error / y)),
        _Group("change", (history.before(joins) if is_stale else joins) - leaves),
        _Group("smoothing", y - earlier),
        _Group("outcome", y[None]),
    ]


def _references(
    names: Sequence[str], values: Floats, errors: Floats, suspects: Sequence[int]
) -> Iterator[_Reference]:
    """The best columns, and their usual averages."""
    order = np.argsort(errors)
    best = order[: max(np.isfinite(errors).sum(), 1)]
    for at in best[:MOST_REFERENCES]:
        yield _Reference(listing([names[at]]), errors[at], values[at])
    groups = [best[:size] for size in range(max(len(best) - 4, 2), len(best))]
    label = "an average of forecasts"
    for group in groups:
        ranked = np.sort(values[group], axis=0)
        count, each = np.isfinite(ranked).sum(axis=0), np.arange(values.shape[1])
        yield _Reference(label, errors[group[-1]], np.nansum(ranked, axis=0) / count)
        middle = ranked[(count - 1) // 2, each] + ranked[count // 2, each]
        yield _Reference(label, errors[group[-1]], middle / 2)
    for first, second in combinations(best[:4], 2):
        yield _Reference(label, errors[second], (values[first] + values[second]) / 2)
    # An error may be closer to the outcome than some of the forecasts that it averages.
    is_given = np.isfinite(values)
    given = np.where(is_given, values, 0)
    total, count = given.sum(axis=0), is_given.sum(axis=0)
    for at in suspects[:MOST_REFERENCES] if len(values) > 2 else ():
        yield _Reference(label, 0, (total - given[at]) / (count - is_given[at]))


def _discord(columns: Floats, formulas: Floats) -> tuple[Floats, Floats]:
    """For each column and formula, the share of the column's moves against it, and their number.

    A column may follow a formula upside down. A move where the formula has none counts half.
    """
    is_known = ~np.isnan(formulas)
    moved = np.where(np.isnan(columns), 0, columns).astype(np.int16)
    # Products of integers start no threads, which would cost more than such small sums do.
    pairs = np.einsum("cp,fp->cf", abs(moved), is_known.astype(np.int16))
    agreed = np.einsum("cp,fp->cf", moved, np.where(is_known, formulas, 0).astype(np.int16))
    return (1 - abs(agreed) / pairs) / 2, pairs.astype(np.float64)


def _untied_discord(column: Floats, rivals: Floats) -> Floats:
    """Like `_discord` for one column, but only where a rival moves: counts are often tied."""
    return _discord(column[None], np.where(rivals == 0, np.nan, rivals))[0].ravel()


def _follows(history: History, column: Floats, formula: Floats, rivals: list[Floats]) -> bool:
    """Whether a column follows a formula beyond chance, and far more closely than any rival."""
    moves = history.moves(
        np.vstack([np.where(np.isnan(formula), np.nan, column), formula, *rivals])
    )
    discord, pairs = (found.item() for found in _discord(moves[:1], moves[1:2]))
    others = _untied_discord(moves[0], moves[2:])
    turns = min(np.count_nonzero(np.diff(m[abs(m) > 0])) for m in moves[:2, : len(column)])
    # Few pairs leave no room for exceptions.
    allowed = DISCORD * min(pairs / LEAST_PAIRS / 2 - 0.5, 1)
    is_close = discord <= allowed and turns >= LEAST_TURNS
    return bool(is_close and not (others <= 4 * discord + MARGIN).any())


def _may_be_forecast(column: Floats, y: Floats) -> bool:
    """Whether a column in the outcomes' order is near a straight line in them, as forecasts are."""
    usable = np.isfinite(column + y)
    column, y = column[usable], y[usable]
    if len(y) < 5 or not np.ptp(y) or np.median(abs(column - y)) <= np.median(abs(y)) / 2:
        return True
    # One that drifts keeps their order only among neighbours.
    if abs(np.diff(column[np.argsort(y)])).sum() > 1.5 * np.ptp(column):
        return True
    x = (y - y.mean()) / y.std()

    def misfit(*terms: Floats) -> float:
        basis = np.transpose(terms)
        return float(np.linalg.norm(column - basis @ np.linalg.lstsq(basis, column)[0]))

    spread = float(np.linalg.norm(column - column.mean()))
    rounding = 1e-6 * spread
    straight = misfit(x**0, x) + rounding
    is_curved = straight > 3 * (misfit(x**0, x, x**2, x**3) + rounding)
    # Coarse rounding bends a line too, but leaves few values.
    is_curved |= len(np.unique(column)) > 20 and straight > 0.1 * spread
    # A logarithm of steady outcomes is nearly straight, but flat, and does not start from 0.
    is_flattened = column.std() < y.std() / 10 and misfit(y / abs(y).max()) > 3 * straight
    return not (is_curved or is_flattened)
