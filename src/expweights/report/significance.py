"""Is a difference in loss more than luck? A Diebold-Mariano test for dependent rows.

Differences are summed over all the rows that forecast one time, so series and horizons may move
together in any way, as in Driscoll and Kraay. The variance of their average over time comes from its
slowest cosine waves, with Student's t for reference, as in Lazarus, Lewis, Stock and Watson, "HAR
Inference: Recommendations for Practice". Only waves slower than the dependence are used, whether
that comes from overlapping horizons or shows as autocorrelation.
"""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats, Ints
from ..tables.codes import joint


def diebold_mariano(differences: Floats, overlap: int = 1) -> tuple[float, float]:
    """Return the statistic and two-sided p-value for a mean of 0; NaN if too little is independent.

    There is a difference for each time, and `overlap` successive ones may share their surprises.

    >>> noise = np.random.default_rng(0).normal(size=400)
    >>> diebold_mariano(noise)[1] > 0.05 > diebold_mariano(noise + 0.3)[1]
    True
    """
    from scipy.fft import dct
    from scipy.special import stdtr

    if not (largest := np.abs(differences).max(initial=0.0)):
        return 0.0, 1.0
    times, scaled = len(differences), differences / largest
    centred = scaled - scaled.mean()
    correlation = (centred[1:] @ centred[:-1]) / (centred @ centred + 1e-300)
    memory = max(overlap, (1.0 + correlation) / (1.0 - correlation))
    waves = int(min(0.4 * times ** (2 / 3), times / (2 * memory)))
    if waves < 1:
        return np.nan, np.nan
    variance = np.mean(dct(centred, norm="ortho")[1 : waves + 1] ** 2)
    statistic = float(scaled.mean() * np.sqrt(times / (variance + 1e-30)))
    return statistic, float(2.0 * stdtr(waves, -abs(statistic)))


def overlap(times: Ints, series: Ints, issued: Ints, known: Ints) -> int:
    """Return how many times ahead of its series' latest known outcome a row is forecast, at most.

    `times` are ranks. The furthest twentieth is ignored, as a gap in a series is no horizon.
    """
    moments = joint(np.tile(series, 2), np.concatenate([issued, known]))
    issued, known = np.split(moments, 2)
    order = np.argsort(known, kind="stable")
    span = times.max() + 1
    latest = np.maximum.accumulate((series * span + times)[order])
    before = np.searchsorted(known[order], issued, side="right") - 1
    has_past = (before >= 0) & (series[order][before] == series)
    if not has_past.any():
        return int(span)
    ahead = (series * span + times - latest[before])[has_past]
    return max(int(np.quantile(ahead, 0.95, method="higher")), 1)
