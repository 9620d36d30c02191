"""The oracles' losses: the best forecaster, blend and sequence of each series, in hindsight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.callbacks import CalledLoss
from ..core.errors import ConvergenceError
from ..forecast.hindsight.batch import Batch
from ..forecast.hindsight.blends import fit_blend
from ..forecast.hindsight.sequences import best_sequences
from ..forecast.rounds import Rounds, widened
from ..forecast.scoring import FIRST_FORECASTER, OURS, Mask, Scored, Tally, forecasters, score
from ..forecast.sparse import by_place
from ..tables.codes import Factor
from ..tables.record import ModelRecord

MOST_VALUES, MOST_GROUPS, MOST_BLENDED = 2**20, 1000, 80
"""Limits on the cost: more values or groups are sampled, and only the best forecasters blended."""

BATCH_VALUES = 2**17
"""Groups are solved together up to about so many values, as a solver needs ten copies."""

MOST_WIDENED = 2**24
"""A crowd whose sample has more cells has only its best forecaster for an oracle."""

FEWEST_GROUPS = 16
"""A sample takes some rows of this many groups rather than all the rows of fewer."""

ROWS_PER_WEIGHT, ROWS_PER_SWITCH, MOST_SWITCHES = 3, 20, 10
"""An oracle with more freedom than this would only memorise the outcomes."""


@dataclass(frozen=True)
class OracleScores:
    totals: dict[str, Tally]  # By the oracle's name.
    sample: Tally | None  # The combination's score on the sample, if the oracles used one.


def oracle_scores(
    record: ModelRecord, outcomes: Floats, groups: Factor, scored: Scored
) -> OracleScores:
    """Score oracles that are chosen afresh for each of `groups`."""
    task, whole = record.model.task, scored.tally.over_groups()
    everyone = whole[forecasters(record.model.forecasters)]
    totals = {"best forecaster": everyone[everyone.best()]}
    if record.model.forecasters == 1:
        return OracleScores(totals, None)
    rounds, ranking = record.rounds, everyone.ranking()
    rows, lengths = _sample(
        groups, scored.row_cells > 0, task.outputs, _most_forecasters(rounds, groups)
    )
    forecasts, outcomes = rounds.forecasts[rows], outcomes[rows]
    if rounds.is_sparse:  # Each group gets columns for its own forecasters, from the best.
        owners = np.repeat(np.arange(len(lengths)), lengths)
        places, table = by_place(rounds.members[rows], owners, ranking)
        ranking = np.arange(table.shape[1])
        if len(rows) * task.outputs * len(ranking) > MOST_WIDENED:
            return OracleScores(totals, None)
        forecasts = widened(forecasts, places, len(ranking), np.nan)
    combined = whole[OURS]
    is_sample = len(rows) < combined.rows
    if is_sample or len(lengths) > 1:
        starts = np.append(0, np.cumsum(lengths))
        tally = score(task, forecasts, outcomes, record.predictions[rows], starts).tally
        combined, each = tally[OURS].over_groups(), tally[FIRST_FORECASTER:]
        totals["best forecaster"] = each[each.best(), np.arange(len(lengths))].over_groups()

    typical, count = np.median(lengths), min(len(ranking), MOST_BLENDED)
    switches = int(np.clip(typical // ROWS_PER_SWITCH, 1, MOST_SWITCHES))
    sequence = f"best sequence, {switches} switch{'es' if switches > 1 else ''}"
    among = f" of the top {count}" if count < len(ranking) else ""
    blends = {f"best convex blend{among}": True}
    if not task.probabilities and typical >= ROWS_PER_WEIGHT * count:
        blends[f"best linear blend{among}"] = False
    if isinstance(task.loss, CalledLoss):
        blends = {}  # A search would call the user's function far more often than learning did.
    top = np.sort(ranking[:count])
    losses = dict.fromkeys([*blends, sequence], 0.0)
    for positions in _padded(lengths, BATCH_VALUES // forecasts[0].size):
        known = np.where(positions >= 0, outcomes[positions], np.nan)
        batch = Batch(task, forecasts[positions].transpose(0, 3, 2, 1).copy(), known)
        followed = best_sequences(batch.row_losses, switches)
        losses[sequence] += np.take_along_axis(batch.row_losses, followed[:, None], axis=1).sum()
        batch = batch.among(top) if among else batch
        for name, convex in blends.items():
            losses[name] += _blend_loss(batch, convex)
    totals |= {name: combined.with_loss(loss) for name, loss in losses.items()}
    return OracleScores(totals, combined if is_sample else None)


def _most_forecasters(rounds: Rounds, groups: Factor) -> int:
    """The most that any one group has."""
    if not rounds.is_sparse:
        return int(rounds.forecasts.shape[2])
    span, is_given = int(rounds.members.max()) + 1, rounds.members >= 0
    pairs = np.unique((groups.codes[:, None] * span + rounds.members)[is_given])
    return int(np.bincount(pairs // span).max())


def _blend_loss(batch: Batch, convex: bool) -> float:
    try:
        return batch.total_loss(fit_blend(batch, convex)[1])
    except (ConvergenceError, np.linalg.LinAlgError):
        return np.nan  # The oracle shows no figure; the forecasts stand without it.


def _sample(groups: Factor, is_scored: Mask, outputs: int, count: int) -> tuple[Ints, Ints]:
    """Sample the scored rows, with a fixed seed. Return them by group, and each group's count."""
    rng = np.random.default_rng(0)
    counts = np.bincount(groups.codes if is_scored.all() else groups.codes[is_scored])
    budget = max(MOST_VALUES // (outputs * count), 100)
    budget = budget if counts.sum() <= budget else budget // 2
    # A blend keeps a matrix with a row and a column for each forecaster.
    most = min(MOST_GROUPS, MOST_VALUES // min(count, MOST_BLENDED) ** 2)
    chosen = rng.permutation(np.flatnonzero(counts))[:most]
    fitting = np.searchsorted(np.cumsum(counts[chosen]), budget, side="right")
    chosen = np.sort(chosen[: max(fitting, FEWEST_GROUPS)])
    is_chosen = np.zeros(groups.size, bool)
    is_chosen[chosen] = True
    rows = np.flatnonzero(is_chosen[groups.codes] & is_scored)
    if len(chosen) > 1:
        rows = rows[np.argsort(groups.codes[rows], kind="stable")]
    share, kept = budget / len(rows), []
    for own in np.split(rows, np.cumsum(counts[chosen])[:-1]):
        size = max(int(share * len(own)), 100)
        kept.append(np.sort(rng.choice(own, size, replace=False)) if size < len(own) else own)
    return np.concatenate(kept), np.array([len(own) for own in kept])


def _padded(lengths: Ints, most_rows: int) -> Iterator[Ints]:
    """For groups of similar length, yield their row indices as groups x rows, padded with -1."""
    firsts, sizes = np.cumsum(lengths) - lengths, np.log2(lengths).astype(np.int64)
    for size in np.unique(sizes):
        alike = sizes == size
        positions = np.arange(lengths[alike].max())
        padded = np.where(positions < lengths[alike, None], firsts[alike, None] + positions, -1)
        yield from np.array_split(padded, min(padded.size // max(most_rows, 1) + 1, len(padded)))
