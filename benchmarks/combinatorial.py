"""Speed and regret of the combinatorial learners, and the pictures of docs/games.md.

    python benchmarks/combinatorial.py [rounds] [cvxpy] [growth] [regret] [streets]

The first three print timings, and are the default. The last two redraw docs/images/.
"""

import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
from timing import least_seconds

import expweights as ew

IMAGES = Path(__file__).parents[1] / "docs" / "images"
KARATE = nx.karate_club_graph()


def streets(n):
    """Return an n x n grid of one-way streets that lead east and north."""
    return nx.DiGraph(nx.grid_2d_graph(n, n).edges)


def routes(n):
    return ew.Paths(streets(n), (0, 0), (n - 1, n - 1))


def coin_losses(concepts, rounds):
    """Return losses of 0 or 1, which move the logits as far as losses can."""
    rng = np.random.default_rng(0)
    return 1.0 * (rng.random((rounds, concepts.dimension)) < rng.random(concepts.dimension))


def round_times(learner, losses, stages):
    """Return the mean CPU time of `predict` and `update` in each stage of one run."""

    def stream(rows):
        for row in rows:
            learner.predict()
            learner.update(row)

    stream(losses[:1])
    return [
        least_seconds(partial(stream, rows), 1) / len(rows) for rows in np.split(losses, stages)
    ]


def rounds():
    print("One round in ms: the slowest stretch of 100 in a run of 1000")
    print(f"{'':46}{'Squint':>8}{'goal':>6}{'iProd':>8}{'Hedge':>8}{'sample':>8}")
    for concepts, goal in [
        (ew.Subsets(1000, 50), 1),
        (routes(30), 20),
        (ew.Permutations(30), 5),
        (ew.SpanningTrees(KARATE), 10),
    ]:
        losses = coin_losses(concepts, 1000)
        learners = [
            make(concepts) for make in (ew.ComponentSquint, ew.ComponentIProd, ew.ComponentHedge)
        ]
        squint, iprod, hedge = (1e3 * max(round_times(each, losses, 10)) for each in learners)
        sample = 1e3 * sample_time(learners[0], 50)
        print(f"{concepts!r:46}{squint:8.2f}{goal:6}{iprod:8.2f}{hedge:8.3f}{sample:8.2f}")


def sample_time(learner, count):
    rng = np.random.default_rng(0)
    learner.sample(rng)
    return least_seconds(lambda: [learner.sample(rng) for _ in range(count)], 1) / count


def growth():
    print("Larger classes: set-up in s; a round of Component Squint and a sample in ms")
    rng = np.random.default_rng(0)
    builders = [
        *(partial(ew.Subsets, k, k // 20) for k in (10**3, 10**5, 10**6)),
        *(partial(routes, n) for n in (10, 30, 100)),
        *(partial(ew.Permutations, n) for n in (10, 30, 100, 300)),
        *(partial(ew.SpanningTrees, streets(n)) for n in (5, 15, 23)),
        partial(ew.SpanningTrees, nx.gnm_random_graph(100, 1000, seed=0)),
        *(partial(ew.ConceptList, rng.random(shape) < 0.3) for shape in [(50, 12), (1000, 50)]),
        partial(ew.constrained, np.kron(np.eye(10), np.ones(10)), np.full(10, 3)),
    ]
    for build in builders:
        start = time.process_time()
        learner = ew.ComponentSquint(build())
        setup = time.process_time() - start
        step = round_times(learner, coin_losses(learner.concepts, 20), 2)[1]
        sample = sample_time(learner, 5)
        print(
            f"{learner.concepts!r:52}{setup:8.2f}{1e3 * step:10.2f}{1e3 * sample:10.2f}", flush=True
        )


def cvxpy():
    import cvxpy as cp

    incidence = nx.incidence_matrix(streets(30), sorted(streets(30)), oriented=True)
    signed = nx.incidence_matrix(KARATE, oriented=True, weight=None)

    def flow(u):
        supplies = np.zeros(900)
        supplies[[0, -1]] = -1, 1
        return [incidence @ u == supplies]

    def assignment(u):
        return [cp.sum(cp.reshape(u, (30, 30), order="C"), axis) == 1 for axis in (0, 1)]

    def tree(u):
        """Martin's compact form: for each root, share the edges so that all others hold 1."""
        one, other = (cp.Variable((78, 34), nonneg=True) for _ in range(2))
        held = signed.maximum(0) @ one + (-signed).maximum(0) @ other
        return [one + other == cp.outer(u, np.ones(34)), held == 1 - np.eye(34)]

    def problem_for(theta, constraints, binary):
        u = cp.Variable(theta.shape)
        spread = cp.sum(cp.entr(u) + (cp.entr(1 - u) if binary else u))
        return cp.Problem(cp.Maximize(spread + theta @ u), constraints(u)), u

    def solve_afresh(logits, constraints, binary):
        problem, u = problem_for(logits, constraints, binary)
        problem.solve(solver=cp.CLARABEL)
        return u.value

    print("One projection in ms: of standard normal logits (cold), or of a learner's next (warm).")
    print("CVXPY, with Clarabel, either builds its problem afresh or reuses a compiled one.")
    print(f"{'':61}{'ours':>8}{'afresh':>8}{'ratio':>7}{'reused':>8}{'ratio':>7}{'differ':>9}")
    entropies = {True: "binary", False: "relative"}
    for concepts, constraints in [
        (ew.Subsets(1000, 50), lambda u: [cp.sum(u) == 50, u <= 1]),
        (routes(30), flow),
        (ew.Permutations(30), assignment),
        (ew.SpanningTrees(KARATE), tree),
    ]:
        cold = np.random.default_rng(0).normal(size=concepts.dimension)
        for (binary, entropy), start in product(entropies.items(), ["cold", "warm"]):
            warm = concepts.project(cold, binary).logits - 0.5 * coin_losses(concepts, 1)[0]
            warm[np.isinf(warm)] = 0.0  # A bridge, which CVXPY leaves to the constraints.
            logits = cold if start == "cold" else warm
            problem = problem_for(cp.Parameter(len(logits), value=logits), constraints, binary)[0]
            project = partial(concepts.project, logits, binary)
            afresh = partial(solve_afresh, logits, constraints, binary)
            ours, line = least_seconds(project, 50), ""
            for theirs in (
                least_seconds(afresh, 3),
                least_seconds(partial(problem.solve, cp.CLARABEL), 4),
            ):
                line += f"{1e3 * theirs:8.1f}{theirs / ours:7.0f}"
            differ = np.abs(project().usage - afresh()).max()
            print(f"{concepts!r:46}{entropy:10}{start:5}{1e3 * ours:8.3f}{line}{differ:9.0e}")


def regret_curve(concepts, actions, losses, marks):
    own, summed = (actions * losses).sum(axis=1).cumsum(), losses.cumsum(axis=0)
    return [own[t] - concepts.best(summed[t]) @ summed[t] for t in marks]


def regret(horizon=20_000):
    import matplotlib.pyplot as plt

    concepts, rng = routes(5), np.random.default_rng(0)
    shape = horizon, concepts.dimension
    south, west = (
        concepts.encode([(0, 0), *(turn(k) for k in range(1, 9))])
        for turn in (lambda k: (min(k, 4), max(k - 4, 0)), lambda k: (max(k - 4, 0), min(k, 4)))
    )
    odd = np.arange(horizon)[:, None] % 2
    seesaw = np.where(odd, 1 - south, 1 - west)
    seesaw[0] /= 2
    changing = np.where(np.arange(horizon)[:, None] < horizon // 3, south, west)
    games = {
        "Easy: one route is better on average": 1.0 * (rng.random(shape) < 0.5 - 0.2 * south),
        "The better route changes once": 1.0 * (rng.random(shape) < 0.5 - 0.2 * changing),
        "Adversarial: the leader loses next": seesaw,
    }
    marks = np.linspace(0, horizon - 1, 200).astype(int)
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    for panel, (title, losses) in zip(panels, games.items(), strict=True):
        learners = {
            "Component Squint": ew.ComponentSquint(concepts),
            "Component iProd": ew.ComponentIProd(concepts),
            "Component Hedge, default": ew.ComponentHedge(concepts),
            "Component Hedge, worst-case rate": ew.ComponentHedge.for_horizon(concepts, horizon),
        }
        actions = {name: ew.play(learner, losses).actions for name, learner in learners.items()}
        pasts = losses.cumsum(axis=0) - losses
        actions["Follow the leader"] = np.array([concepts.best(past) for past in pasts])
        curves = {name: regret_curve(concepts, u, losses, marks) for name, u in actions.items()}
        for name, curve in curves.items():
            panel.plot(marks + 1, curve, "--" if "iProd" in name else "-", label=name)
            print(f"{title:44}{name:36}{curve[-1]:9.1f}")
        panel.set_yscale("symlog", linthresh=10)
        panel.set(title=title, xlabel="round", xticks=[0, horizon // 2, horizon])
    panels[0].set_ylabel("regret against the best route")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(IMAGES / "combinatorial-regret.png", dpi=85)


def street_map():
    """Draw the routing example of docs/games.md."""
    import matplotlib.pyplot as plt

    city, rng = streets(8), np.random.default_rng(0)
    middles = np.mean(list(city.edges), axis=1)
    traffic = 0.2 + 0.6 * np.exp(-((middles - (4, 3)) ** 2).sum(axis=1) / 8)
    learner = ew.ComponentHedge(ew.Paths(city, (0, 0), (7, 7)))
    widths = {"Traffic": np.full(len(traffic), 3.0)}
    for day in range(1001):
        if day in (0, 50, 1000):
            widths[f"Usage after {day} days"] = 8 * learner.predict()
        learner.update(traffic + rng.uniform(-0.2, 0.2, len(traffic)))
    figure, panels = plt.subplots(1, 4, figsize=(11, 3), layout="constrained")
    draw = partial(nx.draw_networkx_edges, city, {node: node for node in city}, arrows=False)
    for panel, (title, width) in zip(panels, widths.items(), strict=True):
        colour = plt.get_cmap("YlOrRd")(traffic) if title == "Traffic" else "tab:blue"
        draw(ax=panel, edge_color="0.9")
        draw(ax=panel, width=width, edge_color=colour)
        panel.scatter([0, 7], [0, 7], color="black", zorder=3)
        panel.set(title=title, aspect="equal", frame_on=False)
    figure.savefig(IMAGES / "combinatorial-streets.png", dpi=85)


if __name__ == "__main__":
    parts = {
        "rounds": rounds,
        "cvxpy": cvxpy,
        "growth": growth,
        "regret": regret,
        "streets": street_map,
    }
    for part in sys.argv[1:] or ["rounds", "cvxpy", "growth"]:
        parts[part]()
        print()
