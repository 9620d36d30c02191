"""Speed of the convex learners beside their peers, and their wealth on the NYSE portfolio data.

    uv run --group bench --with universal-portfolios --with six --with "pandas<3" benchmarks/convex.py

universal-portfolios brings the data, needs `six`, and gives NaN under pandas 3. Each figure is the
least CPU time of several alternating runs, with construction and input checks included. The script
fails if a wealth is not the known one.
"""

import time
import warnings
from collections.abc import Callable

import numpy as np
from river import linear_model, optim
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from universal import algos, tools

import expweights as ew

RNG = np.random.default_rng(0)


def compare(name: str, rounds: int, peer: Callable, ours: Callable, repeats: int = 9) -> None:
    ours()
    times = np.empty((repeats, 2))
    for run in range(repeats):
        for side, work in enumerate((peer, ours)):
            start = time.process_time()
            work()
            times[run, side] = time.process_time() - start
    theirs, own = 1e6 * times.min(axis=0) / rounds
    print(f"| {name} | {theirs:.3g} | {own:.3g} | {theirs / own:.3g} |", flush=True)


def regression(rounds: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    X = RNG.normal(size=(rounds, d))
    return X, X @ RNG.normal(size=d) / np.sqrt(d) + RNG.normal(size=rounds)


def descent(name: str, X: np.ndarray, y: np.ndarray, step: float) -> None:
    """Time the same steps in the same order, and then each side's own defaults."""
    plain = {"penalty": None, "fit_intercept": False, "shuffle": False, "learning_rate": "constant"}
    space = ew.Reals(X.shape[1])
    for label, options, own_step in [
        ("constant step", {**plain, "eta0": 2 * step}, step),
        ("defaults", {}, None),
    ]:
        compare(
            f"Gradient descent, {name}, {label}: scikit-learn",
            len(y),
            lambda options=options: SGDRegressor(max_iter=1, tol=None, **options).fit(X, y),
            lambda s=own_step: ew.play(ew.GradientDescent(space, s), X, y, keep_actions=False),
        )


def newton(d: int) -> None:
    X, y = regression(10_000, d)
    rows = [dict(enumerate(x)) for x in X.tolist()]

    def river() -> None:
        model = linear_model.LinearRegression(optim.Newton(), intercept_lr=0.0)
        for row, target in zip(rows, y.tolist(), strict=True):
            model.learn_one(row, target)

    def streamed() -> None:
        learner = ew.OnlineNewtonStep(ew.Reals(d))
        for x, target in zip(X, y.tolist(), strict=True):
            learner.update(2 * (learner.predict() @ x - target) * x)

    def replayed() -> None:
        ew.play(ew.OnlineNewtonStep(ew.Reals(d)), X, y)

    compare(f"ONS, d = {d}, play: River", len(y), river, replayed, 3)
    compare(f"ONS, d = {d}, row by row: River", len(y), river, streamed, 3)


def portfolios() -> None:
    prices = tools.dataset("nyse_o")
    relatives = (prices / prices.shift()).fillna(1.0).to_numpy()
    simplex = ew.Simplex(prices.shape[1])
    for name, peer, make, low, high in [
        ("EG", algos.EG(0.05), lambda: ew.ExponentiatedGradient(simplex, 0.05), 26.70275, 26.70285),
        ("ONS", algos.ONS(), lambda: ew.OnlineNewtonStep(simplex), 24, 27),
    ]:

        def wealth(make: Callable = make) -> float:
            return ew.play(make(), relatives, loss="log_wealth").wealth[-1]

        assert low < wealth() < high
        label = f"{name}, NYSE, wealth {wealth():.4f}: universal-portfolios"
        compare(label, len(prices), lambda p=peer: p.run(prices, log_progress=False), wealth, 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Work: peer | Peer, µs a round | Ours | Ratio |\n|---|---|---|---|")
    descent("d = 20", *regression(500_000, 20), step=2e-3)
    descent("d = 1000", *regression(20_000, 1000), step=5e-5)
    rows = sparse.random_array((100_000, 100_000), density=5e-4, format="csr", rng=RNG)
    descent("50 of 100,000 features", rows, rows @ RNG.normal(size=100_000), step=0.01)
    newton(20)
    portfolios()
