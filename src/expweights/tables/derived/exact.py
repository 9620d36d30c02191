"""Find columns that equal a formula of the outcomes, to within their rounding.

A good forecast is close to such a formula too, but keeps an error of its own. One that equals the
outcome itself, or that plus a constant, is taken for exactly right: no formula here claims it.

Each test takes `columns`, with a line of values on the history's rows for each, and the `units`
that they are rounded to. It returns a verdict for each column.
"""

from __future__ import annotations

import numpy as np

from ...core.arrays import Floats, Ints
from ..table import Mask
from .history import HALF_WINDOWS, SPANS, History

POWERS_OF_TEN = 10.0 ** np.arange(6, -9, -1)
# The relative error of a number kept in single precision, or written with seven digits.
PRECISION = 1e-6
# Rounding to a unit leaves a root mean square error of 0.29 units. This allows for chance.
ROUNDING_ERROR = 0.38
# A factor that changes now and then, as a rate of exchange does, is constant on so many rows.
BLOCK_ROWS = 6
# An honest forecaster may fit a line this well with a chance of at most exp(-LEAST_EVIDENCE).
LEAST_EVIDENCE = 16
# A weighted average has at most so many earlier outcomes, and so many more rows than weights.
MOST_LAGS, LEAST_SPARE_ROWS = 52, 6
# A moving quantile must explain so many rows that no honest formula does.
LEAST_EXPLAINED = 5


def rounding_units(lines: Floats) -> Floats:
    """For each line, the largest power of ten that all its values are multiples of, or 0."""
    scaled = lines[:, None] / POWERS_OF_TEN[:, None]
    is_whole = np.asarray(~(abs(scaled - np.rint(scaled)) > 1e-13 * abs(scaled)).any(axis=2))
    return np.where(is_whole.any(axis=1), POWERS_OF_TEN[is_whole.argmax(axis=1)], 0)


def are_rescaled(history: History, columns: Floats, units: Floats) -> Mask:
    """Whether a column is a * outcome + b: on all rows, in each series, or on most short blocks."""
    rows = np.arange(len(history.runs))
    in_run = rows - np.searchsorted(history.runs, history.runs)
    partitions = (rows[:1], rows[in_run == 0], rows[in_run % BLOCK_ROWS == 0])
    found = [_are_lines(history, columns, units, starts) for starts in partitions]
    return np.asarray(np.any(found, axis=0))


def _are_lines(history: History, columns: Floats, units: Floats, starts: Ints) -> Mask:
    """Whether a column is a line in the outcome on most of the blocks of rows with these starts."""
    y, steps = history.lagged[0], np.arange(len(history.runs), dtype=np.float64)
    block = np.searchsorted(starts, steps, side="right") - 1

    def total(lines: Floats) -> Floats:
        sums: Floats = np.add.reduceat(np.where(np.isnan(lines), 0, lines), starts, axis=-1)
        return sums

    def fit(term: Floats) -> tuple[Floats, Floats, Floats]:
        """A line's root mean square error and slope, and the rows beyond the two that fix it."""
        pair = np.where(np.isfinite(columns + term + y), np.broadcast_arrays(columns, term), np.nan)
        count = total(np.isfinite(pair[0]) * 1.0)
        column, term = pair - (total(pair) / count)[..., block]
        slope = np.nan_to_num(total(column * term) / total(term**2))
        spare = np.where(count > 2, count - 2, np.nan)
        return np.sqrt(total((column - slope[:, block] * term) ** 2) / spare), slope, spare

    error, slope, spare = fit(y)
    # The outcome may have been rounded after the column was computed from it.
    rounded = np.hypot(units[:, None], slope * rounding_units(y[None]))
    size = np.sqrt(total(columns**2 + (slope[:, block] * y) ** 2) / (spare + 2))
    limits = ROUNDING_ERROR * np.array(np.broadcast_arrays(units[:, None], rounded))
    limits += PRECISION * size
    fits = error <= limits
    # That rounding would leave an error of its own size, and not a far smaller one.
    fits[1] &= error >= limits[1] / 2.5
    if not fits.any():
        return np.zeros(len(columns), np.bool_)
    # An honest column may be right but for a bias, a trend, or a line in the previous outcome.
    errors = columns - y
    errors -= (total(errors) / (spare + 2))[..., block]
    rivals = [np.sqrt(total(errors**2) / (spare + 1)), fit(steps)[0]]
    honest_error = np.fmin.reduce([*rivals, fit(history.lagged[1])[0]])
    # A dry day's forecast is often exactly right, so rows count only for their distinct outcomes.
    order = np.lexsort([y, block])
    is_new = np.ones(len(y))
    is_new[order[1:]] = (np.diff(y[order]) != 0) | (np.diff(block[order]) != 0)
    distinct = total(is_new + 0 * (columns + y))
    is_telling = (honest_error > 3 * limits) & (distinct > 3)
    holds = is_telling & fits
    tests = np.minimum(spare, 3 * (distinct - 2))
    evidence = np.where(holds, tests * np.log(honest_error / limits), 0).sum(axis=-1)
    is_usual = 5 * holds.sum(axis=-1) >= 3 * is_telling.sum(axis=-1)
    return np.asarray((is_usual & (evidence >= LEAST_EVIDENCE)).any(axis=0))


def are_weighted_averages(history: History, columns: Floats, units: Floats) -> Mask:
    """Whether a column is a weighted sum of outcomes that needs its row's own, or later ones."""
    found = np.zeros(len(columns), np.bool_)
    lags = np.arange(MOST_LAGS + 1)
    leads = np.minimum(lags // 5, HALF_WINDOWS[-1])
    is_known = np.isfinite(history.lagged)
    is_complete = np.logical_and.accumulate(is_known[lags])
    is_complete &= np.logical_and.accumulate(is_known[-np.arange(leads[-1] + 1)])[leads]
    # Columns that are given on the same rows share one decomposition.
    alike: dict[bytes, list[int]] = {}
    for at, is_given in enumerate(np.isfinite(columns)):
        alike.setdefault(is_given.tobytes(), []).append(at)
    for members in alike.values():
        usable = is_complete & np.isfinite(columns[members[0]])
        spare = usable.sum(axis=1) - (lags + leads + 2)
        longest = int((spare >= np.maximum(LEAST_SPARE_ROWS, lags / 2)).sum()) - 1
        if longest < 1:
            continue
        rows = usable[longest]
        own, y = columns[members][:, rows], history.lagged[0, rows]
        terms = history.lagged[np.r_[1 : longest + 1, -leads[longest] : 1]][:, rows]
        # Rows with the same outcomes, as in a run of zeros, do not test the weights again.
        degrees = len({row.tobytes() for row in terms.T}) - len(terms) - 1
        if degrees < LEAST_SPARE_ROWS:
            continue
        error, past_error = _misfits(own, terms, longest)
        limit = ROUNDING_ERROR * 2**0.5 * units[members] + PRECISION * abs(own).max(axis=1)
        # Neither earlier outcomes alone nor a line in the outcome may explain the column.
        honest_error = np.minimum(past_error, _misfits(own, y[None], 1)[0])
        factor = max(1.5, np.exp(LEAST_EVIDENCE / degrees))
        found[members] = (error <= limit) & (honest_error > factor * limit)
    return found


def _misfits(columns: Floats, terms: Floats, first: int) -> tuple[Floats, Floats]:
    """Each column's root mean square error when fitted to all the terms, and to the first ones."""
    basis = np.linalg.qr(np.vstack([np.ones(terms.shape[1]), terms]).T)[0]
    parts = np.einsum("cr,rt->ct", columns, basis)
    squares = ((columns - np.einsum("ct,rt->cr", parts, basis)) ** 2).sum(axis=1)
    partial = squares + (parts[:, first + 1 :] ** 2).sum(axis=1)
    spare = terms.shape[1] - 1
    return np.sqrt(squares / (spare - len(terms))), np.sqrt(partial / (spare - first))


def are_moving_quantiles(history: History, columns: Floats, units: Floats) -> Mask:
    """Whether a column is the median, least or greatest of outcomes that include its row's own."""
    found = np.zeros(len(columns), np.bool_)
    tolerance = 0.5001 * units[:, None] + PRECISION * abs(columns) + 1e-300
    present = _moving_quantiles(history, [span for span in SPANS if span != (0, 1)])
    gaps = abs(columns[:, None] - present)
    holds, fails = gaps <= tolerance[:, None], gaps > tolerance[:, None]
    held, failed = holds.sum(axis=2), fails.sum(axis=2)
    hits = np.argwhere((held >= LEAST_EXPLAINED) & (20 * failed <= held))
    if not len(hits):
        return found
    earlier = [(1, end) for start, end in SPANS[1:] if not start]
    earlier += [(1, end + 1) for _, end in earlier[:-1]]
    rivals = np.vstack([history.lagged[:1], _moving_quantiles(history, earlier)])
    for at in np.unique(hits[:, 0]):
        formulas = hits[hits[:, 0] == at, 1]
        # A column may also keep its value: the median of small counts hardly moves.
        earlier_value = history.before(columns[at])
        own = np.vstack([rivals, np.where(np.isnan(earlier_value), columns[at], earlier_value)])
        # A rival that misses by one unit of rounding is weak evidence.
        misses = abs(columns[at] - own) / tolerance[at]
        weights = np.where(misses <= 1, 0, np.where(misses <= 3, 0.25, 1))
        explained = (holds[at, formulas, None] * weights).sum(axis=2).min(axis=1)
        found[at] = (explained >= LEAST_EXPLAINED + 4 * failed[at, formulas]).any()
    return found


def _moving_quantiles(history: History, spans: list[tuple[int, int]]) -> Floats:
    """The median, the least and the greatest of the outcomes in each span of lags."""
    lines = []
    for start, end in spans:
        ranked = np.sort(history.lagged[np.arange(start, end)].T, axis=1).T
        median = (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2
        # NaN sorts last, so this empties the windows that lack an outcome.
        lines += [median + 0 * ranked[-1], ranked[0] + 0 * ranked[-1], ranked[-1]]
    return np.array(lines)
