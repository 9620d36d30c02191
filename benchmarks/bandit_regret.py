"""Regret of the two bandits against T and against d: `python benchmarks/bandit_regret.py`.

Prints the means over seeds and their slopes on logarithmic axes, and draws docs/images/bandits.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import expweights as ew

SEEDS, BLOCK = 4, 1000
HORIZONS, AT_DIMENSION = [10**3, 10**4, 10**5, 10**6], 8
DIMENSIONS, AT_HORIZON = [2, 4, 8, 16, 32], 10**6
COLOURS = {ew.LinearBandit: "#0072b2", ew.Scrible: "#d55e00"}
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "bandits.png"


def problem(shape: str, d: int, switching: bool) -> tuple[object, np.ndarray, np.ndarray]:
    """Return a domain, a block of loss vectors whose extreme losses are ±1, and the best action.

    A vector is a fixed one plus noise. Switching negates the last 25 of every 100.
    """
    rng = np.random.default_rng(d)
    rows = rng.choice([-1.0, 1.0], d) + 0.5 * rng.normal(size=(BLOCK, d))
    rows /= np.linalg.norm(rows, 1 if shape == "cube" else 2, axis=1, keepdims=True)
    if switching:
        rows[np.arange(BLOCK) % 100 >= 75] *= -1
    total = rows.sum(axis=0)
    if shape == "cube":
        return ew.Box(-np.ones(d), 1), rows, -np.sign(total)
    return ew.Ball(d), rows, -total / np.linalg.norm(total)


def mean_regret(learner: type, shape: str, d: int, horizon: int, switching: bool) -> list[float]:
    """Return the mean regret and the bound."""
    domain, block, best = problem(shape, d, switching)
    rows, regrets = np.tile(block, (min(horizon, 50_000) // BLOCK, 1)), []
    for seed in range(SEEDS):
        bandit = learner(domain, horizon, seed)
        while bandit.rounds < horizon:
            ew.play(bandit, rows, keep_actions=False)
        regrets.append(bandit.regret(best))
    return [np.mean(regrets), bandit.bound(best)]


def sweep(learner: type, shape: str, along: str, switching: bool) -> tuple[list[int], np.ndarray]:
    sizes = HORIZONS if along == "T" else DIMENSIONS
    cases = [(AT_DIMENSION, n) if along == "T" else (n, AT_HORIZON) for n in sizes]
    results = np.array([mean_regret(learner, shape, *case, switching) for case in cases])
    slope = np.log(results[-1, 0] / results[-3, 0]) / np.log(sizes[-1] / sizes[-3])
    cells = "".join(f"{regret:9,.0f} ({bound:7,.0f})" for regret, bound in results)
    kind = "switching" if switching else "stochastic"
    print(f"{shape} {kind:10} {learner.__name__:12} {along}^{slope:.2f}{cells}", flush=True)
    return sizes, results


def main() -> None:
    print(f"Mean regret (bound) for T = {HORIZONS} at d = {AT_DIMENSION}, or for")
    print(f"d = {DIMENSIONS} at T = {AT_HORIZON:,}. A slope spans the last three.")
    figure = Figure(figsize=(8, 6), layout="constrained")
    grid = figure.subplots(2, 2, sharex="col", sharey="col")
    for shape, panels in zip(["cube", "ball"], grid, strict=True):
        for along, panel in zip("Td", panels, strict=True):
            for learner, colour in COLOURS.items():
                sizes, results = sweep(learner, shape, along, switching=False)
                panel.loglog(sizes, results[:, 0], "o-", color=colour, label=learner.__name__)
                panel.loglog(sizes, results[:, 1], ":", color=colour, label="its bound")
                if along == "T":
                    sweep(learner, shape, along, switching=True)
            fixed = f"d = {AT_DIMENSION}" if along == "T" else f"T = {AT_HORIZON:,}"
            panel.set_title(f"{shape.capitalize()}, {fixed}")
            panel.minorticks_off()
            panel.grid(alpha=0.25)
        panels[0].set_ylabel("mean regret")
    grid[1, 0].set_xlabel("rounds T")
    grid[1, 1].set(xlabel="dimension d", xticks=DIMENSIONS, xticklabels=DIMENSIONS)
    grid[0, 0].legend(frameon=False)
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    main()
