"""Score finished forecasts, beside the plain mean and median. This is NumPy: nothing compiles.

Forecasts here are forecasters x outputs x rows, so that every loop runs along the rows. A *cell* is
one output of one row. It counts if it has both a forecast and an outcome.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.callbacks import CalledLoss
from .losses import Task
from .medians import LEAST_SIZE, MOST_ARRAYS, middle_values
from .rounds import DENSE, Members

BLOCK_VALUES = 2**16
"""Tables are read in blocks of about this many forecasts, which stay in the processor's cache."""

OURS, MEAN, MEDIAN, FIRST_FORECASTER = range(4)
"""The contestants in a `Tally`."""

Mask = NDArray[np.bool]


def forecasters(count: int) -> slice:
    return slice(FIRST_FORECASTER, FIRST_FORECASTER + count)


def point_output(task: Task) -> int | None:
    """Return the output whose errors are measured: the only one, or the median among quantiles."""
    if not task.quantiles:
        return None if task.classes else 0
    loss: Any = task.loss
    return next(iter(np.flatnonzero(np.abs(loss.levels - 0.5) < 1e-9).tolist()), None)


def error_measures(
    points: Floats, size: Floats, error: Floats, absolute: Floats, square: Floats
) -> dict[str, Floats]:
    """Return MAE, RMSE, bias and WAPE from the sums that a `Tally` describes."""
    count = np.where(points > 0, points, np.nan)
    return {
        "mae": absolute / count,
        "rmse": np.sqrt(square / count),
        "bias": error / count,
        "wape": absolute / np.where(size > 0, size, np.nan),
    }


def blocks(forecasts: Floats) -> Iterator[slice]:
    step = max(BLOCK_VALUES // max(forecasts[:1].size, 1), 64)
    return (slice(first, first + step) for first in range(0, len(forecasts), step))


def cell_losses(task: Task, forecasts: Floats, outcomes: Floats) -> Floats:
    """Return the loss of each cell of ... x outputs x rows, or NaN where it does not count."""
    loss: Any = task.loss
    if isinstance(loss, CalledLoss):
        forecasts, outcomes = np.broadcast_arrays(forecasts, outcomes)
        counts, losses = ~np.isnan(forecasts + outcomes), np.full(forecasts.shape, np.nan)
        pairs = zip(forecasts[counts].tolist(), outcomes[counts].tolist(), strict=True)
        losses[counts] = [loss.values.function(*pair) for pair in pairs]
        return losses
    with np.errstate(all="ignore"):
        losses = loss.value(forecasts, outcomes, np.arange(task.outputs)[:, None])
    if task.probabilities:
        losses = np.where(np.isnan(forecasts + outcomes), np.nan, losses)
    return np.asarray(losses)


def zeroed(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0.0, values)


def ratio(above: Any, below: Any) -> Floats:
    """Divide losses. Two that are both 0 are level; one that is negative has no ratio."""
    with np.errstate(all="ignore"):
        quotient = np.where(above == below, 1.0, np.divide(above, below))
    return np.where((above < 0) | (below < 0), np.nan, quotient)


def baselines(task: Task, forecasts: Floats) -> Floats:
    """Return the plain mean and median, 2 x outputs x rows, of forecasters x outputs x rows."""
    count = len(forecasts)
    mean = forecasts.sum(axis=0) / count
    if np.isnan(mean).any():
        ordered = np.sort(forecasts.T, axis=-1).T
        awake = (ordered == ordered).sum(axis=0, keepdims=True)
        low, high = (np.take_along_axis(ordered, at // 2, axis=0)[0] for at in (awake - 1, awake))
        with np.errstate(invalid="ignore"):
            mean = zeroed(forecasts).sum(axis=0) / awake[0]
    elif count <= MOST_ARRAYS and mean.size >= LEAST_SIZE:
        low, high = middle_values(forecasts)
    else:
        low, high = np.sort(forecasts.T, axis=-1).T[[(count - 1) // 2, count // 2]]
    both: Floats = np.stack([mean, 0.5 * (low + high)])
    if task.classes:
        whole = both.sum(axis=1, keepdims=True)
        both = np.divide(both, whole, out=np.full_like(both, 1 / task.outputs), where=whole != 0)
    if task.quantiles:
        # Means over different forecasters may cross. A level that nobody gave stays empty.
        by_row = both.transpose(0, 2, 1)
        rising = np.sort(by_row, axis=-1)
        by_row[by_row == by_row] = rising[rising == rising]
    return both


@dataclass(frozen=True)
class Tally:
    """Sums for each contestant, or for each contestant and group, over the cells that it answered."""

    loss: Floats
    mean_loss: Floats  # The plain mean's, on those cells.
    our_loss: Floats  # Ours, on those cells.
    cells: Floats
    rows: Floats
    points: Floats  # The cells of `point_output`, which the remaining sums are over.
    size: Floats  # The outcomes' absolute values.
    error: Floats  # Forecast less outcome.
    absolute: Floats
    square: Floats

    @property
    def error_measures(self) -> dict[str, Floats]:
        return error_measures(self.points, self.size, self.error, self.absolute, self.square)

    @property
    def ours_relative(self) -> Floats:
        return np.where(self.cells > 0, ratio(self.our_loss, self.loss), np.nan)

    @property
    def relative_to_mean(self) -> Floats:
        return np.where(self.cells > 0, ratio(self.loss, self.mean_loss), np.nan)

    def average(self, task: Task) -> Floats:
        """Return the loss per row: summed over classes, but averaged over quantile levels."""
        counts = self.rows if task.classes else self.cells
        return self.loss / np.where(counts > 0, counts, np.nan)

    def __getitem__(self, index: Any) -> "Tally":
        return Tally(*(sums[index] for sums in vars(self).values()))

    def with_loss(self, loss: float) -> "Tally":
        """Return the tally of another contestant on the same cells, whose errors are unknown."""
        return replace(self, loss=np.asarray(loss), points=0 * self.points, size=0 * self.size)

    def over_groups(self) -> "Tally":
        return Tally(*(sums.sum(axis=-1) for sums in vars(self).values()))

    def _standing(self) -> tuple[Floats, Mask]:
        """Return each one's loss for the plain mean's on the same cells, and who is irregular.

        Those who answered less than half as often as the most diligent are, and rank last.
        """
        relative, is_irregular = self.relative_to_mean, 2 * self.cells < self.cells.max(axis=0)
        excess = (self.loss - self.mean_loss) / np.where(self.cells > 0, self.cells, np.nan)
        has_ratios = (np.isfinite(relative) | is_irregular).all(axis=0)
        return np.where(has_ratios, relative, excess), is_irregular

    def ranking(self) -> Ints:
        return np.lexsort(self._standing(), axis=0)

    def best(self) -> Ints:
        merit, is_irregular = self._standing()
        return np.asarray(np.where(is_irregular, np.inf, merit).argmin(axis=0))


@dataclass(frozen=True)
class Scored:
    """How a forecast, the baselines, each forecaster and each rival did."""

    tally: Tally  # Contestants x groups.
    # Ours, the mean's and the median's loss in each row, summed over outputs; 0 where none counts.
    row_losses: Floats
    row_cells: NDArray[Any]  # How many of each row's cells count.


def score(
    task: Task,
    forecasts: Floats,
    outcomes: Floats,
    ours: Floats | None = None,
    group_starts: Ints | None = None,
    rivals: Sequence[Floats] = (),
    members: Members = DENSE,
    everyone: int = 0,
) -> Scored:
    """Score `ours`, rows x outputs, or else the plain mean, beside rows x outputs x forecasters.

    `rivals` are shaped like ours. They are no part of the baselines, and come last in the tally.
    Sparse forecasts have `members`, as in `Rounds`, which are indices below `everyone`.
    """
    (rows, outputs, count), is_sparse = forecasts.shape, members.shape[1] > 0
    everyone = everyone if is_sparse else count
    group_starts = np.array([0, rows]) if group_starts is None else group_starts
    contestants = FIRST_FORECASTER + count + len(rivals)
    sums = np.zeros((len(fields(Tally)), contestants - count + everyone, len(group_starts) - 1))
    row_losses = np.empty((FIRST_FORECASTER, rows))
    row_cells = np.empty(rows, np.min_scalar_type(outputs))
    occupied = np.flatnonzero(np.diff(group_starts))
    starts, point = group_starts[occupied], point_output(task)
    for block in blocks(forecasts):
        said = np.empty((contestants, outputs, len(outcomes[block])))
        said[forecasters(count)] = forecasts[block].T
        said[MEAN : MEDIAN + 1] = baselines(task, said[forecasters(count)])
        said[OURS] = said[MEAN] if ours is None else ours[block].T
        for at, rival in enumerate(rivals, FIRST_FORECASTER + count):
            said[at] = rival[block].T
        first = np.searchsorted(starts, block.start, side="right") - 1
        groups = slice(first, np.searchsorted(starts, block.stop))
        cuts = np.maximum(starts[groups] - block.start, 0)
        cuts = np.arange(said.shape[-1]) if is_sparse else cuts
        losses = cell_losses(task, said, outcomes[block])
        counts = ~np.isnan(losses[OURS] + losses[MEAN])
        added = np.zeros((len(sums), contestants, len(cuts)))
        gaps = _sum_losses(losses, counts, cuts, added[:5])
        if point is not None:
            _sum_errors(said[:, point], outcomes[block], counts[point], gaps, cuts, added[5:])
        if is_sparse:
            of_row = np.searchsorted(group_starts, block.start + cuts, side="right") - 1
            _add_by_member(sums, added, members[block], of_row)
        else:
            sums[:, :, occupied[groups]] += added
        losses[:FIRST_FORECASTER].sum(axis=1, out=row_losses[:, block])
        row_cells[block] = counts.sum(axis=0, dtype=row_cells.dtype)
    return Scored(Tally(*sums), row_losses, row_cells)


def _add_by_member(sums: Floats, by_row: Floats, members: Members, groups: Ints) -> None:
    """Add sums x columns x rows to sums x contestants x groups."""
    who = np.repeat(np.arange(by_row.shape[1])[:, None], len(members), axis=1)
    who[forecasters(members.shape[1]).stop :] += sums.shape[1] - by_row.shape[1]
    who[forecasters(members.shape[1])] = np.where(members.T < 0, -1, FIRST_FORECASTER + members.T)
    cells = np.flatnonzero(who >= 0)
    places = (who * sums.shape[2] + groups).ravel()[cells]
    for total, values in zip(sums, by_row, strict=True):
        np.add.at(total.ravel(), places, values.ravel()[cells])


def paired_losses(task: Task, first: Floats, second: Floats, outcomes: Floats) -> Floats:
    """Return two forecasts' losses in each row, on the cells that both answered, and their count."""
    paired = np.empty((3, len(outcomes)))
    for block in blocks(first):
        losses = cell_losses(task, np.stack([first[block].T, second[block].T]), outcomes[block])
        counts = ~np.isnan(losses[0] + losses[1])
        paired[:2, block], paired[2, block] = np.where(counts, losses, 0).sum(1), counts.sum(0)
    return paired


def _summed(values: Any, cuts: Ints) -> Floats:
    """Sum the last axis within each group."""
    if len(cuts) == 1:
        return np.asarray(np.einsum("...i->...", values.astype(np.float64, copy=False))[..., None])
    return np.add.reduceat(values, cuts, axis=-1, dtype=np.float64)


def _sum_losses(losses: Floats, counts: Mask, cuts: Ints, sums: Floats) -> Ints:
    """Write a block's share of a `Tally`'s first five sums. Return who missed a cell that counts.

    Masks are slow, so only those contestants get one. Cells that do not count are set to 0.
    """
    loss, mean_loss, our_loss, cells, rows = sums
    if not counts.all():
        outputs, unscored = np.nonzero(~counts)
        losses[:, outputs, unscored] = 0.0
    loss[:] = _summed(losses, cuts).sum(axis=1)
    mean_loss[:], our_loss[:] = loss[MEAN], loss[OURS]
    cells[:] = _summed(counts, cuts).sum(axis=0)
    rows[:] = cells if len(counts) == 1 else _summed(counts.any(axis=0), cuts)
    if len(gaps := np.flatnonzero(np.isnan(loss).any(axis=1))):
        own = losses[gaps]
        answered = (own == own) & counts
        for total, values in ((loss, own), (mean_loss, losses[MEAN]), (our_loss, losses[OURS])):
            total[gaps] = _summed(np.where(answered, values, 0.0), cuts).sum(axis=1)
        cells[gaps] = _summed(answered, cuts).sum(axis=1)
        rows[gaps] = cells[gaps] if len(counts) == 1 else _summed(answered.any(axis=1), cuts)
    return gaps


def _sum_errors(
    points: Floats, outcomes: Floats, counts: Mask, gaps: Ints, cuts: Ints, sums: Floats
) -> None:
    """Write a block's share of a `Tally`'s other sums. It overwrites the points."""
    answers, size, error, absolute, square = sums
    errors, sizes = np.subtract(points, outcomes, out=points), np.abs(outcomes)
    if not counts.all():
        unscored = np.flatnonzero(~counts)
        errors[:, unscored] = sizes[unscored] = 0.0
    answers[:], size[:] = _summed(counts, cuts), _summed(sizes, cuts)
    if len(gaps):
        own = errors[gaps]
        answered = (own == own) & counts
        errors[gaps] = np.where(answered, own, 0.0)
        answers[gaps], size[gaps] = _summed(answered, cuts), _summed(answered * sizes, cuts)
    error[:] = _summed(errors, cuts)
    absolute[:] = _summed(np.abs(errors, out=errors), cuts)
    if len(cuts) == 1:
        square[:, 0] = np.einsum("ki,ki->k", errors, errors)
    else:
        square[:] = _summed(np.square(errors, out=errors), cuts)
