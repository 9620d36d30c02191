"""`Adaptive` on targets that move: `python -m benchmarks.adaptive`, from the root of the project."""

import numpy as np

import expweights as ew
from tests.experts.test_adaptive import ader, around_descent, around_squint

ROUNDS = 4000


def experts():
    """The best of 20 experts changes every 1,000 rounds."""
    found = {}
    for seed in range(9):
        rng = np.random.default_rng(seed)
        best = np.eye(20)[np.repeat(rng.permutation(20)[:8], 1000)]
        losses = 0.7 * rng.random(best.shape) + 0.3 * (1 - best)
        run = ew.play(around_squint(20), losses)
        restarted = [ew.play(ew.Squint(20), part).actions for part in np.split(losses, 8)]
        for name, actions in {
            "Adaptive": run.actions,
            "Squint": ew.play(ew.Squint(20), losses).actions,
            "Squint, restarted": np.vstack(restarted),
            "FixedShare": ew.play(ew.FixedShare(20), losses).actions,
        }.items():
            found.setdefault(name, []).append(((actions - best) * losses).sum())
        found.setdefault("Adaptive's certificate", []).append(run.bound(best))
    for name, values in found.items():
        print(f"{name}: {np.mean(values):,.0f}, from {min(values):,.0f} to {max(values):,.0f}")


def circle(angles):
    return 0.8 * np.column_stack([np.cos(angles), np.sin(angles)])


def streamed(learner, targets):
    actions = []
    for target in targets:
        actions.append(learner.predict())
        learner.update(actions[-1] - target)
    return np.array(actions)


def targets_in_a_disc():
    turn = np.linspace(0, 2 * np.pi, ROUNDS)
    jumps = np.repeat(np.random.default_rng(1).uniform(0, 2 * np.pi, ROUNDS // 500), 500)
    print(
        "\n| The target | Noise | `Adaptive` | Ader | `GradientDescent` alone |\n|---|---|---|---|---|"
    )
    for name, angles, noise in [
        ("stays still", 0 * turn, 0.3),
        ("circles once", turn, 0),
        ("circles once", turn, 0.3),
        ("circles 5 times", 5 * turn, 0),
        ("circles 5 times", 5 * turn, 0.3),
        ("circles 30 times", 30 * turn, 0.1),
        ("jumps every 500 rounds", jumps, 0.3),
    ]:
        path = circle(angles)
        targets = path + noise * np.random.default_rng(0).normal(size=path.shape)
        played = (
            streamed(around_descent(), targets),
            ader(targets, 1 + np.linalg.norm(targets, axis=1).max()),
            streamed(ew.GradientDescent(ew.Ball(2)), targets),
        )
        regrets = (0.5 * ((each - targets) ** 2 - (path - targets) ** 2).sum() for each in played)
        print(f"| {name} | {noise} |", " | ".join(f"{r:.{int(r < 10)}f}" for r in regrets), "|")


if __name__ == "__main__":
    experts()
    targets_in_a_disc()
