"""A row's robust centre: what `auto` forecasts before it has learned anything."""

from ....core.arrays import Floats
from ....core.jit import inline
from ....core.jit.lanes import Lanes, lanes, maximum, minimum, muladd, total
from ..protocol import Row


@inline
def clipped(values: Lanes, limit: Lanes) -> Lanes:
    return minimum(maximum(values, -limit), limit)


@inline
def robust_centre(
    prior: Floats, row: Row, output: int, median: float, distance: float, error: float
) -> tuple[float, float]:
    """Return the winsorised mean of the forecasts, and their spread.

    `distance` is their mean distance from the median. One wild forecast can set that, so it is
    measured again with the distances held to about the last result: twice, and then for as long as
    it falls steeply and is far above the usual `error`. For normal forecasts the spread comes to
    about their standard deviation.
    """
    mass: Lanes = 0.0
    for k in lanes(row.width(prior)):
        mass = muladd(prior[row.at(k)], row.read(output, k)[1], mass)
    share, limit = 1.0 / total(mass), distance
    for attempt in range(40):
        summed: Lanes = 0.0
        for k in lanes(row.width(prior)):
            values, presence = row.read(output, k)
            summed = muladd(
                prior[row.at(k)] * presence, minimum(abs(values - median), limit), summed
            )
        before, distance = distance, share * total(summed)
        if attempt and not 0.55 * before > distance > error > 0.0:
            break
        limit = 1.5 * distance
    shift: Lanes = 0.0
    for k in lanes(row.width(prior)):
        values, presence = row.read(output, k)
        shift = muladd(prior[row.at(k)] * presence, clipped(values - median, 2.0 * distance), shift)
    return median + share * total(shift), 2.0 * distance
