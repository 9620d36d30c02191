"""The best sequence of forecasters with a limited number of switches, by dynamic programming.

Let C(k, t) be forecaster k's loss on the first t rows, and B(j, t) the least loss on them with j
switches. The last stretch follows some k from some row s, so

    B(j, t) = min over k of C(k, t) + min over s ≤ t of B(j - 1, s) - C(k, s).

The inner minimum is a running one, so each switch costs a few passes over the table.
"""

import numpy as np

from ...core.arrays import Floats, Ints


def best_sequences(losses: Floats, switches: int) -> Ints:
    """Return whom to follow, tables x rows, given losses of tables x forecasters x rows."""
    tables, count, rows = losses.shape
    leaders: Ints = losses.argmin(axis=1)
    if np.count_nonzero(np.diff(leaders), axis=1).max() <= switches:
        return leaders
    # No best sequence takes a row that alone costs more than a whole forecaster. Capping such rows
    # keeps one absurd forecast from swallowing the digits of all later sums.
    regrets = losses - losses.min(axis=1, keepdims=True)
    cap = 2.0 * regrets.sum(axis=2).min(axis=1)[:, None, None] + 1e-300
    running = np.zeros((tables, count, rows + 1))
    np.cumsum(np.minimum(regrets, cap), axis=2, out=running[..., 1:])
    least, work = [running.min(axis=1)], np.empty_like(running)
    for _ in range(switches):
        np.minimum.accumulate(np.subtract(least[-1][:, None], running, out=work), axis=2, out=work)
        least.append(np.add(work, running, out=work).min(axis=1))

    followed, places = np.empty_like(leaders), np.arange(rows + 1)
    every, stop = np.arange(tables), np.full(tables, rows)
    # The first stretch has nothing before it, and so starts at row 0.
    for before in [*least[-2::-1], np.where(places == 0, 0.0, np.inf)]:
        np.subtract(np.where(places <= stop[:, None], before, np.inf)[:, None], running, out=work)
        chosen = (work.min(axis=2) + running[every, :, stop]).argmin(axis=1)
        np.copyto(followed, chosen[:, None], where=places[:-1] < stop[:, None])
        stop = work[every, chosen].argmin(axis=1)
    return followed
