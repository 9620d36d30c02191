"""What the speed benchmarks share: the clock, and the yardstick that goals are stated in."""

import time
from collections.abc import Callable

import numpy as np


def least_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """Return the least CPU time of several runs, which leaves out compiling and most noise."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def make_table(rounds: int, forecasters: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return forecasts whose noise ranges from 0.5 to 2, and their outcomes."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rounds)
    noise = rng.normal(size=(rounds, forecasters)) * np.linspace(0.5, 2, forecasters)
    return y[:, None] + noise, y


def yardstick(forecasters: int = 10) -> float:
    """Return the seconds that a round of Hedge takes as a careful NumPy loop."""
    X, y = make_table(min(5000, 5_000_000 // forecasters), forecasters)

    def hedge() -> None:
        totals, predictions = np.zeros(forecasters), np.empty(len(y))
        for t, x in enumerate(X):
            weights = np.exp(-0.1 * (totals - totals.min()))
            predictions[t] = weights @ x / weights.sum()
            totals += (x - y[t]) ** 2

    return least_seconds(hedge) / len(y)
