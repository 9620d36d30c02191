"""Speed of the bandits at d = 20, beside Vowpal Wabbit: `python benchmarks/bandits.py`.

Each figure is the least CPU time of several runs, input checks included. The yardstick is Hedge on
ten experts as a NumPy loop. Vowpal Wabbit solves a different problem, with features that may change
each round, so its rows compare the cost of a call and nothing else. It is given ready-made text,
and no action is drawn from its probabilities.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import vowpalwabbit
from timing import yardstick

import expweights as ew

D, ACTIONS, ARMS = 20, 50, 10
RNG = np.random.default_rng(0)
LISTED = RNG.normal(size=(ACTIONS, D))
LISTED /= np.linalg.norm(LISTED, axis=1, keepdims=True)
LOSSES = RNG.normal(size=D) + 0.5 * RNG.normal(size=(100_000, D))
LOSSES /= np.abs(LOSSES).sum(axis=1, keepdims=True)
CUBE = ew.Box(-np.ones(D), 1)
FACES = ew.Polytope(np.vstack([np.eye(D), -np.eye(D)]), np.ones(2 * D))
CASES = [
    (ew.LinearBandit, f"{ACTIONS} actions", LISTED, 100_000),
    (ew.LinearBandit, "ball", ew.Ball(D), 100_000),
    (ew.LinearBandit, "box", CUBE, 100_000),
    (ew.LinearBandit, "simplex", ew.Simplex(D), 100_000),
    (ew.LinearBandit, "L1 ball", ew.L1Ball(D), 100_000),
    (ew.LinearBandit, f"polytope, {2 * D} faces", FACES, 5_000),
    (ew.Scrible, "ball", ew.Ball(D), 100_000),
    (ew.Scrible, "box", CUBE, 100_000),
    (ew.Scrible, f"polytope, {2 * D} faces", FACES, 20_000),
]


def microseconds(make: Callable[[], object], work: Callable, rounds: int) -> float:
    """Return the cost of a round of `work(make(), rows)`, not counting `make`."""
    times = []
    for _ in range(5):
        subject, start = make(), time.process_time()
        work(subject, LOSSES[:rounds])
        times.append(time.process_time() - start)
    return 1e6 * min(times) / rounds


def stream(bandit: ew.Learner, rows: np.ndarray) -> None:
    for row in rows:
        bandit.update(bandit.predict().dot(row))


def features(vector: np.ndarray) -> str:
    return "| " + " ".join(f"x{j}:{value:.4f}" for j, value in enumerate(vector))


CONTEXT, DESCRIPTIONS = features(LISTED[0]), [features(action) for action in LISTED]


def wabbit_arms(workspace: vowpalwabbit.Workspace, rows: np.ndarray) -> None:
    labelled = [f"{arm + 1}:{LOSSES[0, arm]:.4f}:0.1 {CONTEXT}" for arm in range(ARMS)]
    for t in range(len(rows)):
        workspace.predict(CONTEXT)
        workspace.learn(labelled[t % ARMS])


def wabbit_actions(workspace: vowpalwabbit.Workspace, rows: np.ndarray) -> None:
    labelled = [f"0:0.5:0.1 {DESCRIPTIONS[0]}", *DESCRIPTIONS[1:]]
    for _ in rows:
        workspace.predict(DESCRIPTIONS)
        workspace.learn(labelled)


def main() -> None:
    loop = 1e6 * yardstick()
    print(f"Microseconds a round, and speed as a multiple of the NumPy loop's {loop:.2f}")
    print(f"{'':42}{'ew.play':>16}{'predict, update':>20}")
    for learner, name, actions, rounds in CASES:
        make = partial(learner, actions, horizon=rounds, seed=0)
        costs = microseconds(make, ew.play, rounds), microseconds(make, stream, rounds // 5)
        cells = "".join(f"{cost:11.2f} {loop / cost:6.2f}x" for cost in costs)
        print(f"{f'{learner.__name__}, {name}':40}{cells}")
    for name, option, work, rounds in [
        (f"{ARMS} arms", f"--cb_explore {ARMS}", wabbit_arms, 10_000),
        (f"{ACTIONS} actions", "--cb_explore_adf", wabbit_actions, 500),
    ]:
        cost = microseconds(partial(vowpalwabbit.Workspace, f"{option} --quiet"), work, rounds)
        print(f"{f'Vowpal Wabbit, {name}':59}{cost:11.2f} {loop / cost:6.2f}x")


if __name__ == "__main__":
    main()
